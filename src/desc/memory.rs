//! A tensor's shape, type and layout.

use super::DataType;

pub const MAX_RANK: usize = 12;
/// A dim or stride that only an execution knows.
pub const RUNTIME_DIM: i64 = i64::MIN;

/// Backed by a whole `dnnl_dims_t`, so that queries can lend it.
pub type Dims = tinyvec::ArrayVec<[i64; MAX_RANK]>;

/// The default is the zero descriptor, which stands for an absent tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryDesc {
    pub data_type: DataType,
    pub dims: Dims,
    /// `dims`, rounded up to whole blocks.
    pub padded_dims: Dims,
    /// Elements from the start of the storage to the first one of the tensor.
    pub offset: i64,
    pub format: Format,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Format {
    #[default]
    Undef,
    Any,
    Blocked(Blocking),
    Sparse(Sparse),
    HostScalar,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Blocking {
    /// For each dim, the elements from one of its outermost blocks to the next.
    pub strides: Dims,
    /// The inner blocks, outermost first.
    pub block_sizes: Dims,
    /// The dim that each inner block divides.
    pub block_dims: Dims,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sparse {
    pub encoding: Encoding,
    pub nonzeros: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    Csr { indices: DataType, pointers: DataType },
    Coo { indices: DataType },
    Packed,
}
