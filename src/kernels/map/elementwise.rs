//! A work-item for each vector of results. See `map.cl`.

use std::collections::HashSet;

use super::problem::Map;
use super::walk::Walk;
use super::{strip, window};
use crate::codegen::{Axis, Element, Expr, Launch, Rewrite, Store};
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates};
use crate::kernels::space::{self, Vectors, ceil_div};

/// What memory moves for an element whose neighbours go to other work-groups.
const SECTOR_BYTES: f64 = 32.0;
/// In multiply-adds: a term of a reduction, with its loads.
const TERM_COST: f64 = 8.0;

struct Elementwise<'p>(&'p Map);

pub fn offer<'p>(map: &'p Map, candidates: &mut Candidates<'p>) -> Result<()> {
    let device = candidates.target().device;
    let volume = |axes: &[Axis]| Axis::volume(axes) as f64;
    let terms =
        |expr: &Expr| expr.as_reduce().map_or(0.0, |it| volume(expr.axes()) * volume(&it.axes));
    let terms: f64 = space::reductions(&map.stores).iter().map(terms).sum();
    let scattered = map.crossing.as_ref().map_or(0.0, |it| SECTOR_BYTES * volume(it.load.axes()));
    let moving = device.streaming_cycles(&map.stores) + device.memory_cycles(scattered);
    let cycles = moving.max(device.arithmetic_cycles(TERM_COST * terms));
    candidates.offer(&candidates.planner(), cycles, Elementwise(map));
    Ok(())
}

/// The words of a work-item's results, and of its loads if all are in flight together.
fn values(stores: &[Store], vector: Axis) -> i64 {
    let reductions = space::reductions(stores);
    let short = reductions.iter().filter_map(Expr::as_reduce).filter(|it| it.is_short());
    let taps = Vec::from_iter(short.flat_map(|it| &it.axes));
    let words = |load: &Element| {
        let axes = load.axes();
        let width = if axes.contains(&vector) { vector.extent } else { 1 };
        let count: i64 = axes.iter().filter(|it| taps.contains(it)).map(|it| it.extent).product();
        count * ceil_div(width * load.data_type.bits(), 32)
    };
    let loads: HashSet<_> = space::loads(&space::value_nodes(stores)).into_iter().collect();
    loads.iter().map(words).sum::<i64>() + vector.extent * stores.len() as i64
}

impl Candidate for Elementwise<'_> {
    fn name(&self) -> String {
        "map".into()
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (target, stores) = (planner.target, &self.0.stores);
        let (walk, is_anchored) = if target.tier == Tier::General {
            (Walk::plain(stores.clone()), false)
        } else {
            let walk = Walk::in_vectors(stores.clone(), target);
            let is_anchored = target.device.is_gpu && walk.repays_its_own_kernel(stores, target);
            (strip::stripped(&walk, target).unwrap_or(walk), is_anchored)
        };
        let vectors = Vectors::new(&walk.axes, walk.width, 1);
        let mut walked = vectors.walk(Rewrite::default(), &walk.axes).stores(&walk.stores);
        if is_anchored {
            walked = window::sharing_loads(&window::unrolled(&walked, None).unwrap_or(walked));
        }

        let mut source = planner.source();
        source.values = values(&walked, vectors.within);
        source.number("vectors", vectors.count());
        let function = source.function("void store_vector").axes(&[("vector", vectors.index)]);
        function.vector(vectors.within).body(|formula| {
            if is_anchored {
                space::elements(&walked).iter().for_each(|element| formula.anchor(element));
            }
            if walk.is_sliding {
                formula.fetch_neighbours(&space::value_nodes(&walked));
            }
            formula.store(&walked);
        });
        // Strips take many registers, which smaller groups share out with less left over.
        let group_size =
            planner.group_size(if walk.stores.len() > stores.len() { 128 } else { 256 });
        let groups = ceil_div(vectors.count(), group_size);
        planner.launch(
            source,
            Launch { entry: "map", text: include_str!("map.cl"), groups, group_size },
        )
    }
}
