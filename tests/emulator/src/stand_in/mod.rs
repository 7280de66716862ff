//! Stand-ins for the matrix instructions of Intel and AMD, in OpenCL C that goes ahead of a kernel's.

use crate::settings::Maker;
use crate::{Result, ensure};

/// `source`, made fit for NVIDIA's instruction set.
pub fn supplied(source: &str, maker: Maker) -> Result<String> {
    let (lanes, gfx, instructions) = match maker {
        Maker::Intel { lanes } if source.contains("_matrix_mad_") => {
            let attribute = format!("intel_reqd_sub_group_size({lanes})");
            ensure!(source.contains(&attribute), "XMX needs a kernel with {attribute}");
            (lanes, 0, include_str!("intel.cl"))
        }
        Maker::Amd { lanes, gfx } if source.contains("__builtin_amdgcn_") => {
            (lanes, gfx, include_str!("amd.cl"))
        }
        _ => return Ok(source.into()),
    };
    let constants = format!("#define STAND_IN_LANES {lanes}\n#define STAND_IN_GFX {gfx}\n");
    let renamed = source.replace("__builtin_amdgcn_", "stand_in_amdgcn_");
    Ok([&constants, include_str!("terms.cl"), instructions, &renamed].concat())
}
