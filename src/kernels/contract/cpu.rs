//! The product on a CPU: tiles in its caches, and vectors in its registers.

use super::loaders::{self, Loader};
use super::{Contraction, Grid, part_counts};
use crate::codegen::{Axis, Launch, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, Runs, ceil_div};

/// The largest tile. With a step's operands, it takes a third of a megabyte.
const MOST_M: i64 = 192;
const MOST_N: i64 = 256;
const TILE_K: i64 = 128;
const BLOCK_M: i64 = 6;
/// Tiles start on whole blocks, and on whole runs of any length.
const GRANULES: [i64; 2] = [48, 32];

/// Makes the product's stores.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<()> {
    let product = contraction.simplified();
    let [m, n, k] = [&product.m, &product.n, &product.k].map(|axes| Axis::volume(axes));
    let cores = planner.target.device.compute_units as i64;
    let sides = |granule: i64, most: i64| (1..=most / granule).map(move |count| count * granule);
    let mut priced = Vec::new();
    for tile_m in sides(GRANULES[0], MOST_M) {
        for tile_n in sides(GRANULES[1], MOST_N) {
            let counts = [ceil_div(m, tile_m), ceil_div(n, tile_n), ceil_div(k, TILE_K)];
            for parts in part_counts(counts[2]).filter(|&parts| parts <= cores) {
                let grid = Grid::new(&product, counts, parts);
                // In multiply-adds, of which a core makes dozens while it copies one value.
                let (rows, columns) = (tile_m.min(m), tile_n.min(n));
                let step = TILE_K * (rows * columns + 32 * (rows + columns));
                let tile = grid.part_steps as f64 * step as f64 + (64 * rows * columns) as f64;
                let adding = if parts > 1 { 1e6 + 128.0 * (m * n) as f64 } else { 0.0 };
                let price = ceil_div(grid.tiles(), cores) as f64 * tile + adding;
                priced.push((price, (grid, [tile_m, tile_n])));
            }
        }
    }
    let (grid, tile) = super::cheapest(priced).expect("a product can be left in one part");
    product.in_parts(planner, grid.part, |planner, product| launch(planner, product, tile, &grid))
}

fn launch(planner: &mut Planner, product: &Contraction, tile: [i64; 2], grid: &Grid) -> Result<()> {
    let (mut source, target) = (Source::new(planner.target), planner.target);
    grid.declare(&mut source);
    let sum = loaders::sum_type(product);
    let width = (8 * target.device.vector_bytes as i64 / product.sum_type.bits()).clamp(2, 16);
    source.define("sum_t", sum);
    source.define("vector_t", format!("{sum}{width}"));
    for (name, axes) in [("M", &product.m), ("N", &product.n), ("K", &product.k)] {
        source.number(name, Axis::volume(axes));
    }
    source.number("TILE_M", tile[0]);
    source.number("TILE_N", tile[1]);
    for (loader, (name, size)) in Loader::both(product).iter().zip(["A", "B"].iter().zip(tile)) {
        let lanes = loader.lanes((2 * width).min(16), target);
        let (side_lanes, k_lanes) = if loader.along_k { (1, lanes) } else { (lanes, 1) };
        let sides = loader.sides(side_lanes, size);
        loader.define(&mut source, name, grid.batch, [sides, Runs::new(&product.k, k_lanes, 1)]);
        source.define(&format!("{name}_LANES"), lanes);
    }
    let lanes = space::lanes(&product.stores[0].element, &product.n, 8, target);
    loaders::define_store(&mut source, product, grid, tile, lanes);
    for (name, value) in [
        ("MOST_M", MOST_M),
        ("MOST_N", MOST_N),
        ("TILE_K", TILE_K),
        ("BLOCK_M", BLOCK_M),
        ("WIDTH", width),
        ("DST_LANES", lanes),
    ] {
        source.define(name, value);
    }
    let launch =
        Launch { entry: "cpu", text: include_str!("cpu.cl"), groups: grid.tiles(), group_size: 1 };
    planner.launch(&format!("tiled:cpu{}", grid.suffix()), source, launch)
}
