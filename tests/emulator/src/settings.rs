//! What the environment chooses.

use std::env;

use crate::mutation::Mutation;
use crate::{Result, ensure};

/// Every GPU here runs PTX. Those of other makers get stand-ins for their matrix instructions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Maker {
    Nvidia,
    Intel { lanes: u32 },
    Amd { lanes: u32, gfx: u32 },
}

impl Maker {
    pub fn has_block_io(self) -> bool {
        self == Self::Intel { lanes: 16 }
    }
}

#[derive(Clone, Copy)]
pub struct Device {
    pub name: &'static str,
    pub maker: Maker,
    /// The compute capability, as in `sm_90`.
    pub sm: u32,
    pub compute_units: u32,
    /// What a work-group may take, with the driver's own byte.
    pub max_shared_bytes: usize,
}

const fn nvidia(name: &'static str, sm: u32, compute_units: u32, shared_kib: usize) -> Device {
    Device { name, maker: Maker::Nvidia, sm, compute_units, max_shared_bytes: shared_kib << 10 }
}

const fn other(name: &'static str, maker: Maker, compute_units: u32) -> Device {
    Device { maker, ..nvidia(name, 80, compute_units, 64) }
}

const DEVICES: [Device; 10] = [
    nvidia("hopper", 90, 132, 227),
    nvidia("ampere", 80, 108, 48),
    nvidia("ampere86", 86, 82, 48),
    nvidia("turing", 75, 40, 48),
    other("dg2", Maker::Intel { lanes: 8 }, 32),
    other("pvc", Maker::Intel { lanes: 16 }, 56),
    other("gfx90a", Maker::Amd { lanes: 64, gfx: 0x90a }, 104),
    other("gfx942", Maker::Amd { lanes: 64, gfx: 0x942 }, 304),
    other("gfx1100", Maker::Amd { lanes: 32, gfx: 0x1100 }, 48),
    other("gfx1201", Maker::Amd { lanes: 32, gfx: 0x1201 }, 32),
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
