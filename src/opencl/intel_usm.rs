//! What a driver would answer about `cl_intel_unified_shared_memory`, where SVM stands in for it.

use std::mem::ManuallyDrop;

use cl_sys::{cl_device_id, cl_platform_id, cl_uint};

use super::api::{Core, loaded};
use super::usm::{CAPABILITIES, EXTENSION, SYSTEM_CAPABILITIES};
use super::{DeviceId, Usm};
use crate::error::Result;

const CL_DEVICE_EXTENSIONS_WITH_VERSION: cl_uint = 0x1060;
const CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL: cl_uint = 0x4193;
const CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL: u64 = 1;
/// 1.0.0, as `CL_MAKE_VERSION` packs it.
const VERSION: u32 = 1 << 22;
const CL_NAME_VERSION_MAX_NAME_SIZE: usize = 64;

/// Whether none of the platform's devices has the extension, and SVM can stand in on one.
pub fn stands_in_on(platform: cl_platform_id) -> Result<bool> {
    let mut stands_in = false;
    for device in DeviceId::all()?.iter().filter(|it| it.platform().ok() == Some(platform)) {
        let usm = Usm::of(device)?;
        if usm.is_intels() {
            return Ok(false);
        }
        stands_in |= usm.is_svm();
    }
    Ok(stands_in)
}

/// The answer of `clGetDeviceInfo` with the extension added, or `None` where the driver's holds.
/// # Safety
/// `device` is null or live.
pub unsafe fn device_answer(device: cl_device_id, what: cl_uint) -> Result<Option<Vec<u8>>> {
    let is_capability = CAPABILITIES.iter().any(|it| it.1 == what)
        || [CL_DEVICE_CROSS_DEVICE_SHARED_MEM_CAPABILITIES_INTEL, SYSTEM_CAPABILITIES]
            .contains(&what);
    let is_list = [cl_sys::CL_DEVICE_EXTENSIONS, CL_DEVICE_EXTENSIONS_WITH_VERSION].contains(&what);
    if !is_capability && !is_list {
        return Ok(None);
    }
    loaded()?;
    // A device that predates OpenCL 1.2 cannot be retained.
    let device = ManuallyDrop::new(DeviceId(device));
    let usm = Usm::of(&device)?;
    if !usm.is_svm() || !stands_in_on(device.platform()?)? {
        return Ok(None);
    }
    Ok(Some(match what {
        cl_sys::CL_DEVICE_EXTENSIONS => format!("{} {EXTENSION}\0", device.text(what)?).into(),
        CL_DEVICE_EXTENSIONS_WITH_VERSION => {
            let mut name = EXTENSION.as_bytes().to_vec();
            name.resize(CL_NAME_VERSION_MAX_NAME_SIZE, 0);
            [device.list(what)?, VERSION.to_ne_bytes().into(), name].concat()
        }
        _ => {
            let is_offered = CAPABILITIES.iter().any(|it| it.1 == what && usm.claims(it.0));
            (u64::from(is_offered) * CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL).to_ne_bytes().into()
        }
    }))
}

/// The loader's own functions, for calls that are passed on as they came, even in a forked child.
pub fn loader() -> Result<&'static Core> {
    Ok(&loaded()?.core)
}
