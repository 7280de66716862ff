//! Every candidate can be told from the others, and planned, whether or not it is ever the cheapest.

use std::collections::HashSet;

use dnnl::desc::DataType::*;
use dnnl::desc::{EltwiseAlgorithm, FpmathMode};
use dnnl::device::{Device, Target};
use dnnl::ops::{self, Problem, Propagation};
use dnnl::plan::Plan;

use crate::problems::{
    compressed, convolution, cpu, fused, gemms, h100, matmul, nvidia, other_gpu, small_m,
};
use crate::streaming;

fn explained(problem: &Problem, device: &Device, preferred: &[String]) -> Plan {
    let target = Target { preferred, explains: true, ..Target::new(device, device.best_tier()) };
    ops::plan(problem, target).unwrap_or_else(|error| panic!("{preferred:?}: {error}"))
}

#[test]
fn no_two_candidates_of_a_decision_share_a_name() {
    let streaming = streaming::problems().into_iter().map(|(why, _, problem)| (why, problem));
    for (why, problem) in streaming.chain(gemms()).chain(small_m()).chain(few()) {
        for device in [h100(), nvidia((8, 6), 82), other_gpu(), cpu()] {
            let problem = ops::resolve(problem.clone(), &device).unwrap();
            let decisions = explained(&problem, &device, &[]).decisions;
            assert!(!decisions.is_empty(), "{why}");
            for decision in decisions {
                let mut names = HashSet::new();
                for offer in &decision.offers {
                    assert!(names.insert(&offer.name), "{why}: {} is offered twice", offer.name);
                    assert!(offer.name.starts_with(offer.kernel), "{why}: {}", offer.name);
                }
            }
        }
    }
}

/// Each with why it is here.
fn few() -> Vec<(&'static str, Problem)> {
    let ragged = matmul([300, 264, 520], [Bf16; 2], "ba");
    let mut tf32 = matmul([300, 264, 100], [F32; 2], "ab");
    tf32.attr.fpmath = FpmathMode::Tf32;
    vec![
        ("every tile, with a residual", fused(ragged, &[1, 264], EltwiseAlgorithm::Relu)),
        ("rows that TMA cannot write", matmul([301, 131, 200], [Bf16; 2], "ab")),
        ("A from registers", tf32),
        ("shared taps", convolution([64, 64, 24, 3, 1], "acdb", Propagation::ForwardInference)),
        ("small M", compressed([16, 130, 1024], [F16, U4], 64, true)),
    ]
}

#[test]
fn every_candidate_emits() {
    for (why, problem) in few() {
        // Each plan prices all the candidates, and few compute units keep their splits few.
        for device in [nvidia((9, 0), 3), cpu()] {
            let problem = ops::resolve(problem.clone(), &device).unwrap();
            let offers = explained(&problem, &device, &[]).decisions.swap_remove(0).offers;
            assert!(offers.len() > 1, "{why}, on {}", device.name);
            for offer in offers {
                let plan = explained(&problem, &device, std::slice::from_ref(&offer.name));
                assert_eq!(plan.decisions[0].chosen.as_ref(), Some(&offer.name), "{why}");
                assert!(plan.name.contains(&offer.name), "{why}: {} is {}", offer.name, plan.name);
            }
        }
    }
}
