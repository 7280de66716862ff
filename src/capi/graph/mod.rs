//! The functions of the Graph API.

mod allocator;
mod compiled;
mod logical_tensor;
mod op;
mod partition;
mod settings;
mod tensor;
mod whole;

pub use allocator::*;
pub use compiled::*;
pub use logical_tensor::*;
pub use op::*;
pub use partition::*;
pub use settings::*;
pub use tensor::*;
pub use whole::*;

use super::boundary::{arg, boundary, out};
use crate::abi::dnnl_status_t;
use crate::error::Result;
use crate::require;

/// A whole entry point that asks an object for one value.
///
/// # Safety
/// `object` is null or readable, and `answer` is null or writable.
unsafe fn ask<T, A>(
    (object, name): (*const T, &str),
    answer: *mut A,
    question: impl FnOnce(&T) -> Result<A>,
) -> dnnl_status_t {
    boundary(|| {
        // SAFETY: the caller's contract, above.
        let (object, answer) =
            unsafe { (arg(object, name)?, out(answer, "the result's pointer")?) };
        answer.write(question(object)?);
        Ok(())
    })
}

/// Fills an array of the caller's, who must know its length.
///
/// # Safety
/// `array` is null or has room for `count` values.
unsafe fn fill<T>(
    array: *mut T,
    count: usize,
    values: impl ExactSizeIterator<Item = T>,
) -> Result<()> {
    require!(count == values.len(), "num is {count}, but there are {}", values.len())?;
    require!(count == 0 || !array.is_null(), "the array for the results is null")?;
    // SAFETY: the caller's contract, above.
    values.enumerate().for_each(|(index, value)| unsafe { array.add(index).write(value) });
    Ok(())
}
