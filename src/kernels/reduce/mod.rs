//! Teams of work-items that reduce a row together.

mod align;
mod emit;
mod fetched;
mod open;
mod problem;
mod split;
mod teams;
mod totals;

use problem::{Reduction, SHORT_ROW};
use teams::Teams;

use super::candidates::{Candidate, Candidates, Kernel, decline_unless};
use super::signals::Counts;
use super::{Planner, cost, space};
use crate::codegen::{Axis, Store};
use crate::device::Tier;
use crate::error::Result;
use crate::unsupported;

/// As in `reduce.cl`.
const MAX_STAGES: usize = 3;

/// What a pass leaves in the cache for the next, for each compute unit.
const CACHED_BYTES_EACH: i64 = 256 << 10;

const KERNELS: [Kernel<Reduction>; 1] = [Kernel { name: "reduce", tier: Tier::Portable, offer }];

/// Makes `stores` and returns true, if they are a reduction that is worth sharing.
pub fn plan(planner: &mut Planner, stores: &[Store]) -> Result<bool> {
    let found =
        Reduction::find(stores).and_then(|_| Reduction::find(&space::split_at_blocks(stores)));
    let Some(reduction) = found else { return Ok(false) };
    if let Some(opened) = reduction.opened() {
        return planner.dispatch(opened).map(|()| true);
    }
    if !reduction.columns.is_empty() && reduction.is_open() {
        // The columns come first, since the other stores may overwrite what they read.
        planner.dispatch(reduction.columns)?;
        return planner
            .dispatch([reduction.row_stores, reduction.term_stores].concat())
            .map(|()| true);
    }
    planner.select(&KERNELS, &reduction)
}

/// The layout leaves one way that is worth offering.
fn offer<'p>(reduction: &'p Reduction, candidates: &mut Candidates<'p>) -> Result<()> {
    let planner = candidates.planner();
    let (stages, terms) = (reduction.stages.len(), Axis::volume(&reduction.terms));
    decline_unless!(
        stages <= MAX_STAGES,
        "a row needs {stages} passes, and it makes {MAX_STAGES} at most"
    );
    let cycles = planner.target.device.streaming_cycles(&reduction.stores());
    let mut offer = |reduction: &Reduction, teams| {
        candidates.offer(&planner, cycles, Shared { reduction: reduction.clone(), teams });
        Ok(())
    };
    if !reduction.columns.is_empty() {
        let teams = Teams::with_columns(reduction, &planner);
        return offer(
            reduction,
            teams.ok_or_else(|| {
                unsupported!("its rows are too long or strided to reduce with the columns")
            })?,
        );
    }
    let spread = reduction.spread();
    if let Some(spread) = &spread
        && let Some(teams) = Teams::with_joined_rows(spread, &planner)
    {
        return offer(spread, teams);
    }
    let aligned = align::aligned(reduction, &planner);
    let whole = aligned.as_ref().unwrap_or(reduction);
    let teams = Teams::new(whole, &planner);
    let is_short = terms <= SHORT_ROW || teams.size == 1;
    let shares_long_rows_kernel = teams.has_open_size() && !reduction.adds_partial_sums();
    let is_worth_a_team = !is_short || !reduction.term_stores.is_empty() || shares_long_rows_kernel;
    decline_unless!(is_worth_a_team, "rows of {terms} terms are faster with one work-item each");
    if let Some(teams) = in_parts(whole, &planner).filter(|_| spread.is_none()) {
        return offer(whole, teams);
    }
    if spread.is_none() && !split::is_needed(teams, &planner) {
        return offer(whole, teams);
    }
    candidates.offer_steps("reduce:split", |planner| {
        split::plan(planner, spread.as_ref().unwrap_or(reduction))
    })
}

/// For rows that would else be read from memory twice.
fn in_parts(reduction: &Reduction, planner: &Planner) -> Option<Teams> {
    let bytes: f64 = reduction.held().iter().map(cost::bytes).sum();
    let is_past_cache =
        bytes > (CACHED_BYTES_EACH * planner.target.device.compute_units as i64) as f64;
    let can_wait = Counts::are_offered(planner.target) && !planner.is_repeating;
    (can_wait && is_past_cache && !reduction.is_open() && !reduction.term_stores.is_empty())
        .then(|| Teams::in_parts(reduction, planner))?
}

struct Shared {
    reduction: Reduction,
    teams: Teams,
}

impl Candidate for Shared {
    fn name(&self) -> String {
        if self.teams.parts > 1 { "reduce:parts" } else { "reduce" }.into()
    }

    fn emit(&self, planner: &mut Planner) -> Result<()> {
        emit::launch(planner, &self.reduction, self.teams)
    }
}
