//! What a work-group's warps share, and the order in which they run.

use fastrand::Rng;

use super::barriers::NamedBarriers;
use super::mbarrier::Mbarriers;
use super::memory::Memory;
use super::warp::Warp;
use super::{Launch, tma};
use crate::ptx::instruction::Instruction;
use crate::{Result, ensure};

/// Ends a loop that never would, within a minute or so.
const MAX_INSTRUCTIONS: usize = 1 << 30;

pub struct WorkGroup<'a> {
    pub code: &'a [Instruction],
    /// How often a warp has run each instruction.
    pub runs: Vec<u64>,
    pub has_polled: bool,
    pub rng: Rng,
    pub memory: Memory<'a>,
    pub barriers: NamedBarriers,
    pub mbarriers: Mbarriers,
    pub tma_loads: Vec<tma::Load>,
}

impl<'a> WorkGroup<'a> {
    pub fn new(launch: &Launch<'a>, memory: Memory<'a>, rng: Rng) -> Self {
        Self {
            code: &launch.kernel.code,
            runs: vec![0; launch.kernel.code.len()],
            has_polled: false,
            rng,
            memory,
            barriers: NamedBarriers::new(launch.threads().div_ceil(32)),
            mbarriers: Mbarriers::default(),
            tma_loads: Vec::new(),
        }
    }

    /// The warps and TMA have priorities, and the first that can make progress does. So one can run
    /// far ahead of another, which taking turns would never show. Priorities change now and then.
    ///
    /// Returns whether it has ended. If not, it may be waiting for other work-groups.
    pub fn run(&mut self, warps: &mut [Warp]) -> Result<bool> {
        let mut agents = Vec::from_iter(0..=warps.len());
        self.rng.shuffle(&mut agents);
        let (patience, mut instructions) = (4 << self.rng.u32(0..6), 0);
        'turns: while instructions < MAX_INSTRUCTIONS {
            for at in 0..agents.len() {
                let quantum = 8 << self.rng.u32(0..8);
                let progress = match warps.get_mut(agents[at]) {
                    Some(warp) => warp.run(self, quantum)?,
                    None => self.complete_a_tma_load()?.into(),
                };
                if progress == 0 {
                    continue;
                }
                instructions += progress;
                if self.rng.u32(0..patience) == 0 {
                    let agent = agents.remove(at);
                    agents.insert(self.rng.usize(0..=agents.len()), agent);
                }
                if warps.iter().all(Warp::has_exited) {
                    ensure!(self.tma_loads.is_empty(), "it ends with a TMA load in flight");
                    return Ok(true);
                }
                if std::mem::take(&mut self.has_polled) {
                    return Ok(false);
                }
                continue 'turns;
            }
            return Err(format!("deadlock{}", self.whereabouts(warps)));
        }
        Err(format!("no end after {instructions} instructions{}", self.whereabouts(warps)))
    }

    fn whereabouts(&self, warps: &[Warp]) -> String {
        warps.iter().map(|warp| warp.whereabouts(self.code)).collect()
    }
}
