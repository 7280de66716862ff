//! The operations that build an [`Expr`].

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Axis, Combine, Expr, Fold, Index, Kind, Node};
use crate::desc::DataType;

impl Expr {
    fn prelude(name: impl Into<String>, result: Kind, arguments: Vec<Expr>) -> Expr {
        Expr::function(None, name, result, arguments)
    }

    fn arithmetic(&self, name: &str, other: Expr, result: Option<Kind>) -> Expr {
        let kind = self.kind().max(other.kind());
        let name = format!("{name}_{}", kind.c_type());
        Expr::prelude(name, result.unwrap_or(kind), vec![self.clone(), other])
    }

    /// Converts as C does.
    pub fn to(&self, kind: Kind) -> Expr {
        if self.kind() == kind {
            return self.clone();
        }
        Expr::prelude(format!("({})", kind.c_type()), kind, vec![self.clone()])
    }

    pub fn real(&self) -> Expr {
        self.to(Kind::Real)
    }

    /// The bits that storing this as `data_type` writes.
    pub fn encoded(&self, data_type: DataType) -> Expr {
        let result = if data_type.bits() == 64 { Kind::Long } else { Kind::Int };
        if data_type.is_integer() && self.kind() != Kind::Real {
            return Expr::prelude(
                format!("narrow_{}", data_type.name()),
                result,
                vec![self.clone()],
            );
        }
        Expr::prelude(format!("encode_{}", data_type.name()), result, vec![self.clone()])
    }

    /// What would be read back after storing this as `data_type`.
    pub fn rounded_to(&self, data_type: DataType) -> Expr {
        let name = format!("decode_{}", data_type.name());
        Expr::prelude(name, Kind::of(data_type), vec![self.encoded(data_type)])
    }

    /// One of OpenCL's own functions of a real, such as `log` or `floor`.
    pub fn math(&self, name: &'static str) -> Expr {
        Expr::prelude(name, Kind::Real, vec![self.real()])
    }

    pub fn exp(&self) -> Expr {
        self.math("exp_real")
    }

    pub fn abs(&self) -> Expr {
        self.math("fabs")
    }

    pub fn sqrt(&self) -> Expr {
        self.math("sqrt")
    }

    pub fn rsqrt(&self) -> Expr {
        self.math("rsqrt_real")
    }

    /// Within two ulp, and in fewer registers.
    pub fn rough_rsqrt(&self) -> Expr {
        self.math("rough_rsqrt")
    }

    /// This sum over its count of terms, which is at least 1.
    pub fn per(&self, count: i64) -> Expr {
        let count = count as f64;
        Expr::prelude(
            "per_count",
            Kind::Real,
            vec![self.real(), count.into(), count.recip().into()],
        )
    }

    pub fn pow(&self, exponent: impl Into<Expr>) -> Expr {
        Expr::prelude("pow", Kind::Real, vec![self.real(), exponent.into().real()])
    }

    /// NaN if either is.
    pub fn max(&self, other: impl Into<Expr>) -> Expr {
        self.arithmetic("max", other.into(), None)
    }

    /// NaN if either is.
    pub fn min(&self, other: impl Into<Expr>) -> Expr {
        self.arithmetic("min", other.into(), None)
    }

    /// Comparisons give the integer 1 or 0.
    pub fn less(&self, other: impl Into<Expr>) -> Expr {
        self.arithmetic("less", other.into(), Some(Kind::Int))
    }

    pub fn less_or_equal(&self, other: impl Into<Expr>) -> Expr {
        self.arithmetic("less_or_equal", other.into(), Some(Kind::Int))
    }

    pub fn equals(&self, other: impl Into<Expr>) -> Expr {
        self.arithmetic("equals", other.into(), Some(Kind::Int))
    }

    /// `then` where this is not zero, else `otherwise`.
    pub fn choose(&self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        let (then, otherwise) = (then.into(), otherwise.into());
        let kind = then.kind().max(otherwise.kind());
        match self.node() {
            Node::Index(index) if index.range().0 > 0 => then.to(kind),
            _ => {
                Expr::prelude("CHOOSE", kind, vec![self.clone(), then.to(kind), otherwise.to(kind)])
            }
        }
    }

    /// The one of `values` that this counts to. It costs nothing where this is a lane.
    pub fn pick(&self, values: Vec<Expr>) -> Expr {
        let picked = values.into_iter().enumerate().reduce(|(_, others), (number, value)| {
            let is_it = Expr::prelude(format!("{number} == "), Kind::Int, vec![self.clone()]);
            (number, is_it.choose(value, others))
        });
        picked.expect("there is a value to pick").1
    }

    /// Combines this over every value of `axes`, in an order that depends on the plan alone.
    pub fn fold(&self, combine: Combine, axes: &[Axis]) -> Expr {
        let term = self.clone();
        Fold { combine, axes: axes.to_vec(), term, count: None, is_dot: false }.into()
    }

    pub fn sum(&self, axes: &[Axis]) -> Expr {
        self.fold(Combine::Sum, axes)
    }

    /// The sum over the first `count` values of `axis`, which the device works out.
    pub fn sum_first(&self, axis: Axis, count: Expr) -> Expr {
        let (term, count) = (self.clone(), Some(count));
        Fold { combine: Combine::Sum, axes: vec![axis], term, count, is_dot: false }.into()
    }

    /// The sum of `self * other` over `axes`, as a contraction: what the matrix kernels run.
    pub fn dot(&self, other: impl Into<Expr>, axes: &[Axis]) -> Expr {
        let term = self * other;
        Fold { combine: Combine::Sum, axes: axes.to_vec(), term, count: None, is_dot: true }.into()
    }
}

impl From<Fold> for Expr {
    fn from(mut fold: Fold) -> Self {
        if Axis::volume(&fold.axes) == 0 {
            return fold.combine.identity(fold.term.kind());
        }
        if fold.count.is_none() {
            fold.axes.retain(|axis| axis.extent > 1 || axis.is_open);
        }
        if fold.axes.is_empty() { fold.term } else { Expr::new(Node::Fold(fold)) }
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
    ($($operator:ident $method:ident |$left:ident| $operand:expr),*) => {$(
        impl<T: Into<Expr>> $operator<T> for &Expr {
            type Output = Expr;

            fn $method(self, other: T) -> Expr {
                let $left = self;
                $operand.arithmetic(stringify!($method), other.into(), None)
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

operators!(Add add |x| x, Sub sub |x| x, Mul mul |x| x, Div div |x| x.real());

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        Expr::prelude("-", self.kind(), vec![self.clone()])
    }
}

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -&self
    }
}
