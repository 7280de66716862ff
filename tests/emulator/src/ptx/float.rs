//! Arithmetic on floats. Approximate instructions round correctly here.

use half::{bf16, f16};

use super::statement::Statement;
use super::types::{Function, Type, lanewise};
use crate::Result;

/// How a register holds numbers. Arithmetic is in f64, which has enough bits that rounding its
/// sums, products, quotients and roots a second time does no harm.
pub trait Format: Copy + Send + Sync + 'static {
    fn decode(self, bits: u64) -> f64;
    fn encode(self, value: f64) -> u64;

    /// That does not hold for a fused multiply-add, which needs its own.
    fn fma(self, a: f64, b: f64, c: f64) -> f64 {
        a.mul_add(b, c)
    }

    fn apply(self, sources: [u64; 3], each: impl Fn([f64; 3]) -> f64) -> u64 {
        self.encode(each(sources.map(|bits| self.decode(bits))))
    }
}

#[derive(Clone, Copy)]
pub struct Double;

impl Format for Double {
    fn decode(self, bits: u64) -> f64 {
        f64::from_bits(bits)
    }

    fn encode(self, value: f64) -> u64 {
        value.to_bits()
    }
}

#[derive(Clone, Copy)]
pub struct Single {
    pub flushes: bool,
}

impl Single {
    fn flush(self, bits: u32) -> u32 {
        if self.flushes && bits & 0x7f80_0000 == 0 { bits & 0x8000_0000 } else { bits }
    }
}

impl Format for Single {
    fn decode(self, bits: u64) -> f64 {
        f32::from_bits(self.flush(bits as u32)).into()
    }

    fn encode(self, value: f64) -> u64 {
        if value.is_nan() { 0x7fff_ffff } else { self.flush((value as f32).to_bits()).into() }
    }

    fn fma(self, a: f64, b: f64, c: f64) -> f64 {
        (a as f32).mul_add(b as f32, c as f32).into()
    }
}

/// f16 or bf16, alone or in pairs.
#[derive(Clone, Copy)]
pub struct Half(pub Type);

impl Format for Half {
    fn decode(self, bits: u64) -> f64 {
        match self.0 {
            Type::F16 | Type::F16x2 => f16::from_bits(bits as u16).to_f32().into(),
            _ => f32::from_bits((bits as u32) << 16).into(),
        }
    }

    fn encode(self, value: f64) -> u64 {
        // Rounding to an odd f32 first keeps what decides a tie.
        let near = value as f32;
        let is_inexact = f64::from(near) != value;
        let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
        let odd = f32::from_bits(toward_zero | u32::from(is_inexact));
        match self.0 {
            _ if value.is_nan() => 0x7fff,
            Type::F16 | Type::F16x2 => f16::from_f32(odd).to_bits().into(),
            _ => bf16::from_f32(odd).to_bits().into(),
        }
    }

    fn apply(self, sources: [u64; 3], each: impl Fn([f64; 3]) -> f64) -> u64 {
        let half = |shift| self.encode(each(sources.map(|bits| self.decode(bits >> shift))));
        if self.0.bits() == 32 { half(0) | half(16) << 16 } else { half(0) }
    }
}

/// The function, and its count of sources.
pub fn decode(statement: &mut Statement, of: Type) -> Result<(Function, usize)> {
    match of {
        Type::F64 => decode_as(statement, Double, of),
        Type::F32 => {
            let flushes = statement.flag("ftz");
            decode_as(statement, Single { flushes }, of)
        }
        Type::F16 | Type::Bf16 | Type::F16x2 | Type::Bf16x2 => decode_as(statement, Half(of), of),
        _ => Err(statement.unknown()),
    }
}

fn each(format: impl Format, of: impl Fn([f64; 3]) -> f64 + Send + Sync + 'static) -> Function {
    lanewise(move |[a, b, c, _]| format.apply([a, b, c], &of))
}

fn decode_as(
    statement: &mut Statement,
    format: impl Format,
    of: Type,
) -> Result<(Function, usize)> {
    statement.one_of(&["rn", "approx", "full"]);
    let is_pair = matches!(of, Type::F16x2 | Type::Bf16x2);
    let sign: u64 = if is_pair { 0x8000_8000 } else { 1 << (of.bits() - 1) };
    let magnitude = of.width().mask & !sign;
    Ok(match statement.name {
        "add" => (each(format, |[a, b, _]| a + b), 2),
        "sub" => (each(format, |[a, b, _]| a - b), 2),
        "mul" => (each(format, |[a, b, _]| a * b), 2),
        "div" => (each(format, |[a, b, _]| a / b), 2),
        "fma" | "mad" => (each(format, move |[a, b, c]| format.fma(a, b, c)), 3),
        "rcp" => (each(format, |[a, ..]| a.recip()), 1),
        "sqrt" => (each(format, |[a, ..]| a.sqrt()), 1),
        "rsqrt" => (each(format, |[a, ..]| a.sqrt().recip()), 1),
        "ex2" => (each(format, |[a, ..]| a.exp2()), 1),
        "lg2" => (each(format, |[a, ..]| a.log2()), 1),
        "tanh" => (each(format, |[a, ..]| a.tanh()), 1),
        "neg" => (lanewise(move |[a, ..]| a & magnitude | !a & sign), 1),
        "abs" => (lanewise(move |[a, ..]| a & magnitude), 1),
        "copysign" => (lanewise(move |[a, b, ..]| a & sign | b & magnitude), 2),
        "min" | "max" => {
            let (is_max, keeps_nan) = (statement.name == "max", statement.flag("NaN"));
            let pick = move |[a, b, _]: [f64; 3]| match (a.is_nan(), b.is_nan()) {
                (false, false) if a.total_cmp(&b).is_gt() == is_max => a,
                (false, false) => b,
                _ if keeps_nan => f64::NAN,
                (true, _) => b,
                (_, true) => a,
            };
            (each(format, pick), 2)
        }
        "setp" if !is_pair => (compare(statement, format)?, 2),
        _ => return Err(statement.unknown()),
    })
}

fn compare(statement: &mut Statement, format: impl Format) -> Result<Function> {
    let outcomes = |name: &str| {
        let [less, equal, greater] = match name.strip_suffix('u').unwrap_or(name) {
            "eq" => [false, true, false],
            "ne" => [true, false, true],
            "lt" => [true, false, false],
            "le" => [true, true, false],
            "gt" => [false, false, true],
            "ge" => [false, true, true],
            "num" => [true; 3],
            "nan" => [false; 3],
            _ => return None,
        };
        Some([less, equal, greater, name.ends_with('u') || name == "nan"])
    };
    let [less, equal, greater, unordered] =
        statement.modifier(outcomes).ok_or_else(|| statement.unknown())?;
    Ok(lanewise(move |[a, b, ..]| {
        let (a, b) = (format.decode(a), format.decode(b));
        let has_nan = a.is_nan() | b.is_nan();
        u64::from((a < b) & less | (a == b) & equal | (a > b) & greater | has_nan & unordered)
    }))
}
