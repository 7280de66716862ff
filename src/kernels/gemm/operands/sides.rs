//! Gives both operands of a GEMM aligned rows along their own sides, which frees K to be cut into
//! any boxes. That suits the gradient of a convolution's weights, whose K has no long axis.

use super::pack::{self, can_pack, has_rows_along};
use crate::codegen::{Axis, Expr};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::Gemm;
use crate::kernels::space::{self, ceil_div};

/// For each operand, the axis of its rows and whether it must be packed to have them.
pub struct Sides([(Axis, bool); 2]);

impl Sides {
    /// Only 16-bit operands can be multiplied so.
    pub fn of(planner: &Planner, gemm: &Gemm, types: [DataType; 2]) -> Option<Self> {
        let rows = |operand: &Expr, side: &[Axis], data_type: DataType| {
            let element = operand.as_load().filter(|_| data_type.bits() == 16)?;
            let unchecked = side.iter().copied().filter(|&axis| !element.is_checked_along(axis));
            let axis = unchecked.max_by_key(|axis| axis.extent)?;
            let has_rows = element.data_type == data_type && has_rows_along(element, axis, planner);
            (has_rows || can_pack(operand, axis)).then_some((axis, !has_rows))
        };
        let sides = [rows(&gemm.a, &gemm.m, types[0])?, rows(&gemm.b, &gemm.n, types[1])?];
        (gemm.k.len() > 1 && !gemm.is_open()).then_some(Self(sides))
    }

    /// How many times the GEMM's own work its tiles make, since their rows are padded.
    pub fn padding(&self) -> f64 {
        let padded = |side: usize, size: i64| {
            let extent = self.0[side].0.extent;
            (ceil_div(extent, size) * size) as f64 / extent as f64
        };
        (padded(0, 64) * padded(1, 16)).min(padded(0, 16) * padded(1, 64))
    }

    /// The elements that are packed.
    pub fn packed_size(&self, gemm: &Gemm) -> f64 {
        let operands = [&gemm.a, &gemm.b].into_iter().zip(self.0);
        operands.filter(|pair| pair.1.1).map(|pair| pack::size(pair.0) as f64).sum()
    }

    pub fn apply(
        &self,
        planner: &mut Planner,
        mut gemm: Gemm,
        types: [DataType; 2],
    ) -> Result<Gemm> {
        let operands = [(&mut gemm.a, &mut gemm.m), (&mut gemm.b, &mut gemm.n)];
        for (((operand, side), (axis, is_packed)), data_type) in
            operands.into_iter().zip(self.0).zip(types)
        {
            *side = [space::without(side, &[axis]), vec![axis]].concat();
            if is_packed {
                *operand = pack::packed(planner, operand, side, data_type)?;
            }
        }
        Ok(gemm.simplified())
    }
}
