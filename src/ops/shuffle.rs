//! Shuffle: transposes one dim, seen as rows of `group_size`.

use super::ends::{self, Ends};
use super::{Answer, Fields, Lowering, Primitive, Problem};
use crate::abi::{dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::Axis;
use crate::desc::{arg, dims_text};
use crate::error::Result;
use crate::require;

pub use super::parameters::Shuffle;

impl Primitive for Shuffle {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_shuffle
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let (ends, size) = (Ends::of(problem), self.group_size);
        let dim = ends::checked_axis(problem, ends.src, self.axis)?;
        let extent = ends::dims(problem, ends.src)[dim];
        require!(
            (1..=extent).contains(&size) && extent % size == 0,
            "the group size {size} does not divide dim {dim} of {}, which is {extent}",
            arg::name(ends.src)
        )?;
        if !problem.propagation.is_backward() {
            return ends::resolve_same_shapes(problem, arg::SRC);
        }
        ends::require_same_dims(problem, ends.src, ends.dst)?;
        ends.resolve_layouts(problem)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (ends, dim) = (Ends::of(lowering.problem), self.axis as usize);
        let (src, dst) = (lowering.view(ends.src)?, lowering.view(ends.dst)?);
        let [row, column] = [src.dims[dim] / self.group_size, self.group_size].map(Axis::new);
        let mut at = lowering.everywhere_in(ends.src);
        at[dim] = row * column.extent + column;
        let src = src.at(&at);
        at[dim] = column * row.extent + row;
        let dst = dst.at(&at);
        let is_backward = lowering.problem.propagation.is_backward();
        lowering.run([if is_backward { ends::copy(dst, src) } else { ends::copy(src, dst) }])
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        match what {
            dnnl_query_t::dnnl_query_axis_s32 => Some(Answer::Int(self.axis)),
            dnnl_query_t::dnnl_query_group_size_s64 => Some(Answer::Long(self.group_size)),
            _ => None,
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let src = Ends::of(problem).src;
        Fields {
            tensors: ends::labelled(problem, &[("data", src)]),
            aux: format!("axis:{} group:{}", self.axis, self.group_size),
            shape: dims_text(ends::dims(problem, src)),
        }
    }
}
