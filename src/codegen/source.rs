//! Assembles one kernel: the prelude, its parameters, its constants, its `.cl` files, then
//! the functions that are generated for those.

use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use super::op::type_library;
use super::{Axis, Expr};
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

#[derive(Clone)]
struct Function {
    head: String,
    /// Each with the test that picks it.
    bodies: Vec<(Option<String>, String)>,
}

#[derive(Clone)]
pub struct Source<'a> {
    pub target: Target<'a>,
    pub build: Build,
    /// What Intel's compiler is to take, where it must not choose.
    pub sub_group_size: Option<i64>,
    /// About how many words of accumulators and operands a work-item keeps at once. Intel's
    /// register file follows from it, and so does `sub_group_size` unless that is set.
    pub values: i64,
    /// Whether vectors in arguments must be tested for the alignment that the target gives them.
    pub tests_addresses: bool,
    /// Whether vectors are moved as words where their layout allows that.
    pub moves_words: bool,
    /// What the kernel reads or writes without that test.
    pub aligned_slots: Vec<Slot>,
    /// Whether loads and stores of words tell the cache what to drop first. See `cache_hints.cl`.
    pub hints_cache: bool,
    is_double: bool,
    is_wide: bool,
    /// Of the widest type stored so far.
    pub(super) result_bits: i64,
    slots: Vec<Slot>,
    scalars: Vec<Scalar>,
    known_scalars: HashMap<(u64, Scalar), usize>,
    /// What its formulas have computed. A role may hold an address of these, which must not be reused.
    pub(super) computed: Vec<Expr>,
    /// The fields of `Args` that `.cl` files name: each declaration, and its scalars.
    fields: Vec<(String, Vec<usize>)>,
    /// The text of the axes that every function knows.
    pub(super) variables: HashMap<Axis, String>,
    libraries: Vec<&'static str>,
    definitions: String,
    functions: Vec<Function>,
    names: usize,
}

impl<'a> Source<'a> {
    pub fn new(target: Target<'a>) -> Self {
        Self {
            target,
            build: Build::Source,
            sub_group_size: None,
            values: 0,
            tests_addresses: false,
            moves_words: true,
            aligned_slots: Vec::new(),
            hints_cache: false,
            is_double: false,
            is_wide: false,
            result_bits: 0,
            slots: Vec::new(),
            scalars: Vec::new(),
            known_scalars: HashMap::new(),
            computed: Vec::new(),
            libraries: Vec::new(),
            fields: Vec::new(),
            variables: HashMap::new(),
            definitions: String::new(),
            functions: Vec::new(),
            names: 0,
        }
    }

    /// Bakes `value` into the kernel.
    pub fn define(&mut self, name: &str, value: impl Display) {
        let _ = writeln!(self.definitions, "#define {name} {value}");
    }

    pub fn constants<'n>(&mut self, values: impl IntoIterator<Item = (&'n str, i64)>) {
        values.into_iter().for_each(|(name, value)| self.define(name, value));
    }

    pub fn typedef(&mut self, name: &str, c_type: impl Display) {
        let _ = writeln!(self.definitions, "typedef {c_type} {name};");
    }

    /// Passes `value` with the launch, as the `index_t` `args->name`.
    pub fn number(&mut self, name: &str, value: i64) {
        self.reach(value);
        let scalar = self.scalar(name, Scalar::Index(value));
        self.fields.push((format!("index_t {name}"), vec![scalar]));
    }

    /// Has every function find `axis` in `args->name`, where the kernel puts its value.
    pub fn variable(&mut self, name: &str, axis: Axis) {
        self.number(name, 0);
        self.variables.insert(axis, format!("args->{name}"));
    }

    /// Passes `value` with the launch, as the `Divisor` `args->name`.
    pub fn divisor(&mut self, name: &str, value: i64) {
        self.reach(value);
        let scalars = self.divisor_scalars(name, value);
        self.fields.push((format!("Divisor {name}"), scalars.into()));
    }

    /// Defines `name(args)`, which gives the first byte of `slot`.
    pub fn pointer(&mut self, name: &str, slot: Slot) {
        let body = format!("return {};", self.data(slot, DataType::S32));
        self.add_function(format!("__global uchar *{name}(const Args *args)"), None, body);
    }

    /// Defines `name(args, round)`, which moves the slots so far by `round` times their `advances`.
    pub fn define_advance(&mut self, name: &str, advances: &[(Slot, i64)]) {
        let mut body = String::new();
        for (number, slot) in self.slots.clone().into_iter().enumerate() {
            let Some(&(_, bytes)) = advances.iter().find(|it| it.0 == slot) else { continue };
            self.reach(bytes);
            let bytes = self.integer((name, number), bytes);
            let _ = write!(body, "args->slot{number} += round * signed_index({bytes}); ");
        }
        self.add_function(format!("void {name}(Args *args, uint round)"), None, body);
    }

    /// Adds a function, or with a `case`, another body for one.
    pub fn add_function(&mut self, head: String, case: Option<String>, body: String) {
        match self.functions.iter_mut().find(|known| known.head == head) {
            Some(known) => known.bodies.push((case, body)),
            None => self.functions.push(Function { head, bodies: vec![(case, body)] }),
        }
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
        format!("args->s{}", self.scalar(role, Scalar::Index(value)))
    }

    /// The text of `dividend / divisor`, where the divisor is passed with the launch.
    pub fn quotient(&mut self, role: impl Hash, dividend: &str, divisor: i64) -> String {
        let [value, magic, shift] = self.divisor_scalars(role, divisor);
        format!("divide_by({dividend}, args->s{value}, args->s{magic}, args->s{shift})")
    }

    fn divisor_scalars(&mut self, role: impl Hash, divisor: i64) -> [usize; 3] {
        let shift = i64::from((divisor as u64).next_power_of_two().ilog2());
        let magic = (((1i128 << shift) - i128::from(divisor)) << 32) / i128::from(divisor) + 1;
        [(0, divisor), (1, magic as i64), (2, shift)]
            .map(|(field, value)| self.scalar((&role, field), Scalar::Index(value)))
    }

    pub fn real(&mut self, role: impl Hash, value: f64) -> String {
        format!("args->s{}", self.scalar(role, Scalar::Real(value.to_bits())))
    }

    fn scalar(&mut self, role: impl Hash, scalar: Scalar) -> usize {
        let role = BuildHasherDefault::<DefaultHasher>::default().hash_one(role);
        *self.known_scalars.entry((role, scalar)).or_insert_with(|| {
            self.scalars.push(scalar);
            self.scalars.len() - 1
        })
    }

    /// A slot's first byte, or a scalar's bits.
    pub fn data(&mut self, slot: Slot, data_type: DataType) -> String {
        type_library(data_type).into_iter().for_each(|library| self.include(library));
        self.is_double |= data_type == DataType::F64;
        let number = self.slots.iter().position(|&known| known == slot).unwrap_or_else(|| {
            self.slots.push(slot);
            self.slots.len() - 1
        });
        match slot {
            _ if slot.is_scalar() => format!("args->slot{number}"),
            _ => format!("(args->base{number} + args->slot{number})"),
        }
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
        self.sub_group_size = self.sub_group_size.or(device.sub_group_size_for(self.values));
        if device.needs_large_register_file(self.values, launch.group_size) {
            self.build = Build::LargeRegisterFile;
        }
        self.reach(launch.groups.saturating_mul(launch.group_size));
        let is_in_pieces = launch.groups as usize > device.max_groups(launch.group_size as usize);
        let mut text = format!(
            "#define DOUBLE {}\n#define WIDE {}\n#define GPU {}\n#define PTX {}\n#define GROUP_SIZE {}\n",
            u8::from(self.is_double),
            u8::from(self.is_wide),
            u8::from(device.is_gpu),
            device.ptx_target(),
            launch.group_size,
        );
        let is_narrow = (1..=16).contains(&self.result_bits);
        let _ = writeln!(text, "#define NARROW_RESULTS {}", u8::from(is_narrow));
        let _ = writeln!(text, "#define IN_PIECES {}", u8::from(is_in_pieces));
        let attribute = |size| format!(" __attribute__((intel_reqd_sub_group_size({size})))");
        let sub_groups = self.sub_group_size.map_or(String::new(), attribute);
        let _ = writeln!(text, "#define SUB_GROUPS{sub_groups}");
        text.extend(PRELUDE);
        let scalars = self.declare_parameters(&mut text)?;
        text.extend(self.hints_cache.then_some(include_str!("cache_hints.cl")));
        text.push_str(&self.definitions);
        text.extend(self.libraries.iter().copied().chain([launch.text]));
        self.functions.iter().for_each(|function| function.write(&mut text));
        Ok(Step {
            kernel: Arc::new(Kernel::new(launch.entry, text, self.build)),
            slots: self.slots,
            scalars,
            first_group: 0,
            groups: launch.groups as usize,
            group_size: launch.group_size as usize,
            rounds: 1,
        })
    }

    /// Declares `PARAMETERS` as [`Step`] describes them, and `ARGUMENTS`, which fills in an `Args`
    /// from them. Returns the scalars' bytes.
    fn declare_parameters(&self, text: &mut String) -> Result<Vec<u8>> {
        let device = self.target.device;
        let pointer_bytes = 8 * self.slots.len();
        let budget = device.max_parameter_bytes.saturating_sub(pointer_bytes).min(MAX_SCALAR_BYTES);
        if pointer_bytes > budget {
            let count = self.slots.len();
            return Err(unsupported!("a kernel on {} cannot take {count} tensors", device.name));
        }
        let (mut pointers, mut passed) = (String::new(), String::new());
        // The declaration and the value of each field of `Args`.
        let mut fields: Vec<(String, String)> = Vec::new();
        for (number, slot) in self.slots.iter().enumerate() {
            let _ = write!(passed, " ulong slot{number};");
            fields.push((format!("ulong slot{number}"), format!("scalars.slot{number}")));
            if !slot.is_scalar() {
                let _ = write!(pointers, "__global uchar *base{number}, ");
                fields.push((format!("__global uchar *base{number}"), format!("base{number}")));
            }
        }
        let mut values = Vec::new();
        let mut bytes = vec![0; pointer_bytes];
        for (number, &scalar) in self.scalars.iter().enumerate() {
            let (c_type, bits, size) = match scalar {
                Scalar::Index(value) if self.is_wide => ("ulong", value as u64, 8),
                Scalar::Index(value) => ("uint", u64::from(value as u32), 4),
                Scalar::Real(bits) if self.is_double => ("double", bits, 8),
                Scalar::Real(bits) => ("float", (f64::from_bits(bits) as f32).to_bits().into(), 4),
            };
            // What the device cannot pass is baked: that costs compiles, but refuses nothing.
            values.push(if bytes.len().next_multiple_of(8) + 8 > budget {
                format!("as_{c_type}({bits:#x}{})", if size == 8 { "ul" } else { "u" })
            } else {
                bytes.resize(bytes.len().next_multiple_of(size), 0);
                bytes.extend(&bits.to_le_bytes()[..size]);
                let _ = write!(passed, " {c_type} s{number};");
                format!("scalars.s{number}")
            });
            if !self.fields.iter().any(|field| field.1.contains(&number)) {
                fields.push((format!("{c_type} s{number}"), values[number].clone()));
            }
        }
        for (declaration, scalars) in &self.fields {
            let values: Vec<&str> = scalars.iter().map(|&number| &values[number][..]).collect();
            let value = if let [one] = values[..] {
                one.into()
            } else {
                format!("{{{}}}", values.join(", "))
            };
            fields.push((declaration.clone(), value));
        }
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let (declarations, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let _ = writeln!(text, "typedef struct {{{passed} }} Scalars;");
        let _ = writeln!(text, "#define PARAMETERS {pointers}const Scalars scalars");
        let _ = writeln!(text, "typedef struct {{ {}; }} Args;", declarations.join("; "));
        let _ = writeln!(text, "#define ARGUMENTS {{{}}}", values.join(", "));
        Ok(bytes)
    }
}

impl Function {
    /// The last case takes whatever the others leave.
    fn write(&self, text: &mut String) {
        let _ = write!(text, "\nINLINE {} {{", self.head);
        for (number, (case, body)) in self.bodies.iter().enumerate() {
            let _ = match case.as_ref().filter(|_| number + 1 < self.bodies.len()) {
                Some(test) => write!(text, " if ({test}) {{\n    {body}\n}} else"),
                None if number > 0 => write!(text, " {{\n    {body}\n}}"),
                None => write!(text, "\n    {body}"),
            };
        }
        text.push_str("\n}\n");
    }
}
