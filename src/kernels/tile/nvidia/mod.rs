//! The back ends of `mma.sync` and `wgmma`.

pub mod tma;
pub mod wgmma;

pub const WARP: &str = include_str!("warp.cl");
pub const CP_ASYNC: &str = include_str!("cp_async.cl");
pub const MMA_SYNC: &str = include_str!("mma_sync.cl");
pub const WGMMA: &str = include_str!("wgmma.cl");
