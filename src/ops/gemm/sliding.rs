//! The three GEMMs over a sliding window, which convolution and deconvolution share.
//!
//! The window slides over the wide tensor and gives the narrow one. Convolution's src is wide, and
//! deconvolution's is narrow, so each one's forward pass is the other's backward pass.

use super::{GemmOperand, Tensors, biased, dot};
use crate::codegen::{Axis, Expr, Index, Kind, Store, View, gcd};
use crate::desc::{ArgId, Dims};
use crate::device::Tier;
use crate::error::Result;
use crate::ops::{Lowering, Slide, Window, indices};

/// Fewer would not fill a sector of memory for each position.
const MIN_STAGED_CHANNELS: i64 = 16;

/// A tensor, and the argument whose scales and zero points it has.
pub type Input<'a> = (ArgId, &'a View);

pub struct Sliding<'a> {
    window: &'a Window,
    /// Whether src is the narrow tensor.
    is_transposed: bool,
    has_groups: bool,
    batch: Axis,
    group: Axis,
    wide_channel: Axis,
    narrow_channel: Axis,
    wide: Dims,
    narrow: Dims,
    kernel: Dims,
}

impl<'a> Sliding<'a> {
    /// For tensors of these dims, which have been checked.
    pub fn new(window: &'a Window, is_transposed: bool, [src, weights, dst]: [&[i64]; 3]) -> Self {
        let has_groups = weights.len() > src.len();
        let (groups, weights) = if has_groups { (weights[0], &weights[1..]) } else { (1, weights) };
        let (wide, narrow) = if is_transposed { (dst, src) } else { (src, dst) };
        let spatial = |dims: &[i64]| dims[2..].iter().copied().collect();
        Self {
            window,
            is_transposed,
            has_groups,
            batch: Axis::new(src[0]),
            group: Axis::new(groups),
            wide_channel: Axis::new(wide[1] / groups),
            narrow_channel: Axis::new(narrow[1] / groups),
            wide: spatial(wide),
            narrow: spatial(narrow),
            kernel: spatial(weights),
        }
    }

    /// Each narrow element is a sum over its window of `wide`. Gives that sum and its place.
    pub fn gather(
        &self,
        lowering: &mut Lowering,
        wide: Input,
        weights: Input,
    ) -> Result<(Expr, Vec<Index>)> {
        let (positions, taps) = (Axis::over(&self.narrow), Axis::over(&self.kernel));
        let wide = GemmOperand::new(lowering, wide.0, wide.1, &self.wide_at(&positions, &taps));
        let weights =
            GemmOperand::new(lowering, weights.0, weights.1, &self.weights_at(indices(&taps)));
        let sum = dot(lowering, wide, weights, &[&taps[..], &[self.wide_channel]].concat())?;
        Ok((sum, self.at(self.narrow_channel, indices(&positions))))
    }

    /// Plans the result, in which each element is a sum over the windows that hold it.
    pub fn scatter(&self, lowering: &mut Lowering, narrow: ArgId, ids: Tensors) -> Result<()> {
        let mut cases = vec![Vec::new()];
        for dim in 0..self.wide.len() {
            let phases = self.phases(dim);
            let extend = |case: &Vec<Phases>| -> Vec<_> {
                phases.iter().map(|next| [&case[..], std::slice::from_ref(next)].concat()).collect()
            };
            cases = cases.iter().flat_map(extend).collect();
        }
        let staging = self.staging(lowering, narrow)?;
        let skips_gaps = staging.is_some() && lowering.optional(ids.bias).is_none();
        let gaps =
            Vec::from_iter((0..self.wide.len()).filter(|&it| skips_gaps && self.has_gaps(it)));
        cases.retain(|case| gaps.iter().all(|&dim| case[dim].visit.extent > 0));
        for case in cases {
            let each = |part: fn(&Phases) -> &Index| case.iter().map(part).cloned().collect();
            let narrow_at = self.at(self.narrow_channel, each(|phases| &phases.narrow));
            let narrow = GemmOperand::of(lowering, narrow, &narrow_at)?;
            let weights =
                GemmOperand::of(lowering, ids.weights, &self.weights_at(each(|it| &it.tap)))?;
            let summed: Vec<Axis> =
                case.iter().map(|phases| phases.visit).chain([self.narrow_channel]).collect();
            let sum = dot(lowering, narrow, weights, &summed)?;
            let at = self.at(self.wide_channel, each(|phases| &phases.wide));
            let value = biased(lowering, sum, ids.bias, &at[1..2]);
            match &staging {
                Some(staging) => lowering.run([staging.at(channels_last(&at)).store(value)])?,
                None => lowering.run_result(value, &at)?,
            }
        }
        let Some(staging) = staging else { return Ok(()) };
        let at = indices(&Axis::over(&self.wide_dims()));
        let reached = gaps.into_iter().fold(staging.at(channels_last(&at)), |element, dim| {
            let Slide { stride, padding, .. } = self.window.slide(dim);
            element.guarded((at[2 + dim].clone() + padding) % stride, self.kernel[dim])
        });
        lowering.run_result(reached.load(), &at)
    }

    /// Channels-last scratch for the result, where tensor cores would otherwise write each phase
    /// of a stride to every few elements of a row. Only a result that is stored as it is has any.
    fn staging(&self, lowering: &mut Lowering, narrow: ArgId) -> Result<Option<View>> {
        let (dims, last) = (self.wide_dims(), self.wide.len() - 1);
        let axes = Axis::over(&dims);
        let value = Expr::supplied(Kind::Real, &axes);
        let stores = lowering.result(value.clone(), &indices(&axes))?;
        let [Store { element, value: stored }] = &stores[..] else { return Ok(None) };
        let pays = lowering.tier() <= Tier::Mma
            && lowering.view(narrow)?.data_type.bits() <= 16
            && self.wide_channel.extent >= MIN_STAGED_CHANNELS
            && self.window.slide(last).stride > 1
            && element.offset.step(axes[2 + last]) == Some(1)
            && *stored == value;
        pays.then(|| lowering.scratch(element.data_type, &channels_last(&dims))).transpose()
    }

    /// Whether an undilated window is shorter than its stride, and so misses some positions.
    fn has_gaps(&self, dim: usize) -> bool {
        let Slide { stride, step, .. } = self.window.slide(dim);
        step == 1 && self.kernel[dim] < stride && self.narrow[dim] > 1
    }

    fn wide_dims(&self) -> Vec<i64> {
        [&[self.batch.extent, self.group.extent * self.wide_channel.extent], &self.wide[..]]
            .concat()
    }

    /// Plans the gradient of the weights: a sum over the batch and the window's positions.
    pub fn correlate(&self, lowering: &mut Lowering, ids: Tensors) -> Result<()> {
        let (wide, narrow) =
            if self.is_transposed { (ids.dst, ids.src) } else { (ids.src, ids.dst) };
        let (positions, taps) = (Axis::over(&self.narrow), Axis::over(&self.kernel));
        let narrow =
            GemmOperand::of(lowering, narrow, &self.at(self.narrow_channel, indices(&positions)))?;
        let wide = GemmOperand::of(lowering, wide, &self.wide_at(&positions, &taps))?;
        let sum = dot(lowering, narrow, wide, &[&[self.batch], &positions[..]].concat())?;
        let store = lowering.rounded(ids.weights, &self.weights_at(indices(&taps)), sum)?;
        lowering.run([store])
    }

    fn at(&self, channel: Axis, spatial: Vec<Index>) -> Vec<Index> {
        [vec![self.batch.into(), self.group * channel.extent + channel], spatial].concat()
    }

    fn wide_at(&self, positions: &[Axis], taps: &[Axis]) -> Vec<Index> {
        let read = |dim: usize| {
            let Slide { stride, step, padding } = self.window.slide(dim);
            positions[dim] * stride + taps[dim] * step - padding
        };
        self.at(self.wide_channel, (0..taps.len()).map(read).collect())
    }

    fn weights_at(&self, taps: Vec<Index>) -> Vec<Index> {
        let mut channels = [self.narrow_channel, self.wide_channel];
        if self.is_transposed {
            channels.reverse();
        }
        let group = self.has_groups.then_some(self.group);
        group.into_iter().chain(channels).map(Index::from).chain(taps).collect()
    }

    /// Splits one wide dim by how many taps reach a position, so that no index needs a remainder
    /// and no tap that does not exist is multiplied.
    ///
    /// Taps `period` apart reach the same positions. So each of the first `period` taps starts a
    /// phase, and the phases have one of two lengths. Where the stride and the step share a
    /// factor, the positions between its multiples are never reached.
    fn phases(&self, dim: usize) -> Vec<Phases> {
        let Slide { mut stride, step, padding } = self.window.slide(dim);
        let (extent, kernel) = (self.wide[dim], self.kernel[dim]);
        if self.narrow[dim] <= 1 {
            // The stride is never taken, so it may as well be no longer than the tensor.
            stride = stride.min(extent + padding).max(1);
        }
        let common = gcd(stride, step);
        let (period, hop) = (stride / common, step / common);
        let (longer, length) = (kernel % period, kernel / period);
        let mut all = Vec::new();
        let mut add = |first_tap: Index, residue: Index, length: i64| {
            let (min, max) = residue.range();
            let first = -(max - padding).div_euclid(stride);
            let last = (extent - 1 + padding - min).div_euclid(stride);
            if first <= last {
                let (cycle, visit) = (Axis::new(last - first + 1) + first, Axis::new(length));
                // Taps are visited last to first, so that the narrow tensor is read forwards.
                let back = Index::from(length - 1) - visit;
                all.push(Phases {
                    wide: cycle.clone() * stride + residue - padding,
                    narrow: cycle - back.clone() * hop,
                    tap: first_tap + back * period,
                    visit,
                });
            }
        };
        for (first, count, length) in [(0, longer, length + 1), (longer, period - longer, length)] {
            if count > 0 {
                let first_tap = Axis::new(count) + first;
                add(first_tap.clone(), first_tap * step, length);
            }
        }
        if common > 1 {
            add(Index::default(), Axis::new(period) * common + Axis::new(common - 1) + 1, 0);
        }
        all
    }
}

fn channels_last<T: Clone>(each_dim: &[T]) -> Vec<T> {
    [&each_dim[..1], &each_dim[2..], &each_dim[1..2]].concat()
}

/// Positions of one wide dim that equally many taps reach. `visit` counts those taps.
#[derive(Clone)]
struct Phases {
    wide: Index,
    narrow: Index,
    tap: Index,
    visit: Axis,
}
