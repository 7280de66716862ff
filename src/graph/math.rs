//! A graph's fpmath mode.

use crate::desc::FpmathMode;

/// What the operands of GEMMs may be rounded to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Math {
    pub mode: FpmathMode,
    pub applies_to_int: bool,
}
