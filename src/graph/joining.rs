//! Joins groups of ops whose steps the planner can fuse, or at least plan side by side.

use std::collections::HashMap;

use super::dag::MAX_SIDE_TENSORS;
use super::shapes::volume;
use super::{Class, Dag, Op, OpKind, Property};

/// Bounds a joined group, and the readers that are looked at for one of its ops.
const MAX_OPS: usize = 64;
/// Each doubles the ways in which a partition may run in place.
pub const MAX_SCATTERS: usize = 4;

/// Of the primitive that leads a chain, beyond one.
const MAX_OWN_TENSORS: usize = 2;
const FEW_ROWS: i64 = 16;

/// What a group's heaviest op is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sort {
    Light,
    Scatter,
    /// It may make the weights of a sum.
    SoftMax,
    Sum,
    Norm,
    Product,
    /// It stays as it is.
    Closed,
}

fn sort_of(kind: OpKind) -> Sort {
    match (kind, kind.class()) {
        (_, Class::Pointwise | Class::View | Class::Lookup) => Sort::Light,
        (OpKind::Scatter, _) => Sort::Scatter,
        (OpKind::SoftMax, _) => Sort::SoftMax,
        (OpKind::ReduceSum | OpKind::ReduceMean, _) => Sort::Sum,
        (OpKind::RMSNorm | OpKind::LayerNorm, _) => Sort::Norm,
        (OpKind::MatMul, _) => Sort::Product,
        _ => Sort::Closed,
    }
}

struct Joining<'a> {
    dag: &'a Dag,
    /// Each comes after those that it reads, so its number is its place in an order that can run.
    groups: Vec<Vec<usize>>,
    sorts: Vec<Sort>,
    owner: Vec<usize>,
}

/// Each of `groups` comes after those that it reads. `in_attention` has an entry for each op.
pub fn joined(dag: &Dag, groups: Vec<Vec<usize>>, in_attention: &[bool]) -> Vec<Vec<usize>> {
    let groups = by_depth(dag, groups);
    let sort =
        |&op: &usize| if in_attention[op] { Sort::Closed } else { sort_of(dag.ops[op].kind) };
    let sorts =
        groups.iter().map(|ops| ops.iter().map(sort).fold(Sort::Light, Sort::max)).collect();
    let mut joining = Joining { dag, owner: owners(dag, &groups), groups, sorts };
    joining.close_late_scatters();
    joining.join_siblings();
    // What follows a product, then what leads to one.
    joining.join_where(|it, [maker, reader]| {
        let takes_followers = match it.sorts[maker] {
            // One large GEMM gains nothing by storing several outputs.
            Sort::Product => it.has_siblings(maker) || it.has_few_rows(maker),
            sort => sort <= Sort::Scatter,
        };
        it.sorts[reader] <= Sort::Scatter && takes_followers
    });
    joining.join_along(|maker, reader| {
        maker == Sort::Light && matches!(reader, Sort::Sum | Sort::Norm)
    });
    joining.join_along(|maker, reader| (maker, reader) == (Sort::SoftMax, Sort::Sum));
    joining.join_along(|maker, reader| (maker, reader) == (Sort::Norm, Sort::Product));
    // One launch can make products of few rows that follow each other.
    joining.join_where(|it, groups| {
        groups.map(|group| it.sorts[group]) == [Sort::Product; 2]
            && groups.iter().any(|&group| it.has_few_rows(group))
    });
    joining.join_light_neighbours();
    joining.groups
}

fn owners(dag: &Dag, groups: &[Vec<usize>]) -> Vec<usize> {
    let mut owner = vec![0; dag.ops.len()];
    groups.iter().enumerate().for_each(|(group, ops)| ops.iter().for_each(|&op| owner[op] = group));
    owner
}

fn makers<'a>(dag: &'a Dag, ops: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
    ops.iter().flat_map(|&op| &dag.ops[op].inputs).filter_map(|input| dag.producer(input.id))
}

fn readers<'a>(dag: &'a Dag, tensors: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
    tensors.iter().flat_map(|&id| dag.consumers(id).iter().copied().take(MAX_OPS))
}

/// With each group as early as it can be, which brings together those that wait for the same one.
fn by_depth(dag: &Dag, groups: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let (owner, mut depths) = (owners(dag, &groups), vec![0; groups.len()]);
    for (group, ops) in groups.iter().enumerate() {
        depths[group] = 1 + makers(dag, ops).map(|op| depths[owner[op]]).max().unwrap_or(0);
    }
    let mut deep = Vec::from_iter(depths.into_iter().zip(groups));
    deep.sort_by_key(|it| it.0);
    deep.into_iter().map(|it| it.1).collect()
}

impl Joining<'_> {
    /// A Scatter whose data other groups read may run in place only after them, so it keeps its turn.
    fn close_late_scatters(&mut self) {
        let dag = self.dag;
        for (position, op) in dag.ops.iter().enumerate().filter(|it| it.1.kind == OpKind::Scatter) {
            let (group, tensors) = (self.owner[position], self.views_of(position, op.input(0)));
            if readers(dag, &tensors).any(|reader| self.owner[reader] != group) {
                self.sorts[group] = Sort::Closed;
            }
        }
    }

    /// MatMuls of one src, and GroupedMatMuls of one src and the same ends. With other ends, an op that
    /// follows the first could be made for only the rows of the second.
    fn join_siblings(&mut self) {
        let mut latest = HashMap::new();
        for (position, op) in self.dag.ops.iter().enumerate() {
            let is_open = self.sorts[self.owner[position]] == Sort::Product;
            let ends = (op.kind == OpKind::GroupedMatMul).then(|| op.input(2));
            if (op.kind == OpKind::MatMul && is_open || ends.is_some())
                && let Some(sibling) = latest.insert((op.input(0), ends), position)
            {
                self.join([sibling, position]);
            }
        }
    }

    /// Pointwise groups and Scatters that read one tensor, as a model's rotations of queries and keys do.
    fn join_light_neighbours(&mut self) {
        let mut latest = HashMap::new();
        for (position, op) in self.dag.ops.iter().enumerate() {
            for input in op.inputs.iter().filter(|it| it.property != Property::HostScalar) {
                if self.sorts[self.owner[position]] <= Sort::Scatter
                    && let Some(neighbour) = latest.insert(input.id, position)
                {
                    self.join([neighbour, position]);
                }
            }
        }
    }

    /// Groups of which the second reads the first, where they `go_together`.
    fn join_where(&mut self, go_together: impl Fn(&Self, [usize; 2]) -> bool) {
        for reader in 0..self.dag.ops.len() {
            for maker in makers(self.dag, &[reader]) {
                if go_together(self, [maker, reader].map(|op| self.owner[op])) {
                    self.join([maker, reader]);
                }
            }
        }
    }

    /// The same, by their sorts alone.
    fn join_along(&mut self, go_together: fn(Sort, Sort) -> bool) {
        self.join_where(|it, [maker, reader]| go_together(it.sorts[maker], it.sorts[reader]));
    }

    fn ops(&self, group: usize) -> impl Iterator<Item = &Op> {
        self.groups[group].iter().take(MAX_OPS).map(|&op| &self.dag.ops[op])
    }

    fn has_siblings(&self, group: usize) -> bool {
        self.ops(group).filter(|op| op.kind == OpKind::MatMul).count() > 1
    }

    /// As far as the graph gives the dims of what its products and norms read.
    fn has_few_rows(&self, group: usize) -> bool {
        let rows = |op: &Op| Some(volume(op.inputs[0].known_dims()?.split_last()?.1));
        self.ops(group)
            .filter(|op| sort_of(op.kind) >= Sort::Norm)
            .filter_map(rows)
            .any(|rows| rows <= FEW_ROWS)
    }

    /// A tensor, and those that the views in the group of `op` make of it, or make it of.
    fn views_of(&self, op: usize, id: usize) -> Vec<usize> {
        let (dag, mut tensors, mut next) = (self.dag, vec![id], 0);
        let is_own_view = |&it: &usize| {
            self.owner[it] == self.owner[op] && dag.ops[it].kind.class() == Class::View
        };
        while let Some(&id) = tensors.get(next) {
            for view in readers(dag, &[id]).chain(dag.producer(id)).filter(is_own_view) {
                let ends = [dag.ops[view].input(0), dag.ops[view].output(0)];
                tensors.extend(ends.into_iter().find(|end| !tensors.contains(end)));
            }
            next += 1;
        }
        tensors
    }

    /// Joins the groups of two ops in the place of either, if no group between them is in the way.
    fn join(&mut self, ops: [usize; 2]) {
        let (dag, [a, b]) = (self.dag, ops.map(|op| self.owner[op]));
        let (early, late) = (a.min(b), a.max(b));
        if a == b || self.groups[a].len() + self.groups[b].len() > MAX_OPS {
            return;
        }
        let all = [&self.groups[early][..], &self.groups[late]].concat();
        let is_scatter = |op: &usize| dag.ops[*op].kind == OpKind::Scatter;
        // A Scatter's data and its output must stay ports, to be written in place.
        let is_cut_off = |&op: &usize| {
            let ends = [dag.ops[op].input(0), dag.ops[op].output(0)];
            let tensors = ends.map(|id| self.views_of(op, id)).concat();
            let makers = tensors.iter().filter_map(|&id| dag.producer(id));
            readers(dag, &tensors).chain(makers).any(|it| self.owner[it] == a + b - self.owner[op])
        };
        let scatters = || all.iter().filter(|op| is_scatter(op));
        // Any of these might end up in one kernel.
        let light = all.iter().filter(|&&op| dag.ops[op].kind.has_terms());
        if dag.side_tensors(light) + MAX_OWN_TENSORS > MAX_SIDE_TENSORS
            || scatters().count() > MAX_SCATTERS
            || scatters().any(is_cut_off)
        {
            return;
        }
        let is_between = |op: usize| early < self.owner[op] && self.owner[op] < late;
        let readers = self.groups[early].iter().flat_map(|&op| dag.successors(op));
        let (from, to) = if !makers(dag, &self.groups[late]).any(is_between) {
            (late, early)
        } else if readers.enumerate().all(|(count, op)| count < MAX_OPS && !is_between(op)) {
            (early, late)
        } else {
            return;
        };
        all.iter().for_each(|&op| self.owner[op] = to);
        self.sorts[to] = self.sorts[to].max(self.sorts[from]);
        (self.groups[from], self.groups[to]) = (Vec::new(), all);
    }
}
