//! Finds devices.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use cl_sys::{cl_int, cl_platform_id, cl_uint};

use super::api::{api, cl};
use super::handle::handle;
use super::info::info;
use super::status::check;
use crate::error::Result;

handle!(DeviceId, clReleaseDevice, clRetainDevice, "device");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceClass {
    Gpu,
    Cpu,
    Other,
}

impl DeviceId {
    /// The devices of every platform, in the loader's order.
    pub fn all() -> Result<Vec<Self>> {
        // Some runtimes set themselves up in their first call, and not under a lock.
        static DISCOVERY: Mutex<()> = Mutex::new(());
        let _alone = DISCOVERY.lock().unwrap_or_else(PoisonError::into_inner);
        let cl = &api()?.core;
        // SAFETY: `handles` passes room for `count` of them.
        let ask = |count, list, found| unsafe { (cl.clGetPlatformIDs)(count, list, found) };
        let mut devices = Vec::new();
        let mut first_failure = None;
        for platform in handles("clGetPlatformIDs", ask)? {
            // SAFETY: as above, and the platform is the loader's.
            let ask = |count, list, found| unsafe {
                (cl.clGetDeviceIDs)(platform, cl_sys::CL_DEVICE_TYPE_ALL, count, list, found)
            };
            let usable = |found: Vec<_>| found.into_iter().map(Self::usable).collect();
            match handles("clGetDeviceIDs", ask).and_then::<Vec<_>, _>(usable) {
                Ok(found) => devices.extend(found.into_iter().flatten()),
                // One broken driver must not hide the others.
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        match first_failure {
            Some(error) if devices.is_empty() => return Err(error),
            Some(error) => crate::log!(Info, "a platform is left out: {error}"),
            None => {}
        }
        Ok(devices)
    }

    /// `None` for a root device that is busy or big-endian, has no compiler, or predates OpenCL 1.2.
    fn usable(raw: *mut c_void) -> Result<Option<Self>> {
        // Root devices are not counted, and an old one cannot even be released.
        let device = ManuallyDrop::new(Self(raw));
        let version = device.text(cl_sys::CL_DEVICE_VERSION)?;
        let is_old = ["OpenCL 1.0", "OpenCL 1.1"].iter().any(|old| version.starts_with(old));
        let has = |what| device.value::<u32>(what).map(|answer| answer != 0);
        let is_fit = has(cl_sys::CL_DEVICE_AVAILABLE)?
            && has(cl_sys::CL_DEVICE_COMPILER_AVAILABLE)?
            && has(cl_sys::CL_DEVICE_ENDIAN_LITTLE)?;
        Ok((is_fit && !is_old).then(|| ManuallyDrop::into_inner(device)))
    }

    pub fn name(&self) -> Result<String> {
        self.text(cl_sys::CL_DEVICE_NAME)
    }

    pub fn platform_name(&self) -> Result<String> {
        self.platform_text(cl_sys::CL_PLATFORM_NAME)
    }

    pub fn class(&self) -> Result<DeviceClass> {
        Ok(match self.value::<u64>(cl_sys::CL_DEVICE_TYPE)? {
            bits if bits & cl_sys::CL_DEVICE_TYPE_GPU != 0 => DeviceClass::Gpu,
            bits if bits & cl_sys::CL_DEVICE_TYPE_CPU != 0 => DeviceClass::Cpu,
            _ => DeviceClass::Other,
        })
    }

    pub(super) fn has_extension(&self, name: &str) -> Result<bool> {
        Ok(self.text(cl_sys::CL_DEVICE_EXTENSIONS)?.split_whitespace().any(|found| found == name))
    }

    pub(super) fn platform(&self) -> Result<cl_platform_id> {
        Ok(self.value::<usize>(cl_sys::CL_DEVICE_PLATFORM)? as cl_platform_id)
    }

    pub(super) fn value<T: Copy + Default>(&self, what: cl_uint) -> Result<T> {
        info!(clGetDeviceInfo(self.0, what)).value()
    }

    pub(super) fn list<T: Copy + Default>(&self, what: cl_uint) -> Result<Vec<T>> {
        info!(clGetDeviceInfo(self.0, what)).list()
    }

    pub(super) fn text(&self, what: cl_uint) -> Result<String> {
        info!(clGetDeviceInfo(self.0, what)).text()
    }

    pub(super) fn platform_text(&self, what: cl_uint) -> Result<String> {
        let platform = self.platform()?;
        info!(clGetPlatformInfo(platform, what)).text()
    }

    /// The extension function with this NUL-terminated name, or null.
    pub(super) fn extension(platform: cl_platform_id, name: &str) -> *mut c_void {
        assert!(name.ends_with('\0'));
        // SAFETY: the platform is a device's own, and the name is terminated.
        unsafe { (cl().clGetExtensionFunctionAddressForPlatform)(platform, name.as_ptr().cast()) }
    }
}

fn handles(
    call: &str,
    ask: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> cl_int,
) -> Result<Vec<*mut c_void>> {
    let mut count = 0;
    match ask(0, null_mut(), &mut count) {
        cl_sys::CL_PLATFORM_NOT_FOUND_KHR | cl_sys::CL_DEVICE_NOT_FOUND => return Ok(Vec::new()),
        status => check(call, status)?,
    }
    let mut list = vec![null_mut(); count as usize];
    if count > 0 {
        check(call, ask(count, list.as_mut_ptr(), null_mut()))?;
    }
    Ok(list)
}
