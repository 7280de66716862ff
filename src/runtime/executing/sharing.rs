//! NVIDIA's driver spends most of a microsecond on each pointer of a launch, unless it is null. So of
//! the pointers into one allocation, a launch passes the first, which keeps that on the device. The
//! others become offsets from a null buffer: the driver refuses a null SVM pointer.

use super::bind::{Binding, Value};
use crate::opencl::{Address, KernelArg};
use crate::runtime::backend::Backend;

/// With fewer, looking them up costs more than it is likely to save.
const MIN_POINTERS: usize = 4;

/// Its vectors keep their room.
#[derive(Default)]
pub struct Sharing {
    /// For each port of an execution, the start of the allocation of ours that it points into.
    allocations: Vec<Option<Address>>,
    /// Those that the launch has passed so far.
    passed: Vec<Address>,
}

impl Sharing {
    pub fn start_execution(&mut self, backend: &Backend, bindings: &[Binding]) {
        let pointers = bindings.iter().map(|binding| match binding.value.pointer {
            KernelArg::Pointer(address) => Some(address),
            KernelArg::Buffer(_) => None,
        });
        self.allocations.clear();
        if pointers.clone().flatten().count() >= MIN_POINTERS && backend.device.is_nvidia() {
            self.allocations.extend(pointers);
            backend.heap.round_to_starts(&mut self.allocations);
        }
    }

    pub fn start_launch(&mut self) {
        self.passed.clear();
    }

    /// What the launch passes for a port that is bound to `value`.
    pub fn passed(&mut self, port: usize, value: Value) -> Value {
        let (Some(&Some(start)), KernelArg::Pointer(address)) =
            (self.allocations.get(port), value.pointer)
        else {
            return value;
        };
        if !self.passed.contains(&start) {
            self.passed.push(start);
            return value;
        }
        Value { pointer: KernelArg::NULL, word: value.word.wrapping_add(address.value() as u64) }
    }
}
