//! A sequence's length must cost neither planning nor compiles.

use dnnl::desc::DataType::F16;
use dnnl::desc::{MemoryDesc, arg};
use dnnl::device::Tier;
use dnnl::ops::rnn::{Cell, Direction, Rnn, tensors};
use dnnl::ops::{Problem, Propagation};
use dnnl::plan::Plan;

use crate::problems::{h100, plan};

/// Two layers of 1024 channels, at batch 64.
fn lstm(steps: i64, propagation: Propagation) -> Problem {
    let direction = Direction::LeftToRight;
    let rnn = Rnn { cell: Cell::Lstm, direction, activation: None, flags: 0 };
    let mut problem = Problem::new(rnn, propagation);
    let (sequence, weights) = (&[steps, 64, 1024][..], &[2, 1, 1024, 4, 1024][..]);
    for (id, dims) in [
        (arg::SRC_LAYER, sequence),
        (arg::WEIGHTS_LAYER, weights),
        (arg::WEIGHTS_ITER, weights),
        (arg::DST_LAYER, sequence),
    ] {
        let gradient = propagation.is_backward().then(|| tensors::gradient(id));
        for id in [id].into_iter().chain(gradient) {
            problem.set(id, MemoryDesc::any(dims, F16).unwrap(), tensors::usage(id, propagation));
        }
    }
    problem
}

/// Each round counts as one, even where they are chained.
fn launches(plan: &Plan) -> i64 {
    let repeated = plan.repeats.iter().map(|it| it.steps.len() as i64 * (it.rounds - 1));
    plan.steps.iter().map(|it| it.rounds as i64).sum::<i64>() + repeated.sum::<i64>()
}

#[test]
fn a_plan_does_not_grow_with_the_sequence() {
    use Propagation::*;
    for propagation in [ForwardInference, ForwardTraining, Backward] {
        let [short, long] =
            [800, 80_000].map(|steps| plan(lstm(steps, propagation), &h100(), Tier::Hopper));
        assert!(launches(&long) > 80_000, "{propagation}");
        assert!(long.steps.len() <= short.steps.len() + 4, "{propagation}: {}", long.name);
    }
}

#[test]
fn layers_share_their_launches() {
    let plan = plan(lstm(100, Propagation::ForwardInference), &h100(), Tier::Hopper);
    // Taken one by one, each of the 200 cells would have a GEMM and an update.
    assert!(launches(&plan) < 150, "{} launches in {}", launches(&plan), plan.name);
}

#[test]
fn layers_share_their_launches_going_backward() {
    let plan = plan(lstm(100, Propagation::Backward), &h100(), Tier::Hopper);
    // Taken one by one, each of the 200 cells would have a split GEMM and an update.
    assert!(launches(&plan) < 280, "{} launches in {}", launches(&plan), plan.name);
}

#[test]
fn cells_as_epilogues_assemble_without_spills() {
    let problems = [Propagation::ForwardInference, Propagation::ForwardTraining];
    let problems = problems.map(|propagation| ("LSTM", lstm(8, propagation)));
    let mut steps = crate::steps(problems, &h100(), "hopper");
    steps.retain(|(_, step)| step.kernel.source.contains("#define GATES 4"));
    assert!(!steps.is_empty());
    crate::assemble(steps, &h100());
}
