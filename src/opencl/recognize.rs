//! Tells a `cl_mem` from a pointer to data, since the C API takes both as `void *`.

use super::info::info;
use super::{Address, Context};

impl Context {
    /// Whether `address`, which may point anywhere, is really one of this context's `cl_mem`s.
    pub fn has_buffer_at(&self, address: Address) -> bool {
        // Every object of a driver starts with that driver's dispatch table, which the loader
        // follows. Anything else must not reach it.
        if !have_same_first_word([address.value(), self.0 as usize]) {
            return false;
        }
        let context = info!(clGetMemObjectInfo(address.raw(), cl_sys::CL_MEM_CONTEXT));
        let references = info!(clGetMemObjectInfo(address.raw(), cl_sys::CL_MEM_REFERENCE_COUNT));
        // Uninitialized data may be what is left of a released one.
        context.value().is_ok_and(|it: usize| it == self.0 as usize)
            && references.value().is_ok_and(|count: u32| count > 0)
    }
}

/// False where the host cannot read, as in a device's own memory. Only the system can tell that.
fn have_same_first_word(addresses: [usize; 2]) -> bool {
    let mut words = [0usize; 2];
    let to = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    let from = addresses.map(|at| libc::iovec { iov_base: at as _, iov_len: size_of::<usize>() });
    // SAFETY: it writes only `words`, and the system checks the addresses that it reads.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, from.as_ptr(), 2, 0) };
    read == to.iov_len as isize && words[0] == words[1]
}
