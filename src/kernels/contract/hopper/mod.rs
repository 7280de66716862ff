//! The product on Hopper: `wgmma` fed by the copy engine.

mod boxed;
mod choice;
mod cost;
mod emit;
mod epilogue;
pub mod gated;
mod last_wave;
mod tile;

use boxed::{Boxed, fp8_types};
use choice::Choice;
use tile::Tile;

use super::{Contraction, operands, pack};
use crate::codegen::{Axis, Expr, Rewrite};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::{Planner, space};

/// The rows of one `wgmma`, and the 16-bit elements of one swizzle row.
const BLOCK: i64 = 64;

/// Makes the product's stores and returns true, if its types and layouts allow.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<bool> {
    let unpacked = (!contraction.is_open()).then(|| across_k_in_tf32(planner, contraction));
    let Some(unpacked) = unpacked.flatten() else {
        return prepare_and_launch(planner, contraction, f64::INFINITY);
    };
    let packing = cost::pass_cycles(8.0 * pack::size(&unpacked.boxed.contraction.a) as f64);
    let most_cycles = unpacked.cycles - packing;
    if !planner.attempt(|planner| prepare_and_launch(planner, contraction, most_cycles))? {
        unpacked.launch(planner)?;
    }
    Ok(true)
}

/// The best way to leave a tf32 factor as it lies across k, by passing it through registers.
fn across_k_in_tf32(planner: &Planner, contraction: &Contraction) -> Option<Choice> {
    pack::operand_types(contraction, planner.precision).filter(|&it| it == [DataType::F32; 2])?;
    let product = contraction.simplified();
    let has_rows = |factor: &Expr, axes: &[Axis]| {
        operands::has_rows(planner, factor, DataType::F32, axes[axes.len() - 1])
    };
    let mut orientations = [product.clone(), product.transposed()].into_iter();
    let across = orientations.find(|it| has_rows(&it.a, &it.m) && has_rows(&it.b, &it.k))?;
    // Past the end of a window's axis a box would read real data, not zeros.
    let (a, inner) = (across.a.as_load()?, across.k[across.k.len() - 1]);
    (!a.is_checked_along(inner)).then(|| Choice::best(planner, &across))?
}

/// Packs the factors where they need it. Returns false unless the rest takes fewer than
/// `most_cycles`.
fn prepare_and_launch(
    planner: &mut Planner,
    contraction: &Contraction,
    most_cycles: f64,
) -> Result<bool> {
    let prepared = match fp8_types(contraction).filter(|_| planner.may_shorten_sums) {
        Some(types) => operands::prepared_as(planner, contraction, types),
        None => operands::prepared(planner, contraction),
    };
    let Some(product) = prepared? else { return Ok(false) };
    let choices = Choice::all(planner, &product);
    let best = Choice::best_of(&choices);
    let Some(direct) = best.filter(|it| it.cycles < most_cycles) else { return Ok(false) };
    if product.is_open() {
        return direct.launch(planner).map(|()| true);
    }
    let is_scattered = direct.boxed.epilogue.dst.is_none();
    if is_scattered
        && planner.attempt(|planner| through_scratch(planner, &product, direct.cycles))?
    {
        return Ok(true);
    }
    for choice in last_wave::pieces(planner, &choices, &direct).map_or(vec![direct], Vec::from) {
        planner.scoped(|planner| choice.launch(planner))?;
    }
    Ok(true)
}

/// Stores the product in rows that the copy engine can write, and then moves it into place.
/// Returns false unless that takes fewer than `most_cycles`.
fn through_scratch(planner: &mut Planner, product: &Contraction, most_cycles: f64) -> Result<bool> {
    let [store] = &product.stores[..] else { return Ok(false) };
    // A convolution's channels make the rows.
    let product = if product.n.len() > 1 { product.clone().transposed() } else { product.clone() };
    // An epilogue that reads tensors of dst's shape is better made along with the move. So is
    // one of 4 bits, which TMA does not write.
    let loads = space::loads(&Expr::parts([&store.value]));
    let reads_like_dst = loads.iter().any(|load| load.axes() == store.element.axes());
    let (part, data_type) = match reads_like_dst || store.element.data_type.bits() == 4 {
        true => (&product.dot, product.sum_type),
        false => (&store.value, store.element.data_type),
    };
    let axes = [&product.batch[..], &product.m, &product.n].concat();
    let place = pack::rows_over(planner, data_type, &axes)?;
    let first = Contraction { stores: vec![place.store(part)], ..product.clone() }.simplified();
    let bits =
        Axis::volume(&axes) as f64 * (data_type.bits() + store.element.data_type.bits()) as f64;
    let is_quicker = |choice: &Choice| choice.cycles + cost::pass_cycles(bits / 8.0) < most_cycles;
    let Some(choice) = Choice::best(planner, &first).filter(is_quicker) else { return Ok(false) };
    choice.launch(planner)?;
    planner.dispatch(Rewrite::default().replace(part, place.load()).stores(&product.stores))?;
    Ok(true)
}
