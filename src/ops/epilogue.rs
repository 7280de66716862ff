//! What happens to a result on its way to memory, for every primitive: dropout, post-ops, the
//! output's scale and zero point, and rounding.

use std::ops::Range;

use super::arithmetic::{binary, extended};
use super::attributes::{depthwise_position, has_value_for_each_group, result_id};
use super::{Lowering, Usage, random};
use crate::codegen::{Element, Expr, Index, Store};
use crate::desc::{ArgId, BinaryAlgorithm, DataType, PostOp, arg};
use crate::error::Result;

impl Lowering<'_> {
    /// The stores that make `value` the element `at` of dst, or in a backward pass of diff_src.
    pub fn result(&self, value: Expr, at: &[Index]) -> Result<Vec<Store>> {
        let (id, attr) = (result_id(self.problem), &self.problem.attr);
        let dims = &self.problem.required(id)?.dims;
        if let Some(stores) = self.staged.as_ref().and_then(|it| it.chained(&value, at, dims)) {
            return Ok(stores);
        }
        let (first, quantized) = match depthwise_position(attr) {
            Some(position) => (position + 1, arg::POST_OP_DW | id),
            None => (0, id),
        };
        let mut stores = Vec::new();
        let place = self.view(id)?.at(at);
        let value = self.dropped_out(value, at, &place, &mut stores)?;
        let value = self.post_ops(first..attr.post_ops.0.len(), value, at, &place)?;
        stores.push(match &self.unscaled {
            Some(unscaled) => unscaled.at(at).store(value),
            None => self.rounded(id, at, self.quantized(quantized, value, at))?,
        });
        Ok(stores)
    }

    /// Plans the stores of [`Lowering::result`].
    pub fn run_result(&mut self, value: Expr, at: &[Index]) -> Result<()> {
        let stores = self.result(value, at)?;
        self.run(stores)
    }

    /// The store of `value` into an output, in that output's rounding mode.
    pub fn rounded(&self, id: ArgId, at: &[Index], value: Expr) -> Result<Store> {
        let place = self.view(id)?.at(at);
        if !self.problem.attr.rounding.contains_key(&id) {
            return Ok(place.store(value));
        }
        let seed = self.scalar(arg::ROUNDING_SEED)?;
        Ok(place.store(random::rounded(value, &place, seed)))
    }

    pub(super) fn quantized(&self, id: ArgId, mut value: Expr, at: &[Index]) -> Expr {
        if let Some(scale) = self.scale(id, at) {
            value = value / scale;
        }
        self.zero_point(id, at).into_iter().fold(value, |value, shift| extended(&value) + shift)
    }

    /// Applies the post-ops at `positions`. A sum adds what `place` holds.
    pub(super) fn post_ops(
        &self,
        positions: Range<usize>,
        mut value: Expr,
        at: &[Index],
        place: &Element,
    ) -> Result<Expr> {
        for position in positions {
            let operand = |id| self.post_op_operand(arg::post_op(position) | id, at);
            value = match self.problem.attr.post_ops.0[position] {
                // Junk in dst may be NaN, which a factor of zero would keep.
                PostOp::Sum { scale, .. } if scale.0 == 0.0 => value,
                PostOp::Sum { scale, zero_point, data_type } => {
                    let is_own = data_type == DataType::Undef;
                    let data_type = if is_own { place.data_type } else { data_type };
                    let mut old = Element { data_type, ..place.clone() }.load();
                    if zero_point != 0 {
                        old = extended(&old) - zero_point;
                    }
                    if scale.0 == 1.0 { extended(&value) + old } else { value + old * scale.0 }
                }
                PostOp::Eltwise { algorithm, alpha, beta } => {
                    value.eltwise(algorithm, alpha.0, beta.0)
                }
                PostOp::Binary { algorithm, .. } => {
                    let is_select = algorithm == BinaryAlgorithm::Select;
                    let condition = is_select.then(|| operand(arg::SRC_2)).transpose()?;
                    binary(algorithm, &value.real(), &operand(arg::SRC_1)?, condition)
                }
                PostOp::Prelu { .. } => {
                    Expr::from(0.0).less(&value).choose(&value, &value * operand(arg::WEIGHTS)?)
                }
                PostOp::Depthwise { .. } => unreachable!("it ends one range and starts the next"),
            };
        }
        Ok(value)
    }

    fn post_op_operand(&self, id: ArgId, at: &[Index]) -> Result<Expr> {
        let (view, problem) = (self.view(id)?, self.problem);
        let is_by_group = id & arg::WEIGHTS != arg::WEIGHTS
            && has_value_for_each_group(
                problem.required(id)?,
                problem.required(result_id(problem))?,
            );
        Ok(match self.group.filter(|_| is_by_group) {
            Some(group) => view.at([group.into(), Index::default()]).load(),
            None => view.broadcast_at(at).load(),
        })
    }

    /// What is drawn depends on the element's `place` in memory.
    fn dropped_out(
        &self,
        value: Expr,
        at: &[Index],
        place: &Element,
        stores: &mut Vec<Store>,
    ) -> Result<Expr> {
        let Some(dropout) = &self.problem.attr.dropout else { return Ok(value) };
        let offset = if dropout.has_offset { self.scalar(arg::DROPOUT_OFFSET)? } else { 0.into() };
        let (seed, probability) = (arg::DROPOUT_SEED, arg::DROPOUT_PROBABILITY);
        let settings = [self.scalar(seed)?, offset, self.scalar(probability)?];
        let (value, is_kept) = random::dropout(&value, place.offset.clone(), settings);
        if self.problem.argument(arg::DROPOUT_MASK).is_some_and(|mask| mask.usage == Usage::Output)
        {
            stores.push(self.view(arg::DROPOUT_MASK)?.at(at).store(&is_kept));
        }
        Ok(value)
    }

    fn scalar(&self, id: ArgId) -> Result<Expr> {
        Ok(self.view(id)?.at([0]).load())
    }
}
