//! Each result from the same point of its inputs, or from a few points around it.

mod strip;
mod transpose;
mod window;

use super::Planner;
use super::space::{self, Runs, ceil_div};
use crate::codegen::{Axis, Expr, Launch, Rewrite, Store, gcd};
use crate::device::{Target, Tier};
use crate::error::Result;

/// Stores, and how work-items go through them.
struct Walk {
    stores: Vec<Store>,
    /// In the order of the output's memory.
    axes: Vec<Axis>,
    lanes: i64,
    /// Whether windows slide along the lanes, and are written out for each.
    is_sliding: bool,
}

/// Makes `stores`, which all have the same axes.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<()> {
    let target = planner.target;
    let walk = if target.tier == Tier::General {
        Walk::plain(stores.to_vec())
    } else {
        let stores = space::split_at_blocks(stores);
        if transpose::plan(planner, &stores)? {
            return Ok(());
        }
        let walk = Walk::in_runs(stores, target);
        strip::stripped(&walk, target).unwrap_or(walk)
    };
    let runs = Runs::new(&walk.axes, walk.lanes, 1);
    let walked = runs.walk(Rewrite::default(), &walk.axes).stores(&walk.stores);

    let mut source = planner.source();
    source.number("RUNS", runs.count());
    source.formula("STORE", &[("run", runs.run)], &[], Some(runs.lane), |formula| {
        if walk.is_sliding {
            formula.fetch_neighbours(&Expr::parts(walked.iter().map(|store| &store.value)));
        }
        formula.store(&walked);
    });
    // Strips take many registers, which smaller groups share out with less left over.
    let group_size = planner.group_size(if walk.stores.len() > stores.len() { 128 } else { 256 });
    let groups = ceil_div(runs.count(), group_size);
    let launch = Launch { entry: "map", text: include_str!("map.cl"), groups, group_size };
    planner.launch("map", source, launch)
}

impl Walk {
    fn plain(stores: Vec<Store>) -> Self {
        let axes = space::ordered(&stores[0].element.axes(), &stores[0].element);
        Self { stores, axes, lanes: 1, is_sliding: false }
    }

    /// With as many lanes as the output moves as words, unless windows would be gathered for them.
    fn in_runs(stores: Vec<Store>, target: Target) -> Self {
        let most = space::most_lanes(&space::elements(&stores));
        let mut walk = Self::plain(stores);
        walk.lanes = space::store_lanes(&walk.stores[0].element, &walk.axes, most, target);
        let in_folds = space::loads(&Expr::parts(&space::folds(&walk.stores)));
        let Some(window) = space::largest(&in_folds) else { return walk };
        if Axis::any_open(&window.axes()) {
            return Self { lanes: 1, ..walk };
        }
        match space::lanes(window, &walk.axes, walk.lanes, target) {
            1 => walk.sliding(target).unwrap_or(Self { lanes: 1, ..walk }),
            lanes => Self { lanes, ..walk },
        }
    }

    fn sliding(&self, target: Target) -> Option<Self> {
        let (&inner, outer) = self.axes.split_last()?;
        let lanes = gcd(inner.extent, self.lanes.min(8));
        if lanes == 1 || !self.has_items_for(lanes, target) {
            return None;
        }
        let runs = Runs::new(&[inner], lanes, 1);
        let stores = runs.walk(Rewrite::default(), &[inner]).stores(&self.stores);
        let (stores, axes) =
            (window::unrolled(&stores, Some(runs.lane))?, [outer, &[runs.run, runs.lane]].concat());
        Some(Self { stores, axes, lanes, is_sliding: true })
    }

    /// Whether work-items that make this many `results` each would still fill the device.
    fn has_items_for(&self, results: i64, target: Target) -> bool {
        Axis::volume(&self.axes) / results >= 1024 * target.device.compute_units as i64
    }
}
