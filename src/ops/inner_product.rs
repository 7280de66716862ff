//! Inner product: each of dst's channels weighs the whole of one sample.

use super::gemm::{self, GemmOperand, Tensors, bias_gradient, biased, dot, require_equal_dims};
use super::{
    Accepted, Fields, Lowering, Primitive, Problem, Propagation, indices, layout, spatial_letters,
};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::Axis;
use crate::desc::{Format, arg};
use crate::error::Result;
use crate::require;

pub use super::parameters::InnerProduct;

impl Primitive for InnerProduct {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_inner_product
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        gemm::accepts(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let ids = Tensors::of(problem);
        let [src, weights, dst] = ids.descs(problem)?.map(Clone::clone);
        let rank = src.dims.len();
        require!((2..=5).contains(&rank), "{} has {rank} dims, not 2 to 5", arg::name(ids.src))?;
        for (id, given, wanted) in [(ids.weights, &weights, rank), (ids.dst, &dst, 2)] {
            let given = given.dims.len();
            require!(given == wanted, "{} has {given} dims, not {wanted}", arg::name(id))?;
        }
        require_equal_dims(problem, (ids.src, 0), (ids.dst, 0))?;
        require_equal_dims(problem, (ids.weights, 0), (ids.dst, 1))?;
        for dim in 1..rank {
            require_equal_dims(problem, (ids.src, dim), (ids.weights, dim))?;
        }
        ids.resolve_channel_bias(problem)?;
        ids.check_types(problem)?;

        // With one order in both, a sample and a row of weights are each one run of memory.
        let given = [&src, &weights].into_iter().find(|desc| desc.format != Format::Any);
        let summed = match given {
            Some(desc) => layout::order(desc).into_iter().filter(|&dim| dim != 0).collect(),
            None => (2..rank).chain([1]).collect::<Vec<_>>(),
        };
        for id in [ids.src, ids.weights] {
            let order = [0].into_iter().chain(summed.iter().copied());
            problem.resolve_any(id, |open| layout::in_order(open, order))?;
        }
        problem.resolve_any(ids.dst, layout::dense)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let ids = Tensors::of(lowering.problem);
        let [src, _, dst] = ids.descs(lowering.problem)?;
        let [sample, channel] = [dst.dims[0], dst.dims[1]].map(Axis::new);
        let features = Axis::over(&src.dims[1..]);
        let row = |first: Axis| indices(&[&[first], &features[..]].concat());
        let (src_at, weights_at, dst_at) = (row(sample), row(channel), indices(&[sample, channel]));
        let [src_operand, weights, dst] =
            [(ids.src, &src_at), (ids.weights, &weights_at), (ids.dst, &dst_at)]
                .map(|(id, at)| GemmOperand::of(lowering, id, at));
        match lowering.problem.propagation {
            Propagation::BackwardData => {
                let sum = dot(lowering, dst?, weights?, &[channel])?;
                lowering.run_result(sum, &src_at)
            }
            Propagation::BackwardWeights => {
                let sum = dot(lowering, dst?, src_operand?, &[sample])?;
                let store = lowering.rounded(ids.weights, &weights_at, sum)?;
                lowering.run([store])?;
                bias_gradient(lowering)
            }
            _ => {
                let in_memory_order = layout::order(src).into_iter().filter(|&dim| dim > 0);
                let summed: Vec<Axis> = in_memory_order.map(|dim| features[dim - 1]).collect();
                let sum = dot(lowering, src_operand?, weights?, &summed)?;
                lowering.run_result(biased(lowering, sum, ids.bias, &dst_at[1..]), &dst_at)
            }
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let ids = Tensors::of(problem);
        let Ok([src, _, dst]) = ids.descs(problem) else { return Fields::default() };
        let spatial = spatial_letters(src.dims.len() - 2).zip(&src.dims[2..]);
        let spatial: String =
            spatial.map(|(letter, extent)| format!("i{letter}{extent}")).collect();
        let shape = format!("mb{}ic{}{spatial}oc{}", src.dims[0], src.dims[1], dst.dims[1]);
        Fields { tensors: ids.describe(problem), aux: String::new(), shape }
    }
}
