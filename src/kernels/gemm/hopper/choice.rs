//! A GEMM's candidates: each orientation, tile and count of splits.

use std::cell::LazyCell;
use std::rc::Rc;

use super::boxed::Boxed;
use super::cut::{Variant, cuts};
use super::recipe::Recipe;
use super::tile::{BLOCK_WIDTHS, Tile};
use super::{cost, emit};
use crate::codegen::{Axis, View};
use crate::error::Result;
use crate::kernels::candidates::Candidate;
use crate::kernels::cost::Cycles;
use crate::kernels::gemm::traffic::Traffic;
use crate::kernels::gemm::{Gemm, operands, split_k};
use crate::kernels::tile::nvidia::wgmma::BLOCK;
use crate::kernels::{Planner, space};
use crate::plan::Slot;

/// K is not split into more tiles than fill this many waves.
const MAX_WAVES_OF_SPLITS: i64 = 4;

#[derive(Clone)]
pub struct Choice {
    pub cycles: Cycles,
    pub boxed: Rc<Boxed>,
    pub tile: Tile,
    pub splits: i64,
    /// Whether A and B have changed places.
    is_swapped: bool,
}

impl Choice {
    pub fn best(planner: &Planner, gemm: &Gemm, recipe: Option<Recipe>) -> Option<Self> {
        Self::best_of(&Self::all(planner, gemm, recipe)).cloned()
    }

    pub fn best_of(choices: &[Self]) -> Option<&Self> {
        choices.iter().min_by(|a, b| a.cycles.total_cmp(&b.cycles))
    }

    /// With a `recipe`, the GEMM is one that it has prepared.
    pub fn all(planner: &Planner, gemm: &Gemm, recipe: Option<Recipe>) -> Vec<Self> {
        let mut choices = Self::oriented(planner, gemm, recipe, false);
        // GEMMs that are to share their kernels keep to one orientation.
        let is_free = choices.is_empty() || !gemm.is_open() && Traffic::of(gemm).class.is_none();
        // Weights that need no conversion can be B as well.
        let is_plain = |recipe: Recipe| {
            recipe.types[0] == operands::data_type(&gemm.a) && operands::is_k_major(&gemm.a, gemm)
        };
        if gemm.is_one_product() && recipe.map_or(is_free, is_plain) {
            let swapped = gemm.clone().transposed();
            choices.extend(Self::oriented(planner, &swapped, recipe.map(Recipe::swapped), true));
        }
        choices
    }

    fn oriented(
        planner: &Planner,
        gemm: &Gemm,
        recipe: Option<Recipe>,
        is_swapped: bool,
    ) -> Vec<Self> {
        let (mut choices, device, is_open) = (Vec::new(), planner.target.device, gemm.is_open());
        let model = cost::Model::new(gemm, device, recipe.is_some() && !is_swapped);
        let stand_in = stand_in_for_splits(gemm, splits_along_m(gemm, recipe));
        let widths = |cut| {
            let widths = BLOCK_WIDTHS.iter().filter(|&&n| n == BLOCK || !is_open);
            Vec::from_iter(widths.map(|&n| Boxed::new(planner, gemm, &cut, n)))
        };
        for whole in cuts(gemm, recipe).into_iter().flat_map(widths).flatten().map(Rc::new) {
            let split = LazyCell::new(|| whole.storing(planner, stand_in.clone()));
            let mut add = |boxed: &Boxed, tile, splits| {
                let cycles = model.cycles(boxed, tile, splits);
                choices.push(Self { cycles, boxed: whole.clone(), tile, splits, is_swapped });
            };
            for tile in if is_open { Tile::shared(&whole) } else { Tile::all(&whole).collect() } {
                if !tile.suits(&whole) {
                    continue;
                }
                if tile.fits(&whole) {
                    add(&whole, tile, 1);
                }
                let max = MAX_WAVES_OF_SPLITS * device.compute_units as i64
                    / model.schedule(&whole, tile, 1).tiles();
                // Splits across dst's rows are slow to add up, unless dst is small beside them.
                let min = if whole.is_stored_along_n() || recipe.is_some() { 2 } else { 33 };
                if min <= max && gemm.is_one_product() && tile.fits(&split) {
                    let may_split = tile.consumers == 1 || whole.waits_each_k_tile();
                    let counts =
                        split_k::counts(gemm, model.schedule(&whole, tile, 1).k_tiles, may_split);
                    counts
                        .filter(|it| (min..=max).contains(it))
                        .for_each(|splits| add(&split, tile, splits));
                }
            }
        }
        choices
    }
}

impl Candidate for Choice {
    fn name(&self) -> String {
        let Self { boxed, tile, .. } = self;
        let recipe = boxed.dequantizer.recipe;
        let depth = recipe.map_or(String::new(), |_| format!("x{}", boxed.k.volume()));
        let traits = [
            (tile.is_pingpong, ":pingpong"),
            (boxed.slide.is_some(), ":shared_taps"),
            (boxed.a.slices.is_some(), ":sliced"),
            (boxed.variant == Variant::Quads, ":quads"),
            (boxed.variant == Variant::Overhanging, ":overhanging"),
            (boxed.transposes_a(), ":from_registers"),
            (boxed.dequantizer.converts, ":dequantizing"),
            (recipe.is_some_and(|it| it.types[0].bits() == 8), ":bytes"),
            (boxed.dequantizer.scales_sums(), ":group_sums"),
            (boxed.twin.is_some(), ":twins"),
            (!boxed.later_parts.is_empty(), ":siblings"),
            (self.is_swapped, ":swapped"),
        ];
        let traits: String =
            traits.into_iter().filter_map(|(has, word)| has.then_some(word)).collect();
        let splits = tile.schedule(boxed, self.splits).suffix();
        format!("hopper:{}x{}{depth}{traits}{splits}", tile.blocks_m() * BLOCK, tile.columns())
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let &Self { ref boxed, tile, splits, .. } = self;
        let schedule = tile.schedule(boxed, splits);
        let along_m = splits_along_m(&boxed.gemm, boxed.dequantizer.recipe);
        let gemm = transposed_if(along_m, &boxed.gemm);
        split_k::run(planner, &gemm, schedule.split, |planner, gemm| {
            let boxed = boxed.storing(planner, transposed_if(along_m, gemm));
            emit::launch(planner, &boxed, tile, &schedule)
        })
    }
}

/// Whether splits are stored along M. Quantized weights must be A, whichever way dst lies.
fn splits_along_m(gemm: &Gemm, recipe: Option<Recipe>) -> bool {
    recipe.is_some() && space::stride(&gemm.stores[0].element, gemm.m[0]) == 1
}

fn transposed_if(transposes: bool, gemm: &Gemm) -> Gemm {
    if transposes { gemm.clone().transposed() } else { gemm.clone() }
}

/// The GEMM with stores like those that its splits would make, to estimate their cost.
fn stand_in_for_splits(gemm: &Gemm, along_m: bool) -> Gemm {
    let axes = split_k::axes(&transposed_if(along_m, gemm), Axis::new(2));
    let dims: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
    gemm.stored_in(&View::dense(Slot::Scratch { offset: 0 }, gemm.acc_type, &dims).at(&axes))
}
