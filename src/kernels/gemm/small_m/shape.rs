//! What makes a GEMM one of small M.

use crate::codegen::Axis;
use crate::error::Result;
use crate::kernels::candidates::decline_unless;
use crate::kernels::gemm::{Gemm, quantized};
use crate::kernels::tile::scheduler::{Schedule, Side};

/// A smaller matrix would leave most of a work-group idle.
const MIN_N: i64 = 16;
pub const MIN_K: i64 = 256;
/// The rows that count as few, beside narrow weights.
pub const MAX_QUANTIZED_M: i64 = 64;

/// The GEMM with its large matrix as B. It declines if there is none.
pub fn oriented(gemm: &Gemm) -> Result<Gemm> {
    decline_unless!(gemm.segments.is_none(), "the matmul is grouped");
    let gemm = gemm.simplified();
    let is_tall = Axis::volume(&gemm.m) > Axis::volume(&gemm.n) && !gemm.is_open();
    let gemm = if is_tall { gemm.transposed() } else { gemm };
    let [m, n, k] = gemm.dims();
    // A reason cannot name M or N, which may have changed places.
    let is_wide = n >= MIN_N.max(2 * m);
    decline_unless!(
        is_wide,
        "it is for a few rows by a large matrix, and dst's sides are {m} and {n}"
    );
    decline_unless!(k >= MIN_K, "K is {k}, and it needs at least {MIN_K}");
    decline_unless!(gemm.k.len() == 1, "K runs over a window");
    Ok(gemm)
}

/// The GEMM with its weights as B, if it is one of matrices with many or grouped rows, and they are narrow.
pub fn with_weights_as_b(gemm: &Gemm) -> Option<Gemm> {
    let gemm = quantized::with_weights_as_a(gemm)?.transposed();
    let [m, _, k] = gemm.dims();
    let has_any_m = gemm.segmented_side().map_or(m > MAX_QUANTIZED_M, |side| side == Side::M);
    (has_any_m && k >= MIN_K).then_some(gemm)
}

/// An open GEMM's results always go through scratch, so that one kernel serves any count of splits.
pub fn schedule(gemm: &Gemm, counts: [i64; 3], splits: i64) -> Schedule {
    Schedule { split: Axis::open_if(gemm.is_open(), splits), ..gemm.schedule(counts, splits) }
}
