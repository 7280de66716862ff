//! The weights of one of a cell's GEMMs, as its operand.

use super::buffers::{At, ROW_GRANULE};
use super::quantization::{Coding, Scales};
use crate::codegen::{Axis, Element, Expr, Index, View};
use crate::desc::{ArgId, DataType};
use crate::device::Tier;
use crate::error::Result;
use crate::ops::{Lowering, ends, layout};

/// From this many uses on, a copy in a better layout repays its cost.
const USES_WORTH_A_COPY: i64 = 4;
const INPUT_DIM: usize = 2;

pub struct Weights {
    /// Layer, direction, input, gate and output. A projection has no gates.
    view: View,
    int8: Option<Int8>,
}

struct Int8 {
    coding: Coding,
    scales: Scales,
    /// The sum over the inputs, for taking the data's shift out of a GEMM.
    column_sums: Option<View>,
}

impl Weights {
    /// Readies the argument `id` for `uses` GEMMs with each of its layers.
    pub fn new(
        lowering: &mut Lowering,
        id: ArgId,
        uses: i64,
        same_scales: Option<&Self>,
    ) -> Result<Self> {
        let (problem, mut view) = (lowering.problem, lowering.view(id)?);
        let summed =
            if problem.propagation.is_backward() { view.dims.len() - 1 } else { INPUT_DIM };
        // Only tensor cores need it aligned, and a copy for the others would swell the queries.
        let is_in_line = lowering.target.aligns(view.slot) || lowering.target.tier > Tier::Mma;
        if uses >= USES_WORTH_A_COPY && !(is_in_line && has_rows(&view, summed)) {
            let copy = in_rows(lowering, id, summed)?;
            let at = lowering.everywhere_in(id);
            lowering.run([ends::copy(view.at(&at), copy.at(&at))])?;
            view = copy;
        }
        if view.data_type != DataType::S8 {
            return Ok(Self { view, int8: None });
        }
        let coding = Coding::of(&problem.attr);
        let scales = match same_scales.and_then(|other| other.int8.as_ref()) {
            Some(other) => other.scales.clone(),
            None => Scales::new(lowering, id)?,
        };
        let column_sums =
            (coding.shift != 0.0).then(|| column_sums(lowering, &view)).transpose()?;
        Ok(Self { view, int8: Some(Int8 { coding, scales, column_sums }) })
    }

    /// The indices of these weights, and of their gradient.
    pub fn indices(&self, at: &At, input: Axis, gate: &Index, output: Axis) -> Vec<Index> {
        let gate = (self.view.dims.len() == 5).then(|| gate.clone());
        at.of_layer([input.into()].into_iter().chain(gate).chain([output.into()]))
    }

    /// What `source`, which runs along `input`, adds to a gate.
    pub fn apply(
        &self,
        source: &Element,
        at: &At,
        input: Axis,
        gate: &Index,
        output: Axis,
    ) -> Expr {
        let indices = self.indices(at, input, gate, output);
        let sum = source.load().dot(self.view.at(&indices).load(), &[input]).real();
        let Some(Int8 { coding, scales, column_sums }) = &self.int8 else { return sum };
        let shifted = column_sums.iter().map(|sums| sums.broadcast_at(&indices).load());
        let sum = shifted.fold(sum, |sum, column| sum - column * coding.shift);
        sum / (scales.at(&indices) * coding.scale)
    }

    /// The gradient of the source, from `diff`, which runs along `gate` and `output`.
    pub fn apply_back(
        &self,
        diff: &Element,
        at: &At,
        input: Axis,
        gate: &Index,
        output: Axis,
    ) -> Expr {
        let weights = self.view.at(self.indices(at, input, gate, output));
        let summed = [Expr::from(gate.clone()).axes(), &[output]].concat();
        diff.load().dot(weights.load(), &summed)
    }
}

/// Whether tensor cores can read it in place: in aligned rows along `dim`.
fn has_rows(view: &View, dim: usize) -> bool {
    let strides = &view.blocking.strides;
    let others = (0..strides.len()).filter(|&other| other != dim && view.dims[other] > 1);
    let mut starts = others.map(|other| strides[other]).chain([view.offset]);
    let granule = 128 / view.data_type.bits();
    view.blocking.block_sizes.is_empty() && strides[dim] == 1 && starts.all(|at| at % granule == 0)
}

/// Scratch for the argument `id`, in aligned rows along `dim`.
fn in_rows(lowering: &mut Lowering, id: ArgId, dim: usize) -> Result<View> {
    let mut padded = lowering.problem.required(id)?.clone();
    let dims = padded.dims;
    padded.dims[dim] = (dims[dim] + ROW_GRANULE - 1) / ROW_GRANULE * ROW_GRANULE;
    Ok(View { dims, ..lowering.scratch_like(&layout::with_innermost(&padded, dim)?)? })
}

fn column_sums(lowering: &mut Lowering, weights: &View) -> Result<View> {
    let (axes, mut dims) = (Axis::over(&weights.dims), weights.dims);
    dims[INPUT_DIM] = 1;
    let sums = lowering.scratch(DataType::S32, &dims)?;
    let sum = weights.at(&axes).load().sum(&[axes[INPUT_DIM]]);
    lowering.run([sums.broadcast_at(&axes).store(sum)])?;
    Ok(sums)
}
