//! The portable tier's kernels, built with Intel's and AMD's compilers.

use dnnl::device::{Device, Tier};
use dnnl::plan::Step;

use crate::problems::{amd, gemms, intel, small_m};
use crate::{compilers, share, steps_at};

/// A share of the kernels, for each of `devices`.
fn shared_steps(devices: &[Device]) -> Vec<(&Device, String, Step)> {
    let mut all = Vec::new();
    for (number, device) in devices.iter().enumerate() {
        let tiled = share(gemms(), number, devices.len())
            .filter(|problem| !["small M", "narrow groups"].contains(&problem.0));
        let thin = share(small_m(), number, devices.len());
        let own = [
            steps_at(Tier::Portable, tiled, device, "tiled"),
            steps_at(Tier::Portable, thin, device, "small_m:portable"),
        ];
        all.extend(own.into_iter().flatten().map(|(why, step)| (device, why, step)));
    }
    all
}

#[test]
fn kernels_compile_for_intel() {
    for (device, why, step) in shared_steps(&["tgllp", "dg2", "pvc", "bmg"].map(intel)) {
        let Some(assembly) = compilers::compile(&step, device) else { continue };
        assert!(assembly.text.contains("EOT"), "{why}: the thread never ends on {}", device.name);
    }
}

#[test]
fn kernels_compile_for_amd_without_spills() {
    let devices = ["gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"].map(amd);
    for (device, why, step) in shared_steps(&devices) {
        let Some(assembly) = compilers::compile(&step, device) else { return };
        assert_eq!(assembly.spilled_bytes, 0, "{why}, on {}", device.name);
    }
}
