//! Batch normalization: each channel has one mean and variance, over the whole batch.

use super::normalization::{ADD_RELU, Grouping, Normalization, Parameters, RELU};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Role, ends, indices};
use crate::abi::{dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::Axis;
use crate::desc::{ArgId, MAX_RANK, arg};
use crate::error::Result;

pub use super::parameters::BatchNormalization;

impl Primitive for BatchNormalization {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_batch_normalization
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        Normalization::accepts(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        ends::require_rank(problem, arg::SRC, 2..=MAX_RANK)?;
        ends::resolve_same_shapes(problem, arg::SRC)?;
        let channels = ends::dims(problem, arg::SRC)[1];
        self.normalization
            .resolve(problem, Parameters::plain(RELU | ADD_RELU, &[channels], channels)?)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let axes = Axis::over(ends::dims(lowering.problem, arg::SRC));
        let mut shared = axes.clone();
        let channel_axes = vec![shared.remove(1)];
        let data = indices(&axes);
        self.normalization.lower(lowering, &Grouping { axes, shared, channel_axes, data })
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        self.normalization.query(what)
    }

    fn queried(&self, problem: &Problem, role: Role, index: i32) -> Option<ArgId> {
        self.normalization.queried(problem, role, index)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        Fields {
            tensors: ends::labelled(problem, &[("data", arg::SRC), ("diff", arg::DIFF_SRC)]),
            aux: self.normalization.describe(),
            shape: ends::image_shape(ends::dims(problem, arg::SRC)),
        }
    }
}
