//! How work-items share the rows.

use super::Reduction;
use crate::codegen::Axis;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div, next_power_of_two};

/// What a member loads of each tensor before it uses any, where its steps are wide enough.
const HELD_BYTES: i64 = 64;
/// What neighbouring teams read together, where a row is not contiguous.
const ACROSS_BYTES: i64 = 256;
/// The most sums down the columns that a member has registers for.
const MOST_COLUMN_SUMS: i64 = 48;

#[derive(Clone, Copy)]
pub struct Teams {
    /// Whether lanes and neighbouring work-items run along a row, or across rows.
    pub along_row: bool,
    pub lanes: i64,
    pub size: i64,
    pub group_size: i64,
    pub groups: i64,
    /// Along a row, for each member.
    pub steps: i64,
    /// The steps of a chunk.
    pub held: i64,
}

impl Teams {
    pub fn new(reduction: &Reduction, planner: &Planner) -> Self {
        let (along_row, lanes) = reduction.lanes(planner);
        let (mut rows, mut steps) = (Axis::volume(&reduction.rows), Axis::volume(&reduction.terms));
        let contiguous = if along_row { &mut steps } else { &mut rows };
        *contiguous = ceil_div(*contiguous, lanes);

        let step_bytes = ceil_div(lanes * reduction.lead.data_type.bits(), 8);
        let most_held = (HELD_BYTES / step_bytes).clamp(2, 8);
        let (usual, units) = (planner.group_size(256), planner.target.device.compute_units as i64);
        let is_stored = !reduction.term_stores.is_empty();
        let largest = if along_row {
            // A larger group pays only where it saves reading the row again. The largest has
            // registers for one tensor's chunk.
            let most = if reduction.held().len() > 1 { 512 } else { 1024 };
            if is_stored { planner.group_size(most) } else { usual }
        } else {
            // With work for one wave only, short chains of loads matter more than whole lines.
            let is_brief = rows.saturating_mul(steps) <= 2 * usual * most_held * units;
            let bytes = if is_brief { 32 } else { ACROSS_BYTES };
            let dense = ceil_div(Axis::volume(reduction.dense(&reduction.rows)), lanes);
            let neighbours = next_power_of_two(dense.min(bytes / step_bytes).min(64));
            // Sharing a total costs more than a few steps, so teams are no larger than fills the device.
            let filling = if is_stored { usual } else { ceil_div(4 * usual * units, rows) };
            (usual / neighbours).clamp(1, next_power_of_two(filling))
        };
        let size = next_power_of_two(ceil_div(steps, most_held)).min(largest);
        let (group_size, steps) = (usual.max(size), ceil_div(steps, size));
        let groups = ceil_div(rows, group_size / size);
        Self { along_row, lanes, size, group_size, groups, steps, held: steps.min(most_held) }
    }

    /// Teams that take many rows each, if they can hold one and its columns' sums.
    pub fn with_columns(reduction: &Reduction, planner: &Planner) -> Option<Self> {
        let (along_row, lanes) = reduction.lanes(planner);
        let sums = lanes * space::folds(&reduction.columns).len() as i64;
        let runs = ceil_div(Axis::volume(&reduction.terms), lanes);
        let most_held = (MOST_COLUMN_SUMS / sums).clamp(1, 4);
        let size = next_power_of_two(ceil_div(runs, most_held));
        let (group_size, steps) = (planner.group_size(128).max(size), ceil_div(runs, size));
        // Two counts of groups only, since the kernel that adds up their shares depends on it.
        let units = planner.target.device.compute_units as i64;
        let full = ceil_div(768 * units, group_size);
        let few = full.min(64);
        let groups =
            if Axis::volume(&reduction.rows) * size > 8 * few * group_size { full } else { few };
        let fits =
            along_row && size <= planner.group_size(if steps * sums > 32 { 256 } else { 512 });
        fits.then_some(Self { along_row, lanes, size, group_size, groups, steps, held: steps })
    }

    pub fn in_group(self) -> i64 {
        self.group_size / self.size
    }

    pub fn chunks(self) -> i64 {
        ceil_div(self.steps, self.held)
    }
}

impl Reduction {
    /// Whether lanes run along a row, and how many there are.
    pub(super) fn lanes(&self, planner: &Planner) -> (bool, i64) {
        let innermost =
            |axes: &[Axis]| axes.last().map_or(u64::MAX, |&a| space::stride(&self.lead, a));
        let along_row = innermost(&self.terms) <= innermost(&self.rows);
        let most = space::most_lanes(&space::elements(&self.stores()));
        let contiguous = if along_row { &self.terms } else { &self.rows };
        (along_row, space::lanes(&self.lead, contiguous, most, planner.target))
    }
}
