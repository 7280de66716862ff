//! Device memory. Allocations lie far apart and addresses are never reused, so strays are caught.

use std::ops::Range;

use super::POISONS;
use crate::Result;

/// Above any address of the host.
const FIRST_ADDRESS: u64 = 1 << 60;
const SPACING_BITS: u32 = 36;

#[derive(Default)]
pub struct GlobalMemory {
    regions: Vec<Region>,
}

/// An allocation, or a sub-buffer of one.
#[derive(Default)]
struct Region {
    /// The region that has the bytes, and this one's part of them.
    owner: usize,
    part: Range<usize>,
    bytes: Vec<u8>,
}

impl GlobalMemory {
    pub fn holds(address: u64) -> bool {
        address >= FIRST_ADDRESS
    }

    pub fn allocate(&mut self, size: usize) -> u64 {
        let bytes = vec![POISONS[0]; size.next_multiple_of(16)];
        self.add(Region { owner: self.regions.len(), part: 0..size, bytes })
    }

    /// Gives `part` of an allocation an address and bounds of its own.
    pub fn alias(&mut self, allocation: u64, part: Range<usize>) -> u64 {
        self.add(Region { owner: split(allocation).0, part, bytes: Vec::new() })
    }

    pub fn free(&mut self, address: u64) {
        self.regions[split(address).0] = Region::default();
    }

    pub fn bytes(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        self.reach(address, size, size)
    }

    /// An aligned word cannot cross a page, so it may end outside if it starts inside.
    pub fn word(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        self.reach(address, size, 1)
    }

    fn reach(&mut self, address: u64, size: usize, inside: usize) -> Result<&mut [u8]> {
        let (number, offset) = split(address);
        let Some(region) = self.regions.get(number).filter(|region| !region.part.is_empty()) else {
            return Err(format!("the address {address:#x} is outside any allocation"));
        };
        let (owner, start, length) = (region.owner, region.part.start, region.part.len());
        let bytes = &mut self.regions[owner].bytes;
        match usize::try_from(offset).ok().filter(|at| at + inside <= length) {
            Some(at) if start + at + size <= bytes.len() => Ok(&mut bytes[start + at..][..size]),
            _ => Err(format!("{size} bytes at {offset} are outside an allocation of {length}")),
        }
    }

    fn add(&mut self, region: Region) -> u64 {
        self.regions.push(region);
        FIRST_ADDRESS + ((self.regions.len() as u64) << SPACING_BITS)
    }
}

/// The nearest region, and the distance from its start.
fn split(address: u64) -> (usize, i64) {
    let place = address.wrapping_sub(FIRST_ADDRESS + (1 << SPACING_BITS));
    let number = place.wrapping_add(1 << (SPACING_BITS - 1)) >> SPACING_BITS;
    (number as usize, place.wrapping_sub(number << SPACING_BITS) as i64)
}
