//! Divides a graph's ops into the groups that become partitions, in time linear in the graph.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::attention::Pattern;
use super::{Class, Dag, OpKind, joining};

/// The most ops that follow one into its group.
const MAX_FOLLOWERS: usize = 20;

struct Groups<'a> {
    dag: &'a Dag,
    /// For each op, its place in `members`.
    owner: Vec<Option<usize>>,
    members: Vec<Vec<usize>>,
}

/// Each group comes after those that it reads, and lists its ops in order.
pub fn groups(dag: &Dag, fuses: bool) -> Vec<Vec<usize>> {
    let mut groups = Groups::new(dag);
    if fuses {
        groups.claim_attention();
        let is_attention = Vec::from_iter(groups.owner.iter().map(Option::is_some));
        groups.claim_chains();
        let joined = joining::joined(dag, groups.ordered(), &is_attention);
        groups = Groups::new(dag);
        joined.into_iter().for_each(|ops| groups.claim(ops));
    }
    groups.ordered()
}

fn positions(dag: &Dag, class: Class) -> impl Iterator<Item = usize> {
    (0..dag.ops.len()).filter(move |&it| dag.ops[it].kind.class() == class)
}

fn may_follow(seed: OpKind, follower: OpKind) -> bool {
    match follower.class() {
        Class::View => true,
        // A Scatter's output must stay a port, to be written in place.
        Class::Pointwise if seed == OpKind::Scatter => false,
        Class::Pointwise => !follower.dequantizes() || seed == OpKind::Gather,
        // It may then go first, so that only what it gathers is dequantized.
        Class::Lookup => seed == OpKind::Dequantize,
        _ => false,
    }
}

impl<'a> Groups<'a> {
    fn new(dag: &'a Dag) -> Self {
        Self { dag, owner: vec![None; dag.ops.len()], members: Vec::new() }
    }

    fn claim_attention(&mut self) {
        let dag = self.dag;
        // Through views, a MatMul that makes a mask would pass for the one that makes scores.
        for find in [Pattern::find, Pattern::through_views] {
            let patterns = positions(dag, Class::Primitive).filter_map(|anchor| find(dag, anchor));
            patterns.for_each(|pattern| self.claim(pattern.partition(dag)));
        }
    }

    fn claim_chains(&mut self) {
        let dag = self.dag;
        positions(dag, Class::Primitive).for_each(|seed| self.grow(seed));
        positions(dag, Class::Primitive).for_each(|seed| self.join_gated_mlp(seed));
        let is_light = |&it: &usize| {
            matches!(dag.ops[it].kind.class(), Class::Pointwise | Class::View | Class::Lookup)
        };
        (0..dag.ops.len()).filter(is_light).for_each(|seed| self.grow(seed));
    }

    /// Makes a group of `ops`, unless one of them is taken.
    fn claim(&mut self, ops: Vec<usize>) {
        if ops.iter().all(|&op| self.owner[op].is_none()) {
            ops.iter().for_each(|&op| self.owner[op] = Some(self.members.len()));
            self.members.push(ops);
        }
    }

    /// Groups an op with the longest run of light ops after it of which only the last is read
    /// elsewhere, and with the dequantizations, views and Gathers that they alone read.
    fn grow(&mut self, seed: usize) {
        if self.owner[seed].is_some() {
            return;
        }
        let dag = self.dag;
        let (mut ops, mut closed, mut readers) = (vec![seed], 1, BTreeSet::new());
        while let Some(last) = ops.last().map(|&last| &dag.ops[last]) {
            let next = last.outputs.first().map_or(&[][..], |output| dag.consumers(output.id));
            if ops.len() > MAX_FOLLOWERS || next.len() > MAX_FOLLOWERS || last.kind.quantizes() {
                break;
            }
            readers.extend(next);
            let can_follow = |&op: &usize| {
                self.owner[op].is_none() && may_follow(dag.ops[seed].kind, dag.ops[op].kind)
            };
            let Some(follower) = readers.pop_first().filter(can_follow) else { break };
            if !dag.has_room(&ops, follower) {
                break;
            }
            ops.push(follower);
            if readers.is_empty() {
                closed = ops.len();
            }
        }
        ops.truncate(closed);
        // Each op that is added is itself looked behind.
        let (mut next, max) = (0, ops.len() + dag.ops[seed].inputs.len() + MAX_FOLLOWERS);
        while let Some(&op) = ops.get(next) {
            let feeders = dag.ops[op].inputs.iter().filter_map(|input| self.feeder(input.id));
            for feeder in feeders {
                if !ops.contains(&feeder) && ops.len() < max && dag.has_room(&ops, feeder) {
                    ops.push(feeder);
                }
            }
            next += 1;
        }
        self.claim(ops);
    }

    /// The free op that makes a tensor for one reader, if that reader can do without the copy.
    fn feeder(&self, id: usize) -> Option<usize> {
        let dag = self.dag;
        let position = dag.producer(id).filter(|_| dag.consumers(id).len() == 1)?;
        let op = &dag.ops[position];
        let dequantizes = |id| dag.producer(id).is_some_and(|op| dag.ops[op].kind.dequantizes());
        let is_free = op.kind.dequantizes()
            || matches!(op.kind.class(), Class::View | Class::Lookup)
            || op.kind == OpKind::TypeCast && dequantizes(op.input(0));
        (is_free && self.owner[position].is_none()).then_some(position)
    }

    /// The one op that reads what the group of `op` makes.
    fn sole_reader(&self, op: usize) -> Option<usize> {
        let last = self.members[self.owner[op]?].iter().max()?;
        let &[reader] = self.dag.consumers(self.dag.ops[*last].outputs.first()?.id) else {
            return None;
        };
        Some(reader)
    }

    /// Joins two MatMuls of one src, of which one gates the other, with the MatMul after them.
    fn join_gated_mlp(&mut self, gate: usize) {
        let ops = &self.dag.ops;
        let is_matmul = |&op: &usize| ops[op].kind == OpKind::MatMul;
        let find = || {
            let gated = self.sole_reader(Some(gate).filter(is_matmul)?)?;
            let is_twin = |op: &usize| is_matmul(op) && ops[*op].input(0) == ops[gate].input(0);
            let up = self.members[self.owner[gated]?].first().copied().filter(is_twin)?;
            let down = self.sole_reader(up).filter(is_matmul)?;
            let matmuls = |op: usize| {
                self.members[self.owner[op].unwrap_or(0)].iter().filter(|it| is_matmul(it)).count()
            };
            [gate, up, down].into_iter().all(|op| matmuls(op) == 1).then_some([up, down])
        };
        for other in find().into_iter().flatten() {
            let (Some(from), Some(to)) = (self.owner[other], self.owner[gate]) else { continue };
            let moved = std::mem::take(&mut self.members[from]);
            moved.iter().for_each(|&op| self.owner[op] = Some(to));
            self.members[to].extend(moved);
        }
    }

    /// An op that is still free makes a group. Where groups wait for each other, the earliest op
    /// leaves its own, and goes first alone.
    fn ordered(mut self) -> Vec<Vec<usize>> {
        let (dag, count) = (self.dag, self.dag.ops.len());
        (0..count).for_each(|position| self.claim(vec![position]));
        let owner: Vec<usize> = self.owner.into_iter().flatten().collect();
        // A Scatter may run in place, so it also waits for the earlier readers of its data.
        let overwriters = dag.overwriters();
        let crossings = |op: usize| {
            let (owner, later) =
                (&owner, dag.successors(op).chain(overwriters[op].iter().copied()));
            later.map(|next| owner[next]).filter(move |&group| group != owner[op])
        };
        let mut waiting = vec![0_usize; self.members.len()];
        (0..count).flat_map(crossings).for_each(|group| waiting[group] += 1);
        self.members.iter_mut().for_each(|ops| ops.sort_unstable());
        let entry = |group: usize, ops: &[usize]| ops.last().map(|&last| Reverse((last, group)));
        let free = (0..waiting.len()).filter(|&group| waiting[group] == 0);
        let mut ready: BinaryHeap<_> = free.filter_map(|it| entry(it, &self.members[it])).collect();
        let (mut ordered, mut is_done, mut earliest) = (Vec::new(), vec![false; count], 0);
        loop {
            while is_done.get(earliest) == Some(&true) {
                earliest += 1;
            }
            let ops = match ready.pop() {
                Some(Reverse((_, group))) => std::mem::take(&mut self.members[group]),
                None if earliest == count => return ordered,
                None => vec![self.members[owner[earliest]].remove(0)],
            };
            for group in ops.iter().copied().flat_map(crossings) {
                waiting[group] -= 1;
                ready.extend(entry(group, &self.members[group]).filter(|_| waiting[group] == 0));
            }
            ops.iter().for_each(|&op| is_done[op] = true);
            ordered.push(ops);
        }
    }
}
