//! Which OpenCL devices the engines stand for.

use std::path::PathBuf;

use super::settings::settings;
use crate::error::{Error, Result};
use crate::opencl::{DeviceClass, DeviceId, INSTALL_ADVICE};

/// The GPUs of every platform, or where there is none, the other devices. Never empty.
pub fn for_gpu_engines() -> Result<Vec<DeviceId>> {
    let mut devices = allowed()?;
    devices.sort_by_key(|&(class, _)| class);
    if devices[0].0 == DeviceClass::Gpu {
        devices.retain(|&(class, _)| class == DeviceClass::Gpu);
    }
    Ok(devices.into_iter().map(|(_, device)| device).collect())
}

/// A CPU where there is one, since it can work on host memory in place.
pub fn for_cpu_engine() -> Result<DeviceId> {
    let mut devices = allowed().map_err(|error| match error {
        Error::Invalid(cause) => Error::Runtime(format!("the CPU engine cannot compute: {cause}")),
        other => other,
    })?;
    devices.sort_by_key(|&(class, _)| (class != DeviceClass::Cpu, class));
    Ok(devices.swap_remove(0).1)
}

/// Never empty.
fn allowed() -> Result<Vec<(DeviceClass, DeviceId)>> {
    let (mut devices, mut passed_over) = (Vec::new(), Vec::new());
    for device in DeviceId::all()? {
        let name = format!("{} ({})", device.name()?, device.platform_name()?);
        match &settings().device {
            Some(part) if !name.to_lowercase().contains(part) => passed_over.push(name),
            _ => devices.push((device.class()?, device)),
        }
    }
    if !devices.is_empty() {
        return Ok(devices);
    }
    Err(Error::Invalid(match settings().device.as_ref().filter(|_| !passed_over.is_empty()) {
        Some(part) => format!("ANYDNN_DEVICE={part} matches none of: {}", passed_over.join("; ")),
        None => format!("there is no OpenCL device: {}", advice()),
    }))
}

/// The loader passes over a driver that fails to load without a word.
fn advice() -> String {
    let vendors = std::env::var_os("OCL_ICD_VENDORS").unwrap_or("/etc/OpenCL/vendors".into());
    let files = std::fs::read_dir(&vendors).into_iter().flatten().flatten().map(|it| it.path());
    let is_driver = |path: &PathBuf| path.extension().is_some_and(|it| it == "icd");
    let drivers: Vec<_> = files.chain([vendors.into()]).filter(is_driver).collect();
    if drivers.iter().any(|driver| driver.ends_with("rusticl.icd")) {
        return format!(
            "Mesa's rusticl offers only the devices whose driver RUSTICL_ENABLE names, such as \
             radeonsi, iris or panfrost. Or else {INSTALL_ADVICE}"
        );
    }
    match drivers.iter().min() {
        Some(driver) => format!(
            "the driver of {} does not load, or finds no hardware. If it has a libstdc++.so.6 of \
             its own, as conda's Intel runtime has in PREFIX/lib, name that file in LD_PRELOAD. \
             Or else {INSTALL_ADVICE}",
            driver.display()
        ),
        None => INSTALL_ADVICE.into(),
    }
}
