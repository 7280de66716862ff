//! The arithmetic of normalization, forward and backward.

use super::{ADD_RELU, GLOBAL_STATS, Normalization, RELU, RMS, SCALE, SHIFT};
use crate::codegen::{About, Axis, Combine, Expr, Index, Store};
use crate::desc::{ArgId, DataType, arg};
use crate::device::Tier;
use crate::error::Result;
use crate::ops::{Lowering, Usage, indices};

/// How one kind of normalization indexes its tensors.
pub struct Grouping {
    /// Together they run over the data once.
    pub axes: Vec<Axis>,
    /// Those along which elements share their statistics.
    pub shared: Vec<Axis>,
    /// Those that tell the channels apart.
    pub channel_axes: Vec<Axis>,
    pub data: Vec<Index>,
}

impl Grouping {
    fn apart_from(&self, some: &[Axis]) -> Vec<Axis> {
        self.axes.iter().copied().filter(|axis| !some.contains(axis)).collect()
    }

    fn statistic(&self) -> Vec<Index> {
        indices(&self.apart_from(&self.shared))
    }

    fn channel(&self) -> [Index; 1] {
        let extents: Vec<i64> = self.channel_axes.iter().map(|axis| axis.extent).collect();
        [Index::ravel(&self.channel_axes, &extents)]
    }

    /// From a sum over the shared axes to the mean. That of nothing is zero.
    fn averaged(&self, sum: Expr) -> Expr {
        sum.per(Axis::volume(&self.shared).max(1))
    }

    fn mean(&self, term: &Expr) -> Expr {
        self.averaged(term.sum(&self.shared))
    }

    /// The mean and the variance of `src`, whose values are of `data_type`.
    /// Where a sum of equal values can round, their mean would miss them by an ulp, and with no
    /// deviation to speak of that is normalized to 1. So such a set is told apart.
    fn moments(&self, src: &Expr, data_type: DataType, tier: Tier) -> [Expr; 2] {
        let variance = |mean: &Expr| self.mean(&About::Square.term(src, mean));
        let (count, digits) = (Axis::volume(&self.shared), data_type.digits());
        let mean = self.mean(src);
        if count <= 1 << f32::MANTISSA_DIGITS.saturating_sub(digits) {
            return [mean.clone(), variance(&mean)];
        }
        // A team's mean is within 2^-20. All its errors then weigh less than one value that differs.
        if tier != Tier::General && count <= 1 << 37_u32.saturating_sub(2 * digits) {
            let (variance, half_gap) = (variance(&mean), &mean * 0.5_f64.powi(digits as i32 + 1));
            let is_constant = (&variance * count as f64).less(&half_gap * &half_gap);
            let mean = is_constant.choose(mean.rounded_to(data_type), &mean);
            return [mean, is_constant.choose(0.0, variance)];
        }
        let [low, high] = [Combine::Min, Combine::Max].map(|end| src.reduce(end, &self.shared));
        let is_constant = (&high - low).equals(0);
        let mean = is_constant.choose(high, mean);
        [mean.clone(), is_constant.choose(0.0, variance(&mean))]
    }
}

impl Normalization {
    pub fn lower(&self, lowering: &mut Lowering, grouping: &Grouping) -> Result<()> {
        match lowering.problem.propagation.is_backward() {
            true => self.backward(lowering, grouping),
            false => self.forward(lowering, grouping),
        }
    }

    fn forward(&self, lowering: &mut Lowering, grouping: &Grouping) -> Result<()> {
        let (data, statistic, channel) = (&grouping.data, grouping.statistic(), grouping.channel());
        let src = lowering.read(arg::SRC, data)?;
        let (mean, variance) = if self.has(GLOBAL_STATS) {
            let mean = (!self.has(RMS)).then(|| lowering.read(arg::MEAN, &statistic));
            (mean.transpose()?, lowering.read(arg::VARIANCE, &statistic)?)
        } else if self.has(RMS) {
            (None, grouping.mean(&(&src * &src)))
        } else {
            let (data_type, tier) = (lowering.view(arg::SRC)?.data_type, lowering.tier());
            let [mean, variance] = grouping.moments(&src, data_type, tier);
            (Some(mean), variance)
        };
        let mut stores = Vec::new();
        stores.extend(mean.as_ref().and_then(|it| output(lowering, arg::MEAN, &statistic, it)));
        stores.extend(output(lowering, arg::VARIANCE, &statistic, &variance));
        let centred = mean.into_iter().fold(src, |src, mean| src - mean);
        let inverse_deviation = (variance + self.epsilon.0).rsqrt();

        let mut value = centred * self.weighted(lowering, inverse_deviation, grouping)?;
        if self.has(SHIFT) {
            value = value + lowering.read(arg::SHIFT, &channel)?;
        }
        value = lowering.times_src_scale(value, data);
        if self.has(ADD_RELU) {
            value = value + lowering.read(arg::SRC_1, data)?;
        }
        if self.has(RELU | ADD_RELU) {
            stores.extend(output(lowering, arg::WORKSPACE, data, &Expr::from(0.0).less(&value)));
            value = value.max(0.0);
        }
        stores.extend(lowering.result(value, data)?);
        lowering.run(stores)
    }

    fn backward(&self, lowering: &mut Lowering, grouping: &Grouping) -> Result<()> {
        let (data, statistic, channel) = (&grouping.data, grouping.statistic(), grouping.channel());
        let mut diff = lowering.read(arg::DIFF_DST, data)?;
        if self.has(RELU | ADD_RELU) {
            diff = lowering.read(arg::WORKSPACE, data)?.choose(diff, 0.0);
        }
        let mut centred = lowering.read(arg::SRC, data)?;
        if !self.has(RMS) {
            centred = centred - lowering.read(arg::MEAN, &statistic)?;
        }
        let variance = lowering.read(arg::VARIANCE, &statistic)?;
        let inverse_deviation = (variance + self.epsilon.0).rough_rsqrt();
        let normalized = centred * &inverse_deviation;

        // The parameters' gradients and the statistics' share of diff_src come from the same two
        // terms, which are first summed over the axes that both run along.
        let within_channel = grouping.apart_from(&grouping.channel_axes);
        let (common, rest_of_channel): (Vec<_>, Vec<_>) =
            within_channel.iter().partition(|axis| grouping.shared.contains(axis));
        let rest_of_shared: Vec<_> =
            grouping.shared.iter().copied().filter(|axis| !common.contains(axis)).collect();
        let [plain, projected] = [diff.sum(&common), (&diff * &normalized).sum(&common)];
        let learned = [(arg::DIFF_SHIFT, &plain), (arg::DIFF_SCALE, &projected)].into_iter();
        let mut stores: Vec<Store> = learned
            .filter_map(|(id, sum)| output(lowering, id, &channel, &sum.sum(&rest_of_channel)))
            .collect();
        stores.extend(output(lowering, arg::DIFF_SRC_1, data, &diff));

        let scale = self.has(SCALE).then(|| lowering.read(arg::SCALE, &channel)).transpose()?;
        let weighted = |value: Expr| scale.iter().fold(value, |value, scale| value * scale);
        let share = |sum: Expr| grouping.averaged(weighted(sum).sum(&rest_of_shared));
        let mut slope = weighted(diff);
        if !self.has(GLOBAL_STATS) {
            slope = if self.has(RMS) { slope } else { slope - share(plain) };
            slope = slope - &normalized * share(projected);
        }
        stores.push(lowering.view(arg::DIFF_SRC)?.at(data).store(slope * inverse_deviation));
        lowering.run(stores)
    }

    /// `value` times the channel's scale, if there is one.
    fn weighted(&self, lowering: &Lowering, value: Expr, grouping: &Grouping) -> Result<Expr> {
        Ok(if self.has(SCALE) {
            value * lowering.read(arg::SCALE, &grouping.channel())?
        } else {
            value
        })
    }
}

/// Stores `value`, if this problem has such an output.
fn output(lowering: &Lowering, id: ArgId, at: &[Index], value: &Expr) -> Option<Store> {
    let is_written = lowering.problem.argument(id)?.usage == Usage::Output;
    lowering.optional(id).filter(|_| is_written).map(|view| view.at(at).store(value))
}
