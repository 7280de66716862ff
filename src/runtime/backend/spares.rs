//! A context's idle buffers, kept for the next stream's scratch or the next staging of host memory.
//!
//! ONNX Runtime makes a stream for each inference, and NVIDIA's driver takes up to half a
//! millisecond to allocate a buffer and release it.

use std::sync::Mutex;

use crate::opencl::Buffer;
use crate::runtime::compiling::cache_capacity;
use crate::sync::lock;

const MAX_COUNT: usize = 4;
const MAX_BYTES: usize = 64 << 20;

/// The largest first, each with its bytes.
#[derive(Default)]
pub struct Spares(Mutex<Vec<(Buffer, usize)>>);

impl Spares {
    /// The largest, since a stream's scratch grows to its largest need.
    pub fn take(&self, bytes: usize) -> Option<(Buffer, usize)> {
        let mut spares = lock(&self.0);
        spares.first().is_some_and(|it| it.1 >= bytes).then(|| spares.remove(0))
    }

    /// No queued command uses `buffer`. A caller who turns the primitive cache off wants nothing kept.
    pub fn keep(&self, buffer: Buffer, bytes: usize) {
        if bytes > MAX_BYTES || cache_capacity() == 0 {
            return;
        }
        let mut spares = lock(&self.0);
        let place = spares.partition_point(|it| it.1 > bytes);
        spares.insert(place, (buffer, bytes));
        while spares.len() > MAX_COUNT || spares.iter().map(|it| it.1).sum::<usize>() > MAX_BYTES {
            spares.pop();
        }
    }

    /// Whether there were any.
    pub fn release(&self) -> bool {
        !std::mem::take(&mut *lock(&self.0)).is_empty()
    }
}
