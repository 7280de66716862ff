//! Other descriptors of the same storage: sub-memory, reshape and permute.

use std::ops::Range;

use super::{
    Blocking, Dims, Format, MemoryDesc, RUNTIME_DIM, dims_text,
    memory::{require_extents, too_large, volume},
    to_dims,
};
use crate::{error::Result, invalid, require, unsupported};

impl MemoryDesc {
    /// The box of `dims` that starts at `offsets`.
    pub fn submemory(&self, dims: &[i64], offsets: &[i64]) -> Result<Self> {
        let rank = self.rank();
        require!(dims.len() == rank && offsets.len() == rank, "a part of {self} has {rank} dims")?;
        let unknown_layout = self.has_runtime_dims_or_strides();
        for (dim, (&size, &start)) in dims.iter().zip(offsets).enumerate() {
            if unknown_layout || [size, start].contains(&RUNTIME_DIM) {
                return Err(unsupported!("a sub-memory cannot have run-time dims or strides"));
            }
            let inside = size >= 0 && start >= 0 && size <= self.dims[dim] - start;
            require!(inside, "{size} elements from {start} are outside dim {dim} of {self}")?;
        }
        let blocking = self.blocking().ok_or_else(|| unsupported!("{self} has no sub-memory"))?;

        let mut part = Self { dims: to_dims(dims)?, ..self.clone() };
        for (dim, (&size, &start)) in dims.iter().zip(offsets).enumerate() {
            let (block, reaches_end) = (blocking.block_of(dim), start + size == self.dims[dim]);
            if start % block != 0 || !(reaches_end || size % block == 0 || size < block) {
                return Err(unsupported!(
                    "{size} elements from {start} cut the blocks of dim {dim} of {self}"
                ));
            }
            part.padded_dims[dim] = if reaches_end { self.padded_dims[dim] - start } else { size };
            let skipped = (start / block).checked_mul(blocking.strides[dim]);
            let offset = skipped.and_then(|skipped| skipped.checked_add(part.offset));
            part.offset = offset.ok_or_else(|| too_large(&self.dims))?;
        }
        part.validated()
    }

    /// Dim `d` becomes dim `permutation[d]`.
    pub fn permute(&self, permutation: &[usize]) -> Result<Self> {
        self.require_rearrangeable("permuted")?;
        let rank = self.rank();
        let valid = permutation.len() == rank && (0..rank).all(|dim| permutation.contains(&dim));
        require!(valid, "{permutation:?} is not a permutation of {rank} dims")?;
        let moved = |values: Dims| {
            let mut moved = values;
            permutation.iter().zip(values).for_each(|(&to, value)| moved[to] = value);
            moved
        };
        let mut permuted =
            Self { dims: moved(self.dims), padded_dims: moved(self.padded_dims), ..self.clone() };
        if let Format::Blocked(blocking) = &mut permuted.format {
            blocking.strides = moved(blocking.strides);
            blocking.block_dims.iter_mut().for_each(|dim| *dim = permutation[*dim as usize] as i64);
        }
        Ok(permuted)
    }

    /// The same elements in the same row-major order, under other dims. Dims of 1 may come and go,
    /// unless padded; dims may be split, or joined where they are dense and not blocked.
    pub fn reshape(&self, dims: &[i64]) -> Result<Self> {
        self.require_rearrangeable("reshaped")?;
        let dims = to_dims(dims)?;
        require_extents(&dims, "dims")?;
        let cannot = |why| invalid!("{self} cannot be reshaped to {}: {why}", dims_text(&dims));
        let count = if dims.is_empty() { Some(1) } else { volume(&dims) };
        if count != Some(self.element_count()) {
            return Err(cannot("the numbers of elements differ"));
        }
        let Some(old) = self.blocking() else { return Self::any(&dims, self.data_type) };

        let (mut padded_dims, mut new) = (dims, Blocking { strides: dims, ..old.clone() });
        // From the innermost dims out. `0..from` of the old and `0..to` of the new are left.
        let (mut from, mut to) = (self.rank(), dims.len());
        while from > 0 || to > 0 {
            let old_is_one = from > 0 && self.dims[from - 1] == 1;
            if old_is_one && old.block_of(from - 1) == 1 {
                from -= 1;
                continue;
            }
            if !old_is_one && to > 0 && dims[to - 1] == 1 {
                to -= 1;
                new.strides[to] = match old.strides.get(from) {
                    Some(stride) => stride.saturating_mul(self.dims[from]) / old.block_of(from),
                    None => old.block_volume(),
                };
                continue;
            }
            let (sources, targets) = equal_tails(&self.dims[..from], &dims[..to])
                .ok_or_else(|| cannot("the dims do not pair up"))?;
            (from, to) = (sources.start, targets.start);
            if sources.len() == 1 && targets.len() == 1 {
                (padded_dims[to], new.strides[to]) = (self.padded_dims[from], old.strides[from]);
                let renamed = new.block_dims.iter_mut().zip(old.block_dims);
                renamed.filter(|(_, dim)| *dim == from as i64).for_each(|(d, _)| *d = to as i64);
                continue;
            }
            if sources.clone().any(|dim| old.block_of(dim) != 1) {
                return Err(cannot("a blocked dim cannot be split, joined or dropped"));
            }
            let end = |dim: usize| old.strides[dim].saturating_mul(self.dims[dim]);
            if sources.clone().skip(1).any(|dim| end(dim) != old.strides[dim - 1]) {
                return Err(cannot("the dims to be joined are not dense and in order"));
            }
            let mut stride = old.strides[sources.end - 1];
            for dim in targets.rev() {
                new.strides[dim] = stride;
                stride = stride.saturating_mul(dims[dim]);
            }
        }
        if dims.is_empty() {
            return Ok(Self::default());
        }
        Self { dims, padded_dims, format: Format::Blocked(new), ..*self }.validated()
    }

    fn require_rearrangeable(&self, done: &str) -> Result<()> {
        require!(self.is_any() || self.blocking().is_some(), "{self} cannot be {done}")?;
        let known = !self.has_runtime_dims_or_strides();
        require!(known, "{self} cannot be {done}: it has run-time dims or strides")
    }
}

/// The shortest tails of `a` and `b`, neither empty, that have the same number of elements.
fn equal_tails(a: &[i64], b: &[i64]) -> Option<(Range<usize>, Range<usize>)> {
    let (mut i, mut j) = (a.len().checked_sub(1)?, b.len().checked_sub(1)?);
    loop {
        match volume(&a[i..])?.cmp(&volume(&b[j..])?) {
            std::cmp::Ordering::Less => i = i.checked_sub(1)?,
            std::cmp::Ordering::Greater => j = j.checked_sub(1)?,
            std::cmp::Ordering::Equal => return Some((i..a.len(), j..b.len())),
        }
    }
}
