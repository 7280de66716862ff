//! Scales and zero points as expressions, and the scales that a primitive computes itself.

use super::{Lowering, indices, layout};
use crate::codegen::{Axis, Combine, Element, Expr, Index};
use crate::desc::{ArgId, DataType, MemoryDesc, Quantization, QuantizationMode, arg};
use crate::error::Result;
use crate::unsupported;

impl Quantization {
    /// How many neighbours along `dim`, of a tensor of `rank` dims, share a value.
    pub(super) fn group(&self, dim: usize, rank: usize) -> i64 {
        let position = (dim + self.groups.len()).checked_sub(rank);
        position.map_or(1, |position| self.groups[position])
    }
}

impl Lowering<'_> {
    /// The scale of the element of `id` that is `at`, if it has scales.
    pub fn scale(&self, id: ArgId, at: &[Index]) -> Option<Expr> {
        let place = self.shared(arg::scales(id), self.problem.attr.scales.get(&id)?, at)?;
        Some(place.load().real())
    }

    pub fn zero_point(&self, id: ArgId, at: &[Index]) -> Option<Expr> {
        Some(self.shared(arg::zero_points(id), self.problem.attr.zero_points.get(&id)?, at)?.load())
    }

    /// An input's element, less its zero point, times its scale.
    pub fn dequantized(&self, id: ArgId, at: &[Index]) -> Result<Expr> {
        let (value, zero_point) = (self.view(id)?.at(at).load(), self.zero_point(id, at));
        let value = if zero_point.is_some() { super::arithmetic::extended(&value) } else { value };
        Ok(value.dequantize(zero_point, self.scale(id, at)))
    }

    /// The element of the argument `values` that the tensor's element `at` shares with others.
    pub(super) fn shared(
        &self,
        values: ArgId,
        how: &Quantization,
        at: &[Index],
    ) -> Option<Element> {
        let groups = (0..at.len()).map(|dim| at[dim].clone() / how.group(dim, at.len()));
        Some(self.optional(values)?.broadcast_at(groups))
    }

    /// Runs `lower`. Where dst's scales are dynamic, its result goes to scratch, and is scaled
    /// into dst from there.
    pub(super) fn with_dynamic_scales(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let scales = self.problem.attr.scales.get(&arg::DST);
        let Some(scales) = scales.filter(|scales| scales.mode != QuantizationMode::Static) else {
            return lower(self);
        };
        let dst = self.problem.required(arg::DST)?;
        let wide = MemoryDesc::any(&dst.dims, DataType::F32)?;
        let unscaled = self.scratch_like(&layout::like(&wide, dst)?)?;
        self.unscaled = Some(unscaled.clone());
        lower(self)?;

        let stored = self.view(arg::scales(arg::DST))?;
        let groups = Axis::over(&stored.dims);
        let extents = dst.dims.iter().zip(&stored.dims).map(|(dim, groups)| dim / groups);
        let members: Vec<Axis> = extents.map(Axis::new).collect();
        let at =
            groups.iter().zip(&members).map(|(&group, &member)| group * member.extent + member);
        let amax = unscaled.at(at).load().abs().reduce(Combine::Max, &members);
        let limit = largest(dst.data_type)?;
        let scale = match scales.mode {
            QuantizationMode::DynamicMx => {
                amax.rounded_to(DataType::E8m0) / limit.log2().floor().exp2()
            }
            _ => amax.choose(&amax / limit, 1.0).min(largest(scales.data_type)?),
        };
        self.run([stored.at(&groups).store(scale)])?;

        let at = indices(&Axis::over(&dst.dims));
        let scale = self.scale(arg::DST, &at).unwrap_or(1.0.into());
        // Either rule may round a scale down, even to zero.
        let scaled = scale.choose(unscaled.at(&at).load() / &scale, 0.0).min(limit).max(-limit);
        let shifted = self.zero_point(arg::DST, &at).into_iter().fold(scaled, |a, b| a + b);
        let store = self.rounded(arg::DST, &at, shifted)?;
        self.run([store])
    }
}

/// The largest finite value of a type that values are scaled into, or that holds their scales.
fn largest(data_type: DataType) -> Result<f64> {
    match (data_type, data_type.normal_range()) {
        (DataType::S4, _) => Ok(7.0),
        (DataType::S8, _) => Ok(127.0),
        (DataType::E8m0, _) => Ok(f32::MAX.into()),
        (_, Some([_, largest])) if data_type != DataType::F64 => Ok(largest),
        _ => Err(unsupported!("dynamic quantization does not work with {data_type}")),
    }
}
