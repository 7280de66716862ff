//! Pointers that come from a caller, or from a driver.

use std::ffi::c_void;

/// A pointer, into host or device memory, that its giver vouches for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address(pub(super) usize);

impl Address {
    pub const NULL: Self = Self(0);

    /// # Safety
    /// The pointer is null, or valid for every byte that is reached through it, for as long.
    pub unsafe fn new(pointer: *const c_void) -> Self {
        Self(pointer as usize)
    }

    pub fn raw(self) -> *mut c_void {
        self.0 as *mut c_void
    }

    pub fn value(self) -> usize {
        self.0
    }

    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// Further into the same memory.
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }
}
