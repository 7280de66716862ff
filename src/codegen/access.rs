//! A formula's loads and stores: whole words at a time where its lanes are aligned neighbours.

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

    /// How many 32-bit words the elements along `lane` fill, if they can be moved as such.
    pub fn run_words(&self, lane: Axis, target: Target) -> Option<i64> {
        let bits = self.data_type.bits();
        let fits = lane.extent > 1 && bits <= 32 && lane.extent * bits >= 32;
        // A run is tested at its two ends, so what is tested must not turn back between them.
        let has_ends = self.checks().all(|bound| bound.index.step(lane).is_some());
        (self.is_aligned(target) && fits && has_ends && self.offset.is_run(lane))
            .then(|| lane.extent * bits / 32)
    }

    /// The whole run of up to 16 bytes along `lane` that this is in, and its fixed place there.
    fn run_around(&self, lane: Axis, target: Target) -> Option<(Element, i64)> {
        let (mut indices, blocking) = (self.dim_indices(), &self.tensor.blocking);
        let dim = blocking.strides.iter().rposition(|&stride| stride == 1)?;
        let field = indices[dim].constant().rem_euclid(lane.extent);
        indices[dim] = indices[dim].clone() - field + lane;
        let mut run = Element { data_type: self.data_type, ..self.tensor.at(&indices) };
        run.bounds.extend_from_slice(&self.bounds[indices.len()..]);
        let is_whole = run.run_words(lane, target)? <= 4 && run.has_whole_runs(lane);
        (is_whole && self.data_type != DataType::E8m0).then_some((run, field))
    }

    /// Whether each run along `lane` is wholly inside the tensor or wholly outside it.
    pub fn has_whole_runs(&self, lane: Axis) -> bool {
        self.checks().all(|Bound { index, extent }| {
            !index.mentions(lane) || (index.is_run(lane) && extent % lane.extent == 0)
        })
    }
}

/// Where an element's run is, as text.
struct Run {
    words: i64,
    address: String,
    is_inside: String,
    may_be_cut: bool,
}

impl Formula<'_, '_> {
    fn run_words(&self, element: &Element) -> Option<i64> {
        element.run_words(self.lane?, self.source.target).filter(|_| self.source.moves_words)
    }

    fn run(&mut self, element: &Element) -> Option<Run> {
        let (lane, words) = (self.lane?, self.run_words(element)?);
        let at_lane = |number: i64| Rewrite::default().walk(&[lane], number).element(element);
        let (first, may_be_cut) = (at_lane(0), !element.has_whole_runs(lane));
        let mut bounds = first.bounds.clone();
        if may_be_cut {
            let last = at_lane(lane.extent - 1).bounds;
            bounds.extend(last.into_iter().filter(|bound| !first.bounds.contains(bound)));
        }
        let (address, is_inside) = (self.any_address(&first), self.condition(&bounds));
        if self.source.tests_addresses && !matches!(element.slot, Slot::Scratch { .. }) {
            let data = self.source.data(element.slot, element.data_type);
            let is_inside = format!("({is_inside} & ((size_t){data} % {ARGUMENT_ALIGNMENT} == 0))");
            return Some(Run { words, address, is_inside, may_be_cut: true });
        }
        Some(Run { words, address, is_inside, may_be_cut })
    }

    /// As [`Formula::any_address`], for an instruction that needs the element's slot aligned.
    pub fn address(&mut self, element: &Element) -> String {
        self.source.aligned_slots.push(element.slot);
        self.any_address(element)
    }

    /// The text of a pointer to the byte that holds `element`.
    pub fn any_address(&mut self, element: &Element) -> String {
        let data = self.source.data(element.slot, element.data_type);
        format!("ADDRESS({data}, {}, {})", self.index(&element.offset), element.data_type.bits())
    }

    /// The text of an element's bits, or of zero where it is outside.
    fn bits(&mut self, element: &Element) -> String {
        let data = self.source.data(element.slot, element.data_type);
        let read = match element.slot {
            Slot::HostScalar(_) => format!("LOW_BITS({data}, {})", element.data_type.bits()),
            _ => {
                format!("AT_{}({data}, {})", element.data_type.bits(), self.index(&element.offset))
            }
        };
        format!("({} ? {read} : 0)", self.condition(&element.bounds))
    }

    /// Loads the elements of all lanes into the array `words`, packed as in memory.
    pub fn fetch(&mut self, element: &Element, words: &str) {
        let (lanes, bits) = (self.lane.map_or(1, |lane| lane.extent), element.data_type.bits());
        let run = self.run(element);
        let gather = match &run {
            Some(Run { may_be_cut: false, .. }) => String::new(),
            _ => format!(
                "EACH_LANE({lanes}) SET_FIELD({words}, lane, {bits}, {});",
                self.bits(element)
            ),
        };
        self.line(format!("EACH_LANE({}) {words}[lane] = 0;", (lanes * bits + 31) / 32));
        self.line(match run {
            Some(Run { words: count, address, is_inside, .. }) => {
                format!(
                    "if ({is_inside}) load_words({words}, {address}, {count}); else {{ {gather} }}"
                )
            }
            None => gather,
        });
    }

    /// Has loads of `element` read the array `words`, which [`Formula::fetch`] filled.
    pub fn bind_fetched(&mut self, element: &Element, words: impl Into<String>) {
        self.fetched.insert(element.clone(), words.into());
    }

    /// Has the loads among `parts` that fall in one aligned run share its words.
    pub fn fetch_neighbours(&mut self, parts: &[Expr]) {
        let lanes = [16, 8, 4, 2].map(Axis::new);
        let mut runs: Vec<(Element, Axis, Vec<_>)> = Vec::new();
        for load in parts.iter().filter(|part| !self.varies(part)) {
            let Some(element) = load.as_load() else { continue };
            let around = |&lane| Some((lane, element.run_around(lane, self.source.target)?));
            let Some((lane, (run, field))) = lanes.iter().find_map(around) else { continue };
            match runs.iter_mut().find(|known| known.0 == run) {
                Some(known) => known.2.push((load, field)),
                None => runs.push((run, lane, vec![(load, field)])),
            }
        }
        for (run, lane, loads) in runs {
            if loads.iter().all(|load| load.1 == loads[0].1) {
                continue;
            }
            let (words, bits) = (self.source.fresh_name(), run.data_type.bits());
            self.line(format!("uint {words}[{}];", lane.extent * bits / 32));
            let own = self.lane.replace(lane);
            self.axes.insert(lane, "lane".to_string());
            self.fetch(&run, &words);
            self.lane = own;
            for (load, field) in loads {
                let name = run.data_type.name();
                self.bind(load, format!("decode_{name}(FIELD({words}, {field}, {bits}))"));
            }
        }
    }

    pub(super) fn load(&mut self, element: &Element) -> String {
        let run = self.run_words(element);
        if let Some(count) = run.filter(|_| !self.fetched.contains_key(element)) {
            let words = self.source.fresh_name();
            self.line(format!("uint {words}[{count}];"));
            self.fetch(element, &words);
            self.bind_fetched(element, words);
        }
        let bits = match self.fetched.get(element) {
            Some(words) => format!("FIELD({words}, lane, {})", element.data_type.bits()),
            None => self.bits(element),
        };
        let value = format!("decode_{}({bits})", element.data_type.name());
        match element.data_type {
            // Its zero bits are not the number zero.
            DataType::E8m0 => format!("({} ? {value} : 0)", self.condition(&element.bounds)),
            _ => value,
        }
    }

    /// Packs the lanes of `store`'s value into the array `words`, as memory holds them.
    pub fn pack(&mut self, store: &Store, words: &str) {
        let data_type = store.element.data_type;
        let (lanes, bits) = (self.lane.map_or(1, |lane| lane.extent), data_type.bits());
        self.source.result_bits = self.source.result_bits.max(bits);
        if matches!(data_type, DataType::F16 | DataType::Bf16) && lanes > 1 {
            let (value, all) = (self.value(&store.value.to(Kind::Real)), self.source.fresh_name());
            self.line(format!("real {all}[{lanes}]; EACH_LANE({lanes}) {all}[lane] = {value};"));
            let pair =
                format!("encode_two_{}({all}[2 * lane], {all}[2 * lane + 1])", data_type.name());
            self.line(format!("EACH_LANE({}) {words}[lane] = {pair};", lanes / 2));
        } else {
            let value = self.value(&store.value.encoded(data_type));
            self.line(format!("EACH_LANE({}) {words}[lane] = 0;", (lanes * bits + 31) / 32));
            self.each_lane(format!("SET_FIELD({words}, lane, {bits}, {value});"));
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
        let Some(run) = self.run(element) else {
            let value = self.value(&store.value.encoded(element.data_type));
            if element.data_type.bits() == 4 {
                return self.write_nibbles(element, &value);
            }
            let write = self.write_one(element, &value);
            return self.each_lane(write);
        };
        let words = self.source.fresh_name();
        self.line(format!("uint {words}[{}];", run.words));
        self.pack(store, &words);
        self.line(format!(
            "if ({}) store_words({}, {words}, {});",
            run.is_inside, run.address, run.words
        ));
        if run.may_be_cut {
            let (bits, count) = (element.data_type.bits(), run.words);
            let write = self.write_one(element, &format!("FIELD({words}, 0, {bits})"));
            self.line(format!("else EACH_FIELD_IN_TURN({words}, {count}, {bits}) {write}"));
        }
    }

    fn write_one(&mut self, element: &Element, bits: &str) -> String {
        let data = self.source.data(element.slot, element.data_type);
        let (is_inside, offset) = (self.condition(&element.bounds), self.index(&element.offset));
        match element.data_type.bits() {
            4 => {
                self.source.include(NIBBLES);
                format!("if ({is_inside}) store_nibble({data}, {offset}, {bits});")
            }
            width => format!("if ({is_inside}) AT_{width}({data}, {offset}) = {bits};"),
        }
    }

    /// Writes all lanes of a 4-bit element together, so that neighbours can share a byte.
    fn write_nibbles(&mut self, element: &Element, bits: &str) {
        self.source.include(NIBBLES);
        let data = self.source.data(element.slot, element.data_type);
        let (is_inside, offset) = (self.condition(&element.bounds), self.index(&element.offset));
        let (all, lanes) = (self.source.fresh_name(), self.lane.map_or(1, |lane| lane.extent));
        self.line(format!("Nibble {all}[{lanes}];"));
        self.each_lane(format!(
            "{all}[lane].offset = {offset}, {all}[lane].value = {bits}, {all}[lane].is_inside = {is_inside};"
        ));
        self.line(format!("store_nibbles({data}, {all}, {lanes});"));
    }
}
