//! Cuts long rows into parts, where there are too few rows to fill the device.

use super::{Reduction, Teams};
use crate::codegen::{Axis, Rewrite};
use crate::device::Device;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, ceil_div};

/// A part is worth its extra launch from this many steps for each member.
const LEAST_STEPS: i64 = 16;

pub fn parts(teams: &Teams, device: &Device) -> i64 {
    // Enough work-items to hide the latency of memory on every compute unit.
    let wanted = ceil_div(2048 * device.compute_units as i64, teams.group_size);
    if 2 * teams.groups > wanted {
        return 1;
    }
    (wanted / teams.groups).min(teams.steps / LEAST_STEPS).max(1)
}

/// Folds the first stage part by part into scratch, and leaves the rest to the planner.
pub fn plan(planner: &mut Planner, reduction: Reduction, teams: &Teams, parts: i64) -> Result<()> {
    let stores = reduction.stores();
    let granule = teams.size * if teams.along_row { teams.lanes } else { 1 };
    let length = ceil_div(teams.steps, parts) * granule;
    let [part, term] = [ceil_div(Axis::volume(&reduction.terms), length), length].map(Axis::new);
    let mut cut = Rewrite::default().walk(&reduction.terms, part * length + term);
    let axes: Vec<Axis> = [part].into_iter().chain(reduction.rows).collect();

    let (mut partials, mut rest) = (Vec::new(), Rewrite::default());
    for whole in &reduction.stages[0] {
        let place = planner.temporary(whole.kind().data_type(space::real_type(&stores)), &axes)?;
        let walked = cut.expr(whole);
        let fold = walked.as_fold().expect("a fold is rewritten as a fold");
        partials.push(place.store(fold.term.fold(fold.combine, &[term])));

        rest = rest.replace(whole, place.load().fold(fold.combine, &[part]));
    }
    planner.dispatch(partials)?;
    planner.dispatch(rest.stores(&stores))
}
