//! The ways to cut a GEMM's M and K into boxes.

use super::recipe::Recipe;
use crate::codegen::{Axis, Index};
use crate::kernels::gemm::Gemm;
use crate::kernels::gemm::operands::{data_type, is_k_major};
use crate::kernels::space;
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
}

pub fn cuts(gemm: &Gemm, recipe: Option<Recipe>) -> Vec<Cut> {
    if recipe.is_some() {
        return narrow_cuts(gemm, recipe);
    }
    let plain = |[m, k]: [Blocks; 2]| Cut { m, k, slide: None, taps: Axis::new(1), recipe };
    plain_blocks(gemm).map(plain).into_iter().chain(sliding_cut(gemm)).collect()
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
    };
    [1, 2, 4].into_iter().filter(|taps| taps * a <= b).map(cut).collect()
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
    Some(Cut { m, k, slide: Some(slide), taps: slide.tap, recipe: None })
}

fn plain_blocks(gemm: &Gemm) -> Option<[Blocks; 2]> {
    let (a, b) = (gemm.a.as_load()?, gemm.b.as_load()?);
    let m = if is_k_major(&gemm.a, gemm) {
        let allows = |axis: Axis, size| size <= axis.extent && can_span(a, axis, size);
        Blocks::fewest(&gemm.m, BLOCK, &[a], &allows, |_| true)?
    } else {
        Blocks::along_last(&gemm.m, BLOCK)
    };
    if is_k_major(&gemm.a, gemm) || is_k_major(&gemm.b, gemm) {
        // A window's taps read the same channels in a row, while the cache still has them.
        let k = Blocks::along_last(&gemm.k, ROW_BITS / a.data_type.bits()).last_axis_slowest();
        return Some([m, k]);
    }
    // Past the end of a window's axis a box would read real data, not zeros.
    let allows = |axis: Axis, size: i64| {
        let is_checked = a.is_checked_along(axis) || b.is_checked_along(axis);
        size.count_ones() == 1
            && [a, b].iter().all(|element| can_span(element, axis, size))
            && (!is_checked || axis.extent % size == 0)
    };
    Some([m, Blocks::fewest(&gemm.k, BLOCK, &[a, b], &allows, |k| k.volume() == BLOCK)?])
}
