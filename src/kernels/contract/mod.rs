//! Matrix products whose rows, columns and terms each run over any number of axes: matmul, and
//! convolution in every direction as an implicit GEMM.

mod cpu;
mod few_channels;
mod few_rows;
mod groups;
mod hopper;
mod loaders;
mod mma;
mod open;
mod operands;
mod pack;
mod tiled;

use std::ops::Range;

use super::{Planner, space};
use crate::codegen::{Axis, Element, Expr, Kind, Node, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::device::Tier;
use crate::error::Result;

const ROW_CLASSES: [i64; 3] = [64, 256, 512];

/// Stores of `dot`, which stands for `a[batch, m, k] * b[batch, k, n]` summed over `k`.
/// Each list of axes is outermost first, and the first store is contiguous along `n` if any.
#[derive(Clone)]
struct Contraction {
    stores: Vec<Store>,
    dot: Expr,
    sum_type: DataType,
    a: Expr,
    b: Expr,
    batch: Vec<Axis>,
    m: Vec<Axis>,
    n: Vec<Axis>,
    k: Vec<Axis>,
}

/// Makes `stores` and returns true, if they are a product of two matrices.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<bool> {
    let Some(contraction) = Contraction::find(stores) else { return Ok(false) };
    if few_rows::plan(planner, &contraction)? {
        return Ok(true);
    }
    if contraction.m.is_empty() {
        return Ok(false);
    }
    if !planner.target.device.is_gpu {
        return cpu::plan(planner, &contraction).map(|()| true);
    }
    let tier =
        if contraction.is_worth_tensor_cores() { planner.target.tier } else { Tier::Portable };
    if tier == Tier::Hopper && planner.attempt(|planner| hopper::plan(planner, &contraction))? {
        return Ok(true);
    }
    if tier <= Tier::Mma && planner.attempt(|planner| mma::plan(planner, &contraction))? {
        return Ok(true);
    }
    tiled::plan(planner, &contraction)
}

/// Makes the stores that `finish` gives for the gates of `product`, in the product's own launch.
/// Returns false where no kernel gains by that. `n` is the gate's axis and the channel's.
pub fn plan_gated(
    planner: &mut Planner,
    product: &Store,
    n @ [gate, _]: [Axis; 2],
    finish: impl Fn(&[Expr]) -> Vec<Store>,
) -> Result<bool> {
    let found = Contraction::find(std::slice::from_ref(product));
    let Some(product) = found.filter(|it| planner.target.tier == Tier::Hopper && it.n == n) else {
        return Ok(false);
    };
    let at_gate = |number: i64| {
        let mut rewrite = Rewrite::default().walk(&[gate], number);
        (rewrite.expr(&product.dot), rewrite.expr(&product.stores[0].value))
    };
    let (sums, values): (Vec<_>, Vec<_>) = (0..gate.extent).map(at_gate).unzip();
    hopper::gated::plan(planner, &product, &sums, &finish(&values))
}

impl Contraction {
    fn find(stores: &[Store]) -> Option<Self> {
        let [dot] = space::folds(stores).try_into().ok()?;
        let fold = dot.as_fold().filter(|fold| fold.is_dot)?;
        let Node::Call(_, factors) = fold.term.node() else { return None };
        let dst = &stores[0].element;
        let axes = space::ordered(&dst.axes(), dst);
        if stores.iter().any(|store| store.element.axes() != dst.axes()) {
            return None;
        }
        let only_in = |own: &Expr, other: &Expr| -> Vec<Axis> {
            let is_own = |axis: &Axis| own.axes().contains(axis) && !other.axes().contains(axis);
            axes.iter().copied().filter(is_own).collect()
        };
        let (mut a, mut b) = (factors[0].clone(), factors[1].clone());
        let innermost =
            |own, other| only_in(own, other).last().map(|&axis| space::stride(dst, axis));
        // A vector, which has no axis of its own, comes first.
        match (innermost(&a, &b), innermost(&b, &a)) {
            (None, None) => return None,
            (Some(first), second) if second.is_none_or(|it| first < it) => (a, b) = (b, a),
            _ => {}
        }
        let (m, n) = (only_in(&a, &b), only_in(&b, &a));
        let batch = space::without(&space::without(&axes, &m), &n);
        let loads = space::loads(&Expr::parts([&a, &b]));
        let is_read_along_k =
            |load: &&Element| fold.axes.iter().any(|&k| space::stride(load, k) == 1);
        let k = space::ordered(&fold.axes, loads.iter().find(is_read_along_k).or(loads.first())?);
        let sum_type = dot.kind().data_type(space::real_type(stores));
        // The kernel supplies it, so the stores need not know what becomes of the factors.
        let sums =
            Expr::function(None, "sums", dot.kind(), axes.iter().map(|&a| a.into()).collect());
        let stores = Rewrite::default().replace(&dot, sums.clone()).stores(stores);
        Some(Self { stores, dot: sums, sum_type, a, b, batch, m, n, k })
    }

    /// The same product, with `a` and `b` exchanged.
    fn transposed(self) -> Self {
        Self { a: self.b, b: self.a, m: self.n, n: self.m, ..self }
    }

    fn class_of_rows(&self) -> Option<i64> {
        ROW_CLASSES.into_iter().find(|&class| Axis::volume(&self.m) <= class && !self.is_open())
    }

    /// The product to price in this one's place. A model meets every small count of rows, and
    /// must not compile a kernel for each: so those of one class get the same choice.
    fn with_class_of_rows(&self) -> Self {
        match self.class_of_rows() {
            Some(class) => Self { m: vec![Axis::new(class)], ..self.clone() },
            None => self.clone(),
        }
    }

    /// How far past its last tile a kernel is told that rows may go. Small counts of rows then
    /// share one source, whether or not they fill their tiles.
    fn spare_tiles(&self) -> i64 {
        (self.class_of_rows().is_some() || self.is_open()).into()
    }

    /// The same product over as few axes as its tensors' layouts allow.
    fn simplified(&self) -> Self {
        let mut elements = space::elements(&self.stores);
        elements.retain(|element| element.axes() == self.stores[0].element.axes());
        elements.extend([&self.a, &self.b].into_iter().filter_map(Expr::as_load).cloned());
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

    /// The same product, with the neighbours `outer` and `inner` of one list as one axis.
    fn merged(&self, outer: Axis, inner: Axis) -> Self {
        let both = Axis::open_if(outer.is_open || inner.is_open, outer.extent * inner.extent);
        self.rewritten(&[outer, inner], both, 0)
    }

    /// The part of the product where `axis` is in `range`.
    fn over(&self, axis: Axis, range: Range<i64>) -> Self {
        self.rewritten(&[axis], Axis::new(range.end - range.start), range.start)
    }

    /// The product with `new` in the place of the neighbours `old`, which it walks from `start` on.
    fn rewritten(&self, old: &[Axis], new: Axis, start: i64) -> Self {
        let mut rewrite = Rewrite::default().walk(old, new + start);
        let list = |axes: &[Axis]| -> Vec<Axis> {
            let kept = axes.iter().filter(|axis| !old[1..].contains(axis));
            kept.map(|&axis| if axis == old[0] { new } else { axis }).collect()
        };
        Self {
            stores: rewrite.stores(&self.stores),
            dot: rewrite.expr(&self.dot),
            sum_type: self.sum_type,
            a: rewrite.expr(&self.a),
            b: rewrite.expr(&self.b),
            batch: list(&self.batch),
            m: list(&self.m),
            n: list(&self.n),
            k: list(&self.k),
        }
    }

    /// The stores, for a kernel that adds terms of its own, such as some whose weights are zero.
    /// Those turn an infinity into NaN, so a sum that is NaN is made again from its true terms.
    fn stores_proof_against_false_nan(&self) -> Vec<Store> {
        let Self { stores, dot, a, b, k, .. } = self;
        if dot.kind() != Kind::Real {
            return stores.clone();
        }
        let (term, is_number) = (Axis::new(Axis::volume(k)), dot.equals(dot));
        let terms = Rewrite::default().walk(k, term).expr(&(a * b));
        let again = terms.sum_first(term, is_number.choose(0, term.extent));
        Rewrite::default().replace(dot, is_number.choose(dot, again)).stores(stores)
    }

    /// The axes of the parts' sums in scratch, outermost first.
    fn part_axes(&self, part: Axis) -> Vec<Axis> {
        [&[part][..], &self.batch, &self.m, &self.n].concat()
    }

    /// The same product, stored as it is.
    fn stored_in(&self, place: &Element) -> Self {
        Self { stores: vec![place.store(&self.dot)], ..self.clone() }
    }

    /// Has `launch` compute the product with its terms cut into as many parts as `part` has.
    /// Parts are stored apart and then added in order, so the bits are the same on every run.
    fn in_parts(
        &self,
        planner: &mut Planner,
        part: Axis,
        launch: impl FnOnce(&mut Planner, &Self) -> Result<()>,
    ) -> Result<()> {
        if part.extent == 1 && !part.is_open {
            return launch(planner, self);
        }
        let partial = planner.temporary(self.sum_type, &self.part_axes(part))?;
        launch(planner, &self.stored_in(&partial))?;
        let total = partial.load().sum(&[part]);
        planner.dispatch(Rewrite::default().replace(&self.dot, total).stores(&self.stores))
    }
}

/// The choice with the lowest price.
///
/// The `sweep` feature takes instead the one that `ANYDNN_SWEEP_RANK` places behind it, to show
/// how well the prices foretell the times.
fn cheapest<T>(mut priced: Vec<(f64, T)>) -> Option<T> {
    priced.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rank = if cfg!(feature = "sweep") { std::env::var("ANYDNN_SWEEP_RANK").ok() } else { None };
    let rank = rank.and_then(|rank| rank.parse().ok()).unwrap_or(0);
    priced.into_iter().take(rank + 1).next_back().map(|choice| choice.1)
}

/// The numbers of parts worth pricing, for a product of `steps` steps along its terms.
fn part_counts(steps: i64) -> impl Iterator<Item = i64> {
    let counts = (1..=16).chain((5..=16).flat_map(|count| [4 * count, 16 * count + 4]));
    // No part may be empty.
    counts.filter(move |&parts| {
        parts == 1 || (steps >= 4 * parts && space::ceil_div(steps, parts) * (parts - 1) < steps)
    })
}

/// How a product is dealt out as tiles.
struct Grid {
    part: Axis,
    batch: Axis,
    tiles_m: i64,
    tiles_n: i64,
    steps: i64,
    part_steps: i64,
    /// The rows of tiles that are walked together.
    band: i64,
}

impl Grid {
    fn new(contraction: &Contraction, [tiles_m, tiles_n, steps]: [i64; 3], parts: i64) -> Self {
        let part = Axis::open_if(parts > 1 && contraction.is_open(), parts);
        let batch =
            Axis::open_if(Axis::any_open(&contraction.batch), Axis::volume(&contraction.batch));
        let part_steps = space::ceil_div(steps, parts);
        Self { part, batch, tiles_m, tiles_n, steps, part_steps, band: 16 }
    }

    fn tiles(&self) -> i64 {
        self.part.extent * self.batch.extent * self.tiles_m * self.tiles_n
    }

    /// How a kernel's label tells its parts.
    fn suffix(&self) -> String {
        if self.part.extent > 1 { format!("/{}", self.part.extent) } else { String::new() }
    }

    /// Gives a kernel `raster.cl` and the counts that it needs.
    fn declare(&self, source: &mut Source) {
        source.include(include_str!("raster.cl"));
        source.number("TILES", self.tiles());
        source.number("TILES_M", self.tiles_m);
        source.number("TILES_N", self.tiles_n);
        source.number("BATCHES", self.batch.extent);
        source.number("STEPS", self.steps);
        source.number("PART_STEPS", self.part_steps);
        let band = self.band.min(self.tiles_m);
        source.number("BAND", band);
        for (name, divisor) in [
            ("PER_MATRIX(n)", self.tiles_m * self.tiles_n),
            ("PER_BAND(n)", band * self.tiles_n),
            ("PER_HEIGHT(n)", band),
            ("PER_BATCHES(n)", self.batch.extent),
            ("PER_LAST_HEIGHT(n)", (self.tiles_m - 1) % band + 1),
        ] {
            let quotient = source.quotient(name, "n", divisor);
            source.define(name, quotient);
        }
    }
}
