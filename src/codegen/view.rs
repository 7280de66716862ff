//! Tensors in any layout, and their elements.

use std::rc::Rc;

use super::{Axis, Bound, Element, Expr, Index, Node, Store, View, gcd};
use crate::desc::{ArgId, Blocking, DataType, Format, MemoryDesc};
use crate::plan::Slot;

impl View {
    /// An argument whose descriptor is blocked, grouped or a host scalar.
    pub fn argument(id: ArgId, desc: &MemoryDesc) -> Self {
        let slot = Slot::Argument { id, handle: 0 };
        match &desc.format {
            Format::Blocked(blocking) => Self {
                slot,
                data_type: desc.data_type,
                dims: desc.dims,
                offset: desc.offset,
                blocking: blocking.clone(),
            },
            Format::HostScalar => Self::dense(Slot::HostScalar(id), desc.data_type, &desc.dims),
            _ if desc.grouping().is_some_and(|it| it.variable_dim == 1) => {
                let strides = [1, desc.dims[0]].into_iter().collect();
                let blocking = Blocking { strides, ..Blocking::default() };
                Self { blocking, ..Self::dense(slot, desc.data_type, &desc.dims) }
            }
            _ => Self::dense(slot, desc.data_type, &desc.dims),
        }
    }

    /// Row-major, from the start of `slot`.
    pub fn dense(slot: Slot, data_type: DataType, dims: &[i64]) -> Self {
        let inner = |dim: usize| dims[dim + 1..].iter().fold(1, |a: i64, &b| a.saturating_mul(b));
        let blocking =
            Blocking { strides: (0..dims.len()).map(inner).collect(), ..Blocking::default() };
        Self { slot, data_type, dims: dims.iter().copied().collect(), offset: 0, blocking }
    }

    /// Whether it lies as [`View::dense`] says.
    pub fn is_dense(&self) -> bool {
        *self == Self::dense(self.slot, self.data_type, &self.dims)
    }

    /// The element with one index for each dim. Outside the dims, it reads as zero and drops
    /// writes.
    pub fn at<I: Into<Index>>(&self, indices: impl IntoIterator<Item = I>) -> Element {
        let indices: Vec<Index> = indices.into_iter().map(Into::into).collect();
        assert_eq!(indices.len(), self.dims.len(), "one index for each dim");
        let Blocking { strides, block_sizes, block_dims } = &self.blocking;
        let guarded = indices.iter().zip(self.dims).map(|(index, dim)| index.clone().guarded(dim));
        let mut outer = Vec::from_iter(guarded);
        let (mut offset, mut block_stride) = (Index::from(self.offset), 1);
        for (&size, &dim) in block_sizes.iter().zip(block_dims).rev() {
            let index = &mut outer[dim as usize];
            offset = offset + index.clone() % size * block_stride;
            *index = index.clone() / size;
            block_stride *= size;
        }
        let offset =
            outer.into_iter().zip(strides).fold(offset, |sum, (i, &stride)| sum + i * stride);
        let bounds =
            indices.into_iter().zip(self.dims).map(|(i, dim)| Bound::new(i, dim)).collect();
        let tensor = Rc::new(self.clone());
        Element { slot: self.slot, data_type: self.data_type, offset, bounds, tensor }
    }

    /// The dim whose neighbours are neighbours in memory, and how many of them lie together.
    pub fn contiguous_run(&self) -> Option<(usize, i64)> {
        let Blocking { strides, block_sizes, block_dims } = &self.blocking;
        if let Some((&dim, &size)) = block_dims.last().zip(block_sizes.last()) {
            return Some((dim as usize, size));
        }
        let dim = (0..self.dims.len()).rfind(|&dim| strides[dim] == 1 && self.dims[dim] > 1)?;
        Some((dim, self.dims[dim]))
    }

    /// As [`View::at`], but a dim of size 1 or stride 0 stands for every index.
    pub fn broadcast_at<I: Into<Index>>(&self, indices: impl IntoIterator<Item = I>) -> Element {
        let Blocking { strides, block_dims, .. } = &self.blocking;
        let is_shared =
            |dim: usize| self.dims[dim] == 1 || (strides[dim] == 0 && block_dims.is_empty());
        let pairs = indices.into_iter().zip(0..self.dims.len());
        self.at(
            pairs.map(|(index, dim)| if is_shared(dim) { Index::default() } else { index.into() })
        )
    }
}

impl Bound {
    pub fn new(index: impl Into<Index>, extent: i64) -> Self {
        Self { index: index.into(), extent }
    }

    pub fn always_holds(&self) -> bool {
        let (min, max) = self.index.range();
        min >= 0 && max < self.extent
    }

    /// The same condition without the axes that cannot change it, such as a vector's own.
    pub(super) fn coarsened(self) -> Self {
        let factors = self.index.terms().iter().map(|term| term.1).filter(|&factor| factor != 1);
        let size = factors.fold(self.extent, gcd).max(1);
        let index = self.index.clone() / size;
        let is_linear = |index: &Index| {
            index.terms().iter().all(|term| self.index.terms().iter().any(|own| own.0 == term.0))
        };
        if is_linear(&index) { Self { index, extent: self.extent / size } } else { self }
    }

    fn never_holds(&self) -> bool {
        let (min, max) = self.index.range();
        max < 0 || min >= self.extent || self.extent <= 0
    }
}

impl Element {
    /// Also outside wherever `index` is not in `0..extent`.
    pub fn guarded(mut self, index: impl Into<Index>, extent: i64) -> Self {
        self.bounds.push(Bound::new(index, extent));
        self
    }

    /// An integer for an integer type, else a real.
    pub fn load(&self) -> Expr {
        match (self.is_nowhere(), self.data_type.is_integer()) {
            (true, true) => Expr::from(0),
            (true, false) => Expr::from(0.0),
            (false, _) => Expr::new(Node::Load(self.clone())),
        }
    }

    /// Whether `axis` has a part in deciding if the element is inside its tensor.
    pub fn is_checked_along(&self, axis: Axis) -> bool {
        self.checks().any(|bound| bound.index.mentions(axis))
    }

    /// Whether its place depends on an index that the device gathers.
    pub fn is_gathered(&self) -> bool {
        !Node::Load(self.clone()).children().is_empty()
    }

    /// 1 where the element is inside its tensor, else 0.
    pub fn inside(&self) -> Expr {
        Expr::inside(self.checks().cloned().collect())
    }

    /// Rounds to nearest even, and saturates into an integer type.
    pub fn store(&self, value: impl Into<Expr>) -> Store {
        Store { element: self.clone(), value: value.into() }
    }

    pub fn is_nowhere(&self) -> bool {
        self.bounds.iter().any(Bound::never_holds)
    }

    /// The bounds that a kernel has to test.
    pub fn checks(&self) -> impl Iterator<Item = &Bound> {
        self.bounds.iter().filter(|bound| !bound.always_holds())
    }

    /// Its index along each of the tensor's dims.
    pub fn dim_indices(&self) -> Vec<Index> {
        self.bounds[..self.tensor.dims.len()].iter().map(|bound| bound.index.clone()).collect()
    }

    /// The same element. A rewrite may simplify its indices, but not the blocks that were cut from them.
    pub fn placed_anew(&self) -> Self {
        Self { offset: self.tensor.at(self.dim_indices()).offset, ..self.clone() }
    }

    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        std::iter::once(&self.offset).chain(self.bounds.iter().map(|bound| &bound.index))
    }

    pub fn axes(&self) -> Vec<Axis> {
        self.load().axes().to_vec()
    }
}
