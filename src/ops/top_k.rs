//! TopK: the largest values along one dim, and their indices. Only a graph's partition has one.

use super::{Fields, Lowering, Primitive, Problem, ends};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::{Axis, Index};
use crate::desc::{ArgId, arg, dims_text};
use crate::error::Result;
use crate::kernels::Ranking;
use crate::unsupported;

pub use super::parameters::TopK;

pub const INDICES: ArgId = arg::DST;
/// Optional.
pub const VALUES: ArgId = arg::DST_1;

impl Primitive for TopK {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_undefined_primitive
    }

    /// The graph has checked the shapes.
    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        match problem.required(arg::SRC)?.dims[self.dim] > i32::MAX.into() {
            true => Err(unsupported!("s32 indices cannot count 2^31 values")),
            false => Ok(()),
        }
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (src, indices) = (lowering.view(arg::SRC)?, lowering.view(INDICES)?);
        let mut others = src.dims.to_vec();
        let length = others.remove(self.dim);
        let [row, position, rank] =
            [others.iter().product(), length, indices.dims[self.dim]].map(Axis::open);
        let at = |along: Axis| {
            let mut at = Index::from(row).unravel(&others);
            at.insert(self.dim, along.into());
            at
        };
        let taken = src.at(at(position));
        let mut stores = vec![indices.at(at(rank)).store(position)];
        stores
            .extend(lowering.optional(VALUES).map(|it| ends::copy(taken.clone(), it.at(at(rank)))));
        lowering.top_k(&Ranking { row, position, rank, value: taken.load(), stores })
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let tensors = [("src", arg::SRC), ("indices", INDICES), ("values", VALUES)];
        Fields {
            tensors: ends::labelled(problem, &tensors),
            aux: format!("axis:{}", self.dim),
            shape: [arg::SRC, INDICES].map(|id| dims_text(ends::dims(problem, id))).join(":"),
        }
    }
}
