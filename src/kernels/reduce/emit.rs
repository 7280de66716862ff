//! The constants and the functions that `reduce.cl` declares.

use super::fetched::Fetched;
use super::problem::{Reduction, reduce};
use super::teams::Teams;
use super::totals::Totals;
use crate::codegen::{
    About, Axis, Centred, Expr, Formula, Index, Kind, Launch, Op, Rewrite, Signature, Source, Store,
};
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::signals::Counts;
use crate::kernels::space::{self, Vectors};
use crate::kernels::tile::{SHARE, nvidia};

const HELD: [&str; 2] = ["held[item]", "held[0]"];

/// A reduction, in the terms that the kernel counts in.
struct Walked<'a> {
    reduction: &'a Reduction,
    teams: Teams,
    rows: Vectors,
    terms: Vectors,
    totals: Totals,
    /// The number of each stage's first reduction, and then of the columns' first.
    firsts: Vec<usize>,
    held: Fetched,
}

pub fn launch(planner: &mut Planner, reduction: &Reduction, teams: Teams) -> Result<()> {
    let (row_width, term_width) = if teams.along_row { (1, teams.width) } else { (teams.width, 1) };
    let (all_teams, has_columns) = (teams.groups * teams.in_group(), !reduction.columns.is_empty());
    // Work-items past the end still meet the barriers, so their elements are guarded instead.
    let mut rows = Vectors::new(&reduction.rows, row_width, all_teams);
    if has_columns {
        rows.index = Axis::new(rows.index.extent + all_teams);
    }
    let whole_chunks = if teams.parts > 1 { teams.parts * teams.chunks() } else { 1 };
    let terms = Vectors::new(&reduction.terms, term_width, teams.size * teams.held * whole_chunks);
    let mut rewrite = terms.walk(rows.walk(Rewrite::default(), &reduction.rows), &reduction.terms);
    let totals = Totals::new(reduction, &mut rewrite);
    let firsts = (0..=reduction.stages.len())
        .map(|stage| reduction.stages[..stage].concat().len())
        .collect();
    let held = Fetched::new(&reduction.held(), &reduction.terms, teams.width, &mut rewrite);
    let walked = Walked { reduction, teams, rows, terms, totals, firsts, held };

    let (mut source, ptx) = (planner.source(), planner.target.device.ptx_target());
    source.hints_cache = ptx >= 80 && !teams.is_resident() && !reduction.term_stores.is_empty();
    // `exchange` has a word for each reduction of each warp.
    let has_shuffles =
        ptx >= 70 && walked.totals.data_type.bits() == 32 && walked.first_column() <= 64;
    source.define("HAS_SHUFFLES", u8::from(has_shuffles));
    has_shuffles.then(|| source.include(nvidia::WARP));
    source.include(SHARE);
    source.values = walked.values();
    walked.totals.declare(&mut source);
    walked.define_shape(&mut source);
    walked.define_stages(&mut source);
    walked.define_stores(&mut source, &mut rewrite);
    let prefetches = has_shuffles && teams.along_row && teams.is_resident() && !has_columns;
    walked.define_prefetches(&mut source, &mut rewrite, prefetches);
    let column_totals = walked.define_columns(planner, &mut source, &mut rewrite)?;
    let twins = teams.twins(reduction, walked.held.words, planner.target);
    walked.define_twins(&mut source, &mut rewrite, twins);
    walked.define_parts(planner, &mut source)?;

    let (groups, group_size) = (twins * teams.parts * teams.groups, teams.group_size);
    planner.launch_in_rounds(
        source,
        Launch { entry: "reduce", text: include_str!("reduce.cl"), groups, group_size },
    )?;
    if has_columns { planner.dispatch(column_totals) } else { Ok(()) }
}

impl Walked<'_> {
    fn at_step(&self) -> [(&'static str, Axis); 2] {
        [("row", self.rows.index), ("step", self.terms.index)]
    }

    fn vector(&self) -> Axis {
        if self.teams.along_row { self.terms.within } else { self.rows.within }
    }

    /// The subscript of what is kept for each row.
    fn of_row(&self) -> &'static str {
        if self.teams.along_row { "0" } else { "e" }
    }

    fn first_column(&self) -> usize {
        self.firsts[self.firsts.len() - 1]
    }

    /// The words of a member's chunk, of its totals, and of the step that it works on.
    fn values(&self) -> i64 {
        let Teams { width, held, .. } = self.teams;
        let (rows, all) = (self.first_column() as i64, self.totals.all.len() as i64);
        let totals = width * (rows + held * (all - rows)) * self.totals.data_type.bits() / 32;
        held * self.held.words + totals + 2 * width
    }

    fn bind_totals(&self, formula: &mut Formula) {
        for (which, expr) in self.totals.all[..self.first_column()].iter().enumerate() {
            formula.bind(
                expr,
                self.totals.read(which, &format!("totals[{which}][{}]", self.of_row())),
            );
        }
    }

    /// Has `function` take a row, its totals, and any `more`.
    fn for_row(&self, function: Signature, more: &str, write: impl FnOnce(&mut Formula)) {
        let function = function.axes(&self.at_step()[..1]).vector(self.rows.within);
        function.parameters(&format!("Totals totals{more}")).body(|formula| {
            self.bind_totals(formula);
            write(formula);
        });
    }

    /// Has `function` take one step that is held, the row's totals, and `more`.
    fn for_step(&self, function: Signature, more: &str, write: impl FnOnce(&mut Formula)) {
        let function = function.axes(&self.at_step()).vector(self.vector());
        function.parameters(&format!("const uint item, Chunk held, Totals totals, {more}")).body(
            |formula| {
                self.bind_totals(formula);
                self.promise_early_steps(formula);
                self.held.bind(formula, HELD);
                write(formula);
            },
        );
    }

    /// Of a resident row's steps, only a member's last may lie past the end.
    fn promise_early_steps(&self, formula: &mut Formula) {
        let Teams { size, held, .. } = self.teams;
        if self.teams.has_whole_early_steps() {
            formula.promise("item < HELD - 1", self.terms.index, (held - 1) * size);
        }
    }

    fn define_shape(&self, source: &mut Source) {
        let (reduction, teams @ Teams { along_row, width, size, held, .. }) =
            (self.reduction, self.teams);
        source.constants([
            ("ALONG_ROW", along_row.into()),
            ("JOINED", Axis::volume(&reduction.joined)),
            ("WIDTH", width),
            ("HELD", held),
            ("WORDS", self.held.words),
            ("RESIDENT", teams.is_resident().into()),
            ("KEPT", teams.kept(reduction, self.held.words, source.target)),
            ("EXCHANGE_BYTES", teams.exchange_bytes(reduction)),
            ("HAS_TERM_STORES", (!reduction.term_stores.is_empty()).into()),
            ("OPEN_TEAM", teams.has_open_size().into()),
            ("TEAM", if teams.has_open_size() { 1 } else { size }),
            ("STAGES", reduction.stages.len() as i64),
            ("REDUCTIONS", self.first_column() as i64),
            ("COLUMNS", (self.totals.all.len() - self.first_column()) as i64),
        ]);
        source.number("team_log2", size.ilog2().into());
        source.number("chunks", teams.chunks());
        source.number("rows", Axis::volume(&reduction.rows));
        source.number("all_teams", teams.groups * teams.in_group());
        for (stage, first) in self.firsts.iter().enumerate() {
            let head = "uint first_reduction(const uint stage)".into();
            source.add_function(
                head,
                Some(format!("stage == {stage}")),
                format!("return {first};"),
            );
        }
        let function =
            source.function("void load_step").axes(&self.at_step()).vector(self.vector());
        function.parameters("const uint item, Chunk held, bool is_last_use").body(|formula| {
            formula.is_last_use = "is_last_use";
            self.promise_early_steps(formula);
            self.held.fetch(formula, HELD);
        });
    }

    /// The second stage, and its anchor in the first, if it saves reading the row again by running
    /// in that one's pass.
    fn running(&self) -> Option<(Centred, usize)> {
        let (_, anchor) = self.reduction.centred().filter(|_| !self.teams.is_resident())?;
        let sum = Centred::of(reduce(&self.totals.all[self.firsts[1]]))?;
        let has_one_count =
            self.teams.along_row || !sum.guards.iter().any(|it| it.varies_along(&[self.vector()]));
        // Open rows are small enough to read again, which leaves a variance one rounding fewer.
        let is_read_again = self.teams.is_open && sum.about == About::Square;
        (has_one_count && !is_read_again && !self.totals.data_type.is_integer())
            .then_some((sum, anchor))
    }

    fn define_stages(&self, source: &mut Source) {
        let (along_row, running) = (self.teams.along_row, self.running());
        // A partial total for each element shortens the chains, but each would need its own centre.
        let partials = if along_row && running.is_some() { 1 } else { self.vector().extent };
        source.constants([("PARTIALS", partials), ("RUNNING", running.is_some().into())]);
        for (stage, range) in self.firsts.windows(2).enumerate() {
            let function = source.function("void add_terms").case("stage", stage);
            self.for_step(function, "const real *centres, index_t *count", |formula| {
                match &running {
                    Some((sum, _)) if stage == 0 => {
                        let is_counted = if along_row { "1" } else { "e == 0" };
                        formula.each_element_where(&sum.guards, format!("*count += {is_counted};"));
                    }
                    Some((sum, _)) => formula.bind(&sum.centre, "centres[e % PARTIALS]"),
                    None => {}
                }
                for which in range[0]..range[1] {
                    self.totals.add_terms(
                        formula,
                        which,
                        &format!("totals[{which}][e % PARTIALS]"),
                    );
                }
            });
        }
        let Some((sum, anchor)) = running else { return };
        source.reach(self.terms.index.extent * self.terms.within.extent);
        source.define("ANCHOR", anchor);
        for (head, op, operands) in [
            (
                "real centre_of(real anchor, real count)",
                Op::Centre(sum.about),
                &["anchor", "count"][..],
            ),
            (
                "real recentred(real from, real total, real count, real to)",
                Op::Recentre(sum.about),
                &["from", "total", "count", "to"],
            ),
        ] {
            let call = op.text(
                Kind::Real,
                Kind::Real,
                &Vec::from_iter(operands.iter().map(|it| it.to_string())),
            );
            source.add_function(head.into(), None, format!("return {call};"));
        }
        self.for_row(source.function("void row_centres"), ", real *centres", |formula| {
            let centre = formula.value(&sum.centre);
            formula.each_element(format!("centres[e] = {centre};"));
        });
    }

    fn define_stores(&self, source: &mut Source, rewrite: &mut Rewrite) {
        let reduction = self.reduction;
        // Of rows that are joined, the first stores for all.
        let extents: Vec<i64> = reduction.joined.iter().map(|axis| axis.extent).collect();
        let once = |store: &Store| {
            let position = Index::ravel(&reduction.joined, &extents);
            store.element.clone().guarded(position, 1).store(&store.value)
        };
        let row_stores: Vec<Store> = reduction.row_stores.iter().map(once).collect();
        self.for_row(source.function("void store_row"), "", |formula| {
            formula.store(&rewrite.stores(&row_stores))
        });

        let steady = Fetched::new(&reduction.steady(), &[], self.rows.within.extent, rewrite);
        let values: Vec<Expr> =
            reduction.row_values().iter().map(|value| rewrite.expr(value)).collect();
        let field = |(number, value): (usize, &Expr)| {
            format!(" {} value{number}[{}];", value.kind().c_type(), self.rows.within.extent)
        };
        let fields: String = values.iter().enumerate().map(field).collect();
        source.typedef("Row", format!("struct {{ uint words[{}];{fields} }}", steady.words));
        self.for_row(source.function("void prepare_row"), ", Row *shared", |formula| {
            steady.fetch(formula, ["shared->words"; 2]);
            steady.bind(formula, ["shared->words"; 2]);
            for (number, value) in values.iter().enumerate() {
                let text = formula.value(value);
                formula.each_element(format!("shared->value{number}[e] = {text};"));
            }
        });
        self.for_step(
            source.function("void store_terms"),
            "const Row *shared, ColumnTotals columns",
            |formula| {
                steady.bind(formula, ["shared->words"; 2]);
                for (number, value) in values.iter().enumerate() {
                    formula.bind(value, format!("shared->value{number}[{}]", self.of_row()));
                }
                for (column, which) in (self.first_column()..self.totals.all.len()).enumerate() {
                    self.totals.add_terms(formula, which, &format!("columns[{column}][item][e]"));
                }
                formula.store(&rewrite.stores(&reduction.term_stores));
            },
        );
    }

    fn define_prefetches(&self, source: &mut Source, rewrite: &mut Rewrite, prefetches: bool) {
        let reduction = self.reduction;
        source.define("PREFETCHES", u8::from(prefetches));
        let late = if prefetches { reduction.late_loads() } else { Vec::new() };
        let (of_rows, others): (Vec<_>, Vec<_>) =
            late.into_iter().partition(|it| space::within(&it.axes(), &reduction.rows));
        let of_steps = others.into_iter().filter(|it| space::within(&it.axes(), &reduction.terms));
        for (name, loads) in
            [("void prefetch_row", of_rows), ("void prefetch_step", of_steps.collect())]
        {
            source.function(name).axes(&self.at_step()).vector(self.vector()).body(|formula| {
                for element in loads.iter().map(|it| rewrite.element(it)) {
                    let (is_inside, address) =
                        (formula.condition(&element.bounds), formula.any_address(&element));
                    formula.line(format!("if ({is_inside}) prefetch_l2({address});"));
                }
            });
        }
    }

    /// Only a launch shows whether a store lies on what the reductions read.
    fn define_twins(&self, source: &mut Source, rewrite: &mut Rewrite, twins: i64) {
        source.define("TWINS", twins);
        let reads = space::loads(&Expr::nodes(self.reduction.stages.iter().flatten()));
        source.function("bool is_in_place").axes(&self.at_step()).vector(self.vector()).body(
            |formula| {
                let mut test = String::from("false");
                for Store { element, .. } in self.reduction.term_stores.iter().filter(|_| twins > 1)
                {
                    for read in reads.iter().filter(|read| read.axes() == element.axes()) {
                        let [from, to] =
                            [read, element].map(|it| formula.any_address(&rewrite.element(it)));
                        test += &format!(" | ({from} == {to})");
                    }
                }
                formula.line(format!("return {test};"));
            },
        );
    }

    fn define_parts(&self, planner: &mut Planner, source: &mut Source) -> Result<()> {
        let teams = self.teams;
        source.define("PARTS", u8::from(teams.parts > 1));
        source.divisor("parts", teams.parts);
        if teams.parts == 1 {
            return Ok(());
        }
        Counts::new(planner, teams.groups * self.reduction.stages.len() as i64)?.declare(source);
        source.include(include_str!("parts.cl"));
        let dims = [teams.groups * teams.parts, self.first_column() as i64];
        source.pointer("part_totals", planner.scratch(self.totals.data_type, &dims)?.slot);
        Ok(())
    }

    /// Has each work-group store its share of the columns, and returns the stores that total them.
    fn define_columns(
        &self,
        planner: &mut Planner,
        source: &mut Source,
        rewrite: &mut Rewrite,
    ) -> Result<Vec<Store>> {
        let (reduction, group) = (self.reduction, Axis::new(self.teams.groups));
        let (mut shares, mut totals) = (Vec::new(), Rewrite::default());
        for whole in &space::reductions(&reduction.columns) {
            let data_type = whole.kind().data_type(space::real_type(&reduction.stores()));
            let place = planner.temporary(data_type, &[&[group], &reduction.terms[..]].concat())?;
            shares.push(place.store(whole));
            totals = totals.replace(whole, place.load().reduce(reduce(whole).combine, &[group]));
        }
        let function = source
            .function("void store_columns")
            .axes(&[("group", group), ("step", self.terms.index)]);
        function
            .parameters("const uint item, ColumnTotals columns")
            .vector(self.terms.within)
            .body(|formula| {
                for (column, which) in (self.first_column()..self.totals.all.len()).enumerate() {
                    formula.bind(
                        &self.totals.all[which],
                        self.totals.read(which, &format!("columns[{column}][item][e]")),
                    );
                }
                formula.store(&rewrite.stores(&shares));
            });
        Ok(totals.stores(&reduction.columns))
    }
}
