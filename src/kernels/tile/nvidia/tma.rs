//! Describes tensors to TMA, which moves boxes of up to five dims.

use super::slices::{self, QUAD, SLICE, Slices};
use super::wgmma::BLOCK;
use crate::codegen::{Atom, Axis, Bound, Element, Index, Rewrite, Source};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::space::ceil_div;
use crate::kernels::{Planner, Segments};

const MAP_RANK: usize = 5;
/// Coordinates are signed, and have 32 bits.
const MAX_EXTENT: i64 = i32::MAX as i64;
const MAX_BOX_EXTENT: i64 = 256;
const MAX_BOX_STEP: i64 = 8;
/// Along an axis up to this long, a window's border is a large share of what is loaded. TMA
/// takes several times as long over a row of zeros as over a row of data.
const SHORT_AXIS: i64 = 16;
/// The extent of a dim that is clipped to a segment, and a stride of which that many steps wrap
/// round the 64 bits of an address.
const CLIPPED_EXTENT: i64 = 1 << 29;
const WRAPPING_BYTES: i64 = 1 << 35;

/// Gives a kernel `tma.cl`, its barriers, and scratch for `maps` tensor maps per work-group.
pub fn declare(planner: &mut Planner, source: &mut Source, groups: i64, maps: i64) -> Result<()> {
    source.include(include_str!("mbarrier.cl"));
    source.include(include_str!("tma.cl"));
    source.define("MAP_COUNT", maps);
    source.pointer("tensor_maps", planner.scratch(DataType::U8, &[groups, maps, 128])?.slot);
    Ok(())
}

/// Some axes, cut into equal boxes.
#[derive(Clone)]
pub struct Blocks {
    pub axes: Vec<Axis>,
    pub sizes: Vec<i64>,
}

impl Blocks {
    /// Boxes of `size` along the last axis.
    pub fn along_last(axes: &[Axis], size: i64) -> Self {
        let mut sizes = vec![1; axes.len()];
        sizes[axes.len() - 1] = size;
        Self { axes: axes.to_vec(), sizes }
    }

    /// The same boxes from [`Blocks::along_last`], in another order.
    pub fn last_axis_slowest(mut self) -> Self {
        self.axes.rotate_right(1);
        self.sizes.rotate_right(1);
        self
    }

    /// The boxes of at most `volume` that cover `axes` with the fewest, among those that `allows`
    /// takes axis by axis and `accepts` as a whole. Longer inner sides come first, unless they
    /// would leave many boxes partly outside one of `loads`.
    pub fn fewest(
        axes: &[Axis],
        volume: i64,
        loads: &[&Element],
        allows: &impl Fn(Axis, i64) -> bool,
        accepts: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        let mut shapes = vec![Vec::new()];
        for &axis in axes.iter().rev() {
            let extend = |inner: Vec<i64>| {
                let sizes = (1..=volume / inner.iter().product::<i64>()).rev();
                let sizes = sizes.filter(move |&size| size == 1 || allows(axis, size));
                sizes.map(move |size| [&[size][..], &inner].concat())
            };
            shapes = shapes.into_iter().flat_map(extend).collect();
        }
        let all = shapes.into_iter().map(|sizes| Self { axes: axes.to_vec(), sizes });
        let straddles = |(axis, _): (Axis, i64)| {
            axis.extent <= SHORT_AXIS && loads.iter().any(|load| load.is_checked_along(axis))
        };
        all.filter(accepts).min_by_key(|blocks| (blocks.count(), blocks.spanned().any(straddles)))
    }

    fn counts(&self) -> impl Iterator<Item = i64> {
        self.axes.iter().zip(&self.sizes).map(|(axis, &size)| ceil_div(axis.extent, size))
    }

    pub fn count(&self) -> i64 {
        self.counts().product()
    }

    pub fn volume(&self) -> i64 {
        self.sizes.iter().product()
    }

    /// The axes that a box spans, innermost first, with its size along each.
    pub fn spanned(&self) -> impl Iterator<Item = (Axis, i64)> {
        self.axes.iter().copied().zip(self.sizes.iter().copied()).rev().filter(|pair| pair.1 > 1)
    }

    /// Puts the axes at point `within` of box number `block`.
    pub fn walk(&self, mut rewrite: Rewrite, block: Axis, within: impl Into<Index>) -> Rewrite {
        let within = within.into();
        let places = Index::kept(block)
            .unravel(&Vec::from_iter(self.counts()))
            .into_iter()
            .zip(within.unravel(&self.sizes));
        for ((&axis, &size), (block, within)) in self.axes.iter().zip(&self.sizes).zip(places) {
            rewrite = rewrite.walk(&[axis], block * size + within);
        }
        rewrite.guard(&self.axes, Bound::new(within, self.volume()))
    }
}

/// Whether a box can span `size` along `axis` of `element`.
pub fn can_span(element: &Element, axis: Axis, size: i64) -> bool {
    let mut steps =
        element.checks().map(|bound| bound.index.factor(axis)).filter(|&step| step != 0);
    element.offset.factor(axis) > 0
        && steps.all(|step| (1..=MAX_BOX_STEP).contains(&step) && size * step <= MAX_BOX_EXTENT)
}

#[derive(Clone)]
struct Dim {
    index: Index,
    extent: i64,
    stride: i64,
    /// The box takes `size` elements, `step` apart.
    size: i64,
    step: i64,
    /// Whether a window can reach past its ends.
    has_border: bool,
}

/// A tensor as TMA sees it.
#[derive(Clone)]
pub struct TensorMap {
    element: Element,
    start: i64,
    dims: Vec<Dim>,
    /// Whether the last dim steps backwards. See [`TensorMap::in_segment`].
    steps_back: bool,
    pub slices: Option<Slices>,
}

impl TensorMap {
    /// The map whose box spans `spanned`, the first of which is contiguous. Past the ends of
    /// `zeroed`, the box must read zeros. It reaches as far as all of `shared_tap`'s windows do.
    pub fn new(
        element: &Element,
        spanned: &[(Axis, i64)],
        zeroed: &[Axis],
        shared_tap: Option<Axis>,
    ) -> Option<Self> {
        if slices::has_slices(element) {
            return Self::sliced(element, spanned, zeroed, shared_tap);
        }
        Self::plain(element, spanned, zeroed, shared_tap)
    }

    fn sliced(
        element: &Element,
        spanned: &[(Axis, i64)],
        zeroed: &[Axis],
        shared_tap: Option<Axis>,
    ) -> Option<Self> {
        let (&(axis, size), rows) = spanned.split_first()?;
        // Each slice must start where the swizzle does.
        let positions = Some(rows.iter().map(|row| row.1).product()).filter(|it| it % 8 == 0)?;
        let (sliced, [slice, within]) = slices::in_slices(element, axis)?;
        let spanned = [&[(within, SLICE)], rows, &[(slice, size / SLICE)]].concat();
        let mut map = Self::plain(&sliced, &spanned, zeroed, shared_tap)?;
        let origin = Rewrite::default().walk(&[within], 0);
        let mut origin = origin.walk(&[slice], Index::from(axis) / SLICE);
        map.dims.iter_mut().for_each(|dim| dim.index = origin.index(&dim.index));

        let line = map.dims[1].clone();
        let is_alone = line.index == rows[0].0.into() && line.extent % QUAD == 0;
        let has_quads = positions == BLOCK
            && shared_tap.is_none()
            && slices::has_quads(element, rows[0])
            && (line.size == QUAD || is_alone);
        let quad = Dim { size: QUAD * SLICE, stride: 1, ..line.clone() };
        if has_quads && line.size == QUAD {
            map.dims.remove(0);
            map.dims[0] = Dim { index: line.index * SLICE, extent: line.extent * SLICE, ..quad };
        } else if has_quads {
            let [extent, size] = [line.extent, line.size].map(|it| it / QUAD);
            map.dims[0] = Dim { index: 0.into(), extent: quad.size, ..quad };
            map.dims[1] =
                Dim { index: line.index / QUAD, extent, size, stride: QUAD * SLICE, ..line };
        }
        let fits = map.dims[0].extent <= MAX_EXTENT;
        fits.then_some(Self { slices: Some(Slices { positions, has_quads }), ..map })
    }

    fn plain(
        element: &Element,
        spanned: &[(Axis, i64)],
        zeroed: &[Axis],
        shared_tap: Option<Axis>,
    ) -> Option<Self> {
        let is_shared = |index: &Index| shared_tap.is_some_and(|tap| index.mentions(tap));
        // A window that needs no test is cheapest as two dims, while there are dims to spare.
        Self::with_windows(element, spanned, is_shared).or_else(|| {
            let is_window = |index: &Index| {
                index.terms().len() > 1
                    && index.terms().iter().all(|term| matches!(term.0, Atom::Axis(_)))
                    && !zeroed.iter().any(|&axis| index.mentions(axis))
            };
            Self::with_windows(element, spanned, is_window)
        })
    }

    /// Keeps as dims the tensor's dims that need a test or that `keeps` takes. Every other axis
    /// becomes a dim of its own.
    fn with_windows(
        element: &Element,
        spanned: &[(Axis, i64)],
        keeps: impl Fn(&Index) -> bool,
    ) -> Option<Self> {
        let dim = |index, extent, stride| Dim {
            index,
            extent,
            stride,
            size: 1,
            step: 1,
            has_border: false,
        };
        let (mut dims, mut rest) = (Vec::new(), element.offset.clone());
        for (number, bound) in element.bounds.iter().enumerate() {
            if !bound.always_holds() || keeps(&bound.index) {
                let stride = *element.tensor.blocking.strides.get(number)?;
                rest = rest - bound.index.clone() * stride;
                let has_border = !bound.always_holds();
                dims.push(Dim { has_border, ..dim(bound.index.clone(), bound.extent, stride) });
            }
        }
        let mut start = rest.constant();
        for (atom, factor) in rest.terms() {
            let &Atom::Axis(axis) = atom else { return None };
            let last = if *factor < 0 { axis.extent - 1 } else { 0 };
            start += factor * last;
            dims.push(dim(axis * factor.signum() + last, axis.extent, factor.abs()));
        }
        let mut boxed = Vec::new();
        for &(axis, size) in spanned {
            let dim = dims.remove(dims.iter().position(|dim| dim.index.mentions(axis))?);
            let step = dim.index.step(axis)?;
            let is_alone = !dims.iter().chain(&boxed).any(|other| other.index.mentions(axis));
            (is_alone && (1..=MAX_BOX_STEP).contains(&step) && size * step <= MAX_BOX_EXTENT)
                .then_some(())?;
            boxed.push(Dim { size, step, ..dim });
        }
        boxed.extend(joined(dims));
        let granule = 128 / element.data_type.bits();
        let is_legal = |dim: &Dim| dim.stride > 0 && dim.stride % granule == 0;
        let fits = boxed.len() <= MAP_RANK
            && boxed.iter().all(|dim| dim.extent <= MAX_EXTENT)
            && boxed[0].stride == 1
            && boxed[1..].iter().all(is_legal);
        (fits && start % granule == 0).then(|| Self {
            element: element.clone(),
            start,
            dims: boxed,
            steps_back: false,
            slices: None,
        })
    }

    /// The same map, for the segment that a kernel has entered. It `clips` boxes at the segment's
    /// end, or else only at the tensor's.
    ///
    /// TMA knows one end for each dim. So to clip, each segment is placed to end where its dim does,
    /// and a further dim of the same stride moves that place on by the segment's true end. A last
    /// one takes the dim's extent off again. The map's address cannot: TMA touches that for rows
    /// outside the tensor, and faults unless it is mapped.
    pub fn in_segment(mut self, segments: Option<Segments>, clips: bool) -> Option<Self> {
        let Some(Segments { along, begin, length, total, .. }) = segments else {
            return Some(self);
        };
        let Some(number) = self.dims.iter().position(|dim| dim.index.mentions(along)) else {
            return Some(self);
        };
        // A box must start on 16 bytes.
        (number > 0 && total < CLIPPED_EXTENT).then_some(())?;
        let dim = &mut self.dims[number];
        dim.has_border = false;
        if !clips {
            dim.index = begin + along;
            return Some(self);
        }
        (dim.index, dim.extent) = (along + CLIPPED_EXTENT - length, CLIPPED_EXTENT);
        let end = Dim { index: begin + length, extent: total + 1, size: 1, ..dim.clone() };
        let back = Dim { index: CLIPPED_EXTENT.into(), extent: CLIPPED_EXTENT + 1, ..end.clone() };
        let wraps = back.stride * self.element.data_type.bits() / 8 < WRAPPING_BYTES;
        self.dims.extend([end, back]);
        (wraps && self.dims.len() <= MAP_RANK).then_some(Self { steps_back: true, ..self })
    }

    /// Defines `describe_tensor`, `tensor_rank` and `box_at` for `map`. `origin` puts the tensor's
    /// axes at the start of the box that the `counters` name.
    pub fn define(
        &self,
        source: &mut Source,
        map: &str,
        is_operand: bool,
        counters: &[(&str, Axis)],
        origin: &mut Rewrite,
    ) {
        let (bits, rank) = (self.element.data_type.bits(), self.dims.len());
        // TMA knows two 4-bit elements as one byte.
        let packed = |dim: usize| if dim == 0 && bits == 4 { 2 } else { 1 };
        // The codes of u8, u16, u32 and tf32: only the last changes what it copies, by rounding.
        let type_code = if bits == 32 && is_operand { 11 } else { (bits.max(8) / 8).ilog2() };
        // Rows of 16 bytes are plain, and longer ones are swizzled over their whole length.
        let swizzle_code = (self.dims[0].size * bits / 128).ilog2();
        let head = "uint tensor_rank(const uint map)".into();
        source.add_function(head, Some(format!("map == {map}")), format!("return {rank};"));
        let function = source.function("void describe_tensor").case("map", map);
        function.parameters("local_t description").body(|formula| {
            let first =
                formula.address(&Element { offset: self.start.into(), ..self.element.clone() });
            formula.line(format!(
                "describe_elements(description, {first}, {type_code}, {swizzle_code}, {rank});"
            ));
            for (number, dim) in self.dims.iter().enumerate() {
                let [extent, span] =
                    [dim.extent, dim.size * dim.step].map(|it| ceil_div(it, packed(number)));
                let values = [extent, span, dim.step, dim.stride * bits / 128];
                let values = (0..)
                    .zip(values)
                    .map(|(field, value)| formula.number((map, number, field), value));
                let mut values = Vec::from_iter(values);
                if self.steps_back && number == rank - 1 {
                    values[3] = format!("{}ul - {}", WRAPPING_BYTES / 16, values[3]);
                }
                formula
                    .line(format!("describe_dim(description, {number}, {});", values.join(", ")));
            }
        });
        source.function("Box box_at").case("map", map).axes(counters).body(|formula| {
            let at = self.dims.iter().enumerate();
            let at = at.map(|(i, dim)| formula.index(&(origin.index(&dim.index) / packed(i))));
            let at = Vec::from_iter(at).join(", ");
            let volume: i64 = self.dims.iter().map(|dim| dim.size).product();
            let bytes = formula.number((map, "bytes"), volume * bits / 8);
            let overlaps = self.overlaps(origin);
            let has_border = !overlaps.iter().all(Bound::always_holds);
            let holds_data = formula.condition(&overlaps);
            formula.line(format!(
                "const Box found = {{{{{at}}}, {bytes}, {has_border}, {holds_data}}};"
            ));
            formula.line("return found;".into());
        });
    }

    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// Whether boxes take every element that they span in whole rows, and meet no window's border.
    pub fn has_plain_boxes(&self) -> bool {
        self.dims.iter().all(|dim| dim.step == 1) && !self.has_border() && self.slices.is_none()
    }

    pub fn has_quads(&self) -> bool {
        self.slices.is_some_and(|it| it.has_quads)
    }

    /// Whether each of its rows is one slice.
    pub fn has_short_rows(&self) -> bool {
        self.slices.is_some_and(|it| !it.has_quads)
    }

    pub fn has_border(&self) -> bool {
        self.dims.iter().any(|dim| dim.has_border)
    }

    /// What holds where a box has more than the zeros of a window's border.
    fn overlaps(&self, origin: &mut Rewrite) -> Vec<Bound> {
        let overlap = |dim: &Dim| {
            let span = (dim.size - 1) * dim.step;
            Bound::new(origin.index(&dim.index) + span, dim.extent + span)
        };
        self.dims.iter().filter(|dim| dim.has_border).map(overlap).collect()
    }
}

/// `dims`, which a box does not span, with those that continue one another as one.
fn joined(mut dims: Vec<Dim>) -> Vec<Dim> {
    let is_inside = |dim: &Dim| Bound::new(&dim.index, dim.extent).always_holds();
    dims.sort_by_key(|dim| dim.stride);
    dims.dedup_by(|outer, inner| {
        let continues =
            outer.stride == inner.stride * inner.extent && is_inside(outer) && is_inside(inner);
        if continues {
            inner.index = outer.index.clone() * inner.extent + &inner.index;
            inner.extent *= outer.extent;
        }
        continues
    });
    dims
}
