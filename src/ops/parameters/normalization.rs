//! The parameters of the normalizations, and of softmax.

use crate::c_enum;
use crate::desc::{DataType, Float};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Normalization {
    pub epsilon: Float,
    pub flags: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BatchNormalization {
    pub normalization: Normalization,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct GroupNormalization {
    pub normalization: Normalization,
    pub groups: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayerNormalization {
    pub normalization: Normalization,
    /// Of the scale and the shift.
    pub weights_type: DataType,
    pub diff_weights_type: DataType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Softmax {
    pub algorithm: SoftmaxAlgorithm,
    pub axis: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SoftmaxAlgorithm {
    Accurate,
    /// A row that is all -inf gives zeros, and not NaN.
    InfAsZero,
    Log,
}

c_enum!(SoftmaxAlgorithm: dnnl_alg_kind_t, "a softmax algorithm" {
    Accurate = dnnl_softmax_accurate,
    InfAsZero = dnnl_softmax_accurate_inf_as_zero,
    Log = dnnl_softmax_log,
});
