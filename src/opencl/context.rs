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
        let devices: Vec<usize> =
            info!(clGetContextInfo(self.0, cl_sys::CL_CONTEXT_DEVICES)).list()?;
        Ok(devices.contains(&(device.0 as usize)))
    }
}
