//! The parts into which a grouped GEMM's offsets divide one of its axes. See `segments.cl`.

use crate::codegen::{Axis, Bound, Expr, Index, Launch, Rewrite, View};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::ceil_div;
use crate::plan::Slot;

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
}

/// The segment that a kernel is working in.
#[derive(Clone, Copy)]
pub struct Segment {
    pub begin: Axis,
    pub length: Axis,
}

impl Segments {
    /// The most groups that are not empty.
    pub fn busy_groups(&self) -> i64 {
        self.group.extent.min(self.total)
    }

    /// The most tiles of `size` that the segments can have in all.
    pub fn max_tiles(&self, size: i64) -> i64 {
        (self.total - self.busy_groups()) / size + self.busy_groups()
    }

    /// Their tiles where rows choose their groups at random, which costs assume.
    pub fn likely_tiles(&self, size: i64) -> f64 {
        let (groups, mean) =
            (self.group.extent as f64, self.total as f64 / self.group.extent as f64);
        let busy = groups * (1.0 - (-mean).exp());
        // A segment has a further tile wherever its length passes a multiple of `size`. Real loads
        // vary by a third or so.
        let spread = (mean + mean * mean / 9.0).sqrt();
        let passing =
            |tiles: i64| 1.0 / (1.0 + (1.7 * ((tiles * size) as f64 - mean) / spread).exp());
        match mean / size as f64 {
            tiles @ 4.0.. => groups * (tiles + 0.5),
            _ => busy * (1.0 + (1..12).map(passing).sum::<f64>()),
        }
    }

    /// Launches the kernel that lists them: once for each tile of `size`, or else once each. The list
    /// has a row of group, begin, length and the group's first row, and ends with an empty one.
    pub fn list(&self, planner: &mut Planner, size: Option<i64>) -> Result<View> {
        let (groups, group_size) = (self.group.extent, planner.group_size(128));
        let entries = size.map_or(groups, |size| self.max_tiles(size));
        let list = planner.scratch(DataType::S32, &[entries + 1, 4])?;
        let mut source = planner.source();
        source.pointer("segment_ends", self.ends);
        source.pointer("segment_list", list.slot);
        source.define("IS_DIVIDED", u8::from(size.is_some()));
        source.divisor("tile", size.unwrap_or(1));
        source.reach(self.total + size.unwrap_or(0));
        for (name, value) in [
            ("groups", groups),
            ("total", self.total),
            ("entries", entries),
            ("run", ceil_div(groups, group_size)),
        ] {
            source.number(name, value);
        }
        let text = include_str!("segments.cl");
        planner.launch(source, Launch { entry: "list_segments", text, groups: 1, group_size })?;
        Ok(list)
    }

    /// The group, the begin and the length in the row `entry` of a list.
    pub fn entry(list: &View, entry: Axis) -> [Expr; 3] {
        [0, 1, 2].map(|field| list.at([Index::from(entry), field.into()]).load())
    }

    /// Has `position` count from the begin of `segment`. What is past its end is outside.
    pub fn walk(&self, Segment { begin, length }: Segment, position: Axis) -> Rewrite {
        let left = Bound::new(length - position - 1, self.total);
        Rewrite::default().walk(&[self.along], begin + position).guard(&[self.along], left)
    }
}
