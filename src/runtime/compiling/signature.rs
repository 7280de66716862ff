//! The arguments that a primitive takes, each handle as a port.

use crate::desc::{ArgId, DataType, MemoryDesc, arg};
use crate::ops::{Operation, Problem, Usage};
use crate::plan::Plan;

/// What an execution must pass.
pub struct Signature {
    /// By id and handle.
    pub ports: Vec<Port>,
    /// The bytes of the caller's scratchpad, or 0.
    pub scratchpad_bytes: usize,
}

/// One handle of one argument.
pub struct Port {
    pub id: ArgId,
    pub handle: usize,
    pub is_output: bool,
    pub is_scalar: bool,
    /// Whether a null handle means that there is no such tensor.
    pub is_optional: bool,
    /// Whether it is a grouped tensor's offsets, which are only read, and one at a time.
    pub is_offsets: bool,
    /// Whether its memory is only bytes, whatever that memory's descriptor says.
    is_opaque: bool,
    pub data_type: DataType,
}

impl Signature {
    pub fn new(problem: &Problem, scratchpad: &MemoryDesc) -> Self {
        let used = problem.arguments.iter().filter(|argument| argument.usage != Usage::Unused);
        let tensors = used.map(|it| (it.id, &it.desc, it.usage == Usage::Output));
        let extra = (!scratchpad.is_zero()).then_some((arg::SCRATCHPAD, scratchpad, false));
        let mut ports = Vec::new();
        for (id, desc, is_output) in tensors.chain(extra) {
            ports.extend((0..desc.handle_count()).map(|handle| {
                let data_type = match (id, &problem.operation) {
                    (arg::WORKSPACE, Operation::Rnn(_)) => DataType::F32, // described as bytes
                    _ => desc.handle_type(handle).unwrap_or_default(),
                };
                let (is_scalar, is_optional) = (desc.is_host_scalar(), problem.is_optional(id));
                // A graph's tensors are laid out as its ports are.
                let is_opaque = matches!(id, arg::WORKSPACE | arg::SCRATCHPAD)
                    || matches!(problem.operation, Operation::Partition(_));
                let is_offsets = handle > 0 && desc.grouping().is_some();
                let is_output = is_output && !is_offsets;
                Port {
                    id,
                    handle,
                    is_output,
                    is_scalar,
                    is_optional,
                    is_offsets,
                    is_opaque,
                    data_type,
                }
            }));
        }
        ports.sort_by_key(|port| (port.id, port.handle));
        Self { ports, scratchpad_bytes: scratchpad.size() }
    }

    pub fn port(&self, id: ArgId, handle: usize, is_scalar: bool) -> Option<usize> {
        let found = self.ports.binary_search_by_key(&(id, handle), |port| (port.id, port.handle));
        found.ok().filter(|&at| self.ports[at].is_scalar == is_scalar)
    }

    /// For each port, the bytes that `plan` may touch.
    pub fn needs(&self, problem: &Problem, plan: &Plan) -> Vec<usize> {
        let need = |port: &Port| match problem.desc(port.id) {
            _ if port.is_scalar || plan.steps.is_empty() && plan.transfer.is_none() => 0,
            Some(desc) => desc.extent(port.handle),
            None if port.id == arg::SCRATCHPAD => self.scratchpad_bytes,
            None => 0,
        };
        self.ports.iter().map(need).collect()
    }

    /// For each port, the argument of `problem` that its memory must agree with.
    pub fn described(&self, problem: &Problem) -> Vec<Option<Described>> {
        let find = |port: &Port| {
            let place = problem.arguments.iter().position(|it| it.id == port.id)?;
            Some(Described { place, fingerprint: problem.arguments[place].desc.fingerprint() })
        };
        self.ports.iter().map(|port| find(port).filter(|_| !port.is_opaque)).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Described {
    /// Among the problem's arguments.
    pub place: usize,
    pub fingerprint: u64,
}
