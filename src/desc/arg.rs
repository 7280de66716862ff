//! The ids by which an execution names its arguments, and their names for sentences.

use crate::abi;

/// A `DNNL_ARG_*` value.
pub type ArgId = i32;

/// Declares the short constants. Where two share a value, sentences use the first.
macro_rules! ids {
    ($($short:ident = $c_name:ident,)+) => {
        $(pub const $short: ArgId = abi::$c_name;)+
        const NAMES: &[(ArgId, &str)] = &[$(($short, stringify!($c_name))),+];
    };
}

ids! {
    SRC = DNNL_ARG_SRC,
    SRC_1 = DNNL_ARG_SRC_1,
    SRC_2 = DNNL_ARG_SRC_2,
    DST = DNNL_ARG_DST,
    DST_1 = DNNL_ARG_DST_1,
    DST_2 = DNNL_ARG_DST_2,
    WEIGHTS = DNNL_ARG_WEIGHTS,
    BIAS = DNNL_ARG_BIAS,
    REDUCE = DNNL_ARG_REDUCE,
    MEAN = DNNL_ARG_MEAN,
    VARIANCE = DNNL_ARG_VARIANCE,
    SCALE = DNNL_ARG_SCALE,
    SHIFT = DNNL_ARG_SHIFT,
    WORKSPACE = DNNL_ARG_WORKSPACE,
    SCRATCHPAD = DNNL_ARG_SCRATCHPAD,
    DIFF_SRC = DNNL_ARG_DIFF_SRC,
    DIFF_SRC_1 = DNNL_ARG_DIFF_SRC_1,
    DIFF_DST = DNNL_ARG_DIFF_DST,
    DIFF_WEIGHTS = DNNL_ARG_DIFF_WEIGHTS,
    DIFF_BIAS = DNNL_ARG_DIFF_BIAS,
    DIFF_SCALE = DNNL_ARG_DIFF_SCALE,
    DIFF_SHIFT = DNNL_ARG_DIFF_SHIFT,
    SRC_LAYER = DNNL_ARG_SRC_LAYER,
    SRC_ITER = DNNL_ARG_SRC_ITER,
    SRC_ITER_C = DNNL_ARG_SRC_ITER_C,
    AUGRU_ATTENTION = DNNL_ARG_AUGRU_ATTENTION,
    DST_LAYER = DNNL_ARG_DST_LAYER,
    DST_ITER = DNNL_ARG_DST_ITER,
    DST_ITER_C = DNNL_ARG_DST_ITER_C,
    WEIGHTS_LAYER = DNNL_ARG_WEIGHTS_LAYER,
    WEIGHTS_ITER = DNNL_ARG_WEIGHTS_ITER,
    WEIGHTS_PEEPHOLE = DNNL_ARG_WEIGHTS_PEEPHOLE,
    WEIGHTS_PROJECTION = DNNL_ARG_WEIGHTS_PROJECTION,
    DIFF_SRC_LAYER = DNNL_ARG_DIFF_SRC_LAYER,
    DIFF_SRC_ITER = DNNL_ARG_DIFF_SRC_ITER,
    DIFF_SRC_ITER_C = DNNL_ARG_DIFF_SRC_ITER_C,
    DIFF_AUGRU_ATTENTION = DNNL_ARG_DIFF_AUGRU_ATTENTION,
    DIFF_DST_LAYER = DNNL_ARG_DIFF_DST_LAYER,
    DIFF_DST_ITER = DNNL_ARG_DIFF_DST_ITER,
    DIFF_DST_ITER_C = DNNL_ARG_DIFF_DST_ITER_C,
    DIFF_WEIGHTS_LAYER = DNNL_ARG_DIFF_WEIGHTS_LAYER,
    DIFF_WEIGHTS_ITER = DNNL_ARG_DIFF_WEIGHTS_ITER,
    DIFF_WEIGHTS_PEEPHOLE = DNNL_ARG_DIFF_WEIGHTS_PEEPHOLE,
    DIFF_WEIGHTS_PROJECTION = DNNL_ARG_DIFF_WEIGHTS_PROJECTION,
    SRC_0 = DNNL_ARG_SRC_0,
    FROM = DNNL_ARG_FROM,
    TO = DNNL_ARG_TO,
    DIFF_SRC_0 = DNNL_ARG_DIFF_SRC_0,
    DROPOUT_OFFSET = DNNL_ARG_ATTR_DROPOUT_OFFSET,
    ROUNDING_SEED = DNNL_ARG_ATTR_ROUNDING_SEED,
    DROPOUT_MASK = DNNL_ARG_ATTR_DROPOUT_MASK,
    DROPOUT_PROBABILITY = DNNL_ARG_ATTR_DROPOUT_PROBABILITY,
    DROPOUT_SEED = DNNL_ARG_ATTR_DROPOUT_SEED,
    MULTIPLE_SRC = DNNL_ARG_MULTIPLE_SRC,
    MULTIPLE_DST = DNNL_ARG_MULTIPLE_DST,
    PRECOMPUTED_REDUCTIONS = DNNL_ARG_ATTR_PRECOMPUTED_REDUCTIONS,
    SCALES = DNNL_ARG_ATTR_SCALES,
    ZERO_POINTS = DNNL_ARG_ATTR_ZERO_POINTS,
    POST_OP_DW = DNNL_ARG_ATTR_POST_OP_DW,
}

const POST_OP_BASE: ArgId = abi::DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE;

/// The bits of post-op `index`, to be or'ed with its argument: `post_op(0) | SRC_1`.
pub const fn post_op(index: usize) -> ArgId {
    POST_OP_BASE * (index as ArgId + 1)
}

/// Source `index` of a concat or a sum.
pub const fn multiple_src(index: usize) -> ArgId {
    MULTIPLE_SRC + index as ArgId
}

pub const fn scales(of: ArgId) -> ArgId {
    SCALES | of
}

pub const fn zero_points(of: ArgId) -> ArgId {
    ZERO_POINTS | of
}

pub const fn precomputed_reductions(of: ArgId) -> ArgId {
    PRECOMPUTED_REDUCTIONS | of
}

/// The id as a C caller writes it: `DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC`.
pub fn name(id: ArgId) -> String {
    if let Some((_, name)) = NAMES.iter().find(|(known, _)| *known == id) {
        return (*name).into();
    }
    let flagged = |flag: ArgId| format!("{} | {}", name(flag), name(id - flag));
    match id {
        POST_OP_BASE.. => {
            let (index, operand) = (id / POST_OP_BASE - 1, name(id % POST_OP_BASE));
            format!("DNNL_ARG_ATTR_MULTIPLE_POST_OP({index}) | {operand}")
        }
        POST_OP_DW.. => flagged(POST_OP_DW),
        ZERO_POINTS.. => flagged(ZERO_POINTS),
        SCALES.. => flagged(SCALES),
        MULTIPLE_SRC.. => format!("DNNL_ARG_MULTIPLE_SRC + {}", id - MULTIPLE_SRC),
        PRECOMPUTED_REDUCTIONS.. => flagged(PRECOMPUTED_REDUCTIONS),
        _ => format!("argument {id}"),
    }
}
