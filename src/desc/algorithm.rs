//! The algorithms that both primitives and post-ops name.

use crate::{c_enum, error::Result, require};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EltwiseAlgorithm {
    Relu,
    Tanh,
    Elu,
    Square,
    Abs,
    Sqrt,
    Linear,
    SoftRelu,
    Hardsigmoid,
    Logistic,
    Exp,
    GeluTanh,
    Swish,
    Log,
    Clip,
    ClipV2,
    Pow,
    GeluErf,
    Round,
    Mish,
    Hardswish,
    ReluUseDst,
    TanhUseDst,
    EluUseDst,
    SqrtUseDst,
    LogisticUseDst,
    ExpUseDst,
    ClipV2UseDst,
}

c_enum!(EltwiseAlgorithm: dnnl_alg_kind_t, "an eltwise algorithm" {
    Relu = dnnl_eltwise_relu,
    Tanh = dnnl_eltwise_tanh,
    Elu = dnnl_eltwise_elu,
    Square = dnnl_eltwise_square,
    Abs = dnnl_eltwise_abs,
    Sqrt = dnnl_eltwise_sqrt,
    Linear = dnnl_eltwise_linear,
    SoftRelu = dnnl_eltwise_soft_relu,
    Hardsigmoid = dnnl_eltwise_hardsigmoid,
    Logistic = dnnl_eltwise_logistic,
    Exp = dnnl_eltwise_exp,
    GeluTanh = dnnl_eltwise_gelu_tanh,
    Swish = dnnl_eltwise_swish,
    Log = dnnl_eltwise_log,
    Clip = dnnl_eltwise_clip,
    ClipV2 = dnnl_eltwise_clip_v2,
    Pow = dnnl_eltwise_pow,
    GeluErf = dnnl_eltwise_gelu_erf,
    Round = dnnl_eltwise_round,
    Mish = dnnl_eltwise_mish,
    Hardswish = dnnl_eltwise_hardswish,
    ReluUseDst = dnnl_eltwise_relu_use_dst_for_bwd,
    TanhUseDst = dnnl_eltwise_tanh_use_dst_for_bwd,
    EluUseDst = dnnl_eltwise_elu_use_dst_for_bwd,
    SqrtUseDst = dnnl_eltwise_sqrt_use_dst_for_bwd,
    LogisticUseDst = dnnl_eltwise_logistic_use_dst_for_bwd,
    ExpUseDst = dnnl_eltwise_exp_use_dst_for_bwd,
    ClipV2UseDst = dnnl_eltwise_clip_v2_use_dst_for_bwd,
});

impl EltwiseAlgorithm {
    /// The rules for `alpha` and `beta`, which primitives and post-ops share.
    pub fn check_parameters(self, alpha: f32, beta: f32) -> Result<()> {
        match self {
            Self::Clip | Self::ClipV2 | Self::ClipV2UseDst => {
                require!(alpha <= beta, "{self} needs alpha <= beta, but has {alpha} and {beta}")
            }
            // With a negative slope, dst's sign would not tell src's.
            Self::ReluUseDst | Self::EluUseDst => {
                require!(alpha >= 0.0, "{self} needs alpha >= 0, but has {alpha}")
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryAlgorithm {
    Add,
    Mul,
    Max,
    Min,
    Div,
    Sub,
    Ge,
    Gt,
    Le,
    Lt,
    Eq,
    Ne,
    Select,
}

c_enum!(BinaryAlgorithm: dnnl_alg_kind_t, "a binary algorithm" {
    Add = dnnl_binary_add,
    Mul = dnnl_binary_mul,
    Max = dnnl_binary_max,
    Min = dnnl_binary_min,
    Div = dnnl_binary_div,
    Sub = dnnl_binary_sub,
    Ge = dnnl_binary_ge,
    Gt = dnnl_binary_gt,
    Le = dnnl_binary_le,
    Lt = dnnl_binary_lt,
    Eq = dnnl_binary_eq,
    Ne = dnnl_binary_ne,
    Select = dnnl_binary_select,
});

/// An `f32` that compares and hashes by its bits, so that it can be part of a cache key.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Float(pub f32);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl std::hash::Hash for Float {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}
