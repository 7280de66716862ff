//! The counts that `scheduler.cl` deals tiles by.

use crate::codegen::{Axis, Source};
use crate::kernels::space::ceil_div;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub split: Axis,
    pub batch: Axis,
    pub tiles_m: i64,
    pub tiles_n: i64,
    pub k_tiles: i64,
    /// The rows of tiles in a raster group.
    pub raster_m: i64,
}

impl Schedule {
    pub fn tiles(&self) -> i64 {
        self.split.extent * self.batch.extent * self.tiles_m * self.tiles_n
    }

    pub fn split_k_tiles(&self) -> i64 {
        ceil_div(self.k_tiles, self.split.extent)
    }

    /// How a candidate's name tells its splits.
    pub fn suffix(&self) -> String {
        if self.split.extent > 1 { format!("/{}", self.split.extent) } else { String::new() }
    }

    pub fn declare(&self, source: &mut Source) {
        source.include(include_str!("scheduler.cl"));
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
