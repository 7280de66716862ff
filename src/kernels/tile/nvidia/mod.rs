//! The back ends of `mma.sync` and `wgmma`.

pub mod slices;
pub mod tma;
pub mod wgmma;

pub const WARP: &str = include_str!("warp.cl");
pub const BYTES: &str = include_str!("bytes.cl");
pub const ROWS: &str = include_str!("rows.cl");
