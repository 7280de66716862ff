//! The types of a tensor's elements.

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

impl DataType {
    /// oneDNN's spelling.
    pub fn name(self) -> &'static str {
        match self {
            Self::Undef => "undef",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::F32 => "f32",
            Self::S32 => "s32",
            Self::S8 => "s8",
            Self::U8 => "u8",
            Self::F64 => "f64",
            Self::Boolean => "boolean",
            Self::F8E5m2 => "f8_e5m2",
            Self::F8E4m3 => "f8_e4m3",
            Self::S4 => "s4",
            Self::U4 => "u4",
            Self::E8m0 => "e8m0",
            Self::F4E2m1 => "f4_e2m1",
            Self::F4E3m0 => "f4_e3m0",
            Self::S64 => "s64",
        }
    }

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
}
