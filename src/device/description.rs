//! A device, as its driver describes it.

use super::{Architecture, Maker, MatrixUnit, Tier};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub name: String,
    /// The platform and driver versions: with `name`, what a compiled kernel depends on.
    pub driver: String,
    pub is_gpu: bool,
    /// What runs whole work-groups, and has local memory of its own.
    pub compute_units: usize,
    /// The width of its vector registers.
    pub vector_bytes: usize,
    pub max_group_size: usize,
    /// Local memory that one work-group may use, as the driver reports it. Kernels are sized by
    /// [`super::Target::max_local_bytes`].
    pub local_bytes: usize,
    /// The limit on the total size of a kernel's arguments.
    pub max_parameter_bytes: usize,
    pub max_allocation_bytes: u64,
    pub has_fp64: bool,
    /// Whether its compiler can be asked to round f32 division and square roots correctly.
    pub has_exact_division: bool,
    /// Whether `fma` is an instruction.
    pub has_fma: bool,
    /// Whether it lists `cl_khr_integer_dot_product`.
    pub has_dot_products: bool,
    pub maker: Maker,
}

impl Device {
    /// What every kernel is built with.
    pub fn build_options(&self) -> Vec<&'static str> {
        let mut options = vec!["-cl-std=CL1.2", "-w"];
        options.extend(self.has_exact_division.then_some("-cl-fp32-correctly-rounded-divide-sqrt"));
        options.extend((!self.has_fma).then_some("-DWITHOUT_FMA"));
        options.extend(self.describes_parameters().then_some("-cl-kernel-arg-info"));
        // Or addresses wrap at 4 GiB. Even a small tensor may lie past that in its allocation.
        options.extend(self.is_intel().then_some("-cl-intel-greater-than-4GB-buffer-required"));
        options
    }

    /// The work-groups that one launch may have. AMD's driver counts work-items in 32 bits.
    pub fn max_groups(&self, group_size: usize) -> usize {
        match self.maker {
            Maker::Amd { .. } => u32::MAX as usize / group_size,
            _ => usize::MAX,
        }
    }

    pub fn compute_capability(&self) -> Option<(u32, u32)> {
        match self.maker {
            Maker::Nvidia { compute_capability } => Some(compute_capability),
            _ => None,
        }
    }

    pub fn is_nvidia(&self) -> bool {
        self.compute_capability().is_some()
    }

    pub fn is_intel(&self) -> bool {
        matches!(self.maker, Maker::Intel { .. })
    }

    /// Intel's 2D block reads are defined only for sub-groups of 16.
    pub fn has_block_reads(&self) -> bool {
        matches!(self.maker, Maker::Intel { sub_group_size: 16, has_block_io: true, .. })
    }

    /// NVIDIA's binary is PTX that we edit, so nothing is added to it that can be done without.
    pub fn describes_parameters(&self) -> bool {
        !self.is_nvidia()
    }

    /// Such as 90 for `sm_90`, where kernels may hold inline PTX. Else 0.
    pub fn ptx_target(&self) -> u32 {
        self.compute_capability().map_or(0, |(major, minor)| major * 10 + minor)
    }

    pub fn architecture(&self) -> &'static Architecture {
        Architecture::of(self.maker)
    }

    /// Those that its driver can reach, fastest first.
    pub fn matrix_units(&self) -> impl Iterator<Item = &'static MatrixUnit> + use<> {
        let driver = self.driver.split('.').next().and_then(|major| major.parse().ok());
        let units = if self.lacks_tensor_cores() { &[] } else { self.architecture().matrix_units };
        units.iter().filter(move |unit| driver.unwrap_or(0) >= unit.first_driver)
    }

    /// Turing's two smallest chips run `mma` on their ordinary cores. Only their names tell them apart.
    fn lacks_tensor_cores(&self) -> bool {
        const MODELS: &str = "GTX MX450 MX550 T400 T500 T550 T600 T1000 T1200 T2000";
        let is_listed = |word| MODELS.split(' ').any(|model| model == word);
        self.compute_capability() == Some((7, 5)) && self.name.split(' ').any(is_listed)
    }

    pub fn best_tier(&self) -> Tier {
        self.matrix_units().next().map_or(Tier::Portable, |unit| unit.tier)
    }
}
