//! The product on a CPU: tiles in its caches, and vectors in its registers.

use super::loaders::{self, Loader};
use super::{Contraction, Grid, operands, part_counts};
use crate::codegen::{Axis, Launch};
use crate::device::Tier;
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

/// In multiply-adds: to move a value within a vector, and alone.
const COPYING: i64 = 16;
const TRANSPOSING: i64 = 80;

/// Makes the product's stores.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<()> {
    // No CPU is of this tier. Tests have one pose so, to run the packing for tensor cores.
    let packs = planner.target.tier == Tier::Mma && !contraction.m.is_empty();
    let packed = if packs { operands::prepared(planner, contraction)? } else { None };
    let product = packed.as_ref().unwrap_or(contraction).simplified();
    let products = [product.clone(), product.transposed()];
    let cores = planner.target.device.compute_units as i64;
    let priced = products.iter().flat_map(|product| {
        choices(product, cores).into_iter().map(move |(price, choice)| (price, (product, choice)))
    });
    let (product, (grid, tile)) =
        super::cheapest(priced.collect()).expect("a product can be left in one part");
    product.in_parts(planner, grid.part, |planner, product| launch(planner, product, tile, &grid))
}

/// Each tile and its grid, with their price in multiply-adds of one core.
fn choices(product: &Contraction, cores: i64) -> Vec<(f64, (Grid, [i64; 2]))> {
    let [m, n, k] = [&product.m, &product.n, &product.k].map(|axes| Axis::volume(axes));
    let moving = |is_transposed| if is_transposed { TRANSPOSING } else { COPYING };
    let loading_b = moving(Loader::both(product)[1].along_k);
    let dst = &product.stores[0].element;
    let storing = 2 * moving(product.n.last().is_none_or(|&n| space::stride(dst, n) != 1));
    let sides = |granule: i64, most: i64| (1..=most / granule).map(move |count| count * granule);
    let mut priced = Vec::new();
    for tile_m in sides(GRANULES[0], MOST_M) {
        for tile_n in sides(GRANULES[1], MOST_N) {
            let counts = [ceil_div(m, tile_m), ceil_div(n, tile_n), ceil_div(k, TILE_K)];
            let rows = tile_m.min(ceil_div(m, BLOCK_M) * BLOCK_M);
            let columns = tile_n.min(ceil_div(n, GRANULES[1]) * GRANULES[1]);
            let step = TILE_K.min(k) * (rows * columns + COPYING * rows + loading_b * columns);
            for parts in part_counts(counts[2])
                .filter(|&parts| parts <= cores && product.allows_parts(parts, true))
            {
                let grid = Grid::new(product, counts, parts);
                let tile = grid.part_steps as f64 * step as f64 + (storing * rows * columns) as f64;
                let adding = if parts > 1 { 1e6 + 128.0 * m as f64 * n as f64 } else { 0.0 };
                let price = ceil_div(grid.tiles(), cores) as f64 * tile + adding;
                priced.push((price, (grid, [tile_m, tile_n])));
            }
        }
    }
    priced
}

fn launch(planner: &mut Planner, product: &Contraction, tile: [i64; 2], grid: &Grid) -> Result<()> {
    let (mut source, target) = (planner.source(), planner.target);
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
    let most = match product.is_open() {
        true if product.moves_words(target) => 4,
        true => 1,
        false => (2 * width).min(16),
    };
    for (loader, (name, size)) in Loader::both(product).iter().zip(["A", "B"].iter().zip(tile)) {
        let lanes = loader.lanes(most, target);
        let (side_lanes, k_lanes) = if loader.along_k { (1, lanes) } else { (lanes, 1) };
        let sides = loader.sides(side_lanes, size);
        loader.define(&mut source, name, grid.batch, [sides, Runs::new(&product.k, k_lanes, 1)]);
        source.define(&format!("{name}_LANES"), lanes);
    }
    let most = if product.is_open() { most } else { 8 };
    let lanes = space::store_lanes(&product.stores[0].element, &product.n, most, target);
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
