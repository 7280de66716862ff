//! Matrix multiplication, over batch dims that broadcast.

use super::gemm::{self, GemmOperand, Tensors, biased, dot, require_equal_dims, stored};
use super::{
    Accepted, Fields, Lowering, Primitive, Problem, describe, grouped, indices, layout, sparse,
};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::{Axis, Expr, Index};
use crate::desc::{ArgId, Quantization, RUNTIME_DIM, arg, dims_text};
use crate::error::Result;
use crate::{require, unsupported};

pub use super::parameters::Matmul;

impl Primitive for Matmul {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_matmul
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        if grouped::applies(problem) {
            return grouped::accepts(problem);
        }
        let accepted = Accepted { runtime_dims: true, ..gemm::accepts(problem) };
        match sparse::operand(problem) {
            Some(id) => Accepted { sparse: vec![id], zero_points: vec![arg::DST], ..accepted },
            None => Accepted { precomputed_reductions: vec![arg::SRC], ..accepted },
        }
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        if grouped::applies(problem) {
            return grouped::resolve(problem);
        }
        let ids = Tensors::of(problem);
        let rank = check_shapes(problem)?;
        ids.check_types(problem)?;
        sparse::check(problem)?;
        check_precomputed_reductions(problem, rank)?;
        problem.resolve_any(arg::WEIGHTS, |open| layout::with_innermost(open, rank - 2))?;
        [arg::SRC, arg::BIAS, arg::DST]
            .iter()
            .try_for_each(|&id| problem.resolve_any(id, layout::dense))
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let problem = lowering.problem;
        if grouped::applies(problem) {
            return grouped::lower(lowering);
        }
        let [src, _, dst] = Tensors::of(problem).descs(problem)?;
        let depth = src.dims[src.rank() - 1];
        // Where the weights' shape is fixed, classes of row counts keep the kernels few, and fitted.
        let matrix = lowering.axes_of(arg::WEIGHTS).split_off(src.rank() - 2);
        let at = match Axis::any_open(&matrix) {
            true => lowering.everywhere_in(arg::DST),
            false => indices(&Axis::over(&dst.dims)),
        };
        let sum = match problem.attr.precomputed_reductions.get(&arg::SRC) {
            _ if sparse::operand(problem).is_some() => sparse::multiply(lowering, &at)?,
            Some(reductions) => with_reductions(lowering, &at, depth, reductions)?,
            None => {
                let inner = Axis::open_if(matrix[0].is_open, depth);
                let [src, weights] = operands(lowering, &at, inner.into())?;
                dot(lowering, src, weights, &[inner])?
            }
        };
        lowering.run_result(biased(lowering, sum, arg::BIAS, &at), &at)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let ids = Tensors::of(problem);
        let Ok([src, weights, _]) = ids.descs(problem) else { return Fields::default() };
        let mut tensors = ids.describe(problem);
        match problem.desc(arg::BIAS) {
            Some(bias) => tensors[2] += &format!("_mask{}", describe::mask(&bias.dims, |d| d != 1)),
            None => drop(tensors.remove(2)),
        }
        let aux = match [arg::SRC, arg::WEIGHTS].map(|id| describe::runtime_mask(problem, id)) {
            [0, 0] => String::new(),
            [src, weights] => format!("runtime_dims_masks:{src}:{weights}"),
        };
        let shape = format!("{}:{}", dims_text(&src.dims), dims_text(&weights.dims));
        Fields { tensors, aux, shape }
    }
}

/// Gives the rank that the tensors share.
fn check_shapes(problem: &Problem) -> Result<usize> {
    let [src, weights, dst] = Tensors::of(problem).descs(problem)?;
    let (rank, bias) = (dst.rank(), problem.desc(arg::BIAS));
    require!(rank >= 2, "DNNL_ARG_DST has 1 dim, but needs at least 2")?;
    for id in [arg::SRC, arg::WEIGHTS, arg::BIAS] {
        let given = problem.desc(id).map_or(rank, |desc| desc.rank());
        require!(given == rank, "{} has {given} dims, but DNNL_ARG_DST has {rank}", arg::name(id))?;
    }
    let (rows, columns) = (rank - 2, rank - 1);
    require_equal_dims(problem, (arg::SRC, rows), (arg::DST, rows))?;
    require_equal_dims(problem, (arg::SRC, columns), (arg::WEIGHTS, rows))?;
    require_equal_dims(problem, (arg::WEIGHTS, columns), (arg::DST, columns))?;
    for dim in 0..rows {
        let [a, b, both] = [src, weights, dst].map(|desc| desc.dims[dim]);
        let broadcasts = both != RUNTIME_DIM && [(1, both), (both, 1)].contains(&(a, b));
        require!(
            broadcasts || (a, b) == (both, both),
            "batch dim {dim} of DNNL_ARG_SRC ({src}) and DNNL_ARG_WEIGHTS ({weights}) does not \
             broadcast to that of DNNL_ARG_DST ({dst})"
        )?;
    }
    if let Some(bias) = bias {
        require!(
            bias.dims.iter().zip(&dst.dims).all(|(&own, &full)| own == 1 || own == full),
            "DNNL_ARG_BIAS ({bias}) does not broadcast to DNNL_ARG_DST ({dst})"
        )?;
    }
    Ok(rank)
}

/// Where src and weights meet in term `inner` of dst's element `at`.
fn places(problem: &Problem, at: &[Index], inner: Index) -> Result<[Vec<Index>; 2]> {
    let place = |id: ArgId, summed: usize| -> Result<Vec<Index>> {
        let index = |(dim, &extent): (usize, &i64)| match extent {
            _ if dim == summed => inner.clone(),
            1 if at[dim].range().1 > 0 => Index::default(),
            _ => at[dim].clone(),
        };
        Ok(problem.required(id)?.dims.iter().enumerate().map(index).collect())
    };
    Ok([place(arg::SRC, at.len() - 1)?, place(arg::WEIGHTS, at.len() - 2)?])
}

fn operands(lowering: &Lowering, at: &[Index], inner: Index) -> Result<[GemmOperand; 2]> {
    let [src, weights] = places(lowering.problem, at, inner)?;
    Ok([
        GemmOperand::of(lowering, arg::SRC, &src)?,
        GemmOperand::of(lowering, arg::WEIGHTS, &weights)?,
    ])
}

/// Each reduction must lie within one group of every scale and zero point.
fn check_precomputed_reductions(problem: &Problem, rank: usize) -> Result<()> {
    let attr = &problem.attr;
    let Some(reductions) = attr.precomputed_reductions.get(&arg::SRC) else { return Ok(()) };
    let src = &problem.required(arg::SRC)?.dims;
    let is_whole =
        (0..rank).all(|dim| reductions.mask >> dim & 1 == 1 || (dim < rank - 1 && src[dim] == 1));
    if !attr.zero_points.contains_key(&arg::WEIGHTS) {
        return Err(unsupported!("precomputed reductions need zero points on the weights"));
    }
    if !is_whole || reductions.group(rank - 2, rank) != 1 {
        return Err(unsupported!("precomputed reductions need a value for each row of src"));
    }
    let length = reductions.group(rank - 1, rank).max(1);
    for (id, dim) in [(arg::SRC, rank - 1), (arg::WEIGHTS, rank - 2)] {
        for other in attr.scales.get(&id).into_iter().chain(attr.zero_points.get(&id)) {
            let group = other.group(dim, rank);
            if other.mask >> dim & 1 == 1 && group % length != 0 {
                return Err(unsupported!(
                    "precomputed reductions of {length} terms do not divide the groups of {group} \
                     that quantize {}",
                    arg::name(id)
                ));
            }
        }
    }
    Ok(())
}

/// The GEMM without the weights' zero points, less each of those times the caller's sum of
/// the src elements that it meets.
fn with_reductions(
    lowering: &mut Lowering,
    at: &[Index],
    depth: i64,
    reductions: &Quantization,
) -> Result<Expr> {
    let length = reductions.group(at.len() - 1, at.len());
    let group = Axis::new(depth / length);
    let [src, weights] = operands(lowering, at, group * length)?;
    let [src_at, _] = places(lowering.problem, at, group * length)?;
    let sums = lowering.shared(arg::precomputed_reductions(arg::SRC), reductions, &src_at);
    let mut term = sums.map_or(0.into(), |sums| sums.load());
    if let Some(zero_point) = src.zero_point {
        term = term - zero_point * length;
    }
    let others = [weights.zero_point, src.scale, weights.scale].into_iter().flatten();
    let correction = stored(lowering, others.fold(term, |a, b| a * b).sum(&[group]))?;

    let inner = Axis::new(depth);
    let [src, weights] = operands(lowering, at, inner.into())?;
    Ok(dot(lowering, src, GemmOperand { zero_point: None, ..weights }, &[inner])? - correction)
}
