//! Steps that run many times over, as a recurrent network's do.

use std::rc::Rc;

use super::Planner;
use super::planner::Chain;
use super::signals::Counts;
use crate::codegen::{Launch, Source};
use crate::error::Result;
use crate::plan::{Repeat, Slot};

/// NVIDIA's second dim takes no more.
const MAX_CHAINED_ROUNDS: i64 = 65535;

impl Planner<'_> {
    /// Runs the steps of `round`, which repeats nothing itself, `rounds` times. Each time, the
    /// slots of `advances` have moved on by their bytes. Bounds are tested as in the first round.
    pub fn repeat(
        &mut self,
        rounds: i64,
        advances: Vec<(Slot, i64)>,
        round: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if rounds == 0 {
            return Ok(());
        }
        self.scoped(|planner| {
            let first = planner.plan.steps.len();
            let can_chain = Counts::are_offered(planner.target) && rounds <= MAX_CHAINED_ROUNDS;
            let counts = can_chain.then(|| Counts::new(planner, rounds)).transpose()?;
            planner.chain =
                counts.map(|Counts(counts)| Rc::new(Chain { counts, advances: advances.clone() }));
            planner.is_repeating = true;
            round(planner)?;
            (planner.is_repeating, planner.chain) = (false, None);

            let steps = first..planner.plan.steps.len();
            match (counts, &mut planner.plan.steps[first..]) {
                (Some(counts), [step]) if step.slots.contains(&counts.0) => {
                    step.rounds = rounds as usize
                }
                _ => planner.plan.repeats.push(Repeat { steps, rounds, advances }),
            }
            Ok(())
        })
    }

    /// As [`Planner::launch`], for a kernel that calls `begin_round` and `end_round`.
    pub(super) fn launch_in_rounds(&mut self, mut source: Source, launch: Launch) -> Result<()> {
        source.define("CHAINED", u8::from(self.chain.is_some()));
        if let Some(chain) = &self.chain {
            Counts(chain.counts).declare(&mut source);
            source.define_advance("advance_slots", &chain.advances);
        }
        source.include(include_str!("rounds.cl"));
        self.launch(source, launch)
    }
}
