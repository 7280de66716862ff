//! Checks an execution's arguments against its primitive, and finds their values for the kernels.

use super::agreement;
use crate::desc::{ArgId, DataType, MemoryDesc, arg};
use crate::error::Result;
use crate::opencl::{Address, KernelArg};
use crate::ops::{Operation, Problem, Usage};
use crate::plan::{ARGUMENT_ALIGNMENT, Plan, SCRATCH_ALIGNMENT};
use crate::runtime::compiling::executable::Variant;
use crate::runtime::engine::{Engine, EngineKind};
use crate::runtime::memory::object::{Memory, room};
use crate::runtime::memory::storage::Place;
use crate::runtime::primitive_desc::PrimitiveDesc;
use crate::{invalid, require};

/// One entry of an execution's list, laid out as C's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ExecArg<'a> {
    pub id: ArgId,
    pub memory: Option<&'a Memory>,
}

/// What an execution must pass.
pub struct Signature {
    /// By id and handle.
    pub ports: Vec<Port>,
    /// The bytes of the caller's scratchpad, or 0.
    scratchpad_bytes: usize,
}

/// One handle of one argument.
pub struct Port {
    pub id: ArgId,
    pub handle: usize,
    pub is_output: bool,
    is_scalar: bool,
    /// Whether a null handle means that there is no such tensor.
    is_optional: bool,
    /// Whether its memory is only bytes, whatever that memory's descriptor says.
    is_opaque: bool,
    data_type: DataType,
}

/// What a kernel gets for a slot.
#[derive(Clone, Copy)]
pub struct Value {
    pub pointer: KernelArg,
    /// The offset to add to the pointer, or a host scalar's bits.
    pub word: u64,
}

/// What an execution passed for a port.
#[derive(Clone, Copy)]
pub struct Binding {
    /// Its place in the execution's list.
    entry: Option<usize>,
    pub value: Value,
    /// Set for the memory of a CPU engine.
    pub host: Option<Address>,
    /// As much of it as is known. On the device it is aligned at least as well as this.
    address: usize,
    /// Whether the device can reach it, and it is known how far off an aligned address is.
    can_be_scratch: bool,
    /// `None` without storage.
    bytes: Option<usize>,
}

impl Value {
    pub const NULL: Self = Self::at(KernelArg::NULL);

    pub const fn at(pointer: KernelArg) -> Self {
        Self { pointer, word: 0 }
    }
}

impl Binding {
    const EMPTY: Self = Self {
        entry: None,
        value: Value::NULL,
        host: None,
        address: 0,
        can_be_scratch: false,
        bytes: None,
    };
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
                Port { id, handle, is_output, is_scalar, is_optional, is_opaque, data_type }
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
            _ if port.is_scalar || plan.steps.is_empty() => 0,
            Some(desc) => desc.extent(port.handle),
            None if port.id == arg::SCRATCHPAD => self.scratchpad_bytes,
            None => 0,
        };
        self.ports.iter().map(need).collect()
    }

    /// For each port, the place among `problem`'s arguments of the one that its memory must agree with.
    pub fn described(&self, problem: &Problem) -> Vec<Option<usize>> {
        let place = |port: &Port| problem.arguments.iter().position(|it| it.id == port.id);
        self.ports.iter().map(|port| place(port).filter(|_| !port.is_opaque)).collect()
    }

    /// Fills `bindings`, one for each port.
    pub fn bind(
        &self,
        desc: &PrimitiveDesc,
        args: &[ExecArg],
        bindings: &mut Vec<Binding>,
    ) -> Result<()> {
        bindings.clear();
        bindings.resize(self.ports.len(), Binding::EMPTY);
        for (entry, &ExecArg { id, memory }) in args.iter().enumerate() {
            let Some(memory) = memory else { continue };
            let first = self.ports.partition_point(|port| port.id < id);
            let ports = self.ports[first..].iter().take_while(|port| port.id == id);
            for (port, binding) in ports.zip(&mut bindings[first..]) {
                require!(binding.entry.is_none(), "{} is given twice", arg::name(id))?;
                *binding = Binding { entry: Some(entry), ..port.accept(desc, memory)? };
            }
        }
        self.ports.iter().zip(bindings).try_for_each(|(port, binding)| {
            require!(binding.entry.is_some(), "{} is missing", arg::name(port.id))
        })
    }

    /// The arguments that are not aligned as the main plan assumes.
    pub fn unaligned(&self, bindings: &[Binding]) -> impl Iterator<Item = ArgId> {
        let is_off = |(port, binding): &(&Port, &Binding)| {
            !binding.address.is_multiple_of(ARGUMENT_ALIGNMENT) && port.id != arg::SCRATCHPAD
        };
        self.ports.iter().zip(bindings).filter(is_off).map(|(port, _)| port.id)
    }

    /// The optional arguments that have no storage.
    pub fn absent(&self, bindings: &[Binding]) -> impl Iterator<Item = ArgId> {
        let is_absent = |(port, binding): &(&Port, &Binding)| {
            port.is_optional && !port.is_scalar && binding.bytes.is_none()
        };
        self.ports.iter().zip(bindings).filter(is_absent).map(|(port, _)| port.id)
    }

    /// Holds each argument's memory against what the variant's kernels will do with it.
    pub fn check(&self, bindings: &[Binding], args: &[ExecArg], variant: &Variant) -> Result<()> {
        let used = variant.needs.iter().enumerate().filter(|(_, need)| **need > 0);
        for (at, &need) in used {
            let (port, binding) = (&self.ports[at], &bindings[at]);
            let name = || arg::name(port.id);
            let mut bytes = binding
                .bytes
                .ok_or_else(|| invalid!("{} has no storage: its handle is null", name()))?;
            let memory = binding.entry.and_then(|entry| args[entry].memory);
            if let Some((memory, place)) = memory.zip(variant.described[at]) {
                let wanted = &variant.problem.arguments[place].desc;
                if memory.desc() != wanted {
                    agreement::check(port.id, memory, wanted, &variant.problem, args)?;
                    bytes = bytes.min(room(memory.desc(), port.handle));
                }
            }
            require!(
                bytes >= need,
                "{} is too small: it has {bytes} bytes, but {need} are needed",
                name()
            )?;
        }
        Ok(())
    }

    /// The aligned start of the caller's scratchpad, if it can serve and has the room.
    pub fn scratchpad(&self, bindings: &[Binding], plan: &Plan) -> Option<Value> {
        let fits = plan.scratch_bytes <= self.scratchpad_bytes.checked_sub(SCRATCH_ALIGNMENT)?;
        let binding = &bindings[self.port(arg::SCRATCHPAD, 0, false)?];
        let word = (binding.address.wrapping_neg() % SCRATCH_ALIGNMENT) as u64;
        (fits && binding.can_be_scratch).then_some(Value { word, ..binding.value })
    }
}

/// The descriptor of the memory that was passed for an argument, which `bind` has found.
pub fn given<'a>(args: &[ExecArg<'a>], id: ArgId) -> &'a MemoryDesc {
    let memory = args.iter().filter(|entry| entry.id == id).find_map(|entry| entry.memory);
    memory.expect("every argument in use is bound").desc()
}

impl Port {
    fn accept(&self, desc: &PrimitiveDesc, memory: &Memory) -> Result<Binding> {
        let name = || arg::name(self.id);
        let Some(engine) = memory.engine() else {
            require!(self.is_scalar, "{} is a host scalar, but was not described as one", name())?;
            let (given, wanted) = (memory.desc().data_type.name(), self.data_type.name());
            require!(given == wanted, "{} is a host scalar of {given}, not of {wanted}", name())?;
            let value = Value { word: memory.scalar_bits(), ..Value::NULL };
            return Ok(Binding { value, ..Binding::EMPTY });
        };
        require!(!self.is_scalar, "{} must be a host scalar", name())?;
        require!(self.accepts_memory_of(desc, engine), "{} is memory of another engine", name())?;
        let (storage, bytes) = memory
            .storage(self.handle)
            .ok_or_else(|| invalid!("{} must be sparse, but has too few handles", name()))?;
        let (pointer, address, host) = match storage.place {
            Place::None => return Ok(Binding::EMPTY),
            Place::Buffer(ref buffer, address) => (KernelArg::buffer(buffer), address, None),
            Place::Usm(address, _) => (KernelArg::Pointer(address), address.value(), None),
            Place::Host(address) => (KernelArg::NULL, address.value(), Some(address)),
        };
        // A GPU faults on an element that is out of line, and its context is then lost.
        let element = (self.data_type.bits() as usize / 8).max(1);
        let is_in_line = address.is_multiple_of(element);
        require!(is_in_line, "{} is not aligned to its {element}-byte elements", name())?;
        // A buffer on the caller's memory is either at that address or at an aligned one.
        let is_uncertain = matches!(storage.place, Place::Buffer(..))
            && !address.is_multiple_of(SCRATCH_ALIGNMENT);
        let can_be_scratch = self.id == arg::SCRATCHPAD
            && host.is_none()
            && !is_uncertain
            && engine.shares_memory_with(desc.engine());
        let value = Value::at(pointer);
        Ok(Binding { entry: None, value, host, address, can_be_scratch, bytes: Some(bytes) })
    }

    fn accepts_memory_of(&self, desc: &PrimitiveDesc, engine: &Engine) -> bool {
        let is_on = |home: &Engine| std::ptr::eq(engine, home) || engine.shares_memory_with(home);
        match (desc.reorder_engines(), self.id) {
            // A CPU engine uses no scratchpad, and benchdnn gives its reorders a GPU engine's.
            (_, arg::SCRATCHPAD) if desc.engine().kind() == EngineKind::Cpu => true,
            (Some(ends), arg::SCRATCHPAD) => ends.iter().any(|end| is_on(end)),
            // Inputs from another context have been copied by now.
            (Some([src, _]), arg::SRC) if desc.remote_engine().is_none() => is_on(src),
            (Some([_, dst]), arg::DST) => is_on(dst),
            // Scales and their like may be at either end.
            (Some(ends), _) if engine.kind() == EngineKind::Cpu => {
                ends.iter().any(|end| is_on(end))
            }
            _ => is_on(desc.engine()),
        }
    }
}
