//! GEMM on Hopper: `wgmma` fed by TMA. See `layout.cl`.

mod boxed;
mod choice;
mod cost;
mod cut;
mod dequantizer;
mod emit;
mod epilogue;
mod last_wave;
mod recipe;
mod staged;
mod tile;

pub use boxed::MAX_PARTS;
use choice::Choice;
use recipe::Recipe;

use super::Gemm;
use super::operands::{self, pack};
use crate::codegen::{Axis, Expr};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::candidates::{Candidates, decline_unless};

pub fn offer<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    operands::check_shape(gemm)?;
    if offer_quantized(gemm, candidates)? {
        return Ok(());
    }
    let mut planner = candidates.planner();
    let unpacked =
        m_major_tf32(&planner, gemm).or_else(|| operands::prepared_in_slices(&mut planner, gemm));
    let has_unpacked = unpacked
        .is_some_and(|it| offer_choices(candidates, &planner, &Choice::all(&planner, &it, None)));

    let mut planner = candidates.planner();
    let prepared = match boxed::fp8_types(gemm).filter(|_| planner.allows_short_accumulators) {
        Some(types) => operands::prepared_as(&mut planner, gemm, types),
        None => operands::prepared(&mut planner, gemm),
    };
    let Ok(gemm) = prepared else {
        return if has_unpacked { Ok(()) } else { prepared.map(|_| ()) };
    };
    let choices = Choice::all(&planner, &gemm, None);
    decline_unless!(
        has_unpacked || !choices.is_empty(),
        "no tensor map describes its operands' strides and windows"
    );
    offer_choices(candidates, &planner, &choices);
    let Some(best) = Choice::best_of(&choices).filter(|_| !gemm.is_open()) else { return Ok(()) };
    if best.boxed.epilogue.dst.is_none() {
        staged::offer(candidates, planner, &gemm)
    } else {
        Ok(())
    }
}

/// For operands that need no packing.
pub fn offer_siblings<'p>(gemm: &'p Gemm, candidates: &mut Candidates<'p>) -> Result<()> {
    decline_unless!(gemm.parts().count() <= MAX_PARTS, "it takes up to {MAX_PARTS} products");
    let (planner, gemm) = (candidates.planner(), gemm.simplified());
    let data_type = operands::data_type(&gemm.a);
    let have_rows = |axis_of: fn(&Gemm) -> Axis| {
        gemm.parts().all(|part| {
            part.each_b().all(|b| operands::has_rows(&planner, b, data_type, axis_of(part)))
        })
    };
    decline_unless!(
        !gemm.parts().any(Gemm::is_open)
            && operands::has_rows(&planner, &gemm.a, data_type, gemm.k[0])
            && (have_rows(|it| it.k[0]) || have_rows(|it| it.n[it.n.len() - 1])),
        "its operands do not all lie in aligned rows of one type"
    );
    offer_choices(candidates, &planner, &Choice::all(&planner, &gemm, None));
    Ok(())
}

/// Offers each, and the best without its last wave. Returns whether there are any.
fn offer_choices<'p>(
    candidates: &mut Candidates<'p>,
    planner: &Planner<'p>,
    choices: &[Choice],
) -> bool {
    choices.iter().for_each(|choice| candidates.offer(planner, choice.cycles, choice.clone()));
    let Some(best) = Choice::best_of(choices) else { return false };
    if !best.boxed.gemm.is_open() && !best.boxed.transposes_a() {
        last_wave::offer(candidates, planner, choices, best);
    }
    true
}

/// Returns whether it has offered to read quantized weights as they lie. They are then never packed.
fn offer_quantized(gemm: &Gemm, candidates: &mut Candidates<'_>) -> Result<bool> {
    let mut aligning = candidates.planner();
    let Some(gemm) = recipe::oriented(&mut aligning, gemm)? else { return Ok(false) };
    let mut has_offered = false;
    for recipe in Recipe::all(&aligning, &gemm) {
        let mut planner = aligning.clone();
        let prepared = recipe.prepared(&mut planner, &gemm)?;
        let choices = Choice::all(&planner, &prepared, Some(recipe));
        has_offered |= offer_choices(candidates, &planner, &choices);
    }
    Ok(has_offered)
}

/// The GEMM with an M-major A and a K-major B, if it is such a one in tf32. A can then pass through
/// registers, and need not be packed.
fn m_major_tf32(planner: &Planner, gemm: &Gemm) -> Option<Gemm> {
    let types = pack::operand_types(gemm, planner.precision).ok();
    types.filter(|&types| types == [DataType::F32; 2] && !gemm.is_open())?;
    let gemm = gemm.simplified();
    let has_rows = |operand: &Expr, axes: &[Axis]| {
        operands::has_rows(planner, operand, DataType::F32, axes[axes.len() - 1])
    };
    let mut orientations = [gemm.clone(), gemm.transposed()].into_iter();
    let gemm = orientations.find(|it| has_rows(&it.a, &it.m) && has_rows(&it.b, &it.k))?;
    // Past the end of a window's axis a box would read real data, not zeros.
    (!gemm.a.as_load()?.is_checked_along(gemm.k[gemm.k.len() - 1])).then_some(gemm)
}
