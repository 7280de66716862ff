//! A matrix unit's trial: small matmuls, whose results must be the portable kernel's.
//!
//! Its back end rests on a maker's documents and compiler, either of which may be wrong about the GPU
//! at hand. The verdict is cached with the kernels, and lapses as they do.

use half::{bf16, f16};

use crate::desc::DataType::{self, *};
use crate::desc::{MemoryDesc, arg};
use crate::device::{Backend, MatrixUnit, Target, Tier};
use crate::error::{Error, Result};
use crate::opencl::{Buffer, Events, KernelArg, Queue, QueueMode, Usm};
use crate::ops::{self, Problem, Propagation, matmul::Matmul};
use crate::plan::{ARGUMENT_ALIGNMENT, Slot, Step};
use crate::runtime::compiling::blob::digest;
use crate::runtime::compiling::compiler::Compiler;
use crate::runtime::compiling::disk::DiskCache;
use crate::runtime::compiling::program::Pattern;
use crate::runtime::diagnostics::verbose;

/// Each ends within a tile, and the rows of every operand are aligned, so nothing is packed.
const M: i64 = 40;
const N: i64 = 48;
const K: i64 = 112;

/// The types of src and weights, and whether the weights lie along K.
type Form = ([DataType; 2], bool);

/// Between them they reach each width of operand, and both ways into local memory. Each more costs a
/// compile.
const FORMS: [Form; 3] = [([F16; 2], false), ([Bf16; 2], true), ([U8, S8], true)];
const REFERENCE: Form = ([F32; 2], false);

/// The sums are whole numbers of about 2^17, which some units round in their last bits. A term that
/// is misplaced moves one by thousands.
const FLOAT_TOLERANCE: f32 = 0.5;

/// The fastest tier, from `allowed` on, whose unit is trusted or passes.
pub fn proven_tier(compiler: Compiler, usm: &Usm, allowed: Tier) -> Tier {
    let mut units = compiler.device.matrix_units().filter(|unit| unit.tier >= allowed);
    let passes = |unit: &&MatrixUnit| {
        let has_run_on_hardware = matches!(unit.backend, Backend::Wgmma | Backend::MmaSync);
        let complain = |error: &Error| {
            let (tier, device) = (unit.tier.name(), &compiler.device.name);
            verbose::warn(&format!("the tier {tier} is passed over on {device}: {error}"));
        };
        has_run_on_hardware || Trial { compiler, usm }.verdict(unit).inspect_err(complain).is_ok()
    };
    units.find(passes).map_or(allowed.max(Tier::Portable), |unit| unit.tier)
}

struct Trial<'a> {
    compiler: Compiler<'a>,
    usm: &'a Usm,
}

impl Trial<'_> {
    /// Only a verdict on results is kept. A driver that failed may succeed in the next process.
    fn verdict(&self, unit: &MatrixUnit) -> Result<()> {
        let forms = FORMS.into_iter().filter(|form| unit.instruction(form.0).is_some());
        let has_blocks = self.compiler.device.has_block_reads();
        let name = if has_blocks { "mma:32x32:blocks" } else { "mma:32x32" };
        let steps = forms.map(|form| Ok((form, self.step(form, unit.tier, name)?)));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let kernels: Vec<_> = steps.iter().map(|(_, step)| step.kernel.id).collect();
        let (disk, key) = (DiskCache::configured(), digest(&("trial", self.compiler.id, kernels)));
        let fault = match disk.and_then(|disk| disk.load(&key)) {
            Some(known) => String::from_utf8_lossy(&known).into_owned(),
            None => {
                let fault = self.first_fault(&steps)?.unwrap_or_default();
                disk.filter(|disk| disk.prepare()).inspect(|it| it.store(&key, fault.as_bytes()));
                fault
            }
        };
        if fault.is_empty() { Ok(()) } else { Err(Error::Runtime(fault)) }
    }

    fn first_fault(&self, steps: &[(Form, Step)]) -> Result<Option<String>> {
        let portable = self.step(REFERENCE, Tier::Portable, "tiled:16x32x8:4x4")?;
        let expected = self.run(REFERENCE, &portable, 0)?;
        // A kernel with block reads has the loop through local memory too, for operands that do not
        // start on a cache line.
        let has_blocks = self.compiler.device.has_block_reads();
        let leads: &[usize] = if has_blocks { &[0, ARGUMENT_ALIGNMENT] } else { &[0] };
        let runs = steps.iter().flat_map(|step| leads.iter().map(move |&lead| (step, lead)));
        for ((form @ ([src, weights], _), step), lead) in runs {
            let tolerance = if src.is_integer() { 0.0 } else { FLOAT_TOLERANCE };
            let results = self.run(*form, step, lead)?;
            let agrees = |(got, wanted): &(&f32, &f32)| (*got - *wanted).abs() <= tolerance;
            if let Some((got, wanted)) = results.iter().zip(&expected).find(|it| !agrees(it)) {
                return Ok(Some(format!(
                    "in a trial of {src} by {weights}, its matrix unit gave {got} where the \
                     portable kernel gave {wanted}"
                )));
            }
        }
        Ok(None)
    }

    /// The one launch of the candidate of this name.
    fn step(&self, ([src, weights], is_k_major): Form, tier: Tier, name: &str) -> Result<Step> {
        let tag = if is_k_major { "ba" } else { "ab" };
        let problem = Problem::new(Matmul, Propagation::Undef)
            .input(arg::SRC, MemoryDesc::row_major(&[M, K], src)?)
            .input(arg::WEIGHTS, MemoryDesc::tagged(&[K, N], weights, tag)?)
            .output(arg::DST, MemoryDesc::row_major(&[M, N], F32)?);
        let (device, preferred) = (self.compiler.device, &[name.into()]);
        let target = Target { preferred, ..Target::new(device, tier) };
        let plan = ops::plan(&ops::resolve(problem, device)?, target)?;
        match &plan.steps[..] {
            [step] if plan.name.ends_with(name) => Ok(step.clone()),
            _ => Err(Error::Runtime(format!("its trial needs {name}, and got {}", plan.name))),
        }
    }

    /// Each tensor starts `lead` bytes into its buffer.
    fn run(
        &self,
        ([src, weights], is_k_major): Form,
        step: &Step,
        lead: usize,
    ) -> Result<Vec<f32>> {
        let Compiler { context, device_id, .. } = self.compiler;
        let program = self.compiler.program(&step.kernel, None)?;
        let queue = Queue::new(context, device_id, QueueMode::default())?;
        let place = |at| if is_k_major { at % K * N + at / K } else { at };
        let src = encoded(src, (0..M * K).map(scrambled));
        let weights = encoded(weights, (0..K * N).map(|at| scrambled(M * K + place(at)) - 128));
        let dst = f32::NAN.to_le_bytes().repeat((M * N) as usize);
        let [src, weights, mut dst] = [src, weights, dst].map(|it| [vec![0xff; lead], it].concat());
        let offsets = (lead as u64).to_le_bytes().repeat(step.slots.len());
        let scalars = [&offsets, &step.scalars[offsets.len()..]].concat();
        let [src, weights, results] =
            [&src, &weights, &dst].map(|bytes| Buffer::holding(context, device_id, &queue, bytes));
        let (src, weights, results) = (src?, weights?, results?);
        program.with_instance(0, Pattern::default(), |kernel| {
            for (index, slot) in (0..).zip(&step.slots) {
                let buffer = match *slot {
                    Slot::Argument { id: arg::SRC, .. } => &src,
                    Slot::Argument { id: arg::WEIGHTS, .. } => &weights,
                    _ => &results,
                };
                kernel.set_pointer(index, KernelArg::buffer(buffer), self.usm)?;
            }
            kernel.set_bytes(step.slots.len() as u32, &scalars)?;
            kernel.launch(
                &queue,
                (0..step.groups, step.group_size, step.rounds),
                Events::default(),
                false,
            )
        })?;
        results.read_into(&queue, &mut dst)?;
        Ok(dst[lead..].as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect())
    }
}

/// A byte that follows no pattern of rows or columns. Every type here holds it exactly.
fn scrambled(place: i64) -> i32 {
    (((place * place + place) as u32).wrapping_mul(0x9e37_79b1) >> 24) as i32
}

fn encoded(data_type: DataType, values: impl Iterator<Item = i32>) -> Vec<u8> {
    let bits = |value: i32| match data_type {
        F32 => (value as f32).to_bits(),
        F16 => f16::from_f32(value as f32).to_bits().into(),
        Bf16 => bf16::from_f32(value as f32).to_bits().into(),
        _ => value as u32,
    };
    let bytes = data_type.bits() as usize / 8;
    values.flat_map(|value| bits(value).to_le_bytes().into_iter().take(bytes)).collect()
}
