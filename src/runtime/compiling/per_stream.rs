//! State that each stream has its own copy of, kept by the object that it is about.
//!
//! A stream has a lane number, which a later stream takes over. So streams share no lock, and the
//! state dies with its owner instead of lingering in every stream that it met.

use std::sync::{Mutex, MutexGuard, OnceLock};

use crate::sync::lock;

const CHUNK: usize = 8;

#[derive(Default)]
pub struct Lanes<T> {
    first: [Lane<T>; CHUNK],
    rest: OnceLock<Box<Lanes<T>>>,
}

/// A cache line each, so that neighbours do not slow each other.
#[derive(Default)]
#[repr(align(64))]
struct Lane<T>(Mutex<T>);

impl<T: Default> Lanes<T> {
    pub fn lock(&self, lane: usize) -> MutexGuard<'_, T> {
        let chunk = (0..lane / CHUNK).fold(self, |chunk, _| chunk.rest.get_or_init(Box::default));
        lock(&chunk.first[lane % CHUNK].0)
    }
}

/// Hands out the lowest number that is not in use.
#[derive(Default)]
pub struct LaneNumbers(Mutex<Vec<bool>>);

impl LaneNumbers {
    pub fn take(&self) -> usize {
        let mut in_use = lock(&self.0);
        let lane = in_use.iter().position(|&taken| !taken).unwrap_or(in_use.len());
        if lane == in_use.len() {
            in_use.push(true);
        }
        in_use[lane] = true;
        lane
    }

    pub fn give_back(&self, lane: usize) {
        lock(&self.0)[lane] = false;
    }
}
