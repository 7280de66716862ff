//! What is known of one edge of a graph.

use std::fmt;

use crate::abi::DNNL_GRAPH_UNKNOWN_DIM;
use crate::c_enum;
use crate::desc::{DataType, Dims, MemoryDesc};
use crate::error::Result;
use crate::require;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LogicalTensor {
    pub id: usize,
    pub data_type: DataType,
    /// `None` while the rank is unknown. A dim that is unknown is negative.
    pub dims: Option<Dims>,
    pub layout: Layout,
    pub property: Property,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Layout {
    #[default]
    Undef,
    Any,
    /// One for each dim. A stride that is unknown is negative.
    Strided(Dims),
    Opaque(usize),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Property {
    #[default]
    Undef,
    Variable,
    Constant,
    HostScalar,
}

c_enum!(Property: dnnl_graph_tensor_property_t, "a tensor property" {
    Undef = dnnl_graph_tensor_property_undef,
    Variable = dnnl_graph_tensor_property_variable,
    Constant = dnnl_graph_tensor_property_constant,
    HostScalar = dnnl_graph_tensor_property_host_scalar,
});

fn known(values: Dims) -> Option<Dims> {
    values.iter().all(|&value| value >= 0).then_some(values)
}

impl LogicalTensor {
    pub fn known_dims(&self) -> Option<Dims> {
        self.dims.and_then(known)
    }

    pub fn known_strides(&self) -> Option<Dims> {
        match (&self.layout, self.dims) {
            (&Layout::Strided(strides), Some(dims)) if strides.len() == dims.len() => {
                known(strides)
            }
            _ => None,
        }
    }

    /// Strided in row-major order. The strides stay unknown unless every dim is known.
    pub fn row_major(self) -> Self {
        let mut strides = self.dims.unwrap_or_default();
        let (mut next, is_known) = (1_i64, self.known_dims().is_some());
        for stride in strides.iter_mut().rev() {
            let dim =
                std::mem::replace(stride, if is_known { next } else { DNNL_GRAPH_UNKNOWN_DIM });
            next = next.saturating_mul(dim.max(1));
        }
        Self { layout: Layout::Strided(strides), ..self }
    }

    /// The bytes that a caller allocates, where the dims and strides are known.
    pub fn size(&self) -> Option<usize> {
        let (dims, strides) = (self.known_dims()?, self.known_strides()?);
        let mut stepping = dims.iter().zip(&strides).filter(|&(&dim, _)| dim != 1);
        let count = stepping
            .try_fold(1, |count: i64, (dim, stride)| Some(count.max(dim.checked_mul(*stride)?)))?;
        let bits = if dims.contains(&0) { 0 } else { count.checked_mul(self.data_type.bits())? };
        Some((bits as usize).div_ceil(8))
    }

    /// Refuses this tensor in the place of `port`, if it has the same dims but describes them in
    /// another type or in other places. With other dims it is plain storage, such as a pool's.
    pub fn check_agreement(&self, port: &Self) -> Result<()> {
        // Each execution asks this of each of its tensors.
        if self.data_type == port.data_type && self.layout == port.layout {
            return Ok(());
        }
        let Some(dims) = self.dims.filter(|_| self.dims == port.dims) else { return Ok(()) };
        let types = [self.data_type, port.data_type];
        let are_truths =
            types.contains(&DataType::Boolean) && types.iter().all(|it| it.bits() == 8);
        let has_type = types[0] == types[1] || types[0] == DataType::Undef || are_truths;
        require!(has_type, "{self} is passed for {port}, which has another type")?;
        let Some((given, wanted)) = self.known_strides().zip(port.known_strides()) else {
            return Ok(());
        };
        let is_alike = |dim: usize| dims[dim] == 1 || given[dim] == wanted[dim];
        require!(
            dims.contains(&0) || (0..dims.len()).all(is_alike),
            "{self} has the strides {given}, but is passed for {port}, which has {wanted}"
        )
    }

    /// As primitives see it: a scalar has one dim, and a truth value is a byte. Row-major where
    /// the strides are unknown.
    pub fn desc(&self) -> Result<MemoryDesc> {
        let is_boolean = self.data_type == DataType::Boolean;
        let data_type = if is_boolean { DataType::U8 } else { self.data_type };
        match (&self.dims.unwrap_or_default()[..], self.known_strides()) {
            ([], _) => MemoryDesc::row_major(&[1], data_type),
            (dims, Some(strides)) => MemoryDesc::with_any_strides(dims, data_type, &strides),
            (dims, None) => MemoryDesc::row_major(dims, data_type),
        }
    }
}

/// Such as `2x?x4`, for sentences.
pub fn shape_text(dims: &[i64]) -> String {
    let word = |&dim: &i64| if dim < 0 { "?".into() } else { dim.to_string() };
    if dims.is_empty() {
        "a scalar".into()
    } else {
        Vec::from_iter(dims.iter().map(word)).join("x")
    }
}

impl fmt::Display for LogicalTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.dims.map_or("unknown rank".into(), |dims| shape_text(&dims));
        write!(f, "tensor {} ({}, {shape})", self.id, self.data_type)
    }
}
