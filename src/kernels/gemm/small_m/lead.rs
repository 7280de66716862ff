//! A norm that the first work-groups of a chain's link make. See `lead.cl`.

use super::streamed::TILE_M;
use crate::codegen::{Axis, Combine, Element, Expr, Formula, Kind, Rewrite, Source, Store};
use crate::desc::DataType;
use crate::kernels::space::{self, Vectors, ceil_div};
use crate::plan::Slot;

const WIDTH: i64 = 8;
const MAX_SUMS: usize = 2;
/// Of a row, what a work-item may hold. More would take registers from every work-group.
const MAX_WORDS: i64 = 64;

/// Stores for each term of a few rows, from sums along those rows.
#[derive(Clone)]
pub struct Lead {
    pub stores: Vec<Store>,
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

    /// Whether its work-items have the registers for a row.
    pub fn fits(&self, group_size: i64) -> bool {
        let each: i64 = held(&self.stores, &self.terms).iter().map(|it| it.1).sum();
        each * self.vectors_each(group_size) <= MAX_WORDS
    }

    /// Defines the functions of `lead.cl` for one link. Gives the words of a vector's loads.
    fn define(&self, source: &mut Source, link: usize, items: i64, written: &[Slot]) -> i64 {
        let (row, vectors) = (Axis::new(self.rows()), Vectors::new(&self.terms, WIDTH, items));
        let stores = vectors
            .walk(Rewrite::default().walk(&self.rows, row), &self.terms)
            .stores(&self.stores);
        let (sums, mut end) = (space::reductions(&stores), 0);
        let place = |(load, words)| {
            end += words;
            (load, format!("(words + {})", end - words))
        };
        let held = Vec::from_iter(held(&stores, &[vectors.within]).into_iter().map(place));
        let axes = [("row", row), ("vector", vectors.index)];
        let is_fresh = |load: &Element| {
            space::loads(&Expr::nodes([&load.load()])).iter().any(|it| written.contains(&it.slot))
        };
        for piece in 0..2 {
            let function =
                source.function("void fetch_terms").case("piece", 2 * link + piece).axes(&axes);
            function.parameters("uint *words").vector(vectors.within).body(|formula| {
                let loads = held.iter().filter(|it| usize::from(is_fresh(&it.0)) == piece);
                loads.for_each(|(load, words)| formula.fetch(load, words));
            });
        }
        let bind = |formula: &mut Formula, known: usize| {
            held.iter().for_each(|(load, words)| formula.bind_fetched(load, words));
            for (number, sum) in sums.iter().take(known).enumerate() {
                formula.bind(sum, format!("sums[{number}]"));
            }
        };
        for number in 0..MAX_SUMS {
            let function =
                source.function("void add_terms").case("sum", MAX_SUMS * link + number).axes(&axes);
            function.parameters("const uint *words, float *sums").vector(vectors.within).body(
                |formula| {
                    bind(formula, number);
                    if let Some(sum) = sums.get(number).and_then(Expr::as_reduce) {
                        let term = formula.value(&sum.term);
                        formula.each_element(format!("sums[{number}] += {term};"));
                    }
                },
            );
        }
        let function = source.function("void store_terms").case("link", link).axes(&axes);
        function.parameters("const uint *words, const float *sums").vector(vectors.within).body(
            |formula| {
                bind(formula, sums.len());
                formula.store(&stores);
            },
        );
        end
    }
}

/// Gives a kernel `lead.cl`, if any of its links has a lead. Its other work-groups store to `written`.
pub fn declare(source: &mut Source, leads: &[Option<&Lead>], group_size: i64, written: &[Slot]) {
    let leads =
        Vec::from_iter(leads.iter().enumerate().filter_map(|(link, it)| Some((link, (*it)?))));
    source.define("LED_LINKS", leads.iter().map(|it| 1 << it.0).sum::<i64>());
    let Some(vectors) = leads.iter().map(|it| it.1.vectors_each(group_size)).max() else { return };
    let words =
        leads.iter().map(|(link, lead)| lead.define(source, *link, vectors * group_size, written));
    let words = words.fold(1, i64::max);
    let sums = leads.iter().map(|it| space::reductions(&it.1.stores).len()).fold(0, usize::max);
    source.include(include_str!("lead.cl"));
    source.constants([
        ("LEAD_VECTORS", vectors),
        ("LEAD_WORDS", words),
        ("LEAD_SUMS", sums as i64),
        ("MAX_SUMS", MAX_SUMS as i64),
    ]);
}
