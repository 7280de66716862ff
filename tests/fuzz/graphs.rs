//! Grows a graph of ops that each compile alone. It must then divide soundly, and its partitions
//! must compile too.

use std::collections::HashSet;

use dnnl::desc::{DataType, FpmathMode};
use dnnl::error::{Error, Result};
use dnnl::graph::OpKind::{self, *};
use dnnl::graph::{Attribute, Class, Layout, LogicalTensor, Op, Partition, Property, Value};

use crate::draw::Draw;
use crate::{Taker, large, ops};

/// Stands for any text of a caller's, none of which may reach a kernel's source.
pub const NAME: &str = "callers_text";

struct Grower<'a> {
    draw: &'a mut Draw,
    ops: Vec<Op>,
    tensors: Vec<LogicalTensor>,
    /// Whether ops are drawn so that they will likely fuse into attention.
    is_in_attention: bool,
}

fn divide(ops: &[Op], mode: FpmathMode) -> Result<Vec<Partition>> {
    large::divided(ops, mode).map(|graph| graph.partitions().to_vec())
}

fn alone(op: &Op) -> Result<Partition> {
    divide(std::slice::from_ref(op), FpmathMode::Strict).map(|mut all| all.remove(0))
}

fn plan(draw: &mut Draw, partition: &Partition, take: Taker) -> Result<()> {
    let body = &partition.body;
    let program =
        body.with_ports([&body.inputs, &body.outputs])?.0.recipe(draw.chance(0.5))?.program;
    program.preparation.into_iter().chain([program.problem]).try_for_each(|it| take(draw, it))
}

impl Grower<'_> {
    fn add(&mut self, tensor: LogicalTensor) -> LogicalTensor {
        self.tensors.push(LogicalTensor { id: self.tensors.len(), ..tensor });
        self.tensors[self.tensors.len() - 1].clone()
    }

    /// A tensor of the graph's that fits, or else a new input.
    fn input(&mut self, dims: &[i64], data_type: DataType) -> LogicalTensor {
        let fits = |it: &&LogicalTensor| {
            it.data_type == data_type && it.dims.is_some_and(|own| own[..] == *dims)
        };
        let known = self.tensors.iter().rev().filter(fits).find(|_| self.draw.chance(0.3)).cloned();
        known.unwrap_or_else(|| {
            let tensor = ops::tensor(self.draw, dims, data_type);
            self.add(tensor)
        })
    }

    /// An op whose first inputs are `given`, where their types suit it.
    fn draw_op(&mut self, kind: OpKind, given: &[LogicalTensor]) -> Op {
        let (schema, src) = (kind.schema(), given[0].dims.unwrap_or_default());
        let (inputs, outputs, attributes) = Default::default();
        let mut op =
            Op { id: self.ops.len(), kind, name: NAME.into(), inputs, outputs, attributes };
        ops::set_attributes(self.draw, &mut op, &src);
        let mut bound =
            Vec::from_iter(schema.inputs.chars().zip(given.iter().map(|it| it.data_type)));
        let mut types = ops::types(self.draw, schema.inputs, &mut bound);
        if self.is_in_attention && kind == MatMul {
            types.truncate(2);
            op.attributes.remove(&Attribute::TransposeA);
        } else if self.is_in_attention && matches!(kind, SoftMax | SoftMaxBackward) {
            op.attributes.insert(Attribute::Axis, Value::Ints(vec![-1]));
        }
        bound = schema.inputs.replace('|', "").chars().zip(types.clone()).collect();
        for (index, data_type) in types.into_iter().enumerate() {
            let input = match given.get(index) {
                Some(tensor) if tensor.data_type == data_type => tensor.clone(),
                Some(tensor) => self.input(&tensor.dims.unwrap_or_default(), data_type),
                None => {
                    let mut dims = ops::input_dims(self.draw, &op, index, &src);
                    if self.is_in_attention
                        && kind == MatMul
                        && dims.len() > 1
                        && self.draw.chance(0.6)
                    {
                        let columns = dims.len() - 1 - usize::from(op.flag(Attribute::TransposeB));
                        dims[columns] = self.head_size();
                    }
                    self.input(&dims, data_type)
                }
            };
            op.inputs.push(input);
        }
        for data_type in ops::types(self.draw, schema.outputs, &mut bound) {
            let keeps_type = self.is_in_attention
                && op.outputs.is_empty()
                && matches!(schema.outputs.get(..1), Some("G" | "H" | "P"));
            let data_type = if keeps_type && self.draw.chance(0.9) {
                op.inputs[0].data_type
            } else {
                data_type
            };
            op.outputs.push(self.add(LogicalTensor { data_type, ..LogicalTensor::default() }));
        }
        op
    }

    /// An op that compiles alone, with the dims of its outputs.
    fn attempt(&mut self, kind: OpKind, given: &[LogicalTensor]) -> Result<Op> {
        let mut op = match ops::forward_of(kind) {
            None => self.draw_op(kind, given),
            Some((forward, places)) => {
                let forward = self.attempt(forward, given)?;
                let tensors = [forward.outputs, forward.inputs].concat();
                let mut inputs = Vec::from_iter(places.iter().map(|&place| tensors[place].clone()));
                let outputs = Vec::from_iter(inputs.pop().map(|it| self.add(it)));
                let (schema, mut attributes) = (kind.schema(), forward.attributes);
                attributes.retain(|name, _| {
                    schema.required.contains(name) || schema.optional.contains(name)
                });
                Op { kind, inputs, outputs, attributes, ..forward }
            }
        };
        self.draw.show(&op);
        if kind.class() != Class::Foreign {
            for (output, made) in
                op.outputs.clone().iter().zip(alone(&op)?.body.recipe(false)?.outputs)
            {
                let open = LogicalTensor { layout: Layout::Any, property: Property::Undef, ..made };
                self.tensors[output.id] = if self.draw.chance(0.5) {
                    open
                } else {
                    LogicalTensor { layout: self.apart(&open), ..open }
                };
            }
            op.outputs.iter_mut().for_each(|output| output.clone_from(&self.tensors[output.id]));
        }
        alone(&op).map(|_| op)
    }

    /// Strides that an output may have.
    fn apart(&mut self, tensor: &LogicalTensor) -> Layout {
        let strides = self.draw.strides(&tensor.dims.unwrap_or_default());
        let strided = LogicalTensor { layout: Layout::Strided(strides), ..tensor.clone() };
        if strides.contains(&0) || strided.desc().is_err() { Layout::Any } else { strided.layout }
    }

    /// Adds an op, if one of some attempts compiles. Gives its output, or else its first input.
    fn then(&mut self, kind: OpKind, given: &[LogicalTensor]) -> LogicalTensor {
        for _ in 0..4 {
            let count = self.tensors.len();
            match self.attempt(kind, given) {
                Ok(op) => {
                    let output = op.outputs.first().unwrap_or(&given[0]).clone();
                    self.ops.push(op);
                    return output;
                }
                Err(_) => self.tensors.truncate(count),
            }
        }
        given[0].clone()
    }

    /// A run of up to `max` ops, each of one of `kinds`.
    fn run(&mut self, kinds: &[OpKind], max: usize, mut tensor: LogicalTensor) -> LogicalTensor {
        let max = if self.draw.chance(0.03) { 40 } else { max };
        let kinds = if self.draw.chance(0.2) { &[self.draw.pick(kinds)] } else { kinds };
        for _ in 0..self.draw.rng.usize(..=max) {
            let kind = self.draw.pick(kinds);
            tensor = self.then(kind, &[tensor]);
        }
        tensor
    }

    fn head_size(&mut self) -> i64 {
        self.draw.pick(&[8, 16, 24, 64, 128, 256, 1024])
    }

    fn attention(&mut self, mut queries: LogicalTensor, pointwise: &[OpKind]) -> LogicalTensor {
        self.is_in_attention = self.draw.chance(0.9);
        if self.draw.chance(0.7) {
            let dims = [&self.draw.dims(1..=4)[..], &[self.head_size()]].concat();
            let data_type = self.draw.pick(&[DataType::F32, DataType::Bf16, DataType::F16]);
            queries = self.input(&dims, data_type);
        }
        let ends =
            [Dequantize, DynamicDequantize, Quantize, StaticReshape, StaticTranspose, TypeCast];
        let views = [StaticReshape, StaticTranspose, Reorder, Multiply];
        let max_views = if self.draw.chance(0.3) { 3 } else { 0 };
        let queries = self.run(&[&ends[..], &[Gather]].concat(), 1, queries);
        let matmul = self.then(MatMul, std::slice::from_ref(&queries));
        let viewed = self.run(&views, max_views, matmul.clone());
        let mut scores = self.run(pointwise, 2, viewed);
        if self.draw.chance(0.3) {
            let positions = [(); 2].map(|()| self.then(GenIndex, std::slice::from_ref(&scores)));
            let is_kept = self.then(GreaterEqual, &positions);
            scores = self.then(Select, &[is_kept, scores]);
        }
        let weights = if self.draw.chance(0.7) {
            let weights = self.then(SoftMax, &[scores]);
            let weights = self.run(&views, max_views, weights);
            self.run(&[Dropout, TypeCast, Quantize, Dequantize, Multiply], 1, weights)
        } else {
            let operands =
                self.ops.iter().find(|op| op.outputs.contains(&matmul)).map(|op| op.inputs.clone());
            let [first, join] =
                [[Exp, SoftMax], [Multiply, SoftMaxBackward]].map(|it| self.draw.pick(&it));
            let both = [
                self.then(first, &[scores]),
                self.then(MatMul, &operands.unwrap_or(vec![queries])),
            ];
            self.then(join, &both)
        };
        let mixed = self.then(MatMul, &[weights]);
        self.is_in_attention = false;
        self.run(&ends, 2, mixed)
    }

    fn grow(&mut self) {
        let of =
            |class| Vec::from_iter(OpKind::ALL.iter().copied().filter(|it| it.class() == class));
        let light = [
            of(Class::Pointwise),
            [StaticReshape, StaticTranspose, Add, Multiply, Gather].repeat(3),
        ]
        .concat();
        let mut src = self.draw.pick(&self.tensors[self.tensors.len().saturating_sub(6)..]);
        src = match self.draw.rng.u8(0..10) {
            0..3 => self.attention(src, &of(Class::Pointwise)),
            3..6 => {
                let feeder = self.draw.pick(&[Dequantize, DynamicDequantize, StaticTranspose]);
                let kind = self.draw.pick(&[
                    MatMul,
                    MatMul,
                    GroupedMatMul,
                    Convolution,
                    ConvTranspose,
                    Concat,
                    AvgPool,
                    MaxPool,
                ]);
                let src = self.run(&[feeder], 1, src);
                self.then(kind, &[src])
            }
            _ => self.run(&[of(Class::Primitive), vec![End]].concat(), 2, src),
        };
        self.run(&light, 4, src);
    }
}

/// Each op is in one partition, which comes after those that it reads.
fn check_division(ops: &[Op], partitions: &[Partition]) {
    let mut divided = Vec::from_iter(partitions.iter().flat_map(|it| &it.body.ops).map(|op| op.id));
    divided.sort_unstable();
    assert_eq!(divided, Vec::from_iter(0..ops.len()));
    let mut awaited: HashSet<_> = ops.iter().flat_map(|op| &op.outputs).map(|it| it.id).collect();
    for body in partitions.iter().map(|partition| &partition.body) {
        assert!(body.inputs.iter().all(|input| !awaited.contains(&input.id)), "out of order");
        body.outputs.iter().for_each(|output| _ = awaited.remove(&output.id));
    }
}

/// A compile may give ports other types, dims and strides than the graph did, or none.
fn with_other_ports(draw: &mut Draw, partition: &Partition) -> Option<Partition> {
    let mut ports = [&partition.body.inputs, &partition.body.outputs].map(Vec::clone);
    let (model, new) =
        (ports[0][0].dims.filter(|it| !it.is_empty() && draw.chance(0.3))?, draw.extent());
    let old = draw.pick(&model);
    for port in ports.iter_mut().flatten() {
        let dims = Vec::from_iter(port.dims?.iter().map(|&dim| if dim == old { new } else { dim }));
        let data_type = if draw.chance(0.05) { draw.data_type() } else { port.data_type };
        let dims = if draw.chance(0.05) { draw.dims(0..=12).to_vec() } else { dims };
        *port = LogicalTensor { id: port.id, ..ops::tensor(draw, &dims, data_type) };
        if draw.chance(0.05) {
            (port.dims, port.layout) = (None, Layout::Undef);
        }
    }
    draw.show(&ports);
    let body = partition.body.with_ports([&ports[0], &ports[1]]).ok()?.0;
    Some(Partition { body: body.into(), ..*partition })
}

pub fn case(draw: &mut Draw, take: Taker) -> bool {
    let (dims, data_type) = (
        if draw.chance(0.8) { draw.dims(3..=5) } else { draw.dims(0..=12) },
        draw.pick(&[DataType::F32, DataType::Bf16, DataType::F16]),
    );
    let mut grower = Grower { draw, ops: Vec::new(), tensors: Vec::new(), is_in_attention: false };
    grower.input(&dims, data_type);
    (0..grower.draw.rng.usize(1..4)).for_each(|_| grower.grow());
    let Grower { draw, mut ops, tensors, .. } = grower;
    draw.rng.shuffle(&mut ops);

    // Any one tensor in the place of another makes cycles, and dims and types that disagree.
    let is_corrupted = !ops.is_empty() && draw.chance(0.2);
    if is_corrupted {
        let (op, tensor) = (draw.rng.usize(..ops.len()), draw.pick(&tensors));
        let Op { inputs, outputs, .. } = &mut ops[op];
        let place = draw.rng.usize(..inputs.len() + outputs.len());
        *inputs.iter_mut().chain(outputs).nth(place).unwrap() = tensor;
    }
    let partitions = match divide(&ops, draw.pick(FpmathMode::ALL)) {
        Err(_) if is_corrupted => return false,
        partitions => partitions.unwrap(),
    };
    check_division(&ops, &partitions);
    let mut is_fused = false;
    for partition in partitions.iter().filter(|partition| partition.is_supported()) {
        let ops = &partition.body.ops;
        draw.show(&Vec::from_iter(ops.iter().map(|op| {
            (op.kind, Vec::from_iter(op.inputs.iter().chain(&op.outputs).map(ToString::to_string)))
        })));
        match plan(draw, partition, take) {
            Ok(()) => is_fused |= ops.len() > 1,
            Err(Error::OutOfMemory(_)) => {}
            Err(error) if error.to_string().contains("more than 2^") => {}
            Err(error) if !is_corrupted => {
                let mut own = ops.iter().filter(|op| op.kind != End);
                let fails = |op| alone(op).and_then(|it| plan(draw, &it, take)).is_err();
                assert!(own.any(fails), "only their fusion fails: {error}");
            }
            Err(_) => {}
        }
        if let Some(other) = with_other_ports(draw, partition) {
            _ = plan(draw, &other, take);
        }
    }
    is_fused
}
