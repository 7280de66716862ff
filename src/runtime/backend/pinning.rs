//! Asks a driver whether pinned memory can stand in for host and shared USM.

use crate::error::Result;
use crate::opencl::{Buffer, Events, KernelArg, Pinned, Queue, QueueMode, Usm};
use crate::plan::{Build, Kernel};
use crate::runtime::compiling::compiler::Compiler;
use crate::runtime::compiling::program::Pattern;

pub fn probe(compiler: Compiler, usm: &Usm) -> Result<bool> {
    let Compiler { context, device_id, .. } = compiler;
    let source = include_str!("pinned_probe.cl").into();
    let program = compiler.program(&Kernel::new("pinned_probe", source, Build::Source), None)?;
    let queue = Queue::new(context, device_id, QueueMode::default())?;
    let run = |buffer: Option<&Buffer>, address| {
        let argument = buffer.map_or(KernelArg::Pointer(address), KernelArg::buffer);
        let mut pattern = Pattern::default();
        pattern[0] = buffer.is_none().into();
        let end = program.with_instance(0, pattern, |kernel| {
            kernel.set_pointer(0, argument, usm)?;
            kernel.launch(&queue, (0..1, 1, 1), Events::default(), true)
        });
        queue.settle(end.map(|end| end.expect("it was asked for")))
    };
    Pinned::behaves_as_usm(context, device_id, run)
}
