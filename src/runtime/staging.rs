//! Brings the host memory of an execution to its device, and the results back.

use std::ops::Range;

use super::bind::{Binding, Port, Value};
use super::channel::Channel;
use super::executable::Variant;
use super::system::{self, HostBlock};
use crate::desc::{MemoryDesc, arg};
use crate::error::Result;
use crate::opencl::{Address, Buffer, Events, KernelArg};
use crate::plan::ARGUMENT_ALIGNMENT;

/// Arguments that overlap on the host, and so must share a buffer.
struct Region {
    start: Address,
    bytes: usize,
    ports: Vec<usize>,
}

/// A region on the device.
pub struct Staged {
    region: Region,
    buffer: Buffer,
}

impl Region {
    /// A place in the buffer has the alignment that its address has on the host.
    fn offset_of(&self, address: Address) -> usize {
        self.start.value() % ARGUMENT_ALIGNMENT + (address.value() - self.start.value())
    }
}

/// Gives every binding of host memory a value that kernels can use.
pub fn stage(
    channel: &Channel,
    ports: &[Port],
    variant: &Variant,
    bindings: &mut [Binding],
    after: Events,
) -> Result<Vec<Staged>> {
    let backend = &channel.backend;
    let is_staged = |&at: &usize| variant.needs[at] > 0 && ports[at].id != arg::SCRATCHPAD;
    let hosted = (0..ports.len()).filter(is_staged);
    let mut hosted: Vec<_> = hosted.filter_map(|at| Some((bindings[at].host?, at))).collect();
    if backend.usm.reaches_system() && !backend.device.is_gpu {
        for (address, at) in hosted {
            bindings[at].value = Value::at(KernelArg::Pointer(address));
        }
        return Ok(Vec::new());
    }
    hosted.sort_unstable();
    let mut regions: Vec<Region> = Vec::new();
    for (start, at) in hosted {
        let bytes = variant.needs[at];
        match regions.last_mut().filter(|last| start < last.start.plus(last.bytes)) {
            Some(last) => {
                last.bytes = last.bytes.max(start.value() - last.start.value() + bytes);
                last.ports.push(at);
            }
            None => regions.push(Region { start, bytes, ports: vec![at] }),
        }
    }
    let upload = |region: Region| {
        let lead = region.offset_of(region.start);
        let buffer = backend.allocate_buffer(lead + region.bytes)?;
        if !matches!(region.ports[..], [only] if is_overwritten(&ports[only], variant)) {
            buffer.write(channel.queue(), lead, region.start, region.bytes, after)?;
        }
        for &at in &region.ports {
            let word = bindings[at].host.map_or(0, |address| region.offset_of(address)) as u64;
            bindings[at].value = Value { pointer: KernelArg::buffer(&buffer), word };
        }
        Ok(Staged { region, buffer })
    };
    regions.into_iter().map(upload).collect()
}

/// Whether the old contents surely do not matter, as for a plain download.
fn is_overwritten(port: &Port, variant: &Variant) -> bool {
    let problem = &variant.problem;
    port.id == arg::DST
        && problem.operation.name() == "reorder"
        && problem.attr.post_ops.0.is_empty()
        && problem.desc(port.id).is_some_and(|desc| desc.is_plain() && desc.data_type.bits() >= 8)
}

/// Copies the outputs' own elements back, once the kernels have finished.
pub fn unstage(
    channel: &Channel,
    ports: &[Port],
    variant: &Variant,
    bindings: &[Binding],
    staged: &[Staged],
) -> Result<()> {
    for Staged { region, buffer } in staged {
        for &at in region.ports.iter().filter(|&&at| ports[at].is_output) {
            let desc = variant.problem.desc(ports[at].id);
            let (Some(host), Some(desc)) = (bindings[at].host, desc) else { continue };
            let (offset, bytes) = (region.offset_of(host), variant.needs[at]);
            if desc.blocking().is_none() || desc.is_dense() {
                let first = byte_range(desc, desc.offset, 0).start;
                buffer.read(channel.queue(), offset + first, host.plus(first), bytes - first)?;
                continue;
            }
            // The gaps may be another thread's to write.
            let copy = HostBlock::new(bytes)?;
            buffer.read(channel.queue(), offset, copy.address(), bytes)?;
            for_each_run(desc, &mut |run| {
                system::copy(host.plus(run.start), copy.address().plus(run.start), run.len());
            });
        }
    }
    Ok(())
}

/// Visits the bytes of each run of neighbouring elements, padding included.
fn for_each_run(desc: &MemoryDesc, visit: &mut impl FnMut(Range<usize>)) {
    let Some(blocking) = desc.blocking() else { return };
    let dims = &desc.padded_dims;
    // A view that is narrower than a block shares it with its parent.
    if dims.iter().enumerate().any(|(dim, extent)| extent % blocking.block_of(dim) != 0) {
        let mut index = *dims;
        for mut rest in 0..desc.padded_element_count() {
            for (place, extent) in index.iter_mut().zip(dims).rev() {
                (*place, rest) = (rest % extent, rest / extent);
            }
            visit(byte_range(desc, desc.offset + blocking.offset_of(&index), 1));
        }
        return;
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
        visit(byte_range(desc, start, length));
    }
}

/// The bytes that hold any part of these elements.
fn byte_range(desc: &MemoryDesc, first: i64, count: i64) -> Range<usize> {
    let bit = |element: i64| element as u128 * desc.data_type.bits() as u128;
    (bit(first) / 8) as usize..bit(first + count).div_ceil(8) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::desc::DataType;

    fn runs(desc: MemoryDesc) -> Vec<Range<usize>> {
        let mut runs = Vec::new();
        for_each_run(&desc, &mut |run| runs.push(run));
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
