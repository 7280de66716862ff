//! Tensors in blocks of 16 channels, as `nChw16c` has them. A block is the K of one `wgmma`.

use crate::codegen::{Axis, Bound, Element, Rewrite};

pub const SLICE: i64 = 16;
/// The positions whose slices fill a swizzle row.
pub const QUAD: i64 = 4;

/// How a box of such a tensor lies in local memory: all its positions of one slice, then of the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slices {
    pub positions: i64,
    /// Whether TMA moves [`QUAD`] neighbours as one row. It takes as long over a row of any length.
    pub has_quads: bool,
}

/// If `element` has 16 bits, and `axis` in whole slices: the element at one axis for the slices and
/// another within them, and those two.
pub fn in_slices(element: &Element, axis: Axis) -> Option<(Element, [Axis; 2])> {
    let is_blocked = element.offset.factor(axis) == 1 && element.offset.step(axis).is_none();
    let is_whole = !axis.is_open && axis.extent % SLICE == 0 && !element.is_checked_along(axis);
    (has_slices(element) && is_blocked && is_whole).then_some(())?;
    let [slice, within] = [axis.extent / SLICE, SLICE].map(Axis::new);
    let mut sliced = Rewrite::default().walk(&[axis], slice * SLICE + within).element(element);
    // That dim has no one stride, and must not be taken for a window.
    for bound in sliced.bounds.iter_mut().filter(|it| it.index.mentions(within)) {
        *bound = Bound::new(0, 1);
    }
    Some((sliced, [slice, within]))
}

pub fn has_slices(element: &Element) -> bool {
    element.tensor.blocking.block_sizes[..] == [SLICE] && element.data_type.bits() == 16
}

/// Whether a box that spans `size` along `axis` has quads.
pub fn has_quads(element: &Element, (axis, size): (Axis, i64)) -> bool {
    // More than one take a dim of their own, along which TMA could not stop at the tensor's edge.
    let is_even = size % QUAD == 0 && axis.extent % QUAD == 0 && !element.is_checked_along(axis);
    element.offset.factor(axis) == SLICE && (size == QUAD || is_even)
}
