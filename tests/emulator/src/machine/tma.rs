//! TMA's copies of boxes. A load's target is poison until the scheduler completes it. A store reads
//! its source at its issue and again at its wait, and writes poison where the two differ.

use std::ops::Range;

use super::memory::Memory;
use super::tensor_map::TensorMap;
use super::warp::Warp;
use super::work_group::WorkGroup;
use super::{poison_if_changed, swizzle};
use crate::ptx::instruction::{Address, TmaTile};
use crate::ptx::round_to_tf32;
use crate::{Result, ensure};

struct Tile {
    map: TensorMap,
    origin: Vec<i64>,
    shared: u64,
}

impl Tile {
    fn bytes(&self) -> usize {
        self.map.rows() * self.map.row_bytes()
    }

    /// For each row that meets the tensor: its address there, and those bytes of the dense box.
    fn runs(&self) -> impl Iterator<Item = (u64, Range<usize>)> {
        let (map, first) = (&self.map, self.origin[0]);
        let (inner, size) = (&map.dims[0], map.element_bytes as i64);
        let inside = first.max(0)..(first + inner.count as i64).min(inner.extent as i64);
        let rows = if inside.is_empty() { 0 } else { map.rows() };
        (0..rows).filter_map(move |row| {
            let (mut address, mut rest) = (map.address + (inside.start * size) as u64, row as u64);
            for (dim, origin) in map.dims.iter().zip(&self.origin).skip(1) {
                let at = u64::try_from(origin + (rest % dim.count * dim.step) as i64).ok();
                let at = at.filter(|&at| at < dim.extent)?;
                address = address.wrapping_add(at.wrapping_mul(dim.stride_bytes));
                rest /= dim.count;
            }
            let byte = |element: i64| row * map.row_bytes() + ((element - first) * size) as usize;
            Some((address, byte(inside.start)..byte(inside.end)))
        })
    }

    /// The 16 bytes of shared memory that hold the dense box's chunk of this number.
    fn chunk<'a>(&self, memory: &'a mut Memory, number: usize) -> Result<&'a mut [u8]> {
        memory.shared(swizzle(self.shared + 16 * number as u64, self.map.swizzle_bytes), 16, 16)
    }

    fn gather(&self, memory: &mut Memory) -> Result<Vec<u8>> {
        let mut dense = Vec::with_capacity(self.bytes());
        for number in 0..self.bytes() / 16 {
            dense.extend_from_slice(self.chunk(memory, number)?);
        }
        Ok(dense)
    }
}

pub struct Load {
    tile: Tile,
    dense: Vec<u8>,
    barrier: u64,
}

pub struct Store {
    tile: Tile,
    dense: Vec<u8>,
}

impl Store {
    pub fn complete(mut self, memory: &mut Memory) -> Result<()> {
        let late = self.tile.gather(memory)?;
        for (early, late) in self.dense.chunks_mut(16).zip(late.chunks(16)) {
            poison_if_changed(early, late, memory.poison);
        }
        for (address, run) in self.tile.runs() {
            memory.global.bytes(address, run.len())?.copy_from_slice(&self.dense[run]);
        }
        Ok(())
    }
}

impl WorkGroup<'_> {
    /// Any of those in flight, since they have no order. False if there is none.
    pub fn complete_a_tma_load(&mut self) -> Result<bool> {
        if self.tma_loads.is_empty() {
            return Ok(false);
        }
        let chosen = self.rng.usize(..self.tma_loads.len());
        let Load { tile, dense, barrier } = self.tma_loads.swap_remove(chosen);
        for (number, chunk) in dense.chunks(16).enumerate() {
            tile.chunk(&mut self.memory, number)?.copy_from_slice(chunk);
        }
        self.mbarrier(barrier)?.update(-(dense.len() as i64), 0)?;
        Ok(true)
    }
}

impl Warp {
    pub fn tma_load(
        &self,
        operands: &TmaTile,
        barrier: Address,
        lane: usize,
        group: &mut WorkGroup,
    ) -> Result<()> {
        let barrier = self.address(barrier, lane);
        group.mbarrier(barrier)?;
        let memory = &mut group.memory;
        let (tile, poison) = (self.tile(operands, lane, memory)?, memory.poison);
        let mut dense = vec![0; tile.bytes()];
        for (address, run) in tile.runs() {
            dense[run.clone()].copy_from_slice(memory.global.bytes(address, run.len())?);
        }
        if tile.map.is_tf32 {
            for word in dense.as_chunks_mut().0 {
                *word = round_to_tf32(u32::from_le_bytes(*word)).to_le_bytes();
            }
        }
        for number in 0..dense.len() / 16 {
            tile.chunk(memory, number)?.fill(poison);
        }
        group.tma_loads.push(Load { tile, dense, barrier });
        Ok(())
    }

    pub fn tma_store(
        &mut self,
        operands: &TmaTile,
        lane: usize,
        group: &mut WorkGroup,
    ) -> Result<()> {
        let (tile, poison) = (self.tile(operands, lane, &mut group.memory)?, group.memory.poison);
        ensure!(tile.origin.iter().all(|&at| at >= 0), "a store starts at {:?}", tile.origin);
        for (address, run) in tile.runs() {
            ensure!(run.len() % 16 == 0, "it writes 16 bytes at a time, and so past a row's end");
            group.memory.global.bytes(address, run.len())?.fill(poison);
        }
        let dense = tile.gather(&mut group.memory)?;
        self.tma_stores[lane].issue(Store { tile, dense });
        Ok(())
    }

    fn tile(&self, operands: &TmaTile, lane: usize, memory: &mut Memory) -> Result<Tile> {
        let map = TensorMap::read(&mut memory.global, self.address(operands.map, lane))?;
        // The hardware goes there for rows outside the tensor.
        memory.global.bytes(map.address, 1)?;
        let coordinate = |&register| i64::from(self.word(register, lane) as i32);
        let origin = Vec::from_iter(operands.coordinates.iter().map(coordinate));
        ensure!(origin.len() == map.dims.len(), "its tensor map has rank {}", map.dims.len());
        let start = origin[0] * map.element_bytes as i64;
        ensure!(start % 16 == 0, "its box is misaligned: rows start at byte {start}");
        let tile = Tile { map, origin, shared: self.address(operands.shared, lane) };
        memory.shared(tile.shared, tile.bytes(), 128)?;
        Ok(tile)
    }
}
