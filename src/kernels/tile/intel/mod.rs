//! Fills in the back ends for Intel's GPUs.

pub mod block_io;
