//! Matrix multiplication with one CSR or COO operand.
//!
//! Indices are read through the same bounds as any others, so a wrong one reads or writes nothing.

use super::contraction::{Factor, product};
use super::{Lowering, Problem};
use crate::codegen::{Axis, Expr, Index, View};
use crate::desc::{ArgId, DataType, Encoding, Format, MemoryDesc, Sparse, arg};
use crate::error::Result;
use crate::plan::Slot;
use crate::unsupported;

/// The first of src and weights that is sparse.
pub fn operand(problem: &Problem) -> Option<ArgId> {
    [arg::SRC, arg::WEIGHTS]
        .into_iter()
        .find(|&id| problem.desc(id).is_some_and(|it| it.is_sparse()))
}

pub fn check(problem: &Problem) -> Result<()> {
    let Some(id) = operand(problem) else { return Ok(()) };
    let desc = problem.required(id)?;
    let is_s32 = |handle| desc.handle_type(handle) == Some(DataType::S32);
    if desc.rank() != 2 || !(1..desc.handle_count()).all(is_s32) {
        return Err(unsupported!("a sparse {} must have 2 dims and s32 indices", arg::name(id)));
    }
    if problem.has_runtime_dims() {
        return Err(unsupported!("run-time dims and strides cannot go with a sparse operand"));
    }
    Ok(())
}

/// The product's element `at`.
pub fn multiply(lowering: &mut Lowering, at: &[Index]) -> Result<Expr> {
    let problem = lowering.problem;
    let (row, column) = (at[0].clone(), at[1].clone());
    if let Some(src) = Entries::new(arg::SRC, problem.required(arg::SRC)?) {
        let starts = src.row_starts(lowering)?;
        let [start, end] = [0, 1].map(|next| starts.at([row.clone() + next]).load());
        let step = Axis::new(src.values.dims[0]);
        let entry = Index::of(start.clone()) + step;
        let inner = Index::of(src.columns.at([&entry]).load());
        let weight = Factor::of(lowering, arg::WEIGHTS, &[inner.clone(), column])?.value();
        let scale = lowering.scale(arg::SRC, &[row, inner]);
        let value = scale.into_iter().fold(src.values.at([entry]).load(), |a, b| a * b);
        return Ok((value * weight).sum_first(step, end - start));
    }
    // The entries of a column lie anywhere, so the weights are laid out densely first.
    let desc = problem.required(arg::WEIGHTS)?;
    let dense = lowering.scratch(desc.data_type, &desc.dims)?;
    lowering.run([dense.at(Axis::over(&desc.dims)).store(0)])?;
    if let Some(weights) = Entries::new(arg::WEIGHTS, desc) {
        let entry = Axis::new(weights.values.dims[0]);
        let place = [weights.row_of(entry), weights.columns.at([entry]).load()].map(Index::of);
        let place = dense.at(place).guarded(entry, entry.extent);
        lowering.run([place.store(weights.values.at([entry]).load())])?;
    }
    let inner = Axis::new(desc.dims[0]);
    let src = Factor::of(lowering, arg::SRC, &[row, inner.into()])?;
    let weights = Factor::new(lowering, arg::WEIGHTS, &dense, &[inner.into(), column]);
    product(lowering, src, weights, &[inner])
}

/// A sparse matrix's entries, which are in the order of their rows.
struct Entries {
    values: View,
    columns: View,
    rows: Rows,
    row_count: i64,
}

enum Rows {
    /// The first entry of each row, and then the number of entries.
    Starts(View),
    OfEachEntry(View),
}

impl Entries {
    fn new(id: ArgId, desc: &MemoryDesc) -> Option<Self> {
        let Format::Sparse(Sparse { encoding, nonzeros }) = desc.format else { return None };
        let handle = |handle, data_type, length| {
            View::dense(Slot::Argument { id, handle }, data_type, &[length])
        };
        let (indices, row_count) = (|number| handle(number, DataType::S32, nonzeros), desc.dims[0]);
        let (columns, rows) = match encoding {
            Encoding::Csr { .. } => {
                (indices(1), Rows::Starts(handle(2, DataType::S32, row_count + 1)))
            }
            _ => (indices(2), Rows::OfEachEntry(indices(1))),
        };
        Some(Self { values: handle(0, desc.data_type, nonzeros), columns, rows, row_count })
    }

    fn row_starts(&self, lowering: &mut Lowering) -> Result<View> {
        match &self.rows {
            Rows::Starts(starts) => Ok(starts.clone()),
            Rows::OfEachEntry(rows) => {
                let row = Axis::new(self.row_count + 1);
                let starts = lowering.scratch(DataType::S32, &[row.extent])?;
                lowering.run([starts.at([row]).store(count_below(rows, row.into()))])?;
                Ok(starts)
            }
        }
    }

    fn row_of(&self, entry: Axis) -> Expr {
        match &self.rows {
            Rows::Starts(starts) => count_below(starts, (entry + 1).into()) - 1,
            Rows::OfEachEntry(rows) => rows.at([entry]).load(),
        }
    }
}

/// How many elements of `sorted` are below `limit`, by bisection.
fn count_below(sorted: &View, limit: Expr) -> Expr {
    let bits = sorted.dims[0].checked_ilog2().map_or(0, |highest| highest + 1);
    (0..bits).rev().fold(Expr::from(0), |count, bit| {
        let more = &count + (1_i64 << bit);
        let last = sorted.at([Index::of(more.clone()) - 1]);
        (last.inside() * last.load().less(&limit)).choose(more, count)
    })
}
