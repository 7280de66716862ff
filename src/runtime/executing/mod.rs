//! One execution: binds its arguments, finds it scratch, and enqueues its kernels.

mod agreement;
pub(super) mod argument;
pub(super) mod bind;
pub(super) mod channel;
pub(super) mod relay;
mod scratch;
mod sharing;
pub(super) mod staging;
mod transfer;
