//! Dropout and stochastic rounding, which give oneDNN's bits for a seed.

use crate::codegen::{Element, Expr, Index, Kind, Op, Random};

/// What dropout leaves of the `value` at `position`, and whether it is kept.
pub fn dropout(value: &Expr, position: Index, settings: [Expr; 3]) -> (Expr, Expr) {
    let [seed, offset, probability] = settings;
    let bits = integer(Random::RandomBits, [position.into(), seed, offset]);
    let is_kept = integer(Random::Survives, [bits, probability.clone()]);
    let gain = Expr::from(1.0) / (Expr::from(1.0) - probability.max(0.0));
    (is_kept.choose(value * gain, 0.0), is_kept)
}

/// `value`, rounded stochastically to the type of the `place` that it is stored in.
pub fn rounded(value: Expr, place: &Element, seed: Expr) -> Expr {
    let data_type = place.data_type;
    let width = if data_type.bits() == 16 { 8 } else { 16 };
    let noise = integer(Random::RandomField, [place.offset.clone().into(), seed, width.into()]);
    match data_type.normal_range() {
        Some([smallest, largest]) if data_type.bits() <= 16 => {
            let digits = i64::from(data_type.digits());
            let arguments = [value.real(), noise, digits.into(), smallest.into(), largest.into()];
            Expr::op(Op::Random(Random::RoundRealAtRandom), Kind::Real, arguments)
        }
        _ if data_type.is_integer() && value.kind() == Kind::Real => {
            Expr::op(Op::Random(Random::RoundIntegerAtRandom), Kind::Real, [value, noise])
        }
        _ => value,
    }
}

fn integer<const N: usize>(function: Random, arguments: [Expr; N]) -> Expr {
    Expr::op(Op::Random(function), Kind::Int, arguments)
}
