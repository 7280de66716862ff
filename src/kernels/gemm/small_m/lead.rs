//! A norm that the first work-groups of a GEMM's launch make. See `lead.cl`.

use super::streamed::TILE_M;
use crate::codegen::{Axis, Combine, Element, Expr, Formula, Kind, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::signals::declare_flags;
use crate::kernels::space::{self, Vectors, ceil_div};
use crate::kernels::Planner;

const WIDTH: i64 = 8;
const MAX_SUMS: usize = 2;
/// Of a row, what a work-item may hold. More would take registers from every work-group.
const MAX_WORDS: i64 = 64;

/// Stores for each term of a few rows, from sums along those rows.
pub struct Lead {
    stores: Vec<Store>,
    rows: Vec<Axis>,
    terms: Vec<Axis>,
}

/// The loads of `stores` that differ along `terms`, each with the words of its vector.
fn held(stores: &[Store], terms: &[Axis]) -> Vec<(Element, i64)> {
    let loads = space::loads(&space::value_nodes(stores)).into_iter();
    let varying = loads.filter(|load| load.load().varies_along(terms));
    varying.map(|load| (load.clone(), WIDTH * load.data_type.bits() / 32)).collect()
}

impl Lead {
    pub fn of(stores: &[Store]) -> Option<Self> {
        let (sums, dst) = (space::reductions(stores), &stores[0].element);
        let terms = space::ordered(&sums.first()?.as_reduce()?.axes, dst);
        let rows = space::without(&dst.axes(), &terms);
        let runs_along_rows = |sum: &Expr| {
            sum.as_reduce().is_some_and(|it| {
                (it.combine, sum.kind(), it.is_dot) == (Combine::Sum, Kind::Real, false)
                    && it.count.is_none()
                    && it.axes.len() == terms.len()
                    && space::within(&it.axes, &terms)
            }) && space::within(sum.axes(), &rows)
        };
        (sums.len() <= MAX_SUMS
            && Axis::volume(&rows) <= TILE_M
            && sums.iter().all(runs_along_rows)
            && space::within(&terms, &dst.axes())
            && stores.iter().all(|store| store.element.axes() == dst.axes())
            && space::elements(stores).iter().all(|it| it.data_type.bits() <= 32)
            && space::real_type(stores) == DataType::F32)
            .then(|| Self { stores: stores.to_vec(), rows, terms })
    }

    /// Its work-groups.
    pub fn rows(&self) -> i64 {
        Axis::volume(&self.rows)
    }

    fn vectors_each(&self, group_size: i64) -> i64 {
        ceil_div(Axis::volume(&self.terms), WIDTH * group_size)
    }

    /// What each work-item holds, if that is not too much.
    pub fn words(&self, group_size: i64) -> Option<i64> {
        let each: i64 = held(&self.stores, &self.terms).iter().map(|it| it.1).sum();
        Some(each * self.vectors_each(group_size)).filter(|&words| words <= MAX_WORDS)
    }

    pub fn declare(&self, planner: &mut Planner, source: &mut Source, group_size: i64) -> Result<()> {
        declare_flags(planner, source, self.rows())?;
        source.include(include_str!("lead.cl"));
        let (row, vectors) = (Axis::new(self.rows()), Vectors::new(&self.terms, WIDTH, group_size));
        let stores = vectors.walk(Rewrite::default().walk(&self.rows, row), &self.terms).stores(&self.stores);
        let (sums, mut end) = (space::reductions(&stores), 0);
        let place = |(load, words)| {
            end += words;
            (load, format!("(words + {})", end - words))
        };
        let held = Vec::from_iter(held(&stores, &[vectors.within]).into_iter().map(place));
        source.number("lead_rows", self.rows());
        source.constants([
            ("LEAD_VECTORS", self.vectors_each(group_size)),
            ("LEAD_WORDS", end.max(1)),
            ("LEAD_SUMS", sums.len() as i64),
        ]);
        let axes = [("row", row), ("vector", vectors.index)];
        let function = source.function("void fetch_terms").axes(&axes).parameters("uint *words");
        function.vector(vectors.within).body(|formula| {
            held.iter().for_each(|(load, words)| formula.fetch(load, words));
        });
        let bind = |formula: &mut Formula, known: usize| {
            held.iter().for_each(|(load, words)| formula.bind_fetched(load, words));
            for (number, sum) in sums[..known].iter().enumerate() {
                formula.bind(sum, format!("sums[{number}]"));
            }
        };
        for (number, sum) in sums.iter().filter_map(Expr::as_reduce).enumerate() {
            let function = source.function("void add_terms").case("sum", number).axes(&axes);
            function.parameters("const uint *words, float *sums").vector(vectors.within).body(|formula| {
                bind(formula, number);
                let term = formula.value(&sum.term);
                formula.each_element(format!("sums[{number}] += {term};"));
            });
        }
        let function = source.function("void store_terms").axes(&axes);
        function.parameters("const uint *words, const float *sums").vector(vectors.within).body(|formula| {
            bind(formula, sums.len());
            formula.store(&stores);
        });
        Ok(())
    }
}
