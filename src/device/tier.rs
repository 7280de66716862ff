//! The classes of kernels that a caller can walk through.

use std::ffi::CStr;

/// A class of kernels, fastest first. A plan uses kernels of its tier or of a later one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Tier {
    /// `wgmma` and TMA.
    Hopper,
    /// A synchronous matrix unit, such as `mma.sync` from Ampere on.
    Mma,
    /// Vectors and local memory in plain OpenCL C 1.2.
    Portable,
    /// One work-item for each result: slow, and right for every problem.
    General,
}

impl Tier {
    pub const ALL: [Tier; 4] = [Tier::Hopper, Tier::Mma, Tier::Portable, Tier::General];

    /// The tier to try when this one is passed over.
    pub fn next(self) -> Option<Tier> {
        Tier::ALL.into_iter().find(|&tier| tier > self)
    }

    pub fn name(self) -> &'static str {
        self.c_name().to_str().expect("it is ASCII")
    }

    pub fn c_name(self) -> &'static CStr {
        match self {
            Tier::Hopper => c"hopper",
            Tier::Mma => c"mma",
            Tier::Portable => c"portable",
            Tier::General => c"general",
        }
    }
}
