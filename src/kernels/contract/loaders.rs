//! The loads and stores of kernels that take a product's factors as they are, in any layout.

use super::{Contraction, Grid};
use crate::codegen::{Axis, Bound, Expr, Kind, Rewrite, Source};
use crate::desc::DataType;
use crate::device::Target;
use crate::kernels::space::{self, Runs};

/// The C type of a product's sums.
pub fn sum_type(product: &Contraction) -> &'static str {
    match (product.dot.kind(), product.sum_type) {
        (Kind::Real, DataType::F64) => "double",
        (Kind::Real, _) => "float",
        (kind, _) => kind.c_type(),
    }
}

/// Runs of `lanes` rows, for tiles of `tile` rows.
fn row_runs(product: &Contraction, lanes: i64, tile: i64) -> Runs {
    let Runs { run, lane } = Runs::new(&product.m, lanes, tile / lanes);
    Runs {
        run: Axis::open_if(run.is_open, run.extent + product.spare_tiles() * tile / lanes),
        lane,
    }
}

/// One factor, and the way that it lies in memory.
pub struct Loader<'a> {
    product: &'a Contraction,
    factor: &'a Expr,
    side: &'a [Axis],
    pub along_k: bool,
}

impl<'a> Loader<'a> {
    /// For a and for b.
    pub fn both(product: &'a Contraction) -> [Self; 2] {
        [(&product.a, &product.m), (&product.b, &product.n)].map(|(factor, side)| {
            let loads = space::loads(&Expr::parts([factor]));
            let stride =
                |axes: &[Axis]| Some(space::stride(space::largest(&loads)?, *axes.last()?));
            // An open side of one element has the layout that a longer one would have.
            let is_column =
                Axis::any_open(side) && Axis::volume(side) == 1 && stride(side) == Some(1);
            let is_tie = stride(&product.k) == stride(side) && !(is_column && factor == &product.b);
            let along_k = side.is_empty() || stride(&product.k) < stride(side) || is_tie;
            Self { product, factor, side, along_k }
        })
    }

    /// Runs of `lanes` along its side, for tiles of `tile`.
    pub fn sides(&self, lanes: i64, tile: i64) -> Runs {
        match self.side == self.product.m {
            true => row_runs(self.product, lanes, tile),
            false => Runs::new(self.side, lanes, tile / lanes),
        }
    }

    pub fn widest_lanes(&self) -> i64 {
        space::largest(&space::loads(&Expr::parts([self.factor]))).map_or(4, space::widest_lanes)
    }

    /// The longest run, up to `most`, that it can read as whole words.
    pub fn lanes(&self, most: i64, target: Target) -> i64 {
        let axes = if self.along_k { &self.product.k } else { self.side };
        let loads = space::loads(&Expr::parts([self.factor]));
        space::largest(&loads).map_or(1, |element| space::lanes(element, axes, most, target))
    }

    /// Defines `LOAD_<name>(batch, side, depth, values)`, which reads a run along the side by a
    /// run along k. In `values`, neighbours in memory follow one another.
    pub fn define(&self, source: &mut Source, name: &str, batch: Axis, [sides, depths]: [Runs; 2]) {
        let Self { product, factor, side, along_k } = *self;
        let (along, across) = if along_k { (depths, sides) } else { (sides, depths) };
        // Past the last term a load gives zero, but what is computed from it may not.
        let ends_in_zeros = factor.as_load().is_some() && space::within(&product.k, factor.axes());
        source.define(&format!("{name}_ALONG_K"), u8::from(along_k));
        let axes = [("batch", batch), ("side", sides.run), ("depth", depths.run)];
        source.formula(&format!("LOAD_{name}"), &axes, &["values"], Some(along.lane), |formula| {
            for number in 0..across.lane.extent {
                let mut at = [
                    across.run * across.lane.extent + number,
                    along.run * along.lane.extent + along.lane,
                ];
                if !along_k {
                    at.reverse();
                }
                let [place, term] = at;
                let rewrite = Rewrite::default().walk(&product.batch, batch).walk(side, place);
                let mut value = rewrite.walk(&product.k, &term).expr(factor);
                if !ends_in_zeros {
                    let term = Bound::new(term, Axis::volume(&product.k));
                    value = Expr::inside(vec![term]).choose(value, 0);
                }
                let (value, lanes) = (formula.value(&value), along.lane.extent);
                formula.each_lane(format!("values[{} + lane] = {value};", number * lanes));
            }
        });
    }
}

/// Defines `STORE(part, batch, row, run, sums)`, for tiles of `m` by `n` and runs of `lanes`.
pub fn define_store(
    source: &mut Source,
    product: &Contraction,
    grid: &Grid,
    [m, n]: [i64; 2],
    lanes: i64,
) {
    let (rows, columns) = (row_runs(product, 1, m), Runs::new(&product.n, lanes, n / lanes));
    let rewrite = Rewrite::default().walk(&product.batch, grid.batch);
    let mut rewrite = columns.walk(rows.walk(rewrite, &product.m), &product.n);
    let axes =
        [("part", grid.part), ("batch", grid.batch), ("row", rows.run), ("run", columns.run)];
    source.formula("STORE", &axes, &["sums"], Some(columns.lane), |formula| {
        formula.bind(&rewrite.expr(&product.dot), "sums[lane]");
        formula.store(&rewrite.stores(&product.stores));
    });
}
