//! What memory must move for a GEMM, whichever kernel makes it.

use super::Gemm;
use super::operands::stored;
use crate::codegen::{Atom, Axis, Expr};
use crate::device::Device;
use crate::kernels::cost::{self, Cycles};
use crate::kernels::space;

#[derive(Clone, Copy)]
pub struct Traffic {
    /// The M that costs assume, where a plain matrix has a small one: the largest of its class.
    pub class: Option<i64>,
    input_bytes: f64,
    /// In elements.
    pub outputs: f64,
}

impl Traffic {
    pub fn of(gemm: &Gemm) -> Self {
        let is_matrix = [&gemm.m, &gemm.n, &gemm.k].iter().all(|axes| axes.len() == 1);
        Self::of_class(gemm, gemm.class_of_rows().filter(|_| is_matrix))
    }

    pub fn of_class(gemm: &Gemm, class: Option<i64>) -> Self {
        let rows = Axis::volume(&gemm.m);
        let growth = class.unwrap_or(rows) as f64 / rows as f64;
        let bytes = |operand: &Expr| {
            let bytes: f64 = space::loads(&Expr::nodes([operand])).iter().map(cost::bytes).sum();
            // The weights of an empty group are not read.
            let segments = gemm.segments.filter(|it| operand.axes().contains(&it.group));
            bytes * segments.map_or(1.0, |it| it.likely_busy_share())
        };
        let b: f64 = gemm.parts().flat_map(Gemm::each_b).map(bytes).sum();
        Self {
            class,
            input_bytes: growth * bytes(&gemm.a) + b,
            outputs: growth * gemm.parts().map(Gemm::outputs).sum::<f64>(),
        }
    }

    /// Where each result has `dst_bits`.
    pub fn cycles(&self, dst_bits: i64, device: &Device) -> Cycles {
        device.memory_cycles(self.input_bytes + self.outputs * dst_bits as f64 / 8.0)
    }
}

/// How many cache lines a row of 128 bytes takes. One that does not start a line mostly takes two.
pub fn lines_per_row(operand: &Expr) -> f64 {
    let Some(element) = stored(operand) else { return 1.0 };
    // A blocked tensor's rows run on through its positions, and its blocks count from its channels.
    let block: i64 = element.tensor.blocking.block_sizes.iter().product();
    let stride = |(atom, factor): &(Atom, i64)| match atom {
        Atom::Quotient(_, size) if *size == block => factor + block,
        Atom::Axis(axis) if *factor == block && !element.is_checked_along(*axis) => 1,
        _ => *factor,
    };
    let mut strides = element.offset.terms().iter().map(stride).filter(|&stride| stride != 1);
    if strides.all(|stride| stride % (1024 / element.data_type.bits()) == 0) { 1.0 } else { 1.8 }
}
