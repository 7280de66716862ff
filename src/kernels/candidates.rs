//! Each kernel offers candidates with their costs, or says why not. The cheapest is emitted.

use super::Planner;
use super::cost::Cycles;
use crate::device::{Target, Tier};
use crate::error::{Error, Result};
use crate::plan::{Decision, Offer};

/// A row of a family's table, whose problems are of type `P`.
pub struct Kernel<P> {
    /// Its candidates' names start with this.
    pub name: &'static str,
    pub tier: Tier,
    /// It declines with an [`Error::Unimplemented`], whose sentence is the reason.
    pub offer: for<'p> fn(&'p P, &mut Candidates<'p>) -> Result<()>,
}

/// One way to run a problem, such as a tile and a count of splits.
pub trait Candidate {
    /// No other candidate for the problem has it. It goes into the implementation's name.
    fn name(&self) -> String;

    /// Adds its launches.
    fn emit(&self, planner: &mut Planner) -> Result<()>;
}

/// A candidate with no steps left to add.
struct Planned(&'static str);

impl Candidate for Planned {
    fn name(&self) -> String {
        self.0.into()
    }

    fn emit(&self, _planner: &mut Planner) -> Result<()> {
        Ok(())
    }
}

/// Returns from a kernel's `offer` with the reason, unless the condition holds.
macro_rules! decline_unless {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::unsupported!($($reason)+));
        }
    };
}
pub(super) use decline_unless;

/// Takes the kernels' offers for one problem, and keeps the best.
pub struct Candidates<'p> {
    blank: Planner<'p>,
    kernel: &'static str,
    count: usize,
    best: Option<Best<'p>>,
    decision: Decision,
}

struct Best<'p> {
    rank: usize,
    cycles: Cycles,
    prepared: Planner<'p>,
    candidate: Box<dyn Candidate + 'p>,
}

impl<'p> Candidates<'p> {
    pub fn target(&self) -> Target<'p> {
        self.blank.target
    }

    /// Whether the kernels asked so far have all declined.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// A planner with no steps, for what must come ahead of a candidate's own, such as packing.
    pub fn planner(&self) -> Planner<'p> {
        self.blank.clone()
    }

    /// Offers a candidate that takes `cycles` once it is launched, after the steps of `prepared`.
    pub fn offer(
        &mut self,
        prepared: &Planner<'p>,
        cycles: Cycles,
        candidate: impl Candidate + 'p,
    ) {
        let launch = self.target().device.architecture().launch_cycles;
        self.enter(prepared, prepared.cycles + launch + cycles, candidate);
    }

    fn enter(&mut self, prepared: &Planner<'p>, cycles: Cycles, candidate: impl Candidate + 'p) {
        let Target { preferred, explains, .. } = self.target();
        let name = if explains || !preferred.is_empty() { candidate.name() } else { String::new() };
        let rank = rank(&name, preferred);
        if self.best.as_ref().is_none_or(|best| (rank, cycles) < (best.rank, best.cycles)) {
            let (prepared, candidate) = (prepared.clone(), Box::new(candidate));
            self.best = Some(Best { rank, cycles, prepared, candidate });
        }
        self.count += 1;
        if explains {
            self.decision.offers.push(Offer { kernel: self.kernel, name, cycles });
        }
    }

    /// Offers `steps` that are all other kernels' work, at the sum of their costs.
    pub fn offer_steps(
        &mut self,
        name: &'static str,
        steps: impl FnOnce(&mut Planner) -> Result<()>,
    ) -> Result<()> {
        let mut planner = self.planner();
        steps(&mut planner)?;
        self.enter(&planner, planner.cycles, Planned(name));
        Ok(())
    }

    /// Gives the reason if the kernel offers nothing.
    fn ask<P>(&mut self, kernel: &Kernel<P>, problem: &'p P) -> Result<Option<String>> {
        let (target, earlier) = (self.target(), self.count);
        if kernel.tier < target.tier {
            let (needed, has) = (kernel.tier.name(), target.tier.name());
            return Ok(Some(format!("it needs the tier {needed}, and this plan's is {has}")));
        }
        self.kernel = kernel.name;
        match (kernel.offer)(problem, self) {
            Ok(()) if self.count > earlier => Ok(None),
            Ok(()) => Ok(Some("none of its tiles suits this problem and device".into())),
            Err(Error::Unimplemented(reason)) => Ok(Some(reason)),
            Err(error) => Err(error),
        }
    }
}

/// Lower for a name that is preferred sooner. A whole name comes before a prefix.
fn rank(name: &str, preferred: &[String]) -> usize {
    let position = preferred.iter().position(|start| name.starts_with(start));
    position.map_or(usize::MAX, |at| 2 * at + usize::from(name != preferred[at]))
}

impl Planner<'_> {
    /// Emits the best candidate of `kernels`. Returns false if they all decline.
    pub(super) fn select<P>(&mut self, kernels: &[Kernel<P>], problem: &P) -> Result<bool> {
        let (blank, decision) = (self.fork(), Decision::default());
        let mut candidates = Candidates { blank, kernel: "", count: 0, best: None, decision };
        for kernel in kernels {
            let reason = candidates.ask(kernel, problem)?;
            candidates.decision.refusals.extend(reason.map(|reason| (kernel.name, reason)));
        }
        let Candidates { best, decision, .. } = candidates;
        let chosen = best.as_ref().map(|best| best.candidate.name());
        if self.target.explains {
            self.plan.decisions.push(Decision { chosen: chosen.clone(), ..decision });
        }
        let (Some(Best { cycles, mut prepared, candidate, .. }), Some(name)) = (best, chosen)
        else {
            return Ok(false);
        };
        prepared.label = name;
        candidate.emit(&mut prepared)?;
        // Its cost covers the steps that follow its own too.
        prepared.cycles = cycles;
        self.join(prepared);
        Ok(true)
    }
}
