//! A GEMM whose M, N and K each run over any number of axes.

use std::ops::Range;

use crate::codegen::{Axis, Combine, Element, Expr, Kind, Op, Rewrite, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::candidates::decline_unless;
use crate::kernels::tile::scheduler::{Schedule, Segmented, Side};
use crate::kernels::{Segments, space};

const ROW_CLASSES: [i64; 5] = [64, 128, 256, 384, 512];

/// Stores of `acc`, which stands for `a[batch, m, k] * b[batch, k, n]` summed over `k`.
/// Each list of axes is outermost first, and the first store is contiguous along `n` if any.
#[derive(Clone)]
pub struct Gemm {
    pub stores: Vec<Store>,
    pub acc: Expr,
    pub acc_type: DataType,
    pub a: Expr,
    pub b: Expr,
    pub batch: Vec<Axis>,
    pub m: Vec<Axis>,
    pub n: Vec<Axis>,
    pub k: Vec<Axis>,
    /// Set for a grouped GEMM, whose batch is its groups, and whose M, N or K is the divided axis.
    pub segments: Option<Segments>,
    /// Only [`super::plan_siblings`] meets this and the next, and never both.
    pub twin: Option<Twin>,
    /// Other products of `a`, with its `batch`, `m` and `k`, whose columns follow its own.
    pub later_parts: Vec<Gemm>,
}

/// A second product of `a`, with as many columns. The stores may use both sums.
#[derive(Clone)]
pub struct Twin {
    pub b: Expr,
    pub acc: Expr,
}

impl Gemm {
    pub fn find(stores: &[Store], segments: Option<Segments>) -> Option<Self> {
        let [dot] = space::reductions(stores).try_into().ok()?;
        let reduce = dot.as_reduce().filter(|reduce| reduce.is_dot)?;
        let operands = reduce.term.operands_of(Op::Combine(Combine::Product))?;
        let dst = &stores[0].element;
        let axes = space::ordered(&dst.axes(), dst);
        if stores.iter().any(|store| store.element.axes() != dst.axes()) {
            return None;
        }
        let only_in = |own: &Expr, other: &Expr| -> Vec<Axis> {
            let is_own = |axis: &Axis| own.axes().contains(axis) && !other.axes().contains(axis);
            axes.iter().copied().filter(is_own).collect()
        };
        let (mut a, mut b) = (operands[0].clone(), operands[1].clone());
        let innermost =
            |own, other| only_in(own, other).last().map(|&axis| space::stride(dst, axis));
        // A vector, which has no axis of its own, comes first.
        match (innermost(&a, &b), innermost(&b, &a)) {
            (None, None) => return None,
            (Some(first), second) if second.is_none_or(|it| first < it) => (a, b) = (b, a),
            _ => {}
        }
        let (m, n) = (only_in(&a, &b), only_in(&b, &a));
        // Where M is divided, dst has no axis for the groups.
        let group = segments.map(|it| it.group).filter(|it| it.extent > 1 && !axes.contains(it));
        let axes = Vec::from_iter(group.into_iter().chain(axes.iter().copied()));
        let batch = space::without(&space::without(&axes, &m), &n);
        let loads = space::loads(&Expr::nodes([&a, &b]));
        let is_read_along_k =
            |load: &&Element| reduce.axes.iter().any(|&k| space::stride(load, k) == 1);
        let k = space::ordered(&reduce.axes, loads.iter().find(is_read_along_k).or(loads.first())?);
        let acc_type = dot.kind().data_type(space::real_type(stores));
        // The kernel supplies it, so the stores need not know what becomes of the operands.
        let acc = Expr::supplied(dot.kind(), &axes);
        let stores = Rewrite::default().replace(&dot, acc.clone()).stores(stores);
        let (twin, later_parts) = (None, Vec::new());
        Some(Self { stores, acc, acc_type, a, b, batch, m, n, k, segments, twin, later_parts })
    }

    /// Itself, and its later parts.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.later_parts)
    }

    pub fn is_one_product(&self) -> bool {
        self.twin.is_none() && self.later_parts.is_empty()
    }

    /// The products in each of its results: 2 with a twin, and else 1.
    pub fn strands(&self) -> i64 {
        1 + i64::from(self.twin.is_some())
    }

    /// The B of each strand.
    pub fn each_b(&self) -> impl Iterator<Item = &Expr> {
        [&self.b].into_iter().chain(self.twin.as_ref().map(|it| &it.b))
    }

    /// M, N and K.
    pub fn dims(&self) -> [i64; 3] {
        [&self.m, &self.n, &self.k].map(|axes| Axis::volume(axes))
    }

    pub fn outputs(&self) -> f64 {
        let batch = if self.has_segments_of_rows() { &[][..] } else { &self.batch };
        [batch, &self.m, &self.n].map(|axes| Axis::volume(axes) as f64).iter().product()
    }

    /// Which of M, N and K its segments divide.
    pub fn segmented_side(&self) -> Option<Side> {
        let along = self.segments?.along;
        let sides = [(Side::M, &self.m), (Side::N, &self.n), (Side::K, &self.k)];
        sides.into_iter().find(|(_, axes)| axes.contains(&along)).map(|pair| pair.0)
    }

    /// Whether its groups divide dst's rows among them.
    pub fn has_segments_of_rows(&self) -> bool {
        self.segmented_side().is_some_and(|side| side != Side::K)
    }

    /// For a kernel that loads aligned rows: it declines if a segment could begin inside one.
    pub fn check_segments_start_rows(&self) -> Result<()> {
        let Some(Segments { along, .. }) = self.segments else { return Ok(()) };
        let mut loads = [&self.a, &self.b].into_iter().filter_map(Expr::as_load);
        let starts_rows = loads.all(|load| space::stride(load, along) != 1);
        decline_unless!(starts_rows, "its operands' rows would run across the groups");
        Ok(())
    }

    /// Whether its sums or its epilogue have 64 bits.
    pub fn is_wide(&self) -> bool {
        self.acc_type.bits() == 64 || space::real_type(&self.stores) == DataType::F64
    }

    pub fn dst_bits(&self) -> i64 {
        self.stores[0].element.data_type.bits()
    }

    /// Whether its N or K comes with each execution. Its kernels are then compiled inside that
    /// call, so it makes do with a few tiles, each in at most two forms: for whole words, and for
    /// any shape.
    pub fn is_open(&self) -> bool {
        [&self.m, &self.n, &self.k].iter().any(|axes| Axis::any_open(axes))
    }

    /// `counts` are the tiles along M, N and K.
    pub fn schedule(&self, [tiles_m, tiles_n, k_tiles]: [i64; 3], splits: i64) -> Schedule {
        let split = Axis::open_if(splits > 1 && self.is_open(), splits);
        let batch = Axis::open_if(Axis::any_open(&self.batch), Axis::volume(&self.batch));
        Schedule { split, batch, tiles_m, tiles_n, k_tiles, raster_m: 16, segmented: None }
    }

    /// As [`Gemm::schedule`], for a kernel that takes segments. Its tile has `sizes`.
    pub fn schedule_of(&self, sizes: [i64; 3], counts: [i64; 3], splits: i64) -> Schedule {
        let segmented = self.segments.zip(self.segmented_side());
        let segmented = segmented.map(|(segments, side)| Segmented {
            segments,
            side,
            tile: sizes[side as usize],
        });
        Schedule { segmented, ..self.schedule(counts, splits) }
    }

    /// The GEMM that a kernel's generated functions are written from. With segments, it runs over
    /// the one that the kernel has entered.
    pub fn entered(&self) -> Self {
        self.segments.map_or_else(|| self.clone(), |it| self.after(&mut it.entering()))
    }

    /// The same GEMM, with `a` and `b` exchanged.
    pub fn transposed(self) -> Self {
        Self { a: self.b, b: self.a, m: self.n, n: self.m, ..self }
    }

    pub fn class_of_rows(&self) -> Option<i64> {
        ROW_CLASSES.into_iter().find(|&class| {
            Axis::volume(&self.m) <= class && !self.is_open() && self.segments.is_none()
        })
    }

    /// The GEMM whose cost stands for this one's. A model meets every small M, and must not compile
    /// a kernel for each: so those of one class get the same choice.
    pub fn with_class_of_rows(&self) -> Self {
        match self.class_of_rows() {
            Some(class) => Self { m: vec![Axis::new(class)], ..self.clone() },
            None => self.clone(),
        }
    }

    /// How many tiles past the last a kernel is told that M and N may go. It then guards the last
    /// even where that is whole, so that all the shapes of a class, or of an open GEMM, share one
    /// source.
    pub fn spare_tiles(&self) -> [i64; 2] {
        let has_any_m = self.class_of_rows().is_some() || self.segmented_side() == Some(Side::M);
        [has_any_m || self.is_open(), self.is_open()].map(i64::from)
    }

    /// The same GEMM over as few axes as its tensors' layouts allow.
    pub fn simplified(&self) -> Self {
        let mut elements = space::elements(&self.stores);
        elements.retain(|element| element.axes() == self.stores[0].element.axes());
        elements.extend(self.each_b().chain([&self.a]).filter_map(Expr::as_load).cloned());
        let are_one = |&&[outer, inner]: &&[Axis; 2]| {
            elements.iter().all(|element| {
                let steps = element.offset.step(outer).zip(element.offset.step(inner));
                steps.is_some_and(|(far, near)| far == near * inner.extent)
                    && !element.is_checked_along(outer)
                    && !element.is_checked_along(inner)
            })
        };
        let lists = [&self.batch, &self.m, &self.n, &self.k];
        let pairs: Vec<[Axis; 2]> =
            lists.iter().flat_map(|axes| axes.windows(2).map(|pair| [pair[0], pair[1]])).collect();
        match pairs.iter().find(are_one) {
            Some(&[outer, inner]) => self.merged(outer, inner).simplified(),
            None => self.clone(),
        }
    }

    /// The same GEMM, with the neighbours `outer` and `inner` of one list as one axis.
    fn merged(&self, outer: Axis, inner: Axis) -> Self {
        let both = Axis::open_if(outer.is_open || inner.is_open, outer.extent * inner.extent);
        self.rewritten(&[outer, inner], both, 0)
    }

    /// The piece of the GEMM where `axis` is in `range`.
    pub fn over(&self, axis: Axis, range: Range<i64>) -> Self {
        self.rewritten(&[axis], Axis::new(range.end - range.start), range.start)
    }

    /// The GEMM with `new` in the place of the neighbours `old`, which it walks from `start` on.
    fn rewritten(&self, old: &[Axis], new: Axis, start: i64) -> Self {
        let list = |axes: &[Axis]| -> Vec<Axis> {
            let kept = axes.iter().filter(|axis| !old[1..].contains(axis));
            kept.map(|&axis| if axis == old[0] { new } else { axis }).collect()
        };
        let [batch, m, n, k] = [&self.batch, &self.m, &self.n, &self.k].map(|axes| list(axes));
        Self { batch, m, n, k, ..self.after(&mut Rewrite::default().walk(old, new + start)) }
    }

    /// The GEMM with its expressions rewritten, and its lists of axes as they are.
    pub fn after(&self, rewrite: &mut Rewrite) -> Self {
        Self {
            stores: rewrite.stores(&self.stores),
            acc: rewrite.expr(&self.acc),
            a: rewrite.expr(&self.a),
            b: rewrite.expr(&self.b),
            twin: self
                .twin
                .as_ref()
                .map(|it| Twin { b: rewrite.expr(&it.b), acc: rewrite.expr(&it.acc) }),
            later_parts: self.later_parts.iter().map(|part| part.after(rewrite)).collect(),
            ..self.clone()
        }
    }

    /// The stores, for a kernel that adds terms of its own, such as some whose weights are zero.
    /// Those turn an infinity into NaN, so a sum that is NaN is made again from its true terms.
    pub fn stores_proof_against_false_nan(&self) -> Vec<Store> {
        let Self { stores, acc, a, b, k, .. } = self;
        if acc.kind() != Kind::Real || space::value_nodes(stores).contains(&acc.is_number()) {
            return stores.clone();
        }
        let term = Axis::new(Axis::volume(k));
        let terms = Rewrite::default().walk(k, term).expr(&(a * b));
        let repaired = terms.sum_unless(term, &acc.is_number(), acc);
        Rewrite::default().replace(acc, repaired).stores(stores)
    }

    /// The same GEMM, with its accumulators stored as they are.
    pub fn stored_in(&self, place: &Element) -> Self {
        Self { stores: vec![place.store(&self.acc)], ..self.clone() }
    }
}
