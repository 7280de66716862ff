//! The macros that `reduce.cl` calls.

use super::{Reduction, Teams, fold};
use crate::codegen::{
    About, Axis, Centred, Element, Expr, Formula, Index, Launch, Rewrite, Source, Store,
};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, Runs, ceil_div};

/// A fold, and the name of the array that the kernel keeps it in.
type Named = (Expr, String);

/// Loads that are made ahead of their use, side by side in an array of words.
struct Fetched {
    /// With the first of each one's words.
    elements: Vec<(Element, i64)>,
    words: i64,
}

/// What the kernel keeps between its macros, and where it is at.
struct Kept {
    teams: Teams,
    rows: Runs,
    terms: Runs,
    stages: Vec<Vec<Named>>,
    columns: Vec<Named>,
    held: Fetched,
}

pub fn launch(planner: &mut Planner, reduction: &Reduction, teams: Teams) -> Result<()> {
    let (row_lanes, term_lanes) = if teams.along_row { (1, teams.lanes) } else { (teams.lanes, 1) };
    let (all_teams, has_columns) = (teams.groups * teams.in_group(), !reduction.columns.is_empty());
    // Work-items past the end still meet the barriers, so their elements are guarded instead.
    let mut rows = Runs::new(&reduction.rows, row_lanes, all_teams);
    if has_columns {
        rows.run = Axis::new(rows.run.extent + all_teams);
    }
    let terms = Runs::new(&reduction.terms, term_lanes, teams.size * teams.held);
    let rewrite = rows.walk(Rewrite::default(), &reduction.rows);
    let mut rewrite = terms.walk(rewrite, &reduction.terms);

    let mut source = planner.source();
    let mut named = |folds: &[Expr]| -> Vec<Named> {
        folds.iter().map(|fold| (rewrite.expr(fold), source.fresh_name())).collect()
    };
    let stages: Vec<_> = reduction.stages.iter().map(|stage| named(stage)).collect();
    let columns = named(&space::folds(&reduction.columns));
    let held = Fetched::new(&reduction.held(), teams.lanes, &mut rewrite);
    let kept = Kept { teams, rows, terms, stages, columns, held };
    kept.define_shape(&mut source, reduction);
    kept.define_stages(&mut source, reduction.centred().map(|(_, anchor)| anchor));
    kept.define_stores(&mut source, reduction, &mut rewrite);
    let column_totals = kept.define_columns(planner, &mut source, reduction, &mut rewrite)?;

    let twins = teams.twins(reduction, kept.held.words, planner.target);
    kept.define_twins(&mut source, reduction, &mut rewrite, twins);

    source.include(include_str!("share.cl"));
    if !teams.is_resident() && !reduction.term_stores.is_empty() {
        source.include(include_str!("cache_hints.cl"));
    }
    let (groups, group_size) = (twins * teams.groups, teams.group_size);
    let launch = Launch { entry: "reduce", text: include_str!("reduce.cl"), groups, group_size };
    planner.launch("reduce", source, launch)?;
    if has_columns { planner.dispatch(column_totals) } else { Ok(()) }
}

impl Fetched {
    fn new(loads: &[Element], lanes: i64, rewrite: &mut Rewrite) -> Self {
        let (mut elements, mut words) = (Vec::new(), 0);
        for element in loads {
            elements.push((rewrite.element(element), words));
            words += ceil_div(lanes * element.data_type.bits(), 32);
        }
        Self { elements, words: words.max(1) }
    }

    fn fetch(&self, formula: &mut Formula, array: &str) {
        for (element, first) in &self.elements {
            formula.fetch(element, &format!("({array} + {first})"));
        }
    }

    fn bind(&self, formula: &mut Formula, array: &str) {
        for (element, first) in &self.elements {
            formula.bind_fetched(element, format!("({array} + {first})"));
        }
    }
}

impl Kept {
    fn at_step(&self) -> [(&'static str, Axis); 2] {
        [("row", self.rows.run), ("step", self.terms.run)]
    }

    fn lane(&self) -> Axis {
        if self.teams.along_row { self.terms.lane } else { self.rows.lane }
    }

    /// The subscript of what is kept for each row.
    fn row_lane(&self) -> &'static str {
        if self.teams.along_row { "0" } else { "lane" }
    }

    fn bind_folds(&self, formula: &mut Formula) {
        let lane = self.row_lane();
        for (fold, name) in self.stages.iter().flatten() {
            formula.bind(fold, format!("{name}[{lane}]"));
        }
    }

    fn row_formula(&self, source: &mut Source, name: &str, write: impl FnOnce(&mut Formula)) {
        source.formula(name, &self.at_step()[..1], &[], Some(self.rows.lane), |formula| {
            self.bind_folds(formula);
            write(formula);
        });
    }

    /// Defines a macro for one step that is held.
    fn step_formula(&self, source: &mut Source, name: &str, write: impl FnOnce(&mut Formula)) {
        source.formula(name, &self.at_step(), &["item"], Some(self.lane()), |formula| {
            self.bind_folds(formula);
            self.promise_early_steps(formula);
            self.held.bind(formula, "held[item]");
            write(formula);
        });
    }

    /// Of a resident row's steps, only a member's last may lie past the end.
    fn promise_early_steps(&self, formula: &mut Formula) {
        let Teams { size, held, .. } = self.teams;
        if self.teams.has_whole_early_steps() {
            formula.promise("item < HELD - 1", self.terms.run, (held - 1) * size);
        }
    }

    fn define_shape(&self, source: &mut Source, reduction: &Reduction) {
        let Teams { along_row, lanes, size, held, .. } = self.teams;
        let (chunks, words) = (self.teams.chunks(), self.held.words);
        let (is_stored, exchange_bytes) =
            (!reduction.term_stores.is_empty(), self.teams.exchange_bytes(reduction));
        for (name, value) in [
            ("ALONG_ROW", along_row.into()),
            ("JOINED", Axis::volume(&reduction.joined)),
            ("LANES", lanes),
            ("HELD", held),
            ("WORDS", words),
            ("RESIDENT", self.teams.is_resident().into()),
            ("KEPT", self.teams.kept(reduction, words, source.target)),
            ("EXCHANGE_BYTES", exchange_bytes),
            ("HAS_TERM_STORES", is_stored.into()),
        ] {
            source.define(name, value);
        }
        source.define("OPEN_TEAM", u8::from(self.teams.has_open_size()));
        if self.teams.has_open_size() {
            source.number("TEAM_LOG2", size.ilog2().into());
            source.define("TEAM", "(1u << TEAM_LOG2)");
        } else {
            source.define("TEAM", size);
        }
        if self.teams.is_resident() {
            source.define("CHUNKS", 1)
        } else {
            source.number("CHUNKS", chunks)
        }
        source.formula("HOLD", &self.at_step(), &["item", "words"], Some(self.lane()), |formula| {
            self.promise_early_steps(formula);
            self.held.fetch(formula, "words");
        });
    }

    /// The second stage runs in the first one's pass if it has an `anchor` there, and that saves
    /// reading the row again.
    fn define_stages(&self, source: &mut Source, anchor: Option<usize>) {
        let (along_row, lane) = (self.teams.along_row, self.lane());
        let has_one_count =
            |sum: &Centred| along_row || !sum.guards.iter().any(|it| it.varies_along(&[lane]));
        let running = anchor
            .filter(|_| !self.teams.is_resident())
            .and_then(|anchor| Some((Centred::of(fold(&self.stages[1][0].0))?, anchor)))
            // Open rows are small enough to read again, which leaves a variance one rounding fewer.
            .filter(|(sum, _)| {
                has_one_count(sum) && !(self.teams.is_open && sum.about == About::Square)
            });
        // A sum for each lane makes shorter chains, but each would have a centre to keep up.
        source.define("SUMS", if along_row && running.is_some() { 1 } else { lane.extent });
        for (number, stage) in self.stages.iter().enumerate() {
            source.define(&format!("FOLDS_{number}(X)"), listed(stage));
            self.step_formula(source, &format!("ADD_TERMS_{number}"), |formula| {
                match &running {
                    Some((sum, _)) if number == 0 => {
                        let is_counted = if along_row { "1" } else { "lane == 0" };
                        formula.each_lane_where(&sum.guards, format!("count += {is_counted};"));
                    }
                    Some((sum, _)) => formula.bind(&sum.centre, "centre[lane % SUMS]"),
                    None => {}
                }
                add_terms(formula, stage, "[lane % SUMS]");
            });
        }
        let Some((sum, anchor)) = running else {
            let stages = (0..self.stages.len()).map(|number| format!("STAGE({number}) "));
            return source.define("STAGES", stages.collect::<String>());
        };
        source.define("STAGES", "RUNNING_STAGES");
        source.reach(self.terms.run.extent * self.terms.lane.extent);
        source.define("ANCHOR", &self.stages[0][anchor].1);
        source.define("TOTAL", &self.stages[1][0].1);
        source.define("CENTRE", format!("{}_centre", sum.about.name()));
        source.define("MOVED", format!("{}_moved", sum.about.name()));
        self.row_formula(source, "MOVE_TO_ROW_CENTRE", |formula| {
            let to = formula.value(&sum.centre);
            formula
                .each_lane(format!("TOTAL[lane] = MOVED(centre[lane], TOTAL[lane], count, {to});"));
        });
    }

    fn define_stores(&self, source: &mut Source, reduction: &Reduction, rewrite: &mut Rewrite) {
        // Of rows that are joined, the first stores for all.
        let extents: Vec<i64> = reduction.joined.iter().map(|axis| axis.extent).collect();
        let once = |store: &Store| {
            let position = Index::ravel(&reduction.joined, &extents);
            store.element.clone().guarded(position, 1).store(&store.value)
        };
        let row_stores: Vec<Store> = reduction.row_stores.iter().map(once).collect();
        self.row_formula(source, "STORE_ROW", |formula| {
            formula.store(&rewrite.stores(&row_stores))
        });

        let steady = Fetched::new(&reduction.steady(), self.rows.lane.extent, rewrite);
        source.define("STEADY_WORDS", steady.words);
        let named = |value: &Expr| (rewrite.expr(value), source.fresh_name());
        let of_row: Vec<Named> = reduction.row_values().iter().map(named).collect();
        let (lanes, lane) = (self.rows.lane.extent, self.row_lane());
        let declared =
            |(value, name): &Named| format!("{} {name}[{lanes}];", value.kind().c_type());
        source.define("ROW_VALUES", of_row.iter().map(declared).collect::<String>());
        self.row_formula(source, "HOLD_STEADY", |formula| {
            steady.fetch(formula, "steady");
            steady.bind(formula, "steady");
            for (value, name) in &of_row {
                let text = formula.value(value);
                formula.each_lane(format!("{name}[lane] = {text};"));
            }
        });
        self.step_formula(source, "STORE_TERMS", |formula| {
            steady.bind(formula, "steady");
            of_row.iter().for_each(|(value, name)| formula.bind(value, format!("{name}[{lane}]")));
            add_terms(formula, &self.columns, "[item][lane]");
            formula.store(&rewrite.stores(&reduction.term_stores));
        });
    }

    /// Only a launch shows whether a store lies on what the folds read.
    fn define_twins(
        &self,
        source: &mut Source,
        reduction: &Reduction,
        rewrite: &mut Rewrite,
        twins: i64,
    ) {
        source.define("TWINS", twins);
        let reads = space::loads(&Expr::parts(reduction.stages.iter().flatten()));
        source.formula("NOTE_IN_PLACE", &self.at_step(), &["flag"], Some(self.lane()), |formula| {
            for Store { element, .. } in reduction.term_stores.iter().filter(|_| twins > 1) {
                for read in reads.iter().filter(|read| read.axes() == element.axes()) {
                    let [from, to] =
                        [read, element].map(|it| formula.any_address(&rewrite.element(it)));
                    formula.line(format!("flag |= {from} == {to};"));
                }
            }
        });
    }

    /// Has each work-group store its share of the columns, and returns the stores that total them.
    fn define_columns(
        &self,
        planner: &mut Planner,
        source: &mut Source,
        reduction: &Reduction,
        rewrite: &mut Rewrite,
    ) -> Result<Vec<Store>> {
        source.define("COLUMNS", self.columns.len());
        if self.columns.is_empty() {
            return Ok(Vec::new());
        }
        let group = Axis::new(self.teams.groups);
        let (mut shares, mut totals) = (Vec::new(), Rewrite::default());
        for whole in &space::folds(&reduction.columns) {
            let data_type = whole.kind().data_type(space::real_type(&reduction.stores()));
            let place = planner.temporary(data_type, &[&[group], &reduction.terms[..]].concat())?;
            shares.push(place.store(whole));
            totals = totals.replace(whole, place.load().fold(fold(whole).combine, &[group]));
        }
        source.number("ROWS", Axis::volume(&reduction.rows));
        source.number("ALL_TEAMS", group.extent * self.teams.in_group());
        source.define("COLUMN_FOLDS(X)", listed(&self.columns));
        let at = [("group", group), ("step", self.terms.run)];
        source.formula("STORE_COLUMNS", &at, &["item"], Some(self.terms.lane), |formula| {
            for (expr, name) in &self.columns {
                formula.bind(expr, format!("{name}[item][lane]"));
            }
            formula.store(&rewrite.stores(&shares));
        });
        Ok(totals.stores(&reduction.columns))
    }
}

fn combine(expr: &Expr) -> String {
    fold(expr).combine.function(expr.kind())
}

fn listed(folds: &[Named]) -> String {
    let entry =
        |(expr, name): &Named| format!("X({}, {}, {name}) ", expr.kind().c_type(), combine(expr));
    folds.iter().map(entry).collect()
}

fn add_terms(formula: &mut Formula, folds: &[Named], subscript: &str) {
    for (expr, name) in folds {
        let (term, guards) = fold(expr).unguarded();
        let (term, total) = (formula.value(term), format!("{name}{subscript}"));
        formula.each_lane_where(&guards, format!("{total} = {}({total}, {term});", combine(expr)));
    }
}
