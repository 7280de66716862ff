//! Runs a kernel, a work-group at a time, and in each a warp at a time.

mod async_groups;
mod barriers;
mod collectives;
mod cp_async;
mod execute;
mod global;
mod mbarrier;
mod memory;
mod mma;
mod tensor_map;
mod tma;
mod warp;
mod wgmma;
mod work_group;

use std::collections::BTreeSet;
use std::mem::swap;

use fastrand::Rng;
pub use global::GlobalMemory;
use memory::Memory;
use warp::Warp;
use work_group::WorkGroup;

use crate::ptx::Kernel;
use crate::ptx::instruction::{Instruction, Op};
use crate::settings::Device;
use crate::{Result, ensure};

/// The byte of what nothing has written, or a copy has yet to. Work-groups take these in turn. The
/// first is NaN in every float type, and outlives a product with zero. The second is large and
/// finite, for kernels that compute a NaN result again by a slower way.
const POISONS: [u8; 2] = [0xff, 0x5b];

const MAX_GROUP_SIZE: u32 = 1024;
/// With this many turns for each work-group, one would have ended if it could.
const MAX_IDLE_TURNS: usize = 1000;

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub parameters: &'a [u8],
    pub groups: [u32; 3],
    pub group_size: [u32; 3],
}

/// What a launch ran.
pub struct Trace<'a> {
    pub opcodes: BTreeSet<&'a str>,
    /// Of NVIDIA's matrix instructions.
    pub multiply_adds: u64,
}

impl<'a> Launch<'a> {
    pub fn run(
        &self,
        device: Device,
        global: &mut GlobalMemory,
        rng: &mut Rng,
    ) -> Result<Trace<'a>> {
        self.check(device)?;
        let mut runs = vec![0; self.kernel.code.len()];
        let mut order = Vec::from_iter(0..self.groups.iter().product());
        // Those that wait for others start in order, one for each compute unit, and then take turns.
        let waits = self.kernel.code.iter().any(|it| matches!(it.op, Op::Poll(_)));
        let room = if waits { device.compute_units as usize } else { 1 };
        if !waits {
            rng.shuffle(&mut order);
        }
        let poisons = POISONS.into_iter().cycle().skip(rng.usize(..POISONS.len()));
        let mut pending = order.into_iter().zip(poisons);
        let (mut resident, mut spare_warps, mut idle_turns) = (Vec::new(), Vec::new(), 0);
        loop {
            for (number, poison) in pending.by_ref().take(room - resident.len()) {
                let mut warps = spare_warps.pop().unwrap_or_else(|| self.warps());
                warps.iter_mut().for_each(|warp| warp.start(self, number));
                resident.push((
                    number,
                    WorkGroup::new(self, Memory::new(self, poison), rng.fork()),
                    warps,
                ));
            }
            if resident.is_empty() {
                break;
            }
            let turn = rng.usize(..resident.len());
            let (number, group, warps) = &mut resident[turn];
            swap(global, &mut group.memory.global);
            let outcome = group.run(warps);
            swap(global, &mut group.memory.global);
            idle_turns += 1;
            if outcome.map_err(|error| format!("work-group {number}: {error}"))? {
                runs.iter_mut().zip(&group.runs).for_each(|(all, own)| *all += own);
                spare_warps.push(resident.swap_remove(turn).2);
                idle_turns = 0;
            }
            ensure!(
                idle_turns < MAX_IDLE_TURNS * room,
                "deadlock: its work-groups wait for one another"
            );
        }
        let ran = self.kernel.code.iter().zip(runs).filter(|pair| pair.1 > 0);
        Ok(Trace {
            multiply_adds: ran.clone().map(|(it, runs)| runs * multiply_adds(&it.op)).sum(),
            opcodes: ran.map(|(it, _)| it.opcode.as_str()).collect(),
        })
    }

    fn warps(&self) -> Vec<Warp> {
        Vec::from_iter(
            (0..self.threads().div_ceil(32) as usize).map(|number| Warp::new(number, self)),
        )
    }

    fn threads(&self) -> u32 {
        self.group_size.iter().product()
    }

    fn check(&self, device: Device) -> Result<()> {
        let Kernel { sm, is_arch_specific, required_group_size, ref code, .. } = *self.kernel;
        let fits = sm == device.sm || sm < device.sm && !is_arch_specific;
        ensure!(fits, "its target sm_{sm} does not run on sm_{}", device.sm);
        let size = self.group_size;
        let is_allowed = required_group_size.is_none_or(|required| required == size);
        ensure!(is_allowed && self.threads() <= MAX_GROUP_SIZE, "it takes no groups of {size:?}");
        code.iter().try_for_each(|instruction| match &instruction.op {
            Op::Invalid(why) => Err(format!("{}: {why}", place(instruction))),
            _ => Ok(()),
        })
    }
}

/// A warp's share of a matrix instruction: the accumulators of its 32 lanes, times K.
fn multiply_adds(op: &Op) -> u64 {
    let (accumulators, k) = match op {
        Op::Mma(mma) => {
            // B is K by 8, in registers of 4 bytes or of one f64.
            let bytes = mma.types[1].bytes();
            (mma.d.len(), 32 * mma.b.len() * bytes.max(4) / bytes / 8)
        }
        Op::Wgmma(wgmma) => (wgmma.accumulators.len(), 32 / wgmma.types[1].bytes()),
        _ => (0, 0),
    };
    (32 * accumulators * k) as u64
}

fn place(instruction: &Instruction) -> String {
    format!("PTX line {} ({})", instruction.line, instruction.opcode)
}

/// The numbers of the set bits.
fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// What two readings of an asynchronous operand, at its issue and at its wait, leave certain.
fn poison_if_changed(early: &mut [u8], late: &[u8], poison: u8) {
    if early != late {
        early.fill(poison);
    }
}

/// Swaps the 16-byte chunks within each `span` bytes, by the address's bits from the seventh up.
fn swizzle(address: u64, span: u64) -> u64 {
    address ^ (address >> 7 & (span / 16 - 1)) << 4
}

fn number_in(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
}
