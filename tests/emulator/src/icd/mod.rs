//! The C boundary: as much of an installable OpenCL driver as anyDNN and its seeded tests call.
//!
//! Every command has finished when its enqueue returns, so there are no user events.
//!
//! # Safety
//! Each `unsafe extern` function here takes pointers that are as the OpenCL specification requires.

mod call;
mod device;
mod driver;
mod memory;
mod program;
mod queue;

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use driver::{Buffer, Context, Event, Kernel, Program, Queue, release, retain};

/// Each function at its place in `cl_icd_dispatch`, of `CL/cl_icd.h`.
static DISPATCH: LazyLock<[usize; 149]> = LazyLock::new(|| {
    let functions = [
        (0, device::get_platform_ids as *const ()),
        (1, device::get_platform_info as _),
        (2, device::get_device_ids as _),
        (3, device::get_device_info as _),
        (4, queue::create_context as _),
        (6, retain::<Context> as _),
        (7, release::<Context> as _),
        (8, queue::get_context_info as _),
        (9, queue::create_command_queue as _),
        (10, retain::<Queue> as _),
        (11, release::<Queue> as _),
        (12, queue::get_command_queue_info as _),
        (14, memory::create_buffer as _),
        (17, retain::<Buffer> as _),
        (18, release::<Buffer> as _),
        (20, memory::get_mem_object_info as _),
        (26, program::create_program_with_source as _),
        (27, program::create_program_with_binary as _),
        (28, retain::<Program> as _),
        (29, release::<Program> as _),
        (30, program::build_program as _),
        (32, program::get_program_info as _),
        (33, program::get_program_build_info as _),
        (34, program::create_kernel as _),
        (36, retain::<Kernel> as _),
        (37, release::<Kernel> as _),
        (38, program::set_kernel_arg as _),
        (39, program::get_kernel_info as _),
        (40, program::get_kernel_work_group_info as _),
        (41, queue::wait_for_events as _),
        (42, queue::get_event_info as _),
        (43, retain::<Event> as _),
        (44, release::<Event> as _),
        (45, queue::get_event_profiling_info as _),
        (46, queue::finish as _),
        (47, queue::finish as _),
        (48, memory::enqueue_read_buffer as _),
        (49, memory::enqueue_write_buffer as _),
        (56, memory::enqueue_map_buffer as _),
        (58, memory::enqueue_unmap_mem_object as _),
        (59, program::enqueue_nd_range_kernel as _),
        (81, queue::set_event_callback as _),
        (82, memory::create_sub_buffer as _),
        (94, device::keep_device as _),
        (95, device::keep_device as _),
        (101, program::get_kernel_arg_info as _),
        (105, queue::enqueue_marker as _),
        (106, queue::enqueue_marker as _),
        (107, device::get_extension_function_address_for_platform as _),
        (126, memory::svm_alloc as _),
        (127, memory::svm_free as _),
        (129, memory::enqueue_svm_memcpy as _),
        (130, memory::enqueue_svm_mem_fill as _),
        (134, program::set_kernel_arg_svm_pointer as _),
    ];
    let mut table = [missing as *const () as usize; 149];
    for (place, function) in functions {
        table[place] = function as usize;
    }
    table
});

/// The panic aborts, and its backtrace names the caller.
extern "C" fn missing() {
    panic!("the emulator lacks an OpenCL function that was called");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *mut c_void {
    // SAFETY: the name is terminated.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"clIcdGetPlatformIDsKHR" => device::get_platform_ids as _,
        b"clGetPlatformInfo" => device::get_platform_info as _,
        _ => null_mut(),
    }
}
