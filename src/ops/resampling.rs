//! Resampling: stretches the spatial dims, by nearest neighbours or linearly.
//!
//! Positions are exact integers, so both passes agree on which elements are linked, at any size.

use super::ends::{self, Ends};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Usage};
use super::{layout, spatial_letters};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::{Axis, Bound, Expr, Index};
use crate::desc::{Float, MemoryDesc, arg};
use crate::error::Result;
use crate::require;

pub use super::parameters::{Resampling, ResamplingAlgorithm};

/// One spatial dim, as a line on which the centre of input `i` is at `2 * i * input_half`, and that
/// of output `o` at `2 * o * output_half + origin`.
struct Line {
    inputs: i64,
    input_half: i64,
    output_half: i64,
    origin: i64,
    /// An input is linked to the outputs whose centres are in `reach`, counted from its own.
    reach: std::ops::Range<i64>,
}

impl Line {
    fn new(resampling: &Resampling, inputs: i64, outputs: i64) -> Self {
        let (input_half, output_half, origin) = match resampling.aligns_corners && inputs > 1 {
            true => ((outputs - 1).max(1), inputs - 1, 0),
            false => (outputs, inputs, inputs - outputs),
        };
        let reach = match resampling.algorithm {
            ResamplingAlgorithm::Nearest => -input_half..input_half,
            ResamplingAlgorithm::Linear => 1 - 2 * input_half..2 * input_half,
        };
        Self { inputs, input_half, output_half, origin, reach }
    }

    /// Of an output's centre, from the first input's.
    fn position(&self, output: &Index) -> Index {
        output.clone() * (2 * self.output_half) + self.origin
    }

    /// The inputs that may be linked to an output, and the axis that runs through them.
    fn inputs_of(&self, output: &Index) -> (Index, Axis) {
        let last = (self.position(output) - self.reach.start) / (2 * self.input_half);
        let candidate = self.candidates(self.input_half);
        (last - candidate, candidate)
    }

    fn outputs_of(&self, input: &Index) -> (Index, Axis) {
        let farthest = input.clone() * (2 * self.input_half) + (self.reach.end - 1);
        let last = (farthest - self.origin) / (2 * self.output_half);
        let candidate = self.candidates(self.output_half);
        (last - candidate, candidate)
    }

    /// As many as there can be centres in reach, where they are twice `half_step` apart.
    fn candidates(&self, half_step: i64) -> Axis {
        let length = (self.reach.end - self.reach.start).max(0) as u64;
        Axis::new(length.div_ceil(2 * half_step as u64) as i64)
    }

    fn are_linked(&self, input: &Index, output: &Index) -> Bound {
        let distance = self.position(output) - input.clone() * (2 * self.input_half);
        Bound::new(distance - self.reach.start, self.reach.end - self.reach.start)
    }

    /// Falls from 1 at an input's centre to 0 at the next. Outputs past the ends take all of one.
    fn weight(&self, input: &Index, output: &Index) -> Expr {
        let step = 2 * self.input_half;
        let position = Expr::from(self.position(output)).max(0).min((self.inputs - 1) * step);
        Expr::from(1.0) - (position - input.clone() * step).abs() * (step as f64).recip()
    }
}

impl Resampling {
    pub fn new(algorithm: ResamplingAlgorithm, factors: Vec<Float>) -> Self {
        Self { algorithm, factors, aligns_corners: false }
    }

    fn stretched(&self, src: &MemoryDesc) -> Result<MemoryDesc> {
        require!(!self.factors.is_empty(), "dst_desc and factors cannot both be null")?;
        let mut dims = src.dims;
        for (extent, &Float(factor)) in dims[2..].iter_mut().zip(&self.factors) {
            require!(factor.is_finite() && factor > 0.0, "a factor is {factor}, not positive")?;
            *extent = (*extent as f32 * factor) as i64;
        }
        layout::like(&MemoryDesc::any(&dims, src.data_type)?, src)
    }
}

impl Primitive for Resampling {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_resampling
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        ends::forward_post_ops(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let ends = Ends::of(problem);
        ends::require_rank(problem, ends.src, 3..=5)?;
        if !problem.propagation.is_backward() && problem.desc(arg::DST).is_none() {
            problem.set(arg::DST, self.stretched(problem.required(arg::SRC)?)?, Usage::Output);
        }
        ends.require_images(problem)?;
        let [src, dst] = ends.dims(problem);
        self.factors.clear();
        for (&inputs, &outputs) in src.iter().zip(dst).skip(2) {
            require!(
                inputs.max(1).checked_mul(outputs.max(1)).is_some_and(|product| product < 1 << 60),
                "a spatial dim goes from {inputs} to {outputs}, whose product is over 2^60"
            )?;
            self.factors.push(Float((outputs as f64 / inputs as f64) as f32));
        }
        ends.resolve_layouts(problem)
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (ends, is_backward) =
            (Ends::of(lowering.problem), lowering.problem.propagation.is_backward());
        let (read, written) = if is_backward { (ends.dst, ends.src) } else { (ends.src, ends.dst) };
        let ([src, dst], view) = (ends.dims(lowering.problem), lowering.view(read)?);
        let at = lowering.everywhere_in(written);
        let (mut from, mut candidates) = (at.clone(), Vec::new());
        let (mut links, mut weights) = (Vec::new(), Vec::new());
        for dim in (2..at.len()).filter(|&dim| src[dim] != dst[dim]) {
            let line = Line::new(self, src[dim], dst[dim]);
            let candidate;
            (from[dim], candidate) =
                if is_backward { line.outputs_of(&at[dim]) } else { line.inputs_of(&at[dim]) };
            let (input, output) =
                if is_backward { (&at[dim], &from[dim]) } else { (&from[dim], &at[dim]) };
            candidates.push(candidate);
            links.push(line.are_linked(input, output));
            if self.algorithm == ResamplingAlgorithm::Linear {
                weights.push(line.weight(input, output));
            }
        }
        let mut element = view.at(from);
        element.bounds.extend(links);
        if !is_backward && !weights.is_empty() {
            // One dim at a time, so that neighbouring rows of outputs share their blends of a row.
            let blend = |inner: Expr, (weight, candidate)| (inner * weight).sum(&[candidate]);
            let dims = weights.into_iter().zip(candidates).rev();
            return lowering.run_result(dims.fold(element.load(), blend), &at);
        }
        let term = match weights.into_iter().reduce(|a, b| a * b) {
            Some(weight) => element.load() * weight,
            None if is_backward => element.load().real(),
            None => element.load(),
        };
        lowering.run_result(term.sum(&candidates), &at)
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        match what {
            dnnl_query_t::dnnl_query_alg_kind => Some(dnnl_alg_kind_t::from(self.algorithm).into()),
            dnnl_query_t::dnnl_query_factors => Some(Answer::Floats(&self.factors)),
            _ => None,
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let ends = Ends::of(problem);
        let [src, dst] = ends.dims(problem);
        let spatial = spatial_letters(src.len() - 2).zip(2..);
        let spatial: String =
            spatial.map(|(x, dim)| format!("_i{x}{}o{x}{}", src[dim], dst[dim])).collect();
        let shape = ends::image_shape(&src[..2]) + &spatial;
        Fields { tensors: ends.describe(problem), aux: format!("alg:{}", self.algorithm), shape }
    }
}
