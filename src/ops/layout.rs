//! The layouts that `any` resolves to.

use crate::desc::MemoryDesc;
use crate::error::Result;

/// Row-major.
pub fn dense(open: &MemoryDesc) -> Result<MemoryDesc> {
    MemoryDesc::row_major(&open.dims, open.data_type)
}

/// Row-major, but with dim 1 innermost.
pub fn channels_last(open: &MemoryDesc) -> Result<MemoryDesc> {
    with_innermost(open, 1)
}

/// Row-major, but with `dim` innermost if there is one.
pub fn with_innermost(open: &MemoryDesc, dim: usize) -> Result<MemoryDesc> {
    let rank = open.rank();
    in_order(open, (0..rank).filter(|&other| other != dim).chain((dim < rank).then_some(dim)))
}

/// Dense, with the dims in `order`, outermost first.
pub fn in_order(open: &MemoryDesc, order: impl IntoIterator<Item = usize>) -> Result<MemoryDesc> {
    MemoryDesc::dense(&open.dims, open.data_type, &Vec::from_iter(order))
}

/// Dense, with the order and the inner blocks of `model`. Row-major where that has none.
pub fn like(open: &MemoryDesc, model: &MemoryDesc) -> Result<MemoryDesc> {
    match model.blocking() {
        Some(_) if model.rank() == open.rank() => model.layout_for(&open.dims, open.data_type),
        _ => dense(open),
    }
}

/// The dims, outermost first.
pub fn order(desc: &MemoryDesc) -> Vec<usize> {
    desc.layout().map_or_else(|| (0..desc.rank()).collect(), |layout| layout.order)
}

/// What is summed lies innermost: the input channel. With about one channel to a group, it is the
/// group that neighbouring results differ in. Every pass has the same, so training needs no reorder.
pub fn convolution_weights(open: &MemoryDesc, src_rank: usize) -> Result<MemoryDesc> {
    match open.dims[..] {
        _ if open.rank() == src_rank => channels_last(open),
        [_, 1, 1, ..] => in_order(open, (3..open.rank()).chain([2, 0, 1])),
        [_, 1, 2..=4, ..] | [_, 2..=4, 1, ..] => in_order(open, (3..open.rank()).chain([2, 1, 0])),
        _ => with_innermost(open, 2),
    }
}
