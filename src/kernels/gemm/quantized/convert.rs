//! Tells `convert.cl` the formats of a kernel's operands.

use crate::codegen::Source;
use crate::desc::DataType::{self, *};
use crate::kernels::Precision;
use crate::kernels::gemm::operands::Quantized;

/// `types` are those that memory holds A and B in.
pub fn declare(source: &mut Source, types: [DataType; 2]) {
    source.include(include_str!("convert.cl"));
    for (name, data_type) in ["A", "B"].into_iter().zip(types) {
        let exponent_bits = match data_type.is_integer() {
            true => 0,
            false => data_type.bits() - i64::from(data_type.digits()),
        };
        source.define(&format!("{name}_BITS"), data_type.bits());
        source.define(&format!("{name}_EXPONENT_BITS"), exponent_bits);
        source.define(&format!("{name}_IS_SIGNED"), u8::from(!matches!(data_type, U4 | U8)));
    }
}

/// The 16-bit type that needs the least work to multiply `weights` by `src` in, if there is one.
pub fn pair_type(weights: &Quantized, src: &Quantized, precision: Precision) -> Option<DataType> {
    let is_exact_in = |wide| weights.is_exact_in(wide) && src.is_exact_in(wide);
    match (src.data_type(), precision) {
        (own @ (F16 | Bf16), _) => Some(own),
        (_, Precision::Bf16) => Some(Bf16),
        (_, Precision::F16) => Some(F16),
        _ if !src.is_narrow() => None,
        // Bytes become f16 in fewer instructions.
        _ if is_exact_in(Bf16) && !is_exact_in(F16) => Some(Bf16),
        _ => Some(F16),
    }
}
