//! Writes expressions out as the functions that a `.cl` file declares and calls.
//!
//! A formula may work on a vector of neighbours at once. A value that varies along the vector is an
//! array, which the compiler keeps in registers. `e` counts its elements.

use std::collections::HashMap;

use super::{
    Atom, Axis, Bound, Combine, Element, Expr, Index, Kind, Node, Reduce, Rewrite, Source,
};
use crate::device::Tier;

/// A long sum takes its terms this many at a time, or its roundings would pile up.
const BATCH: i64 = 128;

pub struct Formula<'s, 'a> {
    pub(super) source: &'s mut Source<'a>,
    pub(super) vector: Option<Axis>,
    /// Vectors that the kernel has already loaded, by the name of their words.
    pub(super) fetched: HashMap<Element, String>,
    /// Places whose addresses the kernel has computed, with their names.
    pub(super) anchors: Vec<(Element, String)>,
    /// A test that is settled when the kernel is compiled, and a narrower walk that it implies.
    narrowing: Option<(&'static str, Rewrite)>,
    /// Under [`Source::hints_cache`], the text of a test that loads will not be made again.
    pub is_last_use: &'static str,
    pub(super) axes: HashMap<Axis, String>,
    values: HashMap<Expr, String>,
    lines: Vec<String>,
}

/// `statement` for each `e` up to `count`. A short loop compiles sooner if it is written out.
pub(super) fn each(count: i64, statement: &str) -> String {
    match count {
        1 => statement.into(),
        ..=8 => (0..count).map(|e| format!("{{ const uint e = {e}; {statement} }} ")).collect(),
        _ => format!("EACH(e, {count}) {statement}"),
    }
}

/// The head of a function that is being defined. Its parameters are `args`, any that picks a case,
/// the axes, and then any others.
pub struct Signature<'s, 'a> {
    source: &'s mut Source<'a>,
    name: &'static str,
    case: Option<String>,
    parameters: Vec<String>,
    axes: HashMap<Axis, String>,
    vector: Option<Axis>,
}

impl<'a> Source<'a> {
    /// Starts a function. `name` has the result's type before it.
    pub fn function<'s>(&'s mut self, name: &'static str) -> Signature<'s, 'a> {
        let parameters = vec!["const Args *args".to_string()];
        let axes = self.variables.clone();
        Signature { source: self, name, case: None, parameters, axes, vector: None }
    }
}

impl<'a> Signature<'_, 'a> {
    /// Has the body serve where `parameter`, which callers pass a constant for, is `value`. That is
    /// how shared code takes a formula, in a language with no pointers to functions.
    pub fn case(mut self, parameter: &str, value: impl std::fmt::Display) -> Self {
        self.parameters.push(format!("const uint {parameter}"));
        Self { case: Some(format!("{parameter} == {value}")), ..self }
    }

    /// Has its case serve only where `test` holds too.
    pub fn when(self, test: Option<&str>) -> Self {
        let tests = Vec::from_iter(self.case.as_deref().into_iter().chain(test));
        Self { case: Some(tests.join(" && ")), ..self }
    }

    pub fn axes(mut self, axes: &[(&str, Axis)]) -> Self {
        for &(name, axis) in axes {
            self.parameters.push(format!("index_t {name}"));
            self.axes.insert(axis, name.to_string());
        }
        self
    }

    /// Declarations, which the body uses by name.
    pub fn parameters(mut self, declarations: &str) -> Self {
        self.parameters.push(declarations.to_string());
        self
    }

    /// Has the body work on all values of `axis` at once.
    pub fn vector(self, axis: Axis) -> Self {
        Self { vector: (axis.extent > 1).then_some(axis), ..self }
    }

    pub fn body(mut self, write: impl FnOnce(&mut Formula<'_, 'a>)) {
        self.axes.extend(self.vector.map(|axis| (axis, "e".to_string())));
        let mut formula = Formula {
            source: self.source,
            vector: self.vector,
            fetched: HashMap::new(),
            anchors: Vec::new(),
            narrowing: None,
            is_last_use: "false",
            axes: self.axes,
            values: HashMap::new(),
            // For what is the same along the vector, and is read outside a loop over it.
            lines: vec!["const uint e = 0;".to_string()],
        };
        write(&mut formula);
        let body = formula.lines.join("\n    ");
        let head = format!("{}({})", self.name, self.parameters.join(", "));
        self.source.add_function(head, self.case, body);
    }
}

impl Formula<'_, '_> {
    pub fn line(&mut self, line: String) {
        self.lines.push(line);
    }

    pub fn returns(&mut self, expr: &Expr) {
        let value = self.value(expr);
        self.line(format!("return {value};"));
    }

    /// The elements of the vector.
    pub(super) fn width(&self) -> i64 {
        self.vector.map_or(1, |vector| vector.extent)
    }

    /// `statement` for each value of `e`.
    pub fn each_element(&mut self, statement: String) {
        self.line(each(self.width(), &statement));
    }

    /// `statement` for each element in which none of `guards` is zero.
    pub fn each_element_where(&mut self, guards: &[Expr], statement: String) {
        let tests: String = guards.iter().map(|it| format!("{} && ", self.value(it))).collect();
        let (test, width) = (format!("{tests}1"), self.width());
        let all = each(width, &statement);
        let some = each(width, &format!("if ({test}) {statement}"));
        let has_ends = |guard: &Expr| match (guard.node(), self.vector) {
            (Node::Inside(bounds), Some(vector)) => {
                bounds.iter().all(|it| it.index.step(vector).is_some())
            }
            _ => false,
        };
        self.line(if !guards.iter().any(|guard| self.varies(guard)) {
            format!("if ({test}) {{ {all} }}")
        } else if guards.iter().all(has_ends) {
            // Nearly every vector is whole, which its two ends show.
            format!(
                "{{ bool is_whole = {test}; {{ const uint e = {width} - 1; is_whole &= {test}; }}"
            ) + &format!(" if (is_whole) {{ {all} }} else {{ {some} }} }}")
        } else {
            some
        });
    }

    /// The text of an `index_t` that is passed with the launch.
    pub fn number(&mut self, role: impl std::hash::Hash, value: i64) -> String {
        self.source.reach(value);
        self.source.integer(role, value)
    }

    /// Has `expr` read as `text`, which may use `e`, in place of being computed.
    pub fn bind(&mut self, expr: &Expr, text: impl Into<String>) {
        self.values.insert(expr.clone(), text.into());
    }

    /// Promises that `axis` is below `extent` wherever the text `test` is true. Bounds that then
    /// hold are skipped.
    pub fn promise(&mut self, test: &'static str, axis: Axis, extent: i64) {
        self.narrowing = Some((test, Rewrite::default().walk(&[axis], Axis::new(extent))));
    }

    pub(super) fn varies(&self, expr: &Expr) -> bool {
        expr.varies_along(self.vector.as_slice())
    }

    /// Computes `expr`, unless that is done, and gives the text of its value at `e`.
    pub fn value(&mut self, expr: &Expr) -> String {
        if let Some(known) = self.values.get(expr) {
            return known.clone();
        }
        self.source.computed.push(expr.clone());
        let text = match expr.node() {
            // These two decide which operations remain, so they are worth a kernel of their own.
            Node::Real(value) if value.to_bits() == 0 || *value == 1.0 => format!("(real){value}"),
            Node::Real(value) => self.source.real(expr, *value),
            Node::Index(index) => format!("({}){}", expr.kind().c_type(), self.index(index)),
            Node::Inside(bounds) => self.condition(bounds),
            Node::Load(element) => self.load(element),
            Node::Op(op, kind, operands) => {
                op.library().into_iter().for_each(|library| self.source.include(library));
                let widest = operands.iter().map(Expr::kind).max().unwrap_or(*kind);
                op.text(*kind, widest, &Vec::from_iter(operands.iter().map(|it| self.value(it))))
            }
            Node::Dequantize(it) => {
                let centred = it.zero_point.iter().fold(it.value.clone(), |value, by| value - by);
                let scaled = it.scale.iter().fold(centred, |value, by| value * by);
                self.value(&scaled)
            }
            Node::Reduce(reduce) => self.reduce(expr, reduce),
        };
        let name = self.variable(expr, &text);
        self.bind(expr, &name);
        name
    }

    /// Declares a variable that is shaped like `expr`, and starts as `text`.
    fn variable(&mut self, expr: &Expr, text: &str) -> String {
        let (name, c_type) = (self.source.fresh_name(), expr.kind().c_type());
        match self.vector.filter(|_| self.varies(expr)) {
            Some(Axis { extent, .. }) => {
                self.line(format!("{c_type} {name}[{extent}];"));
                self.each_element(format!("{name}[e] = {text};"));
                format!("{name}[e]")
            }
            None => {
                self.line(format!("{c_type} {name} = {text};"));
                name
            }
        }
    }

    /// Computes the nodes of `expr` that stay the same along `axes`, ahead of a loop over them.
    fn hoist(&mut self, expr: &Expr, axes: &[Axis]) {
        for node in Expr::nodes([expr]).iter().filter(|node| !node.varies_along(axes)) {
            if node.axes().iter().all(|axis| self.axes.contains_key(axis)) {
                self.value(node);
            }
        }
    }

    /// A reduction that one work-item makes alone.
    fn reduce(&mut self, expr: &Expr, reduce: &Reduce) -> String {
        self.hoist(&reduce.term, &reduce.axes);
        let count = reduce.count.as_ref().map(|count| self.value(count));
        // Elements may differ in their counts: they all loop for the longest.
        let longest = self.source.fresh_name();
        if let Some(count) = &count {
            self.line(format!("long {longest} = 0;"));
            self.each_element(format!("{longest} = max_long({longest}, {count});"));
        }
        let mut is_counted = String::new();
        let identity = self.value(&reduce.combine.identity(expr.kind()));
        let total = self.variable(expr, &identity);
        let is_batched = reduce.combine == Combine::Sum
            && expr.kind() == Kind::Real
            && Axis::volume(&reduce.axes) > 4 * BATCH;
        let (batch, taken) = match is_batched {
            true => (self.variable(expr, &identity), self.source.fresh_name()),
            false => (total.clone(), String::new()),
        };
        if is_batched {
            self.line(format!("uint {taken} = 0;"));
        }
        let outside = (self.axes.clone(), self.values.clone(), self.fetched.clone());
        // A reduction's axis hides any outer use of the same axis.
        self.values.retain(|known, _| !known.varies_along(&reduce.axes));
        self.fetched.clear();
        let is_unrolled = self.source.target.tier < Tier::General && reduce.is_short();
        for &axis in &reduce.axes {
            let name = self.source.fresh_name();
            self.source.reach(axis.extent);
            let (unroll, extent) = match is_unrolled {
                true => ("UNROLL ", axis.extent.to_string()),
                false if reduce.is_rare => ("ROLLED ", self.source.integer(axis, axis.extent)),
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
        let term = self.value(&reduce.term);
        let combined = reduce.combine.text(expr.kind(), &batch, &term);
        let width = self.vector.filter(|_| self.varies(expr)).map_or(1, |vector| vector.extent);
        self.line(each(width, &format!("{is_counted}{batch} = {combined};")));
        if reduce.is_rare {
            // Where a gradient has overflowed, most sums are truly NaN, and need not go on.
            let go_on = self.source.fresh_name();
            let test = each(width, &format!("{is_counted}{go_on} |= !isnan({total} + {batch});"));
            self.line(format!("bool {go_on} = false; {test} if (!{go_on}) break;"));
        }
        let flush = each(width, &format!("{total} += {batch}, {batch} = 0;"));
        let close = "}".repeat(reduce.axes.len());
        self.line(match is_batched {
            true => format!("if (++{taken} % {BATCH} == 0) {{ {flush} }} {close} {flush}"),
            false => close,
        });
        (self.axes, self.values, self.fetched) = outside;
        total
    }

    /// The text of an `index_t`, which may use `e`. Sums wrap, so only their results must fit.
    pub fn index(&mut self, index: &Index) -> String {
        let (min, max) = index.range();
        self.source.reach(min);
        self.source.reach(max);
        let mut summands = Vec::new();
        match index.constant() {
            0 => {}
            1 => summands.push("1u".to_string()),
            constant => summands.push(self.source.integer(index, constant)),
        }
        // The vector's axis comes last, so that its elements share the rest. Among open axes,
        // the way in which the sum was built must leave no trace.
        let is_open = index.terms().iter().any(|term| term.0.is_open());
        let mut terms: Vec<_> = index.terms().iter().enumerate().collect();
        terms.sort_by_key(|(_, (atom, _))| {
            let axis = match atom {
                Atom::Axis(axis) if is_open => Some(*axis),
                _ => None,
            };
            (self.vector.is_some_and(|vector| atom.mentions(vector)), axis.is_none(), axis)
        });
        for (position, (atom, factor)) in terms {
            // An open axis may have a stride of 1 just because an inner dim is 1.
            let (is_open, atom) = (atom.is_open(), self.atom(atom));
            summands.push(match factor {
                1 if !is_open => atom,
                _ => {
                    format!("{atom} * {}", self.source.integer((index.terms(), position), *factor))
                }
            });
        }
        if summands.is_empty() { "0u".to_string() } else { format!("({})", summands.join(" + ")) }
    }

    fn atom(&mut self, atom: &Atom) -> String {
        match atom {
            Atom::Axis(axis) => self.axes[axis].clone(),
            Atom::Gather(value) => format!("(index_t){}", self.value(value)),
            Atom::Quotient(dividend, divisor) => {
                let dividend = self.index(dividend);
                self.source.quotient(atom, &dividend, *divisor)
            }
        }
    }

    /// The text of a test that all of `bounds` hold, which may use `e`.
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
