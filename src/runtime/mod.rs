//! Engines, streams, storage, programs, their caches, and the executor.

mod agreement;
mod allocator;
mod backend;
mod bind;
pub mod blob;
pub mod cache;
mod channel;
mod contexts;
mod desc;
mod devices;
pub mod disk;
mod downloads;
pub mod dump;
mod engine;
mod executable;
mod heap;
mod lanes;
mod maps;
mod memory;
mod planning;
mod primitive;
mod profile;
mod program;
mod relay;
mod runs;
mod scratch;
pub mod settings;
mod spent;
pub mod stack;
mod staging;
mod storage;
mod stream;
mod system;
mod trace;
pub mod verbose;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use allocator::{Allocator, Loan};
pub(crate) use backend::get_or_try;
pub use bind::ExecArg;
pub use desc::PrimitiveDesc;
pub use engine::{Engine, EngineKind};
pub use memory::Memory;
pub use primitive::{Primitive, run_on_host};
pub use storage::{Handle, StorageKind};
pub use stream::Stream;

/// A panic is reported at the boundary, and must not fail every later call too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
