//! Changes to a partition's ops that leave its results alone.

use std::collections::HashSet;

use super::Attribute::*;
use super::OpKind::*;
use super::geometry::dim_of;
use super::{LogicalTensor, Op, Value};

/// `ops` are in order, and the tensors of `ports` must stay.
pub fn rewrite(ops: &mut Vec<Op>, ports: &[usize]) {
    let mut next = 0;
    while let Some(op) = ops.get(next) {
        let (first, made) = (next, op.output(0));
        next += 1;
        let reads = |&position: &usize| ops[position].inputs.iter().any(|input| input.id == made);
        let readers = Vec::from_iter((next..ops.len()).filter(reads));
        let (&[second], false) = (&readers[..], ports.contains(&made)) else { continue };
        let [maker, reader] = ops.get_disjoint_mut([first, second]).expect("two ops");
        match (maker.kind, reader.kind) {
            (Dequantize, Convolution | ConvTranspose) => aim_at_outputs(maker, reader),
            (Dequantize, _) if commutes(maker, reader) => exchange(maker, reader),
            (Concat, Quantize) if reader.text(Qtype) == "per_tensor" => {
                let quantize = ops.remove(second);
                quantize_sources(ops, first, quantize);
            }
            _ => {}
        }
    }
}

/// Whether `reader` may as well work on the integers, which saves a pass over reals.
fn commutes(dequantize: &Op, reader: &Op) -> bool {
    let is_shifted = dequantize.ints(Zps).iter().any(|&zero_point| zero_point != 0);
    dequantize.text(Qtype) == "per_tensor"
        && (reader.inputs.len() == 1 || reader.kind == Gather)
        && match reader.kind {
            Interpolate | ReduceMean | StaticReshape | StaticTranspose => true,
            MaxPool | ReduceMax | ReduceMin => dequantize.float(Scales) > 0.0,
            // An index that is out of range must still give zero.
            Gather => !is_shifted && (0.0..f32::INFINITY).contains(&dequantize.float(Scales)),
            AvgPool => reader.flag(ExcludePad) || !is_shifted,
            _ => false,
        }
}

/// Has each source of the Concat at `position` quantized on its way into the result.
fn quantize_sources(ops: &mut Vec<Op>, position: usize, quantize: Op) {
    let tensors = ops.iter().chain([&quantize]).flat_map(|op| op.inputs.iter().chain(&op.outputs));
    let taken = HashSet::<usize>::from_iter(tensors.map(|tensor| tensor.id));
    let (concat, unused) = (&mut ops[position], (0..).filter(|id| !taken.contains(id)));
    concat.outputs.clone_from(&quantize.outputs);
    let parts = Vec::from_iter(concat.inputs.iter_mut().zip(unused).map(|(source, id)| {
        let part = LogicalTensor { id, dims: None, ..quantize.outputs[0].clone() };
        let inputs = vec![std::mem::replace(source, part.clone())];
        Op { inputs, outputs: vec![part], ..quantize.clone() }
    }));
    ops.splice(position..position, parts);
}

fn exchange(dequantize: &mut Op, reader: &mut Op) {
    let (src, mut between) = (dequantize.inputs[0].clone(), dequantize.outputs[0].clone());
    if !matches!(reader.kind, AvgPool | Interpolate | ReduceMean) {
        between.data_type = src.data_type;
    }
    let between = LogicalTensor { dims: None, ..between };
    dequantize.outputs = std::mem::replace(&mut reader.outputs, vec![between.clone()]);
    (reader.inputs[0], dequantize.inputs) = (src, vec![between]);
    std::mem::swap(dequantize, reader);
}

/// oneDNN gives the scales of a convolution's weights to its outputs whatever their axis says,
/// and callers rely on that.
fn aim_at_outputs(dequantize: &mut Op, convolution: &Op) {
    let (dims, count) = (dequantize.dims(0), dequantize.floats(Scales).len() as i64);
    let fits = dim_of(dequantize.int(Axis), dims.len()).is_ok_and(|dim| dims[dim] == count);
    if !fits && dims.len() > 2 && convolution.input(1) == dequantize.output(0) {
        let outputs = convolution.weights_order(dims.len())[0];
        dequantize.attributes.insert(Axis, Value::Ints(vec![outputs as i64]));
    }
}
