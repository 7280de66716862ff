//! The driver's state: its objects, and the device's memory. One lock covers it all.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use cl_sys::{CL_INVALID_VALUE, cl_bitfield, cl_int, cl_uint};
use fastrand::Rng;

use super::DISPATCH;
use super::call::{Outcome, status};
use crate::machine::GlobalMemory;
use crate::ptx;
use crate::settings::Settings;

/// The address of a pointer to the dispatch table, which is all that the loader reads.
pub type Handle = usize;

pub struct Context;

pub struct Queue {
    pub context: Handle,
    pub properties: cl_bitfield,
}

pub struct Event {
    pub command: cl_uint,
    /// When it started and ended.
    pub nanoseconds: [u64; 2],
}

#[derive(Clone, Copy)]
pub struct Buffer {
    pub context: Handle,
    pub flags: cl_bitfield,
    pub address: u64,
    pub size: usize,
    pub parent: Option<Handle>,
}

#[derive(Default)]
pub struct Program {
    /// Until it is built.
    pub source: Option<String>,
    pub ptx: String,
    pub log: String,
    pub kernels: Vec<Arc<ptx::Kernel>>,
    pub mutations: usize,
}

pub struct Kernel {
    pub code: Arc<ptx::Kernel>,
    pub arguments: Vec<Option<Vec<u8>>>,
    /// Of its instructions, until its first launch has reported them.
    pub mutations: usize,
}

struct Object {
    references: u32,
    value: Box<dyn Any + Send>,
    _header: Box<usize>,
}

pub struct Driver {
    pub settings: Settings,
    pub platform: Handle,
    pub device: Handle,
    pub memory: GlobalMemory,
    pub rng: Rng,
    objects: HashMap<Handle, Object>,
}

/// `None` if the settings make no sense.
pub static DRIVER: LazyLock<Option<Mutex<Driver>>> = LazyLock::new(|| {
    let settings = Settings::from_environment().inspect_err(|why| eprintln!("emulator: {why}"));
    Some(Mutex::new(Driver::new(settings.ok()?)))
});

impl Driver {
    fn new(settings: Settings) -> Self {
        let (rng, memory) = (Rng::with_seed(settings.seed), GlobalMemory::default());
        let mut driver =
            Self { settings, platform: 0, device: 0, memory, rng, objects: HashMap::new() };
        (driver.platform, driver.device) = (driver.add(()), driver.add(()));
        driver
    }

    pub fn add(&mut self, value: impl Any + Send) -> Handle {
        let header = Box::new(DISPATCH.as_ptr() as usize);
        let handle = &raw const *header as Handle;
        self.objects
            .insert(handle, Object { references: 1, value: Box::new(value), _header: header });
        handle
    }

    pub fn get<T: Any>(&mut self, handle: Handle) -> Outcome<&mut T> {
        let object = self.objects.get_mut(&handle);
        object.and_then(|object| object.value.downcast_mut()).ok_or(CL_INVALID_VALUE)
    }

    pub fn references<T: Any>(&mut self, handle: Handle) -> Outcome<&mut u32> {
        let object = self.objects.get_mut(&handle).filter(|object| object.value.is::<T>());
        object.map(|object| &mut object.references).ok_or(CL_INVALID_VALUE)
    }

    fn release<T: Any>(&mut self, handle: Handle) -> Outcome<()> {
        let references = self.references::<T>(handle)?;
        *references -= 1;
        if *references == 0
            && let Some(object) = self.objects.remove(&handle)
            && let Some(buffer) = object.value.downcast_ref::<Buffer>()
        {
            self.memory.free(buffer.address);
            return buffer.parent.map_or(Ok(()), |parent| self.release::<Buffer>(parent));
        }
        Ok(())
    }
}

pub extern "C" fn retain<T: Any>(handle: Handle) -> cl_int {
    status(|driver| driver.references::<T>(handle).map(|references| *references += 1))
}

/// A context's handle stays valid for good, since its queues and buffers give it out.
pub extern "C" fn release<T: Any>(handle: Handle) -> cl_int {
    status(|driver| match driver.get::<Context>(handle) {
        Ok(_) => Ok(()),
        Err(_) => driver.release::<T>(handle),
    })
}
