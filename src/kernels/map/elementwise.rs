//! A work-item for each vector of results. See `map.cl`.

use super::problem::Map;
use super::walk::Walk;
use super::{strip, window};
use crate::codegen::{Axis, Expr, Launch, Rewrite};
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
