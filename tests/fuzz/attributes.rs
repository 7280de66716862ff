//! Attributes for a problem: mostly those that its primitive takes.

use dnnl::desc::DataType::*;
use dnnl::desc::{AccumulationMode, ArgId, BinaryAlgorithm, Dims, Dropout, EltwiseAlgorithm};
use dnnl::desc::{FpmathMode, MAX_POST_OPS, MemoryDesc, PostOp, Quantization, QuantizationMode};
use dnnl::desc::{RnnDataQuantization, RnnWeightsQuantization, RoundingMode, arg};
use dnnl::error::Result;
use dnnl::ops::{Operation, Problem};

use crate::draw::Draw;

/// An attribute that its setter refuses is left out.
pub fn add(draw: &mut Draw, problem: &mut Problem) {
    problem.attr.fpmath = draw.pick(FpmathMode::ALL);
    problem.attr.fpmath_applies_to_int = draw.chance(0.5);
    problem.attr.accumulation = draw.pick(AccumulationMode::ALL);
    if draw.chance(0.4) {
        return;
    }
    let accepted = dnnl::ops::primitive_of(&problem.operation).accepts(problem);
    let dims = |problem: &Problem, id| problem.desc(id).map_or(Dims::new(), |desc| desc.dims);
    let result = dims(problem, arg::DST);
    if accepted.post_ops || draw.is_wild() {
        let count = if draw.chance(0.05) { MAX_POST_OPS } else { draw.rng.usize(0..4) };
        let slides = matches!(problem.operation, Operation::Convolution(_));
        for _ in 0..count {
            _ = post_op(draw, &result, slides).and_then(|it| problem.attr.post_ops.append(it));
        }
    }
    let some = |draw: &mut Draw, ids: &[ArgId], chance| {
        Vec::from_iter(ids.iter().copied().filter(|_| draw.chance(chance)))
    };
    for id in some(draw, &accepted.scales, 0.3) {
        let data_type = draw.pick(&[F32, F32, Bf16, F16, E8m0, F8E4m3]);
        let mut scales = Quantization { data_type, ..quantization(draw, &dims(problem, id)) };
        if accepted.dynamic_scales && id == arg::DST || draw.is_wild() {
            scales.mode = draw.pick(QuantizationMode::ALL);
        }
        _ = problem.attr.set_scales(id, scales);
    }
    for id in some(draw, &accepted.zero_points, 0.2) {
        let data_type = draw.pick(&[S32, S32, S8, U8, S4, U4]);
        let zero_points = Quantization { data_type, ..quantization(draw, &dims(problem, id)) };
        _ = problem.attr.set_zero_points(id, zero_points);
    }
    if problem.attr.zero_points.contains_key(&arg::WEIGHTS) {
        for id in some(draw, &accepted.precomputed_reductions, 0.5) {
            let sums = Quantization { mask: i32::MAX, ..quantization(draw, &dims(problem, id)) };
            _ = problem.attr.set_precomputed_reductions(id, sums);
        }
    }
    for id in some(draw, &accepted.stochastic_rounding, 0.1) {
        _ = problem.attr.set_rounding(id, RoundingMode::Stochastic);
    }
    if accepted.dropout && draw.chance(0.1) {
        let mask =
            draw.open_desc(&result, U8).ok().filter(|_| draw.chance(0.7)).unwrap_or_default();
        let (seed_type, has_offset, on_host) =
            (draw.pick(&[S32, S64]), draw.chance(0.5), draw.chance(0.5));
        _ = problem.attr.set_dropout(Dropout { mask, seed_type, has_offset, on_host });
    }
    let reorders = matches!(problem.operation, Operation::Reorder(_)) && draw.chance(0.1);
    if accepted.rnn_quantization || reorders {
        let weights = dims(problem, if reorders { arg::DST } else { arg::WEIGHTS_LAYER });
        let count = weights.iter().rev().take(2).fold(1_i64, |all, &dim| all.saturating_mul(dim));
        let scales = vec![draw.float().0; draw.pick(&[1, count.clamp(0, 5000)]) as usize];
        problem.attr.rnn_data = draw
            .chance(0.5)
            .then(|| RnnDataQuantization { scale: draw.float(), shift: draw.float() });
        problem.attr.rnn_weights =
            RnnWeightsQuantization::new(draw.near(0b11000) as i32, &scales).ok();
    }
}

fn mask(draw: &mut Draw, rank: usize) -> i32 {
    let (all, any) = ((1 << rank) - 1, draw.rng.i64(0..1 << rank));
    let mask = draw.pick(&[0, 1, 2, all, all, any]);
    draw.near(mask) as i32
}

fn quantization(draw: &mut Draw, dims: &[i64]) -> Quantization {
    let (mask, is_grouped) = (mask(draw, dims.len()), draw.chance(0.5));
    let last = dims.last_chunk::<2>().filter(|_| is_grouped && mask != 0).into_iter().flatten();
    let groups = last.map(|&dim| if draw.chance(0.5) { 1 } else { draw.divisor(dim) }).collect();
    let on_host = mask == 0 && draw.chance(0.3);
    Quantization { mask, groups, data_type: S32, on_host, mode: QuantizationMode::Static }
}

fn post_op(draw: &mut Draw, result: &[i64], slides: bool) -> Result<PostOp> {
    Ok(match draw.rng.u8(0..10) {
        0 => {
            let data_type = if draw.is_wild() { draw.data_type() } else { Undef };
            PostOp::Sum { scale: draw.float(), zero_point: draw.step(0..=1) as i32, data_type }
        }
        1 => PostOp::Prelu { mask: mask(draw, result.len()) },
        2 if slides => {
            let (weights, bias, dst) =
                (draw.data_type(), draw.pick(&[Undef, F32]), draw.data_type());
            let (kernel, stride, padding) = (draw.step(1..=3), draw.step(1..=2), draw.step(0..=1));
            PostOp::Depthwise { weights, bias, dst, kernel, stride, padding }
        }
        2..6 => {
            let (algorithm, data_type) = (draw.pick(BinaryAlgorithm::ALL), draw.data_type());
            let mut operand = |data_type| {
                let dims = draw.within(result);
                draw.open_desc(&dims, data_type).map(Box::<MemoryDesc>::new)
            };
            let src2 =
                if algorithm == BinaryAlgorithm::Select { operand(S8)? } else { Box::default() };
            PostOp::Binary { algorithm, src1: operand(data_type)?, src2 }
        }
        _ => {
            let algorithm = draw.pick(EltwiseAlgorithm::ALL);
            PostOp::Eltwise { algorithm, alpha: draw.float(), beta: draw.float() }
        }
    })
}
