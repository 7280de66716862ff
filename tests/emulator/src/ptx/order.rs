//! Orders instructions so that a warp reconverges as early as it can.
//!
//! Branches go forward in this order unless they repeat a loop, and a loop comes before all that
//! follows it. So when the path at the lowest rank always runs first, the others wait at the join.

use super::instruction::{Instruction, Op};

pub fn rank(code: &mut [Instruction]) {
    let mut starts = vec![0];
    for (at, instruction) in code.iter().enumerate() {
        match instruction.op {
            Op::Branch(target) => starts.extend([target, at + 1]),
            Op::Exit => starts.push(at + 1),
            _ => {}
        }
    }
    starts.sort_unstable();
    starts.dedup();
    let block_at = |at| starts.binary_search(&at).expect("a block starts there");
    let successors_of = |&end: &usize| {
        let last = &code[end - 1];
        let target = if let Op::Branch(target) = last.op { Some(target) } else { None };
        let goes_on = last.guard.is_some() || !matches!(last.op, Op::Branch(_) | Op::Exit);
        target.into_iter().chain(goes_on.then_some(end)).map(block_at).collect()
    };
    let successors: Vec<Vec<usize>> = starts[1..].iter().map(successors_of).collect();

    let (mut search, mut reversed) = (Search::new(&successors), Vec::new());
    search.visit(0, &mut reversed);
    let places = reversed.iter().rev().flat_map(|&block| starts[block]..starts[block + 1]);
    for (rank, at) in places.enumerate() {
        code[at].rank = rank;
    }
}

const UNSEEN: usize = 0;
const PLACED: usize = usize::MAX;

/// Bourdoncle's weak topological order: Tarjan's search, repeated in each loop without its head.
struct Search<'a> {
    successors: &'a [Vec<usize>],
    numbers: Vec<usize>,
    stack: Vec<usize>,
}

impl<'a> Search<'a> {
    fn new(successors: &'a [Vec<usize>]) -> Self {
        Self { successors, numbers: vec![UNSEEN; successors.len()], stack: Vec::new() }
    }

    /// Gives the lowest number on the stack that `block` reaches.
    fn visit(&mut self, block: usize, reversed: &mut Vec<usize>) -> usize {
        if self.numbers[block] != UNSEEN {
            return self.numbers[block];
        }
        self.stack.push(block);
        let (number, successors) = (self.stack.len(), &self.successors[block]);
        self.numbers[block] = number;
        let lowest =
            successors.iter().fold(number, |low, &next| low.min(self.visit(next, reversed)));
        if lowest == number {
            for member in self.stack.drain(number - 1..) {
                self.numbers[member] = UNSEEN;
            }
            self.numbers[block] = PLACED;
            for &next in successors {
                self.visit(next, reversed);
            }
            reversed.push(block);
            return PLACED;
        }
        lowest
    }
}
