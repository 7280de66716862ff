//! Whose GPU a device is, and which generation.

/// Known only under the maker's own driver, as no other has its compiler or its limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Maker {
    Nvidia {
        /// Major and minor.
        compute_capability: (u32, u32),
    },
    Intel {
        /// The smallest that it offers, which is the size that XMX takes.
        sub_group_size: usize,
        has_xmx: bool,
        /// Whether it lists `cl_intel_subgroup_2d_block_io`.
        has_block_io: bool,
    },
    Amd {
        /// The digits of its name, which are hexadecimal: 0x90a for gfx90a.
        gfx: u32,
    },
    Other,
}

impl Maker {
    /// From a name such as `gfx90a:sramecc+:xnack-`. One of another form gives a `gfx` of 0.
    pub fn amd(device_name: &str) -> Self {
        let digits = device_name.strip_prefix("gfx").and_then(|rest| rest.split(':').next());
        Self::Amd { gfx: digits.and_then(|it| u32::from_str_radix(it, 16).ok()).unwrap_or(0) }
    }
}
