//! The ways to cut a GEMM's M and K into boxes.

use super::recipe::Recipe;
use crate::codegen::{Axis, Element, Index};
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::{data_type, is_k_major};
use crate::kernels::space;
use crate::kernels::tile::nvidia::slices::{QUAD, has_quads, has_slices};
use crate::kernels::tile::nvidia::tma::{Blocks, can_span};
use crate::kernels::tile::nvidia::wgmma::BLOCK;

/// A swizzle row, and the rows after which the swizzle repeats.
pub const ROW_BITS: i64 = 128 * 8;
pub const LINE: i64 = 8;

/// Taps of a convolution that one K tile takes together. A block is 8 lines of 8 positions, and its
/// box has a few more lines, so that each tap finds its own rows there, some lines further on.
#[derive(Clone, Copy)]
pub struct Slide {
    pub tap: Axis,
    /// The axis from line to line.
    pub line: Axis,
    pub lines_per_tap: i64,
}

impl Slide {
    pub fn lines(self) -> i64 {
        LINE + (self.tap.extent - 1) * self.lines_per_tap
    }
}

/// The boxes of a block of rows and of a K tile, and the taps that share them.
#[derive(Clone)]
pub struct Cut {
    pub m: Blocks,
    pub k: Blocks,
    pub slide: Option<Slide>,
    /// The boxes of B in a K tile.
    pub taps: Axis,
    pub recipe: Option<Recipe>,
    pub variant: Variant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    Plain,
    /// A blocked A or dst has quads, where the fewest boxes would have none.
    Quads,
    /// Boxes of K overhang a window's axis. One operand has zeros there, but the other has real data.
    Overhanging,
}

pub fn cuts(gemm: &Gemm, recipe: Option<Recipe>) -> Vec<Cut> {
    if recipe.is_some() {
        return narrow_cuts(gemm, recipe);
    }
    let plain = plain_blocks(gemm).map(|[m, k]| Cut {
        m,
        k,
        slide: None,
        taps: Axis::new(1),
        recipe,
        variant: Variant::Plain,
    });
    let in_quads = plain.as_ref().and_then(|plain| cut_in_quads(gemm, plain));
    let overhanging = plain.as_ref().and_then(|plain| overhanging_cut(gemm, plain));
    [plain, in_quads, overhanging, sliding_cut(gemm)].into_iter().flatten().collect()
}

/// For matrices. A K tile is a swizzle row of B, or up to one of a narrower A.
fn narrow_cuts(gemm: &Gemm, recipe: Option<Recipe>) -> Vec<Cut> {
    let [a, b] = [&gemm.a, &gemm.b].map(|operand| data_type(operand).bits());
    let cut = |taps| Cut {
        m: Blocks::along_last(&gemm.m, BLOCK),
        k: Blocks::along_last(&gemm.k, taps * ROW_BITS / b),
        slide: None,
        taps: Axis::new(taps),
        recipe,
        variant: Variant::Plain,
    };
    [1, 2, 4].into_iter().filter(|taps| taps * a <= b).map(cut).collect()
}

fn cut_in_quads(gemm: &Gemm, plain: &Cut) -> Option<Cut> {
    let (a, last) = (gemm.a.as_load().filter(|_| is_k_major(&gemm.a, gemm))?, *gemm.m.last()?);
    let could_have_quads = |it: &&Element| has_slices(it) && has_quads(it, (last, QUAD));
    let blocked = Vec::from_iter([a, &gemm.stores[0].element].into_iter().filter(could_have_quads));
    let accepts = |m: &Blocks| {
        let line = (last, m.sizes[m.sizes.len() - 1]);
        m.volume() == BLOCK && blocked.iter().all(|it| has_quads(it, line))
    };
    (!blocked.is_empty() && !accepts(&plain.m)).then_some(())?;
    Some(Cut { m: boxes_of_m(gemm, a, accepts)?, variant: Variant::Quads, ..plain.clone() })
}

fn sliding_cut(gemm: &Gemm) -> Option<Cut> {
    let a = gemm.a.as_load().filter(|_| is_k_major(&gemm.a, gemm))?;
    let (lines, taps) = (gemm.m.split_last()?.1, gemm.k.split_last()?.1);
    let slide_of = |index: &Index| {
        let line = *lines.iter().find(|&&line| index.step(line) == Some(1))?;
        let tap = *taps.iter().find(|&&tap| index.factor(tap) > 0)?;
        let slide = Slide { tap, line, lines_per_tap: index.factor(tap) };
        (index.terms().len() == 2 && slide.lines() < 2 * LINE).then_some(slide)
    };
    let slide = a.dim_indices().iter().rev().find_map(slide_of)?;
    let allows = |axis: Axis, size| size <= LINE.min(axis.extent) && can_span(a, axis, size);
    let is_lined =
        |m: &Blocks| m.volume() == BLOCK && m.spanned().last() == Some((slide.line, LINE));
    let m = Blocks::fewest(&gemm.m, BLOCK, &[], &allows, is_lined)?;
    let k =
        Blocks::along_last(&space::without(&gemm.k, &[slide.tap]), ROW_BITS / a.data_type.bits());
    Some(Cut { m, k, slide: Some(slide), taps: slide.tap, recipe: None, variant: Variant::Plain })
}

fn plain_blocks(gemm: &Gemm) -> Option<[Blocks; 2]> {
    let a = gemm.a.as_load().filter(|_| gemm.b.as_load().is_some())?;
    let m = if is_k_major(&gemm.a, gemm) {
        boxes_of_m(gemm, a, |_| true)?
    } else {
        Blocks::along_last(&gemm.m, BLOCK)
    };
    if is_k_major(&gemm.a, gemm) || is_k_major(&gemm.b, gemm) {
        // A window's taps read the same channels in a row, while the cache still has them.
        let k = Blocks::along_last(&gemm.k, ROW_BITS / a.data_type.bits()).last_axis_slowest();
        return Some([m, k]);
    }
    Some([m, boxes_of_k(gemm, false)?])
}

/// Where A is K-major.
fn boxes_of_m(gemm: &Gemm, a: &Element, accepts: impl Fn(&Blocks) -> bool) -> Option<Blocks> {
    let allows = |axis: Axis, size| size <= axis.extent && can_span(a, axis, size);
    Blocks::fewest(&gemm.m, BLOCK, &[a], &allows, accepts)
}

/// Where both operands lie along their sides.
fn boxes_of_k(gemm: &Gemm, may_overhang: bool) -> Option<Blocks> {
    let (a, b) = (gemm.a.as_load()?, gemm.b.as_load()?);
    let allows = |axis: Axis, size: i64| {
        let windows = [a, b].iter().filter(|it| it.is_checked_along(axis)).count();
        size.count_ones() == 1
            && [a, b].iter().all(|element| can_span(element, axis, size))
            && (windows <= usize::from(may_overhang) || axis.extent % size == 0)
    };
    Blocks::fewest(&gemm.k, BLOCK, &[a, b], &allows, |k| k.volume() == BLOCK)
}

/// For the gradient of weights, where images have odd sides and the batch does not fill a box.
fn overhanging_cut(gemm: &Gemm, plain: &Cut) -> Option<Cut> {
    (!is_k_major(&gemm.a, gemm) && !is_k_major(&gemm.b, gemm) && !gemm.is_open()).then_some(())?;
    let k = boxes_of_k(gemm, true).filter(|it| 8 * it.count() < 7 * plain.k.count())?;
    Some(Cut { k, variant: Variant::Overhanging, ..plain.clone() })
}
