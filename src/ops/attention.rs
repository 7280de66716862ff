//! Attention, or one of its gradients: a matrix of weights times a matrix of values, where the
//! weights are worked out from GEMMs and are never stored. Only a graph's partition has one.

use super::key_range::key_range;
use super::softmax::STATS;
use super::staged::Staged;
use super::{Fields, Lowering, Primitive, Problem, ends, indices};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::{Axis, Expr, Kind};
use crate::desc::{ArgId, arg, dims_text};
use crate::error::Result;
use crate::kernels::attention::{self, Output, ScoreGemm, Softmax};

pub use super::parameters::{Attention, Matrices, Weights};

/// A softmax's weight is `exp(score - ROW_MAX) * ROW_SCALE`. The one number of [`STATS`] loses the
/// second to rounding, where the first is vast.
pub const ROW_MAX: ArgId = arg::DST_2;
pub const ROW_SCALE: ArgId = arg::WORKSPACE;
pub const SECOND_DST: ArgId = arg::DIFF_DST;

impl Matrices {
    fn oriented<T>(&self, [row, column]: [T; 2]) -> [T; 2] {
        if self.is_transposed { [column, row] } else { [row, column] }
    }

    /// The counts of rows and of columns.
    fn sides(&self) -> [i64; 2] {
        self.oriented(*self.chain.dims.last_chunk().unwrap_or(&[0; 2]))
    }

    /// Every term of its chain.
    fn terms(
        &self,
        staged: &Staged,
        results: &[Expr],
        heads: &[Axis],
        sides: [Axis; 2],
    ) -> Vec<Expr> {
        let at = indices(&[heads, &self.oriented(sides)].concat());
        staged.values(&self.chain, results, &at[at.len() - self.chain.dims.len()..])
    }

    fn at(&self, staged: &Staged, heads: &[Axis], sides: [Axis; 2]) -> Expr {
        self.terms(staged, &[], heads, sides)[self.term].real()
    }
}

impl Primitive for Attention {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_undefined_primitive
    }

    /// The graph has checked the shapes, and chosen the layouts.
    fn resolve(&mut self, _problem: &mut Problem) -> Result<()> {
        Ok(())
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let staged = lowering.staged.as_ref().expect("only a partition has attention");
        let dst = lowering.view(arg::DST)?;
        let axes = Axis::over(&dst.dims);
        let &[ref heads @ .., query, _] = &axes[..] else { unreachable!("dst has matrices") };
        let (rows, key) = (&axes[..axes.len() - 1], Axis::new(self.values.sides()[0]));
        let gemm = |operands: &[Matrices; 2]| {
            let [of_query, of_key] = self.scores.oriented(operands.each_ref());
            let depth = Axis::new(of_query.sides()[1]);
            ScoreGemm {
                query: of_query.at(staged, heads, [query, depth]),
                key: of_key.at(staged, heads, [key, depth]),
                depth,
                raw: Expr::supplied(Kind::Real, &[rows, &[key]].concat()),
            }
        };
        let gemms: Vec<ScoreGemm> = self.gemms.iter().map(gemm).collect();
        let raw: Vec<Expr> = gemms.iter().map(|gemm| gemm.raw.clone()).collect();
        let statistics = [(); 3].map(|()| Expr::supplied(Kind::Real, rows));
        let row_store = |(id, statistic): (ArgId, &Expr)| {
            let view = lowering.optional(id)?;
            Some(view.broadcast_at(&axes[axes.len() - view.dims.len()..]).store(statistic))
        };
        let row_stores = [STATS, ROW_MAX, ROW_SCALE].into_iter().zip(&statistics);
        let row_stores = row_stores.filter_map(row_store).collect();
        let [logsumexp, row_max, row_scale] = statistics;
        let scores = self.scores.terms(staged, &raw, heads, [query, key]);
        let output = |id: ArgId, term: usize, values: &Matrices| -> Result<Output> {
            let channel = Axis::new(values.sides()[1]);
            let axes = [rows, &[channel]].concat();
            let result = Expr::supplied(Kind::Real, &axes);
            let (score, value) = (scores[term].real(), values.at(staged, heads, [key, channel]));
            let store = lowering.view(id)?.at(&axes).store(&result);
            Ok(Output { score, value, channel, result, store })
        };
        let mut outputs = vec![output(arg::DST, self.scores.term, &self.values)?];
        if let Some((term, values)) = &self.second {
            outputs.push(output(SECOND_DST, *term, values)?);
        }
        let mut attention = attention::Attention {
            heads: heads.to_vec(),
            query,
            key,
            gemms,
            outputs,
            key_range: None,
            softmax: match self.weights {
                Weights::Scores => None,
                Weights::Softmax { inf_as_zero } => {
                    Some(Softmax { inf_as_zero, logsumexp, row_max, row_scale })
                }
            },
            operand_type: self.operand_type,
            row_stores,
        };
        attention.key_range = key_range(&attention);
        lowering.attend(&attention)
    }

    fn describe(&self, problem: &Problem) -> Fields {
        Fields {
            tensors: ends::labelled(problem, &[("dst", arg::DST), ("stats", STATS)]),
            aux: String::new(),
            shape: dims_text(&self.scores.chain.dims),
        }
    }
}
