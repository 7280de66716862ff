//! Assembles one kernel: the prelude, its parameters, its definitions, then its `.cl` file.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use crate::desc::DataType;
use crate::device::Target;
use crate::error::Result;
use crate::plan::{Build, Kernel, MAX_SCALAR_BYTES, Slot, Step};
use crate::unsupported;

const PRELUDE: [&str; 2] = [include_str!("arithmetic.cl"), include_str!("types.cl")];

/// A number that is passed with each launch, so that a new shape compiles nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Scalar {
    Index(i64),
    Real(u64),
}

/// A `.cl` file and how to launch it.
pub struct Launch {
    pub entry: &'static str,
    pub text: &'static str,
    pub groups: i64,
    pub group_size: i64,
}

pub struct Source<'a> {
    pub target: Target<'a>,
    pub build: Build,
    /// Whether runs in arguments must be tested for the alignment that the target gives them.
    pub tests_addresses: bool,
    /// Whether runs are moved as words where their layout allows that.
    pub moves_words: bool,
    /// What the kernel reads or writes without that test.
    pub aligned_slots: Vec<Slot>,
    is_double: bool,
    is_wide: bool,
    /// Of the widest type stored so far.
    pub(super) result_bits: i64,
    slots: Vec<Slot>,
    scalars: Vec<Scalar>,
    known_scalars: HashMap<(u64, Scalar), usize>,
    libraries: Vec<&'static str>,
    definitions: String,
    names: usize,
}

impl<'a> Source<'a> {
    pub fn new(target: Target<'a>) -> Self {
        Self {
            target,
            build: Build::Source,
            tests_addresses: false,
            moves_words: true,
            aligned_slots: Vec::new(),
            is_double: false,
            is_wide: false,
            result_bits: 0,
            slots: Vec::new(),
            scalars: Vec::new(),
            known_scalars: HashMap::new(),
            libraries: Vec::new(),
            definitions: String::new(),
            names: 0,
        }
    }

    /// Bakes `value` into the kernel.
    pub fn define(&mut self, name: &str, value: impl Display) {
        let value = value.to_string().replace('\n', " \\\n    ");
        let _ = writeln!(self.definitions, "#define {name} {value}");
    }

    /// Passes `value` with the launch, as an `index_t`.
    pub fn number(&mut self, name: &str, value: i64) {
        self.reach(value);
        let scalar = self.integer(name, value);
        self.define(name, scalar);
    }

    /// Pastes `library` ahead of the kernel, once.
    pub fn include(&mut self, library: &'static str) {
        if !self.libraries.contains(&library) {
            self.libraries.push(library);
        }
    }

    /// Makes `index_t` wide enough for `value`.
    pub fn reach(&mut self, value: i64) {
        self.is_wide |= i32::try_from(value).is_err();
    }

    /// The text of a scalar. Uses with one `role` share it; equal values alone do not, or the
    /// source would change with every coincidence among a problem's dims.
    pub fn integer(&mut self, role: impl Hash, value: i64) -> String {
        self.scalar(role, Scalar::Index(value))
    }

    /// The text of `dividend / divisor`, where the divisor is passed with the launch.
    pub fn quotient(&mut self, role: impl Hash, dividend: &str, divisor: i64) -> String {
        let shift = i64::from((divisor as u64).next_power_of_two().ilog2());
        let magic = (((1i128 << shift) - i128::from(divisor)) << 32) / i128::from(divisor) + 1;
        let [divisor, magic, shift] = [(0, divisor), (1, magic as i64), (2, shift)]
            .map(|(part, value)| self.integer((&role, part), value));
        format!("DIVIDE({dividend}, {divisor}, {magic}, {shift})")
    }

    pub fn real(&mut self, role: impl Hash, value: f64) -> String {
        self.scalar(role, Scalar::Real(value.to_bits()))
    }

    fn scalar(&mut self, role: impl Hash, scalar: Scalar) -> String {
        let role = BuildHasherDefault::<DefaultHasher>::default().hash_one(role);
        let number = *self.known_scalars.entry((role, scalar)).or_insert_with(|| {
            self.scalars.push(scalar);
            self.scalars.len() - 1
        });
        format!("S{number}")
    }

    /// A slot's first byte, or a host scalar's bits.
    pub fn data(&mut self, slot: Slot, data_type: DataType) -> String {
        self.is_double |= data_type == DataType::F64;
        let number = self.slots.iter().position(|&known| known == slot).unwrap_or_else(|| {
            self.slots.push(slot);
            self.slots.len() - 1
        });
        format!("DATA{number}")
    }

    pub fn fresh_name(&mut self) -> String {
        self.names += 1;
        format!("t{}", self.names)
    }

    pub fn finish(mut self, launch: Launch) -> Result<Step> {
        let device = self.target.device;
        if self.is_double && !device.has_fp64 {
            return Err(unsupported!("f64 needs cl_khr_fp64, which {} lacks", device.name));
        }
        self.reach(launch.groups.saturating_mul(launch.group_size));
        let ptx = device.compute_capability.filter(|_| device.is_gpu);
        let mut text = format!(
            "#define DOUBLE {}\n#define WIDE {}\n#define GPU {}\n#define PTX {}\n#define GROUP_SIZE {}\n",
            u8::from(self.is_double),
            u8::from(self.is_wide),
            u8::from(device.is_gpu),
            ptx.map_or(0, |(major, minor)| major * 10 + minor),
            launch.group_size,
        );
        let is_narrow = (1..=16).contains(&self.result_bits);
        let _ = writeln!(text, "#define NARROW_RESULTS {}", u8::from(is_narrow));
        text.extend(PRELUDE);
        let scalars = self.declare_parameters(&mut text)?;
        text.extend(self.libraries.iter().copied().chain([self.definitions.as_str(), launch.text]));
        Ok(Step {
            kernel: Arc::new(Kernel::new(launch.entry, text, self.build)),
            slots: self.slots,
            scalars,
            groups: launch.groups as usize,
            group_size: launch.group_size as usize,
        })
    }

    /// Declares `PARAMETERS` as [`Step`] describes them, and returns the scalars' bytes.
    fn declare_parameters(&self, text: &mut String) -> Result<Vec<u8>> {
        let device = self.target.device;
        let pointer_bytes = 8 * self.slots.len();
        let budget = device.max_parameter_bytes.saturating_sub(pointer_bytes).min(MAX_SCALAR_BYTES);
        if pointer_bytes > budget {
            let count = self.slots.len();
            return Err(unsupported!("a kernel on {} cannot take {count} tensors", device.name));
        }
        let (mut pointers, mut fields) = (String::new(), String::new());
        for (number, slot) in self.slots.iter().enumerate() {
            let _ = write!(fields, " ulong slot{number};");
            if let Slot::HostScalar(_) = slot {
                let _ = writeln!(text, "#define DATA{number} scalars.slot{number}");
            } else {
                let _ = write!(pointers, "__global uchar *base{number}, ");
                let _ =
                    writeln!(text, "#define DATA{number} (base{number} + scalars.slot{number})");
            }
        }
        let mut bytes = vec![0; pointer_bytes];
        for (number, &scalar) in self.scalars.iter().enumerate() {
            let (c_type, bits, size) = match scalar {
                Scalar::Index(value) if self.is_wide => ("ulong", value as u64, 8),
                Scalar::Index(value) => ("uint", u64::from(value as u32), 4),
                Scalar::Real(bits) if self.is_double => ("double", bits, 8),
                Scalar::Real(bits) => ("float", (f64::from_bits(bits) as f32).to_bits().into(), 4),
            };
            // What the device cannot pass is baked: that costs compiles, but refuses nothing.
            if bytes.len().next_multiple_of(8) + 8 > budget {
                let suffix = if size == 8 { "ul" } else { "u" };
                let _ = writeln!(text, "#define S{number} as_{c_type}({bits:#x}{suffix})");
                continue;
            }
            bytes.resize(bytes.len().next_multiple_of(size), 0);
            bytes.extend(&bits.to_le_bytes()[..size]);
            let _ = write!(fields, " {c_type} s{number};");
            let _ = writeln!(text, "#define S{number} scalars.s{number}");
        }
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let _ = writeln!(text, "typedef struct {{{fields} }} Scalars;");
        let _ = writeln!(text, "#define PARAMETERS {pointers}const Scalars scalars");
        Ok(bytes)
    }
}
