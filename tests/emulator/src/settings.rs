//! What the environment chooses.

use std::env;

use crate::mutation::Mutation;
use crate::{Result, ensure};

#[derive(Clone, Copy)]
pub struct Device {
    pub name: &'static str,
    /// The compute capability, as in `sm_90`.
    pub sm: u32,
    pub compute_units: u32,
    /// What a work-group may take, with the driver's own byte.
    pub max_shared_bytes: usize,
}

const DEVICES: [Device; 3] = [
    Device { name: "hopper", sm: 90, compute_units: 132, max_shared_bytes: 227 << 10 },
    Device { name: "ampere", sm: 80, compute_units: 108, max_shared_bytes: 48 << 10 },
    Device { name: "ampere86", sm: 86, compute_units: 82, max_shared_bytes: 48 << 10 },
];

impl Device {
    /// From `NAME` or `NAME:COMPUTE_UNITS`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, units) = text.split_once(':').map_or((text, None), |it| (it.0, Some(it.1)));
        let known = DEVICES.into_iter().find(|device| device.name == name);
        let names = DEVICES.map(|device| device.name);
        let mut device =
            known.ok_or(format!("ANYDNN_EMULATOR is `{text}`, not one of {names:?}"))?;
        if let Some(units) = units {
            device.compute_units = units.parse().unwrap_or(0);
            ensure!(device.compute_units > 0, "`{units}` is not a count of compute units");
        }
        Ok(device)
    }
}

pub struct Settings {
    pub device: Device,
    pub seed: u64,
    pub mutation: Option<Mutation>,
    /// Whether each launch prints the instructions that it ran.
    pub traces: bool,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let seed = variable("ANYDNN_EMULATOR_SEED").map_or(Ok(1), |seed| seed.parse());
        let mutation = variable("ANYDNN_EMULATOR_MUTATION");
        Ok(Self {
            device: Device::parse(&variable("ANYDNN_EMULATOR").unwrap_or_default())?,
            seed: seed.map_err(|error| format!("ANYDNN_EMULATOR_SEED: {error}"))?,
            mutation: mutation.as_deref().map(Mutation::parse).transpose()?,
            traces: variable("ANYDNN_EMULATOR_TRACE").is_some_and(|value| value != "0"),
        })
    }
}
