//! A primitive's attributes.

use std::collections::BTreeMap;

use super::{ArgId, DataType, Dims, Float, MemoryDesc, PostOps, arg};
use crate::{c_enum, error::Result, require};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attr {
    pub post_ops: PostOps,
    pub scales: BTreeMap<ArgId, Quantization>,
    pub zero_points: BTreeMap<ArgId, Quantization>,
    pub precomputed_reductions: BTreeMap<ArgId, Quantization>,
    /// Only arguments that are not rounded in the default way.
    pub rounding: BTreeMap<ArgId, RoundingMode>,
    pub dropout: Option<Dropout>,
    pub fpmath: FpmathMode,
    /// Whether `fpmath` also lets integer weights be decompressed.
    pub fpmath_applies_to_int: bool,
    pub accumulation: AccumulationMode,
    pub deterministic: bool,
    pub scratchpad: ScratchpadMode,
    pub rnn_data: Option<RnnDataQuantization>,
    pub rnn_weights: Option<RnnWeightsQuantization>,
    pub rnn_projection_weights: Option<RnnWeightsQuantization>,
}

/// Each setter checks the rules that hold for any primitive, and on failure changes nothing.
impl Attr {
    pub fn set_scales(&mut self, id: ArgId, scales: Quantization) -> Result<()> {
        use DataType::*;
        let of_depthwise = [arg::SRC, arg::WEIGHTS, arg::DST].map(|id| arg::POST_OP_DW | id);
        let scalable = QUANTIZABLE.contains(&id)
            || id == arg::SRC_1
            || (arg::MULTIPLE_SRC..arg::MULTIPLE_DST).contains(&id)
            || of_depthwise.contains(&id);
        require!(scalable, "{} cannot have scales", arg::name(id))?;
        scales.check("scales", &[F32, Bf16, F16, E8m0, F8E5m2, F8E4m3])?;
        if scales.mask == 0 {
            scales.check("scales with mask 0", &[F32, Bf16, F16])?;
        }
        self.scales.insert(id, scales);
        Ok(())
    }

    pub fn set_zero_points(&mut self, id: ArgId, zero_points: Quantization) -> Result<()> {
        use DataType::*;
        require!(QUANTIZABLE.contains(&id), "{} cannot have zero points", arg::name(id))?;
        zero_points.check("zero points", &[S32, S8, U8, S4, U4])?;
        if zero_points.mask == 0 {
            zero_points.check("zero points with mask 0", &[S32, S8, U8])?;
        }
        if id == arg::DST || id == arg::SRC_2 {
            let what = format!("the zero points of {}", arg::name(id));
            require!(zero_points.groups.is_empty(), "{what} cannot have groups")?;
            zero_points.check(&what, &[S32])?;
        }
        self.zero_points.insert(id, zero_points);
        Ok(())
    }

    pub fn set_precomputed_reductions(&mut self, id: ArgId, sums: Quantization) -> Result<()> {
        require!(id == arg::SRC, "{} cannot have precomputed reductions", arg::name(id))?;
        sums.check("precomputed reductions", &[DataType::S32])?;
        self.precomputed_reductions.insert(id, sums);
        Ok(())
    }

    pub fn set_rounding(&mut self, id: ArgId, mode: RoundingMode) -> Result<()> {
        if mode == RoundingMode::default() {
            self.rounding.remove(&id);
            return Ok(());
        }
        let rounded = [arg::DST, arg::DIFF_SRC, arg::DIFF_WEIGHTS].contains(&id);
        require!(rounded, "{} cannot have {mode} rounding", arg::name(id))?;
        self.rounding.insert(id, mode);
        Ok(())
    }

    pub fn set_dropout(&mut self, dropout: Dropout) -> Result<()> {
        let Dropout { mask, seed_type, .. } = &dropout;
        let bytes = mask.is_zero() || mask.data_type == DataType::U8;
        require!(bytes, "dropout's mask must be u8, not {}", mask.data_type)?;
        let integer = matches!(seed_type, DataType::S32 | DataType::S64);
        require!(integer, "dropout's seed must be s32 or s64, not {seed_type}")?;
        self.dropout = Some(dropout);
        Ok(())
    }

    /// Values that equal the defaults, scales of 1 and a shift of 0, count as unset.
    pub fn has_rnn_quantization(&self) -> bool {
        let weights = self.rnn_weights.iter().chain(&self.rnn_projection_weights);
        self.rnn_data.is_some_and(|data| !data.is_default())
            || weights.flat_map(|weights| &weights.scales).any(|scale| scale.0 != 1.0)
    }
}

/// The arguments that can have both scales and zero points.
const QUANTIZABLE: [ArgId; 6] =
    [arg::SRC, arg::SRC_2, arg::DST, arg::WEIGHTS, arg::WEIGHTS_ITER, arg::WEIGHTS_PEEPHOLE];

/// The shape of one argument's scales, zero points or precomputed reductions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quantization {
    /// Bit `d` is set where the values vary along dim `d`.
    pub mask: i32,
    /// How many neighbours share a value, as the caller gave them. Empty without groups.
    pub groups: Dims,
    pub data_type: DataType,
    pub on_host: bool,
    pub mode: QuantizationMode,
}

impl Quantization {
    fn check(&self, what: &str, types: &[DataType]) -> Result<()> {
        let Self { mask, groups, data_type, on_host, .. } = self;
        require!(*mask >= 0, "{what} cannot have the negative mask {mask}")?;
        require!(types.contains(data_type), "{what} cannot have the data type {data_type}")?;
        let pair = matches!(groups[..], [] | [(1..), (1..)]);
        require!(pair, "{what} take no groups or two positive ones, not {groups}")?;
        require!(*mask != 0 || groups.is_empty(), "{what} with mask 0 cannot have groups")?;
        require!(*mask == 0 || !on_host, "{what} on the host must have mask 0, not {mask}")
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Dropout {
    /// The zero descriptor where no mask is written.
    pub mask: MemoryDesc,
    pub seed_type: DataType,
    pub has_offset: bool,
    pub on_host: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RnnDataQuantization {
    pub scale: Float,
    pub shift: Float,
}

impl RnnDataQuantization {
    pub fn is_default(self) -> bool {
        (self.scale.0, self.shift.0) == (1.0, 0.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RnnWeightsQuantization {
    pub mask: i32,
    pub scales: Vec<Float>,
}

impl RnnWeightsQuantization {
    pub fn new(mask: i32, scales: &[f32]) -> Result<Self> {
        require!(mask >= 0, "RNN weights' scales cannot have the negative mask {mask}")?;
        require!(!scales.is_empty(), "RNN weights need at least one scale")?;
        let mask = if scales.len() == 1 { 0 } else { mask };
        Ok(Self { mask, scales: scales.iter().copied().map(Float).collect() })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum QuantizationMode {
    #[default]
    Static,
    DynamicMx,
    DynamicFp,
}

c_enum!(QuantizationMode: dnnl_quantization_mode_t, "a quantization mode" {
    Static = dnnl_quantization_mode_static_sazp,
    DynamicMx = dnnl_quantization_mode_dynamic_mx,
    DynamicFp = dnnl_quantization_mode_dynamic_fp,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum RoundingMode {
    #[default]
    Environment,
    Stochastic,
}

c_enum!(RoundingMode: dnnl_rounding_mode_t, "a rounding mode" {
    Environment = dnnl_rounding_mode_environment,
    Stochastic = dnnl_rounding_mode_stochastic,
});

/// Its `Default` is the process's setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FpmathMode {
    Strict,
    Bf16,
    F16,
    Any,
    Tf32,
}

c_enum!(FpmathMode: dnnl_fpmath_mode_t, "an fpmath mode" {
    Strict = dnnl_fpmath_mode_strict,
    Bf16 = dnnl_fpmath_mode_bf16,
    F16 = dnnl_fpmath_mode_f16,
    Any = dnnl_fpmath_mode_any,
    Tf32 = dnnl_fpmath_mode_tf32,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AccumulationMode {
    #[default]
    Strict,
    Relaxed,
    Any,
    S32,
    F32,
    F16,
}

c_enum!(AccumulationMode: dnnl_accumulation_mode_t, "an accumulation mode" {
    Strict = dnnl_accumulation_mode_strict,
    Relaxed = dnnl_accumulation_mode_relaxed,
    Any = dnnl_accumulation_mode_any,
    S32 = dnnl_accumulation_mode_s32,
    F32 = dnnl_accumulation_mode_f32,
    F16 = dnnl_accumulation_mode_f16,
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ScratchpadMode {
    #[default]
    Library,
    User,
}

c_enum!(ScratchpadMode: dnnl_scratchpad_mode_t, "a scratchpad mode" {
    Library = dnnl_scratchpad_mode_library,
    User = dnnl_scratchpad_mode_user,
});
