//! Where TMA cannot write dst, the GEMM stores aligned rows in scratch, and `map` moves them.

use super::choice::Choice;
use crate::codegen::{Axis, Expr, Rewrite, Store};
use crate::error::Result;
use crate::kernels::candidates::{Candidate, Candidates};
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::pack;
use crate::kernels::{Planner, space};

struct Staged {
    first: Choice,
    rest: Vec<Store>,
}

pub fn offer<'p>(
    candidates: &mut Candidates<'p>,
    mut planner: Planner<'p>,
    gemm: &Gemm,
) -> Result<()> {
    let ([store], None) = (&gemm.stores[..], gemm.segments) else { return Ok(()) };
    // A convolution's channels make the rows.
    let gemm = if gemm.n.len() > 1 { gemm.clone().transposed() } else { gemm.clone() };
    // An epilogue that reads tensors of dst's shape is better made along with the move. So is
    // one of 4 bits, which TMA does not write.
    let loads = space::loads(&Expr::nodes([&store.value]));
    let reads_like_dst = loads.iter().any(|load| load.axes() == store.element.axes());
    let (value, data_type) = match reads_like_dst || store.element.data_type.bits() == 4 {
        true => (&gemm.acc, gemm.acc_type),
        false => (&store.value, store.element.data_type),
    };
    let axes = [&gemm.batch[..], &gemm.m, &gemm.n].concat();
    let place = pack::rows_over(&mut planner, data_type, &axes)?;
    let first = Gemm { stores: vec![place.store(value)], ..gemm.clone() }.simplified();
    if let Some(first) = Choice::best(&planner, &first, None) {
        let bits =
            Axis::volume(&axes) as f64 * (data_type.bits() + store.element.data_type.bits()) as f64;
        let cycles = first.cycles + planner.target.device.pass_cycles(bits / 8.0);
        let rest = Rewrite::default().replace(value, place.load()).stores(&gemm.stores);
        candidates.offer(&planner, cycles, Staged { first, rest });
    }
    Ok(())
}

impl Candidate for Staged {
    fn name(&self) -> String {
        format!("{}:staged", self.first.name())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        self.first.emit(planner)?;
        planner.dispatch(self.rest.clone())
    }
}
