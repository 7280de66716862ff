//! Tensor maps. Their 128 bytes are opaque in the ISA, so the layout here is the emulator's own.

use std::ops::Range;

use super::memory::check_alignment;
use super::work_group::WorkGroup;
use super::{GlobalMemory, number_in};
use crate::ptx::instruction::MapField;
use crate::{Result, ensure};

const BYTES: usize = 128;
/// What no field covers, and so holds zeros unless the map was never cleared.
const RESERVED: Range<usize> = 120..BYTES;
const MAX_BOX_EXTENT: u64 = 256;
const MAX_ELEMENT_STRIDE: u64 = 8;

fn place(field: MapField) -> Range<usize> {
    let (start, size) = match field {
        MapField::GlobalAddress => (0, 8),
        MapField::GlobalStride(dim) => (8 + 8 * dim, 8),
        MapField::GlobalDim(dim) => (40 + 4 * dim, 4),
        MapField::BoxDim(dim) => (60 + 4 * dim, 4),
        MapField::ElementStride(dim) => (80 + 4 * dim, 4),
        MapField::Rank => (100, 4),
        MapField::ElementType => (104, 4),
        MapField::Swizzle => (108, 4),
        MapField::Interleave => (112, 4),
        MapField::Fill => (116, 4),
    };
    start..start + size
}

impl WorkGroup<'_> {
    pub fn replace_field(&mut self, map: u64, field: MapField, value: u64) -> Result<()> {
        let bytes = &mut self.memory.shared(map, BYTES, BYTES)?[place(field)];
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
        Ok(())
    }

    pub fn copy_tensor_map(&mut self, to: u64, from: u64) -> Result<()> {
        check_alignment(to, BYTES)?;
        let map = self.memory.shared(from, BYTES, BYTES)?.to_vec();
        self.memory.global.bytes(to, BYTES)?.copy_from_slice(&map);
        Ok(())
    }
}

pub struct Dim {
    pub extent: u64,
    pub stride_bytes: u64,
    /// A box takes `count` elements, `step` apart.
    pub count: u64,
    pub step: u64,
}

pub struct TensorMap {
    pub address: u64,
    pub element_bytes: u64,
    pub is_tf32: bool,
    /// 16 for no swizzle.
    pub swizzle_bytes: u64,
    /// Innermost first.
    pub dims: Vec<Dim>,
}

impl TensorMap {
    pub fn read(global: &mut GlobalMemory, address: u64) -> Result<Self> {
        check_alignment(address, 64)?;
        let map = Self::decode(global.bytes(address, BYTES)?);
        map.map_err(|error| format!("the tensor map is illegal: {error}"))
    }

    /// Holds the fields to the rules of `cuTensorMapEncodeTiled`.
    fn decode(bytes: &[u8]) -> Result<Self> {
        ensure!(
            bytes[RESERVED].iter().all(|&byte| byte == 0),
            "it is unwritten, or was not cleared"
        );
        let field = |field| number_in(&bytes[place(field)]);
        let (address, rank) = (field(MapField::GlobalAddress), field(MapField::Rank) as usize + 1);
        check_alignment(address, 16)?;
        ensure!(rank <= 5, "its rank is {rank}");
        let (element_bytes, is_tf32) = match field(MapField::ElementType) {
            0 => (1, false),
            1 | 6 | 10 => (2, false),
            2 | 3 | 7 => (4, false),
            4 | 5 | 9 => (8, false),
            11 => (4, true),
            other => return Err(format!("the element type {other} is not emulated")),
        };
        let is_plain = field(MapField::Interleave) == 0 && field(MapField::Fill) == 0;
        ensure!(is_plain, "interleaving and NaN fill are not emulated");
        let mode = field(MapField::Swizzle);
        ensure!(mode <= 3, "its swizzle mode is {mode}");

        let dim = |dim: usize| {
            let (extent, size) = (field(MapField::GlobalDim(dim)), field(MapField::BoxDim(dim)));
            let step = field(MapField::ElementStride(dim));
            let stride = dim.checked_sub(1).map(|outer| field(MapField::GlobalStride(outer)));
            ensure!(extent > 0, "dim {dim} is empty");
            ensure!((1..=MAX_BOX_EXTENT).contains(&size), "its box has {size} along dim {dim}");
            // TMA ignores the innermost step.
            let max_step = if dim == 0 { 1 } else { MAX_ELEMENT_STRIDE };
            ensure!((1..=max_step).contains(&step), "its box steps by {step} along dim {dim}");
            let stride_bytes = stride.unwrap_or(element_bytes);
            let is_legal = stride.is_none_or(|bytes| bytes % 16 == 0 && bytes < 1 << 40);
            ensure!(is_legal, "dim {dim} has a stride of {stride_bytes} bytes");
            Ok(Dim { extent, stride_bytes, count: size.div_ceil(step), step })
        };
        let dims = (0..rank).map(dim).collect::<Result<_>>()?;
        let map = Self { address, element_bytes, is_tf32, swizzle_bytes: 16 << mode, dims };
        let (row, span) = (map.row_bytes() as u64, map.swizzle_bytes);
        ensure!(row % 16 == 0, "its box has rows of {row} bytes");
        ensure!(mode == 0 || row == span, "its rows of {row} bytes have a swizzle of {span}");
        Ok(map)
    }

    pub fn row_bytes(&self) -> usize {
        (self.dims[0].count * self.element_bytes) as usize
    }

    pub fn rows(&self) -> usize {
        self.dims[1..].iter().map(|dim| dim.count as usize).product()
    }
}
