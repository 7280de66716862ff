//! Runs one instruction in the active lanes of a warp.

use super::warp::Warp;
use super::work_group::WorkGroup;
use super::{lanes_of, number_in};
use crate::ptx::instruction::{Access, Op, Queue, Register, Space};
use crate::{Result, ensure};

impl Warp {
    /// False if the instruction must wait, and is to be tried again.
    pub fn execute(&mut self, op: &Op, active: u32, group: &mut WorkGroup) -> Result<bool> {
        match *op {
            Op::Nothing | Op::Branch(_) | Op::Exit => {}
            Op::Invalid(ref why) => return Err(why.clone()),
            Op::Trap => return Err("it traps".into()),
            Op::Compute { to, from, ref function } => {
                self.set(to, active, function(from.map(|source| &self.registers[source])));
            }
            Op::Move32 { to, from } => {
                self.follow_accumulator(to, from);
                self.set(to, active, self.registers[from]);
            }
            Op::Unpack { ref to, from, bits } => {
                let (whole, mask) = (self.registers[from], (1 << bits) - 1);
                for (part, &to) in (0..).zip(to) {
                    self.set(to, active, whole.map(|value| value >> (part * bits) & mask));
                }
            }
            Op::Load(ref access) => self.load(access, active, group)?,
            Op::Poll(ref access) => {
                group.has_polled = true;
                self.load(access, active, group)?;
            }
            Op::Store(ref access) => self.store(access, active, group)?,
            Op::Atomic { ref access, old, combine } => {
                self.atomic(access, old, combine, active, group)?;
            }

            Op::Shuffle(ref shuffle) => self.shuffle(shuffle, active),
            Op::Vote { to, mode, from } => self.vote(to, mode, from, active),
            Op::Elect { leader, is_leader } => self.elect(leader, is_leader, active),
            Op::Barrier(ref barrier) => return self.barrier(barrier, active, group),
            Op::MbarrierInit { barrier, count } => lanes_of(active).try_for_each(|lane| {
                group.init_mbarrier(self.address(barrier, lane), self.word(count, lane))
            })?,
            Op::Mbarrier { barrier, expected_bytes, arrivals } => {
                for lane in lanes_of(active) {
                    let barrier = group.mbarrier(self.address(barrier, lane))?;
                    barrier.update(
                        self.word(expected_bytes, lane).into(),
                        self.word(arrivals, lane),
                    )?;
                }
            }
            Op::MbarrierTryWait { done, barrier, parity } => {
                return self.try_wait(done, barrier, parity, active, group);
            }

            Op::CpAsync(ref copy) => self.cp_async(copy, active, group)?,
            Op::Commit(queue) => self.commit(queue, active),
            Op::Wait(queue, pending) => self.wait(queue, pending as usize, active, group)?,
            Op::CpAsyncWaitAll => {
                self.commit(Queue::CpAsync, active);
                self.wait(Queue::CpAsync, 0, active, group)?;
            }
            Op::TensorMapReplace { map, field, value } => {
                lanes_of(active).try_for_each(|lane| {
                    group.replace_field(self.address(map, lane), field, self.registers[value][lane])
                })?
            }
            Op::TensorMapCopy { to, from } => {
                self.uniform(to.base, active).and(self.uniform(from.base, active))?;
                group.copy_tensor_map(self.address(to, 0), self.address(from, 0))?;
            }
            Op::TmaLoad { ref tile, barrier } => {
                lanes_of(active).try_for_each(|lane| self.tma_load(tile, barrier, lane, group))?;
            }
            Op::TmaStore(ref tile) => {
                lanes_of(active).try_for_each(|lane| self.tma_store(tile, lane, group))?;
            }

            Op::LoadMatrix(_) | Op::StoreMatrix(_) | Op::Mma(_) | Op::Wgmma(_)
                if active != u32::MAX =>
            {
                return Err("it needs all 32 lanes".into());
            }
            Op::LoadMatrix(ref matrices) => self.load_matrices(matrices, group)?,
            Op::StoreMatrix(ref matrices) => self.store_matrices(matrices, group)?,
            Op::Mma(ref mma) => self.mma(mma),
            Op::WgmmaFence => self.wgmmas.is_fenced = true,
            Op::Wgmma(ref wgmma) => self.wgmma(wgmma, group)?,
        }
        Ok(true)
    }

    fn commit(&mut self, queue: Queue, active: u32) {
        match queue {
            Queue::CpAsync => lanes_of(active).for_each(|lane| self.cp_asyncs[lane].commit()),
            Queue::TmaStore => lanes_of(active).for_each(|lane| self.tma_stores[lane].commit()),
            Queue::Wgmma => self.wgmmas.commit(),
        }
    }

    fn wait(
        &mut self,
        queue: Queue,
        pending: usize,
        active: u32,
        group: &mut WorkGroup,
    ) -> Result<()> {
        let memory = &mut group.memory;
        match queue {
            Queue::CpAsync => lanes_of(active).try_for_each(|lane| {
                self.cp_asyncs[lane].due(pending).try_for_each(|copy| copy.complete(memory))
            }),
            Queue::TmaStore => lanes_of(active).try_for_each(|lane| {
                self.tma_stores[lane].due(pending).try_for_each(|store| store.complete(memory))
            }),
            Queue::Wgmma => self.wait_for_wgmmas(pending, memory),
        }
    }

    fn load(&mut self, access: &Access, active: u32, group: &mut WorkGroup) -> Result<()> {
        let Access { space, address, element, ref registers } = *access;
        let (size, width) = (element.bytes(), element.width());
        let base = &self.registers[address.base];
        let is_broadcast = space == Space::Param && *base == [base[0]; 32];
        for lane in lanes_of(if is_broadcast { 1 } else { active }) {
            let (at, thread) = (self.address(address, lane), 32 * self.number + lane);
            let bytes = group.memory.read(space, at, size * registers.len(), thread)?;
            for (&register, bytes) in registers.iter().zip(bytes.chunks(size)) {
                let value = width.extend(number_in(bytes));
                match is_broadcast {
                    true => self.set(register, active, [value; 32]),
                    false => self.registers[register][lane] = value,
                }
            }
        }
        Ok(())
    }

    fn store(&self, access: &Access, active: u32, group: &mut WorkGroup) -> Result<()> {
        let Access { space, address, element, ref registers } = *access;
        let size = element.bytes();
        let is_early = size == 4 && registers.iter().any(|&it| self.awaits_wgmma(it));
        ensure!(!is_early, "it stores an accumulator of a wgmma in flight");
        for lane in lanes_of(active) {
            let (at, thread) = (self.address(address, lane), 32 * self.number + lane);
            let bytes = group.memory.write(space, at, size * registers.len(), thread)?;
            for (&register, bytes) in registers.iter().zip(bytes.chunks_mut(size)) {
                bytes.copy_from_slice(&self.registers[register][lane].to_le_bytes()[..size]);
            }
        }
        Ok(())
    }

    fn atomic(
        &mut self,
        access: &Access,
        old: Register,
        combine: fn(u64, [u64; 2]) -> u64,
        active: u32,
        group: &mut WorkGroup,
    ) -> Result<()> {
        let size = access.element.bytes();
        for lane in lanes_of(active) {
            let (at, thread) = (self.address(access.address, lane), 32 * self.number + lane);
            let bytes = group.memory.update(access.space, at, size, thread)?;
            let (before, operand) =
                (number_in(bytes), |at: usize| self.registers[access.registers[at]][lane]);
            let operands = [operand(0), operand(access.registers.len() - 1)];
            bytes.copy_from_slice(&combine(before, operands).to_le_bytes()[..size]);
            self.registers[old][lane] = before;
        }
        Ok(())
    }
}
