//! The parameters of the primitives that work along spatial dims.

use crate::c_enum;
use crate::desc::{Dims, Float};
use crate::ops::Window;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub algorithm: Algorithm,
    pub window: Window,
}

/// Every one is computed directly, which is no less accurate than Winograd's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Auto,
    Direct,
    Winograd,
    TransposedDirect,
    TransposedWinograd,
}

c_enum!(Algorithm: dnnl_alg_kind_t, "a convolution or deconvolution algorithm" {
    Auto = dnnl_convolution_auto,
    Direct = dnnl_convolution_direct,
    Winograd = dnnl_convolution_winograd,
    TransposedDirect = dnnl_deconvolution_direct,
    TransposedWinograd = dnnl_deconvolution_winograd,
});

impl Algorithm {
    /// Whether it is a deconvolution's.
    pub fn is_transposed(self) -> bool {
        matches!(self, Self::TransposedDirect | Self::TransposedWinograd)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lrn {
    pub algorithm: LrnAlgorithm,
    pub local_size: i64,
    pub alpha: Float,
    pub beta: Float,
    pub k: Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LrnAlgorithm {
    AcrossChannels,
    WithinChannel,
}

c_enum!(LrnAlgorithm: dnnl_alg_kind_t, "an LRN algorithm" {
    AcrossChannels = dnnl_lrn_across_channels,
    WithinChannel = dnnl_lrn_within_channel,
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pooling {
    pub algorithm: PoolingAlgorithm,
    pub kernel: Dims,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolingAlgorithm {
    Max,
    AverageWithPadding,
    AverageWithoutPadding,
}

c_enum!(PoolingAlgorithm: dnnl_alg_kind_t, "a pooling algorithm" {
    Max = dnnl_pooling_max,
    AverageWithPadding = dnnl_pooling_avg_include_padding,
    AverageWithoutPadding = dnnl_pooling_avg_exclude_padding,
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resampling {
    pub algorithm: ResamplingAlgorithm,
    /// For each spatial dim, dst's extent over src's. A caller's only size a dst that is left out.
    pub factors: Vec<Float>,
    /// Whether the first and last centres coincide, and not the edges. Only a graph asks for that.
    pub aligns_corners: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResamplingAlgorithm {
    Nearest,
    Linear,
}

c_enum!(ResamplingAlgorithm: dnnl_alg_kind_t, "a resampling algorithm" {
    Nearest = dnnl_resampling_nearest,
    Linear = dnnl_resampling_linear,
});
