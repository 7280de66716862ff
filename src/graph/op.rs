//! One node of a graph.

use std::collections::BTreeMap;
use std::fmt;

use super::{Attribute, LogicalTensor, OpKind, Value};
use crate::desc::Float;
use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Op {
    pub id: usize,
    pub kind: OpKind,
    pub name: String,
    pub inputs: Vec<LogicalTensor>,
    pub outputs: Vec<LogicalTensor>,
    /// [`Op::checked`] adds the defaults.
    pub attributes: BTreeMap<Attribute, Value>,
}

/// An attribute that is absent reads as zero, false or empty.
impl Op {
    /// The id of an input.
    pub fn input(&self, index: usize) -> usize {
        self.inputs[index].id
    }

    /// The id of an output.
    pub fn output(&self, index: usize) -> usize {
        self.outputs[index].id
    }

    pub fn floats(&self, name: Attribute) -> &[Float] {
        match self.attributes.get(&name) {
            Some(Value::Floats(floats)) => floats,
            _ => &[],
        }
    }

    pub fn float(&self, name: Attribute) -> f32 {
        self.floats(name).first().map_or(0.0, |float| float.0)
    }

    pub fn ints(&self, name: Attribute) -> &[i64] {
        match self.attributes.get(&name) {
            Some(Value::Ints(ints)) => ints,
            _ => &[],
        }
    }

    pub fn int(&self, name: Attribute) -> i64 {
        self.ints(name).first().copied().unwrap_or(0)
    }

    pub fn flag(&self, name: Attribute) -> bool {
        self.attributes.get(&name) == Some(&Value::Flag(true))
    }

    pub fn text(&self, name: Attribute) -> &str {
        match self.attributes.get(&name) {
            Some(Value::Text(text)) => text,
            _ => "",
        }
    }

    /// Names this op in a sentence that names none yet. What was merely invalid becomes `malformed`.
    pub fn blame(&self, error: Error, malformed: fn(String) -> Error) -> Error {
        match error {
            _ if error.to_string().starts_with("op ") => error,
            Error::Invalid(sentence) => malformed(format!("{self}: {sentence}")),
            Error::Unimplemented(sentence) => Error::Unimplemented(format!("{self}: {sentence}")),
            other => other,
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "op {} ({:?} {:?})", self.id, self.kind, self.name)
    }
}
