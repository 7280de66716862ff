//! The allocations of a program that asks for Intel's USM on another driver.
//!
//! They belong to an OpenCL context, which may have no engine yet, or none any more. So each keeps
//! the context's backend alive, and any engine on that context finds it in the heap.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::backend::Backend;
use super::backend::heap::Block;
use crate::error::Result;
use crate::invalid;
use crate::opencl::{Address, Context, DeviceId, Event, UsmKind};
use crate::sync::lock;

/// That of OpenCL's largest type, which every allocation has.
const GIVEN_ALIGNMENT: usize = 128;

static SERVED: Mutex<BTreeMap<Address, Served>> = Mutex::new(BTreeMap::new());

/// By a program's `cl_kernel` and the index of its argument, the pointers that lie in those.
static ARGUMENTS: Mutex<BTreeMap<(usize, u32), Address>> = Mutex::new(BTreeMap::new());

struct Served {
    allocation: Allocation,
    /// Where the heap's block starts, ahead of any room for alignment.
    block: Address,
    /// The commands that may still use it, in queues that no stream knows.
    users: Vec<Event>,
    backend: Arc<Backend>,
}

#[derive(Clone, Copy)]
pub struct Allocation {
    pub kind: UsmKind,
    pub start: Address,
    pub bytes: usize,
    /// The `cl_device_id` that it was asked for, or 0.
    pub device: usize,
}

/// `alignment` is a power of two. Without a device, the context's first serves.
pub fn allocate(
    context: Context,
    device: Option<DeviceId>,
    kind: UsmKind,
    bytes: usize,
    alignment: usize,
) -> Result<Address> {
    let asked = device.as_ref().map_or(0, |device| device.raw() as usize);
    let backend = Backend::in_context(device.map_or_else(|| context.first_device(), Ok)?, context)?;
    let room = bytes.saturating_add(alignment.saturating_sub(GIVEN_ALIGNMENT));
    let block = backend.allocate_usm(Block { kind, bytes: room, is_owned: true })?;
    let start = block.plus(block.value().wrapping_neg() % alignment);
    let allocation = Allocation { kind, start, bytes, device: asked };
    lock(&SERVED).insert(start, Served { allocation, block, users: Vec::new(), backend });
    Ok(start)
}

/// Waits for the program's own commands on it. The memory then stays until the streams' work has ended.
pub fn free(context: &Context, address: Address) -> Result<()> {
    let mut all = lock(&SERVED);
    let is_ours = all.get(&address).is_some_and(|it| it.backend.context == *context);
    let served = is_ours.then(|| all.remove(&address)).flatten();
    drop(all);
    let stray = || invalid!("{:?} starts no USM allocation of this context", address.raw());
    let Served { allocation, block, users, backend } = served.ok_or_else(stray)?;
    lock(&ARGUMENTS).retain(|_, it| !(address..address.plus(allocation.bytes)).contains(it));
    users.iter().for_each(|user| _ = user.settle());
    backend.heap.free(block, true, true);
    Ok(())
}

/// The allocation that `address` lies in, which may be one of the library's own.
pub fn find(context: &Context, address: Address) -> Option<Allocation> {
    let of_program = |it: &mut Served| (it.backend.context == *context).then_some(it.allocation);
    with_served(address, of_program).unwrap_or_else(|| {
        let backend = Backend::all().into_iter().find(|it| it.context == *context)?;
        let (start, Block { kind, bytes, .. }) = backend.heap.block_at(address)?;
        let device = if kind == UsmKind::Host { 0 } else { backend.device_id.raw() as usize };
        // The room for alignment lies outside every allocation.
        let is_slack = lock(&SERVED).values().any(|it| it.block == start);
        (!is_slack).then_some(Allocation { kind, start, bytes, device })
    })
}

/// Holds back the freeing of the allocation that `address` lies in, until `end`.
pub fn note_use(address: Address, end: &Event) -> Result<()> {
    let add = |served: &mut Served| {
        served.users.retain(|user| !user.has_ended());
        end.share().map(|end| served.users.push(end))
    };
    with_served(address, add).unwrap_or(Ok(()))
}

pub fn note_argument(kernel: usize, index: u32, address: Address) {
    match with_served(address, |_| ()) {
        Some(()) => lock(&ARGUMENTS).insert((kernel, index), address),
        None => lock(&ARGUMENTS).remove(&(kernel, index)),
    };
}

/// There may be some of a released kernel whose handle this has, which only makes a free wait longer.
pub fn arguments_of(kernel: usize) -> Vec<Address> {
    lock(&ARGUMENTS).range((kernel, 0)..=(kernel, u32::MAX)).map(|it| *it.1).collect()
}

fn with_served<T>(address: Address, body: impl FnOnce(&mut Served) -> T) -> Option<T> {
    let mut all = lock(&SERVED);
    let (start, served) = all.range_mut(..=address).next_back()?;
    (address < start.plus(served.allocation.bytes)).then(|| body(served))
}
