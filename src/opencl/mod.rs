//! Loads OpenCL, and owns its handles safely.

mod address;
mod api;
mod buffer;
mod context;
mod describe;
mod device;
mod event;
mod fork;
mod handle;
mod info;
pub mod intel_usm;
mod pieces;
mod pinned;
mod program;
mod queue;
mod recognize;
mod status;
pub mod usm;

pub use address::Address;
pub use api::INSTALL_ADVICE;
pub use buffer::Buffer;
pub use context::Context;
pub use device::{DeviceClass, DeviceId};
pub use event::{Event, Events};
pub use fork::{is_forked, refuse_if_forked};
pub use pieces::pieces;
pub use pinned::Pinned;
pub use program::{BuildError, Kernel, KernelArg, Program};
pub use queue::{Queue, QueueMode};
pub use status::insist;
pub use usm::{Extent, Usm, UsmKind};
