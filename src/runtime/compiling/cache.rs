//! The primitive cache: a backend's most recently used plans and executables.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex};

use super::blob::Digest;
use super::choice::Choice;
use super::executable::Executable;
use super::program::Programs;
use crate::desc::environment_variable;
use crate::error::Result;
use crate::lru::Lru;
use crate::ops::Problem;
use crate::runtime::host::settings::understood;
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

/// A cache that exists follows at its next [`PrimitiveCache::resize`].
pub(super) fn store_capacity(capacity: usize) {
    CAPACITY.store(capacity, SeqCst);
}

pub struct PrimitiveCache {
    pub programs: Programs,
    /// By the problem as the caller put it, so that a hit skips resolving and planning.
    choices: Lru<Problem, Arc<Choice>>,
    /// By the choice's id. A slot is locked while it is filled.
    executables: Lru<Digest, Arc<Mutex<Option<Arc<Executable>>>>>,
}

impl PrimitiveCache {
    pub(super) fn new() -> Self {
        let (choices, executables) = (Lru::new(capacity()), Lru::new(capacity()));
        Self { programs: Programs::default(), choices, executables }
    }

    pub(super) fn resize(&self) {
        self.choices.set_capacity(capacity());
        self.executables.set_capacity(capacity());
    }

    pub(super) fn has_executables(&self) -> bool {
        !self.executables.is_empty()
    }

    pub fn choice(
        &self,
        problem: Problem,
        choose: impl FnOnce(Problem) -> Result<Choice>,
    ) -> Result<Arc<Choice>> {
        match self.choices.get(&problem) {
            Some(choice) if !choice.is_refused(&self.programs) => return Ok(choice),
            Some(refused) => self.choices.retain(|_, choice| !Arc::ptr_eq(choice, &refused)),
            None => {}
        }
        let choice = Arc::new(choose(problem.clone())?);
        Ok(self.choices.get_or_insert(problem, || choice))
    }

    /// The executable, and whether it was already there.
    pub fn executable(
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
