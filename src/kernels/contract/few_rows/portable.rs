//! Few rows on any GPU.

use super::grid;
use crate::codegen::{Axis, Launch};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::contract::loaders::{self, Loader};
use crate::kernels::contract::{Contraction, part_counts};
use crate::kernels::space::{Runs, ceil_div};

/// Past this, arithmetic sets the pace, and tiles do it better.
pub const MOST_ROWS: i64 = 16;
/// The most sums that a work-item keeps. It may read twice as many values of a in a step.
const MOST_VALUES: i64 = 64;

/// Makes the product's stores and returns true, if the device has room for a work-group.
pub fn plan(planner: &mut Planner, product: &Contraction) -> Result<bool> {
    let device = planner.target.device;
    let [mut a, b] = Loader::both(product);
    let (lanes, is_open) = (b.widest_lanes(), product.is_open());
    let holds = |&rows: &i64| Axis::volume(&product.m) <= rows && !(is_open && rows == 1);
    let rows = [1, 4].into_iter().find(holds).unwrap_or(MOST_ROWS);
    if is_open && rows == MOST_ROWS && product.b.as_load().is_some() {
        return Ok(false);
    }
    a.along_k = true;
    // Such a product is a plain reduction of each column, which has a faster kernel.
    if rows == 1 && b.along_k && product.b.as_load().is_some() {
        return Ok(false);
    }
    let (item_n, item_k) = if b.along_k {
        (rows.clamp(2, 4), lanes.min(2 * MOST_VALUES / rows))
    } else {
        (lanes.min(MOST_VALUES / rows), 4)
    };
    let group_size = planner.group_size(128);
    let items_k = if b.along_k { group_size.min(32) } else { ceil_div(group_size, 8) };
    let items_n = group_size / items_k;
    let local_bytes = items_k * (items_n * item_n + 1) * product.sum_type.bits() / 8;
    if local_bytes as usize > planner.target.most_local_bytes() {
        return Ok(false);
    }

    let (columns, depths) =
        (Runs::new(&product.n, item_n, items_n), Runs::new(&product.k, item_k, items_k));
    let counts = [1, columns.count() / items_n, depths.count() / items_k];
    // A GPU needs several work-groups on each compute unit to keep memory busy.
    let wanted = 3 * device.compute_units as i64;
    let allowed = part_counts(counts[2]).filter(|&parts| product.allows_parts(parts, true));
    let grids = allowed.map(|parts| grid(product, counts, parts));
    let grid = grids.min_by_key(|grid| ((wanted - grid.tiles()).max(0), grid.tiles()));
    let Some(grid) = grid else { return Ok(false) };

    let moves_words = product.moves_words(planner.target);
    product.in_parts(planner, grid.part, |planner, product| {
        let mut source = planner.source();
        source.moves_words = moves_words;
        grid.declare(&mut source);
        source.define("sum_t", loaders::sum_type(product));
        for (name, value) in
            [("ROWS", rows), ("ITEM_N", item_n), ("ITEM_K", item_k), ("ITEMS_K", items_k)]
        {
            source.define(name, value);
        }
        a.define(&mut source, "A", grid.batch, [a.sides(1, rows), depths]);
        b.define(&mut source, "B", grid.batch, [columns, depths]);
        loaders::define_store(&mut source, product, &grid, [rows, items_n * item_n], 1);
        let text = include_str!("portable.cl");
        let launch = Launch { entry: "few_rows", text, groups: grid.tiles(), group_size };
        planner.launch(&format!("few_rows:portable{}", grid.suffix()), source, launch)
    })?;
    Ok(true)
}
