//! A graph through its life: ops are added, then connected, then divided.

use std::collections::HashSet;

use super::{Dag, Math, Op, Partition, dump, fusion};
use crate::desc::FpmathMode;
use crate::error::{Error, Result};
use crate::runtime::EngineKind;

/// Dividing this many takes some gigabytes.
pub const MAX_OPS: usize = 1 << 20;

pub struct Graph {
    engine_kind: EngineKind,
    pub math: Math,
    ops: Vec<Op>,
    ids: HashSet<usize>,
    /// Set by [`Graph::finalize`].
    dag: Option<Dag>,
    partitions: Vec<Partition>,
}

impl Graph {
    pub fn new(engine_kind: EngineKind, mode: FpmathMode) -> Self {
        let (math, (ops, ids, dag, partitions)) =
            (Math { mode, applies_to_int: false }, Default::default());
        Self { engine_kind, math, ops, ids, dag, partitions }
    }

    pub fn is_finalized(&self) -> bool {
        self.dag.is_some()
    }

    pub fn require_open(&self) -> Result<()> {
        match self.is_finalized() {
            true => Err(Error::InvalidGraph("the graph is finalized, and cannot change".into())),
            false => Ok(()),
        }
    }

    /// As in oneDNN, an op whose id the graph has already is passed over.
    pub fn add(&mut self, op: &Op) -> Result<()> {
        self.require_open()?;
        if !self.ids.contains(&op.id) {
            if self.ops.len() == MAX_OPS {
                return Err(Error::InvalidGraph(format!(
                    "{op} is past the limit of {MAX_OPS} ops"
                )));
            }
            self.ops.push(op.clone().checked()?);
            self.ids.insert(op.id);
        }
        Ok(())
    }

    pub fn finalize(&mut self) -> Result<()> {
        if !self.is_finalized() {
            self.dag = Some(Dag::new(self.ops.clone())?);
            (self.ops, self.ids) = Default::default();
        }
        Ok(())
    }

    /// Without `fuses`, each op is a partition.
    pub fn divide(&mut self, fuses: bool) -> Result<()> {
        let unready =
            || Error::InvalidGraph("the graph must be finalized before it is divided".into());
        let dag = self.dag.as_ref().ok_or_else(unready)?;
        dump::graph(&dag.ops, self.engine_kind, self.math);
        let partition = |ops: Vec<usize>| Partition::new(dag, &ops, self.engine_kind, self.math);
        self.partitions = fusion::groups(dag, fuses).into_iter().map(partition).collect();
        Ok(())
    }

    /// Each comes after those that it reads.
    pub fn partitions(&self) -> &[Partition] {
        &self.partitions
    }
}
