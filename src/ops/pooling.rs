//! Pooling: the largest or the mean value of a sliding window.
//!
//! The workspace of max pooling holds, for each result, the row-major number of the first tap
//! that had it. The backward pass gathers from the windows that cover each element.

use std::collections::hash_map::{Entry, HashMap};

use super::ends::{self, Ends};
use super::{Accepted, Answer, Fields, Lowering, Primitive, Problem, Propagation};
use super::{Slide, Usage, Window, indices};
use crate::abi::{dnnl_alg_kind_t, dnnl_primitive_kind_t, dnnl_query_t};
use crate::codegen::{Axis, Bound, Combine, Expr, Index};
use crate::desc::{DataType, arg, dims_text};
use crate::device::Tier;
use crate::error::Result;
use crate::{invalid, require};

pub use super::parameters::{Pooling, PoolingAlgorithm};

/// Along one dim, the windows that may cover an element.
struct Cover {
    candidate: Axis,
    output: Index,
    /// From the window's start to the element.
    distance: Index,
}

/// What a window hands back: to each of its taps, or to one alone.
struct Gradient {
    diff: Expr,
    tap: Option<Expr>,
}

impl Gradient {
    fn share(&self, tap: Index) -> Expr {
        match &self.tap {
            Some(own) => own.equals(tap).choose(&self.diff, 0.0),
            None => self.diff.clone(),
        }
    }
}

impl Pooling {
    fn tap_count(&self) -> i64 {
        self.kernel.iter().product()
    }

    /// From a window's first tap to just past its last.
    fn span(&self, dim: usize) -> i64 {
        (self.kernel[dim] - 1) * self.window.slide(dim).step + 1
    }

    fn may_miss_src(&self, dim: usize, extent: i64) -> bool {
        let Window { padding_left, padding_right, dilations, .. } = &self.window;
        padding_left[dim].max(padding_right[dim]) >= self.span(dim) || dilations[dim] >= extent
    }

    fn check_window(&self, ends: Ends, src: &[i64], dst: &[i64]) -> Result<()> {
        let grow =
            |taps: i32, &size: &i64| taps.checked_mul(size.try_into().ok()?).filter(|&t| t > 0);
        self.kernel.iter().try_fold(1, grow).ok_or_else(|| {
            let kernel = dims_text(&self.kernel);
            invalid!("the kernel is {kernel}, but must be positive, with under 2^31 taps")
        })?;
        let names = [ends.src, ends.dst].map(arg::name);
        self.window.check(src, &self.kernel, dst, [&names[0], &names[1]])?;
        for (dim, &extent) in src.iter().enumerate() {
            let Slide { stride, padding: left, .. } = self.window.slide(dim);
            let right = self.window.padding_right[dim];
            require!(
                left >= 0 && right >= -stride,
                "the padding of spatial dim {dim} is {left}, {right}, but the least is 0, -{stride}"
            )?;
            require!(
                self.algorithm != PoolingAlgorithm::AverageWithoutPadding
                    || !self.may_miss_src(dim, extent),
                "along spatial dim {dim} a window can lie wholly in the padding, so {} has \
                 nothing to divide by",
                self.algorithm
            )?;
        }
        Ok(())
    }

    /// What the sum of the window at `outputs` is divided by.
    fn divisor(&self, src: &[i64], outputs: &[Index]) -> Expr {
        let is_padded =
            self.window.padding_left.iter().chain(&self.window.padding_right).any(|&p| p > 0);
        if self.algorithm == PoolingAlgorithm::AverageWithPadding || !is_padded {
            return Expr::from(self.tap_count() as f64);
        }
        outputs.iter().enumerate().fold(Expr::from(1), |count, (dim, output)| {
            let Slide { stride, step, padding } = self.window.slide(dim);
            let start = output.clone() * stride - padding;
            let first = Expr::from(-(start.clone() / step)).max(0);
            let end = Expr::from((-start + (src[dim] - 1)) / step + 1).min(self.kernel[dim]);
            count * (end - first).max(1)
        })
    }

    fn forward(&self, lowering: &mut Lowering) -> Result<()> {
        let (src, problem) = (lowering.view(arg::SRC)?, lowering.problem);
        let (axes, taps) = (Axis::over(ends::dims(problem, arg::DST)), Axis::over(&self.kernel));
        let outputs = indices(&axes);
        let mut inputs = outputs.clone();
        for (dim, &tap) in taps.iter().enumerate() {
            let Slide { stride, step, padding } = self.window.slide(dim);
            inputs[2 + dim] = axes[2 + dim] * stride + tap * step - padding;
        }
        let element = src.at(inputs);
        let (value, inside) = (element.load(), element.inside());
        if self.algorithm != PoolingAlgorithm::Max {
            let mean = value.real().sum(&taps) / self.divisor(&src.dims[2..], &outputs[2..]);
            return lowering.run_result(mean, &outputs);
        }

        let nothing = Combine::Max.identity(value.kind());
        let largest = inside.choose(&value, nothing).reduce(Combine::Max, &taps);
        let mut result = largest.clone();
        if (0..taps.len()).any(|dim| self.may_miss_src(dim, src.dims[2 + dim])) {
            let lowest = lowest(problem.required(arg::DST)?.data_type);
            result = inside.reduce(Combine::Max, &taps).choose(result, lowest);
        }
        let mut stores = lowering.result(result, &outputs)?;
        if problem.desc(arg::WORKSPACE).is_some() {
            // A NaN is not less than anything, and where there is one it is the result.
            let is_number = value.equals(&value);
            let is_result = inside * is_number.choose(value.equals(largest), 1);
            let tap = is_result.choose(Index::ravel(&taps, &self.kernel), self.tap_count());
            stores.push(
                lowering.view(arg::WORKSPACE)?.at(&axes).store(tap.reduce(Combine::Min, &taps)),
            );
        }
        lowering.run(stores)
    }

    /// Counts through whichever are fewest: the taps, the windows in reach, or all windows.
    fn cover(&self, dim: usize, input: Axis, outputs: i64) -> Cover {
        let Slide { stride, step, padding } = self.window.slide(dim);
        let (position, in_reach) = (input + padding, (self.span(dim) - 1) / stride + 1);
        let candidate = Axis::new(outputs.min(in_reach).min(self.kernel[dim]));
        if candidate.extent == outputs {
            Cover { candidate, output: candidate.into(), distance: position - candidate * stride }
        } else if candidate.extent == in_reach {
            let output = position.clone() / stride - candidate;
            Cover { candidate, output, distance: position % stride + candidate * stride }
        } else {
            let start = position - candidate * step;
            // A start between two windows is pushed past the span.
            let distance = start.clone() % stride * self.span(dim) + candidate * step;
            Cover { candidate, output: start / stride, distance }
        }
    }

    /// What the window at `outputs` hands back, where all of `bounds` hold.
    fn gradient(
        &self,
        lowering: &Lowering,
        outputs: &[Index],
        bounds: &[Bound],
    ) -> Result<Gradient> {
        let read = |id| -> Result<Expr> {
            let mut element = lowering.view(id)?.at(outputs);
            element.bounds.extend_from_slice(bounds);
            Ok(element.load())
        };
        let (diff, src) =
            (read(arg::DIFF_DST)?.real(), ends::dims(lowering.problem, arg::DIFF_SRC));
        Ok(match self.algorithm {
            PoolingAlgorithm::Max => Gradient { diff, tap: Some(read(arg::WORKSPACE)?) },
            _ => Gradient { diff: diff / self.divisor(&src[2..], &outputs[2..]), tap: None },
        })
    }

    /// Whether the backward pass of small strided windows is written out for each phase.
    fn has_few_phases(&self, tier: Tier) -> bool {
        let phases = self.window.strides.iter().fold(1, |count: i64, &it| count.saturating_mul(it));
        let is_dense = self.window.dilations.iter().all(|&dilation| dilation == 0);
        tier < Tier::General && is_dense && (2..=9).contains(&phases) && self.tap_count() <= 27
    }

    /// One point makes the elements of a whole stride along each dim. They share the loads of their
    /// windows, and each knows its own taps, so that no position is divided.
    fn backward_in_phases(&self, lowering: &mut Lowering) -> Result<()> {
        let [src, _] = Ends::of(lowering.problem).dims(lowering.problem);
        let Window { strides, padding_left, .. } = &self.window;
        let spatial = || 0..strides.len();
        let cycles = spatial().map(|dim| (src[2 + dim] + strides[dim] - 1) / strides[dim]);
        let axes = Axis::over(&Vec::from_iter(src[..2].iter().copied().chain(cycles)));
        let taps = Index::points(&self.kernel);
        let (mut windows, mut stores) = (HashMap::new(), Vec::new());
        for phase in Index::points(strides) {
            let mut sum: Option<Expr> = None;
            for (number, tap) in (0i64..).zip(&taps) {
                let start = |dim: usize| phase[dim] + padding_left[dim] - tap[dim];
                if spatial().any(|dim| start(dim) % strides[dim] != 0) {
                    continue;
                }
                let mut outputs = indices(&axes);
                spatial()
                    .for_each(|dim| outputs[2 + dim] = axes[2 + dim] + start(dim) / strides[dim]);
                let share = match windows.entry(outputs.clone()) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(self.gradient(lowering, &outputs, &[])?),
                }
                .share(number.into());
                sum = Some(sum.into_iter().fold(share, |share, sum| sum + share));
            }
            let mut inputs = indices(&axes);
            spatial().for_each(|dim| inputs[2 + dim] = axes[2 + dim] * strides[dim] + phase[dim]);
            stores.extend(lowering.result(sum.unwrap_or(0.0.into()), &inputs)?);
        }
        lowering.run(stores)
    }

    fn backward(&self, lowering: &mut Lowering) -> Result<()> {
        if self.has_few_phases(lowering.tier()) {
            return self.backward_in_phases(lowering);
        }
        let [src, dst] = Ends::of(lowering.problem).dims(lowering.problem);
        let axes = Axis::over(src);
        let mut outputs = indices(&axes);
        let (mut candidates, mut taps, mut bounds) = (Vec::new(), Vec::new(), Vec::new());
        for dim in 0..self.kernel.len() {
            let Cover { candidate, output, distance } =
                self.cover(dim, axes[2 + dim], dst[2 + dim]);
            let step = self.window.slide(dim).step;
            candidates.push(candidate);
            outputs[2 + dim] = output;
            taps.push(distance.clone() / step);
            bounds.extend([
                Bound::new(distance.clone() % step, 1),
                Bound::new(distance, self.span(dim)),
            ]);
        }
        let share =
            self.gradient(lowering, &outputs, &bounds)?.share(Index::ravel(taps, &self.kernel));
        lowering.run_result(share.sum(&candidates), &indices(&axes))
    }
}

/// The result of a window that holds only padding: the lowest finite value of dst's type.
fn lowest(data_type: DataType) -> Expr {
    match data_type.normal_range() {
        Some([_, largest]) => (-largest).into(),
        None => Expr::from(f32::MIN).rounded_to(data_type),
    }
}

impl Primitive for Pooling {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_pooling
    }

    fn accepts(&self, problem: &Problem) -> Accepted {
        ends::forward_post_ops(problem)
    }

    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        let ends = Ends::of(problem);
        ends.require_images(problem)?;
        let [src, dst] = ends.dims(problem);
        self.check_window(ends, &src[2..], &dst[2..])?;
        ends.resolve_layouts(problem)?;
        let propagation = problem.propagation;
        if self.algorithm == PoolingAlgorithm::Max && propagation != Propagation::ForwardInference {
            let dst = problem.required(ends.dst)?;
            let data_type =
                if self.tap_count() <= u8::MAX.into() { DataType::U8 } else { DataType::S32 };
            let own = dst.layout_for(&dst.dims, data_type)?;
            let usage = if propagation.is_backward() { Usage::Input } else { Usage::Output };
            problem.set(arg::WORKSPACE, ends::workspace(problem, own)?, usage);
        }
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        match lowering.problem.propagation.is_backward() {
            true => self.backward(lowering),
            false => self.forward(lowering),
        }
    }

    fn query(&self, _problem: &Problem, what: dnnl_query_t) -> Option<Answer<'_>> {
        match what {
            dnnl_query_t::dnnl_query_alg_kind => Some(dnnl_alg_kind_t::from(self.algorithm).into()),
            dnnl_query_t::dnnl_query_kernel => Some(Answer::Dims(&self.kernel)),
            _ => self.window.query(what),
        }
    }

    fn describe(&self, problem: &Problem) -> Fields {
        let ends = Ends::of(problem);
        let [src, dst] = ends.dims(problem);
        let mut tensors = ends.describe(problem);
        tensors.push(super::describe::tensor(problem, "ws", arg::WORKSPACE));
        let spatial = self.window.describe(&src[2..], &self.kernel, &dst[2..]);
        let shape = ends::image_shape(&src[..2]) + &spatial;
        Fields { tensors, aux: format!("alg:{}", self.algorithm), shape }
    }
}
