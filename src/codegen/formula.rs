//! Writes expressions out as the macros that a `.cl` file calls.
//!
//! A formula may work on a run of neighbours at once. The axis along the run is its lane: a value
//! that varies along it is an array, which the compiler keeps in registers.

use std::collections::HashMap;

use super::{Atom, Axis, Bound, Combine, Element, Expr, Fold, Index, Kind, Node, Rewrite, Source};
use crate::device::Tier;

/// A long sum takes its terms this many at a time, or its roundings would pile up.
const BATCH: i64 = 128;

pub struct Formula<'s, 'a> {
    pub(super) source: &'s mut Source<'a>,
    pub(super) lane: Option<Axis>,
    /// Runs that the kernel has already loaded, by the name of their words.
    pub(super) fetched: HashMap<Element, String>,
    /// A test that is settled when the kernel is compiled, and a narrower walk that it implies.
    narrowing: Option<(&'static str, Rewrite)>,
    pub(super) axes: HashMap<Axis, String>,
    values: HashMap<Expr, String>,
    lines: Vec<String>,
}

impl<'a> Source<'a> {
    /// Defines the macro `name`, a block of statements. Its parameters are the names of `axes`,
    /// then the `extra` ones that `write` uses itself.
    pub fn formula(
        &mut self,
        name: &str,
        axes: &[(&str, Axis)],
        extra: &[&str],
        lane: Option<Axis>,
        write: impl FnOnce(&mut Formula<'_, 'a>),
    ) {
        let lane = lane.filter(|lane| lane.extent > 1);
        let named = axes.iter().map(|&(name, axis)| (axis, format!("(index_t)({name})")));
        let mut formula = Formula {
            source: self,
            lane,
            fetched: HashMap::new(),
            narrowing: None,
            axes: named.chain(lane.map(|lane| (lane, "lane".to_string()))).collect(),
            values: HashMap::new(),
            // For what is the same in every lane, and is read outside a loop over them.
            lines: vec!["const uint lane = 0;".to_string()],
        };
        write(&mut formula);
        let body = formula.lines.join("\n");
        let parameters: Vec<&str> =
            axes.iter().map(|axis| axis.0).chain(extra.iter().copied()).collect();
        self.define(&format!("{name}({})", parameters.join(", ")), format!("{{\n{body}\n}}"));
    }
}

impl Formula<'_, '_> {
    pub fn line(&mut self, line: String) {
        self.lines.push(line);
    }

    /// `statement` for each value of `lane`, or once where there are no lanes.
    pub fn each_lane(&mut self, statement: String) {
        let count = self.lane.map_or(1, |lane| lane.extent);
        self.line(format!("EACH_LANE({count}) {statement}"));
    }

    /// `statement` for each lane in which none of `guards` is zero.
    pub fn each_lane_where(&mut self, guards: &[Expr], statement: String) {
        let tests: String = guards.iter().map(|it| format!("{} && ", self.value(it))).collect();
        let (test, lanes) = (format!("{tests}1"), self.lane.map_or(1, |lane| lane.extent));
        let all = format!("EACH_LANE({lanes}) {statement}");
        let some = format!("EACH_LANE({lanes}) if ({test}) {statement}");
        let has_ends = |guard: &Expr| match (guard.node(), self.lane) {
            (Node::Inside(bounds), Some(lane)) => {
                bounds.iter().all(|it| it.index.step(lane).is_some())
            }
            _ => false,
        };
        self.line(if !guards.iter().any(|guard| self.varies(guard)) {
            format!("if ({test}) {all}")
        } else if guards.iter().all(has_ends) {
            // Nearly every run is whole, which its two ends show.
            format!("{{ bool is_whole = {test}; {{ const uint lane = {lanes} - 1; is_whole &= {test}; }}")
                + &format!(" if (is_whole) {{ {all} }} else {{ {some} }} }}")
        } else {
            some
        });
    }

    /// The text of an `index_t` that is passed with the launch.
    pub fn number(&mut self, role: impl std::hash::Hash, value: i64) -> String {
        self.source.reach(value);
        self.source.integer(role, value)
    }

    /// Has `expr` read as `text`, which may use `lane`, in place of being computed.
    pub fn bind(&mut self, expr: &Expr, text: impl Into<String>) {
        self.values.insert(expr.clone(), text.into());
    }

    /// Promises that `axis` is below `extent` wherever the text `test` is true. Bounds that then
    /// hold are skipped.
    pub fn promise(&mut self, test: &'static str, axis: Axis, extent: i64) {
        self.narrowing = Some((test, Rewrite::default().walk(&[axis], Axis::new(extent))));
    }

    pub(super) fn varies(&self, expr: &Expr) -> bool {
        expr.varies_along(self.lane.as_slice())
    }

    /// Computes `expr`, unless that is done, and gives the text of its value at `lane`.
    pub fn value(&mut self, expr: &Expr) -> String {
        if let Some(known) = self.values.get(expr) {
            return known.clone();
        }
        let text = match expr.node() {
            // These two decide which operations remain, so they are worth a kernel of their own.
            Node::Real(value) if value.to_bits() == 0 || *value == 1.0 => format!("(real){value}"),
            Node::Real(value) => self.source.real(expr, *value),
            Node::Index(index) => format!("({}){}", expr.kind().c_type(), self.index(index)),
            Node::Inside(bounds) => self.condition(bounds),
            Node::Load(element) => self.load(element),
            Node::Call(function, arguments) => {
                function.library.into_iter().for_each(|library| self.source.include(library));
                let arguments: Vec<String> = arguments.iter().map(|a| self.value(a)).collect();
                format!("{}({})", function.name, arguments.join(", "))
            }
            Node::Fold(fold) => self.fold(expr, fold),
        };
        let name = self.variable(expr, &text);
        self.bind(expr, &name);
        name
    }

    /// Declares a variable that is shaped like `expr`, and starts as `text`.
    fn variable(&mut self, expr: &Expr, text: &str) -> String {
        let (name, c_type) = (self.source.fresh_name(), expr.kind().c_type());
        match self.lane.filter(|_| self.varies(expr)) {
            Some(Axis { extent, .. }) => {
                self.line(format!(
                    "{c_type} {name}[{extent}]; EACH_LANE({extent}) {name}[lane] = {text};"
                ));
                format!("{name}[lane]")
            }
            None => {
                self.line(format!("{c_type} {name} = {text};"));
                name
            }
        }
    }

    /// Computes the parts of `expr` that stay the same along `axes`, ahead of a loop over them.
    pub fn hoist(&mut self, expr: &Expr, axes: &[Axis]) {
        let parts = Expr::parts([expr]);
        for part in parts.iter().filter(|part| !part.varies_along(axes)) {
            if part.axes().iter().all(|axis| self.axes.contains_key(axis)) {
                self.value(part);
            }
        }
    }

    /// A fold that one work-item makes alone.
    fn fold(&mut self, expr: &Expr, fold: &Fold) -> String {
        self.hoist(&fold.term, &fold.axes);
        let count = fold.count.as_ref().map(|count| self.value(count));
        // Lanes may differ in their counts: they all loop for the longest.
        let longest = self.source.fresh_name();
        if let Some(count) = &count {
            self.line(format!("long {longest} = 0;"));
            self.each_lane(format!("{longest} = max_long({longest}, {count});"));
        }
        let mut is_counted = String::new();
        let identity = self.value(&fold.combine.identity(expr.kind()));
        let total = self.variable(expr, &identity);
        let is_batched = fold.combine == Combine::Sum
            && expr.kind() == Kind::Real
            && Axis::volume(&fold.axes) > 4 * BATCH;
        let (batch, taken) = match is_batched {
            true => (self.variable(expr, &identity), self.source.fresh_name()),
            false => (total.clone(), String::new()),
        };
        if is_batched {
            self.line(format!("uint {taken} = 0;"));
        }
        let outside = (self.axes.clone(), self.values.clone(), self.fetched.clone());
        // A fold's axis hides any outer use of the same axis.
        self.values.retain(|known, _| !known.varies_along(&fold.axes));
        self.fetched.clear();
        let is_unrolled = self.source.target.tier < Tier::General && fold.is_short();
        for &axis in &fold.axes {
            let name = self.source.fresh_name();
            self.source.reach(axis.extent);
            let (unroll, extent) = match is_unrolled {
                true => ("UNROLL ", axis.extent.to_string()),
                false => ("", self.source.integer(axis, axis.extent)),
            };
            let limit = match &count {
                Some(count) => {
                    is_counted = format!("if ((long){name} < {count}) ");
                    format!("min((index_t){longest}, {extent})")
                }
                None => extent,
            };
            self.line(format!("{unroll}for (index_t {name} = 0; {name} < {limit}; {name}++) {{"));
            self.axes.insert(axis, name);
        }
        let term = self.value(&fold.term);
        let combine = fold.combine.function(expr.kind());
        let lanes = self.lane.filter(|_| self.varies(expr)).map_or(1, |lane| lane.extent);
        self.line(format!("EACH_LANE({lanes}) {is_counted}{batch} = {combine}({batch}, {term});"));
        let flush = format!("EACH_LANE({lanes}) {total} += {batch}, {batch} = 0;");
        let close = "}".repeat(fold.axes.len());
        self.line(match is_batched {
            true => format!("if (++{taken} % {BATCH} == 0) {flush} {close} {flush}"),
            false => close,
        });
        (self.axes, self.values, self.fetched) = outside;
        total
    }

    /// The text of an `index_t`, which may use `lane`. Sums wrap, so only their results must fit.
    pub fn index(&mut self, index: &Index) -> String {
        let (min, max) = index.range();
        self.source.reach(min);
        self.source.reach(max);
        let mut parts = Vec::new();
        match index.constant() {
            0 => {}
            1 => parts.push("1u".to_string()),
            constant => parts.push(self.source.integer(index, constant)),
        }
        // The lane comes last, so that the compiler shares the rest among lanes. Among open axes,
        // the way in which the sum was built must leave no trace.
        let is_open = index.terms().iter().any(|term| term.0.is_open());
        let mut terms: Vec<_> = index.terms().iter().enumerate().collect();
        terms.sort_by_key(|(_, (atom, _))| {
            let axis = match atom {
                Atom::Axis(axis) if is_open => Some(*axis),
                _ => None,
            };
            (self.lane.is_some_and(|lane| atom.mentions(lane)), axis.is_none(), axis)
        });
        for (position, (atom, factor)) in terms {
            // An open axis may have a stride of 1 just because an inner dim is 1.
            let (is_open, atom) = (atom.is_open(), self.atom(atom));
            parts.push(match factor {
                1 if !is_open => atom,
                _ => {
                    format!("{atom} * {}", self.source.integer((index.terms(), position), *factor))
                }
            });
        }
        if parts.is_empty() { "0u".to_string() } else { format!("({})", parts.join(" + ")) }
    }

    fn atom(&mut self, atom: &Atom) -> String {
        match atom {
            Atom::Axis(axis) => self.axes[axis].clone(),
            Atom::Value(value) => format!("(index_t){}", self.value(value)),
            Atom::Quotient(dividend, divisor) => {
                let dividend = self.index(dividend);
                self.source.quotient(atom, &dividend, *divisor)
            }
        }
    }

    /// The text of a test that all of `bounds` hold, which may use `lane`.
    pub fn condition(&mut self, bounds: &[Bound]) -> String {
        let mut tests = Vec::new();
        for bound in bounds.iter().filter(|bound| !bound.always_holds()) {
            self.source.reach(bound.extent);
            let extent = self.source.integer(&bound.index, bound.extent);
            let promised = self.narrowing.as_mut().and_then(|(test, narrow)| {
                let holds = Bound::new(narrow.index(&bound.index), bound.extent).always_holds();
                holds.then(|| format!("{test} || "))
            });
            let promised = promised.unwrap_or_default();
            tests.push(format!("({promised}{} < {extent})", self.index(&bound.index)));
        }
        if tests.is_empty() { "1".to_string() } else { format!("({})", tests.join(" & ")) }
    }
}
