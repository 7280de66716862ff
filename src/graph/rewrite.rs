//! Changes to a partition's ops that leave its results alone.

use super::Attribute::*;
use super::OpKind::*;
use super::geometry::dim_of;
use super::{LogicalTensor, Op, Value};

/// `ops` are in order, and the tensors of `ports` must stay.
pub fn rewrite(ops: &mut [Op], ports: &[usize]) {
    for first in 0..ops.len() {
        if ops[first].kind != Dequantize || ports.contains(&ops[first].output(0)) {
            continue;
        }
        let reads = |op: &Op| op.inputs.iter().any(|input| input.id == ops[first].output(0));
        let readers = Vec::from_iter((first..ops.len()).filter(|&position| reads(&ops[position])));
        let [second] = readers[..] else { continue };
        let [dequantize, reader] = ops.get_disjoint_mut([first, second]).expect("two ops");
        if commutes(dequantize, reader) {
            exchange(dequantize, reader);
        } else if matches!(reader.kind, Convolution | ConvTranspose) {
            aim_at_outputs(dequantize, reader);
        }
    }
}

/// Whether `reader` may as well work on the integers, which saves a pass over reals.
fn commutes(dequantize: &Op, reader: &Op) -> bool {
    let is_shifted = dequantize.ints(Zps).iter().any(|&zero_point| zero_point != 0);
    dequantize.text(Qtype) == "per_tensor"
        && match reader.kind {
            StaticReshape | StaticTranspose => true,
            MaxPool => dequantize.float(Scales) > 0.0,
            AvgPool => reader.flag(ExcludePad) || !is_shifted,
            _ => false,
        }
}

fn exchange(dequantize: &mut Op, reader: &mut Op) {
    let (src, mut between) = (dequantize.inputs[0].clone(), dequantize.outputs[0].clone());
    if reader.kind != AvgPool {
        between.data_type = src.data_type;
    }
    let between = LogicalTensor { dims: None, ..between };
    dequantize.outputs = std::mem::replace(&mut reader.outputs, vec![between.clone()]);
    (reader.inputs, dequantize.inputs) = (vec![src], vec![between]);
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
