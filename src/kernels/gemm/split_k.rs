//! Split-K: slices of K are summed apart, and a second kernel adds them in order. So the bits are the
//! same on every run. `small_m/matrix.cl` can add its own.

use super::Gemm;
use crate::codegen::{Axis, Rewrite};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::cost::Cycles;
use crate::kernels::space::ceil_div;

/// More splits of an open GEMM would be added up by a kernel of another family.
const MAX_OPEN_SPLITS: i64 = 32;

/// The counts of splits that are worth offering. An open GEMM has only 1 unless it `may_split`.
pub fn counts(gemm: &Gemm, k_tiles: i64, may_split: bool) -> impl Iterator<Item = i64> + use<> {
    let max = match (gemm.is_open(), may_split) {
        // The second kernel would not know the rows' groups.
        _ if gemm.has_segments_of_rows() => 1,
        (false, _) => i64::MAX,
        (true, true) => MAX_OPEN_SPLITS,
        (true, false) => 1,
    };
    let counts =
        (1..=16).chain((5..=16).map(|count| 4 * count)).chain((5..=16).map(|count| 16 * count + 4));
    // No split may be empty.
    let is_full =
        move |splits| k_tiles >= 4 * splits && ceil_div(k_tiles, splits) * (splits - 1) < k_tiles;
    counts.filter(move |&splits| splits == 1 || splits <= max && is_full(splits))
}

/// For the second kernel.
pub fn cycles(outputs: f64, splits: i64, device: &Device) -> Cycles {
    if splits > 1 { device.pass_cycles(4.0 * outputs * splits as f64) } else { 0.0 }
}

/// For a model that also counts how long a kernel waits for its loads and stores.
pub fn cycles_with_latency(gemm: &Gemm, splits: i64, device: &Device) -> Cycles {
    let latency = if splits > 1 { 2.0 * device.architecture().load_latency_cycles } else { 0.0 };
    latency + cycles(gemm.outputs(), splits, device)
}

/// The axes of the splits' results in scratch, outermost first.
pub fn axes(gemm: &Gemm, split: Axis) -> Vec<Axis> {
    [&[split][..], &gemm.batch, &gemm.m, &gemm.n].concat()
}

/// Has `launch` compute the GEMM in as many splits as `split` has.
pub fn run(
    planner: &mut Planner,
    gemm: &Gemm,
    split: Axis,
    launch: impl FnOnce(&mut Planner, &Gemm) -> Result<()>,
) -> Result<()> {
    if split.extent == 1 && !split.is_open {
        return launch(planner, gemm);
    }
    let partial = planner.temporary(gemm.acc_type, &axes(gemm, split))?;
    launch(planner, &gemm.stored_in(&partial))?;
    let total = partial.load().sum(&[split]);
    planner.dispatch(Rewrite::default().replace(&gemm.acc, total).stores(&gemm.stores))
}
