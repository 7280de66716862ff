//! Shuffles, votes and elections within a warp.

use std::array;

use super::warp::{JUNK, Warp};
use crate::ptx::instruction::{Predicate, Register, Shuffle, ShuffleMode, Vote};

impl Warp {
    pub fn shuffle(&mut self, shuffle: &Shuffle, active: u32) {
        let sources: [Option<usize>; 32] = array::from_fn(|lane| {
            let (own, b) = (lane as i32, self.word(shuffle.lane, lane) as i32 & 31);
            let clamp = self.word(shuffle.clamp, lane) as i32;
            let segment = clamp >> 8 & 31;
            let bound = own & segment | clamp & 31 & !segment;
            let source = match shuffle.mode {
                ShuffleMode::Up => return (own - b >= bound).then(|| (own - b) as usize),
                ShuffleMode::Down => own + b,
                ShuffleMode::Butterfly => own ^ b,
                ShuffleMode::Index => own & segment | b & !segment,
            };
            (source <= bound).then_some(source as usize)
        });
        let values = array::from_fn(|lane| match sources[lane].unwrap_or(lane) {
            source if active >> source & 1 != 0 => self.word(shuffle.from, source).into(),
            _ => JUNK,
        });
        self.set(shuffle.to, active, values);
        self.set(shuffle.is_in_range, active, sources.map(|source| source.is_some().into()));
    }

    pub fn vote(&mut self, to: Register, mode: Vote, from: Predicate, active: u32) {
        let ballot = self.mask(from) & active;
        let outcome = match mode {
            Vote::Any => (ballot != 0).into(),
            Vote::All => (ballot == active).into(),
            Vote::Ballot => ballot.into(),
        };
        self.set(to, active, [outcome; 32]);
    }

    /// The ISA promises the same leader for the same members, but not which. GPUs take the first
    /// lane, so this takes the last.
    pub fn elect(&mut self, leader: Register, is_leader: Register, active: u32) {
        let elected = active.ilog2() as usize;
        self.set(leader, active, [elected as u64; 32]);
        self.set(is_leader, active, array::from_fn(|lane| (lane == elected).into()));
    }
}
