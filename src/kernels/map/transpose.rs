//! Maps whose largest input lies across their output.

use super::problem::{Crossing, Map};
use crate::codegen::{Axis, Element, Formula, Index, Launch, Rewrite, Source};
use crate::device::Target;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidate, Candidates, decline_unless};
use crate::kernels::space::{self, Vectors, ceil_div, next_power_of_two};
use crate::unsupported;

/// A tile is this square, or as large but narrower where a side is short.
const SIDE: i64 = 64;

/// The axes along which one of the two tensors is contiguous.
struct Side<'a> {
    axes: &'a [Axis],
    /// Of a tile.
    length: i64,
    width: i64,
    /// Whether vectors go on from the end of this side into the other.
    is_flat: bool,
}

struct Transpose<'p> {
    map: &'p Map,
    crossing: &'p Crossing,
    x: Side<'p>,
    y: Side<'p>,
    pitch: i64,
}

pub fn offer<'p>(map: &'p Map, candidates: &mut Candidates<'p>) -> Result<()> {
    let (target, dst) = (candidates.target(), &map.stores[0].element);
    let crossing =
        map.crossing.as_ref().ok_or_else(|| unsupported!("no input lies across the output"))?;
    let Crossing { load, src, x, y } = crossing;
    let [short_x, short_y] = [x, y].map(|axes| match Axis::any_open(axes) {
        true => SIDE,
        false => next_power_of_two(Axis::volume(axes)).min(SIDE),
    });
    let length_x = if short_x < SIDE { short_x } else { SIDE * SIDE / short_y };
    let side_x = Side::new(dst, x, length_x, Some(y), target);
    let length_y = SIDE * SIDE / length_x;
    let side_y = Side::new(src, y, length_y, (!side_x.is_flat).then_some(x), target);
    let pitch = (length_y + length_y / 32) | 1;
    let bytes =
        length_x * (pitch + 1) * load.kind().data_type(space::real_type(&map.stores)).bits() / 8;
    decline_unless!(bytes <= target.max_local_bytes(), "it needs {bytes} bytes of local memory");
    let transpose = Transpose { map, crossing, x: side_x, y: side_y, pitch };
    candidates.offer(&candidates.planner(), target.device.streaming_cycles(&map.stores), transpose);
    Ok(())
}

impl Candidate for Transpose<'_> {
    fn name(&self) -> String {
        "transpose".into()
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        let (
            Self { map: Map { stores, .. }, crossing: Crossing { load, .. }, x, y, .. },
            mut source,
        ) = (self, planner.source());
        let dst = &stores[0].element;
        let others = space::without(&space::ordered(&dst.axes(), dst), &[x.axes, y.axes].concat());
        y.define(&mut source, "Y", x, &others, |formula, rewrite| {
            let value = formula.value(&rewrite.expr(load));
            formula.each_element(format!("shared[e * pitch] = {value};"));
        });
        x.define(&mut source, "X", y, &others, |formula, rewrite| {
            formula.bind(&rewrite.expr(load), "shared[e * pitch]");
            formula.store(&rewrite.stores(stores));
        });
        source.typedef("value_t", load.kind().c_type());
        source.define("PITCH", self.pitch);
        source.number("short_side", Axis::volume(if x.is_flat { x.axes } else { y.axes }));
        let counts = [Axis::volume(&others), y.tiles(), x.tiles()];
        let group = Axis::new(counts.iter().product());
        source.function("Position tile_position").axes(&[("group", group)]).body(|formula| {
            let place = Vec::from_iter(
                Index::from(group).unravel(&counts).iter().map(|it| formula.index(it)),
            );
            formula.line(format!("const Position found = {{{}}}; return found;", place.join(", ")));
        });
        let (text, groups, group_size) =
            (include_str!("transpose.cl"), group.extent, planner.group_size(256));
        planner.launch(source, Launch { entry: "transpose", text, groups, group_size })
    }
}

impl<'a> Side<'a> {
    /// `beyond` are the other side's axes, if vectors may go on into them.
    fn new(
        element: &Element,
        axes: &'a [Axis],
        length: i64,
        beyond: Option<&[Axis]>,
        target: Target,
    ) -> Self {
        let max = space::full_width(element);
        let is_flat = beyond.is_some_and(|beyond| {
            let extent = Axis::volume(axes);
            extent < length
                && !Axis::any_open(axes)
                && extent % 2 == 1
                && space::vector_width(element, &[beyond, axes].concat(), max, target) == max
        });
        let width = if is_flat { max } else { space::store_width(element, axes, max, target) };
        Self { axes, length, width, is_flat }
    }

    fn tiles(&self) -> i64 {
        // A count of one would vanish from the source.
        ceil_div(Axis::volume(self.axes), self.length).max(1 + i64::from(Axis::any_open(self.axes)))
    }

    /// Defines this side's constants, and its case of `move_vector`.
    fn define(
        &self,
        source: &mut Source,
        side: &str,
        other: &Side,
        outer_axes: &[Axis],
        write: impl FnOnce(&mut Formula, &mut Rewrite),
    ) {
        source.define(&format!("SIDE_{side}"), self.length);
        source.define(&format!("WIDTH_{side}"), self.width);
        source.define(&format!("FLAT_{side}"), u8::from(self.is_flat));
        let both = [other.axes, self.axes].concat();
        let ((across_axes, across_length), (along_axes, along_length)) = match self.is_flat {
            true => ((&[][..], 1), (&both[..], other.length * Axis::volume(self.axes))),
            false => ((other.axes, other.length), (self.axes, self.length)),
        };
        let outer = Axis::new(Axis::volume(outer_axes));
        let across = Vectors::new(across_axes, 1, across_length);
        let along = Vectors::new(along_axes, self.width, along_length / self.width);
        let rewrite = across.walk(Rewrite::default().walk(outer_axes, outer), across_axes);
        let mut rewrite = along.walk(rewrite, along_axes);
        let place = [("outer", outer), ("across", across.index), ("along", along.index)];
        let function =
            source.function("void move_vector").case("side", format!("ALONG_{side}")).axes(&place);
        let function =
            function.parameters("__local value_t *shared, uint pitch").vector(along.within);
        function.body(|formula| write(formula, &mut rewrite));
    }
}
