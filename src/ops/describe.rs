//! The words from which a primitive makes its fields of an `ONEDNN_VERBOSE` line.

use super::{Argument, Problem};
use crate::desc::{ArgId, RUNTIME_DIM};

/// The fields that a primitive words itself.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    /// Each is made by [`tensor`].
    pub tensors: Vec<String>,
    pub aux: String,
    pub shape: String,
}

/// An argument under a label, such as `dst:f32:p:blocked:aBcd8b::f0`. It may be absent.
pub fn tensor(problem: &Problem, label: &str, id: ArgId) -> String {
    match problem.argument(id) {
        Some(Argument { desc, was_any, .. }) => match desc.offset {
            0 => format!("{label}:{}", desc.verbose(*was_any)),
            // oneDNN only marks that there is one, but kernels depend on its alignment.
            offset => format!("{label}:{}:offset{offset}", desc.verbose(*was_any)),
        },
        None => format!("{label}:undef::undef:::"),
    }
}

/// A bit for each dim that `is_set` holds for.
pub fn mask(dims: &[i64], is_set: impl Fn(i64) -> bool) -> u32 {
    dims.iter().enumerate().map(|(bit, &dim)| u32::from(is_set(dim)) << bit).sum()
}

/// A bit for each dim of an argument that is left to run time, or that an execution has filled in.
pub fn runtime_mask(problem: &Problem, id: ArgId) -> u32 {
    let open = |it: &Argument| u32::from(it.open_dims) | mask(&it.desc.dims, |d| d == RUNTIME_DIM);
    problem.argument(id).map_or(0, open)
}

/// As C's `%g` prints it.
pub fn number(value: f32) -> String {
    let scientific = format!("{value:.5e}");
    let Some((digits, exponent)) = scientific.split_once('e') else {
        return scientific.to_lowercase();
    };
    let trim = |text: &str| match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => text.to_owned(),
    };
    match exponent.parse::<i32>().unwrap_or_default() {
        exponent @ -4..6 => trim(&format!("{value:.*}", (5 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trim(digits)),
    }
}
