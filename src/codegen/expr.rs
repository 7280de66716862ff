//! Makes expressions, and looks into them.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::ir::Shared;
use super::{Atom, Axis, Bound, Dequantize, Element, Expr, Index, Kind, Node, Op, Reduce};

impl Reduce {
    /// Whether it is worth writing out term by term: up to a 3 x 3 x 3 window.
    pub fn is_short(&self) -> bool {
        self.count.is_none() && !Axis::any_open(&self.axes) && Axis::volume(&self.axes) <= 27
    }
}

impl Dequantize {
    /// The scale, then the zero point: what neighbouring values share.
    pub fn parameters(&self) -> impl Iterator<Item = &Expr> {
        self.scale.iter().chain(&self.zero_point)
    }
}

impl Node {
    pub fn indices(&self) -> Vec<&Index> {
        match self {
            Node::Index(index) => vec![index],
            Node::Inside(bounds) => bounds.iter().map(|bound| &bound.index).collect(),
            Node::Load(element) => element.indices().collect(),
            Node::Real(_) | Node::Op(..) | Node::Dequantize(_) | Node::Reduce(_) => Vec::new(),
        }
    }

    pub fn children(&self) -> Vec<Expr> {
        let mut children = match self {
            Node::Op(_, _, operands) => operands.clone(),
            Node::Dequantize(it) => {
                [&it.value].into_iter().chain(it.parameters()).cloned().collect()
            }
            Node::Reduce(reduce) => reduce.count.iter().chain([&reduce.term]).cloned().collect(),
            _ => Vec::new(),
        };
        self.visit_atoms(|atom| {
            if let Atom::Gather(value) = atom {
                children.push(value.clone());
            }
        });
        children
    }

    pub fn visit_atoms(&self, mut visit: impl FnMut(&Atom)) {
        self.indices().into_iter().for_each(|index| index.visit(&mut visit));
    }
}

impl Expr {
    pub fn new(node: Node) -> Self {
        let kind = match &node {
            Node::Real(_) => Kind::Real,
            Node::Index(index) => match index.range() {
                (min, max) if i32::try_from(min).and(i32::try_from(max)).is_ok() => Kind::Int,
                _ => Kind::Long,
            },
            Node::Inside(_) => Kind::Int,
            Node::Load(element) => Kind::of(element.data_type),
            Node::Op(_, kind, _) => *kind,
            Node::Dequantize(it) => {
                it.parameters().map(Expr::kind).fold(it.value.kind(), Kind::max)
            }
            Node::Reduce(reduce) => reduce.term.kind(),
        };
        let mut axes: Vec<Axis> =
            node.children().iter().flat_map(|child| child.axes().to_vec()).collect();
        node.visit_atoms(|atom| {
            if let Atom::Axis(axis) = atom {
                axes.push(*axis);
            }
        });
        if let Node::Reduce(reduce) = &node {
            axes.retain(|axis| !reduce.axes.contains(axis));
        }
        axes.sort();
        axes.dedup();
        Self(Rc::new(Shared { node, kind, axes }))
    }

    pub fn node(&self) -> &Node {
        &self.0.node
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The axes that the value varies along, oldest first.
    pub fn axes(&self) -> &[Axis] {
        &self.0.axes
    }

    pub fn varies_along(&self, axes: &[Axis]) -> bool {
        axes.iter().any(|axis| self.axes().contains(axis))
    }

    pub fn as_load(&self) -> Option<&Element> {
        match self.node() {
            Node::Load(element) => Some(element),
            _ => None,
        }
    }

    pub fn as_reduce(&self) -> Option<&Reduce> {
        match self.node() {
            Node::Reduce(reduce) => Some(reduce),
            _ => None,
        }
    }

    /// Its operands, if it is the result of `op`.
    pub fn operands_of(&self, op: Op) -> Option<&[Expr]> {
        match self.node() {
            Node::Op(own, _, operands) if *own == op => Some(operands),
            _ => None,
        }
    }

    /// Every distinct node of `roots`, each after its operands.
    pub fn nodes<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
        fn walk(expr: &Expr, seen: &mut HashSet<Expr>, nodes: &mut Vec<Expr>) {
            if seen.insert(expr.clone()) {
                expr.node().children().iter().for_each(|child| walk(child, seen, nodes));
                nodes.push(expr.clone());
            }
        }
        let (mut seen, mut nodes) = (HashSet::new(), Vec::new());
        roots.into_iter().for_each(|root| walk(root, &mut seen, &mut nodes));
        nodes
    }

    /// 1 where every bound holds, else 0.
    pub fn inside(bounds: Vec<Bound>) -> Expr {
        if bounds.iter().all(Bound::always_holds) {
            return Expr::from(1);
        }
        Expr::new(Node::Inside(bounds.into_iter().map(Bound::coarsened).collect()))
    }

    /// Operands are converted as in C.
    pub fn op(op: Op, result: Kind, operands: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::new(Node::Op(op, result, operands.into_iter().collect()))
    }

    /// A value for each point of `axes`, which a kernel will supply.
    pub fn supplied(kind: Kind, axes: &[Axis]) -> Expr {
        Expr::op(Op::Supplied, kind, axes.iter().map(|&axis| axis.into()))
    }
}

// An expression is shared, not copied, so it is told apart by its address.
impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Rc::as_ptr(&self.0).hash(state);
    }
}
