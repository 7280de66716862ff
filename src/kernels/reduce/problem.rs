//! Stores whose reductions run along rows.

use std::collections::HashSet;

use crate::codegen::{Axis, Centred, Element, Expr, Reduce, Store};
use crate::desc::DataType;
use crate::kernels::space;
use crate::plan::Slot;

/// Up to this many terms, a work-item is better off reducing alone.
pub const SHORT_ROW: i64 = 32;
/// A row in pieces shorter than this shares its cache lines with other rows.
pub const LINE_BITS: i64 = 1024;

/// Stores whose reductions all run along the same axes, or else down the rows.
#[derive(Clone)]
pub struct Reduction {
    /// Made once for each row.
    pub row_stores: Vec<Store>,
    /// Made for each term of each row.
    pub term_stores: Vec<Store>,
    /// Made once for each term, from reductions over all rows.
    pub columns: Vec<Store>,
    /// Each stage's reductions use only earlier stages'.
    pub stages: Vec<Vec<Expr>>,
    /// The largest tensor reduced. The axes below are in its order.
    pub lead: Element,
    pub rows: Vec<Axis>,
    pub terms: Vec<Axis>,
    /// The last of `rows`, if the reductions run along them too.
    pub joined: Vec<Axis>,
}

pub fn reduce(expr: &Expr) -> &Reduce {
    expr.as_reduce().expect("stages hold only reductions")
}

/// The largest nodes of `stores` that use one of `reductions`, and vary along no axes but `axes`.
pub fn largest_nodes(stores: &[Store], reductions: &[Expr], axes: &[Axis]) -> Vec<Expr> {
    let (mut nodes, mut seen) = (Vec::new(), HashSet::new());
    let mut open: Vec<Expr> = stores.iter().map(|store| store.value.clone()).collect();
    while let Some(expr) = open.pop() {
        if !seen.insert(expr.clone())
            || !Expr::nodes([&expr]).iter().any(|it| reductions.contains(it))
        {
            continue;
        }
        match space::within(expr.axes(), axes) {
            true => nodes.push(expr),
            false => open.extend(expr.node().children()),
        }
    }
    nodes
}

impl Reduction {
    pub fn find(stores: &[Store]) -> Option<Self> {
        let terms = reduce(space::reductions(stores).last()?).axes.clone();
        let mut all: Vec<Axis> = stores.iter().flat_map(|store| store.element.axes()).collect();
        all.sort();
        all.dedup();
        let rows = space::without(&all, &terms);
        let (row_stores, others): (Vec<_>, Vec<_>) =
            stores.iter().cloned().partition(|store| store.element.axes() == rows);
        let is_whole = |store: &Store| store.element.axes().len() == rows.len() + terms.len();
        let (term_stores, columns): (Vec<_>, Vec<_>) = others.into_iter().partition(is_whole);

        let reductions = space::reductions(&[&row_stores[..], &term_stores].concat());
        let runs_along = |expr: &Expr, reduced: &[Axis], kept: &[Axis]| {
            reduce(expr).count.is_none()
                && same(&reduce(expr).axes, reduced)
                && same(expr.axes(), kept)
        };
        let column_reductions = space::reductions(&columns);
        let fits = reductions.iter().all(|expr| runs_along(expr, &terms, &rows))
            && column_reductions.iter().all(|expr| runs_along(expr, &rows, &terms))
            && columns.iter().all(|it| {
                same(&it.element.axes(), &terms) && column_reductions.contains(&it.value)
            });
        let lead =
            space::largest(&space::loads(&Expr::nodes(&reductions))).filter(|_| fits)?.clone();
        let (rows, terms) = (space::ordered(&rows, &lead), space::ordered(&terms, &lead));
        Some(Self {
            row_stores,
            term_stores,
            columns,
            stages: stages(&reductions),
            lead,
            rows,
            terms,
            joined: Vec::new(),
        })
    }

    pub fn stores(&self) -> Vec<Store> {
        [&self.columns[..], &self.row_stores, &self.term_stores].concat()
    }

    /// The reductions along the rows, stage by stage, and then those down the columns.
    pub fn all(&self) -> Vec<Expr> {
        [self.stages.concat(), space::reductions(&self.columns)].concat()
    }

    /// The type that a kernel keeps all their totals in. Mixed kinds are kept as integers' bits.
    pub fn total_type(&self) -> DataType {
        let real = space::real_type(&self.stores());
        let types = Vec::from_iter(self.all().iter().map(|it| it.kind().data_type(real)));
        match types.iter().all(|&it| it == types[0]) {
            true => types[0],
            false if types.iter().all(|it| it.bits() == 32) => DataType::S32,
            false => DataType::S64,
        }
    }

    /// The loads that are made ahead of their use. Where that is a whole row ahead, they include
    /// the row's own.
    pub fn held(&self) -> Vec<Element> {
        let mut loads = space::loads(&Expr::nodes(self.stages.iter().flatten()));
        let lead = self.lead.axes();
        loads.retain(|element| {
            let (axes, is_ahead) = (element.axes(), !self.columns.is_empty());
            element.data_type.bits() <= 32 && (axes == lead || is_ahead && same(&axes, &self.rows))
        });
        loads
    }

    /// The other loads that are the same for all terms of a row.
    pub fn steady(&self) -> Vec<Element> {
        let mut loads = space::loads(&space::value_nodes(&self.term_stores));
        let held = self.held();
        loads.retain(|it| {
            it.data_type.bits() <= 32 && space::within(&it.axes(), &self.rows) && !held.contains(it)
        });
        loads
    }

    /// The tensors' elements that only the stores load, where no other load gives their place.
    pub fn late_loads(&self) -> Vec<Element> {
        let early = space::loads(&Expr::nodes(self.stages.iter().flatten()));
        let mut loads = space::loads(&space::value_nodes(&self.stores()));
        loads.retain(|it| {
            !early.contains(it) && !it.is_gathered() && !matches!(it.slot, Slot::HostScalar(_))
        });
        loads
    }

    /// What the terms' stores make of a row's reductions. Compilers would compute it for each step.
    pub fn row_values(&self) -> Vec<Expr> {
        let mut values = largest_nodes(&self.term_stores, &self.stages.concat(), &self.rows);
        values.retain(|value| value.as_reduce().is_none() && self.columns.is_empty());
        values
    }

    /// The second and last stage, if it needs no pass of its own, and its anchor in the first.
    pub fn centred(&self) -> Option<(Centred, usize)> {
        let [first, second] = self.stages.as_slice() else { return None };
        let sum = Centred::of(reduce(&second[0])).filter(|_| second.len() == 1)?;
        let anchor = first.iter().position(|expr| sum.is_anchored_by(reduce(expr)))?;
        Some((sum, anchor))
    }

    /// With a row for each place within the pieces, if rows lie interleaved in many short ones.
    /// Whole cache lines are then read across those rows, and their reductions joined.
    pub fn spread(&self) -> Option<Self> {
        let joined = self.dense(&self.terms).to_vec();
        let terms = space::without(&self.terms, &joined);
        let is_interleaved = Axis::volume(&terms) > SHORT_ROW
            && !joined.is_empty()
            && Axis::volume(&joined) * self.lead.data_type.bits() < LINE_BITS
            && self
                .rows
                .last()
                .is_some_and(|&row| space::stride(&self.lead, row) == Axis::volume(&joined) as u64);
        let rows = [&self.rows[..], &joined].concat();
        is_interleaved.then(|| Self { rows, terms, joined, ..self.clone() })
    }

    /// The innermost of `axes` that lie without a gap in the lead's memory.
    pub fn dense<'a>(&self, axes: &'a [Axis]) -> &'a [Axis] {
        let is_dense = |inner: &&[Axis]| {
            let is_next = |n: usize| {
                space::stride(&self.lead, inner[n]) == Axis::volume(&inner[n + 1..]) as u64
            };
            (0..inner.len()).all(is_next)
        };
        (0..axes.len()).map(|first| &axes[first..]).find(is_dense).unwrap_or_default()
    }
}

fn same(some: &[Axis], others: &[Axis]) -> bool {
    some.len() == others.len() && space::within(some, others)
}

/// Sorts `reductions`, each listed after those it uses, into the fewest passes over a row.
fn stages(reductions: &[Expr]) -> Vec<Vec<Expr>> {
    let mut stages: Vec<Vec<Expr>> = Vec::new();
    for reduce in reductions {
        let nodes = Expr::nodes([reduce]);
        let last_used = stages.iter().rposition(|stage| stage.iter().any(|it| nodes.contains(it)));
        let stage = last_used.map_or(0, |stage| stage + 1);
        stages.resize(stages.len().max(stage + 1), Vec::new());
        stages[stage].push(reduce.clone());
    }
    stages
}
