//! A formula's loads and stores: whole words at a time where its vector is aligned in memory.

use super::formula::each;
use super::{Axis, Bound, Element, Expr, Formula, Kind, Rewrite, Store};
use crate::desc::DataType;
use crate::device::Target;
use crate::plan::{ARGUMENT_ALIGNMENT, Slot};

const NIBBLES: &str = include_str!("nibbles.cl");

impl Element {
    /// Whether its slot starts on a multiple of [`crate::plan::ARGUMENT_ALIGNMENT`].
    pub fn is_aligned(&self, target: Target) -> bool {
        target.aligns(self.slot)
    }

    /// How many 32-bit words the elements along `vector` fill, if they can be moved as such.
    pub fn vector_words(&self, vector: Axis, target: Target) -> Option<i64> {
        let bits = self.data_type.bits();
        let fits = vector.extent > 1 && bits <= 32 && vector.extent * bits >= 32;
        // A vector is tested at its two ends, so what is tested must not turn back between them.
        let has_ends = self.checks().all(|bound| bound.index.step(vector).is_some());
        (self.is_aligned(target) && fits && has_ends && self.offset.is_vector(vector))
            .then(|| vector.extent * bits / 32)
    }

    /// The whole vector along `vector`, of up to 16 bytes, that holds this, and its place there.
    fn span_around(&self, vector: Axis, target: Target) -> Option<(Element, i64)> {
        let (mut indices, (dim, _)) = (self.dim_indices(), self.tensor.contiguous_run()?);
        let field = indices[dim].constant().rem_euclid(vector.extent);
        indices[dim] = indices[dim].clone() - field + vector;
        let mut span = Element { data_type: self.data_type, ..self.tensor.at(&indices) };
        span.bounds.extend_from_slice(&self.bounds[indices.len()..]);
        let is_whole = span.vector_words(vector, target)? <= 4 && span.has_whole_vectors(vector);
        (is_whole && self.data_type != DataType::E8m0).then_some((span, field))
    }

    /// Whether each `vector` is wholly inside the tensor or wholly outside it.
    pub fn has_whole_vectors(&self, vector: Axis) -> bool {
        self.checks().all(|Bound { index, extent }| {
            !index.mentions(vector) || (index.is_vector(vector) && extent % vector.extent == 0)
        })
    }
}

/// Where an element's vector is, as text.
struct Span {
    words: i64,
    address: String,
    is_inside: String,
    may_be_cut: bool,
}

impl Formula<'_, '_> {
    /// Computes the address of `element` once. Whatever lies a fixed distance from it then takes
    /// no arithmetic, but that distance is baked into the kernel.
    pub fn anchor(&mut self, element: &Element) {
        let first =
            self.vector.map(|vector| Rewrite::default().walk(&[vector], 0).element(element));
        let element = first.as_ref().unwrap_or(element);
        let bits = element.data_type.bits();
        let has_address = bits >= 8 && !matches!(element.slot, Slot::HostScalar(_));
        if !has_address || self.anchored(element).is_some() {
            return;
        }
        let (name, data) =
            (self.source.fresh_name(), self.source.data(element.slot, element.data_type));
        let offset = self.index(&element.offset);
        self.line(format!(
            "__global uchar *const {name} = {data} + signed_index({offset}) * {};",
            bits / 8
        ));
        self.anchors.push((element.clone(), name));
    }

    /// The text of a pointer to `element`, if an anchor gives one.
    fn anchored(&self, element: &Element) -> Option<String> {
        self.anchors.iter().find_map(|(anchor, name)| {
            let distance = element.offset.clone() - &anchor.offset;
            let is_alike = (anchor.slot, anchor.data_type) == (element.slot, element.data_type);
            let bytes = distance.constant() * (element.data_type.bits() / 8);
            (is_alike && distance.terms().is_empty()).then(|| format!("({name} + {bytes}l)"))
        })
    }

    /// The text of an element of whole bytes, as an unsigned integer.
    fn lvalue(&mut self, element: &Element) -> String {
        let size = element.data_type.bits() / 8;
        let c_type = ["uchar", "ushort", "uint", "ulong"][size.ilog2() as usize];
        if let Some(address) = self.anchored(element) {
            return format!("*(__global {c_type} *){address}");
        }
        let data = self.source.data(element.slot, element.data_type);
        format!("((__global {c_type} *){data})[{}]", self.index(&element.offset))
    }

    fn vector_words(&self, element: &Element) -> Option<i64> {
        element.vector_words(self.vector?, self.source.target).filter(|_| self.source.moves_words)
    }

    fn span(&mut self, element: &Element) -> Option<Span> {
        let (vector, words) = (self.vector?, self.vector_words(element)?);
        let at_element = |number: i64| Rewrite::default().walk(&[vector], number).element(element);
        let (first, may_be_cut) = (at_element(0), !element.has_whole_vectors(vector));
        let mut bounds = first.bounds.clone();
        if may_be_cut {
            let last = at_element(vector.extent - 1).bounds;
            bounds.extend(last.into_iter().filter(|bound| !first.bounds.contains(bound)));
        }
        let (address, is_inside) = (self.any_address(&first), self.condition(&bounds));
        if self.source.tests_addresses && !matches!(element.slot, Slot::Scratch { .. }) {
            let data = self.source.data(element.slot, element.data_type);
            let is_inside = format!("({is_inside} & ((size_t){data} % {ARGUMENT_ALIGNMENT} == 0))");
            return Some(Span { words, address, is_inside, may_be_cut: true });
        }
        Some(Span { words, address, is_inside, may_be_cut })
    }

    /// As [`Formula::any_address`], for an instruction that needs the element's slot aligned.
    pub fn address(&mut self, element: &Element) -> String {
        self.source.aligned_slots.push(element.slot);
        self.any_address(element)
    }

    /// The [`Formula::address`] of the one of `elements` that is inside, and a test that one is.
    pub fn address_among(&mut self, elements: &[Element]) -> (String, String) {
        if let [element] = elements {
            return (self.address(element), self.condition(&element.bounds));
        }
        let [address, is_inside] = [(); 2].map(|()| self.source.fresh_name());
        self.line(format!("__global uchar *{address} = 0; bool {is_inside} = false;"));
        for element in elements {
            // Both are named first, or the compiler would branch.
            let (own, test) = (self.address(element), self.condition(&element.bounds));
            self.line(format!("{{ __global uchar *const own = {own}; const bool is_own = {test};"));
            self.line(format!("{address} = is_own ? own : {address}, {is_inside} |= is_own; }}"));
        }
        (address, is_inside)
    }

    /// The text of a pointer to the byte that holds `element`.
    pub fn any_address(&mut self, element: &Element) -> String {
        if let Some(address) = self.anchored(element) {
            return address;
        }
        let data = self.source.data(element.slot, element.data_type);
        format!("address_of({data}, {}, {})", self.index(&element.offset), element.data_type.bits())
    }

    /// The text of an element's bits, or of zero where it is outside.
    fn bits(&mut self, element: &Element) -> String {
        let data = self.source.data(element.slot, element.data_type);
        let read = match (element.slot, element.data_type.bits()) {
            (Slot::HostScalar(_), bits) => format!("({data} & {:#x}ul)", u64::MAX >> (64 - bits)),
            (_, 4) => format!("load_nibble({data}, {})", self.index(&element.offset)),
            _ => self.lvalue(element),
        };
        format!("({} ? {read} : 0)", self.condition(&element.bounds))
    }

    /// Loads the vector into the array `words`, packed as in memory.
    pub fn fetch(&mut self, element: &Element, words: &str) {
        let (width, bits) = (self.width(), element.data_type.bits());
        let span = self.span(element);
        let gather = match &span {
            Some(Span { may_be_cut: false, .. }) => String::new(),
            _ => each(width, &format!("set_field({words}, e, {bits}, {});", self.bits(element))),
        };
        self.line(each((width * bits + 31) / 32, &format!("{words}[e] = 0;")));
        let data = self.source.data(element.slot, element.data_type);
        self.line(match span {
            // Behind branches, a work-item's gathered loads would wait for one another.
            Some(Span { words: count, address, is_inside, may_be_cut: false })
                if element.is_gathered() && self.source.target.device.is_gpu =>
            {
                format!("load_words_if({words}, {is_inside}, {address}, {data}, {count});")
            }
            Some(Span { words: count, address, is_inside, .. }) => {
                let operands = format!("{words}, {address}, {count}");
                let load = match self.source.hints_cache {
                    true => format!("load_words_hinted({operands}, {})", self.is_last_use),
                    false => format!("load_words({operands})"),
                };
                format!("if ({is_inside}) {load}; else {{ {gather} }}")
            }
            None => gather,
        });
    }

    /// Has loads of `element` read the array `words`, which [`Formula::fetch`] filled.
    pub fn bind_fetched(&mut self, element: &Element, words: impl Into<String>) {
        self.fetched.insert(element.clone(), words.into());
    }

    /// Has loads of `element`, which is the same along any vector, read the text `bits`.
    pub fn bind_bits(&mut self, element: &Element, bits: &str) {
        let words = self.source.fresh_name();
        self.line(format!("const uint {words}[] = {{{bits}}};"));
        self.bind_fetched(element, words);
    }

    /// Has the loads among `nodes` that fall in one aligned vector share its words. Returns those
    /// that then need no fetch, because an earlier one has their words.
    pub fn fetch_neighbours(&mut self, nodes: &[Expr]) -> Vec<Expr> {
        let mut followers = Vec::new();
        let vectors = [16, 8, 4, 2].map(Axis::new);
        let mut spans: Vec<(Element, Axis, Vec<_>)> = Vec::new();
        for load in nodes.iter().filter(|node| !self.varies(node)) {
            let Some(element) = load.as_load() else { continue };
            let around = |&vector| Some((vector, element.span_around(vector, self.source.target)?));
            let Some((vector, (span, field))) = vectors.iter().find_map(around) else { continue };
            match spans.iter_mut().find(|known| known.0 == span) {
                Some(known) => known.2.push((load, field)),
                None => spans.push((span, vector, vec![(load, field)])),
            }
        }
        for (span, vector, loads) in spans {
            if loads.iter().all(|load| load.1 == loads[0].1) {
                continue;
            }
            let (words, bits) = (self.source.fresh_name(), span.data_type.bits());
            self.line(format!("uint {words}[{}];", vector.extent * bits / 32));
            let own = self.vector.replace(vector);
            self.axes.insert(vector, "e".to_string());
            self.fetch(&span, &words);
            self.vector = own;
            followers.extend(loads[1..].iter().map(|&(load, _)| Expr::clone(load)));
            for (load, field) in loads {
                let name = span.data_type.name();
                self.bind(load, format!("decode_{name}(field({words}, {field}, {bits}))"));
            }
        }
        followers
    }

    pub(super) fn load(&mut self, element: &Element) -> String {
        let span = self.vector_words(element);
        if let Some(count) = span.filter(|_| !self.fetched.contains_key(element)) {
            let words = self.source.fresh_name();
            self.line(format!("uint {words}[{count}];"));
            self.fetch(element, &words);
            self.bind_fetched(element, words);
        }
        let bits = match self.fetched.get(element) {
            Some(words) => format!("field({words}, e, {})", element.data_type.bits()),
            None => self.bits(element),
        };
        let value = format!("decode_{}({bits})", element.data_type.name());
        match element.data_type {
            // Its zero bits are not the number zero.
            DataType::E8m0 => format!("({} ? {value} : 0)", self.condition(&element.bounds)),
            _ => value,
        }
    }

    /// Packs `store`'s value into the array `words`, as memory holds them.
    pub fn pack(&mut self, store: &Store, words: &str) {
        let data_type = store.element.data_type;
        let (width, bits) = (self.width(), data_type.bits());
        self.source.result_bits = self.source.result_bits.max(bits);
        if matches!(data_type, DataType::F16 | DataType::Bf16) && width > 1 {
            let (value, all) = (self.value(&store.value.to(Kind::Real)), self.source.fresh_name());
            self.line(format!("real {all}[{width}];"));
            self.each_element(format!("{all}[e] = {value};"));
            let pair = format!("encode_two_{}({all}[2 * e], {all}[2 * e + 1])", data_type.name());
            self.line(each(width / 2, &format!("{words}[e] = {pair};")));
        } else {
            let value = self.value(&store.value.encoded(data_type));
            self.line(each((width * bits + 31) / 32, &format!("{words}[e] = 0;")));
            self.each_element(format!("set_field({words}, e, {bits}, {value});"));
        }
    }

    /// Makes every load of `stores` before any write, so that they may work in place.
    pub fn store(&mut self, stores: &[Store]) {
        for store in stores {
            self.value(&store.value);
            for position in store.element.load().node().children() {
                self.value(&position);
            }
        }
        stores.iter().for_each(|store| self.write(store));
    }

    fn write(&mut self, store: &Store) {
        let element = &store.element;
        self.source.result_bits = self.source.result_bits.max(element.data_type.bits());
        let Some(span) = self.span(element) else {
            let value = self.value(&store.value.encoded(element.data_type));
            if element.data_type.bits() == 4 {
                return self.write_nibbles(element, &value);
            }
            let write = self.write_one(element, &value);
            return self.each_element(write);
        };
        let words = self.source.fresh_name();
        self.line(format!("uint {words}[{}];", span.words));
        self.pack(store, &words);
        let Span { is_inside, address, words: count, .. } = &span;
        let function = if self.source.hints_cache { "store_words_hinted" } else { "store_words" };
        self.line(format!("if ({is_inside}) {function}({address}, {words}, {count});"));
        if span.may_be_cut {
            let (bits, width) = (element.data_type.bits(), self.width());
            let write = self.write_one(element, &format!("field({words}, 0, {bits})"));
            // A small loop, since it is seldom run.
            let next = format!("e++, drop_first_field({words}, {count}, {bits})");
            self.line(format!("else ROLLED for (uint e = 0; e < {width}; {next}) {write}"));
        }
    }

    fn write_one(&mut self, element: &Element, bits: &str) -> String {
        let data = self.source.data(element.slot, element.data_type);
        let is_inside = self.condition(&element.bounds);
        match element.data_type.bits() {
            4 => {
                self.source.include(NIBBLES);
                let offset = self.index(&element.offset);
                format!("if ({is_inside}) store_nibble({data}, {offset}, {bits});")
            }
            _ => format!("if ({is_inside}) {} = {bits};", self.lvalue(element)),
        }
    }

    /// Writes a vector of 4-bit elements together, so that neighbours can share a byte.
    fn write_nibbles(&mut self, element: &Element, bits: &str) {
        self.source.include(NIBBLES);
        let data = self.source.data(element.slot, element.data_type);
        let (is_inside, offset) = (self.condition(&element.bounds), self.index(&element.offset));
        let (all, width) = (self.source.fresh_name(), self.width());
        self.line(format!("Nibble {all}[{width}];"));
        self.each_element(format!(
            "{all}[e].offset = {offset}, {all}[e].value = {bits}, {all}[e].is_inside = {is_inside};"
        ));
        self.line(format!("store_nibbles({data}, {all}, {width});"));
    }
}
