//! The functions of `cl_intel_unified_shared_memory`, for a driver that has only SVM.
//!
//! They follow OpenCL's conventions: handles are the caller's, and failures are OpenCL's statuses.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use cl_sys::{CL_INVALID_BUFFER_SIZE, CL_INVALID_CONTEXT, CL_INVALID_DEVICE, CL_INVALID_VALUE};
use cl_sys::{CL_SUCCESS, cl_command_queue, cl_context, cl_device_id, cl_event, cl_kernel};

use crate::capi::boundary::{boundary_or, slice, write_optional};
use crate::error::{Error, Result};
use crate::opencl::{Address, Context, DeviceId, Event, Events, Queue, Usm, UsmKind};
use crate::opencl::{intel_usm, intel_usm::loader, usm};
use crate::runtime::intel_usm as served;

const CL_MEM_ALLOC_FLAGS_INTEL: u32 = 0x4195;
const CL_MEM_TYPE_UNKNOWN_INTEL: u32 = 0x4196;
const CL_MEM_ALLOC_DEVICE_INTEL: u32 = 0x419D;

type Pointer = *mut c_void;

/// Stands in for OpenCL's `clGetExtensionFunctionAddressForPlatform`. On a platform that has SVM
/// but not `cl_intel_unified_shared_memory`, it gives that extension's functions. Every engine on
/// a context knows the pointers that they allocate there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_ocl_get_extension_function_address(
    platform: *mut c_void,
    name: *const c_char,
) -> *mut c_void {
    if name.is_null() {
        return null_mut();
    }
    // SAFETY: the module's contract.
    boundary_or(null_mut(), || unsafe {
        let name = CStr::from_ptr(name);
        match own_function(name.to_bytes()) {
            Some(own) if intel_usm::stands_in_on(platform)? => Ok(own),
            _ => Ok((loader()?.clGetExtensionFunctionAddressForPlatform)(platform, name.as_ptr())),
        }
    })
}

/// Stands in for OpenCL's `clGetDeviceInfo`. On such a platform, it lists that extension and
/// answers for its capabilities.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_ocl_get_device_info(
    device: *mut c_void,
    param_name: u32,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> i32 {
    // SAFETY: the module's contract. Where we fail, the driver gives its own status.
    status(|| unsafe {
        match intel_usm::device_answer(device, param_name) {
            Ok(Some(bytes)) => Ok(answer(&bytes, (size, value, size_ret))),
            _ => Ok((loader()?.clGetDeviceInfo)(device, param_name, size, value, size_ret)),
        }
    })
}

/// Stands in for OpenCL's `clEnqueueNDRangeKernel`. The freeing of a pointer that the kernel was
/// given by that extension then waits for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn anydnn_ocl_enqueue_kernel(
    queue: *mut c_void,
    kernel: *mut c_void,
    dims: u32,
    offset: *const usize,
    items: *const usize,
    group: *const usize,
    count: u32,
    wait_list: *const c_void,
    event: *mut c_void,
) -> i32 {
    // SAFETY: the module's contract, and an event that is not the caller's is ours.
    status(|| unsafe {
        let (launch, list) = (loader()?.clEnqueueNDRangeKernel, wait_list.cast());
        let (pointers, mut own) = (served::arguments_of(kernel.addr()), null_mut());
        let done =
            if event.is_null() && !pointers.is_empty() { &raw mut own } else { event.cast() };
        let status = launch(queue, kernel, dims, offset, items, group, count, list, done);
        if status == CL_SUCCESS && !pointers.is_empty() {
            let end = if own.is_null() { Event::retain(*done)? } else { Event::from_raw(own) };
            pointers.iter().try_for_each(|&pointer| served::note_use(pointer, &end))?;
        }
        Ok(status)
    })
}

fn own_function(name: &[u8]) -> Option<Pointer> {
    Some(match name {
        b"clHostMemAllocINTEL" => allocate_host as Pointer,
        b"clDeviceMemAllocINTEL" => allocate::<false> as Pointer,
        b"clSharedMemAllocINTEL" => allocate::<true> as Pointer,
        b"clMemFreeINTEL" | b"clMemBlockingFreeINTEL" => free as Pointer,
        b"clGetMemAllocInfoINTEL" => describe as Pointer,
        b"clSetKernelArgMemPointerINTEL" => set_argument as Pointer,
        b"clEnqueueMemcpyINTEL" => copy as Pointer,
        b"clEnqueueMemFillINTEL" => fill as Pointer,
        b"clEnqueueMemsetINTEL" => set_bytes as Pointer,
        b"clEnqueueMigrateMemINTEL" | b"clEnqueueMemAdviseINTEL" => hint as Pointer,
        _ => return None,
    })
}

/// Runs a body that gives the statuses for which the extension has a case of its own.
fn status(body: impl FnOnce() -> Result<i32>) -> i32 {
    let mut failure = cl_sys::CL_OUT_OF_RESOURCES;
    let classify = |error: &Error| match error {
        Error::Invalid(_) => failure = CL_INVALID_VALUE,
        Error::Unimplemented(_) => failure = cl_sys::CL_INVALID_OPERATION,
        _ => {}
    };
    boundary_or(None, || body().inspect_err(classify).map(Some)).unwrap_or(failure)
}

/// # Safety
/// `value` is null or has room for `size` bytes, and `size_ret` is null or writable.
unsafe fn answer(bytes: &[u8], (size, value, size_ret): (usize, Pointer, *mut usize)) -> i32 {
    if !value.is_null() && size < bytes.len() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller's contract, above.
    unsafe {
        if !value.is_null() {
            value.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
        write_optional(size_ret, bytes.len());
    }
    CL_SUCCESS
}

unsafe extern "C" fn allocate_host(
    context: cl_context,
    _properties: *const u64,
    size: usize,
    alignment: u32,
    status_ret: *mut i32,
) -> Pointer {
    // SAFETY: the module's contract.
    unsafe { allocate_kind(UsmKind::Host, context, null_mut(), size, alignment, status_ret) }
}

/// The properties are hints about placement, which SVM has no way to pass on.
unsafe extern "C" fn allocate<const IS_SHARED: bool>(
    context: cl_context,
    device: cl_device_id,
    _properties: *const u64,
    size: usize,
    alignment: u32,
    status_ret: *mut i32,
) -> Pointer {
    let kind = if IS_SHARED { UsmKind::Shared } else { UsmKind::Device };
    // SAFETY: the module's contract.
    unsafe { allocate_kind(kind, context, device, size, alignment, status_ret) }
}

/// # Safety
/// The handles are null or live, and `status_ret` is null or writable.
unsafe fn allocate_kind(
    kind: UsmKind,
    context: cl_context,
    device: cl_device_id,
    size: usize,
    alignment: u32,
    status_ret: *mut i32,
) -> Pointer {
    let mut pointer = null_mut();
    let outcome = status(|| {
        // SAFETY: the caller's contract, above.
        let (context, device) = unsafe { (Context::retain(context), DeviceId::retain(device)) };
        let (Ok(context), device) = (context, device.ok()) else { return Ok(CL_INVALID_CONTEXT) };
        let alignment = alignment.max(1) as usize;
        if !device.as_ref().map_or(Ok(kind != UsmKind::Device), |device| context.has(device))? {
            return Ok(CL_INVALID_DEVICE);
        } else if size == 0 {
            return Ok(CL_INVALID_BUFFER_SIZE);
        } else if !alignment.is_power_of_two() {
            return Ok(CL_INVALID_VALUE);
        }
        pointer = served::allocate(context, device, kind, size, alignment)?.raw();
        Ok(CL_SUCCESS)
    });
    // SAFETY: the caller's contract, above.
    unsafe { write_optional(status_ret, outcome) };
    pointer
}

unsafe extern "C" fn free(context: cl_context, pointer: Pointer) -> i32 {
    // SAFETY: the module's contract, and nothing is read through the address.
    status(|| unsafe {
        let Ok(context) = Context::retain(context) else { return Ok(CL_INVALID_CONTEXT) };
        if !pointer.is_null() {
            served::free(&context, Address::new(pointer))?;
        }
        Ok(CL_SUCCESS)
    })
}

unsafe extern "C" fn describe(
    context: cl_context,
    pointer: Pointer,
    what: u32,
    size: usize,
    value: Pointer,
    size_ret: *mut usize,
) -> i32 {
    // SAFETY: the module's contract, and nothing is read through the address.
    status(|| unsafe {
        let Ok(context) = Context::retain(context) else { return Ok(CL_INVALID_CONTEXT) };
        let found = served::find(&context, Address::new(pointer));
        let word = |of: fn(served::Allocation) -> usize| found.map_or(0, of).to_ne_bytes();
        let kind = usm::TYPES.iter().find(|it| Some(it.0) == found.map(|it| it.kind));
        let bytes: &[u8] = match what {
            usm::CL_MEM_ALLOC_TYPE_INTEL => {
                &kind.map_or(CL_MEM_TYPE_UNKNOWN_INTEL, |it| it.1).to_ne_bytes()
            }
            usm::CL_MEM_ALLOC_BASE_PTR_INTEL => &word(|it| it.start.value()),
            usm::CL_MEM_ALLOC_SIZE_INTEL => &word(|it| it.bytes),
            CL_MEM_ALLOC_DEVICE_INTEL => &word(|it| it.device),
            CL_MEM_ALLOC_FLAGS_INTEL => &0u64.to_ne_bytes(),
            _ => return Ok(CL_INVALID_VALUE),
        };
        Ok(answer(bytes, (size, value, size_ret)))
    })
}

unsafe extern "C" fn set_argument(kernel: cl_kernel, index: u32, pointer: Pointer) -> i32 {
    // SAFETY: the module's contract.
    status(|| unsafe {
        let address = Address::new(pointer);
        served::note_argument(kernel.addr(), index, address);
        Ok(Usm::bare_svm()?.set_argument(kernel, index, address))
    })
}

/// A command on `addresses`, whose freeing then waits for it.
/// # Safety
/// The handles are null or live, the list has `count` events, and `event` is null or writable.
unsafe fn command(
    (queue, count, list, event): (cl_command_queue, u32, *const cl_event, *mut cl_event),
    addresses: &[Address],
    enqueue: impl FnOnce(&Queue, Events) -> Result<Event>,
) -> i32 {
    // SAFETY: the caller's contract, above.
    status(|| unsafe {
        let Ok(queue) = Queue::retain(queue) else { return Ok(cl_sys::CL_INVALID_COMMAND_QUEUE) };
        let Ok(after) = slice(list, count, "event_wait_list") else {
            return Ok(cl_sys::CL_INVALID_EVENT_WAIT_LIST);
        };
        if addresses.iter().any(|address| address.is_null()) {
            return Ok(CL_INVALID_VALUE);
        }
        let end = enqueue(&queue, Events::new(after))?;
        addresses.iter().try_for_each(|&address| served::note_use(address, &end))?;
        if !event.is_null() {
            event.write(end.into_raw());
        }
        Ok(CL_SUCCESS)
    })
}

unsafe extern "C" fn copy(
    queue: cl_command_queue,
    blocks: u32,
    dst: Pointer,
    src: Pointer,
    size: usize,
    count: u32,
    list: *const cl_event,
    event: *mut cl_event,
) -> i32 {
    if !dst.is_null() && dst.addr().abs_diff(src.addr()) < size {
        return cl_sys::CL_MEM_COPY_OVERLAP;
    }
    // SAFETY: the module's contract.
    unsafe {
        let ends @ [to, from] = [Address::new(dst), Address::new(src)];
        command((queue, count, list, event), &ends, |queue, after| match size {
            0 => queue.marker(after),
            _ => Usm::bare_svm()?.copy_after(queue, (to, from), size, after, blocks != 0),
        })
    }
}

unsafe extern "C" fn fill(
    queue: cl_command_queue,
    dst: Pointer,
    pattern: *const u8,
    pattern_size: usize,
    size: usize,
    count: u32,
    list: *const cl_event,
    event: *mut cl_event,
) -> i32 {
    // SAFETY: the module's contract.
    unsafe {
        let to = Address::new(dst);
        command((queue, count, list, event), &[to], |queue, after| {
            // NVIDIA's driver reads the pattern for host memory only when the fill's turn comes.
            let pattern = slice(pattern, pattern_size, "pattern")?.to_vec();
            usm::check_fill(to, &pattern, size)?;
            let end = match size {
                0 => queue.marker(after)?,
                _ => Usm::bare_svm()?.fill_after(queue, to, &pattern, size, after)?,
            };
            end.then(move |_| drop(pattern)).map(|()| end)
        })
    }
}

unsafe extern "C" fn set_bytes(
    queue: cl_command_queue,
    dst: Pointer,
    value: i32,
    size: usize,
    count: u32,
    list: *const cl_event,
    event: *mut cl_event,
) -> i32 {
    // SAFETY: the module's contract.
    unsafe { fill(queue, dst, &(value as u8), 1, size, count, list, event) }
}

/// A migration or an advice, which differ only in the flags that we do not read. Memory stays
/// where it is, so either only takes its turn.
unsafe extern "C" fn hint(
    queue: cl_command_queue,
    pointer: Pointer,
    _size: usize,
    _flags: usize,
    count: u32,
    list: *const cl_event,
    event: *mut cl_event,
) -> i32 {
    // SAFETY: the module's contract.
    unsafe { command((queue, count, list, event), &[Address::new(pointer)], Queue::marker) }
}
