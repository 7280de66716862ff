//! The product on Hopper: `wgmma` fed by the copy engine.

mod boxes;
mod cost;
mod emit;

use boxes::{Blocks, TensorMap, can_span};

use super::operands::{self, is_along_k};
use super::pack::has_rows_along;
use super::{Contraction, Grid, part_counts};
use crate::codegen::{Axis, Element, Expr, Kind};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// The rows of one `wgmma`, and the 16-bit elements of one swizzle row.
const BLOCK: i64 = 64;
/// The most values of the epilogue that are kept in local memory for each column.
const MOST_COLUMN_VALUES: usize = 4;

/// How a work-group's warpgroups divide their work. See `hopper.cl`.
#[derive(Clone, Copy, Debug)]
struct Tile {
    consumers: i64,
    takes_turns: bool,
    own_blocks: i64,
    blocks_n: i64,
    block_n: i64,
}

/// A product as boxes, for one width of column block.
#[derive(Clone)]
struct Boxed {
    contraction: Contraction,
    m: Blocks,
    n: Blocks,
    k: Blocks,
    a: TensorMap,
    b: TensorMap,
    epilogue: Epilogue,
}

/// The parts of the stores that have a faster way than element by element.
#[derive(Clone, Default)]
struct Epilogue {
    dst: Option<TensorMap>,
    residual: Option<(Element, TensorMap)>,
    /// Values that are the same down a column, such as a bias.
    columns: Vec<Expr>,
    /// The instructions for each result, about.
    operations: f64,
}

/// Makes the product's stores and returns true, if its types and layouts allow.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<bool> {
    let prepared = match fp8_types(contraction).filter(|_| planner.may_shorten_sums) {
        Some(types) => operands::prepared_as(planner, contraction, types),
        None => operands::prepared(planner, contraction),
    };
    let Some(product) = prepared? else { return Ok(false) };
    let mut choices = Vec::new();
    for product in [product.clone(), product.transposed()] {
        let Some([m, k]) = row_and_step_blocks(&product) else { continue };
        for block_n in cost::BLOCK_WIDTHS {
            if let Some(boxed) = Boxed::new(planner, &product, [&m, &k], block_n) {
                choices.push(boxed);
            }
        }
    }
    let device = planner.target.device;
    let mut priced = Vec::new();
    for boxed in &choices {
        for tile in cost::tiles(boxed) {
            let price = |parts| (cost::cycles(boxed, tile, parts, device), (boxed, tile, parts));
            priced.extend(part_counts(boxed.k.count()).map(price));
        }
    }
    let Some((boxed, tile, parts)) = super::cheapest(priced) else { return Ok(false) };
    let grid = boxed.grid(tile, parts);
    let label = boxed.label(tile, parts);
    boxed.contraction.in_parts(planner, grid.part, |planner, contraction| {
        let epilogue = if parts > 1 { Epilogue::default() } else { boxed.epilogue.clone() };
        let boxed = Boxed { contraction: contraction.clone(), epilogue, ..boxed.clone() };
        emit::launch(planner, &boxed, tile, &grid, &label)
    })?;
    Ok(true)
}

/// The factors' types, if both are fp8. Its instructions keep only 14 bits of a sum.
fn fp8_types(product: &Contraction) -> Option<[DataType; 2]> {
    let types = [&product.a, &product.b].map(operands::data_type);
    types.iter().all(|it| matches!(it, DataType::F8E4m3 | DataType::F8E5m2)).then_some(types)
}

/// The boxes of a block of rows, and of a step along k.
fn row_and_step_blocks(product: &Contraction) -> Option<[Blocks; 2]> {
    let (a, b) = (product.a.as_load()?, product.b.as_load()?);
    let m = if is_along_k(&product.a, product) {
        let allows = |axis: Axis, size| size <= axis.extent && can_span(a, axis, size);
        Blocks::fewest(&product.m, BLOCK, &allows, |_| true)?
    } else {
        Blocks::along_last(&product.m, BLOCK)
    };
    if is_along_k(&product.a, product) || is_along_k(&product.b, product) {
        return Some([m, Blocks::along_last(&product.k, 128 * 8 / a.data_type.bits())]);
    }
    // Past the end of a window's axis a box would read real data, not zeros.
    let allows = |axis: Axis, size: i64| {
        let is_checked = [a, b].iter().any(|e| e.checks().any(|bound| bound.index.mentions(axis)));
        size.count_ones() == 1
            && [a, b].iter().all(|element| can_span(element, axis, size))
            && (!is_checked || axis.extent % size == 0)
    };
    Some([m, Blocks::fewest(&product.k, BLOCK, &allows, |k| k.volume() == BLOCK)?])
}

impl Boxed {
    fn new(
        planner: &Planner,
        product: &Contraction,
        [m, k]: [&Blocks; 2],
        block_n: i64,
    ) -> Option<Self> {
        let n = Blocks::along_last(&product.n, block_n);
        let cut: Vec<Axis> =
            k.spanned().filter(|(axis, size)| axis.extent % size != 0).map(|pair| pair.0).collect();
        let map = |factor: &Expr, side: &Blocks| {
            let (inner, outer) = if is_along_k(factor, product) { (k, side) } else { (side, k) };
            let is_swizzle_row = inner.volume() * operands::data_type(factor).bits() == 128 * 8;
            let spanned: Vec<_> = inner.spanned().chain(outer.spanned()).collect();
            TensorMap::new(factor.as_load().filter(|_| is_swizzle_row)?, &spanned, &cut)
        };
        let (a, b) = (map(&product.a, m)?, map(&product.b, &n)?);
        let epilogue = Epilogue::new(planner, product, m, &n);
        Some(Self { contraction: product.clone(), m: m.clone(), n, k: k.clone(), a, b, epilogue })
    }

    /// Such as `hopper:128x256/2`. `t` marks turns, and `x` a tile that lies across dst's rows.
    fn label(&self, tile: Tile, parts: i64) -> String {
        let turns = if tile.takes_turns { "t" } else { "" };
        let across = if self.is_stored_along_n() { "" } else { "x" };
        let parts = if parts > 1 { format!("/{parts}") } else { String::new() };
        format!("hopper:{}x{}{turns}{across}{parts}", tile.blocks_m() * BLOCK, tile.columns())
    }

    fn grid(&self, tile: Tile, parts: i64) -> Grid {
        let tiles =
            [ceil_div(self.m.count(), tile.blocks_m()), ceil_div(self.n.count(), tile.blocks_n)];
        Grid::new(&self.contraction, [tiles[0], tiles[1], self.k.count()], parts)
    }

    /// Whether each step is summed on its own, and then added to the sums in f32.
    fn sums_by_step(&self) -> bool {
        fp8_types(&self.contraction).is_some()
    }

    /// Whether results that are neighbours in a row are neighbours in memory.
    fn is_stored_along_n(&self) -> bool {
        let Contraction { stores, n, .. } = &self.contraction;
        space::stride(&stores[0].element, n[n.len() - 1]) == 1
    }

    /// The multiplications of a step, each of 32 bytes of k. Those past a short k are left out.
    fn slices(&self) -> i64 {
        match self.k.spanned().collect::<Vec<_>>()[..] {
            [(axis, size)] => ceil_div(4 * axis.extent, size).min(4),
            _ => 4,
        }
    }
}

impl Tile {
    fn blocks_m(self) -> i64 {
        self.own_blocks * if self.takes_turns { 1 } else { self.consumers }
    }

    fn columns(self) -> i64 {
        self.blocks_n * self.block_n
    }
}

impl Epilogue {
    fn new(planner: &Planner, product: &Contraction, m: &Blocks, n: &Blocks) -> Self {
        let dst = &product.stores[0].element;
        let spanned: Vec<_> = n.spanned().chain(m.spanned()).collect();
        let map = |element: &Element| {
            let is_whole = element.axes() == dst.axes() && element.checks().next().is_none();
            let (inner, size) = spanned[0];
            let is_swizzle_row = element.data_type.bits() == 16 && size == BLOCK;
            // The engine writes 16 bytes at a time, which must not reach past the end of a row.
            let fits = is_whole && is_swizzle_row && inner.extent % 8 == 0;
            let fits = fits && has_rows_along(element, inner, planner);
            TensorMap::new(fits.then_some(element)?, &spanned, &dst.axes())
        };
        let parts = Expr::parts(product.stores.iter().map(|store| &store.value));
        let residual =
            space::loads(&parts).into_iter().find_map(|load| map(&load).map(|map| (load, map)));

        let is_column_value = |part: &Expr| {
            !part.varies_along(&product.m)
                && space::within(part.axes(), &dst.axes())
                && part.kind() != Kind::Long
                && !space::loads(&Expr::parts([part])).is_empty()
        };
        let users = parts.iter().filter(|part| part.varies_along(&product.m));
        let operations = users.clone().map(cost::operations).sum();
        let mut columns = Vec::new();
        for value in users.flat_map(|user| user.node().children()).filter(is_column_value) {
            if !columns.contains(&value) && columns.len() < MOST_COLUMN_VALUES {
                columns.push(value);
            }
        }
        Self { dst: map(dst).filter(|_| product.stores.len() == 1), residual, columns, operations }
    }
}
