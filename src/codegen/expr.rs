//! Arithmetic on the elements of tensors.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::{Atom, Axis, Bound, Element, Index};
use crate::desc::DataType;

/// What a value is held in. Mixed operands are converted to the later kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Int,
    Long,
    /// `float`, or `double` in a kernel that touches f64 memory.
    Real,
}

impl Kind {
    pub fn of(data_type: DataType) -> Self {
        match data_type {
            DataType::S64 => Kind::Long,
            _ if data_type.is_integer() => Kind::Int,
            _ => Kind::Real,
        }
    }

    /// The type that holds this kind without loss, where reals are of type `real`.
    pub fn data_type(self, real: DataType) -> DataType {
        match self {
            Kind::Int => DataType::S32,
            Kind::Long => DataType::S64,
            Kind::Real => real,
        }
    }

    pub fn c_type(self) -> &'static str {
        match self {
            Kind::Int => "int",
            Kind::Long => "long",
            Kind::Real => "real",
        }
    }
}

#[derive(Debug)]
pub enum Node {
    Real(f64),
    Index(Index),
    Inside(Vec<Bound>),
    Load(Element),
    Call(Function, Vec<Expr>),
    Fold(Fold),
}

#[derive(Clone, Debug)]
pub struct Function {
    /// The OpenCL C that defines it, unless the prelude or OpenCL does.
    pub library: Option<&'static str>,
    pub name: String,
    pub result: Kind,
}

/// `term`, combined over every value of `axes`.
#[derive(Clone, Debug)]
pub struct Fold {
    pub combine: Combine,
    pub axes: Vec<Axis>,
    pub term: Expr,
    /// Stops the innermost axis early.
    pub count: Option<Expr>,
    /// Whether it was made by [`Expr::dot`], so that `term` is a product of two factors.
    pub is_dot: bool,
}

impl Fold {
    /// Whether it is worth writing out term by term: up to a 3 x 3 x 3 window.
    pub fn is_short(&self) -> bool {
        self.count.is_none() && !Axis::any_open(&self.axes) && Axis::volume(&self.axes) <= 27
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    Sum,
    Product,
    Max,
    Min,
}

impl Combine {
    /// The prelude's function for two values of `kind`.
    pub fn function(self, kind: Kind) -> String {
        let name = match self {
            Combine::Sum => "add",
            Combine::Product => "mul",
            Combine::Max => "max",
            Combine::Min => "min",
        };
        format!("{name}_{}", kind.c_type())
    }

    /// The fold of two values of one kind.
    pub fn of(self, a: Expr, b: Expr) -> Expr {
        Expr::function(None, self.function(a.kind()), a.kind(), vec![a, b])
    }

    /// The fold of nothing.
    pub fn identity(self, kind: Kind) -> Expr {
        Expr::function(None, format!("{}_identity", self.function(kind)), kind, Vec::new())
    }
}

/// A value for each point of its axes. Cloning is cheap, and a clone is computed once with its
/// original. `+`, `-` and `*` of two integers are exact and wrap; `/` is always real.
#[derive(Clone, Debug)]
pub struct Expr(Rc<Shared>);

#[derive(Debug)]
struct Shared {
    node: Node,
    kind: Kind,
    axes: Vec<Axis>,
}

impl Node {
    fn indices(&self) -> Vec<&Index> {
        match self {
            Node::Index(index) => vec![index],
            Node::Inside(bounds) => bounds.iter().map(|bound| &bound.index).collect(),
            Node::Load(element) => element.indices().collect(),
            Node::Real(_) | Node::Call(..) | Node::Fold(_) => Vec::new(),
        }
    }

    pub fn children(&self) -> Vec<Expr> {
        let mut children = match self {
            Node::Call(_, arguments) => arguments.clone(),
            Node::Fold(fold) => fold.count.iter().chain([&fold.term]).cloned().collect(),
            _ => Vec::new(),
        };
        self.visit_atoms(|atom| {
            if let Atom::Value(value) = atom {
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
            Node::Call(function, _) => function.result,
            Node::Fold(fold) => fold.term.kind(),
        };
        let mut axes: Vec<Axis> =
            node.children().iter().flat_map(|child| child.axes().to_vec()).collect();
        node.visit_atoms(|atom| {
            if let Atom::Axis(axis) = atom {
                axes.push(*axis);
            }
        });
        if let Node::Fold(fold) = &node {
            axes.retain(|axis| !fold.axes.contains(axis));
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

    pub fn as_fold(&self) -> Option<&Fold> {
        match self.node() {
            Node::Fold(fold) => Some(fold),
            _ => None,
        }
    }

    /// Every distinct part of `roots`, each after its own parts.
    pub fn parts<'a>(roots: impl IntoIterator<Item = &'a Expr>) -> Vec<Expr> {
        fn walk(expr: &Expr, seen: &mut HashSet<Expr>, parts: &mut Vec<Expr>) {
            if seen.insert(expr.clone()) {
                expr.node().children().iter().for_each(|child| walk(child, seen, parts));
                parts.push(expr.clone());
            }
        }
        let (mut seen, mut parts) = (HashSet::new(), Vec::new());
        roots.into_iter().for_each(|root| walk(root, &mut seen, &mut parts));
        parts
    }

    /// 1 where every bound holds, else 0.
    pub fn inside(bounds: Vec<Bound>) -> Expr {
        if bounds.iter().all(Bound::always_holds) {
            return Expr::from(1);
        }
        Expr::new(Node::Inside(bounds.into_iter().map(Bound::coarsened).collect()))
    }

    /// Calls a function of `library`, which is pasted ahead of the kernel. Arguments are
    /// converted as in C.
    pub fn function(
        library: Option<&'static str>,
        name: impl Into<String>,
        result: Kind,
        arguments: Vec<Expr>,
    ) -> Expr {
        Expr::new(Node::Call(Function { library, name: name.into(), result }, arguments))
    }

    /// Calls a function of `library` that takes and returns reals.
    pub fn call(
        library: &'static str,
        name: impl Into<String>,
        arguments: impl IntoIterator<Item = Expr>,
    ) -> Expr {
        Expr::function(Some(library), name, Kind::Real, arguments.into_iter().collect())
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
