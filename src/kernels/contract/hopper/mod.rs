//! The product on Hopper: `wgmma` fed by the copy engine.

mod boxes;
mod cost;
mod emit;
mod epilogue;
mod tile;

use boxes::{Blocks, TensorMap, can_span};
use epilogue::Epilogue;
use tile::{BLOCK_WIDTHS, Tile};

use super::operands::{self, is_along_k};
use super::{Contraction, Grid, pack, part_counts};
use crate::codegen::{Axis, Expr, Rewrite, View};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};
use crate::plan::Slot;

/// The rows of one `wgmma`, and the 16-bit elements of one swizzle row.
const BLOCK: i64 = 64;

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

/// Makes the product's stores and returns true, if its types and layouts allow.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<bool> {
    let prepared = match fp8_types(contraction).filter(|_| planner.may_shorten_sums) {
        Some(types) => operands::prepared_as(planner, contraction, types),
        None => operands::prepared(planner, contraction),
    };
    let Some(product) = prepared? else { return Ok(false) };
    let Some(direct) = Choice::best(planner, &product) else { return Ok(false) };
    let is_scattered = direct.boxed.epilogue.dst.is_none();
    if is_scattered
        && planner.attempt(|planner| through_scratch(planner, &product, direct.cycles))?
    {
        return Ok(true);
    }
    direct.launch(planner).map(|()| true)
}

/// Stores the product in rows that the copy engine can write, and then moves it into place.
/// Returns false unless that takes fewer than `most_cycles`.
fn through_scratch(planner: &mut Planner, product: &Contraction, most_cycles: f64) -> Result<bool> {
    let [store] = &product.stores[..] else { return Ok(false) };
    // A convolution's channels make the rows.
    let product = if product.n.len() > 1 { product.clone().transposed() } else { product.clone() };
    // An epilogue that reads tensors of dst's shape is better made along with the move.
    let loads = space::loads(&Expr::parts([&store.value]));
    let (part, data_type) = match loads.iter().any(|load| load.axes() == store.element.axes()) {
        true => (&product.dot, product.sum_type),
        false => (&store.value, store.element.data_type),
    };
    let axes = [&product.batch[..], &product.m, &product.n].concat();
    let place = pack::rows_over(planner, data_type, &axes)?;
    let first = Contraction { stores: vec![place.store(part)], ..product.clone() }.simplified();
    let bits =
        Axis::volume(&axes) as f64 * (data_type.bits() + store.element.data_type.bits()) as f64;
    let is_quicker = |choice: &Choice| choice.cycles + cost::pass_cycles(bits / 8.0) < most_cycles;
    let Some(choice) = Choice::best(planner, &first).filter(is_quicker) else { return Ok(false) };
    choice.launch(planner)?;
    planner.dispatch(Rewrite::default().replace(part, place.load()).stores(&product.stores))?;
    Ok(true)
}

struct Choice {
    cycles: f64,
    boxed: Boxed,
    tile: Tile,
    parts: i64,
}

impl Choice {
    fn best(planner: &Planner, product: &Contraction) -> Option<Self> {
        let mut boxings = Vec::new();
        for product in [product.clone(), product.clone().transposed()] {
            let Some([m, k]) = row_and_step_blocks(&product) else { continue };
            for whole in
                BLOCK_WIDTHS.iter().flat_map(|&n| Boxed::new(planner, &product, [&m, &k], n))
            {
                boxings.push((whole.storing(planner, stand_in_for_parts(&product)), whole));
            }
            if cost::class_of_rows(&product).is_some() && !boxings.is_empty() {
                break;
            }
        }
        let mut priced = Vec::new();
        for (in_parts, whole) in &boxings {
            // Parts that lie across dst's rows are slow to add up, unless dst is small beside them.
            let can_split = |&parts: &i64| parts == 1 || whole.is_stored_along_n() || parts > 32;
            for parts in part_counts(whole.k.count()).filter(can_split) {
                let boxed = if parts > 1 { in_parts } else { whole };
                for tile in Tile::all(boxed) {
                    let cycles = cost::cycles(boxed, tile, parts, planner.target.device);
                    priced.push((cycles, (cycles, whole, tile, parts)));
                }
            }
        }
        let (cycles, boxed, tile, parts) = super::cheapest(priced)?;
        Some(Self { cycles, boxed: boxed.clone(), tile, parts })
    }

    fn launch(&self, planner: &mut Planner) -> Result<()> {
        let &Self { ref boxed, tile, parts, .. } = self;
        let (grid, label) = (boxed.grid(tile, parts), boxed.label(tile, parts));
        boxed.contraction.in_parts(planner, grid.part, |planner, contraction| {
            emit::launch(planner, &boxed.storing(planner, contraction.clone()), tile, &grid, &label)
        })
    }
}

/// The product with stores like those that its parts would make, to price them by.
fn stand_in_for_parts(product: &Contraction) -> Contraction {
    let axes = product.part_axes(Axis::new(2));
    let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
    product.stored_in(&View::dense(Slot::Scratch { offset: 0 }, product.sum_type, &dims).at(&axes))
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
        Blocks::fewest(&product.m, BLOCK, &[a], &allows, |_| true)?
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
    Some([m, Blocks::fewest(&product.k, BLOCK, &[a, b], &allows, |k| k.volume() == BLOCK)?])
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

    /// The same boxes, for a product that differs in its stores alone.
    fn storing(&self, planner: &Planner, contraction: Contraction) -> Self {
        let epilogue = Epilogue::new(planner, &contraction, &self.m, &self.n);
        Self { contraction, epilogue, ..self.clone() }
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
