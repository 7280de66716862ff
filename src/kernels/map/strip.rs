//! Has a work-item make several results along one axis. They share what they have in common, such
//! as a channel's scale or the overlap of their windows, and their loads are in flight together.

use std::collections::HashSet;

use super::walk::Walk;
use super::window;
use crate::codegen::{Axis, Element, Rewrite, Store};
use crate::device::Target;
use crate::kernels::space::{self, ceil_div};

/// The most loads of a strip: more would not fit in registers, and be slow to compile.
const MAX_LOADS: i64 = 56;
const MAX_SCALAR_LOADS: i64 = 96;
const MAX_WORDS: i64 = 152;

struct Strip {
    axis: Axis,
    /// Counts the strips along `axis`.
    outer: Axis,
    /// Stands for `axis` in loads that go on to the end of the last strip.
    longer: Axis,
    length: i64,
}

/// `walk` in strips along the axis that saves the most loads, if there is a gain.
pub fn stripped(walk: &Walk, target: Target) -> Option<Walk> {
    let (Walk { axes, width, is_sliding, .. }, lead) = (walk, &walk.stores[0].element);
    let is_narrow = width * lead.data_type.bits() < 64;
    let usual = if is_narrow { 8 } else { 4 };
    let pays =
        if Axis::any_open(axes) { is_narrow } else { walk.has_items_for(width * usual, target) };
    if !pays {
        return None;
    }
    let has_windows = *is_sliding || !space::reductions(&walk.stores).is_empty();
    let stores = window::unrolled(&walk.stores, None)?;
    let loads = space::loads(&space::value_nodes(&stores));
    // The loads of sliding windows are single elements, several of which are fetched together.
    let words = loads.iter().map(|load| width * load.data_type.bits() / 32).max().unwrap_or(0);
    let max = match is_sliding {
        true => MAX_LOADS * (width / 2).min(3),
        false if *width == 1 && has_windows => MAX_SCALAR_LOADS,
        false => MAX_LOADS.min(MAX_WORDS / words.max(1)),
    };
    let max = target.device.scaled_to_registers(max);
    let is_long = |axis: &&Axis| axis.extent > 1 || axis.is_open;
    let costed = axes[..axes.len() - 1].iter().filter(is_long).filter_map(|&axis| {
        let strip = Strip::along(axis, usual, has_windows);
        let walked = strip.at(0).element(lead);
        let keeps_width = space::vector_width(&walked, &strip.axes(axes), *width, target) == *width;
        let stores = strip.reading_on(&stores, has_windows);
        let count = strip.loads(&space::loads(&space::value_nodes(&stores)));
        // A small saving is not worth the registers.
        let shares = 3 * count <= 2 * strip.length * loads.len() as i64;
        let cost = (count + 1) as f64 * strip.outer.extent as f64 / axis.extent as f64;
        (keeps_width && count <= max && (shares || is_narrow)).then_some((cost, strip, stores))
    });
    let (_, strip, stores) = costed.min_by(|a, b| a.0.total_cmp(&b.0))?;
    let stores = (0..strip.length).flat_map(|number| strip.at(number).stores(&stores)).collect();
    Some(Walk { stores, axes: strip.axes(axes), ..*walk })
}

impl Strip {
    /// Windows get a length that divides the axis if there is one, since they waste more on a short
    /// strip. Other strips keep one length, so that a new shape compiles nothing.
    fn along(axis: Axis, usual: i64, has_windows: bool) -> Self {
        let dividing = (2..=8).filter(|length| has_windows && axis.extent % length == 0);
        let nearest = dividing.min_by_key(|&length| 8 * length.max(usual) / length.min(usual));
        let length = nearest.unwrap_or(usual);
        // With a spare strip, every result has a guard, whatever the last strip holds.
        let count = ceil_div(axis.extent, length) + i64::from(axis.is_open);
        let (outer, longer) = (Axis::open_if(axis.is_open, count), Axis::new(count * length));
        Self { axis, outer, longer, length }
    }

    /// The guards of a short last strip would tell the loads that windows share apart.
    fn reading_on(&self, stores: &[Store], has_windows: bool) -> Vec<Store> {
        match has_windows && !self.axis.is_open && self.longer.extent > self.axis.extent {
            true => window::reading_on(stores, self.axis, self.longer),
            false => stores.to_vec(),
        }
    }

    fn at(&self, number: i64) -> Rewrite {
        let position = self.outer * self.length + number;
        Rewrite::default().walk(&[self.axis], &position).walk(&[self.longer], position)
    }

    fn axes(&self, axes: &[Axis]) -> Vec<Axis> {
        axes.iter().map(|&axis| if axis == self.axis { self.outer } else { axis }).collect()
    }

    /// About how many of `loads` a strip makes, going by what its second result adds to its first.
    fn loads(&self, loads: &[Element]) -> i64 {
        let mut distinct = HashSet::new();
        let [one, two] = [0, 1].map(|number| {
            let mut rewrite = self.at(number);
            distinct.extend(loads.iter().map(|load| rewrite.element(load)));
            distinct.len() as i64
        });
        one + (self.length - 1) * (two - one)
    }
}
