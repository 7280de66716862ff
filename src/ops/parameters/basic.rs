//! The parameters of the primitives that have few, or none.

use crate::c_enum;
use crate::desc::{BinaryAlgorithm, EltwiseAlgorithm, Float};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binary {
    pub algorithm: BinaryAlgorithm,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Concat {
    pub axis: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Eltwise {
    pub algorithm: EltwiseAlgorithm,
    pub alpha: Float,
    pub beta: Float,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InnerProduct;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Matmul;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Prelu;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    pub algorithm: ReductionAlgorithm,
    /// The exponent of the norms.
    pub p: Float,
    pub epsilon: Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReductionAlgorithm {
    Max,
    Min,
    Sum,
    Mul,
    Mean,
    NormMax,
    NormSum,
    PowerMax,
    PowerSum,
}

c_enum!(ReductionAlgorithm: dnnl_alg_kind_t, "a reduction algorithm" {
    Max = dnnl_reduction_max,
    Min = dnnl_reduction_min,
    Sum = dnnl_reduction_sum,
    Mul = dnnl_reduction_mul,
    Mean = dnnl_reduction_mean,
    NormMax = dnnl_reduction_norm_lp_max,
    NormSum = dnnl_reduction_norm_lp_sum,
    PowerMax = dnnl_reduction_norm_lp_power_p_max,
    PowerSum = dnnl_reduction_norm_lp_power_p_sum,
});

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Reorder {
    /// Whether one end is on the host and the other on a device.
    pub crosses_host: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// The dims of the updates that are those of the indices. In their place, dst has one dim.
    pub slices: std::ops::Range<usize>,
    /// Whether earlier stages read its data, which a run in place overwrites.
    pub follows_readers: bool,
    /// The caller's promise that no slice is named twice.
    pub has_unique_indices: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shuffle {
    pub axis: i32,
    pub group_size: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sum {
    /// One for each source.
    pub scales: Vec<Float>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopK {
    pub dim: usize,
}
