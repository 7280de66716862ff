//! The lists from which tiles learn their segments. See `segments.cl`.

use super::segments::Segments;
use crate::codegen::{Axis, Expr, Index, Launch, Source, View};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::ceil_div;

/// The work-items that make a list.
const LISTERS: i64 = 64;

impl Segments {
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
