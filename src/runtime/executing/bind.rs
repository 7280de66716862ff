//! Checks an execution's arguments against its primitive, and finds their values for the kernels.

use super::agreement;
use super::argument::ExecArg;
use crate::desc::{ArgId, MemoryDesc, arg};
use crate::error::Result;
use crate::opencl::{Address, KernelArg};
use crate::ops::{Operation, Problem};
use crate::plan::{ARGUMENT_ALIGNMENT, Plan, SCRATCH_ALIGNMENT};
use crate::runtime::compiling::executable::Variant;
use crate::runtime::compiling::signature::{Port, Signature};
use crate::runtime::engine::{Engine, EngineKind};
use crate::runtime::memory::object::{Memory, room};
use crate::runtime::memory::storage::Place;
use crate::runtime::primitive_desc::PrimitiveDesc;
use crate::{invalid, require};

/// What a kernel gets for a slot.
#[derive(Clone, Copy)]
pub struct Value {
    pub pointer: KernelArg,
    /// The offset to add to the pointer, or a scalar's bits.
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

/// Fills `bindings`, one for each port.
pub fn bind(
    signature: &Signature,
    desc: &PrimitiveDesc,
    args: &[ExecArg],
    bindings: &mut Vec<Binding>,
) -> Result<()> {
    bindings.clear();
    bindings.resize(signature.ports.len(), Binding::EMPTY);
    for (entry, &ExecArg { id, memory }) in args.iter().enumerate() {
        let Some(memory) = memory else { continue };
        let first = signature.ports.partition_point(|port| port.id < id);
        let ports = signature.ports[first..].iter().take_while(|port| port.id == id);
        for (port, binding) in ports.zip(&mut bindings[first..]) {
            require!(binding.entry.is_none(), "{} is given twice", arg::name(id))?;
            *binding = Binding { entry: Some(entry), ..accept(port, desc, memory)? };
        }
    }
    signature.ports.iter().zip(bindings).try_for_each(|(port, binding)| {
        require!(binding.entry.is_some(), "{} is missing", arg::name(port.id))
    })
}

/// The arguments that are not aligned as the main plan assumes.
pub fn unaligned(
    signature: &Signature,
    bindings: &[Binding],
) -> impl Iterator<Item = ArgId> + Clone {
    let is_off = |(port, binding): &(&Port, &Binding)| {
        !binding.address.is_multiple_of(ARGUMENT_ALIGNMENT)
            && port.id != arg::SCRATCHPAD
            && !port.is_offsets
    };
    signature.ports.iter().zip(bindings).filter(is_off).map(|(port, _)| port.id)
}

/// The optional arguments that have no storage.
pub fn absent(signature: &Signature, bindings: &[Binding]) -> impl Iterator<Item = ArgId> + Clone {
    let is_absent = |(port, binding): &(&Port, &Binding)| {
        port.is_optional && !port.is_scalar && binding.bytes.is_none()
    };
    signature.ports.iter().zip(bindings).filter(is_absent).map(|(port, _)| port.id)
}

/// What only an execution's arguments show: which are unaligned, and so take other
/// kernels, and the bits of a partition's host scalars, which say how many keys attention skips.
pub fn verbose_words(problem: &Problem, signature: &Signature, bindings: &[Binding]) -> String {
    let mut words = String::new();
    unaligned(signature, bindings).for_each(|id| words += &format!(" unaligned:{id}"));
    for (port, binding) in signature.ports.iter().zip(bindings) {
        if port.is_scalar && matches!(problem.operation, Operation::Partition(_)) {
            words += &format!(" scalar:{}:{:x}", port.id, binding.value.word);
        }
    }
    words
}

/// Holds each argument's memory against what the variant's kernels will do with it.
pub fn check(
    signature: &Signature,
    bindings: &[Binding],
    args: &[ExecArg],
    variant: &Variant,
) -> Result<()> {
    let used = variant.needs.iter().enumerate().filter(|(_, need)| **need > 0);
    for (at, &need) in used {
        let (port, binding) = (&signature.ports[at], &bindings[at]);
        let name = || arg::name(port.id);
        let mut bytes = binding
            .bytes
            .ok_or_else(|| invalid!("{} has no storage: its handle is null", name()))?;
        let memory = binding.entry.and_then(|entry| args[entry].memory);
        if let Some((memory, described)) = memory.zip(variant.described[at])
            && memory.fingerprint() != described.fingerprint
        {
            let wanted = &variant.problem.arguments[described.place].desc;
            agreement::check(port.id, memory, wanted, &variant.problem, args)?;
            bytes = bytes.min(room(memory.desc(), port.handle));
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
pub fn scratchpad(signature: &Signature, bindings: &[Binding], plan: &Plan) -> Option<Value> {
    let fits = plan.scratch_bytes <= signature.scratchpad_bytes.checked_sub(SCRATCH_ALIGNMENT)?;
    let binding = &bindings[signature.port(arg::SCRATCHPAD, 0, false)?];
    let word = (binding.address.wrapping_neg() % SCRATCH_ALIGNMENT) as u64;
    (fits && binding.can_be_scratch).then_some(Value { word, ..binding.value })
}

/// The descriptor of the memory that was passed for an argument, which `bind` has found.
pub fn given<'a>(args: &[ExecArg<'a>], id: ArgId) -> &'a MemoryDesc {
    let memory = args.iter().filter(|entry| entry.id == id).find_map(|entry| entry.memory);
    memory.expect("every argument in use is bound").desc()
}

fn accept(port: &Port, desc: &PrimitiveDesc, memory: &Memory) -> Result<Binding> {
    let name = || arg::name(port.id);
    let Some(engine) = memory.engine() else {
        require!(port.is_scalar, "{} is a host scalar, but was not described as one", name())?;
        let (given, wanted) = (memory.desc().data_type.name(), port.data_type.name());
        require!(given == wanted, "{} is a host scalar of {given}, not of {wanted}", name())?;
        let value = Value { word: memory.scalar_bits(), ..Value::NULL };
        return Ok(Binding { value, ..Binding::EMPTY });
    };
    require!(!port.is_scalar, "{} must be a host scalar", name())?;
    require!(accepts_memory_of(port, desc, engine), "{} is memory of another engine", name())?;
    let (storage, bytes) = memory
        .storage(port.handle)
        .ok_or_else(|| invalid!("{} must be sparse, but has too few handles", name()))?;
    let (pointer, address, host) = match storage.place {
        Place::None => return Ok(Binding::EMPTY),
        Place::Buffer(ref buffer, address) => (KernelArg::buffer(buffer), address, None),
        Place::Usm(address, _) => (KernelArg::Pointer(address), address.value(), None),
        Place::Host(address) => (KernelArg::NULL, address.value(), Some(address)),
    };
    // A GPU faults on an element that is out of line, and its context is then lost.
    let element = (port.data_type.bits() as usize / 8).max(1);
    let is_in_line = address & (element - 1) == 0;
    require!(is_in_line, "{} is not aligned to its {element}-byte elements", name())?;
    // A buffer on the caller's memory is either at that address or at an aligned one.
    let is_uncertain =
        matches!(storage.place, Place::Buffer(..)) && !address.is_multiple_of(SCRATCH_ALIGNMENT);
    let can_be_scratch = port.id == arg::SCRATCHPAD
        && host.is_none()
        && !is_uncertain
        && engine.shares_memory_with(desc.engine());
    let value = Value::at(pointer);
    Ok(Binding { entry: None, value, host, address, can_be_scratch, bytes: Some(bytes) })
}

fn accepts_memory_of(port: &Port, desc: &PrimitiveDesc, engine: &Engine) -> bool {
    let is_on = |home: &Engine| std::ptr::eq(engine, home) || engine.shares_memory_with(home);
    match (desc.reorder_engines(), port.id) {
        // A CPU engine uses no scratchpad, and benchdnn gives its reorders a GPU engine's.
        (_, arg::SCRATCHPAD) if desc.engine().kind() == EngineKind::Cpu => true,
        (Some(ends), arg::SCRATCHPAD) => ends.iter().any(|end| is_on(end)),
        // Inputs from another context have been copied by now.
        (Some([src, _]), arg::SRC) if desc.remote_engine().is_none() => is_on(src),
        (Some([_, dst]), arg::DST) => is_on(dst),
        // Scales and their like may be at either end.
        (Some(ends), _) if engine.kind() == EngineKind::Cpu => ends.iter().any(|end| is_on(end)),
        _ => is_on(desc.engine()),
    }
}
