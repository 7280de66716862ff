//! Sum: tensors of one shape, each times a number, added in order.

use super::sources::{self, sources};
use super::{Fields, Lowering, Primitive, Problem, Role, Usage, arithmetic, ends};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::Expr;
use crate::desc::{ArgId, DataType, Float, MemoryDesc, arg, dims_text};
use crate::error::Result;

pub use super::parameters::Sum;

/// Leaves room for the strides of all of them in the 1 KiB of arguments that any device takes.
const SOURCES_PER_KERNEL: usize = 8;

impl Primitive for Sum {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_sum
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let first = problem.required(arg::MULTIPLE_SRC)?;
        if problem.desc(arg::DST).is_none() {
            problem.set(arg::DST, MemoryDesc::any(&first.dims, first.data_type)?, Usage::Output);
        }
        for id in (0..self.scales.len()).map(arg::multiple_src) {
            ends::require_layout(problem, id)?;
            ends::require_same_dims(problem, id, arg::DST)?;
        }
        let blocked = sources(problem).find(|(_, desc)| !desc.is_plain());
        ends::mirror(problem, arg::DST, blocked.map_or(arg::MULTIPLE_SRC, |(id, _)| id))
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (problem, at) = (lowering.problem, lowering.everywhere_in(arg::DST));
        let dst = problem.required(arg::DST)?;
        let is_whole = |scale: &Float| scale.0.fract() == 0.0 && scale.0.abs() <= 65536.0;
        let is_exact = sources(problem).all(|(_, desc)| desc.data_type.is_integer())
            && self.scales.iter().all(is_whole);
        let mut terms = Vec::new();
        for ((id, _), scale) in sources(problem).zip(&self.scales) {
            let value = lowering.view(id)?.at(&at).load();
            terms.push(if is_exact {
                arithmetic::extended(&value) * scale.0 as i64
            } else {
                value * scale.0
            });
        }

        let mut carried = None;
        if terms.len() > SOURCES_PER_KERNEL {
            let data_type = if is_exact { DataType::S64 } else { ends::real_type(problem) };
            let wide = dst.layout_for(&dst.dims, data_type)?;
            carried = Some(lowering.scratch_like(&wide)?.at(&at));
        }
        let (mut so_far, mut chunks) = (None::<Expr>, terms.chunks(SOURCES_PER_KERNEL).peekable());
        while let Some(chunk) = chunks.next() {
            let chunk = so_far.iter().chain(chunk).cloned();
            let total = chunk.reduce(|total, term| total + term).expect("a chunk is not empty");
            match carried.as_ref().filter(|_| chunks.peek().is_some()) {
                Some(place) => lowering.run([place.store(total)])?,
                None => lowering.run_result(total, &at)?,
            }
            so_far = carried.as_ref().map(|place| place.load());
        }
        Ok(())
    }

    fn queried(&self, _problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        sources::queried(role, index)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let shape = dims_text(ends::dims(problem, arg::DST));
        let mut aux = String::new();
        if self.scales.iter().any(|scale| scale.0 != 1.0) {
            let scales = Vec::from_iter(self.scales.iter().map(|it| super::describe::number(it.0)));
            aux = format!("scales:{}", scales.join(":"));
        }
        Fields { tensors: sources::describe(problem), aux, shape }
    }
}
