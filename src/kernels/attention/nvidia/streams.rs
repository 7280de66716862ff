//! The operands that a block of keys brings to local memory. A gradient's values are keys too.

use crate::codegen::{Axis, Expr, Node, Rewrite, Source};
use crate::kernels::attention::Attention;
use crate::kernels::space::ceil_div;

#[derive(Clone)]
pub struct Streams<'p> {
    /// Each GEMM's keys, and then any other values, with the axis that their rows lie along.
    pub operands: Vec<(&'p Expr, Axis)>,
    /// Which of them has each output's values.
    values: Vec<usize>,
}

impl<'p> Streams<'p> {
    pub fn new(attention: &'p Attention) -> Self {
        let mut operands = Vec::from_iter(attention.shared_operands());
        let mut values = Vec::new();
        for (value, channel) in operands.split_off(attention.gemms.len()) {
            let is_same = |&(key, depth): &(&Expr, Axis)| {
                let along_depth = Rewrite::default().walk(&[channel], depth).expr(value);
                depth.extent == channel.extent && are_alike(key, &along_depth)
            };
            // A softmax's values come a block behind its keys on Hopper.
            let found = operands.iter().position(is_same).filter(|_| attention.softmax.is_none());
            values.push(found.unwrap_or(operands.len()));
            operands.extend(found.is_none().then_some((value, channel)));
        }
        Self { operands, values }
    }

    pub fn count(&self) -> i64 {
        self.operands.len() as i64
    }

    pub fn declare(&self, source: &mut Source, attention: &Attention) {
        source.constants([
            ("STREAMS", self.count()),
            ("FIRST_VALUES", self.values[0] as i64),
            ("SECOND_VALUES", self.values[self.values.len() - 1] as i64),
            ("FIRST_SLICES", slices(attention, 0)),
            ("SECOND_SLICES", slices(attention, 1)),
        ]);
    }
}

/// Of a GEMM's depth, 16 elements each.
pub fn slices(attention: &Attention, gemm: usize) -> i64 {
    attention.gemms.get(gemm).map_or(0, |it| ceil_div(it.depth.extent, 16))
}

/// Whether two expressions that were made apart have the same values.
fn are_alike(a: &Expr, b: &Expr) -> bool {
    match (a.node(), b.node()) {
        (Node::Load(a), Node::Load(b)) => {
            (a.slot, a.data_type, &a.offset) == (b.slot, b.data_type, &b.offset)
                && a.checks().eq(b.checks())
        }
        (Node::Real(a), Node::Real(b)) => a.to_bits() == b.to_bits(),
        (Node::Op(op, kind, own), Node::Op(other_op, other_kind, others)) => {
            (op, kind) == (other_op, other_kind)
                && own.iter().zip(others).all(|(a, b)| are_alike(a, b))
        }
        _ => false,
    }
}
