//! The state spaces that a work-group sees, with their bounds and alignment.

use std::ops::Range;

use super::{GlobalMemory, Launch};
use crate::ptx::instruction::Space;
use crate::{Result, ensure};

pub struct Memory<'a> {
    /// Lent to it while it runs.
    pub global: GlobalMemory,
    pub poison: u8,
    shared: Vec<u8>,
    declared: Range<usize>,
    /// Each work-item's in turn.
    local: Vec<u8>,
    local_bytes: usize,
    constants: &'a [u8],
    parameters: &'a [u8],
}

impl<'a> Memory<'a> {
    pub fn new(launch: &Launch<'a>, poison: u8) -> Self {
        let kernel = launch.kernel;
        Self {
            global: GlobalMemory::default(),
            poison,
            shared: vec![poison; kernel.shared.end],
            declared: kernel.shared.clone(),
            local: vec![poison; kernel.local_bytes * launch.threads() as usize],
            local_bytes: kernel.local_bytes,
            constants: &kernel.constant_bank,
            parameters: launch.parameters,
        }
    }

    pub fn shared(&mut self, address: u64, size: usize, alignment: usize) -> Result<&mut [u8]> {
        check_alignment(address, alignment)?;
        let (start, declared) = (address as u32 as usize, &self.declared);
        ensure!(
            declared.start <= start && start + size <= declared.end,
            "{size} bytes at {start} are outside the declared local memory, {declared:?}"
        );
        Ok(&mut self.shared[start..start + size])
    }

    pub fn read(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
        thread: usize,
    ) -> Result<&[u8]> {
        check_alignment(address, size)?;
        let (bank, at) = match resolve(space, address) {
            (Space::Const, at) => (self.constants, at),
            (Space::Param, at) => (self.parameters, at),
            _ => return Ok(self.update(space, address, size, thread)?),
        };
        Ok(&bank[within(at, size, bank.len(), space)?])
    }

    /// For an access that leaves alone whatever of its word is outside an allocation.
    pub fn update(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
        thread: usize,
    ) -> Result<&mut [u8]> {
        check_alignment(address, size)?;
        match resolve(space, address) {
            (Space::Global, at) => self.global.word(at, size),
            _ => self.write(space, address, size, thread),
        }
    }

    pub fn write(
        &mut self,
        space: Space,
        address: u64,
        size: usize,
        thread: usize,
    ) -> Result<&mut [u8]> {
        check_alignment(address, size)?;
        match resolve(space, address) {
            (Space::Global, at) => self.global.bytes(at, size),
            (Space::Shared, at) => self.shared(at, size, 1),
            (Space::Local, at) => {
                let own = &mut self.local[thread * self.local_bytes..];
                Ok(&mut own[within(at, size, self.local_bytes, Space::Local)?])
            }
            (space, _) => Err(format!("the space {space:?} cannot be written")),
        }
    }
}

pub fn check_alignment(address: u64, alignment: usize) -> Result<()> {
    let is_aligned = address & (alignment as u64 - 1) == 0;
    ensure!(is_aligned, "the address {address:#x} is misaligned for {alignment} bytes");
    Ok(())
}

fn within(at: u64, size: usize, length: usize, space: Space) -> Result<Range<usize>> {
    let end = (at as usize).saturating_add(size);
    ensure!(end <= length, "{size} bytes at {at} are outside the {length} of the space {space:?}");
    Ok(at as usize..end)
}

fn resolve(space: Space, address: u64) -> (Space, u64) {
    if space != Space::Generic {
        return (space, address);
    }
    let mut windows = [Space::Shared, Space::Local, Space::Const, Space::Param].into_iter();
    let space = windows.find(|it| it.window() >> 32 == address >> 32).unwrap_or(Space::Global);
    (space, address - space.window())
}
