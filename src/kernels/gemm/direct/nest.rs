//! A GEMM as a nest of loops, over tensors whose indices are linear in them.
//!
//! A list of numbers has one for each loop, in the nest's order.

use crate::codegen::{Atom, Axis, Bound, Element, Index, View, gcd};
use crate::device::Target;
use crate::kernels::gemm::Gemm;
use crate::kernels::space::{self, ceil_div};
use crate::plan::Slot;

pub const SECTOR_BYTES: i64 = 32;
pub const LINE_BYTES: i64 = 128;

pub struct Nest {
    /// Those of the results in the order of dst's memory, and then those of K.
    pub axes: Vec<Axis>,
    /// How many of `axes` are the results'.
    pub rank: usize,
    pub operands: [Tensor; 2],
    pub dst: Tensor,
}

pub struct Tensor {
    view: View,
    dims: Vec<Dim>,
    /// The dim whose neighbours are neighbours in memory, and how many of them.
    run: Option<(usize, i64)>,
    is_aligned: bool,
}

struct Dim {
    constant: i64,
    /// Loops, with their factors.
    terms: Vec<(usize, i64)>,
    /// Whether its index passes the tensor's ends, as a window's does.
    is_checked: bool,
}

impl Nest {
    pub fn of(gemm: &Gemm, target: Target) -> Option<Self> {
        let dst = &gemm.stores[0].element;
        let mut axes = space::ordered(&dst.axes(), dst);
        let rank = axes.len();
        axes.extend(gemm.k.iter().filter(|axis| axis.extent != 1));
        let tensor = |element: &Element| Tensor::of(element, &axes, target);
        let operands = [tensor(gemm.a.as_load()?)?, tensor(gemm.b.as_load()?)?];
        Some(Self { dst: tensor(dst)?, axes, rank, operands })
    }

    /// The tensor whose layout decides which work-items are neighbours.
    pub fn lead(&self) -> &Tensor {
        let all = [&self.operands[0], &self.operands[1], &self.dst];
        all.into_iter().max_by_key(|tensor| tensor.bytes()).unwrap_or(&self.dst)
    }

    /// Whether the loop slides a window, or is one of its taps.
    pub fn is_sliding(&self, number: usize) -> bool {
        let dims = self.operands.iter().flat_map(|tensor| &tensor.dims);
        dims.filter(|dim| self.overlaps(dim)).any(|dim| dim.terms.iter().any(|it| it.0 == number))
    }

    fn overlaps(&self, dim: &Dim) -> bool {
        let extents = Vec::from_iter(self.axes.iter().map(|axis| axis.extent));
        dim.reach(&extents) < dim.terms.iter().map(|term| extents[term.0]).product()
    }
}

impl Dim {
    /// From its least index to its greatest, where each loop takes `counts` values.
    fn reach(&self, counts: &[i64]) -> i64 {
        1 + self.terms.iter().map(|&(it, factor)| (counts[it] - 1) * factor.abs()).sum::<i64>()
    }

    /// About how many indices it then has.
    fn distinct(&self, counts: &[i64]) -> i64 {
        let moving = || self.terms.iter().filter(|term| counts[term.0] > 1);
        let gap = moving().fold(0, |gap, term| gcd(gap, term.1)).max(1);
        ceil_div(self.reach(counts), gap).min(moving().map(|term| counts[term.0]).product())
    }
}

impl Tensor {
    fn of(element: &Element, axes: &[Axis], target: Target) -> Option<Self> {
        let indices = element.dim_indices();
        let is_plain = element.bounds.len() == indices.len()
            && (8..=32).contains(&element.data_type.bits())
            && !matches!(element.slot, Slot::HostScalar(_))
            && element.tensor.at(&indices).offset - &element.offset == Index::default();
        let dim = |bound: &Bound| {
            let term = |(atom, factor): &(Atom, i64)| {
                Some((axes.iter().position(|&axis| *atom == Atom::Axis(axis))?, *factor))
            };
            let terms = bound.index.terms().iter().map(term).collect::<Option<_>>()?;
            Some(Dim { constant: bound.index.constant(), terms, is_checked: !bound.always_holds() })
        };
        let dims: Vec<Dim> =
            element.bounds.iter().map(dim).collect::<Option<_>>().filter(|_| is_plain)?;
        let mut view = View {
            slot: element.slot,
            data_type: element.data_type,
            ..View::clone(&element.tensor)
        };
        let run = view.contiguous_run();
        // A tile may read the padding of a last block, which lets it read whole words there too.
        if let Some((dim, length)) = run.filter(|&(dim, _)| !dims[dim].is_checked) {
            view.dims[dim] = ceil_div(view.dims[dim], length) * length;
        }
        Some(Self { view, dims, run, is_aligned: element.is_aligned(target) })
    }

    /// The element where the loops have these values. Past their ends, it may be any or outside.
    pub fn at(&self, loops: &[Index]) -> Element {
        self.view.at(self.dims.iter().map(|dim| {
            let terms = dim.terms.iter().map(|&(it, factor)| loops[it].clone() * factor);
            terms.fold(Index::from(dim.constant), |sum, term| sum + term)
        }))
    }

    /// Tells apart the elements of one tile.
    pub fn key(&self, point: &[i64]) -> Vec<i64> {
        let index = |dim: &Dim| dim.terms.iter().map(|&(it, factor)| point[it] * factor).sum();
        self.dims.iter().map(index).collect()
    }

    pub fn element_bytes(&self) -> i64 {
        self.view.data_type.bits() / 8
    }

    pub fn bytes(&self) -> i64 {
        self.view.dims.iter().fold(self.element_bytes(), |size, &dim| size.saturating_mul(dim))
    }

    pub fn is_checked(&self) -> bool {
        self.dims.iter().any(|dim| dim.is_checked)
    }

    /// The bytes from the first element to the one that is `distance` further along a loop.
    pub fn stride(&self, number: usize, distance: i64) -> i64 {
        let blocking = &self.view.blocking;
        let along = |(dim, factor): (usize, i64)| {
            let (mut index, mut offset, mut inner) = (factor.abs() * distance, 0, 1);
            for (&size, &blocked) in blocking.block_sizes.iter().zip(&blocking.block_dims).rev() {
                if blocked as usize == dim {
                    (index, offset) = (index / size, offset + index % size * inner);
                }
                inner *= size;
            }
            offset + index * blocking.strides[dim]
        };
        let factors = self.dims.iter().enumerate().filter_map(|(position, dim)| {
            dim.terms.iter().find(|term| term.0 == number).map(|term| (position, term.1))
        });
        factors.map(along).sum::<i64>() * self.element_bytes()
    }

    /// The bytes that lie together along its contiguous dim.
    pub fn run_bytes(&self) -> i64 {
        self.run.map_or(1, |run| run.1) * self.element_bytes()
    }

    /// The elements that a tile has.
    pub fn elements(&self, tile: &[i64]) -> i64 {
        self.dims.iter().map(|dim| dim.distinct(tile)).product()
    }

    /// The instructions that move a tile's elements, in words where they can.
    pub fn moves(&self, tile: &[i64], axes: &[Axis]) -> i64 {
        let elements = self.elements(tile);
        let Some((inner, length)) = self.run.filter(|_| self.is_aligned) else { return elements };
        let (dim, view) = (&self.dims[inner], &self.view);
        let others = (0..self.dims.len()).filter(|&it| it != inner && view.dims[it] > 1);
        let steps = dim.terms.iter().filter(|term| tile[term.0] < axes[term.0].extent);
        let multiples =
            others.map(|it| view.blocking.strides[it]).chain(steps.map(|it| tile[it.0] * it.1));
        let width = multiples.chain([length, view.offset]).fold(16 / self.element_bytes(), gcd);
        if width * self.element_bytes() < 4 {
            return elements;
        }
        let words = ceil_div(dim.constant.rem_euclid(width) + dim.reach(tile), width);
        elements / dim.distinct(tile) * words.min(dim.distinct(tile))
    }

    /// The bytes of the sectors that hold its elements, where each loop takes `counts` values.
    pub fn footprint(&self, counts: &[i64]) -> f64 {
        let distinct = |dim: usize| self.dims[dim].distinct(counts).min(self.view.dims[dim]) as f64;
        let all: f64 = (0..self.dims.len()).map(distinct).product();
        let Some((inner, length)) = self.run else { return all * SECTOR_BYTES as f64 };
        let reach = self.dims[inner].reach(counts).min(self.view.dims[inner]);
        // Whole runs mostly lie end to end.
        let granule = if reach >= length { 1 } else { SECTOR_BYTES };
        all / distinct(inner) * (ceil_div(reach * self.element_bytes(), granule) * granule) as f64
    }
}
