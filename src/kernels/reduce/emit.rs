//! The macros that `reduce.cl` calls.

use super::{MOST_HELD, Reduction, Teams};
use crate::codegen::{Axis, Element, Expr, Fold, Formula, Launch, Rewrite, Source};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::space::{self, Runs};

/// The values that the kernel keeps between its macros.
struct Kept {
    /// With the name of each one's array.
    stages: Vec<Vec<(Expr, String)>>,
    held: Vec<Element>,
    along_row: bool,
}

impl Kept {
    fn bind(&self, formula: &mut Formula) {
        for (fold, name) in self.stages.iter().flatten() {
            formula.bind(fold, format!("{name}[{}]", if self.along_row { "0" } else { "lane" }));
        }
        for (number, element) in self.held.iter().enumerate() {
            formula.bind_fetched(element, format!("held{number}[item]"));
        }
    }
}

fn fold(expr: &Expr) -> &Fold {
    expr.as_fold().expect("stages hold folds")
}

pub fn launch(planner: &mut Planner, reduction: &Reduction, teams: &Teams) -> Result<()> {
    let (row_lanes, term_lanes) = if teams.along_row { (1, teams.lanes) } else { (teams.lanes, 1) };
    // Work-items past the end still meet the barriers, so their elements are guarded instead.
    let rows = Runs::new(&reduction.rows, row_lanes, teams.group_size / teams.size);
    let terms = Runs::new(&reduction.terms, term_lanes, teams.size);
    let rewrite = rows.walk(Rewrite::default(), &reduction.rows);
    let mut rewrite = terms.walk(rewrite, &reduction.terms);
    let lane = if teams.along_row { terms.lane } else { rows.lane };

    let mut source = Source::new(planner.target);
    let mut name = |fold: &Expr| (rewrite.expr(fold), source.fresh_name());
    let stages: Vec<Vec<_>> =
        reduction.stages.iter().map(|stage| stage.iter().map(&mut name).collect()).collect();
    let is_held = teams.steps <= MOST_HELD;
    let mut held = space::loads(&Expr::parts(stages.iter().flatten().map(|named| &named.0)));
    let volume = Axis::volume(&rewrite.element(&reduction.lead).axes());
    held.retain(|e| is_held && e.data_type.bits() <= 32 && Axis::volume(&e.axes()) == volume);
    let kept = Kept { stages, held, along_row: teams.along_row };

    source.define("ALONG_ROW", u8::from(teams.along_row));
    source.define("LANES", teams.lanes);
    source.define("TEAM", teams.size);
    source.define("HELD", if is_held { teams.steps } else { 0 });
    source.number("STEPS", terms.run.extent);
    let declare = |(n, e): (usize, &Element)| {
        format!("uint held{n}[HELD][{}];", space::ceil_div(teams.lanes * e.data_type.bits(), 32))
    };
    source.define("DECLARE_HELD", kept.held.iter().enumerate().map(declare).collect::<String>());
    let at_step = [("row", rows.run), ("step", terms.run)];
    source.formula("HOLD", &at_step, &["item"], Some(lane), |formula| {
        for (number, element) in kept.held.iter().enumerate() {
            formula.fetch(element, &format!("held{number}[item]"));
        }
    });
    for (number, stage) in kept.stages.iter().enumerate() {
        let combine = |expr: &Expr| fold(expr).combine.function(expr.kind());
        let list = |(expr, name): &(Expr, String)| {
            format!("X({}, {}, {name}) ", expr.kind().c_type(), combine(expr))
        };
        source.define(&format!("FOLDS_{number}(X)"), stage.iter().map(list).collect::<String>());
        source.formula(
            &format!("ADD_TERMS_{number}"),
            &at_step,
            &["item"],
            Some(lane),
            |formula| {
                kept.bind(formula);
                for (expr, name) in stage {
                    let term = formula.value(&fold(expr).term);
                    formula.each_lane(format!(
                        "{name}[lane] = {}({name}[lane], {term});",
                        combine(expr)
                    ));
                }
            },
        );
    }
    let stages: String = (0..kept.stages.len()).map(|number| format!("X({number}) ")).collect();
    source.define("STAGES(X)", stages);
    source.formula("STORE_ROW", &at_step[..1], &[], Some(rows.lane), |formula| {
        kept.bind(formula);
        formula.store(&rewrite.stores(&reduction.row_stores));
    });
    source.formula("STORE_TERMS", &at_step, &["item"], Some(lane), |formula| {
        kept.bind(formula);
        formula.store(&rewrite.stores(&reduction.term_stores));
    });
    let Teams { groups, group_size, .. } = *teams;
    let launch = Launch { entry: "reduce", text: include_str!("reduce.cl"), groups, group_size };
    planner.launch("reduce", source, launch)
}
