//! Attention's kernels, and that a longer cache compiles none.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{BinaryAlgorithm, MemoryDesc, arg};
use dnnl::ops::attention::{Attention, Factor, Softmax, Term};
use dnnl::ops::{Problem, Propagation};

use super::problems::{h100, other_gpu, plan};
use super::{assemble, steps};

#[derive(Clone, Copy)]
enum Mask {
    None,
    Causal,
    Added,
}

/// Eight key heads, with four query heads for each.
fn attention([queries, keys, size]: [i64; 3], data_type: DataType, mask: Mask) -> Problem {
    let [query, key, value, scale, other] = [0, 1, 2, 3, 4].map(arg::multiple_src);
    let factor = |data| Factor { data, scale: None, zero_point: None };
    let mut terms = vec![
        Term::Product([factor(query), factor(key)]),
        Term::Tensor(other),
        Term::Tensor(scale),
        Term::Binary(BinaryAlgorithm::Mul, [0, 2]),
    ];
    match mask {
        Mask::None => {}
        Mask::Added => terms.push(Term::Binary(BinaryAlgorithm::Add, [3, 1])),
        Mask::Causal => terms.extend([
            Term::Position(2),
            Term::Position(3),
            Term::Binary(BinaryAlgorithm::Ge, [4, 5]),
            Term::Select { condition: 6, then: 3, otherwise: 1 },
        ]),
    }
    let attention = Attention {
        score: terms.len() - 1,
        terms,
        softmax: Some(Softmax { inf_as_zero: true, kept: None }),
        is_transposed: false,
        values: factor(value),
        operand_type: data_type,
    };
    let desc = |dims: [i64; 4]| MemoryDesc::row_major(&dims, data_type).unwrap();
    Problem::new(attention, Propagation::ForwardInference)
        .input(query, desc([8, 4, queries, size]))
        .input(key, desc([8, 1, keys, size]))
        .input(value, desc([8, 1, keys, size]))
        .input(scale, desc([1; 4]))
        .input(other, desc([1, 1, 1, if let Mask::Added = mask { keys } else { 1 }]))
        .output(arg::DST, desc([8, 4, queries, size]))
}

#[test]
fn attention_assembles_without_spills() {
    let problems = [
        ("a causal prefill", attention([4096, 4096, 128], Bf16, Mask::Causal)),
        ("short heads", attention([1536, 1536, 64], F16, Mask::None)),
        ("a decode with a mask", attention([1, 32768, 128], F16, Mask::Added)),
        ("the longest heads", attention([512, 512, 256], Bf16, Mask::None)),
    ];
    assemble(steps(problems, &h100(), "attention:hopper"), &h100());
    let problems = [("f32", attention([512, 512, 64], F32, Mask::Causal))];
    assemble(steps(problems, &h100(), "attention:portable"), &h100());
}

#[test]
fn a_growing_cache_compiles_nothing() {
    for device in [h100(), other_gpu()] {
        for mask in [Mask::None, Mask::Causal, Mask::Added] {
            let lengths = (2..10).chain(127..130).chain([1023, 1024, 1025, 4096, 131_072]);
            let problems = lengths.map(|keys| ("a cache", attention([1, keys, 128], F16, mask)));
            assert_eq!(steps(problems, &device, "attention:").len(), 1, "on {}", device.name);
        }
    }
}

#[test]
fn scratch_does_not_grow_with_the_scores() {
    for device in [h100(), other_gpu()] {
        for queries in [1, 131_072] {
            let problem = attention([queries, 131_072, 128], F16, Mask::Causal);
            let plan = plan(problem, &device, device.best_tier());
            assert!(plan.scratch_bytes < 4 << 20, "{}: {}", plan.name, plan.scratch_bytes);
        }
    }
}
