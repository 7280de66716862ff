//! A tensor's shape, type and layout.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

use super::{DataType, Dims, MAX_RANK, RUNTIME_DIM, dims_text};
use crate::{error::Result, invalid, require, unsupported};

/// The default is the zero descriptor, which stands for an absent tensor.
///
/// `==` is exact, as a cache key needs; [`MemoryDesc::is_equivalent`] is oneDNN's equality.
/// Constructors refuse a descriptor whose element count or extent in bytes overflows an `i64`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MemoryDesc {
    pub data_type: DataType,
    pub dims: Dims,
    /// `dims`, rounded up to whole blocks. A sub-memory that ends inside a block of its parent
    /// has no padding there: the rest of that block is not its own.
    pub padded_dims: Dims,
    /// Elements from the start of the storage to the first one of the tensor.
    pub offset: i64,
    pub format: Format,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[allow(clippy::large_enum_variant, reason = "nearly all are blocked; a box would allocate")]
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
    Grouped(Grouping),
}

/// A dense matrix that s32 offsets divide along its outer dim. They are its second buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grouping {
    pub variable_dim: usize,
    pub groups: i64,
}

impl MemoryDesc {
    /// Stands for it in the `==` of each execution, which would read a dozen cache lines.
    pub fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(self)
    }

    /// The zero descriptor, for queries to lend.
    pub fn zero() -> &'static Self {
        static ZERO: LazyLock<MemoryDesc> = LazyLock::new(MemoryDesc::default);
        &ZERO
    }

    /// A tensor whose layout a primitive descriptor will choose.
    pub fn any(dims: &[i64], data_type: DataType) -> Result<Self> {
        Self::new(dims, data_type, Format::Any)
    }

    pub fn host_scalar(data_type: DataType) -> Result<Self> {
        Self::new(&[1], data_type, Format::HostScalar)
    }

    pub fn sparse(dims: &[i64], data_type: DataType, sparse: Sparse) -> Result<Self> {
        Self::new(dims, data_type, Format::Sparse(sparse))
    }

    pub fn grouped(dims: &[i64], data_type: DataType, grouping: Grouping) -> Result<Self> {
        let nonzeros = volume(dims).ok_or_else(|| too_large(dims))?;
        Self::sparse(dims, data_type, Sparse { encoding: Encoding::Grouped(grouping), nonzeros })
    }

    /// A tensor with no padding. No dims give the zero descriptor.
    pub(super) fn new(dims: &[i64], data_type: DataType, format: Format) -> Result<Self> {
        if dims.is_empty() {
            return Ok(Self::default());
        }
        let dims = to_dims(dims)?;
        Self { data_type, dims, padded_dims: dims, offset: 0, format }.validated()
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// Whether this is the zero descriptor: an absent tensor.
    pub fn is_zero(&self) -> bool {
        self.dims.is_empty()
    }

    pub fn is_any(&self) -> bool {
        self.format == Format::Any
    }

    pub fn is_host_scalar(&self) -> bool {
        self.format == Format::HostScalar
    }

    pub fn is_sparse(&self) -> bool {
        matches!(self.format, Format::Sparse(_))
    }

    pub fn grouping(&self) -> Option<Grouping> {
        match self.format {
            Format::Sparse(Sparse { encoding: Encoding::Grouped(grouping), .. }) => Some(grouping),
            _ => None,
        }
    }

    pub fn blocking(&self) -> Option<&Blocking> {
        match &self.format {
            Format::Blocked(blocking) => Some(blocking),
            _ => None,
        }
    }

    /// Whether the layout is strides alone, with no inner blocks.
    pub fn is_plain(&self) -> bool {
        self.blocking().is_some_and(|blocking| blocking.block_sizes.is_empty())
    }

    pub fn has_padding(&self) -> bool {
        self.dims != self.padded_dims
    }

    pub fn has_zero_dim(&self) -> bool {
        self.dims.contains(&0)
    }

    pub fn has_runtime_dims(&self) -> bool {
        self.dims.contains(&RUNTIME_DIM)
    }

    pub fn has_runtime_dims_or_strides(&self) -> bool {
        self.has_runtime_dims() || self.blocking().is_some_and(|b| b.strides.contains(&RUNTIME_DIM))
    }

    /// Without padding. 0 for the zero descriptor, and `RUNTIME_DIM` where a dim is.
    pub fn element_count(&self) -> i64 {
        volume(&self.dims).unwrap_or(i64::MAX)
    }

    /// As [`Self::element_count`], with padding.
    pub fn padded_element_count(&self) -> i64 {
        volume(&self.padded_dims).unwrap_or(i64::MAX)
    }

    /// oneDNN's equality, which ignores the stride of a dim of size 1.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.data_type == other.data_type && self.offset == other.offset && self.same_layout(other)
    }

    /// Whether each element has the same place in both, whatever their types and offsets.
    pub fn same_layout(&self, other: &Self) -> bool {
        let same_format = match (&self.format, &other.format) {
            (Format::Blocked(a), Format::Blocked(b)) => {
                let mut strides = a.strides.iter().zip(&b.strides).zip(&self.padded_dims);
                (a.block_sizes, a.block_dims) == (b.block_sizes, b.block_dims)
                    && strides.all(|((a, b), &dim)| a == b || dim == 1)
            }
            (a, b) => a == b,
        };
        self.dims == other.dims && self.padded_dims == other.padded_dims && same_format
    }

    /// The rules that hold for every descriptor with dims, however it was made.
    pub(super) fn validated(self) -> Result<Self> {
        let storable = !matches!(self.data_type, DataType::Undef | DataType::Boolean);
        require!(storable, "a tensor cannot have the data type {}", self.data_type)?;
        require_extents(&self.dims, "dims")?;
        match &self.format {
            Format::Any => require!(!self.has_runtime_dims(), "format any has a run-time dim")?,
            Format::Blocked(blocking) => require_extents(&blocking.strides, "strides")?,
            Format::Sparse(Sparse { encoding: Encoding::Grouped(grouping), .. }) => {
                grouping.check(&self.dims)?;
            }
            Format::Sparse(Sparse { encoding, nonzeros }) => {
                require!(*nonzeros >= 0, "nnz cannot be negative, but is {nonzeros}")?;
                if *encoding != Encoding::Packed && self.rank() > 2 {
                    let (name, rank) = (encoding.name(), self.rank());
                    return Err(unsupported!("a {name} tensor has at most 2 dims, not {rank}"));
                }
            }
            Format::Undef | Format::HostScalar => {}
        }
        if self.overflows() { Err(too_large(&self.dims)) } else { Ok(self) }
    }
}

impl Grouping {
    fn check(self, dims: &[i64]) -> Result<()> {
        let Self { variable_dim, groups } = self;
        if dims.len() != 2 {
            return Err(unsupported!("a grouped tensor has 2 dims, not {}", dims.len()));
        }
        let are_positive = dims.iter().all(|&dim| dim > 0);
        require!(are_positive, "grouped dims must be known and positive: {}", dims_text(dims))?;
        require!(variable_dim < 2, "variable_dim_idx must be 0 or 1, not {variable_dim}")?;
        require!(groups > 0, "group_count must be at least 1, not {groups}")
    }
}

impl Blocking {
    /// The product of the inner blocks that divide `dim`.
    pub fn block_of(&self, dim: usize) -> i64 {
        self.blocks().filter(|&(of, _)| of == dim).map(|(_, size)| size).product()
    }

    /// The elements in one whole inner block.
    pub fn block_volume(&self) -> i64 {
        self.block_sizes.iter().product()
    }

    /// Each inner block's dim and size, outermost first.
    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = (usize, i64)> {
        self.block_dims.iter().zip(&self.block_sizes).map(|(&dim, &size)| (dim as usize, size))
    }

    /// The place of an element, before the descriptor's offset is added.
    pub fn offset_of(&self, index: &[i64]) -> i64 {
        let mut outer: Dims = index.iter().copied().collect();
        let (mut offset, mut step) = (0, 1);
        for (dim, size) in self.blocks().rev() {
            offset += outer[dim] % size * step;
            outer[dim] /= size;
            step *= size;
        }
        offset + outer.iter().zip(&self.strides).map(|(i, stride)| i * stride).sum::<i64>()
    }
}

pub fn to_dims(values: &[i64]) -> Result<Dims> {
    let rank = values.len();
    Dims::try_from(values).map_err(|_| invalid!("{rank} dims are over the limit of {MAX_RANK}"))
}

/// The product of `dims`, as [`MemoryDesc::element_count`] defines it; `None` if it overflows.
pub(super) fn volume(dims: &[i64]) -> Option<i64> {
    match dims {
        [] => Some(0),
        _ if dims.contains(&RUNTIME_DIM) => Some(RUNTIME_DIM),
        _ if dims.contains(&0) => Some(0),
        _ => dims.iter().try_fold(1i64, |product, &dim| product.checked_mul(dim)),
    }
}

pub(super) fn require_extents(values: &[i64], name: &str) -> Result<()> {
    let negative = values.iter().find(|&&value| value < 0 && value != RUNTIME_DIM);
    negative.map_or(Ok(()), |value| Err(invalid!("{name} cannot be negative, but has {value}")))
}

pub(super) fn too_large(dims: &[i64]) -> crate::error::Error {
    invalid!("the size of a {} tensor in this layout overflows 64 bits", dims_text(dims))
}
