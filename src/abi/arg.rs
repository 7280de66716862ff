//! The ids by which an execution names its arguments.

use std::ffi::c_int;

pub const DNNL_ARG_UNDEF: c_int = 0;
pub const DNNL_ARG_SRC_0: c_int = 1;
pub const DNNL_ARG_SRC: c_int = DNNL_ARG_SRC_0;
pub const DNNL_ARG_SRC_LAYER: c_int = DNNL_ARG_SRC_0;
pub const DNNL_ARG_FROM: c_int = DNNL_ARG_SRC_0;
pub const DNNL_ARG_SRC_1: c_int = 2;
pub const DNNL_ARG_SRC_ITER: c_int = DNNL_ARG_SRC_1;
pub const DNNL_ARG_SRC_2: c_int = 3;
pub const DNNL_ARG_SRC_ITER_C: c_int = DNNL_ARG_SRC_2;
pub const DNNL_ARG_SRC_3: c_int = 4;
pub const DNNL_ARG_AUGRU_ATTENTION: c_int = DNNL_ARG_SRC_3;
pub const DNNL_ARG_DST_0: c_int = 17;
pub const DNNL_ARG_DST: c_int = DNNL_ARG_DST_0;
pub const DNNL_ARG_TO: c_int = DNNL_ARG_DST_0;
pub const DNNL_ARG_DST_LAYER: c_int = DNNL_ARG_DST_0;
pub const DNNL_ARG_DST_1: c_int = 18;
pub const DNNL_ARG_DST_ITER: c_int = DNNL_ARG_DST_1;
pub const DNNL_ARG_DST_2: c_int = 19;
pub const DNNL_ARG_DST_ITER_C: c_int = DNNL_ARG_DST_2;
pub const DNNL_ARG_WEIGHTS_0: c_int = 33;
pub const DNNL_ARG_WEIGHTS: c_int = DNNL_ARG_WEIGHTS_0;
pub const DNNL_ARG_WEIGHTS_LAYER: c_int = DNNL_ARG_WEIGHTS_0;
pub const DNNL_ARG_WEIGHTS_1: c_int = 34;
pub const DNNL_ARG_WEIGHTS_ITER: c_int = DNNL_ARG_WEIGHTS_1;
pub const DNNL_ARG_WEIGHTS_2: c_int = 35;
pub const DNNL_ARG_WEIGHTS_PEEPHOLE: c_int = DNNL_ARG_WEIGHTS_2;
pub const DNNL_ARG_WEIGHTS_3: c_int = 36;
pub const DNNL_ARG_WEIGHTS_PROJECTION: c_int = DNNL_ARG_WEIGHTS_3;
pub const DNNL_ARG_BIAS: c_int = 41;
/// The sums that a matmul can write beside its product.
pub const DNNL_ARG_REDUCE: c_int = 42;
pub const DNNL_ARG_MEAN: c_int = 49;
pub const DNNL_ARG_VARIANCE: c_int = 50;
pub const DNNL_ARG_SCALE: c_int = 51;
pub const DNNL_ARG_SHIFT: c_int = 52;
pub const DNNL_ARG_WORKSPACE: c_int = 64;
pub const DNNL_ARG_SCRATCHPAD: c_int = 80;
pub const DNNL_ARG_DIFF_SRC_0: c_int = 129;
pub const DNNL_ARG_DIFF_SRC: c_int = DNNL_ARG_DIFF_SRC_0;
pub const DNNL_ARG_DIFF_SRC_LAYER: c_int = DNNL_ARG_DIFF_SRC_0;
pub const DNNL_ARG_DIFF_SRC_1: c_int = 130;
pub const DNNL_ARG_DIFF_SRC_ITER: c_int = DNNL_ARG_DIFF_SRC_1;
pub const DNNL_ARG_DIFF_SRC_2: c_int = 131;
pub const DNNL_ARG_DIFF_SRC_ITER_C: c_int = DNNL_ARG_DIFF_SRC_2;
pub const DNNL_ARG_DIFF_SRC_3: c_int = 132;
pub const DNNL_ARG_DIFF_AUGRU_ATTENTION: c_int = DNNL_ARG_DIFF_SRC_3;
pub const DNNL_ARG_DIFF_DST_0: c_int = 145;
pub const DNNL_ARG_DIFF_DST: c_int = DNNL_ARG_DIFF_DST_0;
pub const DNNL_ARG_DIFF_DST_LAYER: c_int = DNNL_ARG_DIFF_DST_0;
pub const DNNL_ARG_DIFF_DST_1: c_int = 146;
pub const DNNL_ARG_DIFF_DST_ITER: c_int = DNNL_ARG_DIFF_DST_1;
pub const DNNL_ARG_DIFF_DST_2: c_int = 147;
pub const DNNL_ARG_DIFF_DST_ITER_C: c_int = DNNL_ARG_DIFF_DST_2;
pub const DNNL_ARG_DIFF_WEIGHTS_0: c_int = 161;
pub const DNNL_ARG_DIFF_WEIGHTS: c_int = DNNL_ARG_DIFF_WEIGHTS_0;
pub const DNNL_ARG_DIFF_WEIGHTS_LAYER: c_int = DNNL_ARG_DIFF_WEIGHTS_0;
pub const DNNL_ARG_DIFF_WEIGHTS_1: c_int = 162;
pub const DNNL_ARG_DIFF_WEIGHTS_ITER: c_int = DNNL_ARG_DIFF_WEIGHTS_1;
pub const DNNL_ARG_DIFF_WEIGHTS_2: c_int = 163;
pub const DNNL_ARG_DIFF_WEIGHTS_PEEPHOLE: c_int = DNNL_ARG_DIFF_WEIGHTS_2;
pub const DNNL_ARG_DIFF_WEIGHTS_3: c_int = 164;
pub const DNNL_ARG_DIFF_WEIGHTS_PROJECTION: c_int = DNNL_ARG_DIFF_WEIGHTS_3;
pub const DNNL_ARG_DIFF_BIAS: c_int = 169;
pub const DNNL_ARG_DIFF_SCALE: c_int = 255;
pub const DNNL_ARG_DIFF_SHIFT: c_int = 256;
/// A bound on the largest group of a grouped matmul. It is accepted, and not needed.
pub const DNNL_ARG_HINT_MAX_GROUP_SIZE: c_int = 384;
pub const DNNL_ARG_ATTR_DROPOUT_OFFSET: c_int = 507;
pub const DNNL_ARG_ATTR_ROUNDING_SEED: c_int = 508;
pub const DNNL_ARG_ATTR_DROPOUT_MASK: c_int = 509;
pub const DNNL_ARG_ATTR_DROPOUT_PROBABILITY: c_int = 510;
pub const DNNL_ARG_ATTR_DROPOUT_SEED: c_int = 511;
/// Or'ed with an argument's id: its sums over groups.
pub const DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS: c_int = 512;
pub const DNNL_ARG_ATTR_OUTPUT_SCALES: c_int = 513;
/// Plus `i`: source `i` of a concat or a sum.
pub const DNNL_ARG_MULTIPLE_SRC: c_int = 1024;
pub const DNNL_ARG_MULTIPLE_DST: c_int = 2048;
/// Or'ed with an argument's id: its scales.
pub const DNNL_ARG_ATTR_SCALES: c_int = 4096;
/// Or'ed with an argument's id: its zero points.
pub const DNNL_ARG_ATTR_ZERO_POINTS: c_int = 8192;
/// Or'ed with an argument's id: that argument of the depthwise post-op.
pub const DNNL_ARG_ATTR_POST_OP_DW: c_int = 16384;
pub const DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE: c_int = 32768;
