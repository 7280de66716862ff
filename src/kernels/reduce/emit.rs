//! The macros that `reduce.cl` calls.

use super::{Reduction, Teams, fold};
use crate::codegen::{Axis, CENTRED, Centred, Element, Expr, Formula, Launch, Rewrite, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, Runs, ceil_div};

/// A fold, and the name of the array that the kernel keeps it in.
type Named = (Expr, String);

/// What the kernel keeps between its macros, and where it is at.
struct Kept {
    teams: Teams,
    rows: Runs,
    terms: Runs,
    stages: Vec<Vec<Named>>,
    /// Whether the second stage's sums run during the first stage's pass.
    is_running: bool,
    columns: Vec<Named>,
    /// With the first of each one's words.
    held: Vec<(Element, i64)>,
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

    let mut source = Source::new(planner.target);
    let mut named = |folds: &[Expr]| -> Vec<Named> {
        folds.iter().map(|fold| (rewrite.expr(fold), source.fresh_name())).collect()
    };
    let stages: Vec<_> = reduction.stages.iter().map(|stage| named(stage)).collect();
    let column_folds = space::folds(&reduction.columns);
    let columns = named(&column_folds);
    let mut words = 0;
    let mut place = |element: &Element| {
        let first = words;
        words += ceil_div(teams.lanes * element.data_type.bits(), 32);
        (rewrite.element(element), first)
    };
    let held = reduction.held().iter().map(&mut place).collect();
    let is_running = teams.chunks() > 1 && reduction.centred().is_some();
    let kept = Kept { teams, rows, terms, stages, is_running, columns, held };

    kept.define_shape(&mut source, words.max(1), !reduction.term_stores.is_empty());
    kept.define_stages(&mut source);
    source.formula("STORE_ROW", &kept.at_step()[..1], &[], Some(rows.lane), |formula| {
        kept.bind_folds(formula);
        formula.store(&rewrite.stores(&reduction.row_stores));
    });
    kept.formula(&mut source, "STORE_TERMS", |formula| {
        add_terms(formula, &kept.columns, "[item][lane]");
        formula.store(&rewrite.stores(&reduction.term_stores));
    });

    let group = Axis::new(teams.groups);
    let (mut shares, mut rest) = (Vec::new(), Rewrite::default());
    for whole in &column_folds {
        let data_type = whole.kind().data_type(space::real_type(&reduction.stores()));
        let place = planner.temporary(data_type, &[&[group], &reduction.terms[..]].concat())?;
        shares.push(place.store(whole));
        rest = rest.replace(whole, place.load().fold(fold(whole).combine, &[group]));
    }
    source.define("COLUMNS", u8::from(has_columns));
    if has_columns {
        source.number("ROWS", Axis::volume(&reduction.rows));
        source.number("ALL_TEAMS", all_teams);
        source.define("COLUMN_FOLDS(X)", listed(&kept.columns));
        let at = [("group", group), ("step", terms.run)];
        source.formula("STORE_COLUMNS", &at, &["item"], Some(terms.lane), |formula| {
            for (expr, name) in &kept.columns {
                formula.bind(expr, format!("{name}[item][lane]"));
            }
            formula.store(&rewrite.stores(&shares));
        });
    }
    let Teams { groups, group_size, .. } = teams;
    let launch = Launch { entry: "reduce", text: include_str!("reduce.cl"), groups, group_size };
    planner.launch("reduce", source, launch)?;
    if has_columns { planner.dispatch(rest.stores(&reduction.columns)) } else { Ok(()) }
}

impl Kept {
    fn at_step(&self) -> [(&'static str, Axis); 2] {
        [("row", self.rows.run), ("step", self.terms.run)]
    }

    fn lane(&self) -> Axis {
        if self.teams.along_row { self.terms.lane } else { self.rows.lane }
    }

    fn bind_folds(&self, formula: &mut Formula) {
        let lane = if self.teams.along_row { "0" } else { "lane" };
        for (fold, name) in self.stages.iter().flatten() {
            formula.bind(fold, format!("{name}[{lane}]"));
        }
    }

    /// Defines a macro for one step that is held.
    fn formula(&self, source: &mut Source, name: &str, write: impl FnOnce(&mut Formula)) {
        source.formula(name, &self.at_step(), &["item"], Some(self.lane()), |formula| {
            self.bind_folds(formula);
            for (element, first) in &self.held {
                formula.bind_fetched(element, format!("(held[item] + {first})"));
            }
            write(formula);
        });
    }

    fn define_shape(&self, source: &mut Source, words: i64, has_term_stores: bool) {
        let Teams { along_row, lanes, size, group_size, held, .. } = self.teams;
        let chunks = self.teams.chunks();
        let spare_bytes = source.target.device.local_bytes as i64 - 8 * group_size;
        let room = spare_bytes / (4 * held * words * group_size);
        let kept = if has_term_stores && along_row { room.clamp(0, chunks - 1) } else { 0 };
        for (name, value) in [
            ("ALONG_ROW", along_row.into()),
            ("LANES", lanes),
            ("TEAM", size),
            ("HELD", held),
            ("WORDS", words),
            ("RESIDENT", (chunks == 1).into()),
            ("KEPT", kept),
            ("HAS_TERM_STORES", has_term_stores.into()),
        ] {
            source.define(name, value);
        }
        if chunks == 1 {
            source.define("CHUNKS", 1)
        } else {
            source.number("CHUNKS", chunks)
        }
        source.formula("HOLD", &self.at_step(), &["words"], Some(self.lane()), |formula| {
            for (element, first) in &self.held {
                formula.fetch(element, &format!("(words + {first})"));
            }
        });
    }

    fn define_stages(&self, source: &mut Source) {
        let running: &[Named] = if self.is_running { &self.stages[1] } else { &[] };
        let running: Vec<(Centred, &String)> = running
            .iter()
            .map(|(expr, name)| (Centred::of(fold(expr)).expect("walking keeps its form"), name))
            .collect();
        let list = running.iter().map(|(it, name)| format!("X({}, {name}_own) ", it.about.name()));
        if self.is_running {
            source.include(CENTRED);
        }
        source.define("RUNNING_SUMS(X)", list.collect::<String>());
        for (number, stage) in self.stages.iter().enumerate() {
            source.define(&format!("FOLDS_{number}(X)"), listed(stage));
            let (add, body) = (format!("ADD_{number}"), format!("ADD_TERMS_{number}"));
            if number == 1 && self.is_running {
                source.define(&add, format!("{body}(row)"));
                source.formula(&body, &self.at_step()[..1], &[], Some(self.lane()), |formula| {
                    self.bind_folds(formula);
                    running.iter().for_each(|(sum, name)| move_running(formula, sum, name));
                });
                continue;
            }
            source.define(&add, format!("PASS({body})"));
            self.formula(source, &body, |formula| {
                add_terms(formula, stage, "[lane]");
                for (sum, name) in running.iter().filter(|_| number == 0) {
                    add_running(formula, sum, name, (!self.teams.along_row).then_some(self.lane()));
                }
            });
        }
        let stages: String = (0..self.stages.len()).map(|number| format!("X({number}) ")).collect();
        source.define("STAGES(X)", stages);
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
        let (term, total) = (formula.value(&fold(expr).term), format!("{name}{subscript}"));
        formula.each_lane(format!("{total} = {}({total}, {term});", combine(expr)));
    }
}

/// Lanes have sums of their own only if they run `across` rows.
fn add_running(formula: &mut Formula, sum: &Centred, name: &str, across: Option<Axis>) {
    let value = formula.value(&sum.value);
    let own = format!("{name}_own[{}]", across.map_or("0", |_| "lane"));
    let guards: String =
        sum.guards.iter().map(|guard| format!("if ({}) ", formula.value(guard))).collect();
    formula.each_lane(format!("{guards}{own} = {}_add({own}, {value});", sum.about.name()));
    // Tells the compiler that one count, and one division by it, serves every lane.
    if across.is_some_and(|lane| !sum.guards.iter().any(|guard| guard.varies_along(&[lane]))) {
        formula.each_lane(format!("{own}.count = {name}_own[0].count;"));
    }
}

fn move_running(formula: &mut Formula, sum: &Centred, name: &str) {
    let (centre, own) = (formula.value(&sum.centre), format!("{name}_own[lane]"));
    let about = sum.about.name();
    formula.each_lane(format!(
        "{name}[lane] = {about}_moved({own}.centre, {own}.total, {own}.count, {centre});"
    ));
}
