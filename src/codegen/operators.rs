//! The operations that build an [`Expr`].

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Axis, Combine, Dequantize, Expr, Index, Kind, Node, Op, Reduce};
use crate::desc::{DataType, EltwiseAlgorithm};

impl Combine {
    pub fn of(self, a: Expr, b: Expr) -> Expr {
        a.binary(Op::Combine(self), b)
    }

    /// The reduction of nothing.
    pub fn identity(self, kind: Kind) -> Expr {
        Expr::op(Op::Identity(self), kind, [])
    }
}

impl Expr {
    fn binary(&self, op: Op, other: Expr) -> Expr {
        Expr::op(op, self.kind().max(other.kind()), [self.clone(), other])
    }

    fn comparison(&self, op: Op, other: Expr) -> Expr {
        Expr::op(op, Kind::Int, [self.clone(), other])
    }

    fn math(&self, op: Op) -> Expr {
        Expr::op(op, Kind::Real, [self.real()])
    }

    /// Converts as C does.
    pub fn to(&self, kind: Kind) -> Expr {
        if self.kind() == kind {
            return self.clone();
        }
        Expr::op(Op::Convert, kind, [self.clone()])
    }

    pub fn real(&self) -> Expr {
        self.to(Kind::Real)
    }

    /// The bits that storing this as `data_type` writes.
    pub fn encoded(&self, data_type: DataType) -> Expr {
        let result = if data_type.bits() == 64 { Kind::Long } else { Kind::Int };
        Expr::op(Op::Encode(data_type), result, [self.clone()])
    }

    /// What would be read back after storing this as `data_type`.
    pub fn rounded_to(&self, data_type: DataType) -> Expr {
        Expr::op(Op::Round(data_type), Kind::of(data_type), [self.clone()])
    }

    /// This less `zero_point`, times `scale`.
    pub fn dequantize(&self, zero_point: Option<Expr>, scale: Option<Expr>) -> Expr {
        if zero_point.is_none() && scale.is_none() {
            return self.clone();
        }
        Expr::new(Node::Dequantize(Dequantize { value: self.clone(), zero_point, scale }))
    }

    pub fn eltwise(&self, algorithm: EltwiseAlgorithm, alpha: f32, beta: f32) -> Expr {
        Expr::op(Op::Eltwise(algorithm), Kind::Real, [self.real(), alpha.into(), beta.into()])
    }

    /// This gradient, times the function's slope at `x`.
    pub fn eltwise_backward(
        &self,
        x: &Expr,
        algorithm: EltwiseAlgorithm,
        alpha: f32,
        beta: f32,
    ) -> Expr {
        let operands = [self.real(), x.real(), alpha.into(), beta.into()];
        Expr::op(Op::EltwiseBackward(algorithm), Kind::Real, operands)
    }

    pub fn log(&self) -> Expr {
        self.math(Op::Log)
    }

    pub fn exp(&self) -> Expr {
        self.math(Op::Exp)
    }

    pub fn abs(&self) -> Expr {
        self.math(Op::Abs)
    }

    pub fn sqrt(&self) -> Expr {
        self.math(Op::Sqrt)
    }

    pub fn rsqrt(&self) -> Expr {
        self.math(Op::Rsqrt)
    }

    /// Within two ulp, and in fewer registers.
    pub fn rough_rsqrt(&self) -> Expr {
        self.math(Op::RoughRsqrt)
    }

    /// This sum over its count of terms, which is at least 1.
    pub fn per(&self, count: i64) -> Expr {
        let count = count as f64;
        Expr::op(Op::Mean, Kind::Real, [self.real(), count.into(), count.recip().into()])
    }

    pub fn pow(&self, exponent: impl Into<Expr>) -> Expr {
        Expr::op(Op::Pow, Kind::Real, [self.real(), exponent.into().real()])
    }

    /// NaN if either is.
    pub fn max(&self, other: impl Into<Expr>) -> Expr {
        Combine::Max.of(self.clone(), other.into())
    }

    /// NaN if either is.
    pub fn min(&self, other: impl Into<Expr>) -> Expr {
        Combine::Min.of(self.clone(), other.into())
    }

    /// Comparisons give the integer 1 or 0.
    pub fn less(&self, other: impl Into<Expr>) -> Expr {
        self.comparison(Op::Less, other.into())
    }

    pub fn less_or_equal(&self, other: impl Into<Expr>) -> Expr {
        self.comparison(Op::LessOrEqual, other.into())
    }

    pub fn equals(&self, other: impl Into<Expr>) -> Expr {
        self.comparison(Op::Equal, other.into())
    }

    /// Whether this is not NaN.
    pub fn is_number(&self) -> Expr {
        Expr::op(Op::IsNumber, Kind::Int, [self.clone()])
    }

    /// `then` where this is not zero, else `otherwise`.
    pub fn choose(&self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        let (then, otherwise) = (then.into(), otherwise.into());
        let kind = then.kind().max(otherwise.kind());
        match self.node() {
            Node::Index(index) if index.range().0 > 0 => then.to(kind),
            _ => Expr::op(Op::Select, kind, [self.clone(), then.to(kind), otherwise.to(kind)]),
        }
    }

    /// The one of `values` that this counts to. It costs nothing where this is a vector's axis.
    pub fn pick(&self, values: Vec<Expr>) -> Expr {
        let picked = values.into_iter().enumerate().reduce(|(_, others), (number, value)| {
            let is_it = Expr::op(Op::Is(number), Kind::Int, [self.clone()]);
            (number, is_it.choose(value, others))
        });
        picked.expect("there is a value to pick").1
    }

    /// Combines this over every value of `axes`, in an order that depends on the plan alone.
    pub fn reduce(&self, combine: Combine, axes: &[Axis]) -> Expr {
        self.reduction(combine, axes).into()
    }

    fn reduction(&self, combine: Combine, axes: &[Axis]) -> Reduce {
        let (axes, term) = (axes.to_vec(), self.clone());
        Reduce { combine, axes, term, count: None, is_dot: false, is_rare: false }
    }

    pub fn sum(&self, axes: &[Axis]) -> Expr {
        self.reduce(Combine::Sum, axes)
    }

    /// The sum over the first `count` values of `axis`, which the device works out.
    pub fn sum_first(&self, axis: Axis, count: Expr) -> Expr {
        Reduce { count: Some(count), ..self.reduction(Combine::Sum, &[axis]) }.into()
    }

    /// `usual` where `holds`, which it nearly always does. Elsewhere, the sum over `axis`.
    pub fn sum_unless(&self, axis: Axis, holds: &Expr, usual: &Expr) -> Expr {
        let count = Some(holds.choose(0, axis.extent));
        let sum = Reduce { count, is_rare: true, ..self.reduction(Combine::Sum, &[axis]) };
        holds.choose(usual, Expr::from(sum))
    }

    /// The sum of `self * other` over `axes`, as a GEMM.
    pub fn dot(&self, other: impl Into<Expr>, axes: &[Axis]) -> Expr {
        Reduce { is_dot: true, ..(self * other).reduction(Combine::Sum, axes) }.into()
    }
}

impl From<Reduce> for Expr {
    fn from(mut reduce: Reduce) -> Self {
        if Axis::volume(&reduce.axes) == 0 {
            return reduce.combine.identity(reduce.term.kind());
        }
        if reduce.count.is_none() {
            reduce.axes.retain(|axis| axis.extent > 1 || axis.is_open);
        }
        if reduce.axes.is_empty() { reduce.term } else { Expr::new(Node::Reduce(reduce)) }
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Expr::new(Node::Real(value))
    }
}

impl From<f32> for Expr {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl From<i64> for Expr {
    fn from(value: i64) -> Self {
        Index::from(value).into()
    }
}

impl From<i32> for Expr {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<Index> for Expr {
    fn from(index: Index) -> Self {
        Expr::new(Node::Index(index))
    }
}

impl From<Axis> for Expr {
    fn from(axis: Axis) -> Self {
        Index::from(axis).into()
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $op:expr, |$left:ident| $operand:expr),*) => {$(
        impl<T: Into<Expr>> $operator<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                let $left = self;
                $operand.binary($op, other.into())
            }
        }

        impl<T: Into<Expr>> $operator<T> for Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                (&self).$method(other)
            }
        }
    )*};
}

operators!(
    Add add Op::Combine(Combine::Sum), |x| x,
    Sub sub Op::Sub, |x| x,
    Mul mul Op::Combine(Combine::Product), |x| x,
    Div div Op::Div, |x| x.real()
);

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::op(Op::Neg, self.kind(), [self.clone()])
    }
}

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -&self
    }
}
