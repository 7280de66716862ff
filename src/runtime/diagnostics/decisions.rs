//! Puts into words how a plan's kernels were chosen.

use crate::plan::{Decision, Offer};

/// Of each kernel's candidates. Some have thousands.
const SHOWN: usize = 3;

/// `candidate,verdict` for each kernel that was asked: the chosen one first, and those that declined last.
pub fn lines(decision: &Decision, shows_all: bool) -> Vec<String> {
    let is_chosen = |offer: &Offer| decision.chosen.as_ref() == Some(&offer.name);
    let mut offers: Vec<&Offer> = decision.offers.iter().collect();
    offers.sort_by(|a, b| is_chosen(b).cmp(&is_chosen(a)).then(a.cycles.total_cmp(&b.cycles)));
    let mut lines = Vec::new();
    while let Some(&&Offer { kernel, .. }) = offers.first() {
        let own: Vec<&Offer> = offers.extract_if(.., |offer| offer.kernel == kernel).collect();
        let (shown, rest) = own.split_at(if shows_all { own.len() } else { own.len().min(SHOWN) });
        for offer in shown {
            let verdict = if is_chosen(offer) { "chosen" } else { "offered" };
            lines.push(format!("{},{verdict} at {:.0} cycles", offer.name, offer.cycles));
        }
        if let Some(next) = rest.first() {
            lines.push(format!(
                "{kernel},offered {} more from {:.0} cycles",
                rest.len(),
                next.cycles
            ));
        }
    }
    lines.extend(
        decision.refusals.iter().map(|(kernel, reason)| format!("{kernel},declined: {reason}")),
    );
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_candidate_leads_and_long_lists_are_cut() {
        let offer = |kernel, name: &str, cycles| Offer { kernel, name: name.into(), cycles };
        let mut offers: Vec<_> =
            (1..=5).map(|n| offer("a", &format!("a:{n}"), 10.0 - n as f64)).collect();
        offers.push(offer("b", "b:1", 20.0));
        let refusals = vec![("c", "M is 1".into())];
        let decision = Decision { offers, refusals, chosen: Some("b:1".into()) };
        let want = [
            "b:1,chosen at 20 cycles",
            "a:5,offered at 5 cycles",
            "a:4,offered at 6 cycles",
            "a:3,offered at 7 cycles",
            "a,offered 2 more from 8 cycles",
            "c,declined: M is 1",
        ];
        assert_eq!(lines(&decision, false), want);
        assert_eq!(lines(&decision, true).len(), 7);
    }
}
