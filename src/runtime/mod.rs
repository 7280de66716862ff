//! Engines, streams, memory and primitives, and what compiles and executes for them.

mod backend;
pub mod compiling;
pub mod diagnostics;
mod engine;
mod executing;
pub mod host;
pub mod intel_usm;
mod memory;
mod primitive;
mod primitive_desc;
mod stream;

pub use backend::set_cache_capacity;
pub use engine::{Allocator, Engine, EngineKind};
pub use executing::argument::ExecArg;
pub use memory::loan::Loan;
pub use memory::object::Memory;
pub use memory::storage::{Handle, StorageKind};
pub use primitive::{Primitive, run_on_host};
pub use primitive_desc::PrimitiveDesc;
pub use stream::Stream;
