//! Lays the GEMMs of a chain side by side, as the columns of one.
//!
//! Each part has whole tiles. Where a result needs two sums, a tile has a strand in each half.

use super::epilogue::Ending;
use super::streamed::Streamed;
use crate::codegen::{Axis, Bound, Expr, Rewrite, Source};
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::loaders::OPERANDS;
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::gemm::quantized::tables::Section;
use crate::kernels::space::ceil_div;
use crate::plan::Slot;

struct Strand {
    /// Whether a column is one of its own. Its loads are outside for any other.
    is_own: Expr,
    weights: Quantized,
}

struct Part {
    first_tile: i64,
    strands: Vec<Strand>,
}

pub struct Layout {
    /// Its axes span all the parts.
    pub gemm: Gemm,
    parts: Vec<Part>,
    pub endings: Vec<Ending>,
}

/// The tiles of `tile_n` columns that the strands of a part take.
pub fn tiles(part: &[Streamed], tile_n: i64) -> i64 {
    ceil_div(Axis::volume(&part[0].gemm.n), tile_n / part.len() as i64)
}

fn is_part(number: usize) -> Option<String> {
    Some(format!("args->part == {number}"))
}

impl Layout {
    /// Each part comes with its [`Ending::written`]. Its last strand has its stores.
    pub fn new(parts: &[(&[Streamed], Option<Vec<Slot>>)], tile_n: i64) -> Self {
        let first = &parts[0].0[0].gemm;
        let column = Axis::new(parts.iter().map(|part| tiles(part.0, tile_n) * tile_n).sum());
        let depth =
            Axis::new(parts.iter().map(|part| part.0[0].gemm.k[0].extent).fold(0, i64::max));
        let gemm = Gemm { n: vec![column], k: vec![depth], ..first.clone() };
        let (mut layout, mut first_tile) =
            (Self { gemm, parts: Vec::new(), endings: Vec::new() }, 0);
        for (part, written) in parts {
            let (Gemm { m, n, k, stores, .. }, width) =
                (&part[part.len() - 1].gemm, tile_n / part.len() as i64);
            let strand = |(strand, streamed): (i64, &Streamed)| {
                let within = column % tile_n - strand * width;
                let place = (column / tile_n - first_tile) * width + &within;
                let bounds = vec![Bound::new(within, width), Bound::new(&place, Axis::volume(n))];
                let guard = |rewrite: Rewrite, bound: &Bound| rewrite.guard(&[], bound.clone());
                let mut rewrite =
                    bounds.iter().fold(Rewrite::default().walk(n, place).walk(k, depth), guard);
                let weights =
                    Quantized::of(&rewrite.expr(&streamed.gemm.b)).expect("they are loaded");
                Strand { is_own: Expr::inside(bounds), weights }
            };
            layout.parts.push(Part { first_tile, strands: (0..).zip(*part).map(strand).collect() });
            let [one, row, place] =
                [1, Axis::volume(m), tiles(part, tile_n) * width].map(Axis::new);
            let mut rewrite = Rewrite::default().walk(m, row).walk(n, place);
            layout.endings.push(Ending {
                axes: [("split", one), ("batch", one), ("row", row), ("vector", place)],
                accs: part.iter().map(|strand| rewrite.expr(&strand.gemm.acc)).collect(),
                stores: rewrite.stores(stores),
                written: written.clone(),
            });
            first_tile += tiles(part, tile_n);
        }
        layout
    }

    /// Defines `part_at`, `first_of_part` and `weights_row`.
    pub fn define(&self, source: &mut Source, tile_n: i64) {
        let (column, k) = (self.gemm.n[0], self.gemm.k[0]);
        let tile = Axis::new(column.extent / tile_n);
        let has_begun = |it: &Part| Expr::from(it.first_tile).less_or_equal(tile);
        let part =
            self.parts[1..].iter().map(has_begun).fold(Expr::from(0), |count, it| count + it);
        source.number("part", 0);
        source
            .function("uint part_at")
            .axes(&[("tile_n", tile)])
            .body(|formula| formula.returns(&part));
        for (number, part) in self.parts.iter().enumerate() {
            let first_tile = Expr::from(part.first_tile);
            source
                .function("index_t first_of_part")
                .case("part", number)
                .body(|formula| formula.returns(&first_tile));
            let start = |it: &Strand| Rewrite::default().walk(&[k], 0).element(&it.weights.element);
            let starts = Vec::from_iter(part.strands.iter().map(start));
            let first =
                Rewrite::default().walk(&[column], part.first_tile * tile_n).element(&starts[0]);
            let function =
                source.function("__global uchar *weights_row").case("operand", OPERANDS[1]);
            function.when(is_part(number).as_deref()).axes(&[("column", column)]).body(|formula| {
                let ((address, is_inside), first) =
                    (formula.address_among(&starts), formula.address(&first));
                formula.line(format!("return {is_inside} ? {address} : {first};"));
            });
        }
    }

    /// Of the weights' table, one for each part.
    pub fn sections(&self) -> Vec<Section> {
        let section = |(number, part): (usize, &Part)| {
            let words = |it: &Strand| Vec::from_iter(it.weights.parameters().map(Expr::real));
            let strands = Vec::from_iter(part.strands.iter().map(words));
            let mut words = strands[0].clone();
            for (strand, own) in part.strands.iter().zip(&strands).skip(1) {
                words = own
                    .iter()
                    .zip(words)
                    .map(|(own, others)| strand.is_own.choose(own, others))
                    .collect();
            }
            Section { test: is_part(number), words, strands }
        };
        self.parts.iter().enumerate().map(section).collect()
    }
}
