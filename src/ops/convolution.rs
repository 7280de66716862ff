//! Convolution, in one to three spatial dims, and all of deconvolution but its name.

use super::attributes::depthwise_position;
use super::gemm::{self, Sliding, Tensors, bias_gradient, biased, require_equal_dims};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Propagation, Window};
use super::{depthwise, layout};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::desc::arg;
use crate::error::Result;
use crate::require;

pub use super::parameters::{Algorithm, Convolution};

impl Primitive for Convolution {
    fn kind(&self) -> dnnl_primitive_kind_t {
        match self.algorithm.is_transposed() {
            true => dnnl_primitive_kind_t::dnnl_deconvolution,
            false => dnnl_primitive_kind_t::dnnl_convolution,
        }
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        let accepted = gemm::accepts(problem);
        let can_fuse = accepted.post_ops && !self.algorithm.is_transposed();
        match depthwise_position(&problem.attr) {
            Some(_) if can_fuse => depthwise::accepts(accepted),
            _ => accepted,
        }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        if self.algorithm == Algorithm::Auto {
            self.algorithm = Algorithm::Direct;
        }
        let ids = tensors(problem);
        self.check_shapes(problem, ids)?;
        ids.resolve_channel_bias(problem)?;
        ids.check_types(problem)?;
        let rank = problem.required(ids.src)?.rank();
        problem.resolve_any(ids.src, layout::channels_last)?;
        problem.resolve_any(ids.dst, layout::channels_last)?;
        problem.resolve_any(ids.weights, |open| layout::convolution_weights(open, rank))?;
        if self.accepts(problem).depthwise {
            depthwise::resolve(problem)?;
        }
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (problem, is_transposed) = (lowering.problem, self.algorithm.is_transposed());
        let ids = tensors(problem);
        let dims = ids.descs(problem)?.map(|desc| &desc.dims[..]);
        let sliding = Sliding::new(&self.window, is_transposed, dims);
        if problem.propagation == Propagation::BackwardWeights {
            sliding.correlate(lowering, ids)?;
            return bias_gradient(lowering);
        }
        let is_backward = problem.propagation.is_backward();
        let input = if is_backward { ids.dst } else { ids.src };
        if is_backward != is_transposed {
            return sliding.scatter(lowering, input, ids);
        }
        let (wide, weights) = (lowering.view(input)?, lowering.view(ids.weights)?);
        let (sum, at) = sliding.gather(lowering, (input, &wide), (ids.weights, &weights))?;
        let value = biased(lowering, sum, ids.bias, &at[1..2]);
        match depthwise_position(&problem.attr) {
            Some(_) => depthwise::lower(lowering, value, &at),
            None => lowering.run_result(value, &at),
        }
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        match what {
            dnnl_query_t::dnnl_query_alg_kind => Some(dnnl_alg_kind_t::from(self.algorithm).into()),
            _ => self.window.query(what),
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let ids = tensors(problem);
        let Ok([src, weights, dst]) = ids.descs(problem) else { return Fields::default() };
        let has_groups = weights.rank() > src.rank();
        let groups = if has_groups { format!("g{}", weights.dims[0]) } else { String::new() };
        let kernel = &weights.dims[2 + usize::from(has_groups)..];
        let spatial = self.window.describe(&src.dims[2..], kernel, &dst.dims[2..]);
        let mut tensors = Tensors::of(problem).describe(problem);
        tensors.splice(3..3, depthwise::verbose_tensors(problem));
        Fields {
            tensors,
            aux: format!("alg:{}", self.algorithm),
            shape: format!("{groups}mb{}_ic{}oc{}{spatial}", src.dims[0], src.dims[1], dst.dims[1]),
        }
    }
}

impl Convolution {
    fn check_shapes(&self, problem: &Problem, ids: Tensors) -> Result<()> {
        let [src, weights, dst] = ids.descs(problem)?;
        let [src_name, weights_name, dst_name] = [ids.src, ids.weights, ids.dst].map(arg::name);
        let rank = src.rank();
        require!((3..=5).contains(&rank), "{src_name} has {rank} dims, not 3 to 5")?;
        require!(dst.rank() == rank, "{dst_name} has {} dims, not {rank}", dst.rank())?;
        let (groups, [outputs, inputs, kernel @ ..]) = (match weights.rank().checked_sub(rank) {
            Some(1) => (weights.dims[0], &weights.dims[1..]),
            Some(0) => (1, &weights.dims[..]),
            _ => (1, &[][..]),
        }) else {
            let given = weights.rank();
            return require!(
                false,
                "{weights_name} has {given} dims, not {rank}, or one more for groups"
            );
        };
        require!(!weights.has_zero_dim(), "{weights_name} ({weights}) cannot be empty")?;
        require_equal_dims(problem, (ids.src, 0), (ids.dst, 0))?;
        for (name, channels, each) in
            [(&src_name, src.dims[1], inputs), (&dst_name, dst.dims[1], outputs)]
        {
            require!(
                channels == groups * each,
                "{name} has {channels} channels, but {weights_name} has {groups} group(s) of {each}"
            )?;
        }

        let mut sides = [(src, src_name.as_str()), (dst, dst_name.as_str())];
        if self.algorithm.is_transposed() {
            sides.reverse();
        }
        let [wide, narrow] = sides.map(|(desc, _)| &desc.dims[2..]);
        self.window.check(wide, kernel, narrow, sides.map(|(_, name)| name))?;
        let Window { strides, padding_left, padding_right, .. } = &self.window;
        (0..rank - 2).try_for_each(|dim| {
            let (left, right) = (padding_left[dim], padding_right[dim]);
            require!(
                left >= 0 && right + strides[dim] > 0,
                "spatial dim {dim} has padding {left}, {right}: the left cannot be negative, and \
                 the right cannot crop a whole stride"
            )
        })
    }
}

/// Under a depthwise post-op, the convolution's own dst is what the post-op reads.
fn tensors(problem: &Problem) -> Tensors {
    let ids = Tensors::of(problem);
    Tensors { dst: problem.argument(depthwise::SRC).map_or(ids.dst, |between| between.id), ..ids }
}
