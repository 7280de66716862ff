//! The operations that a primitive applies to its result.

use super::{BinaryAlgorithm, DataType, EltwiseAlgorithm, Float, MemoryDesc};
use crate::{
    abi::dnnl_primitive_kind_t,
    error::{Error, Result},
    require,
};

pub const MAX_POST_OPS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PostOps(pub Vec<PostOp>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PostOp {
    /// `data_type` is how dst's old contents are read: `Undef` for dst's own type.
    Sum {
        scale: Float,
        zero_point: i32,
        data_type: DataType,
    },
    Eltwise {
        algorithm: EltwiseAlgorithm,
        alpha: Float,
        beta: Float,
    },
    /// `src2` is select's condition, and otherwise the zero descriptor.
    Binary {
        algorithm: BinaryAlgorithm,
        src1: Box<MemoryDesc>,
        src2: Box<MemoryDesc>,
    },
    Prelu {
        mask: i32,
    },
    Depthwise {
        weights: DataType,
        bias: DataType,
        dst: DataType,
        kernel: i64,
        stride: i64,
        padding: i64,
    },
}

impl PostOps {
    pub fn append(&mut self, post_op: PostOp) -> Result<()> {
        if self.0.len() == MAX_POST_OPS {
            let sentence = format!("a primitive can have at most {MAX_POST_OPS} post-ops");
            return Err(Error::OutOfMemory(sentence));
        }
        post_op.check()?;
        self.0.push(post_op);
        Ok(())
    }
}

impl PostOp {
    pub fn kind(&self) -> dnnl_primitive_kind_t {
        match self {
            Self::Sum { .. } => dnnl_primitive_kind_t::dnnl_sum,
            Self::Eltwise { .. } => dnnl_primitive_kind_t::dnnl_eltwise,
            Self::Binary { .. } => dnnl_primitive_kind_t::dnnl_binary,
            Self::Prelu { .. } => dnnl_primitive_kind_t::dnnl_prelu,
            Self::Depthwise { .. } => dnnl_primitive_kind_t::dnnl_convolution,
        }
    }

    /// The rules that do not depend on the primitive.
    fn check(&self) -> Result<()> {
        match self {
            Self::Sum { .. } | Self::Prelu { .. } => Ok(()),
            Self::Eltwise { algorithm, alpha, beta } => algorithm.check_parameters(alpha.0, beta.0),
            Self::Binary { src1, src2, .. } => {
                require!(!src1.has_runtime_dims(), "a binary post-op's src1 has a run-time dim")?;
                require!(!src2.has_runtime_dims(), "a binary post-op's src2 has a run-time dim")
            }
            Self::Depthwise { weights, dst, kernel, stride, padding, .. } => {
                let typed = ![*weights, *dst].contains(&DataType::Undef);
                require!(typed, "a depthwise post-op needs data types for its weights and dst")?;
                require!(
                    *kernel > 0 && *stride > 0 && padding < kernel,
                    "a depthwise post-op needs a positive kernel and stride, and less padding \
                     than kernel, but has kernel {kernel}, stride {stride} and padding {padding}"
                )
            }
        }
    }
}
