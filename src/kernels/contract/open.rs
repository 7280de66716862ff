//! Products whose N or K comes with each execution. Their kernels are compiled inside that call, so
//! they make do with a few tiles, each in at most two forms: for whole words, and for any shape.

use super::Contraction;
use super::loaders::Loader;
use crate::codegen::Axis;
use crate::device::Target;
use crate::kernels::space;

/// More slices of K would be added up by a kernel of another family.
const MAX_PARTS: i64 = 32;
/// Below these, tensor cores gain less than packing costs, and their boxes take other forms.
const MIN_TENSOR_CORE_DIMS: [i64; 3] = [2, 16, 128];
const MIN_TENSOR_CORE_WORK: i64 = 1 << 24;

impl Contraction {
    pub(super) fn is_open(&self) -> bool {
        [&self.m, &self.n, &self.k].iter().any(|axes| Axis::any_open(axes))
    }

    /// What to add to a count of tiles, so that the last tile is guarded even where it is whole.
    pub(super) fn open_spare(&self) -> i64 {
        self.is_open().into()
    }

    /// Whether K may be cut into this many slices, where an open product's tile `splits` or not.
    pub(super) fn allows_parts(&self, parts: i64, splits: bool) -> bool {
        !self.is_open() || parts == 1 || splits && parts <= MAX_PARTS
    }

    pub(super) fn is_worth_tensor_cores(&self) -> bool {
        let dims = [&self.m, &self.n, &self.k].map(|axes| Axis::volume(axes));
        let work = Axis::volume(&[&self.batch[..], &self.m, &self.n, &self.k].concat());
        let is_thin = dims.iter().zip(MIN_TENSOR_CORE_DIMS).any(|(&dim, least)| dim < least);
        !self.is_open() || !is_thin && work >= MIN_TENSOR_CORE_WORK
    }

    /// Whether a kernel may move runs as words. An open product's does that only if both factors
    /// and dst lie in aligned runs of 16 bytes.
    pub(super) fn moves_words(&self, target: Target) -> bool {
        let is_round =
            |loader: &Loader| loader.lanes(loader.widest_lanes(), target) == loader.widest_lanes();
        let dst = &self.stores[0].element;
        let lanes = space::widest_lanes(dst);
        !self.is_open()
            || Loader::both(self).iter().all(is_round)
                && space::lanes(dst, &self.n, lanes, target) == lanes
    }
}
