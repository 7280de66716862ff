//! Reads the answers of OpenCL's `clGet*Info` calls.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::status::check;
use crate::error::Result;

/// One question: a call that still lacks its last three arguments.
pub struct Info<F>(pub &'static str, pub F);

/// Asks `$function` with its leading arguments, whose handles the enclosing wrapper keeps alive.
macro_rules! info {
    ($function:ident($($argument:expr),+)) => {
        super::info::Info(stringify!($function), |size, value, size_out| {
            // SAFETY: the handles are live, and `Info` passes room for `size` bytes.
            unsafe { (super::api::cl().$function)($($argument,)+ size, value, size_out) }
        })
    };
}

pub(super) use info;

impl<F: Fn(usize, *mut c_void, *mut usize) -> i32> Info<F> {
    /// `T` is an integer, and `usize` for a handle.
    pub fn value<T: Copy + Default>(self) -> Result<T> {
        let mut value = T::default();
        check(self.0, self.1(size_of::<T>(), (&raw mut value).cast(), null_mut()))?;
        Ok(value)
    }

    pub fn list<T: Copy + Default>(self) -> Result<Vec<T>> {
        let mut size = 0;
        check(self.0, self.1(0, null_mut(), &mut size))?;
        let mut list = vec![T::default(); size.div_ceil(size_of::<T>())];
        if size > 0 {
            check(self.0, self.1(size, list.as_mut_ptr().cast(), null_mut()))?;
        }
        Ok(list)
    }

    pub fn text(self) -> Result<String> {
        let bytes = self.list::<u8>()?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').trim().to_owned())
    }
}
