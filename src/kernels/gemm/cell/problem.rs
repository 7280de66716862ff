//! One time step of a recurrent network.

use crate::codegen::{Axis, Expr, Store};

pub struct Cell {
    /// The GEMM, on its way to scratch.
    pub gates: Store,
    /// The gate's axis and the channel's.
    pub n: [Axis; 2],
    /// Each gate, as it is read back.
    pub values: Vec<Expr>,
    /// What is made of `values`.
    pub stores: Vec<Store>,
    /// The same as the epilogue of any GEMM, if no store needs two gates.
    pub as_epilogue: Option<Vec<Store>>,
}
