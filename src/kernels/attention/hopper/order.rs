//! The order in which a persistent kernel takes tiles whose lengths differ, as under a causal mask.
//!
//! Dealing tiles back and forth evens out lengths that fall steadily. But raster groups of about as
//! many tiles as there are work-groups give the same ones all the longest. So each order is tried.

use crate::kernels::attention::tiles::{Order, Tiles};

/// What a tile takes beside its keys, in the difference between two neighbours' lengths.
const TILE_COST: f64 = 0.7;
/// Longer problems go on as they began.
const MAX_TRIED_TILES: i64 = 8 << 10;
/// How far a raster group may outgrow the cache, and what each doubling or halving costs.
const MAX_OVERGROWTH: i64 = 4;
const DOUBLING_COST: f64 = 0.02;
const HALVING_COST: f64 = 0.005;

pub fn evenest(tiles: &Tiles, groups: i64) -> Order {
    let (usual, batches) = (tiles.order(), tiles.schedule.tiles_m);
    if tiles.attention.key_range.is_none() || tiles.schedule.tiles() <= groups {
        return usual;
    }
    let cost = |order: &Order| {
        let doublings = (order.raster as f64 / usual.raster as f64).log2();
        let penalty = (DOUBLING_COST * doublings).max(-HALVING_COST * doublings);
        unevenness(*order, batches, tiles.schedule.tiles_n, groups) + penalty
    };
    let rasters = (1..=batches.min(MAX_OVERGROWTH * usual.raster)).filter(|it| batches % it == 0);
    let orders = rasters.flat_map(|raster| [true, false].map(|turns| Order { raster, turns }));
    let costed = orders.map(|order| (cost(&order), order));
    costed.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(usual, |best| best.1)
}

/// The busiest work-group's time over the mean. See `tile_at` and `zigzag_tile`.
fn unevenness(Order { raster, turns }: Order, batches: i64, row_tiles: i64, groups: i64) -> f64 {
    let mut totals = vec![0.0; groups as usize];
    for tile in 0..(batches * row_tiles).min(MAX_TRIED_TILES) {
        let (later_groups, n) =
            (batches / raster - 1 - tile / raster / row_tiles, tile / raster % row_tiles);
        let length = if turns && later_groups % 2 == 1 { n + 1 } else { row_tiles - n };
        let group = if tile / groups % 2 == 1 { groups - 1 - tile % groups } else { tile % groups };
        totals[group as usize] += length as f64 + TILE_COST;
    }
    totals.iter().copied().fold(0.0, f64::max) * groups as f64 / totals.iter().sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raster_groups_of_one_wave_are_uneven() {
        let of = |raster| unevenness(Order { raster, turns: true }, 16, 64, 132);
        assert!(of(2) > 1.7 && of(4) < 1.01, "{} and {}", of(2), of(4));
    }
}
