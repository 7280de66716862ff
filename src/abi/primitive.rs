//! The enums that describe a primitive and its attributes.

use open_enum::open_enum;

/// The direction in which a primitive runs.
#[open_enum(allow_alias)]
#[repr(C)]
#[derive(Clone, Copy, Hash)]
pub enum dnnl_prop_kind_t {
    dnnl_prop_kind_undef = 0,
    dnnl_forward_training = 64,
    /// Forward, with nothing kept for a backward pass.
    dnnl_forward_inference = 96,
    dnnl_forward = 64,
    dnnl_backward = 128,
    dnnl_backward_data = 160,
    dnnl_backward_weights = 192,
    dnnl_backward_bias = 193,
}

debug_names!(dnnl_prop_kind_t:
    dnnl_prop_kind_undef dnnl_forward_training dnnl_forward_inference dnnl_backward
    dnnl_backward_data dnnl_backward_weights dnnl_backward_bias
);

/// The operation of a primitive or of a post-op.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_primitive_kind_t {
    dnnl_undefined_primitive = 0,
    dnnl_reorder = 1,
    dnnl_shuffle = 2,
    dnnl_concat = 3,
    dnnl_sum = 4,
    dnnl_convolution = 5,
    dnnl_deconvolution = 6,
    dnnl_eltwise = 7,
    dnnl_lrn = 8,
    dnnl_batch_normalization = 9,
    dnnl_inner_product = 10,
    dnnl_rnn = 11,
    dnnl_gemm = 12,
    dnnl_binary = 13,
    dnnl_matmul = 14,
    dnnl_resampling = 15,
    dnnl_pooling = 16,
    dnnl_reduction = 17,
    dnnl_prelu = 18,
    dnnl_softmax = 19,
    dnnl_layer_normalization = 20,
    dnnl_group_normalization = 21,
    dnnl_primitive_kind_max = 0x7fff,
}

/// The variant of an operation. Each belongs to one kind of primitive.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_alg_kind_t {
    dnnl_alg_kind_undef = 0x0,
    dnnl_convolution_direct = 0x1,
    dnnl_convolution_winograd = 0x2,
    dnnl_convolution_auto = 0x3,
    dnnl_deconvolution_direct = 0xa,
    dnnl_deconvolution_winograd = 0xb,
    dnnl_eltwise_relu = 0x20,
    dnnl_eltwise_tanh = 0x21,
    dnnl_eltwise_elu = 0x22,
    dnnl_eltwise_square = 0x23,
    dnnl_eltwise_abs = 0x24,
    dnnl_eltwise_sqrt = 0x25,
    dnnl_eltwise_linear = 0x26,
    dnnl_eltwise_soft_relu = 0x27,
    dnnl_eltwise_hardsigmoid = 0x28,
    dnnl_eltwise_logistic = 0x29,
    dnnl_eltwise_exp = 0x2a,
    dnnl_eltwise_gelu_tanh = 0x2b,
    dnnl_eltwise_swish = 0x2c,
    dnnl_eltwise_log = 0x2d,
    dnnl_eltwise_clip = 0x2e,
    dnnl_eltwise_clip_v2 = 0x2f,
    dnnl_eltwise_pow = 0x30,
    dnnl_eltwise_gelu_erf = 0x31,
    dnnl_eltwise_round = 0x32,
    dnnl_eltwise_mish = 0x33,
    dnnl_eltwise_hardswish = 0x34,
    dnnl_eltwise_relu_use_dst_for_bwd = 0x100,
    dnnl_eltwise_tanh_use_dst_for_bwd = 0x101,
    dnnl_eltwise_elu_use_dst_for_bwd = 0x102,
    dnnl_eltwise_sqrt_use_dst_for_bwd = 0x103,
    dnnl_eltwise_logistic_use_dst_for_bwd = 0x104,
    dnnl_eltwise_exp_use_dst_for_bwd = 0x105,
    dnnl_eltwise_clip_v2_use_dst_for_bwd = 0x106,
    dnnl_pooling_max = 0x1ff,
    dnnl_pooling_avg_include_padding = 0x2ff,
    dnnl_pooling_avg_exclude_padding = 0x3ff,
    dnnl_lrn_across_channels = 0xaff,
    dnnl_lrn_within_channel = 0xbff,
    dnnl_vanilla_rnn = 0x1fff,
    dnnl_vanilla_lstm = 0x2fff,
    dnnl_vanilla_gru = 0x3fff,
    dnnl_lbr_gru = 0x4fff,
    dnnl_vanilla_augru = 0x5fff,
    dnnl_lbr_augru = 0x6fff,
    dnnl_binary_add = 0x1fff0,
    dnnl_binary_mul = 0x1fff1,
    dnnl_binary_max = 0x1fff2,
    dnnl_binary_min = 0x1fff3,
    dnnl_binary_div = 0x1fff4,
    dnnl_binary_sub = 0x1fff5,
    dnnl_binary_ge = 0x1fff6,
    dnnl_binary_gt = 0x1fff7,
    dnnl_binary_le = 0x1fff8,
    dnnl_binary_lt = 0x1fff9,
    dnnl_binary_eq = 0x1fffa,
    dnnl_binary_ne = 0x1fffb,
    dnnl_binary_select = 0x1fffc,
    dnnl_resampling_nearest = 0x2fff0,
    dnnl_resampling_linear = 0x2fff1,
    dnnl_reduction_max = 0x2fff2,
    dnnl_reduction_min = 0x2fff3,
    dnnl_reduction_sum = 0x2fff4,
    dnnl_reduction_mul = 0x2fff5,
    dnnl_reduction_mean = 0x2fff6,
    dnnl_reduction_norm_lp_max = 0x2fff7,
    dnnl_reduction_norm_lp_sum = 0x2fff8,
    dnnl_reduction_norm_lp_power_p_max = 0x2fff9,
    dnnl_reduction_norm_lp_power_p_sum = 0x2fffa,
    dnnl_softmax_accurate = 0x30000,
    dnnl_softmax_log = 0x30001,
    /// A row that is all -inf gives zeros, not NaN. oneDNN takes this value, but does not name it
    /// in its headers.
    dnnl_softmax_accurate_inf_as_zero = 0x1002,
}

/// Bits that select the options of a normalization.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_normalization_flags_t {
    dnnl_normalization_flags_none = 0x0,
    /// Mean and variance are inputs.
    dnnl_use_global_stats = 0x1,
    dnnl_use_scale = 0x2,
    dnnl_use_shift = 0x4,
    /// Applies ReLU to the result.
    dnnl_fuse_norm_relu = 0x8,
    /// Adds a second source, then applies ReLU.
    dnnl_fuse_norm_add_relu = 0x10,
    /// The mean is taken to be zero.
    dnnl_rms_norm = 0x20,
}

/// Bits that select the options of an RNN.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_rnn_flags_t {
    dnnl_rnn_flags_undef = 0x0,
    /// Weight gradients replace their buffers, instead of adding to them.
    dnnl_rnn_flags_diff_weights_overwrite = 0x1,
}

/// The order in which an RNN visits time steps, and how two orders are joined.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_rnn_direction_t {
    dnnl_rnn_direction_undef = 0,
    dnnl_unidirectional_left2right = 1,
    dnnl_unidirectional_right2left = 2,
    dnnl_bidirectional_concat = 3,
    dnnl_bidirectional_sum = 4,
}

/// Who supplies a primitive's temporary storage.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_scratchpad_mode_t {
    dnnl_scratchpad_mode_library = 0,
    /// Each execution passes `DNNL_ARG_SCRATCHPAD`.
    dnnl_scratchpad_mode_user = 1,
}

/// How a result is rounded to a narrower type.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_rounding_mode_t {
    dnnl_rounding_mode_environment = 0,
    /// Seeded by `DNNL_ARG_ATTR_ROUNDING_SEED`.
    dnnl_rounding_mode_stochastic = 1,
}

/// Where scales come from.
#[open_enum]
#[repr(C)]
#[derive(Clone, Copy, Debug, Hash)]
pub enum dnnl_quantization_mode_t {
    dnnl_quantization_mode_undef = 0,
    /// The caller supplies them.
    dnnl_quantization_mode_static_sazp = 1,
    /// The primitive computes them, as the OCP MX formats define.
    dnnl_quantization_mode_dynamic_mx = 2,
    /// The primitive computes them, from each group's largest magnitude.
    dnnl_quantization_mode_dynamic_fp = 3,
}
