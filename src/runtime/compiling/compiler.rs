//! Turns a kernel's source into a program, by way of a stored binary where there is one.

use std::sync::{Arc, Once, OnceLock};
use std::time::Instant;

use super::blob::{Digest, digest};
use super::disk::DiskCache;
use super::program::{Program, Programs};
use crate::codegen::ptx;
use crate::device::Device;
use crate::error::Error;
use crate::opencl::{self, BuildError, Context, DeviceId};
use crate::plan::{Build, Kernel};
use crate::runtime::diagnostics::dump::{self, label};
use crate::runtime::diagnostics::trace;
use crate::sync::lock;

type Built<T> = std::result::Result<T, BuildError>;

/// All that compiling needs of one device in one context.
#[derive(Clone, Copy)]
pub struct Compiler<'a> {
    pub context: &'a Context,
    pub device_id: &'a DeviceId,
    pub device: &'a Device,
    /// What cache blobs and disk entries are tied to.
    pub id: &'a Digest,
    pub programs: &'a Programs,
}

impl Compiler<'_> {
    /// `binary` comes from a cache blob whose checksum and id are checked.
    pub fn program(self, kernel: &Kernel, binary: Option<&[u8]>) -> Built<Arc<Program>> {
        let slot = self.programs.slot(&kernel.id);
        let mut slot = lock(&slot);
        if let Some(program) = slot.upgrade() {
            return Ok(program);
        }
        if let Some(error) = self.programs.refusal(kernel) {
            return Err(BuildError::Refused(error));
        }
        let program = Arc::new(self.load_or_compile(kernel, binary)?);
        *slot = Arc::downgrade(&program);
        Ok(program)
    }

    /// NVIDIA's driver takes 3 ms over the first binary that a process loads, and a tenth of that
    /// over the others. An engine takes 200 ms to start, so it bears that better than a primitive.
    pub fn start_loader(self) {
        const EMPTY_PTX: &[u8] =
            b".version 7.0\n.target sm_50\n.address_size 64\n.entry empty() { ret; }\n";
        static STARTED: Once = Once::new();
        if self.device.is_nvidia() {
            let load = || opencl::Program::from_binary(self.context, self.device_id, EMPTY_PTX);
            STARTED.call_once(|| drop(load()));
        }
    }

    fn load_or_compile(self, kernel: &Kernel, from_blob: Option<&[u8]>) -> Built<Program> {
        dump::write(kernel);
        let (disk, key) = (DiskCache::configured(), digest(&(self.id, kernel.id)));
        let start = Instant::now();
        let log = |how| {
            crate::log!(Info, "{how} {} in {:.1?}", label(kernel), start.elapsed());
            trace::built(how, kernel, start);
        };
        if let Some(binary) = from_blob.map(<[u8]>::to_vec).or_else(|| disk?.load(&key)) {
            match self.load(kernel, binary) {
                Ok(program) => {
                    log("loaded");
                    return Ok(program);
                }
                Err(error) => {
                    crate::log!(Info, "a stored binary is passed over: {}", Error::from(error))
                }
            }
        }
        let program = self.compile(kernel)?;
        log("compiled");
        if let Some(disk) = disk.filter(|disk| disk.prepare()) {
            match program.binary(self.device_id) {
                Ok(binary) => disk.store(&key, binary),
                Err(error) => crate::log!(Info, "{} is not cached: {error}", label(kernel)),
            }
        }
        Ok(program)
    }

    fn compile(self, kernel: &Kernel) -> Built<Program> {
        let Self { context, device_id, device, .. } = self;
        let (mut options, tells_kinds) = (device.build_options(), device.describes_parameters());
        options.extend(kernel.build.option());
        let built = opencl::Program::from_source(context, device_id, &kernel.source, &options)?;
        match kernel.build {
            Build::Source | Build::LargeRegisterFile => {
                self.wrap(kernel, built, OnceLock::new(), tells_kinds)
            }
            Build::HopperPtx => {
                let ptx = ptx::retarget(&built.binary(device_id)?).map_err(BuildError::Refused)?;
                self.load(kernel, ptx.into_bytes())
            }
        }
    }

    fn load(self, kernel: &Kernel, binary: Vec<u8>) -> Built<Program> {
        let built = opencl::Program::from_binary(self.context, self.device_id, &binary)?;
        self.wrap(kernel, built, binary.into(), false)
    }

    fn wrap(
        self,
        kernel: &Kernel,
        built: opencl::Program,
        binary: OnceLock<Vec<u8>>,
        tells_kinds: bool,
    ) -> Built<Program> {
        let Self { device, device_id, .. } = self;
        let instance = built.first_kernel(kernel.entry, device_id)?;
        let mut max_group_size = device.max_group_size;
        // NVIDIA's driver launches more than it admits to, and refuses to build what it cannot.
        if !device.is_nvidia() {
            max_group_size = instance.max_group_size(device_id)?;
            let (taken, limit) = (instance.local_bytes(device_id)?, device.local_bytes);
            if taken > limit as u64 {
                let sentence = format!("a kernel takes {taken} bytes of local memory, of {limit}");
                return Err(BuildError::Refused(Error::Runtime(sentence)));
            }
        }
        let kind = |index| tells_kinds.then(|| instance.takes_global_pointer(index)).flatten();
        let parameters = (0..instance.parameter_count()?).map(kind).collect();
        Ok(Program::new(kernel, built, binary, parameters, max_group_size))
    }
}
