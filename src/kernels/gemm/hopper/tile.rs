//! The tiles that fit on a compute unit, and how each spends its registers and local memory.

use super::boxed::Boxed;
use super::cut::ROW_BITS;
use super::dequantizer::Tables;
use super::epilogue::Epilogue;
use crate::kernels::space::ceil_div;
use crate::kernels::tile::nvidia::wgmma::BLOCK;
use crate::kernels::tile::scheduler::Schedule;

/// Blocks of 64 suit any operand. The others, which even out the waves, must be K-major.
pub const BLOCK_WIDTHS: [i64; 13] = [BLOCK, 16, 32, 48, 80, 96, 112, 144, 160, 176, 208, 224, 240];

const BLOCK_BYTES: i64 = BLOCK * 128;
/// For each consumer's results on their way out.
const STAGING_BYTES: i64 = 2 * BLOCK_BYTES;
/// Of one `wgmma`.
const MAX_COLUMNS: i64 = 256;
const MAX_STAGES: i64 = 16;
/// What a consumer needs for its addresses and its epilogue.
const WORKING_REGISTERS: i64 = 32;
/// What memory can send in the time that a kernel takes to start.
const PREFETCHED_BYTES: i64 = 4 << 20;

/// How a work-group's warpgroups divide their work. See `layout.cl`.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub consumers: i64,
    pub is_pingpong: bool,
    pub own_blocks: i64,
    pub blocks_n: i64,
    pub block_n: i64,
}

impl Tile {
    pub fn all(boxed: &Boxed) -> impl Iterator<Item = Tile> + use<> {
        let block_n = boxed.n.volume();
        let strands = boxed.gemm.strands();
        let widths =
            (strands..=if block_n == BLOCK { 4 } else { strands }).step_by(strands as usize);
        let teams = [
            (2, false, 1),
            (2, false, 2),
            (3, false, 1),
            (2, true, 1),
            (2, true, 2),
            (1, false, 1),
        ];
        teams.into_iter().flat_map(move |(consumers, is_pingpong, own_blocks)| {
            let tile =
                move |blocks_n| Tile { consumers, is_pingpong, own_blocks, blocks_n, block_n };
            widths.clone().map(tile)
        })
    }

    /// For an open GEMM: the largest of the usual tiles that fits, and a small one.
    pub fn shared(boxed: &Boxed) -> Vec<Tile> {
        let tile = |consumers, blocks_n| Tile {
            consumers,
            is_pingpong: false,
            own_blocks: 1,
            blocks_n,
            block_n: BLOCK,
        };
        let large = [tile(2, 4), tile(2, 2)].into_iter().find(|tile| tile.fits(boxed));
        large.into_iter().chain([tile(1, 2)]).collect()
    }

    /// Segments of rows make do with a few tiles. Odd sizes even out the waves, but only the device
    /// knows how many tiles there are. A long segment would load too much for a tile of one wide
    /// block, and leave a lone consumer no time to store.
    pub fn suits(self, boxed: &Boxed) -> bool {
        let is_round = (self.blocks_m() * self.columns()).count_ones() == 1;
        // Where segments have a hundred rows or two, the next round tile leaves a long last wave.
        let is_between = [self.blocks_m(), self.columns()] == [2, 3 * BLOCK]
            && boxed.dequantizer.recipe.is_none();
        let is_flat = self.blocks_m() == 1 && self.columns() > 2 * BLOCK;
        let could_pingpong = self.consumers == 1 && boxed.dequantizer.recipe.is_none();
        !boxed.gemm.has_segments_of_rows()
            || (is_round || is_between) && !is_flat && !could_pingpong
    }

    pub fn fits(self, boxed: &Boxed) -> bool {
        let (epilogue, stages) = (&boxed.epilogue, self.stages(boxed));
        let waits_ahead = self.is_pingpong && epilogue.residual.is_some();
        // While one consumer waits for its K tile, another must be multiplying.
        let is_shared = self.blocks_m() > self.own_blocks;
        let holds_residual =
            epilogue.residual.is_none() || self.stage_rows(boxed) >= self.blocks_m() * BLOCK;
        self.spare_registers(boxed) >= 0
            && holds_residual
            && self.columns() <= MAX_COLUMNS
            && !(self.is_pingpong && boxed.dequantizer.recipe.is_some())
            && stages >= 3
            // A wgmma must fit in the 128 registers that four warpgroups start with.
            && (self.consumers < 3 || self.columns() <= 192)
            && (!boxed.waits_each_k_tile() || (is_shared && boxed.slide.is_none()))
            && !(waits_ahead && self.subtiles_n(boxed) >= stages)
    }

    pub fn blocks_m(self) -> i64 {
        self.own_blocks * if self.is_pingpong { 1 } else { self.consumers }
    }

    pub fn columns(self) -> i64 {
        self.blocks_n * self.block_n
    }

    /// The column blocks of one product. A twin has as many more.
    pub fn strand_blocks(self, boxed: &Boxed) -> i64 {
        self.blocks_n / boxed.gemm.strands()
    }

    pub fn tables(self, boxed: &Boxed) -> Tables {
        boxed.dequantizer.tables(&boxed.gemm, [self.blocks_m() * BLOCK, self.columns()])
    }

    /// Of 128 bytes.
    fn stage_rows(self, boxed: &Boxed) -> i64 {
        self.blocks_m() * boxed.box_rows() + self.columns() * boxed.taps.extent
    }

    /// Of a producer's work-item, and of a consumer's. The warpgroups share 512.
    pub fn registers(self) -> [i64; 2] {
        match self.consumers {
            3 => [56, 152],
            _ => [56, 224],
        }
    }

    /// Where A is converted: the slices of a step, and the steps in flight while the next is converted.
    pub fn steps(self, boxed: &Boxed) -> [i64; 2] {
        let slices = boxed.taps.extent * boxed.slices();
        match self.columns() {
            // Factors on both sides leave no registers for more.
            128.. if boxed.promotes() && self.tables(boxed).has_factors == [true; 2] => [1, 2],
            _ if !boxed.dequantizer.converts || boxed.promotes() || self.own_blocks > 1 => [2, 1],
            // Long steps wait less. But a K tile's last is still in flight when the next one's first
            // is converted, so those two cannot be one.
            ..=BLOCK if self.consumers < 3 => [slices / 2, 1],
            193.. => [1, 3],
            _ => [2, 1],
        }
    }

    fn spare_registers(self, boxed: &Boxed) -> i64 {
        let acc = (self.own_blocks + i64::from(boxed.promotes())) * self.columns() / 2;
        // A residual takes a subtile's worth, and a long epilogue about as many.
        let is_long = boxed.epilogue.residual.is_some() || boxed.operations() > 8.0;
        let epilogue = if is_long { 16 * self.own_blocks } else { 0 };
        let for_a = if boxed.has_a_in_registers() { 16 * self.own_blocks } else { 0 };
        // The next slices wait while sums are promoted.
        let ahead = if boxed.dequantizer.converts && boxed.promotes() { 8 } else { 0 };
        // The columns' factors are kept from one block to the next.
        let keeps_factors =
            self.own_blocks > 1 && boxed.promotes() && self.tables(boxed).has_factors[1];
        let factors = if keeps_factors { self.columns() / 4 } else { 0 };
        self.registers()[1] - WORKING_REGISTERS - epilogue.max(for_a + ahead) - acc - factors
    }

    pub fn stages(self, boxed: &Boxed) -> i64 {
        let staging_bytes = if boxed.epilogue.dst.is_some() { STAGING_BYTES } else { 0 };
        let column_bytes = 4 * boxed.column_values() * self.columns();
        let own_bytes = staging_bytes + column_bytes;
        let free = boxed.pool_bytes - self.consumers * own_bytes - self.tables(boxed).bytes;
        let stages = (free / (self.stage_rows(boxed) * 128)).min(MAX_STAGES);
        // Ping-pong consumers free stages out of order. A barrier's phase is one bit, so each
        // stage must then always be filled by the same one of the two warps that alternate.
        if self.is_pingpong { stages / 2 * 2 } else { stages }
    }

    pub fn schedule(self, boxed: &Boxed, splits: i64) -> Schedule {
        let counts = [
            ceil_div(boxed.m.count(), self.blocks_m()),
            ceil_div(boxed.blocks_n(), self.strand_blocks(boxed)),
            boxed.k.count(),
        ];
        let sizes = [self.blocks_m() * boxed.m.volume(), self.columns(), boxed.k.volume()];
        let schedule = boxed.gemm.schedule_of(sizes, counts, splits);
        // Short rows of tiles are walked whole, so that A comes and dst goes in memory's order.
        let has_larger_a = self.blocks_m() * boxed.box_rows() >= self.columns() * boxed.taps.extent;
        match schedule.tiles_n {
            1..=2 => Schedule { raster_m: 1, ..schedule },
            3..=4 if has_larger_a => Schedule { raster_m: 1, ..schedule },
            3..=24 => Schedule { raster_m: 4, ..schedule },
            _ => schedule,
        }
    }

    /// How many of a work-group's tiles load B. If all have the same, and fill the ring evenly,
    /// those after the first lap find it there.
    pub fn tiles_that_load_b(self, boxed: &Boxed, schedule: &Schedule, groups: i64) -> i64 {
        let is_same = schedule.split.extent * schedule.batch.extent == 1
            && schedule.raster_m == 1
            && boxed.gemm.segments.is_none()
            && groups % schedule.tiles_n == 0;
        let stages = self.stages(boxed);
        let stays = is_same && boxed.epilogue.residual.is_none() && stages % schedule.k_tiles == 0;
        if stays { stages / schedule.k_tiles } else { schedule.tiles() }
    }

    /// The first K tiles of B, which are asked of memory while the kernel starts. Work-groups that
    /// share their B would only fall out of step by it.
    pub fn prefetched_k_tiles(self, schedule: &Schedule, groups: i64) -> i64 {
        let bytes = groups * self.columns() * ROW_BITS / 8;
        if schedule.tiles_m == 1 { PREFETCHED_BYTES / bytes } else { 0 }
    }

    pub fn subtiles_n(self, boxed: &Boxed) -> i64 {
        let blocks = self.strand_blocks(boxed) * boxed.epilogue.outputs();
        blocks * ceil_div(self.block_n, boxed.epilogue.subtile_n)
    }

    /// A consumer's subtiles: how many there are, how many its buffers hold, and how many of the
    /// rest wait in registers.
    pub fn subtiles(self, boxed: &Boxed) -> [i64; 3] {
        let Epilogue { subtile_n, dst_bits, ref dst, .. } = boxed.epilogue;
        let count = self.own_blocks * self.subtiles_n(boxed);
        if dst.is_none() {
            return [count, 0, 0];
        }
        let buffers = STAGING_BYTES / (BLOCK * subtile_n * dst_bits / 8);
        // Pairs of rows are staged one by one, each at an address of its own.
        let addresses = if boxed.pairs_rows() { 24 } else { 8 };
        let room = (self.spare_registers(boxed) - addresses) / (subtile_n * dst_bits.max(16) / 64);
        let can_wait = !self.is_pingpong && !boxed.waits_each_k_tile();
        [count, buffers, if can_wait { room.min(count - buffers).clamp(0, buffers) } else { 0 }]
    }
}
