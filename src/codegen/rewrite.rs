//! Rebuilds expressions over other axes, or with some of their nodes replaced.

use std::collections::HashMap;

use super::{Atom, Axis, Bound, Dequantize, Element, Expr, Index, Node, Reduce, Store};

/// One change, applied to any number of expressions: what they shared, their results share.
#[derive(Default)]
pub struct Rewrite {
    axes: Vec<(Axis, Index)>,
    /// For a replacement that can run past its axes: those axes, and the bound that it must keep.
    guards: Vec<(Vec<Axis>, Bound)>,
    done: HashMap<Expr, Expr>,
}

impl Rewrite {
    /// Runs through `axes`, outermost first, as `position` counts up. Elements that depend on
    /// them are outside wherever `position` passes the end.
    pub fn walk(mut self, axes: &[Axis], position: impl Into<Index>) -> Self {
        let position = position.into();
        let extents: Vec<i64> = axes.iter().map(|axis| axis.extent).collect();
        self.axes.extend(axes.iter().copied().zip(position.unravel(&extents)));
        self.guard(axes, Bound::new(position, Axis::volume(axes)))
    }

    /// Puts elements that depend on `axes` outside wherever `guard` fails.
    pub fn guard(mut self, axes: &[Axis], guard: Bound) -> Self {
        if !guard.always_holds() {
            self.guards.push((axes.to_vec(), guard));
        }
        self
    }

    pub fn replace(mut self, node: &Expr, with: Expr) -> Self {
        self.done.insert(node.clone(), with);
        self
    }

    pub fn index(&mut self, index: &Index) -> Index {
        index.substitute(&mut |atom| match atom {
            Atom::Axis(axis) => self.axes.iter().find(|pair| pair.0 == *axis).map(Self::second),
            Atom::Gather(value) => Some(Index::gather(self.expr(value))),
            Atom::Quotient(..) => None,
        })
    }

    fn second(pair: &(Axis, Index)) -> Index {
        pair.1.clone()
    }

    fn bounds(&mut self, bounds: &[Bound]) -> Vec<Bound> {
        let rewrite = |bound: &Bound| Bound { index: self.index(&bound.index), ..*bound };
        bounds.iter().map(rewrite).collect()
    }

    pub fn element(&mut self, element: &Element) -> Element {
        let mut bounds = self.bounds(&element.bounds);
        // Without the guards that have come to hold, equal places are equal elements.
        let guards = bounds.split_off(element.tensor.dims.len());
        bounds.extend(guards.into_iter().filter(|guard| !guard.always_holds()));
        let offset = self.index(&element.offset);
        for (axes, guard) in &self.guards {
            let mentions = |&axis| element.indices().any(|index| index.mentions(axis));
            // With no axes to walk, every position would otherwise read and write the one place.
            if axes.iter().any(mentions) || axes.is_empty() {
                // An element that is the same along a vector must not come to vary by its guard.
                let adds_axis = |(atom, _): &(Atom, i64)| matches!(atom, Atom::Axis(it) if !offset.mentions(*it));
                let is_finer = guard.index.terms().iter().any(adds_axis);
                bounds.push(if is_finer { guard.clone().coarsened() } else { guard.clone() });
            }
        }
        Element { offset, bounds, ..element.clone() }
    }

    pub fn expr(&mut self, expr: &Expr) -> Expr {
        if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let rewritten = match expr.node() {
            _ if self.leaves_alone(expr) => expr.clone(),
            Node::Real(_) => expr.clone(),
            Node::Index(index) => Expr::from(self.index(index)).to(expr.kind()),
            Node::Inside(bounds) => Expr::inside(self.bounds(bounds)),
            Node::Load(element) => Expr::new(Node::Load(self.element(element))),
            Node::Op(op, kind, operands) => {
                Expr::op(*op, *kind, operands.iter().map(|operand| self.expr(operand)))
            }
            Node::Dequantize(Dequantize { value, zero_point, scale }) => {
                let value = self.expr(value);
                let [zero_point, scale] =
                    [zero_point, scale].map(|it| Some(self.expr(it.as_ref()?)));
                value.dequantize(zero_point, scale)
            }
            Node::Reduce(reduce) => Expr::new(Node::Reduce(self.reduce(reduce, expr.axes()))),
        };
        self.done.insert(expr.clone(), rewritten.clone());
        rewritten
    }

    /// Such a node is kept, so that the results of several rewrites share it.
    fn leaves_alone(&mut self, expr: &Expr) -> bool {
        let reduced = expr.as_reduce().map_or(&[][..], |reduce| &reduce.axes);
        let walked = self.axes.iter().map(|pair| &pair.0);
        let mut changed = walked.chain(self.guards.iter().flat_map(|guard| &guard.0));
        // A guard with no axes is put on every element.
        let is_guarded = expr.as_load().is_some() && self.guards.iter().any(|it| it.0.is_empty());
        !is_guarded
            && !changed.any(|axis| expr.axes().contains(axis) || reduced.contains(axis))
            && expr.node().children().iter().all(|child| self.expr(child) == *child)
    }

    /// The axes that take the place of `axes`.
    fn walking(&mut self, axes: &[Axis]) -> Vec<Axis> {
        let mut all = Vec::new();
        for axis in axes {
            for new in Expr::from(self.index(&axis.into())).axes() {
                if !all.contains(new) {
                    all.push(*new);
                }
            }
        }
        all
    }

    /// A reduction over axes that are walked is left over the axes that walk them, and takes no
    /// terms from past their end. It must reduce all of them, or none. Its `free` axes stay so.
    fn reduce(&mut self, reduce: &Reduce, free: &[Axis]) -> Reduce {
        let (mut axes, free) = (self.walking(&reduce.axes), self.walking(free));
        axes.retain(|axis| !free.contains(axis));
        if reduce.count.is_some() {
            axes.clone_from(&reduce.axes);
        }
        let count = reduce.count.as_ref().map(|count| self.expr(count));
        let guards =
            self.guards.iter().filter(|guard| reduce.axes.iter().any(|a| guard.0.contains(a)));
        let guards: Vec<Bound> = guards.map(|guard| guard.1.clone()).collect();
        let is_dot = reduce.is_dot && guards.is_empty();
        let identity = reduce.combine.identity(reduce.term.kind());
        let term = Expr::inside(guards).choose(self.expr(&reduce.term), identity);
        Reduce { axes, term, count, is_dot, ..*reduce }
    }

    pub fn stores(&mut self, stores: &[Store]) -> Vec<Store> {
        let rewrite = |store: &Store| self.element(&store.element).store(self.expr(&store.value));
        stores.iter().map(rewrite).collect()
    }
}
