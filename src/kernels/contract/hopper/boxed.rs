//! A product, cut into the boxes that the copy engine moves.

use super::BLOCK;
use super::epilogue::Epilogue;
use super::tile::Tile;
use crate::codegen::{Axis, Expr};
use crate::desc::DataType;
use crate::kernels::Planner;
use crate::kernels::contract::operands::{self, is_along_k};
use crate::kernels::contract::{Contraction, Grid};
use crate::kernels::sm90::boxes::{Blocks, TensorMap, can_span};
use crate::kernels::space::{self, ceil_div};

/// For one width of column block.
#[derive(Clone)]
pub struct Boxed {
    pub contraction: Contraction,
    pub m: Blocks,
    pub n: Blocks,
    pub k: Blocks,
    pub a: TensorMap,
    pub b: TensorMap,
    pub epilogue: Epilogue,
}

/// The factors' types, if both are fp8. Its instructions keep only 14 bits of a sum.
pub fn fp8_types(product: &Contraction) -> Option<[DataType; 2]> {
    let types = [&product.a, &product.b].map(operands::data_type);
    types.iter().all(|it| matches!(it, DataType::F8E4m3 | DataType::F8E5m2)).then_some(types)
}

/// The boxes of a block of rows, and of a step along k.
pub fn row_and_step_blocks(product: &Contraction) -> Option<[Blocks; 2]> {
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
    pub fn new(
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
            let spanned: Vec<_> = inner.spanned().chain(outer.spanned()).collect();
            let is_swizzle_row = inner.volume() * operands::data_type(factor).bits() == 128 * 8;
            TensorMap::new(factor.as_load().filter(|_| is_swizzle_row)?, &spanned, &cut)
        };
        // Only 16-bit values can lie across k on their way from local memory to wgmma.
        let is_read_as_it_lies =
            |it| is_along_k(it, product) || operands::data_type(it).bits() == 16;
        let a = match is_read_as_it_lies(&product.a) {
            true => map(&product.a, m)?,
            false => map(&product.a, &Blocks::along_last(&product.m, BLOCK / 2))?,
        };
        let b = map(&product.b, &n).filter(|_| is_read_as_it_lies(&product.b))?;
        let epilogue = Epilogue::new(planner, product, m, &n);
        Some(Self { contraction: product.clone(), m: m.clone(), n, k: k.clone(), a, b, epilogue })
    }

    /// The same boxes, for a product that differs in its stores alone.
    pub fn storing(&self, planner: &Planner, contraction: Contraction) -> Self {
        let epilogue = Epilogue::new(planner, &contraction, &self.m, &self.n);
        Self { contraction, epilogue, ..self.clone() }
    }

    /// Such as `hopper:128x256/2`. `t` marks turns, and `x` a tile that lies across dst's rows.
    pub fn label(&self, tile: Tile, parts: i64) -> String {
        let turns = if tile.takes_turns { "t" } else { "" };
        let across = if self.is_stored_along_n() { "" } else { "x" };
        let parts = if parts > 1 { format!("/{parts}") } else { String::new() };
        format!("hopper:{}x{}{turns}{across}{parts}", tile.blocks_m() * BLOCK, tile.columns())
    }

    pub fn grid(&self, tile: Tile, parts: i64) -> Grid {
        let tiles =
            [ceil_div(self.m.count(), tile.blocks_m()), ceil_div(self.n.count(), tile.blocks_n)];
        Grid::new(&self.contraction, [tiles[0], tiles[1], self.k.count()], parts)
    }

    /// Whether each step is summed on its own, and then added to the sums in f32.
    pub fn sums_by_step(&self) -> bool {
        fp8_types(&self.contraction).is_some()
    }

    /// Whether `a` passes through registers, which turn it to lie along k. A block is then two boxes.
    pub fn has_a_in_registers(&self) -> bool {
        let product = &self.contraction;
        !is_along_k(&product.a, product) && operands::data_type(&product.a).bits() == 32
    }

    /// Whether a consumer waits for each step's multiplications before it starts the next.
    pub fn waits_each_step(&self) -> bool {
        self.sums_by_step() || self.has_a_in_registers()
    }

    /// Whether results that are neighbours in a row are neighbours in memory.
    pub fn is_stored_along_n(&self) -> bool {
        let Contraction { stores, n, .. } = &self.contraction;
        space::stride(&stores[0].element, n[n.len() - 1]) == 1
    }

    /// The multiplications of a step, each of 32 bytes of k. Those past a short k are left out.
    pub fn slices(&self) -> i64 {
        match self.k.spanned().collect::<Vec<_>>()[..] {
            [(axis, size)] => ceil_div(4 * axis.extent, size).min(4),
            _ => 4,
        }
    }
}
