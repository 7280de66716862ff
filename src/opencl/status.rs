//! Turns OpenCL's status codes into errors.

use cl_sys::cl_int;

use crate::error::{Error, Result};

#[inline]
pub fn check(call: &str, status: cl_int) -> Result<()> {
    if status == cl_sys::CL_SUCCESS { Ok(()) } else { Err(failure(call, status)) }
}

#[cold]
pub fn failure(call: &str, status: cl_int) -> Error {
    macro_rules! classify {
        ($($variant:ident: $($code:ident)+;)+) => {
            match status {
                $($(cl_sys::$code => {
                    Error::$variant(format!("{call} failed with {}", stringify!($code)))
                })+)+
                _ => Error::Runtime(format!("{call} failed with OpenCL error {status}")),
            }
        };
    }
    classify! {
        OutOfMemory: CL_MEM_OBJECT_ALLOCATION_FAILURE CL_OUT_OF_RESOURCES CL_OUT_OF_HOST_MEMORY
            CL_INVALID_BUFFER_SIZE;
        Invalid: CL_INVALID_VALUE CL_INVALID_DEVICE CL_INVALID_CONTEXT CL_INVALID_COMMAND_QUEUE
            CL_INVALID_MEM_OBJECT CL_INVALID_EVENT CL_INVALID_EVENT_WAIT_LIST CL_MEM_COPY_OVERLAP
            CL_MISALIGNED_SUB_BUFFER_OFFSET;
        Runtime: CL_DEVICE_NOT_AVAILABLE CL_COMPILER_NOT_AVAILABLE CL_BUILD_PROGRAM_FAILURE
            CL_MAP_FAILURE CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST CL_INVALID_BINARY
            CL_INVALID_BUILD_OPTIONS CL_INVALID_KERNEL_NAME CL_INVALID_ARG_INDEX
            CL_INVALID_ARG_VALUE CL_INVALID_ARG_SIZE CL_INVALID_KERNEL_ARGS
            CL_INVALID_WORK_GROUP_SIZE CL_INVALID_GLOBAL_WORK_SIZE CL_INVALID_OPERATION;
    }
}

/// Runs a call that returns a new object, and its status through a pointer.
pub fn create<T>(call: &str, make: impl FnOnce(*mut cl_int) -> *mut T) -> Result<*mut T> {
    let mut status = cl_sys::CL_SUCCESS;
    let object = make(&mut status);
    created(call, object, status)
}

/// What such a call gave.
pub fn created<T>(call: &str, object: *mut T, status: cl_int) -> Result<*mut T> {
    check(call, status)?;
    if object.is_null() {
        return Err(Error::OutOfMemory(format!("{call} returned nothing")));
    }
    Ok(object)
}

/// Repeats a call that must not be left undone, such as the wait before memory is freed. A driver
/// that fails it every time has lost its device, and so runs nothing more.
pub fn insist<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    call().or_else(|_| call()).or_else(|_| call())
}
