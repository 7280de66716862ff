//! Where a partition keeps a tensor.

use crate::desc::{ArgId, MemoryDesc};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Home {
    /// An argument of the whole partition.
    Argument(ArgId),
    Temporary(usize),
}

/// Storage, as `desc` sees it. The layout is plain, also for a host scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub home: Home,
    pub desc: MemoryDesc,
}

impl Operand {
    /// Dim `order[i]` becomes dim `i`.
    pub fn permuted(&self, order: &[usize]) -> Result<Self> {
        let mut places = vec![0; order.len()];
        order.iter().enumerate().for_each(|(to, &from)| places[from] = to);
        Ok(Self { desc: self.desc.permute(&places)?, ..*self })
    }

    /// Fails where strides cannot express it. In memory, a scalar has one dim.
    pub fn reshaped(&self, dims: &[i64]) -> Result<Self> {
        let dims = if dims.is_empty() { &[1] } else { dims };
        let desc = match self.desc.has_zero_dim() {
            true => MemoryDesc::row_major(dims, self.desc.data_type)?,
            false => self.desc.reshape(dims)?,
        };
        Ok(Self { desc, ..*self })
    }

    /// With dims of 1 in front, up to `rank`.
    pub fn raised(&self, rank: usize) -> Result<Self> {
        let ones = vec![1; rank.saturating_sub(self.desc.rank())];
        self.reshaped(&[&ones, &self.desc.dims[..]].concat())
    }
}
