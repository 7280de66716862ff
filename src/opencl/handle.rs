//! What every owner of an OpenCL reference has in common.

/// Declares a type that owns one reference, and with `$retain` can take one on a caller's object.
macro_rules! handle {
    ($name:ident, $release:ident $(, $retain:ident, $noun:literal)?) => {
        #[derive(Debug, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name(pub(super) *mut std::ffi::c_void);

        // SAFETY: OpenCL calls are thread-safe but for setting kernel arguments, which takes `&mut`.
        unsafe impl Send for $name {}
        // SAFETY: as for `Send`.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                if super::is_forked() {
                    return;
                }
                // SAFETY: this reference is ours and is released only here. OpenCL keeps the
                // object until the queued commands that use it have finished.
                unsafe { (super::api::cl().$release)(self.0) };
            }
        }

        $(impl $name {
            /// Shares the caller's object, which keeps its own reference.
            ///
            /// # Safety
            /// `raw` is null, or a live object of this type.
            pub unsafe fn retain(raw: *mut std::ffi::c_void) -> crate::error::Result<Self> {
                crate::require!(!raw.is_null(), "{} is null", $noun)?;
                // SAFETY: the caller's contract, above.
                let status = unsafe { (super::api::api()?.core.$retain)(raw) };
                super::status::check(stringify!($retain), status)?;
                Ok(Self(raw))
            }

            pub fn share(&self) -> crate::error::Result<Self> {
                // SAFETY: our own reference keeps the object alive.
                unsafe { Self::retain(self.0) }
            }

            /// Lends the handle, without a reference.
            pub fn raw(&self) -> *mut std::ffi::c_void {
                self.0
            }
        })?
    };
}

pub(super) use handle;
