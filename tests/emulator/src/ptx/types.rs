//! PTX's types, and a warp's values of them.

use std::array;
use std::sync::Arc;

/// A register across a warp. Whoever reads it ignores the bits above its own type's.
pub type Lanes = [u64; 32];

/// What an arithmetic instruction makes of its sources.
pub type Function = Arc<dyn Fn([&Lanes; 4]) -> Lanes + Send + Sync>;

pub fn lanewise(each: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static) -> Function {
    Arc::new(move |[a, b, c, d]| array::from_fn(|i| each([a[i], b[i], c[i], d[i]])))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// Also the untyped `.b` sizes, and `.pred` as one bit.
    Unsigned(u32),
    Signed(u32),
    F64,
    F32,
    Tf32,
    F16,
    Bf16,
    F16x2,
    Bf16x2,
    E4m3,
    E4m3x2,
    E5m2,
}

impl Type {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "pred" => Self::Unsigned(1),
            "f64" => Self::F64,
            "f32" => Self::F32,
            "tf32" => Self::Tf32,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "f16x2" => Self::F16x2,
            "bf16x2" => Self::Bf16x2,
            "e4m3" => Self::E4m3,
            "e4m3x2" => Self::E4m3x2,
            "e5m2" => Self::E5m2,
            _ => match name.split_at_checked(1)? {
                ("b" | "u", bits @ ("8" | "16" | "32" | "64")) => {
                    Self::Unsigned(bits.parse().ok()?)
                }
                ("s", bits @ ("8" | "16" | "32" | "64")) => Self::Signed(bits.parse().ok()?),
                _ => return None,
            },
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::F64 => 64,
            Self::F32 | Self::Tf32 | Self::F16x2 | Self::Bf16x2 => 32,
            Self::F16 | Self::Bf16 | Self::E4m3x2 => 16,
            Self::E4m3 | Self::E5m2 => 8,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits() as usize / 8
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Unsigned(_) | Self::Signed(_))
    }

    pub fn width(self) -> Width {
        let sign = if matches!(self, Self::Signed(_)) { 1 << (self.bits() - 1) } else { 0 };
        Width { mask: u64::MAX >> (64 - self.bits()), sign }
    }
}

/// Integers of any size and sign, without a branch on either.
#[derive(Clone, Copy)]
pub struct Width {
    pub mask: u64,
    sign: u64,
}

impl Width {
    /// An unsigned number that sorts as the value does.
    pub fn key(self, bits: u64) -> u64 {
        bits & self.mask ^ self.sign
    }

    /// To 64 bits, by the sign or by zeros.
    pub fn extend(self, bits: u64) -> u64 {
        self.key(bits).wrapping_sub(self.sign)
    }

    pub fn value(self, bits: u64) -> i128 {
        i128::from(self.key(bits)) - i128::from(self.sign)
    }

    pub fn saturate(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign), i128::from(self.mask - self.sign)) as u64
    }
}
