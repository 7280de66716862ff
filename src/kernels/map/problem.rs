//! A map's stores, and how its inputs lie beside them.

use crate::codegen::{Axis, Bound, Element, Expr, Rewrite, Store};
use crate::device::Tier;
use crate::kernels::space::{self, ceil_div};

/// Along a shorter side, neighbouring work-items share cache lines without any help.
const MIN_SIDE: i64 = 9;

pub struct Map {
    pub stores: Vec<Store>,
    pub crossing: Option<Crossing>,
}

/// An input of the output's size that is contiguous along `y`, while the output is along `x`.
pub struct Crossing {
    pub load: Expr,
    pub src: Element,
    pub x: Vec<Axis>,
    pub y: Vec<Axis>,
}

impl Map {
    pub fn new(stores: Vec<Store>, tier: Tier) -> Self {
        if tier == Tier::General {
            return Self { stores, crossing: None };
        }
        let stores = reading_padding(space::split_at_blocks(&stores));
        let dst = &stores[0].element;
        let axes = space::ordered(&dst.axes(), dst);
        let crossing = |load: &Expr| {
            let src = load.as_load().filter(|_| load.axes() == dst.axes())?;
            let src_axes = space::ordered(&axes, src);
            let x = &axes[axes.iter().position(|axis| Some(axis) == src_axes.last())? + 1..];
            let y = &src_axes[src_axes.iter().rposition(|axis| x.contains(axis))? + 1..];
            let is_square = Axis::volume(x).min(Axis::volume(y)) >= MIN_SIDE;
            is_square.then(|| Crossing {
                load: load.clone(),
                src: src.clone(),
                x: x.to_vec(),
                y: y.to_vec(),
            })
        };
        let crossing = space::value_nodes(&stores).iter().find_map(crossing);
        Self { stores, crossing }
    }
}

/// Lets loads read the padding of a last block, where the results are dropped anyway. Their vectors
/// are then never cut.
fn reading_padding(stores: Vec<Store>) -> Vec<Store> {
    let mut rewrite = Rewrite::default();
    for load in space::value_nodes(&stores) {
        let Some(element) = load.as_load().filter(|it| !it.is_gathered()) else { continue };
        let Some((dim, size)) = element.tensor.contiguous_run() else { continue };
        let (own, rank) = (&element.bounds[dim], element.tensor.dims.len());
        let is_tail = |guard: &Bound| {
            let (first, last) = guard.index.range();
            let is_dropped = |store: &Store| store.element.checks().any(|it| it == guard);
            guard == own
                && first >= 0
                && last < ceil_div(own.extent, size) * size
                && stores.iter().all(is_dropped)
        };
        if let Some(guard) =
            element.bounds[rank..].iter().position(is_tail).filter(|_| own.always_holds())
        {
            let mut whole = element.clone();
            whole.bounds.remove(rank + guard);
            rewrite = rewrite.replace(&load, whole.load());
        }
    }
    rewrite.stores(&stores)
}
