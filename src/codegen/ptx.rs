//! Reaches Hopper's own instructions through a driver that compiles OpenCL C for plain `sm_90`.
//!
//! Kernels write them behind [`MASK`], a PTX comment, so that the driver accepts them.

use crate::error::{Error, Result};

const MASK: &str = "//@";

/// Unmasks the `sm_90a` instructions in the driver's `binary`, and names that target.
///
/// A kernel left masked would run and compute nothing, so every edit must take.
pub fn retarget(binary: &[u8]) -> Result<String> {
    let ptx = String::from_utf8_lossy(binary);
    let ptx = ptx.trim_end_matches('\0');
    let edit = |text: &str, from: &str, to: &str| {
        let failure = || Error::Runtime(format!("the driver's binary is not PTX with `{from}`"));
        text.contains(from).then(|| text.replace(from, to)).ok_or_else(failure)
    };
    let ptx = edit(ptx, MASK, "")?;
    let ptx = edit(&ptx, ".target sm_90", ".target sm_90a")?;
    // `setmaxnreg` is ignored unless the entry's register count is capped.
    edit(&ptx, ".reqntid", ".minnctapersm 1\n.reqntid")
}
