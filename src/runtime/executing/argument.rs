//! What a caller passes to an execution.

use crate::desc::ArgId;
use crate::runtime::memory::object::Memory;

/// One entry of an execution's list, laid out as C's.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ExecArg<'a> {
    pub id: ArgId,
    pub memory: Option<&'a Memory>,
}
