//! The platform and its one device, which answer as NVIDIA's driver 580 does, or as another maker's.

use cl_sys::*;

use super::call::{Info, Out, give, query, status};
use super::driver::{Driver, Handle};
use crate::settings::{Device, Maker};

const CL_PLATFORM_ICD_SUFFIX: cl_uint = 0x0920;
const CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: cl_uint = 0x4000;
const CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV: cl_uint = 0x4001;
const CL_DEVICE_SUB_GROUP_SIZES_INTEL: cl_uint = 0x4108;
const CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL: cl_uint = 0x4254;

pub const MAX_ALLOCATION_BYTES: usize = 1 << 30;
pub const SUB_BUFFER_ALIGNMENT: usize = 512;

pub extern "C" fn get_platform_ids(_: cl_uint, first: Out<Handle>, count: Out<cl_uint>) -> cl_int {
    status(|driver| {
        give(first, driver.platform);
        give(count, 1);
        Ok(())
    })
}

pub unsafe extern "C" fn get_platform_info(
    _: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| {
        let text = match what {
            CL_PLATFORM_NAME | CL_PLATFORM_VENDOR => match driver.settings.device.maker {
                Maker::Nvidia => "Emulated NVIDIA",
                Maker::Intel { .. } => "Intel's emulated Graphics",
                Maker::Amd { .. } => "AMD, emulated",
            },
            CL_PLATFORM_VERSION => "OpenCL 3.0 emulator",
            CL_PLATFORM_PROFILE => "FULL_PROFILE",
            CL_PLATFORM_EXTENSIONS => "cl_khr_icd",
            CL_PLATFORM_ICD_SUFFIX => "EMULATOR",
            _ => return Err(CL_INVALID_VALUE),
        };
        Ok(Info::Text(text.into()))
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

/// Where another maker's driver answers otherwise than NVIDIA's.
fn makers_own(device: Device, what: cl_uint) -> Option<Info> {
    Some(match (device.maker, what) {
        (Maker::Nvidia, _) => return None,
        (_, CL_DEVICE_NAME) => Info::Text(device.name.into()),
        (_, CL_DEVICE_LOCAL_MEM_SIZE) => Info::U64(device.max_shared_bytes as u64),
        (Maker::Amd { .. }, CL_DEVICE_EXTENSIONS) => Info::Text("cl_khr_fp64".into()),
        (Maker::Amd { .. }, CL_DEVICE_MAX_WORK_GROUP_SIZE) => Info::U64(256),
        (Maker::Amd { .. }, _) => return None,
        (maker, CL_DEVICE_EXTENSIONS) => Info::Text(format!(
            "cl_intel_device_attribute_query cl_intel_subgroup_matrix_multiply_accumulate{}",
            if maker.has_block_io() { " cl_intel_subgroup_2d_block_io" } else { "" }
        )),
        (Maker::Intel { lanes }, CL_DEVICE_SUB_GROUP_SIZES_INTEL) => Info::U64(lanes.into()),
        (_, CL_DEVICE_NUM_EUS_PER_SUB_SLICE_INTEL) => Info::U32(16),
        (_, CL_DEVICE_MAX_COMPUTE_UNITS) => Info::U32(16 * device.compute_units),
        (_, CL_DEVICE_GLOBAL_MEM_SIZE) => Info::U64(MAX_ALLOCATION_BYTES as u64),
        _ => return None,
    })
}

pub extern "C" fn get_device_ids(
    _: Handle,
    kinds: cl_bitfield,
    _: cl_uint,
    first: Out<Handle>,
    count: Out<cl_uint>,
) -> cl_int {
    status(|driver| {
        if kinds & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT) == 0 {
            return Err(CL_DEVICE_NOT_FOUND);
        }
        give(first, driver.device);
        give(count, 1);
        Ok(())
    })
}

pub unsafe extern "C" fn get_device_info(
    _: Handle,
    what: cl_uint,
    capacity: usize,
    value: *mut u8,
    size: Out<usize>,
) -> cl_int {
    let answer = |driver: &mut Driver| {
        let device = driver.settings.device;
        if let Some(own) = makers_own(device, what) {
            return Ok(own);
        }
        Ok(match what {
            CL_DEVICE_NAME => Info::Text(format!("Emulated sm_{}", device.sm)),
            CL_DEVICE_VERSION => Info::Text("OpenCL 3.0 emulator".into()),
            CL_DRIVER_VERSION => Info::Text("580.0".into()),
            CL_DEVICE_EXTENSIONS => Info::Text("cl_khr_fp64 cl_nv_device_attribute_query".into()),
            CL_DEVICE_TYPE => Info::U64(CL_DEVICE_TYPE_GPU),
            CL_DEVICE_PLATFORM => Info::U64(driver.platform as u64),
            CL_DEVICE_AVAILABLE
            | CL_DEVICE_COMPILER_AVAILABLE
            | CL_DEVICE_ENDIAN_LITTLE
            | CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT => Info::U32(1),
            CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV => Info::U32(device.sm / 10),
            CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV => Info::U32(device.sm % 10),
            CL_DEVICE_MAX_COMPUTE_UNITS => Info::U32(device.compute_units),
            CL_DEVICE_MAX_WORK_GROUP_SIZE => Info::U64(1024),
            CL_DEVICE_MAX_WORK_ITEM_SIZES => Info::Sizes([1024, 1024, 64]),
            // Hopper's too, although it takes more.
            CL_DEVICE_LOCAL_MEM_SIZE => Info::U64(48 << 10),
            CL_DEVICE_MAX_PARAMETER_SIZE => Info::U64(4352),
            CL_DEVICE_MAX_MEM_ALLOC_SIZE => Info::U64(MAX_ALLOCATION_BYTES as u64),
            CL_DEVICE_MEM_BASE_ADDR_ALIGN => Info::U32(8 * SUB_BUFFER_ALIGNMENT as u32),
            CL_DEVICE_SINGLE_FP_CONFIG => Info::U64(
                CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_FMA | CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
            ),
            CL_DEVICE_SVM_CAPABILITIES => Info::U64(CL_DEVICE_SVM_COARSE_GRAIN_BUFFER),
            CL_DEVICE_QUEUE_ON_HOST_PROPERTIES => {
                Info::U64(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE)
            }
            _ => return Err(CL_INVALID_VALUE),
        })
    };
    // SAFETY: the module's contract.
    unsafe { query((capacity, value, size), answer) }
}

/// A root device has no count of references.
pub extern "C" fn keep_device(_: Handle) -> cl_int {
    CL_SUCCESS
}

pub extern "C" fn get_extension_function_address_for_platform(_: Handle, _: usize) -> usize {
    0
}
