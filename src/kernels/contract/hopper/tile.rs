//! The tiles that fit on a compute unit, and how each spends its registers and local memory.

use super::epilogue::Epilogue;
use super::{BLOCK, Boxed};
use crate::kernels::space::ceil_div;

/// Blocks of 64 suit any operand. The others, which even out the waves, need rows along k.
pub const BLOCK_WIDTHS: [i64; 13] = [BLOCK, 16, 32, 48, 80, 96, 112, 144, 160, 176, 208, 224, 240];

/// What one work-group can declare, less what alignment takes. The driver reports far less.
const LOCAL_BYTES: i64 = 226 * 1024;
const BLOCK_BYTES: i64 = BLOCK * 128;
/// For each consumer's results on their way out.
const STAGING_BYTES: i64 = 2 * BLOCK_BYTES;
const MOST_STAGES: i64 = 16;
/// What a consumer needs for its addresses and its epilogue.
const WORKING_REGISTERS: i64 = 32;

/// How a work-group's warpgroups divide their work. See `hopper.cl`.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    pub consumers: i64,
    pub takes_turns: bool,
    pub own_blocks: i64,
    pub blocks_n: i64,
    pub block_n: i64,
}

impl Tile {
    pub fn all(boxed: &Boxed) -> impl Iterator<Item = Tile> + use<> {
        let block_n = boxed.n.volume();
        let widths = 1..=if block_n == BLOCK { 4 } else { 1 };
        let teams = [
            (2, false, 1),
            (2, false, 2),
            (3, false, 1),
            (2, true, 1),
            (2, true, 2),
            (1, false, 1),
        ];
        teams.into_iter().flat_map(move |(consumers, takes_turns, own_blocks)| {
            let tile =
                move |blocks_n| Tile { consumers, takes_turns, own_blocks, blocks_n, block_n };
            widths.clone().map(tile)
        })
    }

    /// For an open product: the largest of the usual tiles that fits, and a small one.
    pub fn shared(boxed: &Boxed) -> Vec<Tile> {
        let tile = |consumers, blocks_n| Tile {
            consumers,
            takes_turns: false,
            own_blocks: 1,
            blocks_n,
            block_n: BLOCK,
        };
        let large = [tile(2, 4), tile(2, 2)].into_iter().find(|tile| tile.fits(boxed));
        large.into_iter().chain([tile(1, 2)]).collect()
    }

    pub fn fits(self, boxed: &Boxed) -> bool {
        let (epilogue, stages) = (&boxed.epilogue, self.stages(boxed));
        let waits_ahead = self.takes_turns && epilogue.residual.is_some();
        // While one consumer waits for its step, another must be multiplying.
        let is_shared = self.blocks_m() > self.own_blocks;
        self.spare_registers(boxed) >= 0
            && stages >= 3
            // A wgmma must fit in the 128 registers that four warpgroups start with.
            && (self.consumers < 3 || self.columns() <= 192)
            && (!boxed.waits_each_step() || (is_shared && boxed.slide.is_none()))
            && !(waits_ahead && self.chunks_n(boxed) >= stages)
    }

    pub fn blocks_m(self) -> i64 {
        self.own_blocks * if self.takes_turns { 1 } else { self.consumers }
    }

    pub fn columns(self) -> i64 {
        self.blocks_n * self.block_n
    }

    /// Of a work-item that loads, and of one that multiplies. The warpgroups share 512.
    pub fn registers(self) -> [i64; 2] {
        match self.consumers {
            3 => [56, 152],
            _ => [56, 224],
        }
    }

    fn spare_registers(self, boxed: &Boxed) -> i64 {
        let sums = (self.own_blocks + i64::from(boxed.sums_by_step())) * self.columns() / 2;
        // A residual takes a chunk's worth, and a long epilogue about as many.
        let Epilogue { residual, operations, .. } = &boxed.epilogue;
        let epilogue =
            if residual.is_some() || *operations > 8.0 { 16 * self.own_blocks } else { 0 };
        let turned = if boxed.has_a_in_registers() { 16 * self.own_blocks } else { 0 };
        self.registers()[1] - WORKING_REGISTERS - epilogue.max(turned) - sums
    }

    pub fn stages(self, boxed: &Boxed) -> i64 {
        let epilogue = &boxed.epilogue;
        let staging_bytes = if epilogue.dst.is_some() { STAGING_BYTES } else { 0 };
        let column_bytes = 4 * epilogue.columns.len() as i64 * self.columns();
        let free = LOCAL_BYTES - self.consumers * (staging_bytes + column_bytes);
        let rows = self.blocks_m() * boxed.box_rows() + self.columns() * boxed.taps().extent;
        let stages = (free / (rows * 128)).min(MOST_STAGES);
        // Consumers that take turns free stages out of order. A barrier's phase is one bit, so each
        // stage must then always be filled by the same one of the two warps that alternate.
        if self.takes_turns { stages / 2 * 2 } else { stages }
    }

    pub fn chunks_n(self, boxed: &Boxed) -> i64 {
        self.blocks_n * ceil_div(self.block_n, boxed.epilogue.chunk_n)
    }

    /// A consumer's chunks: how many there are, how many its buffers hold, and how many of the
    /// rest wait in registers.
    pub fn chunks(self, boxed: &Boxed) -> [i64; 3] {
        let Epilogue { chunk_n, dst_bits, ref dst, .. } = boxed.epilogue;
        let count = self.own_blocks * self.chunks_n(boxed);
        if dst.is_none() {
            return [count, 0, 0];
        }
        let buffers = STAGING_BYTES / (BLOCK * chunk_n * dst_bits / 8);
        let room = (self.spare_registers(boxed) - 8) / (chunk_n * dst_bits.max(16) / 64);
        let can_wait = !self.takes_turns && !boxed.waits_each_step();
        [count, buffers, if can_wait { room.min(count - buffers).clamp(0, buffers) } else { 0 }]
    }
}
