//! Tells a `cl_mem` from a pointer to data, since the C API takes both as `void *`.

use super::info::info;
use super::{Address, Context};

impl Context {
    /// Whether `address`, which may point anywhere, is really one of this context's `cl_mem`s.
    pub fn has_buffer_at(&self, address: Address) -> bool {
        // Every object of a driver starts with that driver's dispatch table, which the loader
        // follows. Anything else must not reach it.
        let table = first_word(address.value());
        if table.is_none() || table != first_word(self.0 as usize) {
            return false;
        }
        let context = info!(clGetMemObjectInfo(address.raw(), cl_sys::CL_MEM_CONTEXT));
        let references = info!(clGetMemObjectInfo(address.raw(), cl_sys::CL_MEM_REFERENCE_COUNT));
        // Uninitialized data may be what is left of a released one.
        context.value().is_ok_and(|it: usize| it == self.0 as usize)
            && references.value().is_ok_and(|count: u32| count > 0)
    }
}

/// `None` where the host cannot read, as in a device's own memory.
fn first_word(address: usize) -> Option<usize> {
    let mut word = 0usize;
    let at = |iov_base| libc::iovec { iov_base, iov_len: size_of::<usize>() };
    let (to, from) = (at((&raw mut word).cast()), at(address as *mut _));
    // SAFETY: it writes only `word`, and the system checks the address that it reads.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    (read == to.iov_len as isize).then_some(word)
}
