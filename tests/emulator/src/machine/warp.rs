//! A warp's registers, and the paths that its lanes take.

use std::array;

use super::async_groups::AsyncGroups;
use super::work_group::WorkGroup;
use super::{Launch, cp_async, lanes_of, place, tma, wgmma};
use crate::ptx::Preset;
use crate::ptx::instruction::{Address, Convergence, Instruction, Op, Predicate, Register};
use crate::ptx::types::Lanes;
use crate::{Result, ensure};

/// NaN as a float, and far out of range as an index.
pub const JUNK: u64 = 0x7fdb_7fdb;

/// Lanes that are at one instruction.
#[derive(Clone, Copy)]
struct Path {
    at: usize,
    lanes: u32,
}

pub struct Warp {
    pub number: usize,
    pub registers: Vec<Lanes>,
    /// By rank.
    paths: Vec<Path>,
    /// The lanes that have not exited.
    live: u32,
    /// Whether it has arrived at the named barrier that it stands at.
    pub has_arrived: bool,
    /// Whether its last `mbarrier.try_wait` gave up.
    pub has_timed_out: bool,
    pub cp_asyncs: [AsyncGroups<cp_async::Copy>; 32],
    pub tma_stores: [AsyncGroups<tma::Store>; 32],
    pub wgmmas: wgmma::InFlight,
}

impl Warp {
    pub fn new(number: usize, launch: &Launch) -> Self {
        Self {
            number,
            registers: vec![[JUNK; 32]; launch.kernel.register_count],
            paths: Vec::new(),
            live: 0,
            has_arrived: false,
            has_timed_out: false,
            cp_asyncs: Default::default(),
            tma_stores: Default::default(),
            wgmmas: Default::default(),
        }
    }

    pub fn start(&mut self, launch: &Launch, group: u32) {
        let first = 32 * self.number as u32;
        let along = |index: u32, extents: [u32; 3], dim: usize| {
            u64::from(index / extents[..dim].iter().product::<u32>() % extents[dim])
        };
        for &(register, preset) in &launch.kernel.presets {
            self.registers[register] = match preset {
                Preset::Constant(value) => [value; 32],
                Preset::Lane => array::from_fn(|lane| lane as u64),
                Preset::ThreadId(dim) => {
                    array::from_fn(|lane| along(first + lane as u32, launch.group_size, dim))
                }
                Preset::GroupSize(dim) => [launch.group_size[dim].into(); 32],
                Preset::GroupId(dim) => [along(group, launch.groups, dim); 32],
                Preset::GroupCount(dim) => [launch.groups[dim].into(); 32],
            };
        }
        self.live = u32::MAX >> 32u32.saturating_sub(launch.threads() - first);
        self.paths = vec![Path { at: 0, lanes: self.live }];
        self.cp_asyncs.iter_mut().for_each(AsyncGroups::clear);
        self.wgmmas = Default::default();
    }

    pub fn has_exited(&self) -> bool {
        self.live == 0
    }

    pub fn whereabouts(&self, code: &[Instruction]) -> String {
        let line = |path: &Path| {
            let (warp, lanes) = (self.number, path.lanes);
            format!("\n    warp {warp}, lanes {lanes:#010x}, is at {}", place(&code[path.at]))
        };
        self.paths.iter().map(line).collect()
    }

    /// Runs up to `quantum` instructions, and gives their count. A path that must wait lets the
    /// next one run, and tries its instruction again later.
    pub fn run(&mut self, group: &mut WorkGroup, quantum: usize) -> Result<usize> {
        let (code, mut count, mut turn) = (group.code, 0, 0);
        while count < quantum && turn < self.paths.len() {
            let Path { at, lanes } = self.paths[turn];
            let instruction = &code[at];
            let active = instruction.guard.map_or(lanes, |guard| lanes & self.mask(guard));
            let number = self.number;
            let locate = |error| format!("warp {number} at {}: {error}", place(instruction));
            if active != 0 {
                if !self.has_converged(instruction.convergence, lanes, active).map_err(locate)?
                    || !self.execute(&instruction.op, active, group).map_err(locate)?
                {
                    turn += 1;
                    continue;
                }
                group.runs[at] += 1;
            }
            self.paths[turn].at += 1;
            match instruction.op {
                Op::Branch(target) if active == lanes => self.paths[turn].at = target,
                Op::Branch(target) if active != 0 => {
                    self.paths[turn].lanes &= !active;
                    self.paths.push(Path { at: target, lanes: active });
                }
                Op::Exit => self.exit(turn, active, group).map_err(locate)?,
                _ => {}
            }
            if self.paths.len() > 1 {
                self.reconverge(code);
            }
            (count, turn) = (count + 1, 0);
            // Whoever waited for this arrival gets the chance to run at once.
            if matches!(instruction.op, Op::Mbarrier { .. } | Op::Barrier(_)) {
                break;
            }
        }
        Ok(count)
    }

    fn has_converged(&self, convergence: Convergence, lanes: u32, active: u32) -> Result<bool> {
        let members = match convergence {
            Convergence::None => return Ok(true),
            Convergence::Warp => self.live,
            Convergence::Members(mask) => self.uniform(mask, active)? as u32 & self.live,
        };
        ensure!(active == members & lanes, "lanes {active:#x} run it, and {members:#x} should");
        Ok(active == members)
    }

    fn reconverge(&mut self, code: &[Instruction]) {
        self.paths.sort_unstable_by_key(|path| code[path.at].rank);
        self.paths.dedup_by(|later, earlier| {
            let meet = later.at == earlier.at;
            earlier.lanes |= if meet { later.lanes } else { 0 };
            meet
        });
    }

    fn exit(&mut self, turn: usize, lanes: u32, group: &mut WorkGroup) -> Result<()> {
        // The next work-group may take the local memory that these would read.
        let is_storing = lanes_of(lanes).any(|lane| !self.tma_stores[lane].is_empty());
        ensure!(!is_storing, "it ends with a TMA store in flight");
        self.live &= !lanes;
        self.paths[turn].lanes &= !lanes;
        self.paths.retain(|path| path.lanes != 0);
        if self.has_exited() {
            ensure!(self.wgmmas.is_empty(), "it ends with a wgmma in flight");
            group.barriers.leave();
        }
        Ok(())
    }

    /// The lanes in which it is true.
    pub fn mask(&self, predicate: Predicate) -> u32 {
        let values = &self.registers[predicate.register];
        let mask = (0..32).fold(0, |mask, lane| mask | (values[lane] as u32 & 1) << lane);
        if predicate.is_negated { !mask } else { mask }
    }

    pub fn uniform(&self, register: Register, active: u32) -> Result<u64> {
        let values = &self.registers[register];
        let first = values[active.trailing_zeros() as usize];
        let agree = lanes_of(active).all(|lane| values[lane] == first);
        ensure!(agree, "an operand differs among lanes that must agree on it");
        Ok(first)
    }

    pub fn address(&self, address: Address, lane: usize) -> u64 {
        self.registers[address.base][lane].wrapping_add(address.offset)
    }

    pub fn word(&self, register: Register, lane: usize) -> u32 {
        self.registers[register][lane] as u32
    }

    pub fn set(&mut self, register: Register, active: u32, values: Lanes) {
        let register = &mut self.registers[register];
        if active == u32::MAX {
            *register = values;
            return;
        }
        for lane in 0..32 {
            register[lane] = if active >> lane & 1 != 0 { values[lane] } else { register[lane] };
        }
    }
}
