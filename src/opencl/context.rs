//! An OpenCL context.

use std::ptr::{null, null_mut};

use super::DeviceId;
use super::api::cl;
use super::handle::handle;
use super::info::info;
use super::status::create;
use crate::error::Result;

handle!(Context, clReleaseContext, clRetainContext, "context");

impl Context {
    pub fn new(device: &DeviceId) -> Result<Self> {
        let properties = [cl_sys::CL_CONTEXT_PLATFORM as isize, device.platform()? as isize, 0];
        // SAFETY: the properties end with 0, and the list holds one live device.
        let make = |status| unsafe {
            (cl().clCreateContext)(properties.as_ptr(), 1, &device.0, null(), null_mut(), status)
        };
        create("clCreateContext", make).map(Self)
    }

    pub fn has(&self, device: &DeviceId) -> Result<bool> {
        Ok(self.devices()?.contains(&(device.0 as usize)))
    }

    pub fn first_device(&self) -> Result<DeviceId> {
        // SAFETY: the context keeps its devices alive.
        unsafe { DeviceId::retain(self.devices()?.first().map_or(null_mut(), |&it| it as _)) }
    }

    fn devices(&self) -> Result<Vec<usize>> {
        info!(clGetContextInfo(self.0, cl_sys::CL_CONTEXT_DEVICES)).list()
    }
}
