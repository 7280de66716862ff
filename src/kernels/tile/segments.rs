//! The parts into which a grouped GEMM's offsets divide one of its axes. See `segments.cl`.

use crate::codegen::{Axis, Bound, Expr, Index, Launch, Rewrite, Source, View};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::ceil_div;
use crate::plan::Slot;

/// The work-items that make a list.
const LISTERS: i64 = 64;

/// Expressions run over both axes, but only the points where `along` is in the segment of `group`
/// count. So tensors are indexed as if each group had all of `along`.
#[derive(Clone, Copy)]
pub struct Segments {
    pub group: Axis,
    pub along: Axis,
    /// No segment goes past this.
    pub total: i64,
    /// An s32 for each group, which only the device reads.
    pub ends: Slot,
    /// Of the segment that a kernel has entered.
    pub(in crate::kernels) begin: Axis,
    pub(in crate::kernels) length: Axis,
}

impl Segments {
    pub fn new(group: Axis, along: Axis, total: i64, ends: Slot) -> Self {
        let [begin, length] = [total + 1; 2].map(Axis::new);
        Self { group, along, total, ends, begin, length }
    }

    /// Whether both divide as many rows in the same way.
    pub fn are_like(&self, other: &Self) -> bool {
        (self.ends, self.total, self.group.extent) == (other.ends, other.total, other.group.extent)
    }

    /// The most groups that are not empty.
    pub fn busy_groups(&self) -> i64 {
        self.group.extent.min(self.total)
    }

    /// The most tiles of `size` that the segments can have in all.
    pub fn max_tiles(&self, size: i64) -> i64 {
        (self.total - self.busy_groups()) / size + self.busy_groups()
    }

    /// The mean length that costs assume. A model meets every total, and must not compile a kernel
    /// for each: so the nearest power of two stands for it.
    pub fn likely_length(&self) -> f64 {
        (self.total as f64).log2().round().exp2() / self.group.extent as f64
    }

    /// The share of groups that are not empty, where rows choose their groups at random.
    pub fn likely_busy_share(&self) -> f64 {
        1.0 - (-self.likely_length()).exp()
    }

    /// The tiles of `size` that all segments then have.
    pub fn likely_tiles(&self, size: i64) -> f64 {
        // Real loads vary by a third or so, beyond chance.
        let mean = self.likely_length();
        let spread = (mean + mean * mean / 9.0).sqrt();
        let chance_of_passing =
            |tiles: i64| 1.0 / (1.0 + (1.7 * ((tiles * size) as f64 - mean) / spread).exp());
        let each = match mean / size as f64 {
            tiles @ 4.0.. => tiles + 0.5,
            _ => self.likely_busy_share() * (1.0 + (1..12).map(chance_of_passing).sum::<f64>()),
        };
        each * self.group.extent as f64
    }

    /// Has `along` count from the begin of the entered segment. What is past its end is outside.
    pub fn entering(&self) -> Rewrite {
        let &Self { along, begin, length, total, .. } = self;
        let left = Bound::new(length - along - 1, total);
        Rewrite::default().walk(&[along], begin + along).guard(&[along], left)
    }

    /// Scratch for `count` lists, with an entry for each tile of `size`, or else for each segment.
    pub fn lists(&self, planner: &mut Planner, size: Option<i64>, count: i64) -> Result<View> {
        let entries = size.map_or(self.group.extent, |size| self.max_tiles(size));
        planner.scratch(DataType::S32, &[count, entries + 1, 4])
    }

    /// Gives a kernel `segments.cl`, for `lists` of tiles of `size`, or else of whole segments.
    pub fn declare(&self, source: &mut Source, lists: &View, size: i64, lists_tiles: bool) {
        let listers = LISTERS.min(1 << source.target.device.max_group_size.ilog2());
        source.include(include_str!("segments.cl"));
        source.pointer("segment_ends", self.ends);
        source.pointer("segment_lists", lists.slot);
        source.constants([("LISTS_TILES", lists_tiles.into()), ("LISTERS", listers)]);
        source.divisor("segment_tile", size);
        source.reach(self.total + size);
        for (name, value) in [
            ("segment_count", self.group.extent),
            ("segments_total", self.total),
            ("list_entries", lists.dims[1] - 1),
            ("list_pitch", if lists.dims[0] > 1 { lists.dims[1] } else { 0 }),
            ("list_run", ceil_div(self.group.extent, listers)),
        ] {
            source.number(name, value);
        }
    }

    /// Makes one list, in a launch of its own.
    pub fn list(&self, planner: &mut Planner, size: Option<i64>) -> Result<View> {
        let (list, mut source) = (self.lists(planner, size, 1)?, planner.source());
        self.declare(&mut source, &list, size.unwrap_or(1), size.is_some());
        let (text, group_size) = (include_str!("segments_launch.cl"), planner.group_size(LISTERS));
        planner.launch(source, Launch { entry: "segments", text, groups: 1, group_size })?;
        Ok(list)
    }

    /// The group, the begin and the length that `list` has at `entry`.
    pub fn entry(list: &View, entry: Axis) -> [Expr; 3] {
        [0, 1, 2].map(|field| list.at([0.into(), Index::from(entry), field.into()]).load())
    }
}
