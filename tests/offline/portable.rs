//! The portable tier's kernels, built with Intel's and AMD's compilers.

use dnnl::device::Device;
use dnnl::plan::Step;

use crate::problems::{amd, gemms, intel, small_m};
use crate::{compilers, share, steps};

/// A share of the kernels, for each of `devices`.
fn shared_steps(devices: &[Device]) -> Vec<(&Device, String, Step)> {
    let mut all = Vec::new();
    for (number, device) in devices.iter().enumerate() {
        let tiled = share(gemms(), number, devices.len())
            .filter(|problem| !["small M", "narrow groups"].contains(&problem.0));
        let thin = share(small_m(), number, devices.len());
        let own = [steps(tiled, device, "tiled"), steps(thin, device, "small_m:portable")];
        all.extend(own.into_iter().flatten().map(|(why, step)| (device, why, step)));
    }
    all
}

#[test]
fn kernels_compile_for_intel() {
    let Some(compiler) = compilers::Intel::find() else { return };
    for (device, _, step) in shared_steps(&["tgllp", "dg2", "pvc"].map(intel)) {
        compiler.compile(&step, device);
    }
}

#[test]
fn kernels_compile_for_amd_without_spills() {
    let Some(compiler) = compilers::Amd::find() else { return };
    for (device, why, step) in shared_steps(&["gfx90a", "gfx1030"].map(amd)) {
        let assembly = compiler.compile(&step, device);
        assert!(assembly.contains("; ScratchSize: 0\n"), "{why}: spills on {}", device.name);
    }
}
