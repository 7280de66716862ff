//! Arithmetic and logic on integers and predicates.

use super::statement::Statement;
use super::types::{Function, Type, lanewise};
use crate::Result;

/// The function, and its count of sources.
pub fn decode(statement: &mut Statement, of: Type) -> Result<(Function, usize)> {
    let (width, bits) = (of.width(), u64::from(of.bits()));
    let (mask, is_signed) = (width.mask, matches!(of, Type::Signed(_)));
    let signed = move |a| width.extend(a) as i64;
    let count = |b: u64| u64::from(b as u32);
    let name = statement.name;
    Ok(match name {
        "add" => (lanewise(move |[a, b, ..]| a.wrapping_add(b) & mask), 2),
        "sub" => (lanewise(move |[a, b, ..]| a.wrapping_sub(b) & mask), 2),
        "mul" => (multiply(statement, of)?, 2),
        "mad" => (multiply(statement, of)?, 3),
        "mul24" if statement.flag("lo") => {
            let low = if is_signed { Type::Signed(24) } else { Type::Unsigned(24) }.width();
            (lanewise(move |[a, b, ..]| low.extend(a).wrapping_mul(low.extend(b)) & mask), 2)
        }
        "dp4a" => {
            let byte = |of| {
                if matches!(of, Type::Signed(_)) { Type::Signed(8) } else { Type::Unsigned(8) }
            };
            let [left, right] = [of, statement.next_type()?].map(|of| byte(of).width());
            let dot = move |[a, b, c, _]: [u64; 4]| {
                let product = |at: u64| left.extend(a >> at).wrapping_mul(right.extend(b >> at));
                [0, 8, 16, 24].map(product).into_iter().fold(c, u64::wrapping_add) & mask
            };
            (lanewise(dot), 3)
        }
        // Division by zero gives an unspecified value, and no fault.
        "div" if is_signed => (dividing(of, i128::checked_div), 2),
        "rem" if is_signed => (dividing(of, i128::checked_rem), 2),
        "div" => (lanewise(move |[a, b, ..]| (a & mask).checked_div(b & mask).unwrap_or(mask)), 2),
        "rem" => (lanewise(move |[a, b, ..]| (a & mask).checked_rem(b & mask).unwrap_or(mask)), 2),
        "neg" => (lanewise(move |[a, ..]| a.wrapping_neg() & mask), 1),
        "abs" => (lanewise(move |[a, ..]| signed(a).unsigned_abs() & mask), 1),
        "min" => (lanewise(move |[a, b, ..]| width.key(width.key(a).min(width.key(b)))), 2),
        "max" => (lanewise(move |[a, b, ..]| width.key(width.key(a).max(width.key(b)))), 2),
        "and" => (lanewise(move |[a, b, ..]| a & b & mask), 2),
        "or" => (lanewise(move |[a, b, ..]| (a | b) & mask), 2),
        "xor" => (lanewise(move |[a, b, ..]| (a ^ b) & mask), 2),
        "not" => (lanewise(move |[a, ..]| !a & mask), 1),
        "shl" => (lanewise(move |[a, b, ..]| a.unbounded_shl(b as u32) & mask), 2),
        "shr" if is_signed => {
            (lanewise(move |[a, b, ..]| (signed(a) >> count(b).min(63)) as u64 & mask), 2)
        }
        "shr" => (lanewise(move |[a, b, ..]| (a & mask).unbounded_shr(b as u32)), 2),
        "shf" => (funnel_shift(statement)?, 3),
        "popc" => (lanewise(move |[a, ..]| (a & mask).count_ones().into()), 1),
        "clz" => (lanewise(move |[a, ..]| u64::from((a & mask).leading_zeros()) + bits - 64), 1),
        "brev" => (lanewise(move |[a, ..]| a.reverse_bits() >> (64 - bits)), 1),
        "bfe" => (lanewise(move |[a, start, length, _]| extract(of, a, start, length)), 3),
        "bfi" => {
            let insert = move |[a, b, start, length]: [u64; 4]| {
                let start = start as u32 & 255;
                let field = ones(length).unbounded_shl(start);
                (b & !field | a.unbounded_shl(start) & field) & mask
            };
            (lanewise(insert), 4)
        }
        "prmt" => {
            (lanewise(|[a, b, selectors, _]| permute(a & 0xffff_ffff | b << 32, selectors)), 3)
        }
        "lop3" => (lanewise(move |[a, b, c, table]| look_up([a, b, c], table) & mask), 4),
        "setp" => (compare(statement, of)?, 2),
        _ => return Err(statement.unknown()),
    })
}

/// `mul` is `mad` with zero for its missing source.
fn multiply(statement: &mut Statement, of: Type) -> Result<Function> {
    let (width, bits) = (of.width(), of.bits());
    let product = move |a, b| width.extend(a).wrapping_mul(width.extend(b));
    Ok(match statement.one_of(&["lo", "hi", "wide"]) {
        Some("lo") => lanewise(move |[a, b, c, _]| a.wrapping_mul(b).wrapping_add(c) & width.mask),
        Some("hi") if bits == 64 => lanewise(move |[a, b, c, _]| {
            ((width.value(a).wrapping_mul(width.value(b)) >> 64) as u64).wrapping_add(c)
        }),
        Some("hi") => {
            lanewise(move |[a, b, c, _]| (product(a, b) >> bits).wrapping_add(c) & width.mask)
        }
        Some("wide") if bits < 64 => {
            let mask = Type::Unsigned(2 * bits).width().mask;
            lanewise(move |[a, b, c, _]| product(a, b).wrapping_add(c) & mask)
        }
        _ => return Err(statement.unknown()),
    })
}

fn dividing(of: Type, divide: fn(i128, i128) -> Option<i128>) -> Function {
    let width = of.width();
    lanewise(move |[a, b, ..]| {
        divide(width.value(a), width.value(b)).unwrap_or(-1) as u64 & width.mask
    })
}

fn funnel_shift(statement: &mut Statement) -> Result<Function> {
    let (side, mode) = (statement.one_of(&["l", "r"]), statement.one_of(&["wrap", "clamp"]));
    let (side, mode) = side.zip(mode).ok_or_else(|| statement.unknown())?;
    let (is_left, wraps) = (side == "l", mode == "wrap");
    Ok(lanewise(move |[low, high, count, _]| {
        let count = if wraps { count as u32 & 31 } else { (count as u32).min(32) };
        let both = low & 0xffff_ffff | high << 32;
        if is_left { both << count >> 32 } else { both >> count & 0xffff_ffff }
    }))
}

fn ones(length: u64) -> u64 {
    !u64::MAX.unbounded_shl(length as u32 & 255)
}

fn extract(of: Type, a: u64, start: u64, length: u64) -> u64 {
    let (width, start, field) = (of.width(), start as u32 & 255, ones(length));
    let value = (width.value(a) >> start.min(127)) as u64 & field;
    let is_negative = matches!(of, Type::Signed(_)) && value > field >> 1;
    (if is_negative { value | !field } else { value }) & width.mask
}

fn permute(bytes: u64, selectors: u64) -> u64 {
    (0..4).fold(0, |word, place| {
        let selector = selectors >> (4 * place);
        let byte = bytes >> (8 * (selector & 7)) & 255;
        word | (if selector & 8 == 0 { byte } else { (byte >> 7) * 255 }) << (8 * place)
    })
}

fn look_up([a, b, c]: [u64; 3], table: u64) -> u64 {
    let spread = |bit: u64| (bit & 1).wrapping_neg();
    (0..8).fold(0, |word, row| {
        let matches = !(a ^ spread(row >> 2)) & !(b ^ spread(row >> 1)) & !(c ^ spread(row));
        word | matches & spread(table >> row)
    })
}

fn compare(statement: &mut Statement, of: Type) -> Result<Function> {
    let names = ["eq", "ne", "lt", "lo", "le", "ls", "gt", "hi", "ge", "hs"];
    let [less, equal, greater] = match statement.one_of(&names) {
        Some("eq") => [0, 1, 0],
        Some("ne") => [1, 0, 1],
        Some("lt" | "lo") => [1, 0, 0],
        Some("le" | "ls") => [1, 1, 0],
        Some("gt" | "hi") => [0, 0, 1],
        Some("ge" | "hs") => [0, 1, 1],
        _ => return Err(statement.unknown()),
    };
    let width = of.width();
    Ok(lanewise(move |[a, b, ..]| {
        let (a, b) = (width.key(a), width.key(b));
        u64::from(a < b) & less | u64::from(a == b) & equal | u64::from(a > b) & greater
    }))
}
