//! A BLAS-like call as a matmul problem.

use super::matmul::Matmul;
use super::{Problem, Propagation, Usage};
use crate::desc::{
    DataType, Dims, Float, FpmathMode, MemoryDesc, PostOp, Quantization, QuantizationMode, arg,
};
use crate::error::Result;
use crate::{invalid, require};

/// C = alpha * A * B + beta * C. Alpha is passed as src's scale.
pub struct Gemm {
    /// M, N and K.
    pub extents: [i64; 3],
    /// A, B and C.
    pub matrices: [Matrix; 3],
    pub alpha: f32,
    pub beta: f32,
}

/// How a matrix lies in memory.
#[derive(Clone, Copy)]
pub struct Matrix {
    data_type: DataType,
    /// `N` for row-major, `T` for column-major.
    flag: u8,
    leading: i64,
}

impl Matrix {
    pub fn new(data_type: DataType, flag: u8, leading: i64) -> Self {
        Self { data_type, flag, leading }
    }

    fn desc(self, name: char, rows: i64, columns: i64) -> Result<MemoryDesc> {
        let Self { data_type, flag, leading } = self;
        let (strides, min) = match flag.to_ascii_uppercase() {
            b'N' => ([leading, 1], columns.max(1)),
            b'T' => ([1, leading], rows.max(1)),
            _ => {
                return Err(invalid!("gemm: trans{name} is '{}', not N or T", flag.escape_ascii()));
            }
        };
        require!(leading >= min, "gemm: ld{name} is {leading}, but must be at least {min}")?;
        MemoryDesc::from_strides(&[rows, columns], data_type, &strides)
    }
}

impl Gemm {
    pub fn problem(&self) -> Result<Problem> {
        let ([m, n, k], [a, b, c]) = (self.extents, self.matrices);
        require!(m.min(n).min(k) >= 0, "gemm: M, N and K cannot be negative: {m}, {n}, {k}")?;
        let (mut src, mut weights) = (a.desc('a', m, k)?, b.desc('b', k, n)?);
        if self.alpha == 0.0 {
            // As in BLAS, A and B are then not read.
            (src, weights) =
                (src.submemory(&[m, 0], &[0, 0])?, weights.submemory(&[0, n], &[0, 0])?);
        }
        let mut problem = Problem::new(Matmul, Propagation::Undef)
            .input(arg::SRC, src)
            .input(arg::WEIGHTS, weights)
            .output(arg::DST, c.desc('c', m, n)?);
        problem.attr.fpmath = FpmathMode::Strict;
        if self.alpha != 1.0 && self.alpha != 0.0 {
            problem.attr.scales.insert(arg::SRC, host_scalar(DataType::F32));
        }
        if self.beta != 0.0 {
            let (scale, data_type) = (Float(self.beta), DataType::Undef);
            problem.attr.post_ops.0.push(PostOp::Sum { scale, zero_point: 0, data_type });
        }
        Ok(problem)
    }

    /// With A's and B's offsets as zero points, and C's, of the shape that `flag` names, as bias.
    pub fn with_offsets(&self, flag: u8, offsets: [i32; 2]) -> Result<Problem> {
        let (mut problem, [m, n, _]) = (self.problem()?, self.extents);
        let dims = match flag.to_ascii_uppercase() {
            b'F' => [1, 1],
            b'C' => [m, 1],
            b'R' => [1, n],
            _ => return Err(invalid!("gemm: offsetc is '{}', not F, C or R", flag.escape_ascii())),
        };
        problem.set(arg::BIAS, MemoryDesc::row_major(&dims, DataType::S32)?, Usage::Input);
        for (id, offset) in [arg::SRC, arg::WEIGHTS].into_iter().zip(offsets) {
            if offset != 0 {
                problem.attr.zero_points.insert(id, host_scalar(DataType::S32));
            }
        }
        Ok(problem)
    }
}

fn host_scalar(data_type: DataType) -> Quantization {
    let mode = QuantizationMode::Static;
    Quantization { mask: 0, groups: Dims::default(), data_type, on_host: true, mode }
}
