//! Buffers, and coarse-grained SVM, whose pointers the host cannot follow.

use cl_sys::*;

use super::call::{Info, Out, Outcome, command, create, give, query, status};
use super::device::{MAX_ALLOCATION_BYTES, SUB_BUFFER_ALIGNMENT};
use super::driver::{Buffer, Driver, Handle};
use crate::machine::GlobalMemory;

impl Driver {
    fn allocate(&mut self, size: usize) -> Outcome<u64> {
        let fits = (1..=MAX_ALLOCATION_BYTES).contains(&size);
        fits.then(|| self.memory.allocate(size)).ok_or(CL_INVALID_BUFFER_SIZE)
    }

    /// Where the host has these bytes, given an address of its own or of the device.
    fn on_host(&mut self, address: u64, size: usize) -> Outcome<*mut u8> {
        if !GlobalMemory::holds(address) {
            return Ok(address as *mut u8);
        }
        let bytes =
            self.memory.bytes(address, size).inspect_err(|why| eprintln!("emulator: {why}"));
        bytes.map(<[u8]>::as_mut_ptr).or(Err(CL_INVALID_VALUE))
    }

    fn in_buffer(&mut self, buffer: Handle, offset: usize, size: usize) -> Outcome<*mut u8> {
        let address = self.get::<Buffer>(buffer)?.address;
        self.on_host(address + offset as u64, size)
    }
}

pub extern "C" fn create_buffer(
    context: Handle,
    flags: cl_bitfield,
    size: usize,
    host: usize,
    status: Out<cl_int>,
) -> Handle {
    create(status, |driver| {
        if host != 0 {
            return Err(CL_INVALID_HOST_PTR);
        }
        let address = driver.allocate(size)?;
        Ok(driver.add(Buffer { context, flags, address, size, parent: None }))
    })
}

pub extern "C" fn create_sub_buffer(
    parent: Handle,
    _flags: cl_bitfield,
    _kind: cl_uint,
    &[start, size]: &[usize; 2],
    status: Out<cl_int>,
) -> Handle {
    create(status, |driver| {
        let whole = *driver.get::<Buffer>(parent)?;
        if whole.parent.is_some() || start + size > whole.size {
            return Err(CL_INVALID_VALUE);
        }
        if start % SUB_BUFFER_ALIGNMENT != 0 {
            return Err(CL_MISALIGNED_SUB_BUFFER_OFFSET);
        }
        *driver.references::<Buffer>(parent)? += 1;
        let address = driver.memory.alias(whole.address, start..start + size);
        Ok(driver.add(Buffer { address, size, parent: Some(parent), ..whole }))
    })
}

pub unsafe extern "C" fn get_mem_object_info(
    handle: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| {
        let buffer = *driver.get::<Buffer>(handle)?;
        Ok(match what {
            CL_MEM_TYPE => Info::U32(CL_MEM_OBJECT_BUFFER),
            CL_MEM_FLAGS => Info::U64(buffer.flags),
            CL_MEM_SIZE => Info::U64(buffer.size as u64),
            CL_MEM_HOST_PTR => Info::U64(0),
            CL_MEM_CONTEXT => Info::U64(buffer.context as u64),
            CL_MEM_REFERENCE_COUNT => Info::U32(*driver.references::<Buffer>(handle)?),
            _ => return Err(CL_INVALID_VALUE),
        })
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

pub unsafe extern "C" fn enqueue_read_buffer(
    _queue: Handle,
    buffer: Handle,
    _blocks: cl_bool,
    offset: usize,
    size: usize,
    to: *mut u8,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
) -> cl_int {
    command(CL_COMMAND_READ_BUFFER, event, |driver| {
        // SAFETY: the module's contract covers the host's side, and the buffer's is checked.
        driver.in_buffer(buffer, offset, size).map(|from| unsafe { to.copy_from(from, size) })
    })
}

pub unsafe extern "C" fn enqueue_write_buffer(
    _queue: Handle,
    buffer: Handle,
    _blocks: cl_bool,
    offset: usize,
    size: usize,
    from: *const u8,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
) -> cl_int {
    command(CL_COMMAND_WRITE_BUFFER, event, |driver| {
        // SAFETY: the module's contract covers the host's side, and the buffer's is checked.
        driver.in_buffer(buffer, offset, size).map(|to| unsafe { to.copy_from(from, size) })
    })
}

pub extern "C" fn enqueue_map_buffer(
    _queue: Handle,
    buffer: Handle,
    _blocks: cl_bool,
    _flags: cl_bitfield,
    offset: usize,
    size: usize,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
    status: Out<cl_int>,
) -> *mut u8 {
    let mut mapped = std::ptr::null_mut();
    let map = |driver: &mut Driver| driver.in_buffer(buffer, offset, size).map(|at| mapped = at);
    give(status, command(CL_COMMAND_MAP_BUFFER, event, map));
    mapped
}

pub extern "C" fn enqueue_unmap_mem_object(
    _queue: Handle,
    buffer: Handle,
    _mapped: usize,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
) -> cl_int {
    command(CL_COMMAND_UNMAP_MEM_OBJECT, event, |driver| driver.get::<Buffer>(buffer).map(drop))
}

pub extern "C" fn svm_alloc(_: Handle, _: cl_bitfield, size: usize, _alignment: cl_uint) -> usize {
    create(None, |driver| Ok(driver.allocate(size)? as usize))
}

pub extern "C" fn svm_free(_: Handle, address: u64) {
    status(|driver| {
        driver.memory.free(address);
        Ok(())
    });
}

pub unsafe extern "C" fn enqueue_svm_memcpy(
    _queue: Handle,
    _blocks: cl_bool,
    to: u64,
    from: u64,
    size: usize,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
) -> cl_int {
    command(CL_COMMAND_SVM_MEMCPY, event, |driver| {
        let (to, from) = (driver.on_host(to, size)?, driver.on_host(from, size)?);
        // SAFETY: the module's contract covers the host's memory, and the device's is checked.
        unsafe { to.copy_from(from, size) };
        Ok(())
    })
}

pub unsafe extern "C" fn enqueue_svm_mem_fill(
    _queue: Handle,
    to: u64,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    _wait_count: cl_uint,
    _waits: usize,
    event: Out<Handle>,
) -> cl_int {
    // SAFETY: the module's contract.
    let pattern = unsafe { std::slice::from_raw_parts(pattern, pattern_size) };
    command(CL_COMMAND_SVM_MEMFILL, event, |driver| {
        let bytes = driver.memory.bytes(to, size).or(Err(CL_INVALID_VALUE))?;
        bytes.iter_mut().zip(pattern.iter().cycle()).for_each(|(byte, value)| *byte = *value);
        Ok(())
    })
}
