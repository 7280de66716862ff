//! An operand as memory holds it, what dequantizes it, and which types hold that exactly.

use crate::codegen::{Atom, Axis, Dequantize, Element, Expr, Node, Op, gcd};
use crate::desc::DataType::{self, *};

#[derive(Clone)]
pub struct Quantized {
    pub element: Element,
    pub zero_point: Option<Expr>,
    pub scale: Option<Expr>,
}

/// The element that `operand` loads, and perhaps dequantizes.
pub fn stored(operand: &Expr) -> Option<&Element> {
    match operand.node() {
        Node::Dequantize(it) => it.value.as_load(),
        _ => operand.as_load(),
    }
}

impl Quantized {
    /// None for an operand that is computed in any other way.
    pub fn of(operand: &Expr) -> Option<Self> {
        let element = stored(operand)?.clone();
        Some(match operand.node() {
            Node::Dequantize(Dequantize { zero_point, scale, .. }) => {
                Self { element, zero_point: zero_point.clone(), scale: scale.clone() }
            }
            _ => Self { element, zero_point: None, scale: None },
        })
    }

    pub fn data_type(&self) -> DataType {
        self.element.data_type
    }

    /// Whether it is a number of 8 bits or fewer.
    pub fn is_narrow(&self) -> bool {
        self.data_type().bits() <= 8 && !matches!(self.data_type(), E8m0 | Boolean)
    }

    pub fn value(&self) -> Expr {
        self.element.load().dequantize(self.zero_point.clone(), self.scale.clone())
    }

    /// The zero point, then the scale.
    pub fn parameters(&self) -> impl Iterator<Item = &Expr> {
        self.zero_point.iter().chain(&self.scale)
    }

    /// The value less its zero point.
    pub fn centred(&self) -> Expr {
        self.element.load().dequantize(self.zero_point.clone(), None)
    }

    /// The least and the most that [`Quantized::centred`] can be, if it is a narrow integer.
    pub fn centred_range(&self) -> Option<[i64; 2]> {
        let [low, high] = range(self.data_type())?;
        let [least, most] = match &self.zero_point {
            Some(zero_point) => range(stored_type(zero_point))?,
            None => [0, 0],
        };
        Some([low - most, high - least])
    }

    /// The significant bits of [`Quantized::centred`], if it is narrow.
    fn centred_digits(&self) -> Option<u32> {
        match self.centred_range() {
            Some([low, high]) => Some((high.max(-low) as u64).next_power_of_two().ilog2()),
            None => {
                (self.is_narrow() && self.zero_point.is_none()).then(|| self.data_type().digits())
            }
        }
    }

    /// Whether the 16-bit type `wide` holds every [`Quantized::centred`] value.
    pub fn is_centred_exactly_in(&self, wide: DataType) -> bool {
        self.data_type() == wide && self.zero_point.is_none()
            || self.centred_digits().is_some_and(|digits| digits <= wide.digits())
    }

    /// Whether it holds them times their scales too. Only bf16 has the range of f32's normal numbers.
    pub fn is_exact_in(&self, wide: DataType) -> bool {
        let Some(scale) = self.scale.as_ref().map(stored_type) else {
            return self.is_centred_exactly_in(wide);
        };
        let added = if scale == E8m0 { 0 } else { scale.digits() };
        wide == Bf16 && self.centred_digits().is_some_and(|own| own + added <= wide.digits())
    }

    /// Whether `wide` holds the scale itself.
    pub fn has_scale_in(&self, wide: DataType) -> bool {
        self.scale.as_ref().map(stored_type).is_none_or(|own| match own {
            E8m0 => wide == Bf16,
            _ => own == wide || own.bits() <= 8,
        })
    }

    /// How many neighbours along `k` share their scale and zero point, or 0 if they all do.
    pub fn group(&self, k: Axis) -> i64 {
        let mut group = 0;
        for node in Expr::nodes(self.parameters()) {
            for (atom, _) in node.node().indices().into_iter().flat_map(|index| index.terms()) {
                group = match atom {
                    Atom::Quotient(dividend, by) if **dividend == k.into() => gcd(group, *by),
                    _ if atom.mentions(k) => 1,
                    _ => group,
                };
            }
        }
        group
    }
}

/// The type that memory holds a scale or zero point in. One that is computed may be any f32.
fn stored_type(parameter: &Expr) -> DataType {
    let converted = parameter.operands_of(Op::Convert).map_or(parameter, |operands| &operands[0]);
    converted.as_load().map_or(F32, |element| element.data_type)
}

fn range(data_type: DataType) -> Option<[i64; 2]> {
    let count = 1 << data_type.bits().min(8);
    match data_type {
        S4 | S8 => Some([-count / 2, count / 2 - 1]),
        U4 | U8 => Some([0, count - 1]),
        _ => None,
    }
}
