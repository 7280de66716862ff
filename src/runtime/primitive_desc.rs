//! A primitive descriptor: a resolved problem, and the implementation chosen for it.

use std::ffi::CStr;
use std::sync::Arc;

use super::compiling::blob::Digest;
use super::compiling::choice::Choice;
use super::engine::{Engine, EngineKind};
use crate::desc::MemoryDesc;
use crate::error::{Error, Result};
use crate::ops::{self, Problem};

#[derive(Clone)]
pub struct PrimitiveDesc {
    engine: Arc<Engine>,
    /// A reorder's source and destination engines.
    ends: Option<[Arc<Engine>; 2]>,
    choice: Arc<Choice>,
    /// Keeps alive what queries have lent from the implementations that were passed over.
    earlier: Vec<Arc<Choice>>,
    is_clone: bool,
}

impl PrimitiveDesc {
    pub fn new(engine: Arc<Engine>, problem: Problem) -> Result<Self> {
        let backend = engine.backend()?;
        let choice = backend.cache.choice(problem, |problem| {
            let resolved = ops::resolve(problem, &backend.device)?;
            Choice::new(backend.compiler(), resolved.into(), backend.tier())
        })?;
        Ok(Self { engine, ends: None, choice, earlier: Vec::new(), is_clone: false })
    }

    /// A reorder runs on the GPU engine, where one of its ends is one. Between two contexts it runs
    /// in dst's, so that only inputs have to cross.
    pub fn reorder(src: Arc<Engine>, dst: Arc<Engine>, problem: Problem) -> Result<Self> {
        let runs_on_dst = dst.kind() == EngineKind::Gpu && !src.shares_memory_with(&dst);
        let engine = if runs_on_dst { dst.clone() } else { src.clone() };
        Ok(Self { ends: Some([src, dst]), ..Self::new(engine, problem)? })
    }

    /// As in oneDNN, a caller's clone has no further implementations.
    pub fn detached(&self) -> Self {
        Self { earlier: Vec::new(), is_clone: true, ..self.clone() }
    }

    /// Moves on to the next slower implementation. After the last, nothing changes.
    pub fn next_implementation(&mut self) -> Result<()> {
        let mut tier = self.choice.tier.next().filter(|_| !self.is_clone && self.ends.is_none());
        while let Some(next) = tier {
            let choice =
                Choice::new(self.engine.backend()?.compiler(), self.choice.problem.clone(), next)?;
            if choice.name != self.choice.name {
                self.earlier.push(std::mem::replace(&mut self.choice, choice.into()));
                return Ok(());
            }
            tier = choice.tier.next();
        }
        Err(Error::LastImplementation)
    }

    pub fn problem(&self) -> &Problem {
        &self.choice.problem
    }

    /// The engine that computes.
    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    /// The src engine of a reorder from another context.
    pub fn remote_engine(&self) -> Option<&Arc<Engine>> {
        let [src, _] = self.ends.as_ref()?;
        (src.kind() == self.engine.kind() && !src.shares_memory_with(&self.engine)).then_some(src)
    }

    /// Whether a stream of `engine` may execute it. Either end of a reorder will do, unless one is a
    /// GPU engine and the other is not.
    pub(super) fn takes_streams_of(&self, engine: &Arc<Engine>) -> bool {
        let mut engines = std::iter::once(&self.engine).chain(self.ends.iter().flatten());
        engine.kind() == self.engine.kind() && engines.any(|it| Arc::ptr_eq(it, engine))
    }

    pub fn reorder_engines(&self) -> Option<&[Arc<Engine>; 2]> {
        self.ends.as_ref()
    }

    pub fn name(&self) -> &CStr {
        &self.choice.name
    }

    pub fn scratchpad(&self) -> &MemoryDesc {
        &self.choice.scratchpad
    }

    /// The most scratch that the library takes for an execution.
    pub fn memory_consumption(&self) -> usize {
        let backend = self.engine.backend().ok().filter(|_| self.scratchpad().is_zero());
        backend.map_or(0, |backend| self.choice.allowance(backend.compiler()))
    }

    pub fn cache_blob_id(&self) -> &Digest {
        &self.choice.id
    }

    pub(super) fn choice(&self) -> &Arc<Choice> {
        &self.choice
    }

    /// The engine field of a verbose line.
    pub(super) fn engine_label(&self) -> String {
        match &self.ends {
            Some([src, dst]) if src.kind() != dst.kind() => {
                if src.kind() == EngineKind::Cpu { "cpu2gpu" } else { "gpu2cpu" }.into()
            }
            _ => self.engine.label(),
        }
    }
}
