//! The columns of one launch of `matrix.cl`: those of one GEMM, or of several side by side.
//!
//! Each part has whole tiles. Where a result needs two sums, a tile has a strand in each half.

use super::streamed::Streamed;
use crate::codegen::{Axis, Bound, Expr, Rewrite, Source, Store};
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::Quantized;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::copy::chunk_width;

pub struct Strand {
    /// Whether a column is one of its own. Its loads are outside for any other.
    pub is_own: Expr,
    pub weights: Quantized,
}

/// What becomes of a part's sums, at the columns of its first strand.
pub struct Ending {
    pub first_tile: i64,
    pub accs: Vec<Expr>,
    pub stores: Vec<Store>,
}

pub struct Layout {
    /// Has the source and the axes.
    pub gemm: Gemm,
    pub strands: Vec<Strand>,
    pub endings: Vec<Ending>,
}

fn weights(operand: &Expr) -> Quantized {
    Quantized::of(operand).expect("they are loaded")
}

/// The tiles of `tile_n` columns that a part takes.
pub fn tiles(part: &[Streamed], tile_n: i64) -> i64 {
    ceil_div(Axis::volume(&part[0].gemm.n), tile_n / part.len() as i64)
}

impl Layout {
    pub fn alone(gemm: Gemm) -> Self {
        let strands = vec![Strand { is_own: 1.into(), weights: weights(&gemm.b) }];
        let ending = Ending { first_tile: 0, accs: vec![gemm.acc.clone()], stores: gemm.stores.clone() };
        Self { gemm, strands, endings: vec![ending] }
    }

    /// The last strand of each part has its stores.
    pub fn side_by_side(parts: &[Vec<Streamed>], tile_n: i64) -> Self {
        let column = Axis::new(parts.iter().map(|part| tiles(part, tile_n) * tile_n).sum());
        let (mut strands, mut endings, mut first_tile) = (Vec::new(), Vec::new(), 0);
        for part in parts {
            let (Gemm { n, stores, .. }, width) = (&part[part.len() - 1].gemm, tile_n / part.len() as i64);
            let walk = |strand: i64| {
                let within = column % tile_n - strand * width;
                let place = (column / tile_n - first_tile) * width + &within;
                let bounds = vec![Bound::new(within, width), Bound::new(&place, Axis::volume(n))];
                let guard = |rewrite: Rewrite, bound: &Bound| rewrite.guard(&[], bound.clone());
                (bounds.iter().fold(Rewrite::default().walk(n, place), guard), Expr::inside(bounds))
            };
            for (strand, streamed) in (0..).zip(part) {
                let (mut rewrite, is_own) = walk(strand);
                strands.push(Strand { is_own, weights: weights(&rewrite.expr(&streamed.gemm.b)) });
            }
            let mut rewrite = walk(0).0;
            let accs = part.iter().map(|strand| rewrite.expr(&strand.gemm.acc)).collect();
            endings.push(Ending { first_tile, accs, stores: rewrite.stores(stores) });
            first_tile += tiles(part, tile_n);
        }
        Self { gemm: Gemm { n: vec![column], ..parts[0][0].gemm.clone() }, strands, endings }
    }

    /// Defines `weights_row`, for weights that lie along K.
    pub fn define_rows(&self, source: &mut Source) {
        let (column, k) = (self.gemm.n[0], self.gemm.k[0]);
        let start = |it: &Strand| Rewrite::default().walk(&[k], 0).element(&it.weights.element);
        let starts = Vec::from_iter(self.strands.iter().map(start));
        source.number("row_chunks", k.extent / chunk_width(starts[0].data_type));
        source.function("__global uchar *weights_row").axes(&[("column", column)]).body(|formula| {
            let (address, is_inside) = formula.address_among(&starts);
            let first = formula.address(&Rewrite::default().walk(&[column], 0).element(&starts[0]));
            formula.line(format!("return {is_inside} ? {address} : {first};"));
        });
    }

    /// For each column, the words of its entry in the table. Also those of each strand.
    pub fn entries(&self) -> (Vec<Expr>, Vec<Vec<Expr>>) {
        let words = |it: &Strand| Vec::from_iter(it.weights.parameters().map(Expr::real));
        let each = Vec::from_iter(self.strands.iter().map(words));
        let mut all = each[0].clone();
        for (strand, own) in self.strands.iter().zip(&each).skip(1) {
            all = own.iter().zip(all).map(|(own, others)| strand.is_own.choose(own, others)).collect();
        }
        (all, each)
    }
}
