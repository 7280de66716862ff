//! The names and values of an op's attributes.

use crate::abi::{
    ANYDNN_GRAPH_OP_ATTR_K, ANYDNN_GRAPH_OP_ATTR_UNIQUE_INDICES, dnnl_graph_op_attr_t,
};
use crate::c_enum;
use crate::desc::Float;

/// In order of the kind of value that they hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Attribute {
    Alpha,
    Beta,
    Epsilon,
    Max,
    Min,
    Momentum,
    Scales,
    Axis,
    BeginNormAxis,
    Groups,
    K,
    Axes,
    Dilations,
    DstShape,
    Kernel,
    Order,
    OutputPadding,
    PadsBegin,
    PadsEnd,
    Shape,
    Sizes,
    SrcShape,
    Strides,
    WeightsShape,
    Zps,
    GroupShape,
    ExcludePad,
    KeepDims,
    KeepStats,
    PerChannelBroadcast,
    SpecialZero,
    TransposeA,
    TransposeB,
    UseAffine,
    UseDst,
    UniqueIndices,
    AutoBroadcast,
    AutoPad,
    CoordinateTransformationMode,
    DataFormat,
    Mode,
    Qtype,
    RoundingType,
    WeightsFormat,
    AccumulationMode,
}

// The C enum stays oneDNN's.
#[expect(non_upper_case_globals, reason = "logs take an attribute's name from these")]
impl dnnl_graph_op_attr_t {
    const dnnl_graph_op_attr_k: Self = Self(ANYDNN_GRAPH_OP_ATTR_K as _);
    const dnnl_graph_op_attr_unique_indices: Self = Self(ANYDNN_GRAPH_OP_ATTR_UNIQUE_INDICES as _);
}

c_enum!(Attribute: dnnl_graph_op_attr_t, "an op attribute" {
    Alpha = dnnl_graph_op_attr_alpha,
    Beta = dnnl_graph_op_attr_beta,
    Epsilon = dnnl_graph_op_attr_epsilon,
    Max = dnnl_graph_op_attr_max,
    Min = dnnl_graph_op_attr_min,
    Momentum = dnnl_graph_op_attr_momentum,
    Scales = dnnl_graph_op_attr_scales,
    Axis = dnnl_graph_op_attr_axis,
    BeginNormAxis = dnnl_graph_op_attr_begin_norm_axis,
    Groups = dnnl_graph_op_attr_groups,
    K = dnnl_graph_op_attr_k,
    Axes = dnnl_graph_op_attr_axes,
    Dilations = dnnl_graph_op_attr_dilations,
    DstShape = dnnl_graph_op_attr_dst_shape,
    Kernel = dnnl_graph_op_attr_kernel,
    Order = dnnl_graph_op_attr_order,
    OutputPadding = dnnl_graph_op_attr_output_padding,
    PadsBegin = dnnl_graph_op_attr_pads_begin,
    PadsEnd = dnnl_graph_op_attr_pads_end,
    Shape = dnnl_graph_op_attr_shape,
    Sizes = dnnl_graph_op_attr_sizes,
    SrcShape = dnnl_graph_op_attr_src_shape,
    Strides = dnnl_graph_op_attr_strides,
    WeightsShape = dnnl_graph_op_attr_weights_shape,
    Zps = dnnl_graph_op_attr_zps,
    GroupShape = dnnl_graph_op_attr_group_shape,
    ExcludePad = dnnl_graph_op_attr_exclude_pad,
    KeepDims = dnnl_graph_op_attr_keep_dims,
    KeepStats = dnnl_graph_op_attr_keep_stats,
    PerChannelBroadcast = dnnl_graph_op_attr_per_channel_broadcast,
    SpecialZero = dnnl_graph_op_attr_special_zero,
    TransposeA = dnnl_graph_op_attr_transpose_a,
    TransposeB = dnnl_graph_op_attr_transpose_b,
    UseAffine = dnnl_graph_op_attr_use_affine,
    UseDst = dnnl_graph_op_attr_use_dst,
    UniqueIndices = dnnl_graph_op_attr_unique_indices,
    AutoBroadcast = dnnl_graph_op_attr_auto_broadcast,
    AutoPad = dnnl_graph_op_attr_auto_pad,
    CoordinateTransformationMode = dnnl_graph_op_attr_coordinate_transformation_mode,
    DataFormat = dnnl_graph_op_attr_data_format,
    Mode = dnnl_graph_op_attr_mode,
    Qtype = dnnl_graph_op_attr_qtype,
    RoundingType = dnnl_graph_op_attr_rounding_type,
    WeightsFormat = dnnl_graph_op_attr_weights_format,
    AccumulationMode = dnnl_graph_op_attr_accumulation_mode,
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Floats(Vec<Float>),
    Ints(Vec<i64>),
    Flag(bool),
    Text(String),
}

impl Attribute {
    /// Whether it holds one number, and not a list.
    pub fn is_number(self) -> bool {
        self < Self::Axes && self != Self::Scales
    }

    pub fn holds(self, value: &Value) -> bool {
        let is_counted = |count: usize| count == 1 || !self.is_number();
        match value {
            Value::Floats(floats) => self < Self::Axis && is_counted(floats.len()),
            Value::Ints(ints) => {
                (Self::Axis..Self::ExcludePad).contains(&self) && is_counted(ints.len())
            }
            Value::Flag(_) => (Self::ExcludePad..Self::AutoBroadcast).contains(&self),
            Value::Text(_) => self >= Self::AutoBroadcast,
        }
    }
}
