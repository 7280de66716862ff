//! The types of the Graph API.

use std::ffi::{c_int, c_uint, c_void};

use open_enum::open_enum;

use super::{dnnl_data_type_t, dnnl_dims_t};

/// cbindgen:ignore
pub const DNNL_GRAPH_UNKNOWN_NDIMS: c_int = -1;
/// cbindgen:ignore
pub const DNNL_GRAPH_UNKNOWN_DIM: i64 = i64::MIN;

/// How much is known of a tensor's layout.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_graph_layout_type_t {
    dnnl_graph_layout_type_undef = 0,
    /// The library chooses strides when it compiles.
    dnnl_graph_layout_type_any = 1,
    dnnl_graph_layout_type_strided = 2,
    /// anyDNN never makes one, and takes none.
    dnnl_graph_layout_type_opaque = 3,
}

/// What may be assumed of a tensor's values.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_graph_tensor_property_t {
    dnnl_graph_tensor_property_undef = 0,
    dnnl_graph_tensor_property_variable = 1,
    /// The same at every execution, so what is derived from it may be cached.
    dnnl_graph_tensor_property_constant = 2,
    /// One value, passed from the host with each execution.
    dnnl_graph_tensor_property_host_scalar = 3,
}

/// Which member holds depends on the layout's type.
#[repr(C)]
#[derive(Clone, Copy)]
pub union dnnl_graph_layout {
    pub strides: dnnl_dims_t,
    pub layout_id: usize,
}

/// What is known of one edge of a graph.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct dnnl_graph_logical_tensor_t {
    /// Ops that name the same id are connected.
    pub id: usize,
    /// 0 for a scalar, or `DNNL_GRAPH_UNKNOWN_NDIMS`.
    pub ndims: c_int,
    /// Each may be `DNNL_GRAPH_UNKNOWN_DIM`.
    pub dims: dnnl_dims_t,
    pub data_type: dnnl_data_type_t,
    pub property: dnnl_graph_tensor_property_t,
    pub layout_type: dnnl_graph_layout_type_t,
    pub layout: dnnl_graph_layout,
}

/// How a graph is divided.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_graph_partition_policy_t {
    dnnl_graph_partition_policy_fusion = 1,
    /// A partition for each op.
    dnnl_graph_partition_policy_debug = 2,
}

/// Bits that say what is written to JSON files in the working directory.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_graph_dump_mode_t {
    dnnl_graph_dump_mode_none = 0,
    /// Each partition, as it is compiled.
    dnnl_graph_dump_mode_subgraph = 1,
    /// Each graph, as it is divided.
    dnnl_graph_dump_mode_graph = 2,
}

/// What an op computes.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_graph_op_kind_t {
    dnnl_graph_op_abs = 0,
    dnnl_graph_op_abs_backward = 1,
    dnnl_graph_op_add = 2,
    dnnl_graph_op_avg_pool = 3,
    dnnl_graph_op_avg_pool_backward = 4,
    dnnl_graph_op_batch_norm_backward = 5,
    dnnl_graph_op_batch_norm_forward_training = 6,
    dnnl_graph_op_batch_norm_inference = 7,
    dnnl_graph_op_bias_add = 8,
    dnnl_graph_op_bias_add_backward = 9,
    dnnl_graph_op_clamp = 10,
    dnnl_graph_op_clamp_backward = 11,
    dnnl_graph_op_concat = 12,
    dnnl_graph_op_convolution = 13,
    dnnl_graph_op_convolution_backward_data = 14,
    dnnl_graph_op_convolution_backward_weights = 15,
    dnnl_graph_op_conv_transpose = 16,
    dnnl_graph_op_conv_transpose_backward_data = 17,
    dnnl_graph_op_conv_transpose_backward_weights = 18,
    dnnl_graph_op_dequantize = 19,
    dnnl_graph_op_divide = 20,
    dnnl_graph_op_dynamic_dequantize = 21,
    dnnl_graph_op_dynamic_quantize = 22,
    dnnl_graph_op_elu = 23,
    dnnl_graph_op_elu_backward = 24,
    dnnl_graph_op_end = 25,
    dnnl_graph_op_exp = 26,
    dnnl_graph_op_gelu = 27,
    dnnl_graph_op_gelu_backward = 28,
    dnnl_graph_op_hard_swish = 29,
    dnnl_graph_op_hard_swish_backward = 30,
    dnnl_graph_op_interpolate = 31,
    dnnl_graph_op_interpolate_backward = 32,
    dnnl_graph_op_layer_norm = 33,
    dnnl_graph_op_layer_norm_backward = 34,
    dnnl_graph_op_leaky_relu = 35,
    dnnl_graph_op_log = 36,
    dnnl_graph_op_log_softmax = 37,
    dnnl_graph_op_log_softmax_backward = 38,
    dnnl_graph_op_matmul = 39,
    dnnl_graph_op_maximum = 40,
    dnnl_graph_op_max_pool = 41,
    dnnl_graph_op_max_pool_backward = 42,
    dnnl_graph_op_minimum = 43,
    dnnl_graph_op_mish = 44,
    dnnl_graph_op_mish_backward = 45,
    dnnl_graph_op_multiply = 46,
    dnnl_graph_op_prelu = 47,
    dnnl_graph_op_prelu_backward = 48,
    dnnl_graph_op_quantize = 49,
    dnnl_graph_op_reciprocal = 50,
    dnnl_graph_op_reduce_l1 = 51,
    dnnl_graph_op_reduce_l2 = 52,
    dnnl_graph_op_reduce_max = 53,
    dnnl_graph_op_reduce_mean = 54,
    dnnl_graph_op_reduce_min = 55,
    dnnl_graph_op_reduce_prod = 56,
    dnnl_graph_op_reduce_sum = 57,
    dnnl_graph_op_relu = 58,
    dnnl_graph_op_relu_backward = 59,
    dnnl_graph_op_reorder = 60,
    dnnl_graph_op_round = 61,
    dnnl_graph_op_sigmoid = 62,
    dnnl_graph_op_sigmoid_backward = 63,
    dnnl_graph_op_softmax = 64,
    dnnl_graph_op_softmax_backward = 65,
    dnnl_graph_op_softplus = 66,
    dnnl_graph_op_softplus_backward = 67,
    dnnl_graph_op_sqrt = 68,
    dnnl_graph_op_sqrt_backward = 69,
    dnnl_graph_op_square = 70,
    dnnl_graph_op_squared_difference = 71,
    dnnl_graph_op_static_reshape = 72,
    dnnl_graph_op_static_transpose = 73,
    dnnl_graph_op_subtract = 74,
    dnnl_graph_op_tanh = 75,
    dnnl_graph_op_tanh_backward = 76,
    dnnl_graph_op_type_cast = 77,
    dnnl_graph_op_wildcard = 78,
    dnnl_graph_op_hard_sigmoid = 79,
    dnnl_graph_op_hard_sigmoid_backward = 80,
    dnnl_graph_op_select = 81,
    dnnl_graph_op_pow = 82,
    dnnl_graph_op_group_norm = 83,
    dnnl_graph_op_gen_index = 84,
    dnnl_graph_op_greater_equal = 85,
    dnnl_graph_op_rms_norm = 86,
    dnnl_graph_op_dropout = 87,
    dnnl_graph_op_last_symbol = 88,
}

/// An op kind for `dnnl_graph_op_create`, or in C++ `op::kind(ANYDNN_GRAPH_OP_GATHER)`. It takes
/// data and s32 indices, and gives the slices that they name along the attribute `axis`, as
/// `numpy.take` does. An index that is negative or past the end gives zeros.
pub const ANYDNN_GRAPH_OP_GATHER: c_uint = 0x10000;
/// An op kind that takes data, s32 indices and updates, and gives the data with the slices along
/// `axis` replaced. An index that is negative or past the end is dropped, and of equal ones the
/// last counts. Run in place, it touches only those slices.
pub const ANYDNN_GRAPH_OP_SCATTER: c_uint = 0x10001;
/// An op kind that gives the s32 indices of the `ANYDNN_GRAPH_OP_ATTR_K` largest values along
/// `axis`, and optionally those values. They fall, the first of equals comes first, and NaN is
/// the largest.
pub const ANYDNN_GRAPH_OP_TOP_K: c_uint = 0x10002;
/// An op kind that sorts the s32 ids of `[tokens, choices]` into as many experts as the attribute
/// `groups` says. It gives the end of each expert's rows, the token of each row, and the row of each
/// id. An id that is negative or past the last expert has the row -1.
pub const ANYDNN_GRAPH_OP_ROUTE: c_uint = 0x10003;
/// An op kind that takes rows, a stack of matrices, the s32 end of each matrix's rows and optionally
/// a bias for each, and multiplies every row by its matrix. Rows past the last end are not written.
pub const ANYDNN_GRAPH_OP_GROUPED_MATMUL: c_uint = 0x10004;
/// An attribute for `dnnl_graph_op_set_attr_s64`, or in C++ `op::attr(ANYDNN_GRAPH_OP_ATTR_K)`: how
/// many values a TopK takes. It is 1 by default.
pub const ANYDNN_GRAPH_OP_ATTR_K: c_uint = 0x3f;
/// An attribute for `dnnl_graph_op_set_attr_bool`: a promise that no two of a Scatter's indices name
/// one slice, which spares it the search for them. If two do, that slice's values are unspecified.
/// Indices that are dropped may repeat.
pub const ANYDNN_GRAPH_OP_ATTR_UNIQUE_INDICES: c_uint = 0x7f;

/// The name of an op's attribute.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_graph_op_attr_t {
    dnnl_graph_op_attr_undef = 0x0,
    /// From here on, each holds one float.
    dnnl_graph_op_attr_alpha = 0x1,
    dnnl_graph_op_attr_beta = 0x2,
    dnnl_graph_op_attr_epsilon = 0x3,
    dnnl_graph_op_attr_max = 0x4,
    dnnl_graph_op_attr_min = 0x5,
    dnnl_graph_op_attr_momentum = 0x6,
    /// A list of floats.
    dnnl_graph_op_attr_scales = 0x20,
    /// From here on, one integer.
    dnnl_graph_op_attr_axis = 0x30,
    dnnl_graph_op_attr_begin_norm_axis = 0x31,
    dnnl_graph_op_attr_groups = 0x32,
    /// From here on, a list of integers.
    dnnl_graph_op_attr_axes = 0x40,
    dnnl_graph_op_attr_dilations = 0x41,
    dnnl_graph_op_attr_dst_shape = 0x42,
    dnnl_graph_op_attr_kernel = 0x43,
    dnnl_graph_op_attr_order = 0x44,
    dnnl_graph_op_attr_output_padding = 0x45,
    dnnl_graph_op_attr_pads_begin = 0x46,
    dnnl_graph_op_attr_pads_end = 0x47,
    dnnl_graph_op_attr_shape = 0x48,
    dnnl_graph_op_attr_sizes = 0x49,
    dnnl_graph_op_attr_src_shape = 0x4a,
    dnnl_graph_op_attr_strides = 0x4b,
    dnnl_graph_op_attr_weights_shape = 0x4c,
    dnnl_graph_op_attr_zps = 0x4d,
    dnnl_graph_op_attr_group_shape = 0x4e,
    /// From here on, a truth value.
    dnnl_graph_op_attr_exclude_pad = 0x60,
    dnnl_graph_op_attr_keep_dims = 0x61,
    dnnl_graph_op_attr_keep_stats = 0x62,
    dnnl_graph_op_attr_per_channel_broadcast = 0x63,
    dnnl_graph_op_attr_special_zero = 0x64,
    dnnl_graph_op_attr_transpose_a = 0x65,
    dnnl_graph_op_attr_transpose_b = 0x66,
    dnnl_graph_op_attr_use_affine = 0x67,
    dnnl_graph_op_attr_use_dst = 0x68,
    /// From here on, a string.
    dnnl_graph_op_attr_auto_broadcast = 0x80,
    dnnl_graph_op_attr_auto_pad = 0x81,
    dnnl_graph_op_attr_coordinate_transformation_mode = 0x82,
    dnnl_graph_op_attr_data_format = 0x83,
    dnnl_graph_op_attr_mode = 0x84,
    dnnl_graph_op_attr_qtype = 0x85,
    dnnl_graph_op_attr_rounding_type = 0x86,
    dnnl_graph_op_attr_weights_format = 0x87,
    dnnl_graph_op_attr_accumulation_mode = 0x88,
    dnnl_graph_op_attr_end = 0xff,
}

/// An output that may be given the storage of an input.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct dnnl_graph_inplace_pair_t {
    pub input_id: usize,
    pub output_id: usize,
}

/// Gives host memory, or null.
pub type dnnl_graph_host_allocate_f =
    Option<unsafe extern "C" fn(size: usize, alignment: usize) -> *mut c_void>;
pub type dnnl_graph_host_deallocate_f = Option<unsafe extern "C" fn(buf: *mut c_void)>;
