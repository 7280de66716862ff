//! Which bits of its storage are a tensor's own.

use std::ops::Range;

use crate::desc::MemoryDesc;
use crate::error::Result;

/// Visits the bits of each run of neighbouring elements, padding included.
pub fn for_each_run(
    desc: &MemoryDesc,
    handle: usize,
    mut visit: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<()> {
    let Some(blocking) = desc.blocking() else { return visit(0..8 * desc.extent(handle)) };
    let dims = &desc.padded_dims;
    // A view that is narrower than a block shares it with its parent.
    if dims.iter().enumerate().any(|(dim, extent)| extent % blocking.block_of(dim) != 0) {
        let mut index = *dims;
        for mut rest in 0..desc.padded_element_count() {
            for (place, extent) in index.iter_mut().zip(dims).rev() {
                (*place, rest) = (rest % extent, rest / extent);
            }
            visit(bit_range(desc, desc.offset + blocking.offset_of(&index), 1))?;
        }
        return Ok(());
    }
    let loops = (0..desc.rank()).map(|dim| (blocking.strides[dim], desc.outer_dim(dim)));
    let mut loops: Vec<_> = loops.filter(|&(stride, count)| stride > 0 && count > 1).collect();
    loops.sort_unstable_by(|a, b| b.cmp(a));
    let mut length = blocking.block_volume();
    while let Some((_, count)) = loops.pop_if(|(stride, _)| *stride == length) {
        length *= count;
    }
    for run in 0..loops.iter().map(|&(_, count)| count).product::<i64>() {
        let step = |(start, rest), &(stride, count): &(i64, i64)| {
            (start + rest % count * stride, rest / count)
        };
        let (start, _): (i64, i64) = loops.iter().rev().fold((desc.offset, run), step);
        visit(bit_range(desc, start, length))?;
    }
    Ok(())
}

/// The bytes that hold any of these bits.
pub fn bytes_of(bits: Range<usize>) -> Range<usize> {
    bits.start / 8..bits.end.div_ceil(8)
}

/// Whether any byte is only partly the tensor's.
pub fn shares_bytes(desc: &MemoryDesc, handle: usize) -> Result<bool> {
    let mut shares = false;
    if desc.data_type.bits() < 8 {
        for_each_run(desc, handle, |run| {
            shares |= run.start % 8 != 0 || run.end % 8 != 0;
            Ok(())
        })?;
    }
    Ok(shares)
}

fn bit_range(desc: &MemoryDesc, first: i64, count: i64) -> Range<usize> {
    let bit = |element: i64| (element * desc.data_type.bits()) as usize;
    bit(first)..bit(first + count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::desc::DataType;

    fn runs(desc: MemoryDesc) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        let visit = |run| {
            runs.push(bytes_of(run));
            Ok(())
        };
        for_each_run(&desc, 0, visit).unwrap();
        runs
    }

    #[test]
    fn runs_cover_the_elements_and_none_of_the_gaps() {
        let strided = |dims, strides| MemoryDesc::from_strides(dims, DataType::F32, strides);
        assert_eq!(runs(strided(&[2, 3], &[5, 1]).unwrap()), [0..12, 20..32]);
        assert_eq!(runs(strided(&[3, 2], &[1, 4]).unwrap()), [0..12, 16..28]);
        assert_eq!(runs(strided(&[2, 2], &[5, 2]).unwrap()), [0..4, 8..12, 20..24, 28..32]);
        let blocked = MemoryDesc::tagged(&[2, 16, 3], DataType::U8, "aBc8b").unwrap();
        assert_eq!(runs(blocked.submemory(&[2, 8, 3], &[0, 8, 0]).unwrap()), [24..48, 72..96]);
        assert_eq!(runs(blocked.submemory(&[1, 2, 1], &[0, 0, 1]).unwrap()), [8..9, 9..10]);
    }
}
