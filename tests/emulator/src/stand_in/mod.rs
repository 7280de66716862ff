//! Stand-ins for the matrix instructions of Intel and AMD, in OpenCL C that goes ahead of a kernel's.

#[cfg(test)]
mod tests;

use crate::settings::Maker;
use crate::{Result, ensure};

const INTELS: [&str; 2] = ["_matrix_mad_", "_2d_block_"];

/// `source`, made fit for NVIDIA's instruction set.
pub fn supplied(source: &str, maker: Maker) -> Result<String> {
    let (lanes, gfx, instructions) = match maker {
        Maker::Intel { lanes } if INTELS.iter().any(|it| source.contains(it)) => {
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
    let has_blocks = source.contains("intel_sub_group_2d_block_");
    ensure!(!has_blocks || maker.has_block_io(), "this GPU has no 2D block IO");
    let blocks = if has_blocks { include_str!("intel_blocks.cl") } else { "" };
    Ok([&constants, include_str!("terms.cl"), instructions, blocks, &renamed].concat())
}
