//! The shapes of OpenCL's calls: a status, a new object, a query and a command.

use std::mem::MaybeUninit;
use std::sync::{LazyLock, PoisonError};
use std::time::Instant;

use cl_sys::{CL_INVALID_VALUE, CL_PLATFORM_NOT_FOUND_KHR, CL_SUCCESS, cl_int, cl_uint};

use super::driver::{DRIVER, Driver, Event, Handle};

pub type Outcome<T> = Result<T, cl_int>;

/// A pointer that takes a result, unless it is null.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

pub fn give<T>(out: Out<T>, value: T) {
    if let Some(out) = out {
        out.write(value);
    }
}

pub fn with_driver<T>(body: impl FnOnce(&mut Driver) -> Outcome<T>) -> Outcome<T> {
    let driver = DRIVER.as_ref().ok_or(CL_PLATFORM_NOT_FOUND_KHR)?;
    body(&mut driver.lock().unwrap_or_else(PoisonError::into_inner))
}

pub fn status(body: impl FnOnce(&mut Driver) -> Outcome<()>) -> cl_int {
    with_driver(body).err().unwrap_or(CL_SUCCESS)
}

pub fn create(status: Out<cl_int>, body: impl FnOnce(&mut Driver) -> Outcome<usize>) -> usize {
    let outcome = with_driver(body);
    give(status, outcome.err().unwrap_or(CL_SUCCESS));
    outcome.unwrap_or(0)
}

pub fn command(
    command: cl_uint,
    event: Out<Handle>,
    body: impl FnOnce(&mut Driver) -> Outcome<()>,
) -> cl_int {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    let now = || EPOCH.elapsed().as_nanos() as u64 + 1;
    status(|driver| {
        let start = now();
        body(driver)?;
        if let Some(event) = event {
            event.write(driver.add(Event { command, nanoseconds: [start, now()] }));
        }
        Ok(())
    })
}

pub enum Info {
    U32(u32),
    /// Also a size or a handle.
    U64(u64),
    Sizes([u64; 3]),
    Text(String),
}

/// # Safety
/// `value` is null, or has room for `capacity` bytes.
pub unsafe fn query(
    (capacity, value, size): (usize, *mut u8, Out<usize>),
    body: impl FnOnce(&mut Driver) -> Outcome<Info>,
) -> cl_int {
    status(|driver| {
        let bytes = match body(driver)? {
            Info::U32(number) => number.to_ne_bytes().to_vec(),
            Info::U64(number) => number.to_ne_bytes().to_vec(),
            Info::Sizes(sizes) => sizes.map(u64::to_ne_bytes).concat(),
            Info::Text(text) => (text + "\0").into_bytes(),
        };
        if !value.is_null() {
            if capacity < bytes.len() {
                return Err(CL_INVALID_VALUE);
            }
            // SAFETY: the caller's contract.
            unsafe { value.copy_from(bytes.as_ptr(), bytes.len()) };
        }
        give(size, bytes.len());
        Ok(())
    })
}
