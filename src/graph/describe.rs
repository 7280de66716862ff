//! A partition in the words of its verbose line, from which `anydnn replay` builds it again.

use std::collections::HashMap;
use std::fmt::Write;

use super::{Layout, LogicalTensor, Math, Op, OpKind, Value};
use crate::desc::dims_text;

/// Each word follows a space. `shaped` has the inferred dims, which tell GEMMs' sizes and lengths.
/// Tensors are numbered anew, so that layers which are alike have one line and one primitive.
pub(super) fn words(
    all: &[Op],
    [inputs, outputs]: [&[LogicalTensor]; 2],
    shaped: &[Op],
    math: Math,
    may_prepare: bool,
) -> String {
    let ops = || all.iter().filter(|op| op.kind != OpKind::End);
    let mut text = format!(" fpm:{}{}", math.mode, if math.applies_to_int { ":true" } else { "" });
    text += if may_prepare { " constant_cache:1" } else { "" };
    let ports = inputs.iter().map(|it| ("in", it));
    let ports = ports.chain(outputs.iter().map(|it| ("out", it)));
    let sized = shaped
        .iter()
        .filter(|op| matches!(op.kind, OpKind::MatMul | OpKind::GroupedMatMul | OpKind::GenIndex));
    let mut numbers = HashMap::new();
    for (role, tensor) in ports.chain(ops().flat_map(|op| &op.outputs).map(|it| ("tmp", it))) {
        if numbers.contains_key(&tensor.id) {
            continue;
        }
        let inferred = sized.clone().map(|op| &op.outputs[0]).find(|it| it.id == tensor.id);
        let dims = inferred.unwrap_or(tensor).dims.map_or("*".into(), |dims| dims_text(&dims));
        let layout = match &tensor.layout {
            Layout::Strided(strides) if role != "tmp" => dims_text(strides),
            Layout::Undef => "undef".into(),
            _ => "any".into(),
        };
        let (number, data_type, property) = (numbers.len(), tensor.data_type, tensor.property);
        _ = write!(text, " {role}:{number}:{data_type}:{property}:{dims}:{layout}");
        numbers.insert(tensor.id, number);
    }
    for op in ops() {
        _ = write!(text, " op:{}", op.kind.name().trim_start_matches("graph_op_").to_lowercase());
        for tensors in [&op.inputs, &op.outputs] {
            _ = write!(text, ":{}", list(tensors.iter().map(|it| numbers[&it.id].to_string())));
        }
        for (name, value) in &op.attributes {
            let value = match value {
                Value::Floats(floats) => list(floats.iter().map(|it| it.0.to_string())),
                Value::Ints(ints) => list(ints.iter().map(i64::to_string)),
                Value::Flag(flag) => u8::from(*flag).to_string(),
                Value::Text(word) => word.clone(),
            };
            _ = write!(text, ":{name}={value}");
        }
    }
    text
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join("+")
}
