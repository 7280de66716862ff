//! Programs, kernels and launches.

use std::ffi::{CStr, c_char};
use std::sync::Arc;
use std::{array, slice};

use cl_sys::*;

use super::call::{Info, Out, Outcome, command, create, give, query, status, with_driver};
use super::driver::{Buffer, Driver, Handle, Kernel, Program};
use crate::machine::{Launch, Trace};
use crate::mutation::Mutation;
use crate::settings::Device;
use crate::{compiler, ensure, ptx};

pub unsafe extern "C" fn create_program_with_source(
    _context: Handle,
    count: cl_uint,
    texts: *const *const c_char,
    lengths: *const usize,
    status: Out<cl_int>,
) -> Handle {
    // SAFETY: the module's contract. A text with no length is terminated.
    let text = |at: usize| unsafe {
        match if lengths.is_null() { 0 } else { *lengths.add(at) } {
            0 => CStr::from_ptr(*texts.add(at)).to_bytes(),
            length => slice::from_raw_parts((*texts.add(at)).cast(), length),
        }
    };
    let source = (0..count as usize).map(text).map(String::from_utf8_lossy).collect();
    create(status, |driver| Ok(driver.add(Program { source: Some(source), ..Program::default() })))
}

pub unsafe extern "C" fn create_program_with_binary(
    _context: Handle,
    _device_count: cl_uint,
    _devices: usize,
    &length: &usize,
    &binary: &*const u8,
    binary_status: Out<cl_int>,
    status: Out<cl_int>,
) -> Handle {
    // SAFETY: the module's contract.
    let binary = unsafe { slice::from_raw_parts(binary, length) };
    let ptx = String::from_utf8_lossy(binary).into_owned();
    give(binary_status, CL_SUCCESS);
    create(status, |driver| Ok(driver.add(Program { ptx, ..Program::default() })))
}

impl Program {
    fn build(&mut self, device: Device, mutation: Option<Mutation>) -> crate::Result<()> {
        if let Some(source) = &self.source {
            self.ptx = compiler::compile(source, device)?;
        }
        let mut text = ptx::without_comments(&self.ptx);
        if let Some(mutation) = mutation {
            (text, self.mutations) = mutation.apply(&text);
        }
        for kernel in ptx::parse(&text)? {
            let (bytes, limit) = (kernel.shared_bytes(), device.max_shared_bytes);
            ensure!(
                bytes <= limit,
                "{} takes {bytes} bytes of local memory, of {limit}",
                kernel.name
            );
            self.kernels.push(Arc::new(kernel));
        }
        Ok(())
    }
}

/// Other threads may use the driver while clang runs.
pub extern "C" fn build_program(handle: Handle, _: cl_uint, _: usize, _options: usize) -> cl_int {
    let taken = with_driver(|driver| {
        let program = std::mem::take(driver.get::<Program>(handle)?);
        Ok((program, driver.settings.device, driver.settings.mutation))
    });
    let Ok((mut program, device, mutation)) = taken else { return CL_INVALID_PROGRAM };
    program.log = program.build(device, mutation).err().unwrap_or_default();
    let outcome = if program.log.is_empty() { Ok(()) } else { Err(CL_BUILD_PROGRAM_FAILURE) };
    status(|driver| driver.get(handle).map(|place| *place = program).and(outcome))
}

pub unsafe extern "C" fn get_program_info(
    program: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    if what == CL_PROGRAM_BINARIES && !value.is_null() {
        return status(|driver| {
            let ptx = &driver.get::<Program>(program)?.ptx;
            // SAFETY: the module's contract: it holds a pointer to room for the binary.
            unsafe { value.cast::<*mut u8>().read().copy_from(ptx.as_ptr(), ptx.len()) };
            Ok(())
        });
    }
    let answer = |driver: &mut Driver| match what {
        CL_PROGRAM_BINARY_SIZES => Ok(Info::U64(driver.get::<Program>(program)?.ptx.len() as u64)),
        CL_PROGRAM_DEVICES => Ok(Info::U64(driver.device as u64)),
        _ => Err(CL_INVALID_VALUE),
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub unsafe extern "C" fn get_program_build_info(
    program: Handle,
    _device: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| match what {
        CL_PROGRAM_BUILD_LOG => Ok(Info::Text(driver.get::<Program>(program)?.log.clone())),
        _ => Err(CL_INVALID_VALUE),
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub unsafe extern "C" fn create_kernel(
    program: Handle,
    name: *const c_char,
    status: Out<cl_int>,
) -> Handle {
    // SAFETY: the name is terminated.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    create(status, |driver| {
        let program = driver.get::<Program>(program)?;
        let code = program.kernels.iter().find(|kernel| kernel.name == name);
        let (code, mutations) = (code.ok_or(CL_INVALID_KERNEL_NAME)?.clone(), program.mutations);
        Ok(driver.add(Kernel { arguments: vec![None; code.parameters.len()], code, mutations }))
    })
}

pub unsafe extern "C" fn get_kernel_info(
    kernel: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| match what {
        CL_KERNEL_NUM_ARGS => Ok(Info::U32(driver.get::<Kernel>(kernel)?.arguments.len() as u32)),
        _ => Err(CL_INVALID_VALUE),
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub unsafe extern "C" fn get_kernel_work_group_info(
    kernel: Handle,
    _device: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| {
        let code = &driver.get::<Kernel>(kernel)?.code;
        match (what, code.required_group_size) {
            (CL_KERNEL_WORK_GROUP_SIZE, Some([size, ..])) => Ok(Info::U64(size.into())),
            (CL_KERNEL_LOCAL_MEM_SIZE, _) => Ok(Info::U64(code.shared_bytes() as u64)),
            _ => Err(CL_INVALID_VALUE),
        }
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub extern "C" fn get_kernel_arg_info(_kernel: Handle) -> cl_int {
    CL_KERNEL_ARG_INFO_NOT_AVAILABLE
}

impl Kernel {
    fn set(&mut self, index: cl_uint, bytes: &[u8]) -> Outcome<()> {
        let parameter = self.code.parameters.get(index as usize).ok_or(CL_INVALID_ARG_INDEX)?;
        if parameter.len() != bytes.len() {
            return Err(CL_INVALID_ARG_SIZE);
        }
        self.arguments[index as usize] = Some(bytes.to_vec());
        Ok(())
    }

    fn parameter_space(&self) -> Outcome<Vec<u8>> {
        let mut space = Vec::new();
        for (parameter, argument) in self.code.parameters.iter().zip(&self.arguments) {
            space.resize(parameter.start, 0);
            space.extend(argument.as_ref().ok_or(CL_INVALID_KERNEL_ARGS)?);
        }
        Ok(space)
    }
}

/// PTX does not say which parameters are pointers, so a buffer is known by its handle.
pub unsafe extern "C" fn set_kernel_arg(
    kernel: Handle,
    index: cl_uint,
    size: usize,
    value: *const u8,
) -> cl_int {
    if value.is_null() {
        return CL_INVALID_ARG_VALUE;
    }
    // SAFETY: the module's contract.
    let bytes = unsafe { slice::from_raw_parts(value, size) };
    status(|driver| {
        let handle = bytes.try_into().map_or(0, Handle::from_ne_bytes);
        let address = driver.get::<Buffer>(handle).map(|buffer| buffer.address.to_le_bytes());
        driver.get::<Kernel>(kernel)?.set(index, address.as_ref().map_or(bytes, |it| it))
    })
}

pub extern "C" fn set_kernel_arg_svm_pointer(kernel: Handle, index: cl_uint, to: u64) -> cl_int {
    status(|driver| driver.get::<Kernel>(kernel)?.set(index, &to.to_le_bytes()))
}

pub unsafe extern "C" fn enqueue_nd_range_kernel(
    _queue: Handle,
    kernel: Handle,
    rank: cl_uint,
    offsets: *const usize,
    items: *const usize,
    group_size: *const usize,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
) -> cl_int {
    if !offsets.is_null() || group_size.is_null() {
        return CL_INVALID_VALUE;
    }
    let [items, group_size]: [[usize; 3]; 2] = [items, group_size].map(|sizes| {
        // SAFETY: the module's contract.
        array::from_fn(|dim| if dim < rank as usize { unsafe { *sizes.add(dim) } } else { 1 })
    });
    if (0..3).any(|dim| items[dim].checked_rem(group_size[dim]) != Some(0)) {
        return CL_INVALID_WORK_GROUP_SIZE;
    }
    let groups = array::from_fn(|dim| (items[dim] / group_size[dim]) as u32);
    let group_size = group_size.map(|size| size as u32);
    command(CL_COMMAND_NDRANGE_KERNEL, event, |driver| driver.launch(kernel, groups, group_size))
}

impl Driver {
    fn launch(&mut self, kernel: Handle, groups: [u32; 3], group_size: [u32; 3]) -> Outcome<()> {
        let kernel = self.get::<Kernel>(kernel)?;
        let (code, parameters) = (kernel.code.clone(), kernel.parameter_space()?);
        let name = &code.name;
        if let count @ 1.. = std::mem::take(&mut kernel.mutations) {
            eprintln!("emulator: kernel {name} has {count} mutated instructions");
        }
        let launch = Launch { kernel: &code, parameters: &parameters, groups, group_size };
        match launch.run(self.settings.device, &mut self.memory, &mut self.rng) {
            Ok(Trace { opcodes, multiply_adds }) if self.settings.traces => {
                let (groups, opcodes) = (groups[0], Vec::from_iter(opcodes).join(" "));
                eprintln!(
                    "emulator: ran {name} in {groups} groups of {}, with {multiply_adds} \
                     multiply-adds on matrix units: {opcodes}",
                    group_size[0]
                );
            }
            Ok(_) => {}
            Err(why) => {
                eprintln!("emulator: FAULT in kernel {name}: {why}");
                // anyDNN would take CL_OUT_OF_RESOURCES, which NVIDIA gives, for a lack of memory.
                return Err(CL_INVALID_OPERATION);
            }
        }
        Ok(())
    }
}
