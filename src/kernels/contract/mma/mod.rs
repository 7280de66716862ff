//! The product on Ampere, Ada and Blackwell: `mma.sync` fed by `cp.async`.

pub mod cost;
pub mod stages;

use stages::{Line, chunk};

use super::operands::{self, data_type, is_along_k};
use super::{Contraction, Grid, part_counts};
use crate::codegen::{Axis, Expr, Launch, Rewrite, Source};
use crate::desc::DataType;
use crate::device::DRIVER_LOCAL_BYTES;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// The rows of one `mma.sync`.
const BAND: i64 = 16;

/// See `mma.cl`.
#[derive(Clone, Copy)]
struct Tile {
    m: i64,
    n: i64,
    warp_m: i64,
    warp_n: i64,
    step_bytes: i64,
    stages: i64,
}

impl Tile {
    fn warps(self) -> i64 {
        self.m / self.warp_m * (self.n / self.warp_n)
    }

    fn grid(self, product: &Contraction, parts: i64) -> Grid {
        let [m, n, k] = lines(product).map(Line::length);
        let steps = ceil_div(k, self.step(product));
        Grid::new(product, [ceil_div(m, self.m), ceil_div(n, self.n), steps], parts)
    }

    /// The terms of a step.
    fn step(self, product: &Contraction) -> i64 {
        8 * self.step_bytes / data_type(&product.a).bits()
    }
}

/// Makes the product's stores and returns true, if its types and layouts allow.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<bool> {
    let Some(mut product) = operands::prepared(planner, contraction)? else { return Ok(false) };
    let stride = |axes: &[Axis]| space::stride(&product.stores[0].element, axes[axes.len() - 1]);
    if stride(&product.m) < stride(&product.n) {
        product = product.transposed();
    }
    let (alike, mut priced) = (product.with_class_of_rows(), Vec::new());
    for tile in cost::tiles(&product) {
        let price =
            |parts| (cost::cycles(&alike, tile, parts, planner.target.device), (tile, parts));
        let counts = part_counts(tile.grid(&product, 1).steps);
        priced.extend(counts.filter(|&it| product.allows_parts(it, tile.m <= 64)).map(price));
    }
    let Some((tile, parts)) = super::cheapest(priced) else { return Ok(false) };
    let grid = tile.grid(&product, parts);
    product
        .in_parts(planner, grid.part, |planner, product| launch(planner, product, tile, &grid))?;
    Ok(true)
}

/// Along m, n and k. No chunk that is copied spans two rows of its tensor.
fn lines(product: &Contraction) -> [Line<'_>; 3] {
    let [a, b] = [&product.a, &product.b].map(|factor| is_along_k(factor, product));
    [(&product.m, !a), (&product.n, !b), (&product.k, a || b)].map(|(axes, has_rows)| Line {
        axes,
        granule: if has_rows { chunk(data_type(&product.a)) } else { 1 },
    })
}

fn launch(planner: &mut Planner, product: &Contraction, tile: Tile, grid: &Grid) -> Result<()> {
    let mut source = planner.source();
    let types = [&product.a, &product.b].map(data_type);
    grid.declare(&mut source);
    stages::declare_multiply(&mut source, types);
    for (name, value) in [
        ("TILE_M", tile.m),
        ("TILE_N", tile.n),
        ("WARP_M", tile.warp_m),
        ("WARP_N", tile.warp_n),
        ("STEP_BYTES", tile.step_bytes),
        ("STAGES", tile.stages),
        ("DRIVER_BYTES", DRIVER_LOCAL_BYTES as i64),
        ("IS_TF32", (types[0] == DataType::F32).into()),
    ] {
        source.define(name, value);
    }
    let [m, n, k] = lines(product);
    let depth = (k, (grid.steps + tile.stages) * tile.step(product));
    let mut define = |name: &str, factor: &Expr, side| {
        let along_k = is_along_k(factor, product);
        source.define(&format!("{name}_ALONG_K"), u8::from(along_k));
        stages::define_copy(
            &mut source,
            &format!("COPY_{name}"),
            factor.as_load().expect("a prepared factor is a load"),
            (&product.batch, grid.batch),
            if along_k { [side, depth] } else { [depth, side] },
        );
    };
    define("A", &product.a, (m, (grid.tiles_m + product.spare_tiles()) * tile.m));
    define("B", &product.b, (n, (grid.tiles_n + product.open_spare()) * tile.n));
    define_finish(&mut source, product, tile, grid);

    let label = format!("mma:{}x{}{}", tile.m, tile.n, grid.suffix());
    let (groups, group_size) = (grid.tiles(), 32 * tile.warps());
    let launch = Launch { entry: "mma", text: include_str!("mma.cl"), groups, group_size };
    planner.launch(&label, source, launch)
}

/// `FINISH`, which stores a run in each of a few rows of a band.
fn define_finish(source: &mut Source, product: &Contraction, tile: Tile, grid: &Grid) {
    let [m, n, _] = lines(product);
    let dst = &product.stores[0].element;
    let columns = (grid.tiles_n + product.open_spare()) * tile.n;
    let runs = |lanes: i64| [columns / lanes, lanes].map(Axis::new);
    let moves_as_words = |&lanes: &i64| {
        let [run, lane] = runs(lanes);
        let walked = n.walk(Rewrite::default(), run * lanes + lane).element(dst);
        walked.run_words(lane, source.target).is_some_and(|words| words <= 4)
    };
    let is_shared = |&lanes: &i64| !product.is_open() || lanes == space::widest_lanes(dst).min(8);
    let lanes = [8, 4, 2].into_iter().filter(is_shared).find(moves_as_words);
    let lanes = lanes.unwrap_or(space::lanes_without_words(dst, 8));
    let at_once = (BAND * tile.warp_n / lanes / 32).min(4);
    source.define("LANES", lanes);
    source.define("ROWS_AT_ONCE", at_once);

    let [run, lane] = runs(lanes);
    let rows = (grid.tiles_m + product.spare_tiles()) * tile.m;
    let [band, row] = [rows / BAND, BAND / at_once].map(Axis::new);
    let axes =
        [("part", grid.part), ("batch", grid.batch), ("band", band), ("row", row), ("run", run)];
    source.formula("FINISH", &axes, &["sums"], Some(lane), |formula| {
        let mut stores = Vec::new();
        for number in 0..at_once {
            let rewrite = Rewrite::default().walk(&product.batch, grid.batch);
            let rewrite = m.walk(rewrite, band * BAND + row + number * row.extent);
            let mut rewrite = n.walk(rewrite, run * lanes + lane);
            formula.bind(&rewrite.expr(&product.dot), format!("sums[{number}][lane]"));
            stores.extend(rewrite.stores(&product.stores));
        }
        formula.store(&stores);
    });
}
