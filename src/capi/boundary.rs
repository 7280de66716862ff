//! The one home of panics, statuses, null checks and the last error's sentence.
//! A failing call leaves its outputs alone: take them with [`out`] first, and write them last.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    ffi::{CString, c_char},
    fmt::Display,
    mem::MaybeUninit,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use crate::{
    abi::{dnnl_dim_t, dnnl_status_t},
    desc::{Dims, MAX_RANK},
    error::{Error, Result},
    invalid, require,
};

/// A count past this is taken for junk, and its array is not read.
const MAX_ARRAY_BYTES: usize = 1 << 30;

thread_local! {
    /// Whether this thread is inside a call, where a panic is ours to report.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of an entry point that returns a status.
pub fn boundary(body: impl FnOnce() -> Result<()>) -> dnnl_status_t {
    match guarded(body) {
        Ok(()) => dnnl_status_t::dnnl_success,
        Err(Error::Invalid(_)) => dnnl_status_t::dnnl_invalid_arguments,
        Err(Error::InvalidGraph(_)) => dnnl_status_t::dnnl_invalid_graph,
        Err(Error::InvalidOp(_)) => dnnl_status_t::dnnl_invalid_graph_op,
        Err(Error::InvalidShape(_)) => dnnl_status_t::dnnl_invalid_shape,
        Err(Error::Unimplemented(_)) => dnnl_status_t::dnnl_unimplemented,
        Err(Error::OutOfMemory(_)) => dnnl_status_t::dnnl_out_of_memory,
        Err(Error::Runtime(_)) => dnnl_status_t::dnnl_runtime_error,
        Err(Error::LastImplementation) => dnnl_status_t::dnnl_last_impl_reached,
    }
}

/// Runs the body of an entry point that returns a value, which on failure is `fallback`.
pub fn boundary_or<T>(fallback: T, body: impl FnOnce() -> Result<T>) -> T {
    guarded(body).unwrap_or(fallback)
}

/// A whole entry point that makes a handle: checks `handle`, runs `body` and boxes its value.
/// # Safety
/// `handle` is null or writable.
pub unsafe fn create<T>(
    handle: *mut *mut T,
    name: &str,
    body: impl FnOnce() -> Result<T>,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the caller's contract, above.
        let handle = unsafe { out(handle, name)? };
        handle.write(Box::into_raw(Box::new(body()?)));
        Ok(())
    })
}

/// A whole entry point that destroys a handle. Destroying null succeeds.
/// # Safety
/// `handle` is null or a box that nobody uses again.
pub unsafe fn destroy<T>(handle: *mut T) -> dnnl_status_t {
    boundary(|| {
        if !handle.is_null() {
            // SAFETY: the caller's contract, above.
            drop(unsafe { Box::from_raw(handle) });
        }
        Ok(())
    })
}

/// The sentence of this thread's latest failure, valid until its next. Empty before the first.
pub fn last_error() -> *const c_char {
    let sentence = LAST_ERROR.try_with(|last| last.borrow().as_ref().map(|text| text.as_ptr()));
    sentence.ok().flatten().unwrap_or(c"".as_ptr())
}

/// An input that must be there.
/// # Safety
/// `pointer` is null or readable for `'a`.
pub unsafe fn arg<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: the caller's contract, above.
    unsafe { pointer.as_ref() }.ok_or_else(|| null(name))
}

/// An object that the call changes.
/// # Safety
/// `pointer` is null or the only way to its object for `'a`.
pub unsafe fn arg_mut<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut T> {
    // SAFETY: the caller's contract, above.
    unsafe { pointer.as_mut() }.ok_or_else(|| null(name))
}

/// A copy of an input for which null means the default, such as attributes or an absent tensor.
/// # Safety
/// `pointer` is null or readable.
pub unsafe fn optional<T: Clone + Default>(pointer: *const T) -> T {
    // SAFETY: the caller's contract, above.
    unsafe { pointer.as_ref() }.cloned().unwrap_or_default()
}

/// An output that must be there.
/// # Safety
/// `pointer` is null or writable for `'a`.
pub unsafe fn out<'a, T>(pointer: *mut T, name: &str) -> Result<&'a mut MaybeUninit<T>> {
    // SAFETY: the caller's contract, above.
    unsafe { arg_mut(pointer.cast(), name) }
}

/// Writes an output that the caller may decline with null.
/// # Safety
/// `pointer` is null or writable.
pub unsafe fn write_optional<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        // SAFETY: the caller's contract, above.
        unsafe { pointer.write(value) };
    }
}

/// An input array, which may be null only when it is empty.
/// # Safety
/// `pointer` is null or has `count` elements that are readable for `'a`.
pub unsafe fn slice<'a, T>(
    pointer: *const T,
    count: impl TryInto<usize> + Display + Copy,
    name: &str,
) -> Result<&'a [T]> {
    let max = MAX_ARRAY_BYTES / size_of::<T>();
    match count.try_into().ok().filter(|&length| length <= max) {
        None => Err(invalid!("{name} has {count} elements, but 0 to {max} are allowed")),
        Some(0) => Ok(&[]),
        Some(_) if pointer.is_null() => Err(null(name)),
        // SAFETY: the caller's contract, above.
        Some(length) => Ok(unsafe { std::slice::from_raw_parts(pointer, length) }),
    }
}

/// The first `count` entries of a `dnnl_dims_t`. Callers often pass a shorter array.
/// # Safety
/// `pointer` is null or has `count` readable elements.
pub unsafe fn dims(
    pointer: *const dnnl_dim_t,
    count: impl TryInto<usize> + Display + Copy,
    name: &str,
) -> Result<Dims> {
    let in_range = count.try_into().is_ok_and(|count| count <= MAX_RANK);
    require!(in_range, "{name} has {count} entries, but 0 to {MAX_RANK} are allowed")?;
    // SAFETY: the caller's contract, above.
    Ok(unsafe { slice(pointer, count, name)? }.iter().copied().collect())
}

/// As [`dims`], for an array that the caller may leave out.
/// # Safety
/// `pointer` is null or has `count` readable elements.
pub unsafe fn optional_dims(
    pointer: *const dnnl_dim_t,
    count: impl TryInto<usize> + Display + Copy,
    name: &str,
) -> Result<Option<Dims>> {
    // SAFETY: the caller's contract, above.
    (!pointer.is_null()).then(|| unsafe { dims(pointer, count, name) }).transpose()
}

fn null(name: &str) -> Error {
    invalid!("{name} is null")
}

fn guarded<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    crate::runtime::host::stack::with_room(|| caught(body))
}

fn caught<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    static START: Once = Once::new();
    // The hook cannot be changed during a panic, as when a Rust host's destructor calls us.
    if !START.is_completed() && !std::thread::panicking() {
        START.call_once(start);
    }
    let was_inside = INSIDE.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        Err(Error::Runtime(format!("internal error in anyDNN: {}", panic_message(&*payload))))
    });
    if let Err(error) = &result {
        // Nothing is left to do about a logger that panics.
        _ = panic::catch_unwind(|| report(error));
    }
    INSIDE.set(was_inside);
    result
}

/// Every failing call passes through here once.
fn report(error: &Error) {
    let sentence = CString::new(error.to_string().replace('\0', "\\0")).ok();
    // The slot is gone when a call comes from a destructor at the thread's exit.
    _ = LAST_ERROR.try_with(|last| last.replace(sentence));
    crate::log!(Debug, "{error}");
    crate::runtime::diagnostics::verbose::report(error);
}

fn start() {
    // A Rust host that links us statically keeps its hook for its own panics.
    let host_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| match INSIDE.get() {
        true => crate::log!(Debug, "{info}"),
        false => host_hook(info),
    }));
}

fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message")
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn sentence() -> String {
        // SAFETY: the pointer is a C string until this thread's next failure.
        unsafe { CStr::from_ptr(last_error()) }.to_string_lossy().into()
    }

    #[test]
    fn a_panic_becomes_a_status_and_a_sentence() {
        let status = boundary(|| panic!("tile {} is empty", std::hint::black_box(3)));
        assert_eq!(status, dnnl_status_t::dnnl_runtime_error);
        assert_eq!(sentence(), "internal error in anyDNN: tile 3 is empty");
        assert!(!INSIDE.get(), "the host's own panics must reach its hook again");
    }

    #[test]
    fn the_sentence_belongs_to_a_thread_and_outlives_a_success() {
        assert_eq!(boundary_or(7, || Err(invalid!("a\0b"))), 7);
        assert_eq!(std::thread::spawn(sentence).join().unwrap(), "");
        assert_eq!(boundary(|| Ok(())), dnnl_status_t::dnnl_success);
        assert_eq!(sentence(), "a\\0b");
    }
}
