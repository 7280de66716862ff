//! The counts that `scheduler.cl` deals tiles by.

use super::segments::Segments;
use crate::codegen::{Axis, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::ceil_div;

/// The tiles along a segment that are in one raster group.
const SEGMENT_RASTER: i64 = 16;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub split: Axis,
    pub batch: Axis,
    pub tiles_m: i64,
    pub tiles_n: i64,
    pub k_tiles: i64,
    /// The rows of tiles in a raster group.
    pub raster_m: i64,
    /// Set for a grouped GEMM. The counts above are then those of one segment that has the total.
    pub segmented: Option<Segmented>,
}

/// One of a GEMM's three dims.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    M,
    N,
    K,
}

#[derive(Clone, Copy)]
pub struct Segmented {
    pub segments: Segments,
    pub side: Side,
    /// A tile's size along that side.
    pub tile: i64,
}

impl Schedule {
    /// With segments, the most that any offsets give.
    pub fn tiles(&self) -> i64 {
        match self.segmented.filter(|it| it.side != Side::K) {
            Some(it) => it.segments.max_tiles(it.tile) * self.tiles_across(it.side),
            None => self.split.extent * self.batch.extent * self.tiles_m * self.tiles_n,
        }
    }

    fn tiles_across(&self, side: Side) -> i64 {
        if side == Side::M { self.tiles_n } else { self.tiles_m }
    }

    /// The schedule whose cost stands for this one's: segments become equal batches.
    pub fn likely(&self) -> Self {
        let Some(Segmented { segments, side, tile }) = self.segmented else { return *self };
        let (tiles, whole) = (segments.likely_tiles(tile), Self { segmented: None, ..*self });
        let each = (tiles / segments.group.extent as f64).ceil() as i64;
        let batch = Axis::new((tiles / each as f64).ceil() as i64);
        match side {
            Side::M => Self { batch, tiles_m: each, ..whole },
            Side::N => Self { batch, tiles_n: each, ..whole },
            Side::K => Self { k_tiles: each, ..whole },
        }
    }

    pub fn split_k_tiles(&self) -> i64 {
        ceil_div(self.k_tiles, self.split.extent)
    }

    /// With segments, gives `source` their list. It must come before [`Schedule::declare`]. The
    /// work-groups of a `persistent` kernel make their own; any other gets a launch ahead of it.
    pub fn list_segments(
        &self,
        planner: &mut Planner,
        source: &mut Source,
        persistent: Option<i64>,
    ) -> Result<()> {
        let Some(Segmented { segments, side, tile }) = self.segmented else { return Ok(()) };
        let size = (side != Side::K).then_some(tile);
        let lists = match persistent {
            Some(groups) => segments.lists(planner, size, groups)?,
            None => segments.list(planner, size)?,
        };
        segments.declare(source, &lists, tile, size.is_some());
        source.variable("segment_begin", segments.begin);
        source.variable("segment_length", segments.length);
        source.number("segment_raster", SEGMENT_RASTER);
        source.divisor("splits", self.split.extent);
        source.divisor("tiles_across", self.tiles_across(side));
        source.divisor("segment_raster_tiles", SEGMENT_RASTER * self.tiles_across(side));
        Ok(())
    }

    /// How a candidate's name tells its splits.
    pub fn suffix(&self) -> String {
        if self.split.extent > 1 { format!("/{}", self.split.extent) } else { String::new() }
    }

    pub fn declare(&self, source: &mut Source) {
        source.include(include_str!("scheduler.cl"));
        source.define("SEGMENTED", self.segmented.map_or(0, |it| it.side as u8 + 1));
        let raster_m = self.raster_m.min(self.tiles_m);
        for (name, value) in [
            ("tiles", self.tiles()),
            ("tiles_m", self.tiles_m),
            ("tiles_n", self.tiles_n),
            ("k_tiles", self.k_tiles),
            ("split_k_tiles", self.split_k_tiles()),
        ] {
            source.number(name, value);
        }
        for (name, value) in [
            ("batches", self.batch.extent),
            ("matrix_tiles", self.tiles_m * self.tiles_n),
            ("raster_tiles", raster_m * self.tiles_n),
            ("raster_m", raster_m),
            ("last_raster_m", (self.tiles_m - 1) % raster_m + 1),
        ] {
            source.divisor(name, value);
        }
    }
}
