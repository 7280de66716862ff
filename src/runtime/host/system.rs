//! What the runtime needs of the host: its memory, its stack, its user, its exit and C's standard output.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};

use crate::error::{Error, Result};
use crate::opencl::Address;

/// As oneDNN aligns host memory: a cache line.
const ALIGNMENT: usize = 64;

/// Owns uninitialized host memory.
pub struct HostBlock(Address);

impl HostBlock {
    pub fn new(bytes: usize) -> Result<Self> {
        let mut pointer: *mut c_void = std::ptr::null_mut();
        // SAFETY: the alignment is a power of two, and a multiple of a pointer's size.
        if unsafe { libc::posix_memalign(&mut pointer, ALIGNMENT, bytes) } != 0 {
            return Err(Error::OutOfMemory(format!("the host has no room for {bytes} bytes")));
        }
        // SAFETY: the memory is ours until the drop.
        Ok(Self(unsafe { Address::new(pointer) }))
    }

    pub fn address(&self) -> Address {
        self.0
    }
}

impl Drop for HostBlock {
    fn drop(&mut self) {
        // SAFETY: the pointer came from `posix_memalign`, and is freed once.
        unsafe { libc::free(self.0.raw()) };
    }
}

/// Eight bytes that a caller may be lent a pointer to.
#[derive(Default)]
pub struct HostWord(AtomicU64);

impl HostWord {
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn address(&self) -> Address {
        // SAFETY: the word may be written through a shared reference, while its owner stays put.
        unsafe { Address::new(self.0.as_ptr().cast()) }
    }
}

/// Copies between two ranges of host memory.
pub fn copy(to: Address, from: Address, bytes: usize) {
    // SAFETY: an address is valid for the bytes that are reached through it.
    unsafe { std::ptr::copy(from.raw().cast::<u8>(), to.raw().cast(), bytes) };
}

/// Copies these bits from one block to the same place in another. The rest of a byte that they
/// share may be another thread's to write.
pub fn copy_bits(to: Address, from: Address, bits: Range<usize>) {
    let whole = bits.start.div_ceil(8)..bits.end / 8;
    copy(to.plus(whole.start), from.plus(whole.start), whole.len());
    for edge in [bits.start, bits.end].into_iter().filter(|edge| edge % 8 != 0) {
        let at = edge / 8;
        let own = (0..8).filter(|bit| bits.contains(&(8 * at + bit)));
        let mask = own.fold(0u8, |mask, bit| mask | 1 << bit);
        // SAFETY: an address is valid for the bytes that are reached through it.
        let (byte, new) = unsafe {
            (AtomicU8::from_ptr(to.plus(at).raw().cast()), from.plus(at).raw().cast::<u8>().read())
        };
        let merged = |old| Some(old & !mask | new & mask);
        _ = byte.fetch_update(Ordering::Relaxed, Ordering::Relaxed, merged);
    }
}

/// The addresses of this thread's stack.
pub fn stack_bounds() -> Option<Range<usize>> {
    let (mut attributes, mut start, mut bytes) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once they have been filled in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(start.addr()..start.addr() + bytes)
}

pub fn user_id() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() }
}

pub fn max_file_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: the structure is writable, and a failure leaves it alone.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

pub fn thread_id() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

pub fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the C library ties the handler to this shared object, so it cannot outlive its code.
    unsafe { libc::atexit(handler) };
}

/// Goes through C's buffer, so that the text keeps its place among the host program's own.
pub fn print(text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the text is passed with its length, and C locks the stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
