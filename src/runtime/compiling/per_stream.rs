//! State that each stream has its own copy of, kept by the object that it is about.
//!
//! A stream has a slot, which a later stream takes over. So streams share no lock, and the state
//! dies with its owner instead of lingering in every stream that it met.

use std::sync::{Mutex, OnceLock};

use crate::sync::lock;

const CHUNK: usize = 8;

pub struct PerStream<T> {
    first: [Padded<T>; CHUNK],
    rest: OnceLock<Box<PerStream<T>>>,
}

/// A cache line each, so that neighbours do not slow each other.
#[repr(align(64))]
struct Padded<T>(OnceLock<T>);

impl<T> Default for PerStream<T> {
    fn default() -> Self {
        Self { first: std::array::from_fn(|_| Padded(OnceLock::new())), rest: OnceLock::new() }
    }
}

impl<T> PerStream<T> {
    #[inline]
    pub fn get_or_init(&self, slot: usize, make: impl FnOnce() -> T) -> &T {
        let chunk = (0..slot / CHUNK).fold(self, |chunk, _| chunk.rest.get_or_init(Box::default));
        chunk.first[slot % CHUNK].0.get_or_init(make)
    }
}

/// Hands out the lowest slot that is not in use.
#[derive(Default)]
pub struct StreamSlots(Mutex<Vec<bool>>);

impl StreamSlots {
    pub fn take(&self) -> usize {
        let mut in_use = lock(&self.0);
        let slot = in_use.iter().position(|&taken| !taken).unwrap_or(in_use.len());
        if slot == in_use.len() {
            in_use.push(true);
        }
        in_use[slot] = true;
        slot
    }

    pub fn give_back(&self, slot: usize) {
        lock(&self.0)[slot] = false;
    }
}
