//! The loads and stores of kernels that take a GEMM's operands as they are, in any layout.

use super::Gemm;
use crate::codegen::{Axis, Bound, Expr, Kind, Rewrite, Source};
use crate::desc::DataType;
use crate::device::Target;
use crate::kernels::space::{self, Vectors};
use crate::kernels::tile::scheduler::Schedule;

/// The enumerators of `operands.cl`.
pub const OPERANDS: [&str; 2] = ["OPERAND_A", "OPERAND_B"];

/// Gives a kernel the scheduler and `operands.cl`, for operands that are K-major or not.
pub fn declare(source: &mut Source, schedule: &Schedule, [a, b]: [bool; 2]) {
    schedule.declare(source);
    source.include(include_str!("operands.cl"));
    source.constants([("A_K_MAJOR", a.into()), ("B_K_MAJOR", b.into())]);
}

/// The C type of a GEMM's accumulators.
pub fn acc_type(gemm: &Gemm) -> &'static str {
    match (gemm.acc.kind(), gemm.acc_type) {
        (Kind::Real, DataType::F64) => "double",
        (Kind::Real, _) => "float",
        (kind, _) => kind.c_type(),
    }
}

/// Whether a kernel may move vectors as words. An open GEMM's does that only if both operands and
/// dst lie in aligned vectors of 16 bytes.
pub fn moves_words(gemm: &Gemm, target: Target) -> bool {
    let is_round =
        |loader: &Loader| loader.width(loader.full_width(), target) == loader.full_width();
    let dst = &gemm.stores[0].element;
    let width = space::full_width(dst);
    !gemm.is_open()
        || Loader::both(gemm).iter().all(is_round)
            && space::vector_width(dst, &gemm.n, width, target) == width
}

/// Vectors of `width` rows, for tiles of `tile` rows.
fn row_vectors(gemm: &Gemm, width: i64, tile: i64) -> Vectors {
    let Vectors { index, within } = Vectors::new(&gemm.m, width, tile / width);
    let count = index.extent + gemm.spare_tiles()[0] * tile / width;
    Vectors { index: Axis::open_if(index.is_open, count), within }
}

/// One operand, and the way that it lies in memory.
pub struct Loader<'a> {
    gemm: &'a Gemm,
    operand: &'a Expr,
    side: &'a [Axis],
    pub is_k_major: bool,
}

impl<'a> Loader<'a> {
    /// For A and for B.
    pub fn both(gemm: &'a Gemm) -> [Self; 2] {
        [(&gemm.a, &gemm.m), (&gemm.b, &gemm.n)].map(|(operand, side)| {
            let loads = space::loads(&Expr::nodes([operand]));
            let stride =
                |axes: &[Axis]| Some(space::stride(space::largest(&loads)?, *axes.last()?));
            // An open side of one element has the layout that a longer one would have.
            let is_column =
                Axis::any_open(side) && Axis::volume(side) == 1 && stride(side) == Some(1);
            let is_tie = stride(&gemm.k) == stride(side) && !(is_column && operand == &gemm.b);
            let is_k_major = side.is_empty() || stride(&gemm.k) < stride(side) || is_tie;
            Self { gemm, operand, side, is_k_major }
        })
    }

    /// Vectors of `width` along its side, for tiles of `tile`.
    pub fn sides(&self, width: i64, tile: i64) -> Vectors {
        match self.side == self.gemm.m {
            true => row_vectors(self.gemm, width, tile),
            false => Vectors::new(self.side, width, tile / width),
        }
    }

    pub fn full_width(&self) -> i64 {
        space::largest(&space::loads(&Expr::nodes([self.operand]))).map_or(4, space::full_width)
    }

    /// The widest vector, up to `max`, that it can read as whole words.
    pub fn width(&self, max: i64, target: Target) -> i64 {
        let axes = if self.is_k_major { &self.gemm.k } else { self.side };
        let loads = space::loads(&Expr::nodes([self.operand]));
        space::largest(&loads).map_or(1, |element| space::vector_width(element, axes, max, target))
    }

    /// Defines `load_operand` for the operand of this name.
    pub fn define(
        &self,
        source: &mut Source,
        name: &str,
        batch: Axis,
        [sides, depths]: [Vectors; 2],
    ) {
        let Self { gemm, operand, side, is_k_major } = *self;
        let (along, across) = if is_k_major { (depths, sides) } else { (sides, depths) };
        // Past the end of K a load gives zero, but what is computed from it may not.
        let ends_in_zeros = operand.as_load().is_some() && space::within(&gemm.k, operand.axes());
        let axes = [("batch", batch), ("side", sides.index), ("depth", depths.index)];
        let function = source.function("void load_operand").case("operand", name).axes(&axes);
        function.parameters("acc_t *values").vector(along.within).body(|formula| {
            for number in 0..across.within.extent {
                let mut at = [
                    across.index * across.within.extent + number,
                    along.index * along.within.extent + along.within,
                ];
                if !is_k_major {
                    at.reverse();
                }
                let [place, k] = at;
                let rewrite = Rewrite::default().walk(&gemm.batch, batch).walk(side, place);
                let mut value = rewrite.walk(&gemm.k, &k).expr(operand);
                if !ends_in_zeros {
                    let k = Bound::new(k, Axis::volume(&gemm.k));
                    value = Expr::inside(vec![k]).choose(value, 0);
                }
                let (value, width) = (formula.value(&value), along.within.extent);
                formula.each_element(format!("values[{} + e] = {value};", number * width));
            }
        });
    }
}

/// The walk of a GEMM's results in tiles of `m` by `n` and vectors of `width`, the axes that a
/// generated function then takes, and that of a vector.
pub fn walk_results(
    gemm: &Gemm,
    schedule: &Schedule,
    [m, n]: [i64; 2],
    width: i64,
) -> (Rewrite, [(&'static str, Axis); 4], Axis) {
    let (rows, columns) = (row_vectors(gemm, 1, m), Vectors::new(&gemm.n, width, n / width));
    let rewrite = Rewrite::default().walk(&gemm.batch, schedule.batch);
    let rewrite = columns.walk(rows.walk(rewrite, &gemm.m), &gemm.n);
    let axes = [
        ("split", schedule.split),
        ("batch", schedule.batch),
        ("row", rows.index),
        ("vector", columns.index),
    ];
    (rewrite, axes, columns.within)
}

/// Defines `store_results`, for tiles of `sizes` and vectors of `width`.
pub fn define_store(
    source: &mut Source,
    gemm: &Gemm,
    schedule: &Schedule,
    sizes: [i64; 2],
    width: i64,
) {
    let (mut rewrite, axes, within) = walk_results(gemm, schedule, sizes, width);
    let function = source.function("void store_results").axes(&axes).parameters("const acc_t *acc");
    function.vector(within).body(|formula| {
        formula.bind(&rewrite.expr(&gemm.acc), "acc[e]");
        formula.store(&rewrite.stores(&gemm.stores));
    });
}
