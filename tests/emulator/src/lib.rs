//! An OpenCL driver that emulates GPUs, so that the kernels for matrix units run where there is none.
//!
//! As with NVIDIA's own driver, a program's binary is PTX text. A launch interprets it, and takes
//! every liberty that the PTX ISA allows, so that a kernel which relies on luck fails.
//! `docs/testing.md` says how to select it, and what it does not model.

#![deny(unsafe_code)]

mod compiler;
#[allow(unsafe_code)]
mod icd;
mod machine;
mod mutation;
mod ptx;
mod settings;
mod stand_in;
#[cfg(test)]
mod tests;

/// The error is a sentence for the author of the kernel.
type Result<T> = std::result::Result<T, String>;

/// Returns the formatted sentence as an error, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($sentence:tt)+) => {
        if !$condition {
            return Err(format!($($sentence)+));
        }
    };
}
use ensure;
