//! The types of expressions. They hold one another: a value loads an element, an element has
//! indices, and an index may be a value that is gathered. Their methods are in a file each.

use std::rc::Rc;

use super::{Combine, Kind, Op};
use crate::desc::{Blocking, DataType, Dims};
use crate::plan::Slot;

/// A value for each point of its axes. Cloning is cheap, and a clone is computed once with its
/// original. `+`, `-` and `*` of two integers are exact and wrap; `/` is always real.
#[derive(Clone, Debug)]
pub struct Expr(pub(super) Rc<Shared>);

#[derive(Debug)]
pub(super) struct Shared {
    pub node: Node,
    pub kind: Kind,
    pub axes: Vec<Axis>,
}

#[derive(Debug)]
pub enum Node {
    Real(f64),
    Index(Index),
    Inside(Vec<Bound>),
    Load(Element),
    /// With the kind of its result, and its operands.
    Op(Op, Kind, Vec<Expr>),
    Dequantize(Dequantize),
    Reduce(Reduce),
}

/// `(value - zero_point) * scale`.
#[derive(Clone, Debug)]
pub struct Dequantize {
    pub value: Expr,
    pub zero_point: Option<Expr>,
    pub scale: Option<Expr>,
}

/// `term`, combined over every value of `axes`.
#[derive(Clone, Debug)]
pub struct Reduce {
    pub combine: Combine,
    pub axes: Vec<Axis>,
    pub term: Expr,
    /// Stops the innermost axis early.
    pub count: Option<Expr>,
    /// Whether it was made by [`Expr::dot`], so that `term` is a product of two operands.
    pub is_dot: bool,
    /// Whether `count` is nearly always zero, so that its loop is better small than fast.
    pub is_rare: bool,
}

/// A variable that runs over `0..extent`. Each one made is distinct from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Axis {
    pub(super) id: u64,
    pub extent: i64,
    /// Whether other plans will differ from this one in the extent alone. Kernels then assume as
    /// little of it as they can, so that one source serves them all.
    pub is_open: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    Axis(Axis),
    /// The dividend is never negative.
    Quotient(Rc<Index>, i64),
    /// An index that the device loads or computes.
    Gather(Expr),
}

/// Built with `+`, `-`, and `*`, `/` and `%` by a number. Division rounds down, also below zero.
#[derive(Clone, Debug, Default)]
pub struct Index {
    pub(super) constant: i64,
    pub(super) terms: Vec<(Atom, i64)>,
    // Carried along, since the terms alone would give a remainder far too wide a range.
    pub(super) min: i64,
    pub(super) max: i64,
}

/// The condition that `index` is in `0..extent`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bound {
    pub index: Index,
    pub extent: i64,
}

/// A tensor as a kernel sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub slot: Slot,
    pub data_type: DataType,
    pub dims: Dims,
    pub offset: i64,
    pub blocking: Blocking,
}

/// One place in memory for each value of the axes in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Element {
    pub slot: Slot,
    pub data_type: DataType,
    /// In elements.
    pub offset: Index,
    /// One for each of the tensor's dims, then any other guards.
    pub bounds: Vec<Bound>,
    pub tensor: Rc<View>,
}

/// An assignment, made once for each value of its element's axes.
#[derive(Clone, Debug)]
pub struct Store {
    pub element: Element,
    pub value: Expr,
}
