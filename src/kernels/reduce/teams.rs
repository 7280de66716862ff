//! How work-items share the rows.

use super::problem::{LINE_BITS, Reduction};
use crate::codegen::{Axis, Element, gcd};
use crate::device::Target;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div, next_power_of_two};

const USUAL_GROUP: i64 = 256;
/// What a member loads of each tensor before it uses any, where its steps are wide enough.
const HELD_BYTES: i64 = 64;
/// What neighbouring teams read together, where a row is not contiguous.
const ACROSS_BYTES: i64 = 256;
/// The most totals down the columns that a member has registers for.
const MAX_COLUMN_TOTALS: i64 = 48;
/// The rest of the local memory is left to the cache that loads pass through.
const MAX_KEPT_BYTES: i64 = 208 << 10;
/// Parts share a compute unit, so that some load while others wait or store.
const PARTS_IN_UNIT: i64 = 4;
/// The one larger group of open reductions.
const LARGE_OPEN_GROUP: i64 = 512;

#[derive(Clone, Copy)]
pub struct Teams {
    /// Whether vectors and neighbouring work-items run along a row, or across rows.
    pub along_row: bool,
    pub width: i64,
    pub size: i64,
    pub group_size: i64,
    pub groups: i64,
    /// The work-groups that stand for each of those, and divide its rows' terms.
    pub parts: i64,
    /// Along a row, for each member.
    pub steps: i64,
    /// The steps of a chunk.
    pub held: i64,
    /// Whether the reduction is open: its kernel then assumes nothing of the length of a row.
    pub is_open: bool,
}

impl Teams {
    pub fn new(reduction: &Reduction, planner: &Planner) -> Self {
        let Extents { along_row, width, rows, steps, step_bytes, max_held } =
            reduction.extents(planner);
        let (usual, units) =
            (planner.group_size(USUAL_GROUP), planner.target.device.compute_units as i64);
        let is_stored = !reduction.term_stores.is_empty();
        let largest = if along_row {
            // A larger group pays only where it saves reading the row again. The largest has
            // registers for one tensor's chunk, and a compute unit to itself: where two rows fit
            // in one, it is better that they take turns at loading.
            let is_paired = ceil_div(steps, 1024 * max_held) == 2;
            let max = if is_paired || reduction.held().len() > 1 { 512 } else { 1024 };
            if is_stored { planner.group_size(max) } else { usual }
        } else {
            // With work for one wave only, short chains of loads matter more than whole lines.
            let is_brief = rows.saturating_mul(steps) <= 2 * usual * max_held * units;
            let bytes = if is_brief { 32 } else { ACROSS_BYTES };
            let dense = ceil_div(Axis::volume(reduction.dense(&reduction.rows)), width);
            let neighbours = next_power_of_two(dense.min(bytes / step_bytes).min(64));
            // Sharing a total costs more than a few steps, so teams grow only to fill the device.
            let filling =
                if is_stored { usual } else { ceil_div(2 * usual * units, rows).max(steps / 32) };
            (usual / neighbours).clamp(1, next_power_of_two(filling))
        };
        let size = next_power_of_two(ceil_div(steps, max_held)).min(largest);
        if reduction.is_open() {
            return Self::open(reduction, planner, along_row, size);
        }
        let teams = Self::sized(reduction, planner, size, usual.max(size));
        // Far past what it can keep, a group of several tensors does better with single steps.
        let is_streamed = teams.is_large() && reduction.held().len() > 1 && teams.chunks() > 8;
        if is_streamed && planner.group_size(1024) == 1024 {
            return Self { held: 1, ..Self::sized(reduction, planner, 1024, 1024) };
        }
        teams
    }

    /// Teams of about `size`. Across rows, their size shapes local memory, so it has few classes.
    fn open(reduction: &Reduction, planner: &Planner, along_row: bool, size: i64) -> Self {
        let size = match (along_row, size) {
            (true, _) => size.min(LARGE_OPEN_GROUP),
            (false, ..4) => 1,
            (false, ..32) => 8,
            (false, _) => 64,
        };
        let size = planner.group_size(size);
        Self::sized(reduction, planner, size, planner.group_size(USUAL_GROUP).max(size))
    }

    fn sized(reduction: &Reduction, planner: &Planner, size: i64, group_size: i64) -> Self {
        let Extents { along_row, width, rows, steps, max_held, .. } = reduction.extents(planner);
        let (steps, groups) = (ceil_div(steps, size), ceil_div(rows, group_size / size));
        let is_open = reduction.is_open();
        let held = if is_open { max_held } else { ceil_div(steps, ceil_div(steps, max_held)) };
        Self { along_row, width, size, group_size, groups, parts: 1, steps, held, is_open }
    }

    /// Groups that span whole sets of joined rows, if there are enough of those for the device.
    pub fn with_joined_rows(reduction: &Reduction, planner: &Planner) -> Option<Self> {
        let Extents { width, steps, step_bytes, max_held, .. } = reduction.extents(planner);
        let joined = Axis::volume(&reduction.joined);
        let mut neighbours = joined / gcd(joined, width);
        while neighbours * step_bytes < LINE_BITS / 8 {
            neighbours *= 2;
        }
        let max = planner.group_size(1024).min(768 / reduction.held().len().max(1) as i64);
        let largest = 1 << (max / neighbours).checked_ilog2()?;
        let size = match next_power_of_two(ceil_div(steps, max_held)) {
            size if reduction.is_open() && 8 * size <= largest => largest / 8,
            _ if reduction.is_open() => largest,
            size => size.min(largest),
        };
        let teams = Self::sized(reduction, planner, size, size * neighbours);
        let local_bytes = planner.target.max_local_bytes();
        let fills = teams.fill_their_waves(planner) || teams.chunks() <= 4;
        // One work-item totals each set.
        let fits = size * joined >= width && teams.exchange_bytes(reduction) <= local_bytes;
        (fills && fits).then_some(teams)
    }

    /// A group for each part of a row, if a large one could not keep all of it on the chip.
    pub fn in_parts(reduction: &Reduction, planner: &Planner) -> Option<Self> {
        let whole = Self { parts: 2, ..Self::sized(reduction, planner, USUAL_GROUP, USUAL_GROUP) };
        let words = |it: &Element| ceil_div(whole.width * it.data_type.bits(), 32);
        let words = reduction.held().iter().map(words).sum::<i64>().max(1);
        let parts = ceil_div(whole.chunks(), whole.kept(reduction, words, planner.target) + 1);
        // They wait for one another, so all must run at once, whatever else does.
        let most = USUAL_GROUP.min(planner.target.device.compute_units as i64 / 2);
        let steps = ceil_div(whole.chunks(), parts) * whole.held;
        (whole.along_row && (PARTS_IN_UNIT + 1..=most).contains(&parts)).then_some(Self {
            parts,
            steps,
            ..whole
        })
    }

    /// Teams that take many rows each, if they can hold one and its columns' totals.
    pub fn with_columns(reduction: &Reduction, planner: &Planner) -> Option<Self> {
        let Extents { along_row, width, steps: vectors, .. } = reduction.extents(planner);
        let totals = width * space::reductions(&reduction.columns).len() as i64;
        let max_totals = planner.target.device.scaled_to_registers(MAX_COLUMN_TOTALS);
        let max_held = (max_totals / totals).clamp(1, 4);
        let size = next_power_of_two(ceil_div(vectors, max_held));
        let (group_size, steps) = (planner.group_size(128).max(size), ceil_div(vectors, size));
        // Two counts of groups only, since the kernel that adds up their shares depends on it.
        let units = planner.target.device.compute_units as i64;
        let full = ceil_div(384 * units, group_size);
        let few = full.min(64);
        let groups =
            if Axis::volume(&reduction.rows) * size > 8 * few * group_size { full } else { few };
        let fits =
            along_row && size <= planner.group_size(if steps * totals > 32 { 256 } else { 512 });
        fits.then_some(Self {
            along_row,
            width,
            size,
            group_size,
            groups,
            parts: 1,
            steps,
            held: steps,
            is_open: false,
        })
    }

    /// Whether their size is passed with the launch.
    pub fn has_open_size(self) -> bool {
        self.is_open && self.along_row
    }

    /// Whether the kernel is made for rows of one chunk.
    pub fn is_resident(self) -> bool {
        self.chunks() == 1 && (!self.is_open || self.along_row && !self.is_large())
    }

    /// Whether the kernel is made for rows in which only a member's last step may lie past the end.
    pub fn has_whole_early_steps(self) -> bool {
        self.is_resident() && self.held > 1 && !self.is_open && self.parts == 1
    }

    pub fn is_large(self) -> bool {
        self.group_size > USUAL_GROUP
    }

    /// Large groups run one to a compute unit, in waves, and a part-filled wave costs a whole one.
    pub fn fill_their_waves(self, planner: &Planner) -> bool {
        let units = planner.target.device.compute_units as i64;
        5 * self.groups >= 4 * ceil_div(self.groups, units) * units
    }

    pub fn in_group(self) -> i64 {
        self.group_size / self.size
    }

    /// The local memory through which they share their totals.
    pub fn exchange_bytes(self, reduction: &Reduction) -> i64 {
        let bits = reduction.total_type().bits();
        let width = if self.along_row && reduction.columns.is_empty() { 1 } else { self.width };
        self.group_size * (width * bits / 8).max(8)
    }

    /// The chunks that wait in local memory to be stored, where a step has `words`.
    pub fn kept(self, reduction: &Reduction, words: i64, target: Target) -> i64 {
        let local_bytes = target
            .max_local_bytes()
            .min(MAX_KEPT_BYTES / if self.parts > 1 { PARTS_IN_UNIT } else { 1 });
        let chunk_bytes = 4 * self.held * words * self.group_size;
        let room = (local_bytes - self.exchange_bytes(reduction)) / chunk_bytes;
        // Smaller groups would crowd each other out of their compute unit.
        let keeps = (self.is_large() || self.parts > 1)
            && !self.is_open
            && !reduction.term_stores.is_empty();
        if keeps { room.clamp(0, self.chunks() - 1) } else { 0 }
    }

    /// How many work-groups take the same rows. A second pays where one keeps a good share of
    /// them, but not all, and they are of one tensor.
    pub fn twins(self, reduction: &Reduction, words: i64, target: Target) -> i64 {
        let kept = self.kept(reduction, words, target);
        let is_good_share =
            self.parts == 1 && kept > 1 && (kept + 3..=10 * kept).contains(&self.chunks());
        if target.device.is_gpu && is_good_share && reduction.held().len() == 1 { 2 } else { 1 }
    }

    pub fn chunks(self) -> i64 {
        ceil_div(self.steps, self.held)
    }
}

/// A reduction as one work-item would walk it.
struct Extents {
    along_row: bool,
    width: i64,
    rows: i64,
    steps: i64,
    step_bytes: i64,
    max_held: i64,
}

impl Reduction {
    fn extents(&self, planner: &Planner) -> Extents {
        let innermost =
            |axes: &[Axis]| axes.last().map_or(u64::MAX, |&a| space::stride(&self.lead, a));
        let along_row = innermost(&self.terms) <= innermost(&self.rows);
        let (mut rows, mut steps) = (Axis::volume(&self.rows), Axis::volume(&self.terms));
        // Across rows, every element has totals of its own to keep and to share.
        let (axes, count, max) =
            if along_row { (&self.terms, &mut steps, 16) } else { (&self.rows, &mut rows, 8) };
        let max = space::max_width(&space::elements(&self.stores())).min(max);
        let width = space::shared_width(&self.lead, axes, max, planner.target);
        *count = ceil_div(*count, width);
        let step_bytes = ceil_div(width * self.lead.data_type.bits(), 8);
        let max_held =
            (HELD_BYTES / step_bytes).clamp(2, if along_row || self.is_open() { 8 } else { 16 });
        Extents { along_row, width, rows, steps, step_bytes, max_held }
    }
}
