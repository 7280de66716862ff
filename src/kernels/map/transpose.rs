//! Maps whose largest input lies across their output.

use crate::codegen::{Axis, Expr, Launch, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, Runs, next_power_of_two};

/// A tile is this square, or as large but narrower where a side is short.
const SIDE: i64 = 64;
/// Along a shorter side, neighbouring work-items share cache lines without any help.
const LEAST_SIDE: i64 = 16;

/// Makes `stores` and returns true, if they gain by passing an input through local memory.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<bool> {
    let (target, dst) = (planner.target, &stores[0].element);
    let axes = space::ordered(&dst.axes(), dst);
    let parts = Expr::parts(stores.iter().map(|store| &store.value));
    let crossing = |load: &Expr| {
        let src = load.as_load().filter(|_| load.axes() == dst.axes())?;
        let src_axes = space::ordered(&axes, src);
        let x = &axes[axes.iter().position(|axis| Some(axis) == src_axes.last())? + 1..];
        let y = &src_axes[src_axes.iter().rposition(|axis| x.contains(axis))? + 1..];
        let is_square = Axis::volume(x).min(Axis::volume(y)) >= LEAST_SIDE;
        is_square.then(|| (load.clone(), src.clone(), x.to_vec(), y.to_vec()))
    };
    let Some((load, src, x, y)) = parts.iter().find_map(crossing) else { return Ok(false) };
    let [short_x, short_y] = [&x, &y].map(|axes| next_power_of_two(Axis::volume(axes)).min(SIDE));
    let side_x = if short_x < SIDE { short_x } else { SIDE * SIDE / short_y };
    let side_y = SIDE * SIDE / side_x;
    let pitch = (side_y + side_y / 32) | 1;
    let tile_bytes =
        side_x * (pitch + 1) * load.kind().data_type(space::real_type(stores)).bits() / 8;
    if tile_bytes as usize > target.device.local_bytes {
        return Ok(false);
    }
    let others = space::without(&space::without(&axes, &x), &y);
    let outer = Axis::new(Axis::volume(&others));
    let most = |data_type: DataType| (128 / data_type.bits()).min(16);
    let lanes_x = space::lanes(dst, &x, most(dst.data_type), target);
    let lanes_y = space::lanes(&src, &y, most(src.data_type), target);
    let walk = |lanes_x: i64, lanes_y: i64| {
        let (xs, ys) =
            (Runs::new(&x, lanes_x, side_x / lanes_x), Runs::new(&y, lanes_y, side_y / lanes_y));
        let rewrite = ys.walk(xs.walk(Rewrite::default().walk(&others, outer), &x), &y);
        (xs, ys, rewrite)
    };

    let mut source = Source::new(target);
    let (xs, ys, mut rewrite) = walk(1, lanes_y);
    let place = [("outer", outer), ("x", xs.run), ("y", ys.run)];
    source.formula("LOAD", &place, &["shared"], Some(ys.lane), |formula| {
        let value = formula.value(&rewrite.expr(&load));
        formula.each_lane(format!("shared = {value};"));
    });
    let tiles_x = xs.run.extent / side_x;
    let (xs, ys, mut rewrite) = walk(lanes_x, 1);
    let place = [("outer", outer), ("x", xs.run), ("y", ys.run)];
    source.formula("STORE", &place, &["shared"], Some(xs.lane), |formula| {
        formula.bind(&rewrite.expr(&load), "shared");
        formula.store(&rewrite.stores(stores));
    });
    let tiles_y = ys.run.extent / side_y;
    source.define("value_t", load.kind().c_type());
    for (name, value) in [
        ("SIDE_X", side_x),
        ("SIDE_Y", side_y),
        ("PITCH", pitch),
        ("LANES_X", lanes_x),
        ("LANES_Y", lanes_y),
    ] {
        source.define(name, value);
    }
    source.number("TILES_X", tiles_x);
    source.number("TILES_Y", tiles_y);
    let (groups, group_size) = (outer.extent * tiles_x * tiles_y, planner.group_size(256));
    let text = include_str!("transpose.cl");
    planner.launch("transpose", source, Launch { entry: "transpose", text, groups, group_size })?;
    Ok(true)
}
