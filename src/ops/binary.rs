//! Binary: one function of the same element of two tensors, which are broadcast.

use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Role, arithmetic, ends};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::Expr;
use crate::desc::{ArgId, BinaryAlgorithm, DataType, arg, dims_text};
use crate::error::Result;
use crate::require;

pub use super::parameters::Binary;

impl Binary {
    fn sources(&self) -> &'static [ArgId] {
        match self.algorithm {
            BinaryAlgorithm::Select => &[arg::SRC_0, arg::SRC_1, arg::SRC_2],
            _ => &[arg::SRC_0, arg::SRC_1],
        }
    }

    fn check_dims(&self, problem: &Problem) -> Result<()> {
        let mut tensors = Vec::new();
        for &id in self.sources() {
            if !problem.required(id)?.is_host_scalar() {
                ends::require_broadcasts(problem, id, arg::DST)?;
                tensors.push(ends::dims(problem, id));
            }
        }
        for (dim, &extent) in ends::dims(problem, arg::DST).iter().enumerate() {
            require!(
                tensors.iter().any(|dims| dims[dim] == extent),
                "dim {dim} of DNNL_ARG_DST is {extent}, but it is 1 in every source"
            )?;
        }
        Ok(())
    }
}

impl Primitive for Binary {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_binary
    }

    fn accepts(&self, _problem: &Problem) -> Accepted {
        Accepted {
            post_ops: true,
            scales: vec![arg::SRC_0, arg::SRC_1],
            host_scalars: vec![arg::SRC_1],
            ..Accepted::default()
        }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_layout(problem, arg::SRC_0)?;
        self.check_dims(problem)?;
        if self.algorithm == BinaryAlgorithm::Select {
            let data_type = problem.required(arg::SRC_2)?.data_type;
            require!(
                matches!(data_type, DataType::S8 | DataType::Boolean),
                "DNNL_ARG_SRC_2, the condition, is {data_type}, but must be s8 or boolean"
            )?;
        }
        let others = [arg::SRC_1, arg::SRC_2, arg::DST];
        others.into_iter().try_for_each(|id| ends::order_like(problem, id, arg::SRC_0))
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let at = lowering.everywhere_in(arg::DST);
        let operand = |id| -> Result<Expr> {
            let view = lowering.view(id)?;
            let value = view.broadcast_at(&at).load();
            Ok(match lowering.scale(id, &at) {
                Some(scale) => value * scale,
                None if view.data_type == DataType::S32 => arithmetic::extended(&value),
                None => value,
            })
        };
        let condition = self.sources().get(2).map(|&id| operand(id)).transpose()?;
        let (first, second) = (operand(arg::SRC_0)?, operand(arg::SRC_1)?);
        lowering.run_result(arithmetic::binary(self.algorithm, &first, &second, condition), &at)
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        (what == dnnl_query_t::dnnl_query_alg_kind)
            .then(|| dnnl_alg_kind_t::from(self.algorithm).into())
    }

    fn queried(&self, _problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        match (role, index) {
            (Role::Src, 0..=2) => Some(arg::SRC_0 + index),
            _ => role.usual_argument(index),
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let mut tensors: Vec<_> = self.sources().iter().map(|&id| ("src", id)).collect();
        tensors.push(("dst", arg::DST));
        let shapes = self.sources().iter().map(|&id| dims_text(ends::dims(problem, id)));
        Fields {
            tensors: ends::labelled(problem, &tensors),
            aux: format!("alg:{}", self.algorithm),
            shape: shapes.collect::<Vec<_>>().join(":"),
        }
    }
}
