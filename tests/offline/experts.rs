//! TopK, Route and GroupedMatMul, as their graphs lower them.

use std::collections::HashSet;

use dnnl::desc::DataType::{self, *};
use dnnl::desc::FpmathMode;
use dnnl::device::Tier;
use dnnl::graph::Attribute::*;
use dnnl::graph::OpKind::*;
use dnnl::graph::Value;
use dnnl::ops::Problem;

use crate::graphs::{Builder, ints};
use crate::portable::check_spills;
use crate::problems::{amd, h100, intel, plan};
use crate::{assemble, steps};

const VOCABULARY: i64 = 128_256;
const EXPERTS: i64 = 128;

fn top_k(dims: [i64; 2], data_type: DataType, k: i64) -> Problem {
    let mut graph = Builder::new(FpmathMode::Strict);
    let src = graph.input(data_type, &dims);
    graph.add_making(TopK, &[&src], &[S32, data_type], [(K, ints(&[k]))]);
    graph.problem()
}

fn route(tokens: i64) -> Problem {
    let mut graph = Builder::new(FpmathMode::Strict);
    let ids = graph.input(S32, &[tokens, 8]);
    graph.add_making(Route, &[&ids], &[S32; 3], [(Groups, ints(&[EXPERTS]))]);
    graph.problem()
}

/// The SiLU of a product, times a tensor.
fn gated(rows: i64) -> Problem {
    let mut graph = Builder::new(FpmathMode::Strict);
    let [src, weights, up] = [&[rows, 2048][..], &[EXPERTS, 768, 2048], &[rows, 768]]
        .map(|dims| graph.input(Bf16, dims));
    let (ends, transposed) = (graph.input(S32, &[EXPERTS]), [(TransposeB, Value::Flag(true))]);
    let gate = graph.add_with(GroupedMatMul, &[&src, &weights, &ends], Bf16, transposed);
    let sigmoid = graph.add(Sigmoid, &[&gate], Bf16);
    let active = graph.add(Multiply, &[&gate, &sigmoid], Bf16);
    graph.add(Multiply, &[&active, &up], Bf16);
    graph.problem()
}

fn rankings() -> [(&'static str, Problem); 3] {
    [
        ("argmax", top_k([16, VOCABULARY], F32, 1)),
        ("a router's choices", top_k([2048, EXPERTS], Bf16, 8)),
        ("long lists", top_k([1, VOCABULARY], F16, 1000)),
    ]
}

#[test]
fn their_kernels_assemble_without_spills() {
    let (device, products) = (h100(), [("decode", gated(128)), ("prefill", gated(16384))]);
    assemble(steps(rankings(), &device, "top_k"), &device);
    assemble(steps([("few", route(16)), ("many", route(2048))], &device, "route"), &device);
    assemble(steps(products, &device, "hopper"), &device);
    for device in [intel("dg2"), amd("gfx1100")] {
        check_spills(
            rankings().into_iter().chain([("few", route(16)), ("many", route(2048))]),
            &device,
        );
    }
}

#[test]
fn each_is_one_launch_on_an_h100() {
    let [argmax, sampling] = [1, 50].map(|k| top_k([16, VOCABULARY], F32, k));
    for problem in [argmax, sampling, route(16), route(8192), gated(128), gated(16384)] {
        let plan = plan(problem, &h100(), Tier::Hopper);
        assert_eq!(plan.steps.len(), 1, "{}", plan.name);
    }
}

#[test]
fn all_counts_of_rows_share_one_kernel() {
    let kernels = |problem: fn(i64) -> Problem| {
        let plans = (1..=300).map(|rows| plan(problem(rows), &h100(), Tier::Hopper));
        HashSet::<_>::from_iter(plans.flat_map(|plan| plan.steps).map(|step| step.kernel.id)).len()
    };
    assert_eq!(kernels(|rows| top_k([rows, VOCABULARY], F32, 1)), 1);
    assert_eq!(kernels(|rows| top_k([rows, EXPERTS], F32, 8)), 1);
    // Route has a shorter one for up to 512 ids.
    assert_eq!(kernels(|rows| route(rows.min(64))), 1);
    assert_eq!(kernels(|rows| route(64 + rows)), 1);
}
