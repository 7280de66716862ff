//! Runs the kernels of aligned arguments on any arguments, for results that must have the same bits
//! wherever those lie.
//!
//! A formula tests a vector's address, and moves it element by element if it must. TMA and
//! `cp.async` cannot, so an unaligned argument of theirs is replaced by a copy in scratch.

use super::Planner;
use crate::codegen::{Axis, Element, Store, View};
use crate::desc::{ArgId, DataType, MemoryDesc, arg};
use crate::error::Result;
use crate::plan::{Plan, SCRATCH_ALIGNMENT, Slot};

/// The argument that `slot` is in, and the byte of it that `slot` starts at.
fn argument(slot: Slot) -> Option<(ArgId, usize)> {
    match slot {
        Slot::Argument { id, handle: 0 } => Some((id, 0)),
        Slot::Workspace { offset } => Some((arg::WORKSPACE, offset)),
        _ => None,
    }
}

impl Planner<'_> {
    /// Ends a plan that was made as if the argument `id` were aligned.
    pub fn realign(
        &mut self,
        (id, desc): (ArgId, &MemoryDesc),
        is_output: bool,
        is_aligned: bool,
    ) -> Result<()> {
        if !self.aligned_slots.iter().any(|&slot| argument(slot).is_some_and(|it| it.0 == id)) {
            return Ok(());
        }
        let bytes = desc.extent(0).next_multiple_of(SCRATCH_ALIGNMENT);
        self.plan.max_realigned_bytes = self.plan.max_realigned_bytes.saturating_add(bytes);
        if is_aligned {
            return Ok(());
        }
        let start = self.plan.scratch_bytes;
        self.scratch_in_use = start;
        let slot = self.scratch(DataType::U8, &[bytes as i64])?.slot;
        self.plan.realigned_bytes += bytes;
        redirect(&mut self.plan, id, start);
        let original = View { dims: desc.padded_dims, ..View::argument(id, desc) };
        let copy = View { slot, ..original.clone() };
        let earlier = self.plan.steps.len();
        // An output is read too, by a sum post-op or where a plan leaves part of it alone.
        self.run([copy_bits(&original, &copy)])?;
        let added = self.plan.steps.len() - earlier;
        self.plan.steps.rotate_right(added);
        for repeat in &mut self.plan.repeats {
            repeat.steps = repeat.steps.start + added..repeat.steps.end + added;
        }
        self.run(is_output.then(|| copy_bits(&copy, &original)))
    }
}

/// Has `plan` use scratch from the byte `start` on, in the place of the argument `id`.
fn redirect(plan: &mut Plan, id: ArgId, start: usize) {
    let advancing = plan.repeats.iter_mut().flat_map(|repeat| &mut repeat.advances);
    let slots = plan.steps.iter_mut().flat_map(|step| &mut step.slots);
    for slot in slots.chain(advancing.map(|advance| &mut advance.0)) {
        if let Some((_, offset)) = argument(*slot).filter(|it| it.0 == id) {
            *slot = Slot::Scratch { offset: start + offset };
        }
    }
}

/// Moves elements as integers, since a conversion may change a NaN.
fn copy_bits(from: &View, to: &View) -> Store {
    let (axes, bits) = (Axis::over(&from.dims), from.data_type.bits());
    let data_type = match bits {
        4 => DataType::U4,
        8 | 16 => DataType::U8,
        _ => DataType::S32,
    };
    let piece = Axis::new(bits / data_type.bits());
    let [from, to] = [from, to].map(|view| {
        let whole = view.at(&axes);
        Element { data_type, offset: whole.offset.clone() * piece.extent + piece, ..whole }
    });
    to.store(from.load())
}
