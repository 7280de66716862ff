//! Writes graphs and compiled partitions as JSON files, in the form that oneDNN's tools read.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use serde_json::{Map, Value as Json, json};

use super::{Attribute, Layout, LogicalTensor, Math, Op, Value};
use crate::abi::dnnl_graph_dump_mode_t as Mode;
use crate::desc::environment_variable;
use crate::error::Result;
use crate::require;
use crate::runtime::EngineKind;

const GRAPH: u32 = Mode::dnnl_graph_dump_mode_graph.0 as u32;
const SUBGRAPH: u32 = Mode::dnnl_graph_dump_mode_subgraph.0 as u32;

static MODES: LazyLock<AtomicU32> = LazyLock::new(|| {
    let list = environment_variable("GRAPH_DUMP").unwrap_or_default();
    let bit = |word: &str| match word.trim() {
        "graph" => GRAPH,
        "subgraph" => SUBGRAPH,
        _ => 0,
    };
    list.split(',').fold(0, |modes, word| modes | bit(word)).into()
});

pub fn set_modes(modes: u32) -> Result<()> {
    require!(modes & !(GRAPH | SUBGRAPH) == 0, "{modes:#x} is not a set of dump modes")?;
    MODES.store(modes, Relaxed);
    Ok(())
}

pub(super) fn graph(ops: &[Op], engine_kind: EngineKind, math: Math) {
    if MODES.load(Relaxed) & GRAPH != 0 {
        write("graph", ops, engine_kind, math);
    }
}

pub(super) fn subgraph(ops: &[Op], engine_kind: EngineKind, math: Math) {
    if MODES.load(Relaxed) & SUBGRAPH != 0 {
        write("subgraph", ops, engine_kind, math);
    }
}

fn write(stem: &str, ops: &[Op], engine_kind: EngineKind, math: Math) {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let whole = json!({
        "version": "3.13.4",
        "engine_kind": format!("{engine_kind:?}").to_lowercase(),
        "fpmath_mode": math.mode.name(),
        "fpmath_mode_apply_to_int": math.applies_to_int.to_string(),
        "graph": Vec::from_iter(ops.iter().map(op)),
    });
    let path = format!("{stem}-{}.json", COUNT.fetch_add(1, Relaxed));
    if let Err(error) = std::fs::write(&path, format!("{whole:#}\n")) {
        crate::log!(Warn, "{path} cannot be written: {error}");
    }
}

fn op(op: &Op) -> Json {
    let attributes =
        op.attributes.iter().map(|(&name, it)| (name.to_string(), attribute(name, it)));
    json!({
        "id": op.id,
        "name": op.name,
        "kind": format!("{:?}", op.kind),
        "attrs": Map::from_iter(attributes),
        "inputs": Vec::from_iter(op.inputs.iter().map(tensor)),
        "outputs": Vec::from_iter(op.outputs.iter().map(tensor)),
    })
}

fn attribute(name: Attribute, value: &Value) -> Json {
    let (kind, value) = match value {
        Value::Floats(list) if name.is_number() => ("f32", json!(list.first().map(|it| it.0))),
        Value::Floats(list) => ("f32[]", list.iter().map(|it| it.0).collect()),
        Value::Ints(list) if name.is_number() => ("s64", json!(list.first())),
        Value::Ints(list) => ("s64[]", json!(list)),
        Value::Flag(flag) => ("bool", json!(u8::from(*flag))),
        Value::Text(text) => ("string", json!(text)),
    };
    json!({ "type": kind, "value": value })
}

fn tensor(tensor: &LogicalTensor) -> Json {
    let (layout, strides) = match &tensor.layout {
        Layout::Undef => ("undef", &[][..]),
        Layout::Any => ("any", &[][..]),
        Layout::Strided(strides) => ("strided", &strides[..]),
        Layout::Opaque(_) => ("opaque", &[][..]),
    };
    json!({
        "id": tensor.id,
        "dtype": tensor.data_type.name(),
        "shape": tensor.dims.map_or(vec![i64::MIN], |dims| dims.to_vec()),
        "stride": strides,
        "layout_type": layout,
        "property_type": tensor.property.name(),
    })
}
