//! Small-M GEMM on any GPU.

use super::shape::{oriented, schedule};
use crate::codegen::Launch;
use crate::device::{Device, MatrixUnit, Tier};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::cost::{Cycles, overlapped};
use crate::kernels::gemm::loaders::{self, Loader, OPERANDS};
use crate::kernels::gemm::operands::{self, pack};
use crate::kernels::gemm::traffic::Traffic;
use crate::kernels::gemm::{Gemm, split_k};
use crate::kernels::space::{Vectors, ceil_div};
use crate::kernels::tile::scheduler::Schedule;

/// Past this, arithmetic sets the pace, and tiles do it better.
const MAX_M: i64 = 16;
/// The most accumulators that a work-item keeps. It may read twice as many values of A at a time.
const MAX_VALUES: i64 = 64;
/// In multiply-adds: one with its read of A, and loading and dequantizing a weight.
const MULTIPLY_ADD_COST: f64 = 2.0;
const WEIGHT_COST: f64 = 12.0;

struct Streamed {
    gemm: Gemm,
    tile_m: i64,
    /// Along N and along K: the values of a work-item, and the work-items of a work-group.
    item: [i64; 2],
    items: [i64; 2],
    schedule: Schedule,
}

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, planner) = (candidates.target(), candidates.planner());
    decline_unless!(target.device.is_gpu, "the device is not a GPU");
    let gemm = oriented(gemm)?;
    let ([m, n, k], [_, b], is_open) = (gemm.dims(), Loader::both(&gemm), gemm.is_open());
    decline_unless!(m <= MAX_M, "the short side is {m}, and it takes {MAX_M} at most");
    let types = pack::operand_types(&gemm, planner.precision);
    // Other units compete by their cost.
    let suits_unit = target.matrix_unit(Tier::Mma).is_some_and(MatrixUnit::copies_asynchronously)
        && m > 1
        && operands::check_shape(&gemm).is_ok()
        && types.is_ok_and(|[_, b]| b == operands::data_type(&gemm.b));
    decline_unless!(!suits_unit, "a matrix unit can read these weights as they are stored");
    let tile_m =
        [1, 4].into_iter().find(|&rows| m <= rows && !(is_open && rows == 1)).unwrap_or(MAX_M);
    let is_plain = gemm.b.as_load().is_some();
    decline_unless!(
        !(is_plain && is_open && tile_m == MAX_M),
        "with run-time dims, it takes a short side of 4 at most"
    );
    decline_unless!(
        !(is_plain && tile_m == 1 && b.is_k_major),
        "a GEMV with K innermost is faster as a reduction"
    );

    let (width, group_size) = (b.full_width(), planner.group_size(128));
    let max_n = target.device.scaled_to_registers(MAX_VALUES) / tile_m;
    let (mut item, items_k) = match b.is_k_major {
        true => ([tile_m.clamp(2, 4).min(max_n), width.min(2 * max_n)], group_size.min(32)),
        false => ([width.min(max_n), 4], ceil_div(group_size, 8)),
    };
    // Intel's compiler loads all rows of A before it multiplies any.
    let max_values = target.device.max_values(group_size);
    while target.device.is_intel() && item[1] > 1 && values(&gemm, tile_m, item) > max_values {
        item[1] /= 2;
    }
    let items = [group_size / items_k, items_k];
    let local_bytes = items_k * (items[0] * item[0] + 1) * gemm.acc_type.bits() / 8;
    decline_unless!(
        local_bytes <= target.max_local_bytes(),
        "it needs {local_bytes} bytes of local memory"
    );

    let counts = [1, ceil_div(n, item[0] * items[0]), ceil_div(k, item[1] * items[1])];
    // A GPU needs several work-groups on each compute unit to keep memory busy.
    let wanted = 3 * target.device.compute_units as i64;
    let schedules =
        split_k::counts(&gemm, counts[2], true).map(|splits| schedule(&gemm, counts, splits));
    let schedule = schedules.min_by_key(|it| ((wanted - it.tiles()).max(0), it.tiles()));
    let schedule = schedule.expect("K can be left whole");
    let streamed = Streamed { gemm, tile_m, item, items, schedule };
    candidates.offer(&planner, streamed.cycles(target.device), streamed);
    Ok(())
}

/// The words of a work-item's accumulators, and of one step's operands.
fn values(gemm: &Gemm, tile_m: i64, [item_n, item_k]: [i64; 2]) -> i64 {
    let a_bits = operands::stored(&gemm.a).map_or(32, |element| element.data_type.bits());
    ((tile_m + item_k) * item_n * gemm.acc_type.bits() + tile_m * item_k * a_bits) / 32
}

impl Streamed {
    fn cycles(&self, device: &Device) -> Cycles {
        let Self { gemm, schedule, .. } = self;
        let moving = Traffic::of(gemm).cycles(gemm.dst_bits(), device);
        let [_, n, k] = gemm.dims().map(|dim| dim as f64);
        let work = schedule.batch.extent as f64
            * n
            * k
            * (MULTIPLY_ADD_COST * self.tile_m as f64 + WEIGHT_COST);
        let start = 3.0 * device.architecture().load_latency_cycles;
        let adding = split_k::cycles(gemm.outputs(), schedule.split.extent, device);
        start + overlapped(moving, device.arithmetic_cycles(work), 0.2) + adding
    }

    fn launch(&self, planner: &mut Planner, gemm: &Gemm) -> Result<()> {
        let (mut source, &Self { tile_m, item, items, ref schedule, .. }) =
            (planner.source(), self);
        source.moves_words = loaders::moves_words(&self.gemm, planner.target);
        let [mut a, b] = Loader::both(gemm);
        a.is_k_major = true;
        loaders::declare(&mut source, schedule, [a.is_k_major, b.is_k_major]);
        source.values = values(gemm, tile_m, item);
        source.typedef("acc_t", loaders::acc_type(gemm));
        source.constants([
            ("TILE_M", tile_m),
            ("ITEM_N", item[0]),
            ("ITEM_K", item[1]),
            ("ITEMS_K", items[1]),
        ]);
        let (columns, depths) =
            (Vectors::new(&gemm.n, item[0], items[0]), Vectors::new(&gemm.k, item[1], items[1]));
        a.define(&mut source, OPERANDS[0], schedule.batch, [a.sides(1, tile_m), depths]);
        b.define(&mut source, OPERANDS[1], schedule.batch, [columns, depths]);
        loaders::define_store(&mut source, gemm, schedule, [tile_m, items[0] * item[0]], 1);
        let (text, groups, group_size) =
            (include_str!("portable.cl"), schedule.tiles(), items[0] * items[1]);
        planner.launch(source, Launch { entry: "small_m_portable", text, groups, group_size })
    }
}

impl Candidate for Streamed {
    fn name(&self) -> String {
        format!("small_m:portable{}", self.schedule.suffix())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        split_k::run(planner, &self.gemm, self.schedule.split, |planner, gemm| {
            self.launch(planner, gemm)
        })
    }
}
