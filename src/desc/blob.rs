//! A memory descriptor as bytes that every later release, on any machine, can open.
//!
//! | Bytes | Content |
//! |---|---|
//! | 4 | `aDNm` |
//! | 4 | the version, 1 |
//! | 65 x 8 | data type, rank, dims, padded dims, offset, format kind, the kind's fields, zeros |
//! | 8 | the start of the BLAKE3 hash of all before it |
//!
//! Numbers are little-endian, and enums have their C values. A blocked layout's fields are its
//! strides, its number of blocks, their sizes and their dims. A sparse one's are its encoding,
//! its number of nonzeros, and the types of its indices and pointers, or else its variable dim and
//! its number of groups.
//! Every blob has the same length, as in oneDNN, so a caller may ask for it once.

use super::{Blocking, DataType, Dims, Encoding, Format, Grouping, MAX_RANK, MemoryDesc, Sparse};
use crate::{
    abi::{dnnl_data_type_t, dnnl_format_kind_t as Kind, dnnl_sparse_encoding_t as Sparsity},
    error::{Error, Result},
    invalid,
};

const MAGIC: &[u8] = b"aDNm";
const VERSION: u32 = 1;
const CHECKSUM_BYTES: usize = 8;
const WORDS: usize = 5 + 5 * MAX_RANK;

/// How much of a blob [`MemoryDesc::blob_length`] needs.
pub const BLOB_HEADER_BYTES: usize = 8;
pub const BLOB_BYTES: usize = BLOB_HEADER_BYTES + 8 * WORDS + CHECKSUM_BYTES;

impl MemoryDesc {
    pub fn to_blob(&self) -> Vec<u8> {
        let code = |data_type| i64::from(dnnl_data_type_t::from(data_type).0);
        let mut words = vec![code(self.data_type), self.rank() as i64];
        words.extend(self.dims.into_iter().chain(self.padded_dims));
        words.extend([self.offset, Kind::from(&self.format).0.into()]);
        match &self.format {
            Format::Blocked(blocking) => {
                words.extend(blocking.strides);
                words.push(blocking.block_sizes.len() as i64);
                words.extend(blocking.block_sizes.into_iter().chain(blocking.block_dims));
            }
            Format::Sparse(Sparse { encoding, nonzeros }) => {
                words.extend([Sparsity::from(*encoding).0.into(), *nonzeros]);
                match *encoding {
                    Encoding::Csr { indices, pointers } => {
                        words.extend([indices, pointers].map(code))
                    }
                    Encoding::Coo { indices } => words.push(code(indices)),
                    Encoding::Packed => {}
                    Encoding::Grouped(it) => words.extend([it.variable_dim as i64, it.groups]),
                }
            }
            Format::Undef | Format::Any | Format::HostScalar => {}
        }
        words.resize(WORDS, 0);
        let mut blob = [MAGIC, &VERSION.to_le_bytes()].concat();
        blob.extend(words.into_iter().flat_map(i64::to_le_bytes));
        blob.extend(checksum(&blob));
        blob
    }

    /// The length of the blob that starts with `header`. The C API passes none.
    pub fn blob_length(header: &[u8]) -> Result<usize> {
        let version = header.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk);
        match version.copied().map(u32::from_le_bytes) {
            Some(VERSION) => Ok(BLOB_BYTES),
            Some(other) => Err(invalid!("blob has version {other}; this anyDNN reads {VERSION}")),
            None => Err(invalid!("blob is not a memory descriptor that anyDNN wrote")),
        }
    }

    pub fn from_blob(blob: &[u8]) -> Result<Self> {
        let blob = blob.get(..Self::blob_length(blob)?).ok_or_else(damaged)?;
        let mut words = Words(blob[BLOB_HEADER_BYTES..].as_chunks().0.iter());
        let desc = words.desc().ok_or_else(damaged)?;
        // Writing it again checks the checksum, and that nothing is left over.
        if desc.to_blob() != blob || !desc.is_consistent() {
            return Err(damaged());
        }
        if desc.is_zero() {
            return Ok(desc);
        }
        desc.validated()
    }

    /// The rules that constructors keep by construction.
    fn is_consistent(&self) -> bool {
        let unpadded = !self.has_padding() && self.offset == 0;
        match &self.format {
            Format::Undef => *self == Self::default(),
            _ if self.is_zero() => false,
            Format::Sparse(Sparse { encoding: Encoding::Grouped(_), nonzeros }) => {
                unpadded && *nonzeros == self.element_count()
            }
            Format::Any | Format::Sparse(_) => unpadded,
            Format::HostScalar => unpadded && self.dims[..] == [1],
            Format::Blocked(blocking) => {
                let padding_fits = |(dim, (&size, &padded)): (usize, (&i64, &i64))| {
                    let padding = padded.saturating_sub(size);
                    padding == 0 || size >= 0 && (0..blocking.block_of(dim)).contains(&padding)
                };
                self.offset >= 0
                    && blocking.blocks().all(|(dim, size)| dim < self.rank() && size > 0)
                    && super::memory::volume(&blocking.block_sizes).is_some()
                    && self.dims.iter().zip(&self.padded_dims).enumerate().all(padding_fits)
                    && self.require_no_overlap().is_ok()
            }
        }
    }
}

struct Words<'a>(std::slice::Iter<'a, [u8; 8]>);

impl Words<'_> {
    fn desc(&mut self) -> Option<MemoryDesc> {
        let (data_type, rank) = (self.data_type()?, self.count()?);
        let (dims, padded_dims, offset) = (self.dims(rank)?, self.dims(rank)?, self.number()?);
        let format = match Kind(self.number()?) {
            Kind::dnnl_format_kind_undef => Format::Undef,
            Kind::dnnl_format_kind_any => Format::Any,
            Kind::dnnl_format_kind_host_scalar => Format::HostScalar,
            Kind::dnnl_format_kind_sparse => Format::Sparse(self.sparse()?),
            Kind::dnnl_blocked => {
                let (strides, blocks) = (self.dims(rank)?, self.count()?);
                let (block_sizes, block_dims) = (self.dims(blocks)?, self.dims(blocks)?);
                Format::Blocked(Blocking { strides, block_sizes, block_dims })
            }
            _ => return None,
        };
        Some(MemoryDesc { data_type, dims, padded_dims, offset, format })
    }

    fn sparse(&mut self) -> Option<Sparse> {
        let (encoding, nonzeros) = (Sparsity(self.number()?), self.number()?);
        let encoding = match encoding {
            Sparsity::dnnl_csr => {
                Encoding::Csr { indices: self.data_type()?, pointers: self.data_type()? }
            }
            Sparsity::dnnl_coo => Encoding::Coo { indices: self.data_type()? },
            Sparsity::dnnl_packed => Encoding::Packed,
            Sparsity::dnnl_grouped => {
                Encoding::Grouped(Grouping { variable_dim: self.number()?, groups: self.number()? })
            }
            _ => return None,
        };
        Some(Sparse { encoding, nonzeros })
    }

    fn number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        i64::from_le_bytes(*self.0.next()?).try_into().ok()
    }

    fn count(&mut self) -> Option<usize> {
        self.number().filter(|&count| count <= MAX_RANK)
    }

    fn dims(&mut self, count: usize) -> Option<Dims> {
        (0..count).map(|_| self.number::<i64>()).collect()
    }

    fn data_type(&mut self) -> Option<DataType> {
        dnnl_data_type_t(self.number()?).try_into().ok()
    }
}

impl From<&Format> for Kind {
    fn from(format: &Format) -> Self {
        match format {
            Format::Undef => Self::dnnl_format_kind_undef,
            Format::Any => Self::dnnl_format_kind_any,
            Format::Blocked(_) => Self::dnnl_blocked,
            Format::Sparse(_) => Self::dnnl_format_kind_sparse,
            Format::HostScalar => Self::dnnl_format_kind_host_scalar,
        }
    }
}

impl From<Encoding> for Sparsity {
    fn from(encoding: Encoding) -> Self {
        match encoding {
            Encoding::Csr { .. } => Self::dnnl_csr,
            Encoding::Coo { .. } => Self::dnnl_coo,
            Encoding::Packed => Self::dnnl_packed,
            Encoding::Grouped(_) => Self::dnnl_grouped,
        }
    }
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = blake3::hash(bytes);
    std::array::from_fn(|i| hash.as_bytes()[i])
}

fn damaged() -> Error {
    invalid!("blob is a damaged memory descriptor")
}
