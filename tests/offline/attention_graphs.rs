//! Attention as its graphs lower it: windows, lengths, caches and the whole backward pass.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::FpmathMode;
use dnnl::device::Device;
use dnnl::graph::Attribute::*;
use dnnl::graph::OpKind::*;
use dnnl::graph::Value;
use dnnl::ops::Problem;

use super::graphs::{Builder, Edge, ints};
use super::problems::{h100, nvidia, other_gpu, plan};
use super::{assemble, assemble_spilling, steps};

/// Of addresses and counters, mostly outside the main loop.
const FEW_BYTES: u64 = 192;

const BATCH: i64 = 4;
const KEY_HEADS: i64 = 8;
/// The query heads that share a key head.
const GROUP: i64 = 4;
const PAGE: i64 = 16;

#[derive(Clone, Copy)]
enum Mask {
    None,
    Causal,
    /// A causal window that ends at each sequence's length.
    Window,
    Tensor(DataType),
}

#[derive(Clone, Copy)]
struct Attention {
    /// Queries, keys and the head size.
    dims: [i64; 3],
    data_type: DataType,
    mask: Mask,
    /// With 8 bits, it has a scale for each token.
    cache: DataType,
    is_paged: bool,
    fpmath: FpmathMode,
}

fn attention(dims: [i64; 3], data_type: DataType, mask: Mask) -> Attention {
    let fpmath = FpmathMode::Strict;
    Attention { dims, data_type, mask, cache: data_type, is_paged: false, fpmath }
}

impl Attention {
    fn of_queries(self, graph: &mut Builder) -> Edge {
        graph.input(self.data_type, &[BATCH, KEY_HEADS, GROUP, self.dims[0], self.dims[2]])
    }

    /// The keys and the values.
    fn cached(self, graph: &mut Builder) -> [Edge; 2] {
        let [_, keys, size] = self.dims;
        let table = graph.input(S32, &[BATCH, keys / PAGE]);
        let stored = |graph: &mut Builder, data_type, size| {
            if !self.is_paged {
                return graph.input(data_type, &[BATCH, KEY_HEADS, 1, keys, size]);
            }
            let pages = graph.input(data_type, &[BATCH * keys / PAGE, PAGE, KEY_HEADS, size]);
            let rows = graph.add(Gather, &[&pages, &table], data_type);
            let shape = ints(&[BATCH, keys, KEY_HEADS, 1, size]);
            let attributes = [(Shape, shape), (SpecialZero, Value::Flag(false))];
            let rows = graph.add_with(StaticReshape, &[&rows], data_type, attributes);
            graph.add_with(StaticTranspose, &[&rows], data_type, [(Order, ints(&[0, 2, 3, 1, 4]))])
        };
        [(); 2].map(|()| {
            let rows = stored(graph, self.cache, size);
            if self.cache == self.data_type {
                return rows;
            }
            let scales = stored(graph, F32, 1);
            let groups =
                [(Qtype, Value::Text("per_group".into())), (GroupShape, ints(&[1, 1, 1, 1, size]))];
            graph.add_with(DynamicDequantize, &[&rows, &scales], self.data_type, groups)
        })
    }

    fn scores(self, graph: &mut Builder, [query, key, scale]: [&Edge; 3]) -> Edge {
        let raw = graph.add_with(MatMul, &[query, key], F32, [(TransposeB, Value::Flag(true))]);
        let (scores, hidden) = (graph.add(Multiply, &[&raw, scale], F32), graph.scalar(F32));
        let mut position = |axis| graph.add_with(GenIndex, &[&raw], S32, [(Axis, ints(&[axis]))]);
        let bounds = match self.mask {
            Mask::None => vec![],
            Mask::Causal => vec![[position(3), position(4)]],
            Mask::Window => {
                let (row, column) = (position(3), position(4));
                let (offsets, width) = (graph.input(S32, &[BATCH, 1, 1, 1, 1]), graph.scalar(S32));
                let last = graph.add(Add, &[&row, &offsets], S32);
                let first = graph.add(Subtract, &[&last, &width], S32);
                vec![[last, column.clone()], [column, first]]
            }
            Mask::Tensor(data_type) => {
                let mask = graph.input(data_type, &self.dims[..2]);
                return match data_type {
                    Boolean => graph.add(Select, &[&mask, &scores, &hidden], F32),
                    _ => graph.add(Add, &[&scores, &mask], F32),
                };
            }
        };
        bounds.iter().fold(scores, |scores, [larger, smaller]| {
            let is_seen = graph.add(GreaterEqual, &[larger, smaller], Boolean);
            graph.add(Select, &[&is_seen, &scores, &hidden], F32)
        })
    }

    fn forward(self) -> Problem {
        let mut graph = Builder::new(self.fpmath);
        let (query, scale) = (self.of_queries(&mut graph), graph.scalar(F32));
        let [key, value] = self.cached(&mut graph);
        let scores = self.scores(&mut graph, [&query, &key, &scale]);
        let weights = graph.add_with(SoftMax, &[&scores], self.data_type, [(Axis, ints(&[-1]))]);
        graph.add(MatMul, &[&weights, &value], self.data_type);
        graph.problem()
    }

    fn backward(self) -> Problem {
        let (mut graph, data_type) = (Builder::new(self.fpmath), self.data_type);
        let [query, result, diff] = [(); 3].map(|()| self.of_queries(&mut graph));
        let ([key, value], scale) = (self.cached(&mut graph), graph.scalar(F32));
        let stats = graph.input(F32, &[BATCH, KEY_HEADS, GROUP, self.dims[0], 1]);
        let scores = self.scores(&mut graph, [&query, &key, &scale]);
        let exponents = graph.add(Subtract, &[&scores, &stats], F32);
        let weights = graph.add(Exp, &[&exponents], F32);
        let products = graph.add(Multiply, &[&result, &diff], F32);
        let row_dots = graph.sum(&products, 4);
        let slopes =
            graph.add_with(MatMul, &[&diff, &value], F32, [(TransposeB, Value::Flag(true))]);
        let slopes = [(Subtract, &row_dots), (Multiply, &weights), (Multiply, &scale)]
            .into_iter()
            .fold(slopes, |slopes, (kind, by)| graph.add(kind, &[&slopes, by], F32));
        let [slopes, weights] = [slopes, weights].map(|it| graph.narrowed(it, data_type));
        graph.add(MatMul, &[&slopes, &key], data_type);
        for inputs in [[&slopes, &query], [&weights, &diff]] {
            let heads =
                graph.add_with(MatMul, &inputs, data_type, [(TransposeA, Value::Flag(true))]);
            graph.sum(&heads, 2);
        }
        graph.problem()
    }
}

fn a100() -> Device {
    nvidia((8, 0), 108)
}

fn prefills() -> Vec<(&'static str, Problem)> {
    let long = |size, data_type, mask| attention([2048, 2048, size], data_type, mask);
    vec![
        ("a window", long(128, Bf16, Mask::Window).forward()),
        ("an added mask", long(128, Bf16, Mask::Tensor(Bf16)).forward()),
        ("a boolean mask", long(64, F16, Mask::Tensor(Boolean)).forward()),
        ("a causal backward pass", long(128, Bf16, Mask::Causal).backward()),
        ("a backward pass in a window", long(64, Bf16, Mask::Window).backward()),
    ]
}

#[test]
fn masks_and_gradients_keep_their_tiles_in_registers_on_hopper() {
    assemble_spilling(FEW_BYTES, steps(prefills(), &h100(), "attention:hopper"), &h100());
}

#[test]
fn mma_attention_keeps_its_tiles_in_registers() {
    let plain = [
        ("a causal prefill", attention([4096, 4096, 128], Bf16, Mask::Causal).forward()),
        ("short heads", attention([1536, 1536, 64], F16, Mask::None).forward()),
    ];
    assemble_spilling(
        FEW_BYTES,
        steps(prefills().into_iter().chain(plain), &a100(), "attention:mma"),
        &a100(),
    );
}

#[test]
fn f32_attention_keeps_its_tiles_in_registers() {
    let strict = |size| attention([2048, 2048, size], F32, Mask::Causal);
    let problems = [
        ("short heads", strict(64).forward()),
        ("long heads", strict(128).forward()),
        ("tf32", Attention { fpmath: FpmathMode::Tf32, ..strict(128) }.forward()),
    ];
    assemble_spilling(FEW_BYTES, steps(problems, &h100(), "attention:mma"), &h100());
}

#[test]
fn decodes_assemble_without_spills() {
    let decode = |size, cache, is_paged| {
        Attention { cache, is_paged, ..attention([1, 8192, size], Bf16, Mask::Window) }.forward()
    };
    for device in [h100(), a100()] {
        let problems = [
            ("pages", decode(128, Bf16, true)),
            ("int8", decode(128, S8, false)),
            ("pages of fp8", decode(64, F8E4m3, true)),
        ];
        assemble(steps(problems, &device, "attention:decode"), &device);
    }
}

#[test]
fn a_paged_cache_is_not_copied_for_a_decode() {
    for device in [h100(), a100(), other_gpu()] {
        let paged =
            Attention { is_paged: true, ..attention([1, 131_072, 128], Bf16, Mask::Window) };
        let plan = plan(paged.forward(), &device, device.best_tier());
        assert!(plan.scratch_bytes < 8 << 20, "{}: {}", plan.name, plan.scratch_bytes);
    }
}

#[test]
fn the_backward_pass_has_scratch_in_proportion_to_the_length() {
    for device in [h100(), a100(), other_gpu()] {
        let [short, long] = [8192, 65_536].map(|length| {
            let problem = attention([length, length, 128], Bf16, Mask::Causal).backward();
            plan(problem, &device, device.best_tier()).scratch_bytes
        });
        assert!(long <= 8 * short, "on {}: {short}, and then {long}", device.name);
    }
}
