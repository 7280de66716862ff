//! How many bytes a descriptor's buffers have.

use super::{DataType, Encoding, Format, MemoryDesc, RUNTIME_DIM, Sparse, memory::volume};
use crate::abi::DNNL_RUNTIME_SIZE_VAL;

/// The size of a tensor that only an execution knows.
pub const RUNTIME_SIZE: usize = DNNL_RUNTIME_SIZE_VAL;

impl MemoryDesc {
    /// The buffers of a memory object: one, unless the tensor is sparse.
    pub fn handle_count(&self) -> usize {
        match self.format {
            Format::Sparse(Sparse { encoding: Encoding::Coo { .. }, .. }) => 1 + self.rank(),
            Format::Sparse(Sparse { encoding: Encoding::Grouped(_), .. }) => 2,
            Format::Sparse(_) => 3,
            _ => 1,
        }
    }

    /// The type of one buffer's elements; `None` past the last buffer.
    pub fn handle_type(&self, handle: usize) -> Option<DataType> {
        (handle < self.handle_count()).then_some(match (&self.format, handle) {
            (Format::Sparse(sparse), 1..) => match (sparse.encoding, handle) {
                (Encoding::Csr { indices, .. }, 1) | (Encoding::Coo { indices }, _) => indices,
                (Encoding::Csr { pointers, .. }, _) => pointers,
                (Encoding::Packed, _) => DataType::Undef,
                (Encoding::Grouped(_), _) => DataType::S32,
            },
            _ => self.data_type,
        })
    }

    /// The bytes of the first buffer, as [`Self::handle_size`] counts them.
    pub fn size(&self) -> usize {
        self.handle_size(0)
    }

    /// The bytes of one buffer, as oneDNN counts them: with padding and the gaps of strides, but
    /// without the offset. 0 for `any` and past the last buffer; perhaps [`RUNTIME_SIZE`].
    pub fn handle_size(&self, handle: usize) -> usize {
        self.checked_size(handle).unwrap_or(usize::MAX)
    }

    /// The bytes from the start of a buffer to the end of the last element that an execution can
    /// touch: with the offset, but without the gap after the last row. Perhaps [`RUNTIME_SIZE`].
    pub fn extent(&self, handle: usize) -> usize {
        self.checked_extent(handle).unwrap_or(usize::MAX)
    }

    pub(super) fn overflows(&self) -> bool {
        let known = self.padded_dims.iter().filter(|&&dim| dim != RUNTIME_DIM && dim != 0);
        let count = volume(&known.copied().collect::<super::Dims>());
        let unsized_handle = |h| self.checked_size(h).and(self.checked_extent(h)).is_none();
        count.and_then(|count| bytes(count, self.data_type)).is_none()
            || (0..self.handle_count()).any(unsized_handle)
    }

    fn checked_size(&self, handle: usize) -> Option<usize> {
        let Some(data_type) = self.handle_type(handle) else { return Some(0) };
        let count = match &self.format {
            Format::Undef | Format::Any => 0,
            _ if self.has_zero_dim() => 0,
            _ if self.has_runtime_dims_or_strides() => RUNTIME_DIM,
            Format::HostScalar => 1,
            Format::Sparse(sparse) => match (sparse.encoding, handle) {
                (Encoding::Packed, _) => 0,
                (Encoding::Csr { .. }, 2) => self.dims[0].checked_add(1)?,
                (Encoding::Grouped(_), 0) => sparse.nonzeros,
                (Encoding::Grouped(grouping), _) => grouping.groups,
                // oneDNN leaves a byte for each 4-bit value.
                _ if data_type.bits() == 4 => sparse.nonzeros.checked_mul(2)?,
                _ => sparse.nonzeros,
            },
            Format::Blocked(blocking) => {
                let mut stepping = (0..self.rank()).filter(|&dim| self.outer_dim(dim) > 1);
                stepping.try_fold(blocking.block_volume(), |count, dim| {
                    Some(count.max(self.outer_dim(dim).checked_mul(blocking.strides[dim])?))
                })?
            }
        };
        bytes(count, data_type)
    }

    fn checked_extent(&self, handle: usize) -> Option<usize> {
        let size = self.checked_size(handle)?;
        let Some(blocking) = self.blocking().filter(|_| size != 0 && size != RUNTIME_SIZE) else {
            return Some(size);
        };
        let mut end = self.offset.checked_add(blocking.block_volume())?;
        for (dim, stride) in blocking.strides.iter().enumerate() {
            end = end.checked_add(stride.checked_mul(self.outer_dim(dim) - 1)?)?;
        }
        bytes(end, self.data_type)
    }
}

/// Rounded up to a whole byte; `None` past `i64::MAX`.
fn bytes(count: i64, data_type: DataType) -> Option<usize> {
    if count == RUNTIME_DIM {
        return Some(RUNTIME_SIZE);
    }
    let bits = i128::from(count) * i128::from(data_type.bits());
    usize::try_from(i64::try_from((bits + 7) / 8).ok()?).ok()
}
