//! The types of a tensor's elements.

use crate::c_enum;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DataType {
    #[default]
    Undef,
    F16,
    Bf16,
    F32,
    S32,
    S8,
    U8,
    F64,
    Boolean,
    F8E5m2,
    F8E4m3,
    S4,
    U4,
    E8m0,
    F4E2m1,
    F4E3m0,
    S64,
}

c_enum!(DataType: dnnl_data_type_t, "a data type" {
    Undef = dnnl_data_type_undef,
    F16 = dnnl_f16,
    Bf16 = dnnl_bf16,
    F32 = dnnl_f32,
    S32 = dnnl_s32,
    S8 = dnnl_s8,
    U8 = dnnl_u8,
    F64 = dnnl_f64,
    Boolean = dnnl_boolean,
    F8E5m2 = dnnl_f8_e5m2,
    F8E4m3 = dnnl_f8_e4m3,
    S4 = dnnl_s4,
    U4 = dnnl_u4,
    E8m0 = dnnl_e8m0,
    F4E2m1 = dnnl_f4_e2m1,
    F4E3m0 = dnnl_f4_e3m0,
    S64 = dnnl_s64,
});

impl DataType {
    #[inline]
    pub fn bits(self) -> i64 {
        match self {
            Self::Undef => 0,
            Self::S4 | Self::U4 | Self::F4E2m1 | Self::F4E3m0 => 4,
            Self::S8 | Self::U8 | Self::Boolean | Self::F8E5m2 | Self::F8E4m3 | Self::E8m0 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::F32 | Self::S32 => 32,
            Self::F64 | Self::S64 => 64,
        }
    }

    pub fn is_integer(self) -> bool {
        use DataType::*;
        matches!(self, S64 | S32 | S8 | U8 | S4 | U4 | Boolean)
    }

    /// The most significant bits that a value has.
    pub fn digits(self) -> u32 {
        match self {
            Self::F64 => f64::MANTISSA_DIGITS,
            Self::F32 => f32::MANTISSA_DIGITS,
            Self::F16 => 11,
            Self::Bf16 => 8,
            Self::F8E4m3 => 4,
            Self::F8E5m2 => 3,
            Self::F4E2m1 => 2,
            Self::F4E3m0 | Self::E8m0 => 1,
            _ => self.bits() as u32,
        }
    }

    /// The smallest normal value and the largest finite one, of a real type that has a sign.
    pub fn normal_range(self) -> Option<[f64; 2]> {
        Some(match self {
            Self::F64 => [f64::MIN_POSITIVE, f64::MAX],
            Self::F32 => [f32::MIN_POSITIVE, f32::MAX].map(f64::from),
            Self::F16 => [half::f16::MIN_POSITIVE, half::f16::MAX].map(f64::from),
            Self::Bf16 => [half::bf16::MIN_POSITIVE, half::bf16::MAX].map(f64::from),
            Self::F8E5m2 => [1.0 / 16384.0, 57344.0],
            Self::F8E4m3 => [1.0 / 64.0, 448.0],
            Self::F4E2m1 => [1.0, 6.0],
            Self::F4E3m0 => [0.25, 16.0],
            _ => return None,
        })
    }
}
