//! The order in which work-items go through a map's stores.

use super::window;
use crate::codegen::{Axis, Expr, Rewrite, Store, gcd};
use crate::device::Target;
use crate::kernels::space::{self, Vectors};

const MIN_ANCHORED_TAPS: i64 = 9;

/// Stores, and how work-items go through them.
pub struct Walk {
    pub stores: Vec<Store>,
    /// In the order of the output's memory.
    pub axes: Vec<Axis>,
    pub width: i64,
    /// Whether windows slide along the vector, and are written out for each of its elements.
    pub is_sliding: bool,
}

impl Walk {
    pub fn plain(stores: Vec<Store>) -> Self {
        let axes = space::ordered(&stores[0].element.axes(), &stores[0].element);
        Self { stores, axes, width: 1, is_sliding: false }
    }

    /// With as wide a vector as the output moves as words, unless windows would be gathered for it.
    pub fn in_vectors(stores: Vec<Store>, target: Target) -> Self {
        let max = space::max_width(&space::elements(&stores));
        let mut walk = Self::plain(stores);
        walk.width = space::store_width(&walk.stores[0].element, &walk.axes, max, target);
        let in_windows = space::loads(&Expr::nodes(&space::reductions(&walk.stores)));
        let Some(window) = space::largest(&in_windows) else { return walk };
        if Axis::any_open(&window.axes()) {
            return Self { width: 1, ..walk };
        }
        // A short window's loads are in flight together.
        let max = walk.width.min(target.device.scaled_to_registers(walk.width).max(2));
        // Where few work-items wait for loads that wait for indices, narrow ones have them all in flight.
        let is_waiting =
            window.is_gathered() && target.device.is_gpu && !walk.has_items_for(2, target);
        let max = if is_waiting { max.min(2) } else { max };
        match space::vector_width(window, &walk.axes, max, target) {
            1 => walk.sliding(target).unwrap_or(Self { width: 1, ..walk }),
            width => Self { width, ..walk },
        }
    }

    fn sliding(&self, target: Target) -> Option<Self> {
        let (&inner, outer) = self.axes.split_last()?;
        let width = gcd(inner.extent, self.width.min(8));
        if width == 1 || !self.has_items_for(width, target) {
            return None;
        }
        let vectors = Vectors::new(&[inner], width, 1);
        let stores = vectors.walk(Rewrite::default(), &[inner]).stores(&self.stores);
        let (stores, axes) = (
            window::unrolled(&stores, Some(vectors.within))?,
            [outer, &[vectors.index, vectors.within]].concat(),
        );
        Some(Self { stores, axes, width, is_sliding: true })
    }

    /// Whether `stores` are a large map of short windows. Finding the taps would be most of its work,
    /// unless their distances are baked into the kernel.
    pub fn repays_its_own_kernel(&self, stores: &[Store], target: Target) -> bool {
        let reductions = space::reductions(stores);
        let taps =
            |expr: &Expr| Some(Axis::volume(&expr.as_reduce().filter(|it| it.is_short())?.axes));
        let taps: Option<Vec<i64>> = reductions.iter().map(taps).collect();
        taps.is_some_and(|taps| taps.into_iter().max() >= Some(MIN_ANCHORED_TAPS))
            && !Axis::any_open(&self.axes)
            && self.has_items_for(8, target)
    }

    /// Whether work-items that make this many `results` each would still fill the device.
    pub fn has_items_for(&self, results: i64, target: Target) -> bool {
        Axis::volume(&self.axes) / results >= 1024 * target.device.compute_units as i64
    }
}
