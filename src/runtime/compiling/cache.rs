//! The primitive cache: a backend's most recently used plans and executables.

use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

use lru::LruCache;

use super::blob::Digest;
use super::contexts;
use super::executable::Executable;
use super::program::Programs;
use crate::desc::environment_variable;
use crate::error::Result;
use crate::ops::Problem;
use crate::runtime::host::settings::understood;
use crate::runtime::primitive_desc::Choice;
use crate::sync::lock;

const DEFAULT_CAPACITY: usize = 1024;

static CAPACITY: LazyLock<AtomicUsize> = LazyLock::new(|| {
    let given = environment_variable("PRIMITIVE_CACHE_CAPACITY").and_then(|value| {
        let count = value.trim().parse::<i32>().ok().and_then(|count| count.try_into().ok());
        understood("ONEDNN_PRIMITIVE_CACHE_CAPACITY", &value, count, "a count")
    });
    given.unwrap_or(DEFAULT_CAPACITY).into()
});

/// How many primitives each backend keeps.
pub fn capacity() -> usize {
    CAPACITY.load(SeqCst)
}

pub fn set_capacity(capacity: usize) {
    CAPACITY.store(capacity, SeqCst);
    contexts::trim();
}

#[derive(Default)]
pub struct PrimitiveCache {
    pub(crate) programs: Programs,
    /// By the problem as the caller put it, so that a hit skips resolving and planning.
    choices: Recent<Problem, Arc<Choice>>,
    /// By the choice's id. A slot is locked while it is filled.
    executables: Recent<Digest, Arc<Mutex<Option<Arc<Executable>>>>>,
}

impl PrimitiveCache {
    pub(crate) fn trim(&self) {
        self.choices.trim();
        self.executables.trim();
    }

    pub(crate) fn has_executables(&self) -> bool {
        !lock(&self.executables.0).is_empty()
    }

    pub(crate) fn choice(
        &self,
        problem: Problem,
        choose: impl FnOnce(Problem) -> Result<Choice>,
    ) -> Result<Arc<Choice>> {
        let cached = lock(&self.choices.0).get(&problem).cloned();
        if let Some(choice) = cached {
            return Ok(choice);
        }
        let choice = Arc::new(choose(problem.clone())?);
        Ok(self.choices.get_or_insert(problem, || choice))
    }

    /// For when the tier that they chose turns out not to build.
    pub(crate) fn forget_choices(&self) {
        lock(&self.choices.0).clear();
    }

    /// The executable, and whether it was already there.
    pub(crate) fn executable(
        &self,
        id: Digest,
        build: impl FnOnce() -> Result<Executable>,
    ) -> Result<(Arc<Executable>, bool)> {
        let slot = self.executables.get_or_insert(id, Arc::default);
        let mut slot = lock(&slot);
        Ok(match &*slot {
            Some(executable) => (executable.clone(), true),
            None => (slot.insert(Arc::new(build()?)).clone(), false),
        })
    }
}

struct Recent<K: Hash + Eq, V>(Mutex<LruCache<K, V>>);

impl<K: Hash + Eq, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::unbounded()))
    }
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    fn get_or_insert(&self, key: K, make: impl FnOnce() -> V) -> V {
        let value = lock(&self.0).get_or_insert(key, make).clone();
        self.trim();
        value
    }

    fn trim(&self) {
        let mut entries = lock(&self.0);
        let excess = entries.len().saturating_sub(capacity());
        let evicted: Vec<_> = (0..excess).map(|_| entries.pop_lru()).collect();
        // Releasing a program calls the driver, which others need not wait for.
        drop(entries);
        drop(evicted);
    }
}
