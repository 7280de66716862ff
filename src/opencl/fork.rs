//! Keeps a forked child away from the drivers, whose threads and locks stayed with its parent.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::error::{Error, Result};

static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Call before the first use of OpenCL.
pub(super) fn watch() {
    extern "C" fn in_child() {
        IS_FORKED.store(true, Relaxed);
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the handler only stores to an atomic, and the library is never unloaded.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

/// Whether OpenCL was in use when this process was forked. Its objects are then left as they are.
#[inline]
pub fn is_forked() -> bool {
    IS_FORKED.load(Relaxed)
}

#[inline]
pub fn refuse_if_forked() -> Result<()> {
    if is_forked() {
        return Err(Error::Runtime(
            "this process was forked from one that had used OpenCL, whose drivers do not survive \
             that: spawn it instead, or fork before the first call that counts or uses a device"
                .into(),
        ));
    }
    Ok(())
}
