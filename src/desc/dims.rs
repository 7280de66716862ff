//! A tensor's dims, some of which may be left to run time.

use crate::abi;

pub const MAX_RANK: usize = abi::DNNL_MAX_NDIMS;
/// A dim or stride that only an execution knows.
pub const RUNTIME_DIM: i64 = abi::DNNL_RUNTIME_DIM_VAL;

/// Backed by a whole `dnnl_dims_t`, so that queries can lend it.
pub type Dims = tinyvec::ArrayVec<[i64; MAX_RANK]>;

/// `2x3x*`, where a star is a run-time value.
pub fn dims_text(dims: &[i64]) -> String {
    let text = |&dim: &i64| if dim == RUNTIME_DIM { "*".into() } else { dim.to_string() };
    dims.iter().map(text).collect::<Vec<String>>().join("x")
}
