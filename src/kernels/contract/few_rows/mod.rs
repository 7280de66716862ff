//! Products of a few rows by a large matrix, as when a language model decodes. They take as long
//! as memory takes to give that matrix, so it is read once, as it is stored.

mod portable;
mod tensor;
mod weights;

use super::{Contraction, Grid, cpu, operands, pack};
use crate::codegen::Axis;
use crate::device::Tier;
use crate::error::Result;
use crate::kernels::Planner;

/// A smaller matrix would leave most of a work-group idle.
const FEWEST_COLUMNS: i64 = 16;
const FEWEST_TERMS: i64 = 256;

/// An open product's sums always go through scratch, so that one kernel serves any count of parts.
fn grid(product: &Contraction, counts: [i64; 3], parts: i64) -> Grid {
    Grid { part: Axis::open_if(product.is_open(), parts), ..Grid::new(product, counts, parts) }
}

/// Makes the product's stores and returns true, if it is of this kind.
pub fn plan(planner: &mut Planner, contraction: &Contraction) -> Result<bool> {
    let mut product = contraction.simplified();
    if Axis::volume(&product.m) > Axis::volume(&product.n) && !product.is_open() {
        product = product.transposed();
    }
    let [rows, columns, terms] = [&product.m, &product.n, &product.k].map(|it| Axis::volume(it));
    if columns < FEWEST_COLUMNS.max(2 * rows) || terms < FEWEST_TERMS || product.k.len() > 1 {
        return Ok(false);
    }
    if !planner.target.device.is_gpu {
        // A CPU has one kernel for every matrix, and here it takes a vector too.
        return Ok(rows == 1 && cpu::plan(planner, &product).map(|()| true)?);
    }
    let has_tensor_cores = planner.target.tier <= Tier::Mma;
    if has_tensor_cores && planner.attempt(|planner| tensor::plan(planner, &product))? {
        return Ok(true);
    }
    let types = pack::operand_types(&product, planner.precision);
    let suits_tiles = has_tensor_cores
        && product.is_worth_tensor_cores()
        && rows > 1
        && types.is_some_and(|[_, b]| b == operands::data_type(&product.b));
    Ok(rows <= portable::MOST_ROWS && !suits_tiles && portable::plan(planner, &product)?)
}
