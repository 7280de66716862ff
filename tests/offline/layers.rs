//! How many launches the pieces of a language model's layer take, once their steps are fused.

use dnnl::desc::DataType::{self, *};
use dnnl::desc::{Float, FpmathMode};
use dnnl::device::Device;
use dnnl::graph::Attribute::*;
use dnnl::graph::OpKind::*;
use dnnl::graph::Value;
use dnnl::ops::Problem;

use crate::graphs::{Builder, Edge, ints};
use crate::problems::{h100, nvidia, other_gpu, plan};
use crate::{assemble, steps};

const WIDTH: i64 = 3840;
const HIDDEN: i64 = 8192;
const HEADS: [i64; 2] = [24, 8];
const HEAD_SIZE: i64 = 128;
/// Of keys and of values. A run in place leaves them out.
const CACHE_COPIES: usize = 2;

struct Layer {
    graph: Builder,
    tokens: i64,
    weights: DataType,
}

impl Layer {
    fn new(tokens: i64, weights: DataType) -> Self {
        Self { graph: Builder::new(FpmathMode::Strict), tokens, weights }
    }

    fn rows(&mut self, columns: i64) -> Edge {
        self.graph.input(Bf16, &[self.tokens, columns])
    }

    fn linear(&mut self, src: &Edge, [outputs, inputs]: [i64; 2]) -> Edge {
        let mut weights = self.graph.input(self.weights, &[outputs, inputs]);
        if self.weights != Bf16 {
            let scales = self.graph.input(Bf16, &[outputs, inputs / 128]);
            let groups = [(Qtype, Value::Text("per_group".into())), (GroupShape, ints(&[1, 128]))];
            weights = self.graph.add_with(DynamicDequantize, &[&weights, &scales], Bf16, groups);
        }
        self.graph.add_with(MatMul, &[src, &weights], Bf16, [(TransposeB, Value::Flag(true))])
    }

    fn normalized(&mut self, src: &Edge) -> Edge {
        let gamma = self.graph.input(Bf16, &[WIDTH]);
        self.graph.add_with(
            RMSNorm,
            &[src, &gamma],
            Bf16,
            [(Epsilon, Value::Floats(vec![Float(1e-5)]))],
        )
    }

    fn reshaped(&mut self, src: &Edge, row: &[i64]) -> Edge {
        let shape = ints(&[&[self.tokens], row].concat());
        self.graph.add_with(
            StaticReshape,
            &[src],
            Bf16,
            [(Shape, shape), (SpecialZero, Value::Flag(false))],
        )
    }

    /// Rotates the queries and the keys, and appends keys and values to their caches.
    fn rotate_and_append(&mut self, [queries, keys, values]: [Edge; 3]) {
        let [cos, sin] =
            [1, 2].map(|halves| self.graph.input(F32, &[self.tokens, 1, halves, HEAD_SIZE / 2]));
        let [swap, slots] = [2, self.tokens].map(|count| self.graph.input(S32, &[count]));
        let [_, keys] = [(queries, HEADS[0]), (keys, HEADS[1])].map(|(src, heads)| {
            let own = self.reshaped(&src, &[heads, 2, HEAD_SIZE / 2]);
            let partners = self.graph.add_with(Gather, &[&own, &swap], Bf16, [(Axis, ints(&[2]))]);
            let terms =
                [[&own, &cos], [&partners, &sin]].map(|it| self.graph.add(Multiply, &it, F32));
            self.graph.add(Add, &terms.each_ref(), Bf16)
        });
        for rows in [keys, values] {
            let rows = self.reshaped(&rows, &[HEADS[1], HEAD_SIZE]);
            let cache = self.graph.input(Bf16, &[4096, HEADS[1], HEAD_SIZE]);
            self.graph.add(Scatter, &[&cache, &slots, &rows], Bf16);
        }
    }

    fn gated(&mut self, x: &Edge) -> Edge {
        let normal = self.normalized(x);
        let [gate, up] = [(); 2].map(|()| self.linear(&normal, [HIDDEN, WIDTH]));
        let opening = self.graph.add(Sigmoid, &[&gate], Bf16);
        let gate = self.graph.add(Multiply, &[&gate, &opening], Bf16);
        self.graph.add(Multiply, &[&gate, &up], Bf16)
    }

    fn start_attention(&mut self, x: &Edge) {
        let normal = self.normalized(x);
        let projected = [0, 1, 1].map(|it| self.linear(&normal, [HEADS[it] * HEAD_SIZE, WIDTH]));
        self.rotate_and_append(projected);
    }

    fn between_attentions(mut self) -> Problem {
        let [x, attended] = [WIDTH; 2].map(|columns| self.rows(columns));
        let mixed = self.linear(&attended, [WIDTH, WIDTH]);
        let x = self.graph.add(Add, &[&x, &mixed], Bf16);
        let hidden = self.gated(&x);
        let down = self.linear(&hidden, [WIDTH, HIDDEN]);
        let x = self.graph.add(Add, &[&x, &down], Bf16);
        self.start_attention(&x);
        self.graph.problem()
    }
}

fn launches(problem: Problem, device: &Device) -> usize {
    plan(problem, device, device.best_tier()).steps.len()
}

#[test]
fn a_decode_takes_one_launch_between_attentions_or_four_with_quantized_weights() {
    for device in [h100(), nvidia((8, 6), 82)] {
        for (tokens, weights, wanted) in
            [(1, Bf16, 1), (5, Bf16, 1), (16, Bf16, 1), (1, S4, 4), (16, F8E4m3, 4)]
        {
            let problem = Layer::new(tokens, weights).between_attentions();
            assert_eq!(launches(problem, &device), CACHE_COPIES + wanted, "{tokens} of {weights}");
        }
    }
}

#[test]
fn a_prefill_on_an_h100_has_one_gemm_for_gate_and_up_and_one_for_queries_keys_and_values() {
    for tokens in [40, 2048] {
        let [mut mlp, mut attention] = [(); 2].map(|()| Layer::new(tokens, Bf16));
        let sources = [mlp.rows(WIDTH), attention.rows(WIDTH)];
        mlp.gated(&sources[0]);
        attention.start_attention(&sources[1]);
        for (layer, name, mark) in
            [(mlp, ":twins", "#define STRANDS 2"), (attention, ":siblings", "#define PARTS 3")]
        {
            let mut gemms = steps([(name, layer.graph.problem())], &h100(), name);
            gemms.retain(|(_, step)| step.kernel.entry == "gemm_hopper");
            assert!(gemms.iter().all(|(_, step)| step.kernel.source.contains(mark)), "{tokens}");
            assemble(gemms, &h100());
        }
    }
}

#[test]
fn chains_assemble_without_spills() {
    for (device, tokens, weights) in
        [(h100(), 1, Bf16), (h100(), 9, Bf16), (h100(), 8, S4), (nvidia((8, 0), 108), 16, Bf16)]
    {
        let problems = [("a layer", Layer::new(tokens, weights).between_attentions())];
        assemble(steps(problems, &device, ":chain"), &device);
    }
}

#[test]
fn a_rotation_with_its_scatters_is_one_launch_on_any_gpu() {
    let mut layer = Layer::new(4, Bf16);
    let projected = [0, 1, 1].map(|it| layer.rows(HEADS[it] * HEAD_SIZE));
    layer.rotate_and_append(projected);
    assert_eq!(launches(layer.graph.problem(), &other_gpu()), CACHE_COPIES + 1);
}

#[test]
fn a_residual_add_with_its_norm_is_one_launch_on_any_gpu() {
    for tokens in [1, 2000] {
        let mut layer = Layer::new(tokens, Bf16);
        let terms = [WIDTH; 2].map(|columns| layer.rows(columns));
        let sum = layer.graph.add(Add, &terms.each_ref(), Bf16);
        layer.normalized(&sum);
        layer.graph.keep(&sum);
        let problem = layer.graph.problem();
        assert_eq!(launches(problem, &other_gpu()), 1, "{tokens} tokens");
    }
}
