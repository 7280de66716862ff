//! The kinds of op, with the tensors and attributes that each takes.

use super::Attribute::{self, *};
use crate::abi::{self, dnnl_graph_op_kind_t};
use crate::c_enum;

/// What the planner can do with an op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Each result comes from the same point of the inputs, so it fuses into what precedes it.
    Pointwise,
    /// The same elements under other indices.
    View,
    /// Each result is loaded from where an index says, so it starts a chain.
    Lookup,
    /// It needs a primitive.
    Primitive,
    /// The caller's to run.
    Foreign,
}

pub struct Schema {
    pub class: Class,
    /// A letter for each tensor, which `check::types` explains. The list may end at a `|`, and
    /// a `*` repeats the letter before it.
    pub inputs: &'static str,
    pub outputs: &'static str,
    pub required: &'static [Attribute],
    pub optional: &'static [Attribute],
}

macro_rules! kinds {
    ($($kind:ident = $c_name:ident: $class:ident $inputs:literal -> $outputs:literal,
        $required:expr, $optional:expr;)+) => {
        /// Named as in oneDNN's specification, but for those of `anydnn.h`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum OpKind {
            $($kind,)+
        }

        c_enum!(OpKind: dnnl_graph_op_kind_t, "an op kind" { $($kind = $c_name,)+ });

        impl OpKind {
            pub fn schema(self) -> Schema {
                match self {
                    $(Self::$kind => Schema {
                        class: Class::$class,
                        inputs: $inputs,
                        outputs: $outputs,
                        required: &$required,
                        optional: &$optional,
                    },)+
                }
            }

            pub fn class(self) -> Class {
                self.schema().class
            }
        }
    };
}

// The C enum stays oneDNN's.
impl dnnl_graph_op_kind_t {
    const GATHER: Self = Self(abi::ANYDNN_GRAPH_OP_GATHER as _);
    const GROUPED_MATMUL: Self = Self(abi::ANYDNN_GRAPH_OP_GROUPED_MATMUL as _);
    const ROUTE: Self = Self(abi::ANYDNN_GRAPH_OP_ROUTE as _);
    const SCATTER: Self = Self(abi::ANYDNN_GRAPH_OP_SCATTER as _);
    const TOP_K: Self = Self(abi::ANYDNN_GRAPH_OP_TOP_K as _);
}

const WINDOW: [Attribute; 4] = [Strides, PadsBegin, PadsEnd, Dilations];
const POOL: [Attribute; 4] = [Strides, PadsBegin, PadsEnd, Kernel];
const AVERAGE: [Attribute; 5] = [Strides, PadsBegin, PadsEnd, Kernel, ExcludePad];
const FILTER: [Attribute; 4] = [AutoPad, Groups, DataFormat, WeightsFormat];
const FILTER_GRADIENT: [Attribute; 5] = [AutoPad, Groups, DataFormat, WeightsFormat, WeightsShape];
const STRETCH: [Attribute; 4] = [Sizes, Scales, CoordinateTransformationMode, DataFormat];
const REDUCE: [Attribute; 2] = [Axes, KeepDims];

kinds! {
    Abs = dnnl_graph_op_abs: Pointwise "F" -> "F", [], [];
    AbsBackward = dnnl_graph_op_abs_backward: Pointwise "FF" -> "F", [], [];
    Add = dnnl_graph_op_add: Pointwise "NO" -> "P", [], [AutoBroadcast];
    AvgPool = dnnl_graph_op_avg_pool: Primitive "F" -> "F",
        AVERAGE, [DataFormat, RoundingType, AutoPad];
    AvgPoolBackward = dnnl_graph_op_avg_pool_backward: Primitive "F|i" -> "F",
        AVERAGE, [DataFormat, AutoPad, SrcShape];
    BatchNormForwardTraining = dnnl_graph_op_batch_norm_forward_training:
        Primitive "FSS|S|S" -> "FSSSS", [Epsilon], [Momentum, DataFormat];
    BatchNormInference = dnnl_graph_op_batch_norm_inference: Pointwise "FSSSS" -> "F",
        [Epsilon], [DataFormat];
    BatchNormTrainingBackward = dnnl_graph_op_batch_norm_backward:
        Primitive "FFSS|S" -> "F|S|S", [Epsilon], [DataFormat];
    BiasAdd = dnnl_graph_op_bias_add: Pointwise "FF" -> "F", [], [DataFormat];
    BiasAddBackward = dnnl_graph_op_bias_add_backward: Primitive "F" -> "F", [], [DataFormat];
    Clamp = dnnl_graph_op_clamp: Pointwise "F" -> "F", [Min, Max], [];
    ClampBackward = dnnl_graph_op_clamp_backward: Pointwise "FF" -> "F", [Min, Max], [UseDst];
    Concat = dnnl_graph_op_concat: Primitive "F*" -> "F", [Axis], [];
    ConvTranspose = dnnl_graph_op_conv_transpose: Primitive "FF|F" -> "F",
        WINDOW, [AutoPad, Groups, DataFormat, WeightsFormat, OutputPadding];
    ConvTransposeBackwardData = dnnl_graph_op_conv_transpose_backward_data:
        Primitive "FF" -> "F", WINDOW, FILTER;
    ConvTransposeBackwardWeights = dnnl_graph_op_conv_transpose_backward_weights:
        Primitive "FF|i" -> "F", WINDOW, FILTER_GRADIENT;
    Convolution = dnnl_graph_op_convolution: Primitive "FF|F" -> "F", WINDOW, FILTER;
    ConvolutionBackwardData = dnnl_graph_op_convolution_backward_data: Primitive "FF|i" -> "F",
        WINDOW, [AutoPad, Groups, DataFormat, WeightsFormat, OutputPadding, DstShape];
    ConvolutionBackwardWeights = dnnl_graph_op_convolution_backward_weights:
        Primitive "FF|i" -> "F", WINDOW, FILTER_GRADIENT;
    Dequantize = dnnl_graph_op_dequantize: Pointwise "Q" -> "f", [Scales], [Qtype, Axis, Zps];
    Divide = dnnl_graph_op_divide: Pointwise "FG" -> "H", [], [AutoBroadcast];
    Dropout = dnnl_graph_op_dropout: Pointwise "Fllf" -> "F|u", [], [];
    DynamicDequantize = dnnl_graph_op_dynamic_dequantize: Pointwise "WG|Z" -> "F",
        [], [Qtype, Axis, GroupShape];
    DynamicQuantize = dnnl_graph_op_dynamic_quantize: Pointwise "ff|Y" -> "B", [], [Qtype, Axis];
    Elu = dnnl_graph_op_elu: Pointwise "F" -> "F", [Alpha], [];
    EluBackward = dnnl_graph_op_elu_backward: Pointwise "FF" -> "F", [Alpha], [UseDst];
    End = dnnl_graph_op_end: Foreign "a" -> "", [], [];
    Exp = dnnl_graph_op_exp: Pointwise "F" -> "F", [], [];
    GELU = dnnl_graph_op_gelu: Pointwise "F" -> "F", [], [Mode];
    GELUBackward = dnnl_graph_op_gelu_backward: Pointwise "FF" -> "F", [], [Mode];
    Gather = GATHER: Lookup "Di" -> "D", [], [Axis];
    GenIndex = dnnl_graph_op_gen_index: Pointwise "F" -> "i", [Axis], [];
    GreaterEqual = dnnl_graph_op_greater_equal: Pointwise "NN" -> "b", [], [AutoBroadcast];
    GroupNorm = dnnl_graph_op_group_norm: Primitive "F|SS" -> "F|SS",
        [Groups], [KeepStats, UseAffine, Epsilon, DataFormat];
    GroupedMatMul = GROUPED_MATMUL: Primitive "FFi|F" -> "G", [], [TransposeB];
    HardSigmoid = dnnl_graph_op_hard_sigmoid: Pointwise "F" -> "F", [Alpha, Beta], [];
    HardSigmoidBackward = dnnl_graph_op_hard_sigmoid_backward: Pointwise "FF" -> "F",
        [Alpha, Beta], [];
    HardSwish = dnnl_graph_op_hard_swish: Pointwise "F" -> "F", [], [];
    HardSwishBackward = dnnl_graph_op_hard_swish_backward: Pointwise "FF" -> "F", [], [];
    Interpolate = dnnl_graph_op_interpolate: Primitive "F|i" -> "F", [Mode], STRETCH;
    InterpolateBackward = dnnl_graph_op_interpolate_backward: Primitive "FF|i" -> "F",
        [Mode], STRETCH;
    LayerNorm = dnnl_graph_op_layer_norm: Primitive "F|SS" -> "F|SS",
        [], [KeepStats, BeginNormAxis, UseAffine, Epsilon];
    LayerNormBackward = dnnl_graph_op_layer_norm_backward: Primitive "FFSS|S|S" -> "F|SS",
        [], [BeginNormAxis, UseAffine, Epsilon];
    LeakyReLU = dnnl_graph_op_leaky_relu: Pointwise "F" -> "F", [Alpha], [];
    Log = dnnl_graph_op_log: Pointwise "F" -> "F", [], [];
    LogSoftmax = dnnl_graph_op_log_softmax: Primitive "F" -> "F", [], [Axis];
    LogSoftmaxBackward = dnnl_graph_op_log_softmax_backward: Primitive "FF" -> "F", [], [Axis];
    MatMul = dnnl_graph_op_matmul: Primitive "FF|F" -> "G",
        [], [TransposeA, TransposeB, AccumulationMode];
    MaxPool = dnnl_graph_op_max_pool: Primitive "F" -> "F",
        POOL, [Dilations, DataFormat, RoundingType, AutoPad];
    MaxPoolBackward = dnnl_graph_op_max_pool_backward: Primitive "FF" -> "F",
        POOL, [Dilations, DataFormat, AutoPad];
    Maximum = dnnl_graph_op_maximum: Pointwise "FF" -> "F", [], [AutoBroadcast];
    Minimum = dnnl_graph_op_minimum: Pointwise "FF" -> "F", [], [AutoBroadcast];
    Mish = dnnl_graph_op_mish: Pointwise "F" -> "F", [], [];
    MishBackward = dnnl_graph_op_mish_backward: Pointwise "FF" -> "F", [], [];
    Multiply = dnnl_graph_op_multiply: Pointwise "FG" -> "H", [], [AutoBroadcast];
    PReLU = dnnl_graph_op_prelu: Pointwise "FF" -> "F", [], [DataFormat, PerChannelBroadcast];
    PReLUBackward = dnnl_graph_op_prelu_backward: Primitive "FFF" -> "FF", [], [DataFormat];
    Pow = dnnl_graph_op_pow: Pointwise "F" -> "F", [Beta], [];
    Quantize = dnnl_graph_op_quantize: Pointwise "f" -> "Q", [Scales], [Qtype, Axis, Zps];
    RMSNorm = dnnl_graph_op_rms_norm: Primitive "F|G" -> "F", [], [BeginNormAxis, Epsilon];
    ReLU = dnnl_graph_op_relu: Pointwise "F" -> "F", [], [];
    ReLUBackward = dnnl_graph_op_relu_backward: Pointwise "FF" -> "F", [], [UseDst];
    Reciprocal = dnnl_graph_op_reciprocal: Pointwise "F" -> "F", [], [];
    ReduceL1 = dnnl_graph_op_reduce_l1: Primitive "F|i" -> "F", [], REDUCE;
    ReduceL2 = dnnl_graph_op_reduce_l2: Primitive "F|i" -> "F", [], REDUCE;
    ReduceMax = dnnl_graph_op_reduce_max: Primitive "F|i" -> "F", [], REDUCE;
    ReduceMean = dnnl_graph_op_reduce_mean: Primitive "F|i" -> "F", [], REDUCE;
    ReduceMin = dnnl_graph_op_reduce_min: Primitive "F|i" -> "F", [], REDUCE;
    ReduceProd = dnnl_graph_op_reduce_prod: Primitive "F|i" -> "F", [], REDUCE;
    ReduceSum = dnnl_graph_op_reduce_sum: Primitive "F|i" -> "F", [], REDUCE;
    Reorder = dnnl_graph_op_reorder: Pointwise "F" -> "F", [], [];
    Round = dnnl_graph_op_round: Pointwise "F" -> "F", [], [];
    Route = ROUTE: Primitive "i" -> "iii", [Groups], [];
    Scatter = SCATTER: Primitive "DiD" -> "D", [], [Axis, UniqueIndices];
    Select = dnnl_graph_op_select: Pointwise "bFF" -> "F", [], [AutoBroadcast];
    Sigmoid = dnnl_graph_op_sigmoid: Pointwise "F" -> "F", [], [];
    SigmoidBackward = dnnl_graph_op_sigmoid_backward: Pointwise "FF" -> "F", [], [UseDst];
    SoftMax = dnnl_graph_op_softmax: Primitive "F" -> "G|f", [], [Axis, Mode];
    SoftMaxBackward = dnnl_graph_op_softmax_backward: Primitive "FF" -> "G", [], [Axis];
    SoftPlus = dnnl_graph_op_softplus: Pointwise "F" -> "F", [], [Beta];
    SoftPlusBackward = dnnl_graph_op_softplus_backward: Pointwise "FF" -> "F", [], [Beta];
    Sqrt = dnnl_graph_op_sqrt: Pointwise "F" -> "F", [], [];
    SqrtBackward = dnnl_graph_op_sqrt_backward: Pointwise "FF" -> "F", [], [UseDst];
    Square = dnnl_graph_op_square: Pointwise "F" -> "F", [], [];
    SquaredDifference = dnnl_graph_op_squared_difference: Pointwise "FF" -> "F",
        [], [AutoBroadcast];
    StaticReshape = dnnl_graph_op_static_reshape: View "D" -> "D", [Shape, SpecialZero], [];
    StaticTranspose = dnnl_graph_op_static_transpose: View "D" -> "D", [Order], [];
    Subtract = dnnl_graph_op_subtract: Pointwise "NO" -> "P", [], [AutoBroadcast];
    Tanh = dnnl_graph_op_tanh: Pointwise "F" -> "F", [], [];
    TanhBackward = dnnl_graph_op_tanh_backward: Pointwise "FF" -> "F", [], [UseDst];
    TopK = TOP_K: Primitive "F" -> "i|F", [], [Axis, K];
    TypeCast = dnnl_graph_op_type_cast: Pointwise "F" -> "G", [], [];
    Wildcard = dnnl_graph_op_wildcard: Foreign "" -> "", [], [];
}

impl OpKind {
    pub fn dequantizes(self) -> bool {
        matches!(self, Self::Dequantize | Self::DynamicDequantize)
    }

    pub fn quantizes(self) -> bool {
        matches!(self, Self::Quantize | Self::DynamicQuantize)
    }

    /// Whether it is a pass of SoftMax.
    pub fn is_softmax(self) -> bool {
        matches!(self, Self::SoftMax | Self::SoftMaxBackward)
    }

    /// Whether it is a pass of ConvTranspose.
    pub fn is_transposed(self) -> bool {
        use OpKind::*;
        matches!(self, ConvTranspose | ConvTransposeBackwardData | ConvTransposeBackwardWeights)
    }

    /// Whether it becomes terms of a chain.
    pub fn has_terms(self) -> bool {
        matches!(self.class(), Class::Pointwise | Class::Lookup)
    }

    /// Whether it is a primitive that hands its first output to a chain.
    pub fn has_chain(self) -> bool {
        use OpKind::*;
        self.class() == Class::Primitive
            && !matches!(
                self,
                BatchNormTrainingBackward
                    | Concat
                    | ConvolutionBackwardWeights
                    | ConvTransposeBackwardWeights
                    | LayerNormBackward
                    | PReLUBackward
                    | Route
                    | Scatter
                    | TopK
            )
    }
}
