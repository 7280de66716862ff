//! Tells `convert.cl` the formats of a kernel's operands.

use crate::codegen::Source;
use crate::desc::DataType::{self, *};
use crate::kernels::tile::nvidia;

/// `types` are those that memory holds A and B in.
pub fn declare(source: &mut Source, types: [DataType; 2]) {
    source.include(nvidia::BYTES);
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
