//! How many values a work-item can keep without spilling, and how Intel's compiler is told.

use super::{Device, Maker};

/// An Intel thread's usual registers. Each has a word for every work-item of the smallest sub-group.
const INTEL_REGISTERS: i64 = 128;

/// The rest of the registers go to addresses, conversions and loads in flight.
fn values_in(registers: i64) -> i64 {
    registers * 5 / 8
}

impl Device {
    /// The words of accumulators and operands that a work-item of such a work-group has room for.
    pub fn max_values(&self, group_size: i64) -> i64 {
        let unit = self.architecture();
        values_in(unit.item_registers.min(unit.registers / group_size))
    }

    /// `limit`, which suits a work-item with 256 registers, for the most that one has here.
    pub fn scaled_to_registers(&self, limit: i64) -> i64 {
        limit * self.architecture().item_registers / 256
    }

    /// The sub-group size to require of a kernel whose work-items keep `values` words. Intel's
    /// compiler prefers twice the smallest, which leaves a work-item half of the registers.
    pub fn sub_group_size_for(&self, values: i64) -> Option<i64> {
        let Maker::Intel { sub_group_size, .. } = self.maker else { return None };
        let max_when_wide = match sub_group_size {
            8 => values_in(INTEL_REGISTERS / 2),
            // It goes from 16 to 8 where the estimate was low, but stays at 32 and spills.
            16 => values_in(INTEL_REGISTERS / 4),
            _ => return None,
        };
        (values > max_when_wide).then_some(sub_group_size as i64)
    }

    /// Whether such a kernel is to have twice the registers, in half of the threads.
    pub fn needs_large_register_file(&self, values: i64, group_size: i64) -> bool {
        let unit = self.architecture();
        let can = unit.item_registers.min(unit.registers / group_size) >= 2 * INTEL_REGISTERS;
        self.is_intel() && can && values > values_in(INTEL_REGISTERS)
    }
}
