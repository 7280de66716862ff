//! GEMMs whose stores combine a few gates of each channel, as a recurrent network's do.

mod hopper;
mod problem;

use problem::Cell;

use super::Gemm;
use crate::codegen::{Axis, Expr, Index, Rewrite, Store};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::candidates::{Candidates, Kernel, decline_unless};
use crate::kernels::{Planner, space};

/// Each sample reads all the weights again.
const MAX_SUMMED_SAMPLES: i64 = 2;

const KERNELS: [Kernel<Cell>; 3] = [
    Kernel { name: "hopper:cell", tier: Tier::Hopper, offer: hopper::offer },
    Kernel { name: "row_sums", tier: Tier::Portable, offer: offer_row_sums },
    Kernel { name: "unfused", tier: Tier::General, offer: offer_unfused },
];

impl Planner<'_> {
    /// Makes the stores that `finish` gives for the values of `dot` at each `gate`. They all
    /// run along its other axes, of which `channel` is the innermost, and have no reductions.
    pub fn run_gated(
        &mut self,
        dot: Expr,
        n: [Axis; 2],
        finish: impl Fn(&[Expr]) -> Vec<Store>,
    ) -> Result<()> {
        self.select_cell(dot, n, finish, None)
    }

    /// As [`Planner::run_gated`], where `finish` gives the stores of one gate from its value alone.
    pub fn run_separate_gates(
        &mut self,
        dot: Expr,
        n: [Axis; 2],
        finish: impl Fn(Index, Expr) -> Vec<Store>,
    ) -> Result<()> {
        let each = |values: &[Expr]| {
            let stores =
                (0_i64..).zip(values).flat_map(|(gate, it)| finish(gate.into(), it.clone()));
            stores.filter(|store| !store.element.is_nowhere()).collect()
        };
        self.select_cell(dot.clone(), n, each, Some(finish(n[0].into(), dot)))
    }

    /// As [`Planner::run_gated`], with one gate.
    pub fn run_cell(
        &mut self,
        dot: Expr,
        channel: Axis,
        finish: impl Fn(Expr) -> Vec<Store>,
    ) -> Result<()> {
        self.run_separate_gates(dot, [Axis::new(1), channel], |_, value| finish(value))
    }

    fn select_cell(
        &mut self,
        dot: Expr,
        n @ [gate, _]: [Axis; 2],
        finish: impl Fn(&[Expr]) -> Vec<Store>,
        as_epilogue: Option<Vec<Store>>,
    ) -> Result<()> {
        self.scoped(|planner| {
            let axes = [&space::without(dot.axes(), &n)[..], &n].concat();
            let gates = planner.temporary(DataType::F32, &axes)?.store(dot);
            let at_gate = |number: i64| {
                Rewrite::default().walk(&[gate], number).element(&gates.element).load()
            };
            let values: Vec<Expr> = (0..gate.extent).map(at_gate).collect();
            let cell = Cell { stores: finish(&values), gates, n, values, as_epilogue };
            // If even `unfused` declines, planning it again gives the error.
            if planner.select(&KERNELS, &cell)? { Ok(()) } else { unfused(planner, &cell) }
        })
    }
}

/// Unless it can be an epilogue, the GEMM goes to scratch and the cell is a step of its own.
fn unfused(planner: &mut Planner, cell: &Cell) -> Result<()> {
    if let Some(stores) = &cell.as_epilogue {
        return planner.run(stores.clone());
    }
    planner.run([cell.gates.clone()])?;
    planner.run(cell.stores.clone())
}

fn offer_unfused<'p>(cell: &'p Cell, candidates: &mut Candidates<'p>) -> Result<()> {
    candidates.offer_steps("unfused", |planner| unfused(planner, cell))
}

/// For a sample or two, a team sums each gate's row of weights, and then makes that channel's cell.
fn offer_row_sums<'p>(cell: &'p Cell, candidates: &mut Candidates<'p>) -> Result<()> {
    let (gemm, [gate, _]) = (Gemm::find(std::slice::from_ref(&cell.gates), None), cell.n);
    let has_rows = |it: &Gemm| {
        let weights = it.b.as_load().zip(it.k.last());
        Axis::volume(&it.m) <= MAX_SUMMED_SAMPLES
            && weights.is_some_and(|(it, &k)| space::stride(it, k) == 1)
    };
    decline_unless!(candidates.target().device.is_gpu, "the device is not a GPU");
    decline_unless!(
        gate.extent > 1 && gemm.as_ref().is_some_and(has_rows),
        "it needs several gates, up to {MAX_SUMMED_SAMPLES} samples, and weights in rows along K"
    );
    let inlined = (0_i64..).zip(&cell.values).fold(Rewrite::default(), |all, (number, value)| {
        all.replace(value, Rewrite::default().walk(&[gate], number).expr(&cell.gates.value).real())
    });
    candidates.offer_steps("row_sums", |planner| planner.run({ inlined }.stores(&cell.stores)))
}
