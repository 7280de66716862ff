//! Writes the functions that fill the tables of `tables.cl`.

use crate::codegen::{Axis, Element, Expr, Formula, Rewrite, Source};
use crate::desc::DataType;
use crate::device::Target;
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::loaders::OPERANDS;
use crate::kernels::space;

/// The entries that a work-item moves at once, where a table's shape allows.
pub const RUN_LENGTH: i64 = 4;

/// The words of an entry of A's table, and of B's.
pub type Entries = [Vec<Expr>; 2];

/// How a kernel walks a GEMM whose K is one axis.
pub struct Walk {
    pub batch: Axis,
    /// The length of a group, and how many there may be.
    pub group_k: i64,
    pub groups: i64,
    /// Every table starts and ends on a multiple of this many groups.
    pub group_step: i64,
    /// Along M and along N: the size of a tile, and how many there may be.
    pub tiles: [(i64, i64); 2],
}

/// One load of a run, and the fields of the run's entries that it gives. Each of those is an element
/// for each strand, of which at most one is inside.
struct Fetch {
    /// What it loads at once, if that is not one element.
    bytes: Option<i64>,
    fields: Vec<Vec<Element>>,
}

impl Fetch {
    fn words(&self) -> i64 {
        space::ceil_div(self.bytes.unwrap_or(1), 4)
    }
}

fn loads(words: &[Expr]) -> Vec<Element> {
    space::loads(&Expr::nodes(words))
}

/// The entries of a table wherever the kernel's `test` holds. They choose among `strands`, which have
/// loads of the same types, so that one load serves all.
pub struct Section {
    pub test: Option<String>,
    pub words: Vec<Expr>,
    pub strands: Vec<Vec<Expr>>,
}

impl Section {
    pub fn whole(words: &[Expr]) -> Vec<Self> {
        vec![Self { test: None, words: words.to_vec(), strands: vec![words.to_vec()] }]
    }
}

pub fn declare(source: &mut Source, gemm: &Gemm, entries: &Entries, walk: &Walk) {
    declare_sections(source, gemm, entries.each_ref().map(|words| Section::whole(words)), walk);
}

/// For A's table and for B's.
pub fn declare_sections(
    source: &mut Source,
    gemm: &Gemm,
    sections: [Vec<Section>; 2],
    walk: &Walk,
) {
    let entries = sections.each_ref().map(|sections| &sections[0].words);
    source.include(include_str!("tables.cl"));
    let mut run_words = 1;
    for (side, name) in ["A", "B"].into_iter().enumerate() {
        let size = |load: &Element| load.tensor.dims.iter().product::<i64>();
        let lies_along_k = loads(entries[side]).into_iter().max_by_key(size).is_some_and(|load| {
            load.offset.terms().iter().any(|term| term.1 == 1 && term.0.mentions(gemm.k[0]))
        });
        let is_along_k = lies_along_k && walk.group_step % RUN_LENGTH == 0;
        let has_runs = is_along_k || !lies_along_k && walk.tiles[side].0 % RUN_LENGTH == 0;
        let run = Axis::new(if has_runs { RUN_LENGTH } else { 1 });
        source.define(&format!("{name}_ENTRY_WORDS"), entries[side].len());
        source.define(&format!("{name}_RUN_LENGTH"), run.extent);
        source.define(&format!("{name}_RUNS_ALONG_K"), u8::from(lies_along_k));
        if !entries[side].is_empty() {
            let table = Table { gemm, walk, side, run, is_along_k };
            let words = sections[side].iter().map(|section| table.define(source, section));
            run_words = words.fold(run_words, i64::max);
        }
    }
    source.define("RUN_WORDS", run_words);
}

struct Table<'a> {
    gemm: &'a Gemm,
    walk: &'a Walk,
    side: usize,
    /// Counts the entries of a run.
    run: Axis,
    is_along_k: bool,
}

impl Table<'_> {
    /// `fetch_run` and `write_run`. Gives the words that a run's bits take.
    fn define(&self, source: &mut Source, Section { test, words, strands }: &Section) -> i64 {
        let &Self { gemm, walk, side, run, is_along_k } = self;
        let [(size, tiles), (size_across, tiles_across)] = [walk.tiles[side], walk.tiles[1 - side]];
        let runs = |count: i64, has_runs: bool| match has_runs {
            true => {
                let axis = Axis::new(space::ceil_div(count, run.extent));
                (axis, axis * run.extent + run)
            }
            false => {
                let axis = Axis::new(count);
                (axis, axis.into())
            }
        };
        let ((group, k), (place, own)) =
            (runs(walk.groups, is_along_k), runs(size * tiles, !is_along_k));
        let (sides, across) = ([&gemm.m, &gemm.n], Axis::new(tiles_across));
        let mut rewrite =
            Rewrite::default().walk(&gemm.batch, walk.batch).walk(&gemm.k, k * walk.group_k);
        for (axes, position) in [(sides[side], own), (sides[1 - side], across * size_across)] {
            // A vector has no axis on its side.
            if !axes.is_empty() {
                rewrite = rewrite.walk(axes, position);
            }
        }
        let mut walked =
            |words: &[Expr]| Vec::from_iter(words.iter().map(|word| rewrite.expr(word)));
        let words = walked(words);
        let strands = Vec::from_iter(strands.iter().map(|words| loads(&walked(words))));
        let alike = |number: usize| Vec::from_iter(strands.iter().map(|it| it[number].clone()));
        let fetches = (0..strands[0].len()).flat_map(|it| self.fetches(&alike(it), source.target));
        let fetches = Vec::from_iter(fetches);
        let starts =
            fetches.iter().scan(0, |end, it| Some(std::mem::replace(end, *end + it.words())));
        let placed = Vec::from_iter(starts.zip(&fetches));

        let axes = [("batch", walk.batch), ("group", group), ("place", place), ("across", across)];
        let function = source
            .function("void fetch_run")
            .case("operand", OPERANDS[side])
            .when(test.as_deref())
            .axes(&axes);
        function.parameters("uint *bits").body(|formula| {
            placed.iter().for_each(|&(start, fetch)| fetch_into(formula, start, fetch));
        });
        let function = source
            .function("void write_run")
            .case("operand", OPERANDS[side])
            .when(test.as_deref())
            .axes(&axes);
        function.parameters("uint *bits, uint (*words)[4]").body(|formula| {
            placed.iter().for_each(|&(start, fetch)| bind_fields(formula, start, fetch));
            for entry in 0..run.extent {
                let mut rewrite = Rewrite::default().walk(&[run], entry);
                for (number, word) in words.iter().enumerate() {
                    let value = formula.value(&rewrite.expr(word));
                    formula.line(format!("words[{number}][{entry}] = as_uint({value});"));
                }
            }
        });
        fetches.iter().map(Fetch::words).sum()
    }

    /// One for the whole run, if `loads` lie so. Else one for each element.
    fn fetches(&self, loads: &[Element], target: Target) -> Vec<Fetch> {
        let at = |entry| {
            Vec::from_iter(
                loads.iter().map(|it| Rewrite::default().walk(&[self.run], entry).element(it)),
            )
        };
        let mut fields = Vec::from_iter((0..self.run.extent).map(at));
        fields.dedup();
        let is_whole = |load: &Element| {
            load.offset.is_vector(self.run)
                && load.has_whole_vectors(self.run)
                && load.is_aligned(target)
        };
        if self.run.extent > 1 && loads.iter().all(is_whole) {
            return vec![Fetch {
                bytes: Some(self.run.extent * loads[0].data_type.bits() / 8),
                fields,
            }];
        }
        fields.into_iter().map(|it| Fetch { bytes: None, fields: vec![it] }).collect()
    }
}

fn fetch_into(formula: &mut Formula, start: i64, fetch: &Fetch) {
    let (elements, bits) = (&fetch.fields[0], format!("(bits + {start})"));
    if let ([element], None) = (&elements[..], fetch.bytes) {
        // To pick a 4-bit element out of its byte at once would wait for the load.
        let byte = || Element {
            data_type: DataType::U8,
            offset: element.offset.clone() / 2,
            ..element.clone()
        };
        return formula
            .fetch(&if element.data_type.bits() == 4 { byte() } else { element.clone() }, &bits);
    }
    let (address, is_inside) = formula.address_among(elements);
    formula.line(match fetch.bytes.unwrap_or(elements[0].data_type.bits() / 8) {
        ..=1 => format!("*{bits} = {is_inside} ? *{address} : 0;"),
        2 => format!("*{bits} = {is_inside} ? *(__global const ushort *){address} : 0;"),
        _ => {
            let words = fetch.words();
            format!("EACH(i, {words}) {bits}[i] = 0; if ({is_inside}) load_words({bits}, {address}, {words});")
        }
    });
}

fn bind_fields(formula: &mut Formula, start: i64, fetch: &Fetch) {
    let bits = fetch.fields[0][0].data_type.bits();
    let fields = fetch.fields.iter().enumerate();
    for (number, element) in fields.flat_map(|(number, all)| all.iter().map(move |it| (number, it)))
    {
        let field = match fetch.bytes {
            None if bits == 4 => {
                format!("bits[{start}] >> {} % 2 * 4", formula.index(&element.offset))
            }
            _ => format!("field(bits + {start}, {number}, {bits})"),
        };
        formula.bind_bits(element, &field);
    }
}
