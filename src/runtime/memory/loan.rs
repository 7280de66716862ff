//! Memory that a caller's own allocator lends to the Graph API.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::opencl::{Address, Event};
use crate::runtime::engine::Engine;

/// Goes back when it is dropped.
pub struct Loan {
    pub address: Address,
    /// The end of its last use. Without one, it is taken to be used by all that is queued.
    pub busy_until: Option<Event>,
    engine: Arc<Engine>,
}

impl Loan {
    /// `None` where the engine has no allocator of the caller's, or nothing is needed.
    pub fn new(engine: &Arc<Engine>, bytes: usize) -> Result<Option<Self>> {
        let Some(allocator) = engine.allocator.get().filter(|_| bytes > 0) else { return Ok(None) };
        let address = allocator.allocate(engine, bytes);
        if address.is_null() {
            return Err(Error::OutOfMemory(format!(
                "the engine's allocator refused {bytes} bytes"
            )));
        }
        Ok(Some(Self { address, busy_until: None, engine: engine.clone() }))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(allocator) = self.engine.allocator.get() {
            let end = self.busy_until.take().or_else(|| self.engine.gpu().ok()?.end_of_work());
            allocator.free(&self.engine, self.address, end.as_ref());
        }
    }
}
