//! Requests at each limit of docs/robustness.md, and just past it.

use std::collections::HashSet;
use std::sync::Arc;

use dnnl::desc::DataType::F32;
use dnnl::desc::{FpmathMode, MemoryDesc, arg};
use dnnl::device::{Target, Tier};
use dnnl::error::{Error, Result};
use dnnl::graph::{Graph, MAX_OPS, Op, OpKind};
use dnnl::ops::sources::MAX_SOURCES;
use dnnl::ops::{self, Problem, Propagation};
use dnnl::plan::Plan;
use dnnl::runtime::EngineKind;

use crate::large::{Ops, SHAPES};
use crate::problems::{copy, desc, matmul, other_gpu};

/// For the device with the least room for a kernel's parameters.
fn plan(problem: Problem) -> Result<Plan> {
    let device = &other_gpu();
    ops::plan(&ops::resolve(problem, device)?, Target::new(device, Tier::Portable))
}

fn assert_refused(problem: Problem, cause: &str) {
    match plan(problem) {
        Err(Error::Unimplemented(sentence)) => assert!(sentence.contains(cause), "{sentence}"),
        other => panic!("{:?}, and not {cause}", other.map(|plan| plan.name)),
    }
}

#[test]
fn a_tensor_has_and_spans_at_most_2_to_the_40_elements() {
    let strided = |count, stride| MemoryDesc::from_strides(&[count], F32, &[stride]).unwrap();
    plan(copy(strided(1 << 40, 1), strided(1 << 40, 1))).unwrap();
    assert_refused(copy(strided((1 << 40) + 1, 0), strided((1 << 40) + 1, 1)), "2^40");
    assert_refused(copy(strided(2, 1 << 40), strided(2, 1)), "2^40");
    assert!(plan(matmul([0, 1 << 50, 1], [F32; 2], "ab")).unwrap().steps.is_empty());
}

#[test]
fn a_gemm_has_at_most_2_to_the_56_terms() {
    plan(matmul([1 << 18, 1 << 19, 1 << 19], [F32; 2], "ab")).unwrap();
    assert_refused(matmul([1 << 19; 3], [F32; 2], "ab"), "2^56");
}

#[test]
fn an_output_cannot_repeat_an_element() {
    let repeating = MemoryDesc::from_strides(&[2, 3], F32, &[0, 1]).unwrap();
    plan(copy(repeating.clone(), desc(&[2, 3], F32, "ab"))).unwrap();
    assert_refused(copy(desc(&[2, 3], F32, "ab"), repeating), "stride");
}

#[test]
fn a_sum_takes_the_most_sources() {
    let count = MAX_SOURCES as usize;
    let sum = ops::sum::Sum { scales: vec![dnnl::desc::Float(2.0); count] };
    let with =
        |problem: Problem, index| problem.input(arg::multiple_src(index), desc(&[5], F32, "a"));
    assert!(plan((0..count).fold(Problem::new(sum, Propagation::Undef), with)).is_ok());
}

#[test]
fn layers_of_an_rnn_share_their_sources_and_have_a_limit() {
    use ops::rnn::{Cell, Direction, Rnn, tensors};
    let rnn = |layers| {
        let rnn =
            Rnn { cell: Cell::Gru, direction: Direction::LeftToRight, activation: None, flags: 0 };
        let (data, weights) =
            (desc(&[3, 2, 8], F32, "abc"), desc(&[layers, 1, 8, 3, 8], F32, "abcde"));
        let mut problem = Problem::new(rnn, Propagation::Backward);
        for (id, desc) in [
            (arg::SRC_LAYER, &data),
            (arg::DST_LAYER, &data),
            (arg::WEIGHTS_LAYER, &weights),
            (arg::WEIGHTS_ITER, &weights),
        ] {
            for id in [id, tensors::gradient(id)] {
                problem.set(id, desc.clone(), tensors::usage(id, Propagation::Backward));
            }
        }
        problem
    };
    let sources = |layers| {
        let steps = plan(rnn(layers)).unwrap().steps;
        HashSet::<_>::from_iter(steps.iter().map(|step| Arc::as_ptr(&step.kernel))).len()
    };
    assert_eq!(sources(16), sources(8));
    assert_refused(rnn(1025), "limit");
}

#[test]
fn a_graph_takes_the_most_ops_and_stays_usable() {
    let mut graph = Graph::new(EngineKind::Gpu, FpmathMode::Strict);
    let (name, inputs, outputs, attributes) = Default::default();
    let mut op = Op { id: 0, kind: OpKind::Wildcard, name, inputs, outputs, attributes };
    while graph.add(&op).is_ok() {
        op.id += 1;
    }
    assert_eq!(op.id, MAX_OPS);
    assert!(matches!(graph.add(&op), Err(Error::InvalidGraph(it)) if it.contains("limit")));
    assert_eq!(graph.finalize(), Ok(()));
}

#[test]
fn the_partitions_of_a_large_graph_stay_small_enough_to_compile() {
    for (name, shape) in SHAPES {
        let mut ops = Ops::default();
        shape(&mut ops, 240);
        for partition in ops.divide().unwrap().partitions().iter().filter(|it| it.is_supported()) {
            assert!(partition.body.ops.len() <= 100, "{name}");
            plan(partition.body.recipe(false).expect(name).program.problem).expect(name);
        }
    }
}
