//! Writes the functions that fill the tables of `tables.cl`.

use crate::codegen::{Axis, Element, Expr, Rewrite, Source};
use crate::desc::DataType;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::loaders::OPERANDS;
use crate::kernels::space;

/// The words of an entry of A's table, and of B's.
pub type Entries = [Vec<Expr>; 2];

/// How a kernel walks a GEMM whose K is one axis.
pub struct Walk {
    pub batch: Axis,
    /// The length of a group, and how many there may be.
    pub group_k: i64,
    pub groups: i64,
    /// Along M and along N: the size of a tile, and how many there may be.
    pub tiles: [(i64, i64); 2],
}

fn loads(words: &[Expr]) -> Vec<Element> {
    space::loads(&Expr::nodes(words))
}

/// The loads that an entry takes, at most.
pub fn entry_loads(entries: &Entries) -> i64 {
    entries.iter().map(|words| loads(words).len() as i64).fold(1, i64::max)
}

pub fn declare(source: &mut Source, gemm: &Gemm, entries: &Entries, walk: &Walk) {
    source.include(include_str!("tables.cl"));
    source.define("ENTRY_LOADS", entry_loads(entries));
    for (side, name) in ["A", "B"].into_iter().enumerate() {
        let size = |load: &Element| load.tensor.dims.iter().product::<i64>();
        let is_along_k = loads(&entries[side]).into_iter().max_by_key(size).is_some_and(|load| {
            load.offset.terms().iter().any(|term| term.1 == 1 && term.0.mentions(gemm.k[0]))
        });
        source.define(&format!("{name}_ENTRY_WORDS"), entries[side].len());
        source.define(&format!("{name}_ENTRIES_ALONG_K"), u8::from(is_along_k));
        if !entries[side].is_empty() {
            define(source, gemm, side, &entries[side], walk);
        }
    }
}

/// `fetch_entry` and `write_entry`.
fn define(source: &mut Source, gemm: &Gemm, side: usize, words: &[Expr], walk: &Walk) {
    let (sides, [(size, tiles), (size_across, tiles_across)]) =
        ([&gemm.m, &gemm.n], [walk.tiles[side], walk.tiles[1 - side]]);
    let [group, place, across] = [walk.groups, size * tiles, tiles_across].map(Axis::new);
    let rewrite = Rewrite::default().walk(&gemm.batch, walk.batch);
    let mut rewrite = rewrite.walk(&gemm.k, group * walk.group_k);
    for (axes, position) in [(sides[side], place * 1), (sides[1 - side], across * size_across)] {
        // A vector has no axis on its side.
        if !axes.is_empty() {
            rewrite = rewrite.walk(axes, position);
        }
    }
    let words = Vec::from_iter(words.iter().map(|word| rewrite.expr(word)));
    let loads = loads(&words);
    let axes = [("batch", walk.batch), ("group", group), ("place", place), ("across", across)];
    let function = source.function("void fetch_entry").case("operand", OPERANDS[side]).axes(&axes);
    function.parameters("uint *bits").body(|formula| {
        for (number, load) in loads.iter().enumerate() {
            formula.fetch(&whole_bytes(load), &format!("(bits + {number})"));
        }
    });
    let function = source.function("void write_entry").case("operand", OPERANDS[side]).axes(&axes);
    function.parameters("uint *bits, __local uint *entry, const uint pitch").body(|formula| {
        for (number, load) in loads.iter().enumerate() {
            if load.data_type.bits() == 4 {
                let offset = formula.index(&load.offset);
                formula.line(format!("bits[{number}] >>= {offset} % 2 * 4;"));
            }
            formula.bind_fetched(load, format!("(bits + {number})"));
        }
        for (number, word) in words.iter().enumerate() {
            let value = formula.value(word);
            formula.line(format!("entry[{number} * pitch] = as_uint({value});"));
        }
    });
}

/// The byte that holds a 4-bit element: to pick the element out at once would wait for the load.
fn whole_bytes(load: &Element) -> Element {
    match load.data_type.bits() {
        4 => Element { data_type: DataType::U8, offset: load.offset.clone() / 2, ..load.clone() },
        _ => load.clone(),
    }
}
