//! GEMMs whose stores combine a few gates of each channel, as a recurrent network's do.

mod hopper;
mod problem;

use problem::Cell;

use crate::codegen::{Axis, Expr, Rewrite, Store};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::candidates::{Candidates, Kernel};
use crate::kernels::{Planner, space};

const KERNELS: [Kernel<Cell>; 2] = [
    Kernel { name: "hopper:cell", tier: Tier::Hopper, offer: hopper::offer },
    Kernel { name: "unfused", tier: Tier::General, offer: offer_unfused },
];

impl Planner<'_> {
    /// Makes the stores that `finish` gives for the values of `dot` at each `gate`. They all
    /// run along its other axes, of which `channel` is the innermost, and have no reductions.
    pub fn run_gated(
        &mut self,
        dot: Expr,
        n @ [gate, _]: [Axis; 2],
        finish: impl Fn(&[Expr]) -> Vec<Store>,
    ) -> Result<()> {
        self.scoped(|planner| {
            let axes = [&space::without(dot.axes(), &n)[..], &n].concat();
            let gates = planner.temporary(DataType::F32, &axes)?.store(dot);
            let at_gate = |number: i64| {
                Rewrite::default().walk(&[gate], number).element(&gates.element).load()
            };
            let values: Vec<Expr> = (0..gate.extent).map(at_gate).collect();
            let cell = Cell { stores: finish(&values), gates, n, values };
            // If even `unfused` declines, planning it again gives the error.
            if planner.select(&KERNELS, &cell)? { Ok(()) } else { unfused(planner, &cell) }
        })
    }
}

/// The GEMM goes to scratch, and the cell is a step of its own.
fn unfused(planner: &mut Planner, cell: &Cell) -> Result<()> {
    planner.run([cell.gates.clone()])?;
    planner.run(cell.stores.clone())
}

fn offer_unfused<'p>(cell: &'p Cell, candidates: &mut Candidates<'p>) -> Result<()> {
    candidates.offer_steps("unfused", |planner| unfused(planner, cell))
}
