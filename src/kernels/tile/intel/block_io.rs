//! Finds the operands that `block_io.cl` can read, and tells it where they are.

use crate::codegen::{Axis, Element, Rewrite, Source};
use crate::kernels::tile::copy::Line;

// The limits of `cl_intel_subgroup_2d_block_io`, in bytes and in rows.
const MIN_WIDTH: i64 = 64;
const MAX_EXTENT: i64 = 1 << 24;

/// A matrix whose rows lie evenly apart. Its width and pitch are in bytes.
pub struct Region {
    first: Element,
    width: i64,
    height: i64,
    pitch: i64,
}

impl Region {
    /// That of `element`, whose rows lie along the second line, if block reads take it.
    pub fn of(element: &Element, [outer, inner]: [Line; 2]) -> Option<Self> {
        let bytes = element.data_type.bits() / 8;
        let (width, height) = (Axis::volume(inner.axes) * bytes, Axis::volume(outer.axes));
        let pitch = step(element, outer)? * bytes;
        let fits = step(element, inner)? == 1
            && (MIN_WIDTH..=pitch).contains(&width)
            && width % 4 == 0
            && pitch % 16 == 0
            && pitch.max(height) <= MAX_EXTENT;
        // Zeros come only past a region's edges, so there can be no padding or segment within it.
        (fits && element.checks().next().is_none()).then(|| {
            let first = Rewrite::default().walk(outer.axes, 0).walk(inner.axes, 0).element(element);
            Self { first, width, height, pitch }
        })
    }

    /// Defines `operand_region` for `operand`.
    pub fn define(&self, source: &mut Source, operand: &str, (batch_axes, batch): (&[Axis], Axis)) {
        source.include(include_str!("block_io.cl"));
        let first = Rewrite::default().walk(batch_axes, batch).element(&self.first);
        let function = source.function("Region operand_region").case("operand", operand);
        function.axes(&[("batch", batch)]).body(|formula| {
            let base = formula.address(&first);
            let sizes = [("width", self.width), ("height", self.height), ("pitch", self.pitch)];
            let sizes = sizes.map(|(name, size)| formula.number((operand, name), size)).join(", ");
            formula.line(format!("const Region found = {{{base}, {sizes}}};"));
            formula.line("return found;".into());
        });
    }
}

/// The elements from each place of `line` to the next, if that is the same all along it.
fn step(element: &Element, line: Line) -> Option<i64> {
    let step = |axis: Axis| element.offset.step(axis);
    let are_nested = |pair: &[Axis]| {
        step(pair[0]).zip(step(pair[1])).is_some_and(|(far, near)| far == near * pair[1].extent)
    };
    let is_even = line.axes.windows(2).all(are_nested);
    let is_padded = line.axes.len() > 1 && line.length() != Axis::volume(line.axes);
    step(*line.axes.last()?).filter(|_| is_even && !is_padded)
}
