//! A primitive's attributes and post-ops.

use std::collections::BTreeMap;

use super::{ArgId, BinaryAlgorithm, DataType, Dims, EltwiseAlgorithm, Float, MemoryDesc};
use crate::c_enum;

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PostOps(pub Vec<PostOp>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PostOp {
    /// `data_type` is how dst's old contents are read: `Undef` for dst's own type.
    Sum {
        scale: Float,
        zero_point: i32,
        data_type: DataType,
    },
    Eltwise {
        algorithm: EltwiseAlgorithm,
        alpha: Float,
        beta: Float,
    },
    /// `src2` is select's condition, and otherwise the zero descriptor.
    Binary {
        algorithm: BinaryAlgorithm,
        src1: Box<MemoryDesc>,
        src2: Box<MemoryDesc>,
    },
    Prelu {
        mask: i32,
    },
    Depthwise {
        weights: DataType,
        bias: DataType,
        dst: DataType,
        kernel: i64,
        stride: i64,
        padding: i64,
    },
}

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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RnnWeightsQuantization {
    pub mask: i32,
    pub scales: Vec<Float>,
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
