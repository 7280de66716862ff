//! Maps whose largest input lies across their output.

use crate::codegen::{Axis, Element, Expr, Formula, Index, Launch, Rewrite, Source, Store};
use crate::device::Target;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, Runs, ceil_div, next_power_of_two};

/// A tile is this square, or as large but narrower where a side is short.
const SIDE: i64 = 64;
/// Along a shorter side, neighbouring work-items share cache lines without any help.
const LEAST_SIDE: i64 = 9;

/// The axes along which one of the two tensors is contiguous.
struct Side<'a> {
    axes: &'a [Axis],
    /// Of a tile.
    length: i64,
    lanes: i64,
    /// Whether runs go on from the end of this side into the other.
    is_flat: bool,
}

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
    let others = space::without(&space::without(&axes, &x), &y);
    let [short_x, short_y] = [&x, &y].map(|axes| match Axis::any_open(axes) {
        true => SIDE,
        false => next_power_of_two(Axis::volume(axes)).min(SIDE),
    });
    let length_x = if short_x < SIDE { short_x } else { SIDE * SIDE / short_y };
    let side_x = Side::new(dst, &x, length_x, Some(&y), target);
    let length_y = SIDE * SIDE / length_x;
    let side_y = Side::new(&src, &y, length_y, (!side_x.is_flat).then_some(&x), target);
    let pitch = (length_y + length_y / 32) | 1;
    let value_bits = load.kind().data_type(space::real_type(stores)).bits();
    if (length_x * (pitch + 1) * value_bits / 8) as usize > target.most_local_bytes() {
        return Ok(false);
    }

    let mut source = planner.source();
    side_y.define(&mut source, ["Y", "LOAD"], &side_x, &others, |formula, rewrite| {
        let value = formula.value(&rewrite.expr(&load));
        formula.each_lane(format!("shared = {value};"));
    });
    side_x.define(&mut source, ["X", "STORE"], &side_y, &others, |formula, rewrite| {
        formula.bind(&rewrite.expr(&load), "shared");
        formula.store(&rewrite.stores(stores));
    });
    source.define("value_t", load.kind().c_type());
    source.define("PITCH", pitch);
    source.number("SHORT", Axis::volume(if side_x.is_flat { &x } else { &y }));
    let counts = [Axis::volume(&others), side_y.tiles(), side_x.tiles()];
    let group = Axis::new(counts.iter().product());
    source.formula("LOCATE", &[("group", group)], &[], None, |formula| {
        let place = Index::from(group).unravel(&counts);
        for (name, index) in ["outer", "tile_y", "tile_x"].into_iter().zip(place) {
            let index = formula.index(&index);
            formula.line(format!("{name} = {index};"));
        }
    });
    let (groups, group_size) = (group.extent, planner.group_size(256));
    let text = include_str!("transpose.cl");
    planner.launch("transpose", source, Launch { entry: "transpose", text, groups, group_size })?;
    Ok(true)
}

impl<'a> Side<'a> {
    /// `beyond` are the other side's axes, if runs may go on into them.
    fn new(
        element: &Element,
        axes: &'a [Axis],
        length: i64,
        beyond: Option<&[Axis]>,
        target: Target,
    ) -> Self {
        let most = space::widest_lanes(element);
        let is_flat = beyond.is_some_and(|beyond| {
            let extent = Axis::volume(axes);
            extent < length
                && !Axis::any_open(axes)
                && extent % 2 == 1
                && space::lanes(element, &[beyond, axes].concat(), most, target) == most
        });
        let lanes = if is_flat { most } else { space::store_lanes(element, axes, most, target) };
        Self { axes, length, lanes, is_flat }
    }

    fn tiles(&self) -> i64 {
        // A count of one would vanish from the source.
        ceil_div(Axis::volume(self.axes), self.length).max(1 + i64::from(Axis::any_open(self.axes)))
    }

    /// Defines this side's constants, and the macro `body` for one run along it.
    fn define(
        &self,
        source: &mut Source,
        [side, body]: [&str; 2],
        other: &Side,
        outer_axes: &[Axis],
        write: impl FnOnce(&mut Formula, &mut Rewrite),
    ) {
        source.define(&format!("SIDE_{side}"), self.length);
        source.define(&format!("LANES_{side}"), self.lanes);
        source.define(&format!("FLAT_{side}"), u8::from(self.is_flat));
        let both = [other.axes, self.axes].concat();
        let ((across_axes, across_length), (along_axes, along_length)) = match self.is_flat {
            true => ((&[][..], 1), (&both[..], other.length * Axis::volume(self.axes))),
            false => ((other.axes, other.length), (self.axes, self.length)),
        };
        let outer = Axis::new(Axis::volume(outer_axes));
        let across = Runs::new(across_axes, 1, across_length);
        let along = Runs::new(along_axes, self.lanes, along_length / self.lanes);
        let rewrite = across.walk(Rewrite::default().walk(outer_axes, outer), across_axes);
        let mut rewrite = along.walk(rewrite, along_axes);
        let place = [("outer", outer), ("across", across.run), ("along", along.run)];
        source.formula(body, &place, &["shared"], Some(along.lane), |it| write(it, &mut rewrite));
    }
}
