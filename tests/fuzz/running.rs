//! Runs a small problem on the device with each implementation. They must agree with the slowest,
//! to within a hundredth of the largest result: only gross faults are looked for here.

use std::sync::{Arc, LazyLock};

use dnnl::desc::{ArgId, DataType, MemoryDesc, arg};
use dnnl::error::{Error, Result};
use dnnl::ops::{Operation, Problem, Usage, grouped};
use dnnl::runtime::{
    Engine, EngineKind, ExecArg, Handle, Memory, Primitive, PrimitiveDesc, Stream,
};

use crate::draw::Draw;
use crate::problems::copy;

const MAX_ELEMENTS: i64 = 1 << 15;

pub static ENGINE: LazyLock<Result<Arc<Engine>>> =
    LazyLock::new(|| Engine::new(EngineKind::Gpu, 0));

/// An argument, and the bytes of each of its buffers.
type Tensor = (ArgId, MemoryDesc, Vec<Vec<u8>>);

fn with_bytes(memory: &Memory, handle: usize, body: impl FnOnce(&mut [u8])) {
    let (pointer, length) = (memory.map(handle as i32).unwrap(), memory.desc().extent(handle));
    if length > 0 {
        // SAFETY: the mapping covers the extent until it is unmapped.
        body(unsafe { std::slice::from_raw_parts_mut(pointer.cast(), length) });
        memory.unmap(handle as i32, pointer).unwrap();
    }
}

/// The tensors as an execution leaves them.
fn execute(desc: &PrimitiveDesc, mut tensors: Vec<Tensor>) -> Vec<Tensor> {
    let engine = desc.engine();
    let upload = |(_, desc, buffers): &Tensor| {
        if desc.is_host_scalar() {
            return Memory::holding(engine, desc.clone(), &buffers[0]).unwrap();
        }
        let handles = buffers.iter().map(|_| Handle::Allocate).collect();
        let memory =
            Memory::new(engine.clone(), desc.clone(), Memory::default_kind(engine), handles)
                .unwrap();
        (0..)
            .zip(buffers)
            .for_each(|(handle, it)| with_bytes(&memory, handle, |to| to.copy_from_slice(it)));
        memory
    };
    let memories = Vec::from_iter(tensors.iter().map(upload));
    let args = tensors
        .iter()
        .zip(&memories)
        .map(|(it, memory)| ExecArg { id: it.0, memory: Some(memory) });
    let stream = Stream::new(engine.clone(), Default::default()).unwrap();
    Primitive::new(desc).unwrap().execute(&stream, &Vec::from_iter(args)).unwrap();
    stream.wait().unwrap();
    for ((_, _, buffers), memory) in
        tensors.iter_mut().zip(&memories).filter(|it| !it.1.desc().is_host_scalar())
    {
        (0..)
            .zip(buffers)
            .for_each(|(handle, it)| with_bytes(memory, handle, |from| it.copy_from_slice(from)));
    }
    tensors
}

fn convert(bytes: &[u8], from: DataType, to: DataType) -> Vec<u8> {
    let count = bytes.len() as i64 * 8 / from.bits();
    let [src, dst] =
        [from, to].map(|data_type| MemoryDesc::row_major(&[count], data_type).unwrap());
    let problem = copy(src.clone(), dst.clone());
    let tensors = vec![
        (arg::SRC, src, vec![bytes.into()]),
        (arg::DST, dst.clone(), vec![vec![0; dst.size()]]),
    ];
    execute(&PrimitiveDesc::new(ENGINE.clone().unwrap(), problem).unwrap(), tensors)
        .remove(1)
        .2
        .remove(0)
}

fn values(bytes: &[u8], data_type: DataType) -> Vec<f32> {
    convert(bytes, data_type, DataType::F32)
        .as_chunks()
        .0
        .iter()
        .map(|it| f32::from_ne_bytes(*it))
        .collect()
}

/// Small whole numbers, whose sums are exact. Sparse indices are junk, which is allowed.
fn fill(draw: &mut Draw, id: ArgId, desc: &MemoryDesc) -> Tensor {
    let buffer = |handle| {
        let (data_type, length) = (desc.handle_type(handle).unwrap(), desc.extent(handle));
        let choices: &[f32] = if id >= arg::SCALES || id == arg::VARIANCE {
            &[1.0, 2.0]
        } else {
            &[-2.0, -1.0, 0.0, 1.0, 2.0, 3.0]
        };
        let numbers = (0..length as i64 * 8 / data_type.bits())
            .flat_map(|_| draw.pick(choices).to_ne_bytes());
        convert(&Vec::from_iter(numbers), DataType::F32, data_type)
    };
    (id, desc.clone(), (0..desc.handle_count()).map(buffer).collect())
}

fn compare(name: &str, (id, desc, got): &Tensor, (_, _, wanted): &Tensor) {
    let [got, wanted] = [got, wanted].map(|buffers| values(&buffers[0], desc.data_type));
    let largest = wanted.iter().filter(|it| it.is_finite()).fold(1.0, |max, it| it.abs().max(max));
    let is_coarse = desc.data_type.bits() <= 8 && !desc.data_type.is_integer();
    for (at, (got, wanted)) in got.into_iter().zip(wanted).enumerate() {
        let last_place =
            if is_coarse { wanted.abs() + 0.5 } else { f32::from(desc.data_type.is_integer()) };
        let is_near = got == wanted || (got - wanted).abs() <= largest / 100.0 + last_place;
        assert!(
            is_near || !got.is_finite() && !wanted.is_finite(),
            "{name}: {} has {got} at {at}, not {wanted}",
            arg::name(*id)
        );
    }
}

/// Whether a later stage may read rows that a GroupedMatMul has left as they were in scratch.
fn may_pass_on_junk(problem: &Problem) -> bool {
    let Operation::Partition(partition) = &problem.operation else { return false };
    let mut calls = partition.stages.iter().rev().skip(1).flat_map(|stage| &stage.call);
    calls.any(|it| {
        matches!(it.problem.operation, Operation::Matmul(_)) && grouped::applies(&it.problem)
    })
}

pub fn run(draw: &mut Draw, problem: Problem) -> Result<()> {
    let mut desc = PrimitiveDesc::new(ENGINE.clone()?, problem)?;
    let arguments = desc.problem().arguments.clone();
    let elements = |desc: &MemoryDesc| desc.padded_element_count().max(desc.extent(0) as i64 / 4);
    if desc.problem().has_runtime_dims()
        || arguments.iter().any(|it| elements(&it.desc) > MAX_ELEMENTS)
    {
        return Err(Error::OutOfMemory("it is too large to run here".into()));
    }
    crate::planning::show(draw, desc.problem());
    let given = Vec::from_iter(arguments.iter().map(|it| fill(draw, it.id, &it.desc)));
    let mut results = Vec::new();
    loop {
        results.push((desc.name().to_string_lossy().into_owned(), execute(&desc, given.clone())));
        if desc.next_implementation().is_err() {
            break;
        }
    }
    for (name, tensors) in &results {
        for (index, argument) in arguments.iter().enumerate() {
            match argument.usage {
                Usage::Output
                    if argument.id == arg::WORKSPACE || may_pass_on_junk(desc.problem()) => {}
                Usage::Output => {
                    compare(name, &tensors[index], &results[results.len() - 1].1[index])
                }
                _ => assert!(
                    tensors[index] == given[index],
                    "{name} changes {}",
                    arg::name(argument.id)
                ),
            }
        }
    }
    Ok(())
}
