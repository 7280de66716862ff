//! Integer expressions of a loop nest's axes: positions, offsets and strides.
//!
//! An [`Index`] is kept as a sum of multiples of [`Atom`]s, and a remainder as `x - d * (x / d)`.
//! Like terms then cancel by themselves, which is what merges the dims of a dense tensor.

use std::hash::{Hash, Hasher};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Atom, Axis, Expr, Index};

impl Axis {
    pub fn new(extent: i64) -> Self {
        // Only the order of ids reaches a kernel's source, so planning stays repeatable.
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), extent, is_open: false }
    }

    pub fn open(extent: i64) -> Self {
        Self::open_if(true, extent)
    }

    pub fn open_if(is_open: bool, extent: i64) -> Self {
        Self { is_open, ..Self::new(extent) }
    }

    pub fn any_open(axes: &[Axis]) -> bool {
        axes.iter().any(|axis| axis.is_open)
    }

    /// An axis for each dim.
    pub fn over(dims: &[i64]) -> Vec<Self> {
        dims.iter().copied().map(Self::new).collect()
    }

    /// How many points the axes span together.
    pub fn volume(axes: &[Axis]) -> i64 {
        axes.iter().fold(1, |volume, axis| volume.saturating_mul(axis.extent))
    }
}

impl Atom {
    fn range(&self) -> (i64, i64) {
        match self {
            Atom::Axis(axis) => (0, (axis.extent - 1).max(0)),
            Atom::Quotient(dividend, divisor) => (dividend.min / divisor, dividend.max / divisor),
            Atom::Gather(_) => (i32::MIN.into(), i32::MAX.into()),
        }
    }

    /// Whether it is an open axis, or a quotient of one.
    pub fn is_open(&self) -> bool {
        match self {
            Atom::Axis(axis) => axis.is_open,
            Atom::Quotient(dividend, _) => dividend.terms.iter().any(|term| term.0.is_open()),
            Atom::Gather(_) => false,
        }
    }

    pub fn mentions(&self, axis: Axis) -> bool {
        match self {
            Atom::Axis(own) => *own == axis,
            Atom::Quotient(dividend, _) => dividend.mentions(axis),
            Atom::Gather(value) => value.axes().contains(&axis),
        }
    }
}

impl Index {
    fn new(constant: i64, terms: Vec<(Atom, i64)>) -> Self {
        let (mut min, mut max) = (constant, constant);
        for (atom, factor) in &terms {
            let (low, high) = scaled(atom.range(), *factor);
            (min, max) = (min.saturating_add(low), max.saturating_add(high));
        }
        Self { constant, terms, min, max }
    }

    fn atom(atom: Atom) -> Self {
        match atom.range() {
            _ if matches!(atom, Atom::Axis(axis) if axis.is_open) => Self::new(0, vec![(atom, 1)]),
            (min, max) if min == max => min.into(),
            _ => Self::new(0, vec![(atom, 1)]),
        }
    }

    /// `axis` as a term even where its extent is 1, so that one kernel serves every extent.
    pub fn kept(axis: Axis) -> Self {
        Self::new(0, vec![(Atom::Axis(axis), 1)])
    }

    /// The value of an integer expression, such as an entry of a sparse matrix's indices.
    pub fn gather(value: Expr) -> Self {
        Self::atom(Atom::Gather(value))
    }

    /// The row-major position of `indices` within `dims`.
    pub fn ravel<I: Into<Index>>(indices: impl IntoIterator<Item = I>, dims: &[i64]) -> Self {
        let pairs = indices.into_iter().zip(dims);
        pairs.fold(Index::default(), |outer, (index, &dim)| outer * dim + index)
    }

    /// The indices within `dims` of this row-major position.
    pub fn unravel(&self, dims: &[i64]) -> Vec<Index> {
        let mut indices = vec![self.clone(); dims.len()];
        for dim in (1..dims.len()).rev() {
            let (position, extent) = (indices[dim].clone(), dims[dim].max(1));
            (indices[dim - 1], indices[dim]) = (position.clone() / extent, position % extent);
        }
        indices
    }

    /// Every point within `dims`, in row-major order.
    pub fn points(dims: &[i64]) -> Vec<Vec<i64>> {
        let point = |at: i64| Index::from(at).unravel(dims).iter().map(Index::constant).collect();
        (0..dims.iter().product()).map(point).collect()
    }

    fn within(mut self, (min, max): (i64, i64)) -> Self {
        (self.min, self.max) = (self.min.max(min), self.max.min(max));
        self
    }

    /// For a place that is only used below `extent`. What is gathered could else be any number, and
    /// would make every offset one of 64 bits.
    pub(super) fn guarded(self, extent: i64) -> Self {
        let is_gathered = self.terms.iter().any(|term| matches!(term.0, Atom::Gather(_)));
        if is_gathered { self.within((0, (extent - 1).max(0))) } else { self }
    }

    pub fn range(&self) -> (i64, i64) {
        (self.min, self.max)
    }

    pub fn constant(&self) -> i64 {
        self.constant
    }

    pub fn terms(&self) -> &[(Atom, i64)] {
        &self.terms
    }

    pub fn mentions(&self, axis: Axis) -> bool {
        self.terms.iter().any(|(atom, _)| atom.mentions(axis))
    }

    /// The factor of `axis` itself, leaving aside any quotient that it is in.
    pub fn factor(&self, axis: Axis) -> i64 {
        self.terms.iter().find(|(atom, _)| *atom == Atom::Axis(axis)).map_or(0, |term| term.1)
    }

    /// What one step along `axis` adds, where that is the same everywhere.
    pub fn step(&self, axis: Axis) -> Option<i64> {
        let hides = |atom: &Atom| !matches!(atom, Atom::Axis(_)) && atom.mentions(axis);
        (!self.terms.iter().any(|(atom, _)| hides(atom))).then(|| self.factor(axis))
    }

    /// Whether this is `vector` plus a multiple of its extent: the elements of an aligned vector.
    pub fn is_vector(&self, vector: Axis) -> bool {
        self.step(vector) == Some(1) && (self.clone() - vector).is_multiple_of(vector.extent)
    }

    pub fn is_multiple_of(&self, divisor: i64) -> bool {
        self.constant % divisor == 0 && self.terms.iter().all(|term| term.1 % divisor == 0)
    }

    /// Calls `visit` on every atom, those inside quotients too.
    pub fn visit(&self, visit: &mut impl FnMut(&Atom)) {
        for (atom, _) in &self.terms {
            visit(atom);
            if let Atom::Quotient(dividend, _) = atom {
                dividend.visit(visit);
            }
        }
    }

    /// Puts what `replace` gives in the place of axes and values. The result is only meaningful
    /// where each replacement stays in the range of what it replaces.
    pub fn substitute(&self, replace: &mut impl FnMut(&Atom) -> Option<Index>) -> Index {
        let mut sum = Index::from(self.constant);
        for (atom, factor) in &self.terms {
            let replaced = match atom {
                Atom::Quotient(dividend, divisor) => dividend.substitute(replace) / *divisor,
                _ => replace(atom).unwrap_or_else(|| Index::atom(atom.clone())),
            };
            sum = sum + replaced * *factor;
        }
        sum.within(self.range())
    }

    /// `(whole, rest)` such that this is `divisor * whole + rest`, by sorting the terms.
    fn split(&self, divisor: i64) -> (Index, Index) {
        let (whole, rest): (Vec<_>, Vec<_>) =
            self.terms.iter().cloned().partition(|term| term.1 % divisor == 0);
        let whole = whole.into_iter().map(|(atom, factor)| (atom, factor / divisor)).collect();
        let whole = Index::new(self.constant.div_euclid(divisor), whole);
        (whole, Index::new(self.constant.rem_euclid(divisor), rest))
    }

    fn quotient(self, divisor: i64) -> Index {
        let (whole, rest) = self.split(divisor);
        if rest.min >= 0 && rest.max < divisor {
            return whole;
        }
        // (c * x + r) / (c * d) is x / d, where r is below c.
        for common in rest.terms.iter().map(|term| gcd(term.1, divisor)).filter(|&c| c > 1) {
            let (reduced, small) = self.split(common);
            if small.min >= 0 && small.max < common {
                return reduced.within(floored(self.range(), common)) / (divisor / common);
            }
        }
        match (self.constant, self.terms.as_slice()) {
            (0, [(Atom::Quotient(inner, first), 1)]) => {
                Index::clone(inner) / first.saturating_mul(divisor)
            }
            _ if self.min < 0 => {
                let lift = self.min.div_euclid(divisor);
                (self - lift * divisor) / divisor + lift
            }
            _ => Index::atom(Atom::Quotient(Rc::new(self), divisor)),
        }
    }
}

fn scaled((min, max): (i64, i64), factor: i64) -> (i64, i64) {
    let (a, b) = (min.saturating_mul(factor), max.saturating_mul(factor));
    (a.min(b), a.max(b))
}

fn floored((min, max): (i64, i64), divisor: i64) -> (i64, i64) {
    (min.div_euclid(divisor), max.div_euclid(divisor))
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl PartialEq for Index {
    fn eq(&self, other: &Self) -> bool {
        self.constant == other.constant && self.terms == other.terms
    }
}

impl Eq for Index {}

impl Hash for Index {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.constant, &self.terms).hash(state);
    }
}

impl From<i64> for Index {
    fn from(constant: i64) -> Self {
        Self::new(constant, Vec::new())
    }
}

impl From<Axis> for Index {
    fn from(axis: Axis) -> Self {
        Self::atom(Atom::Axis(axis))
    }
}

impl<T: Clone + Into<Index>> From<&T> for Index {
    fn from(value: &T) -> Self {
        value.clone().into()
    }
}

impl<T: Into<Index>> Add<T> for Index {
    type Output = Index;

    fn add(mut self, other: T) -> Index {
        let other = other.into();
        let range = (self.min.saturating_add(other.min), self.max.saturating_add(other.max));
        for (atom, factor) in other.terms {
            match self.terms.iter_mut().find(|term| term.0 == atom) {
                Some(term) => term.1 = term.1.wrapping_add(factor),
                None => self.terms.push((atom, factor)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        Index::new(self.constant.wrapping_add(other.constant), self.terms).within(range)
    }
}

impl Mul<i64> for Index {
    type Output = Index;

    fn mul(mut self, factor: i64) -> Index {
        self.terms.iter_mut().for_each(|term| term.1 = term.1.wrapping_mul(factor));
        self.terms.retain(|term| term.1 != 0);
        (self.min, self.max) = scaled(self.range(), factor);
        Index { constant: self.constant.wrapping_mul(factor), ..self }
    }
}

impl Neg for Index {
    type Output = Index;

    fn neg(self) -> Index {
        self * -1
    }
}

impl<T: Into<Index>> Sub<T> for Index {
    type Output = Index;

    fn sub(self, other: T) -> Index {
        self.add(other.into().neg())
    }
}

impl Div<i64> for Index {
    type Output = Index;

    /// Dividing by zero gives zero: it comes only from an empty dim, where nothing is indexed.
    fn div(self, divisor: i64) -> Index {
        if divisor <= 0 {
            return Index::default();
        }
        match floored(self.range(), divisor) {
            (min, max) if min == max && divisor > 1 => min.into(),
            range => self.quotient(divisor).within(range),
        }
    }
}

impl Rem<i64> for Index {
    type Output = Index;

    fn rem(self, divisor: i64) -> Index {
        (self.clone() - self / divisor * divisor).within((0, (divisor - 1).max(0)))
    }
}

macro_rules! axis_operators {
    ($($operator:ident $method:ident $operand:ty),*) => {$(
        impl $operator<$operand> for Axis {
            type Output = Index;

            fn $method(self, operand: $operand) -> Index {
                Index::from(self).$method(operand)
            }
        }
    )*};
}

axis_operators!(
    Add add i64, Add add Axis, Add add Index, Sub sub i64, Sub sub Axis, Sub sub Index,
    Mul mul i64, Div div i64, Rem rem i64
);

#[cfg(test)]
mod tests;
