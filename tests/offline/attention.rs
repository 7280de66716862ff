//! Attention's kernels, and that a longer cache compiles none.

use dnnl::desc::BinaryAlgorithm::{Add, Eq, Ge, Mul};
use dnnl::desc::DataType::{self, *};
use dnnl::desc::{Float, MemoryDesc, arg};
use dnnl::device::{Target, Tier};
use dnnl::ops::attention::{Attention, Matrices, Weights};
use dnnl::ops::partition::{Call, Chain, Home, Operand, Partition, Stage, Term};
use dnnl::ops::{self, Problem, Propagation};

use super::problems::{cpu, h100, other_gpu, plan};
use super::{assemble, compilers, steps, steps_at};

#[derive(Clone, Copy)]
pub enum Score {
    Scaled,
    Causal,
    CausalThenScaled,
    Masked,
    /// A sliding window's test, which picks the mask where it holds.
    Window,
    /// Masked scores of two GEMMs, and no softmax.
    Gradient,
}

/// Eight key heads, with four query heads for each.
pub fn attention(dims: [i64; 3], data_type: DataType, score: Score) -> Problem {
    grouped(4, dims, data_type, score)
}

fn grouped(group: i64, dims: [i64; 3], data_type: DataType, score: Score) -> Problem {
    let [queries, keys, size] = dims;
    let desc = |dims: [i64; 4]| MemoryDesc::row_major(&dims, data_type).unwrap();
    let (of_queries, of_keys) = ([8, group, queries, size], [8, 1, keys, size]);
    let is_gradient = matches!(score, Score::Gradient);
    let adds_mask = is_gradient || matches!(score, Score::Masked);
    let of_mask = if adds_mask { [1, 1, queries, keys] } else { [1; 4] };
    let inputs = [of_queries, of_keys, of_keys, [1; 4], of_mask].map(desc);
    let load = |index: usize| {
        let home = Home::Argument(arg::multiple_src(index));
        Term::Load(Operand { home, desc: inputs[index].clone() })
    };
    let matrices = |dims, terms: Vec<Term>| {
        let (term, chain) = (terms.len() - 1, Chain { dims, terms, ..Chain::default() });
        Matrices { chain, term, is_transposed: false }
    };
    let [query, key, values] = [0, 1, 2].map(|it| matrices(inputs[it].dims, vec![load(it)]));
    let mut terms = vec![Term::Result, load(3), load(4), Term::Binary(Mul, [0, 1])];
    // The term `plain`, but `element` where the term `of` is that. It makes three terms from `at` on.
    let guarded = |at: usize, plain: usize, of: usize, element: f32| {
        let select = Term::Select { condition: at + 1, then: at, otherwise: plain };
        [Term::Constant(Float(element)), Term::Binary(Eq, [of, at]), select]
    };
    if adds_mask {
        terms.push(Term::Binary(Add, [3, 2]));
        terms.extend(guarded(5, 4, 2, f32::NEG_INFINITY));
    }
    match score {
        Score::Scaled | Score::Masked => {}
        Score::Gradient => {
            terms.extend([Term::Result, Term::Binary(Mul, [7, 8])]);
            terms.extend(guarded(10, 9, 7, 0.0));
            terms.push(Term::Rounded(data_type, 12));
        }
        Score::Causal | Score::CausalThenScaled | Score::Window => terms.extend([
            Term::Position([1, 0].into_iter().collect()),
            Term::Position([0, 1].into_iter().collect()),
            Term::Binary(Ge, [4, 5]),
            match score {
                Score::Causal => Term::Select { condition: 6, then: 3, otherwise: 2 },
                Score::CausalThenScaled => Term::Select { condition: 6, then: 0, otherwise: 2 },
                _ => Term::Select { condition: 6, then: 2, otherwise: 3 },
            },
        ]),
    }
    if matches!(score, Score::CausalThenScaled) {
        terms.push(Term::Binary(Mul, [7, 1]));
    }
    let attention = Attention {
        gemms: vec![[query, key]; 1 + usize::from(is_gradient)],
        scores: matrices(desc([8, group, queries, keys]).dims, terms),
        weights: if is_gradient { Weights::Scores } else { Weights::Softmax { inf_as_zero: true } },
        values,
        second: None,
        operand_type: data_type,
    };
    let problem = Problem::new(attention, Propagation::Undef).output(arg::DST, desc(of_queries));
    let call = Call { problem, homes: vec![(arg::DST, Home::Argument(arg::MULTIPLE_DST))] };
    let stages = vec![Stage { call: Some(call), chain: None }];
    let whole = Problem::new(Partition { stages, ..Partition::default() }, Propagation::Undef);
    let whole = whole.output(arg::MULTIPLE_DST, desc(of_queries));
    (arg::MULTIPLE_SRC..).zip(inputs).fold(whole, |whole, (id, desc)| whole.input(id, desc))
}

#[test]
fn attention_assembles_without_spills() {
    let problems = [
        ("a causal prefill", attention([4096, 4096, 128], Bf16, Score::Causal)),
        ("short heads", attention([1536, 1536, 64], F16, Score::Scaled)),
        ("short causal heads", attention([1536, 1536, 64], Bf16, Score::Causal)),
        ("a prefill with a mask", attention([2048, 2048, 128], Bf16, Score::Masked)),
        ("few queries with a mask", attention([16, 32768, 128], F16, Score::Masked)),
        ("a gradient", attention([2048, 2048, 128], Bf16, Score::Gradient)),
        ("the longest heads", attention([512, 512, 256], Bf16, Score::Scaled)),
    ];
    assemble(steps(problems, &h100(), "attention:hopper"), &h100());
    let problems = [("a decode with a mask", attention([1, 32768, 128], F16, Score::Masked))];
    assemble(steps(problems, &h100(), "attention:decode"), &h100());
    let problems = [("f32", attention([512, 512, 64], F32, Score::Causal))];
    assemble(steps_at(Tier::Portable, problems, &h100(), "attention:portable"), &h100());
}

#[test]
fn attention_compiles_with_offsets_past_32_bits() {
    let Some(compiler) = compilers::Nvidia::find() else { return };
    let problems =
        [F16, F32].map(|it| ("huge", attention([1 << 20, 1 << 20, 128], it, Score::Causal)));
    for (_, step) in steps(problems, &h100(), "attention:") {
        compiler.compile(&step, (9, 0));
    }
}

#[test]
fn a_growing_cache_compiles_nothing() {
    for device in [h100(), other_gpu()] {
        for score in [Score::Scaled, Score::Causal, Score::Masked] {
            let lengths = (2..10).chain(127..130).chain([1023, 1024, 1025, 4096, 131_072]);
            let problems = lengths.map(|keys| ("a cache", attention([1, keys, 128], F16, score)));
            assert_eq!(steps(problems, &device, "attention:").len(), 1, "on {}", device.name);
        }
    }
}

/// A kernel that has a range of keys skips about half of them, and its cost says so.
#[test]
fn a_causal_mask_gives_a_range_of_keys_on_either_side_of_the_scale() {
    let device = h100();
    let target = Target { explains: true, ..Target::new(&device, Tier::Hopper) };
    let cycles = |score| {
        let problem = ops::resolve(attention([4096, 4096, 128], Bf16, score), &device).unwrap();
        let decisions = ops::plan(&problem, target).unwrap().decisions;
        decisions[0].offers.iter().map(|offer| offer.cycles).fold(f64::INFINITY, f64::min)
    };
    for score in [Score::Causal, Score::CausalThenScaled] {
        assert!(cycles(score) < 0.6 * cycles(Score::Scaled));
    }
}

/// With one query and one key, the score varies along no axis, and so looks like a mask's constant.
#[test]
fn a_lone_score_is_not_taken_for_its_mask() {
    for device in [h100(), other_gpu(), cpu()] {
        steps([("one token", grouped(1, [1, 1, 64], F16, Score::Window))], &device, "attention:");
    }
}

#[test]
fn scratch_does_not_grow_with_the_scores() {
    for device in [h100(), other_gpu()] {
        for queries in [1, 131_072] {
            let problem = attention([queries, 131_072, 128], F16, Score::Causal);
            let plan = plan(problem, &device, device.best_tier());
            assert!(plan.scratch_bytes < 4 << 20, "{}: {}", plan.name, plan.scratch_bytes);
        }
    }
}
