//! `cvt`.

use super::float::{Double, Format, Half, Single};
use super::statement::Statement;
use super::types::{Function, Type, lanewise};
use crate::Result;

/// To nearest, with ties away from zero.
pub fn round_to_tf32(bits: u32) -> u32 {
    if f32::from_bits(bits).is_nan() { 0x7fff_e000 } else { (bits + 0x1000) & !0x1fff }
}

pub fn decode_e4m3(byte: u8) -> f32 {
    // As an f16 with the same fields, whose bias is greater by 8.
    let bits = u16::from(byte & 0x80) << 8 | u16::from(byte & 0x7f) << 7;
    if byte & 0x7f == 0x7f { f32::NAN } else { half::f16::from_bits(bits).to_f32() * 256.0 }
}

/// The function, and its count of sources.
pub fn decode(statement: &mut Statement, to: Type) -> Result<(Function, usize)> {
    let from = statement.next_type()?;
    let single = Single { flushes: statement.flag("ftz") };
    let function = match (to, from) {
        (Type::F16x2 | Type::Bf16x2, Type::F32) => {
            statement.require(&["rn"])?;
            let narrow = move |bits| Half(to).encode(single.decode(bits));
            return Ok((lanewise(move |[high, low, ..]| narrow(high) << 16 | narrow(low)), 2));
        }
        (Type::F16x2, Type::E4m3x2) => {
            statement.require(&["rn"])?;
            let widen = move |bits: u64| Half(to).encode(decode_e4m3(bits as u8).into());
            lanewise(move |[a, ..]| widen(a >> 8) << 16 | widen(a))
        }
        (Type::Tf32, Type::F32) => {
            statement.require(&["rna"])?;
            lanewise(|[a, ..]| round_to_tf32(a as u32).into())
        }
        (_, Type::F64) => from_float(statement, Double, to, single)?,
        (_, Type::F32) => from_float(statement, single, to, single)?,
        (_, Type::F16 | Type::Bf16) => from_float(statement, Half(from), to, single)?,
        _ if from.is_integer() => from_integer(statement, from, to)?,
        _ => return Err(statement.unknown()),
    };
    Ok((function, 1))
}

fn from_integer(statement: &mut Statement, from: Type, to: Type) -> Result<Function> {
    let (from, width) = (from.width(), to.width());
    Ok(match to {
        _ if to.is_integer() && statement.flag("sat") => {
            lanewise(move |[a, ..]| width.saturate(from.value(a)))
        }
        _ if to.is_integer() => lanewise(move |[a, ..]| width.extend(from.extend(a))),
        Type::F32 if statement.flag("rn") => {
            lanewise(move |[a, ..]| (from.value(a) as f32).to_bits().into())
        }
        Type::F64 if statement.flag("rn") => {
            lanewise(move |[a, ..]| (from.value(a) as f64).to_bits())
        }
        _ => return Err(statement.unknown()),
    })
}

fn from_float(
    statement: &mut Statement,
    from: impl Format,
    to: Type,
    single: Single,
) -> Result<Function> {
    let round: fn(f64) -> f64 = match statement.one_of(&["rni", "rzi", "rmi", "rpi", "rn"]) {
        Some("rni") => f64::round_ties_even,
        Some("rzi") => f64::trunc,
        Some("rmi") => f64::floor,
        Some("rpi") => f64::ceil,
        _ => |value| value,
    };
    let (value, width) = (move |bits| round(from.decode(bits)), to.width());
    Ok(match to {
        Type::F64 => lanewise(move |[a, ..]| Double.encode(value(a))),
        Type::F32 => lanewise(move |[a, ..]| single.encode(value(a))),
        Type::F16 | Type::Bf16 => lanewise(move |[a, ..]| Half(to).encode(value(a))),
        _ if to.is_integer() => {
            let of_nan = if to.bits() == 64 { 1 << 63 } else { 0 };
            lanewise(move |[a, ..]| match value(a) {
                value if value.is_nan() => of_nan,
                value => width.saturate(value as i128),
            })
        }
        _ => return Err(statement.unknown()),
    })
}
