//! Asks a device what it can do, in the sense that each maker's driver gives the answers.

use cl_sys::cl_uint;

use super::{DeviceClass, DeviceId};
use crate::device::{Device, Maker};
use crate::error::Result;

const CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: cl_uint = 0x4000;
const CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: cl_uint = 0x4001;
const CL_DEVICE_SUB_GROUP_SIZES_INTEL: cl_uint = 0x4108;
const CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL: cl_uint = 0x4254;
const CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL: u64 = 1 << 23;
const INTEL_VENDOR_ID: cl_uint = 0x8086;

impl DeviceId {
    pub fn describe(&self) -> Result<Device> {
        let (maker, platform) = (self.maker()?, self.platform_text(cl_sys::CL_PLATFORM_VERSION)?);
        let fp32: u64 = self.value(cl_sys::CL_DEVICE_SINGLE_FP_CONFIG)?;
        let device = Device {
            name: self.name()?,
            driver: format!("{} ({platform})", self.text(cl_sys::CL_DRIVER_VERSION)?),
            is_gpu: self.class()? == DeviceClass::Gpu,
            compute_units: self.compute_units(maker)?,
            vector_bytes: 4 * self.value::<u32>(cl_sys::CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)?
                as usize,
            max_group_size: self.max_group_size(maker)?,
            local_bytes: self.value::<u64>(cl_sys::CL_DEVICE_LOCAL_MEM_SIZE)? as usize,
            max_parameter_bytes: self.value(cl_sys::CL_DEVICE_MAX_PARAMETER_SIZE)?,
            max_allocation_bytes: self.max_allocation_bytes(maker)?,
            has_fp64: self.has_extension("cl_khr_fp64")?,
            has_dot_products: self.has_extension("cl_khr_integer_dot_product")?,
            has_exact_division: fp32 & cl_sys::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            // Intel's CPU runtime uses the processor's, and does not say so.
            has_fma: fp32 & cl_sys::CL_FP_FMA != 0
                || self.value::<cl_uint>(cl_sys::CL_DEVICE_VENDOR_ID)? == INTEL_VENDOR_ID,
            maker,
        };
        crate::log!(Info, "{device:?}");
        Ok(device)
    }

    /// Other platforms offer the makers' queries too, but not their compilers.
    pub(super) fn maker(&self) -> Result<Maker> {
        let platform = self.platform_name()?;
        let is_gpu = self.class()? == DeviceClass::Gpu;
        if platform.contains("NVIDIA") && self.has_extension("cl_nv_device_attribute_query")? {
            let major = self.value(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)?;
            let minor = self.value(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV)?;
            Ok(Maker::Nvidia { compute_capability: (major, minor) })
        } else if platform.starts_with("Intel") && platform.ends_with("Graphics") {
            let sizes = self.list::<usize>(CL_DEVICE_SUB_GROUP_SIZES_INTEL)?;
            Ok(Maker::Intel {
                sub_group_size: sizes.into_iter().min().unwrap_or(0),
                has_xmx: self.has_extension("cl_intel_subgroup_matrix_multiply_accumulate")?,
                has_block_io: self.has_extension("cl_intel_subgroup_2d_block_io")?,
            })
        } else if platform.starts_with("AMD") && is_gpu {
            Ok(Maker::amd(&self.name()?))
        } else {
            Ok(Maker::Other)
        }
    }

    /// Intel's driver counts execution units, of which a core has 8 or 16.
    fn compute_units(&self, maker: Maker) -> Result<usize> {
        let counted: u32 = self.value(cl_sys::CL_DEVICE_MAX_COMPUTE_UNITS)?;
        let each: u32 = match maker {
            Maker::Intel { .. } if self.has_extension("cl_intel_device_attribute_query")? => {
                self.value(CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL)?
            }
            // The drivers without that query are for cores of 8.
            Maker::Intel { .. } => 8,
            _ => 1,
        };
        Ok(counted.div_ceil(each.max(1)) as usize)
    }

    /// AMD's driver gives a preference as its largest work-group. A kernel that states its size may
    /// have as many work-items as one dimension takes.
    fn max_group_size(&self, maker: Maker) -> Result<usize> {
        let stated: usize = self.value(cl_sys::CL_DEVICE_MAX_WORK_GROUP_SIZE)?;
        let dimensions = self.list::<usize>(cl_sys::CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
        let first = dimensions.first().copied().unwrap_or(stated);
        Ok(if matches!(maker, Maker::Amd { .. }) { first } else { first.min(stated) })
    }

    /// Intel's driver states at most what 32-bit addresses reach, and gives more to those who ask
    /// with `allocation_flags`.
    fn max_allocation_bytes(&self, maker: Maker) -> Result<u64> {
        let stated = self.stated_allocation_bytes()?;
        Ok(match maker {
            Maker::Intel { .. } => stated.max(self.value(cl_sys::CL_DEVICE_GLOBAL_MEM_SIZE)?),
            _ => stated,
        })
    }

    pub fn stated_allocation_bytes(&self) -> Result<u64> {
        self.value(cl_sys::CL_DEVICE_MAX_MEM_ALLOC_SIZE)
    }

    /// For no more than `max_allocation_bytes`, so only Intel's driver sees its flag. Smaller blocks
    /// go without, since any flag keeps them out of its pools.
    pub(super) fn allocation_flags(&self, bytes: usize) -> Result<u64> {
        let is_past_stated = bytes as u64 > self.stated_allocation_bytes()?;
        Ok(if is_past_stated { CL_MEM_ALLOW_UNRESTRICTED_SIZE_INTEL } else { 0 })
    }
}
