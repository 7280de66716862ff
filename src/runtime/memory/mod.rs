//! Memory objects, and the storage behind them.

pub(super) mod loan;
pub(super) mod object;
pub(super) mod runs;
pub(super) mod storage;
