//! Matrix multiplication with one CSR or COO operand.
//! Entries may come in any order, and those of one place add up, in the order that they have.
//! Indices are read through the same bounds as any others, so a wrong one reads or writes nothing.

use super::gemm::{GemmOperand, dot};
use super::{Lowering, Problem, ends, indices};
use crate::codegen::{Axis, Combine, Element, Expr, Index, Kind, View};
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
    if matches!(desc.format, Format::Sparse(sparse) if sparse.nonzeros > i32::MAX.into()) {
        return Err(unsupported!("a sparse {} must have under 2^31 entries", arg::name(id)));
    }
    if problem.has_runtime_dims() {
        return Err(unsupported!("run-time dims and strides cannot go with a sparse operand"));
    }
    Ok(())
}

/// The result's element `at`.
pub fn multiply(lowering: &mut Lowering, at: &[Index]) -> Result<Expr> {
    let entries = |id| Entries::new(id, lowering.problem.desc(id)?);
    match [arg::SRC, arg::WEIGHTS].map(entries) {
        [Some(src), _] => with_sparse_src(lowering, &src, at),
        [_, Some(weights)] => with_sparse_weights(lowering, &weights, at),
        _ => Err(unsupported!("neither src nor weights is CSR or COO")),
    }
}

fn with_sparse_src(lowering: &mut Lowering, src: &Entries, at: &[Index]) -> Result<Expr> {
    let lines = match &src.rows {
        Rows::Starts(starts) => Lines { starts: starts.clone(), origins: None },
        Rows::OfEachEntry(rows) => {
            let [row, next] = src.neighbours(rows);
            let is_unsorted = flag(lowering, src.any_pair(next.less(row)))?;
            Lines::sorted(lowering, rows, src.dims[0], &is_unsorted)?
        }
    };
    lines.sum(&at[0], src.entry.extent, 1.into(), |entry| {
        let inner = Index::gather(src.columns.at([&entry]).load());
        let weight = GemmOperand::of(lowering, arg::WEIGHTS, &[inner.clone(), at[1].clone()])?;
        Ok(src.term(lowering, entry, [at[0].clone(), inner], weight))
    })
}

/// Weights are laid out densely, for the matrix kernels. That would lose all but one of a place's
/// entries, and make NaN of an infinity in src and an absent entry. So unless the places rise and
/// src is finite, each result is summed from the entries of its column instead.
fn with_sparse_weights(lowering: &mut Lowering, weights: &Entries, at: &[Index]) -> Result<Expr> {
    let (rows, entry) = (weights.row_of_each(lowering)?, weights.entry);
    let ([row, next_row], [column, next_column]) =
        (weights.neighbours(&rows), weights.neighbours(&weights.columns));
    let falls = row.equals(&next_row).choose(next_column.less_or_equal(column), next_row.less(row));
    let is_unordered = flag(lowering, weights.any_pair(falls))?;
    let is_irregular = is_unordered.load().max(has_non_finite_src(lowering)?);
    let is_irregular = flag(lowering, is_irregular)?;
    let only_if =
        |is_so: Expr, element: Element| element.guarded(Index::gather(is_so.equals(0)), 1);

    let dense = lowering.scratch(weights.values.data_type, &weights.dims)?;
    lowering.run([dense.at(Axis::over(&weights.dims)).store(0)])?;
    let place = dense.at([&rows, &weights.columns].map(|it| Index::gather(it.at([entry]).load())));
    let place = only_if(is_irregular.load().equals(0), place.guarded(entry, entry.extent));
    lowering.run([ends::copy(weights.values.at([entry]), place)])?;

    let lines = Lines::sorted(lowering, &weights.columns, weights.dims[1], &is_irregular)?;
    let gathered = lines.sum(&at[1], entry.extent, is_irregular.load(), |entry| {
        let inner = Index::gather(rows.at([&entry]).load());
        let src = GemmOperand::of(lowering, arg::SRC, &[at[0].clone(), inner.clone()])?;
        Ok(weights.term(lowering, entry, [inner, at[1].clone()], src))
    })?;
    let data_type = gathered.kind().data_type(ends::real_type(lowering.problem));
    let dims = ends::dims(lowering.problem, arg::DST);
    let sums = lowering.scratch(data_type, dims)?.at(at);
    let sums = only_if(is_irregular.load(), sums);
    lowering.run([sums.store(gathered)])?;

    let inner = Axis::new(weights.dims[0]);
    let src = GemmOperand::of(lowering, arg::SRC, &[at[0].clone(), inner.into()])?;
    let dense = GemmOperand::new(lowering, arg::WEIGHTS, &dense, &[inner.into(), at[1].clone()]);
    Ok(is_irregular.load().choose(sums.load(), dot(lowering, src, dense, &[inner])?))
}

/// Stores a value that has no axes in an s32 of its own.
fn flag(lowering: &mut Lowering, value: Expr) -> Result<Element> {
    let place = lowering.temporary(DataType::S32, &[])?;
    lowering.run([place.store(value)])?;
    Ok(place)
}

/// 1 if `holds` anywhere along `axes`, else 0.
fn any(holds: Expr, axes: &[Axis]) -> Expr {
    holds.reduce(Combine::Max, axes).max(0)
}

fn has_non_finite_src(lowering: &Lowering) -> Result<Expr> {
    let axes = Axis::over(ends::dims(lowering.problem, arg::SRC));
    let value = GemmOperand::of(lowering, arg::SRC, &indices(&axes))?.value();
    Ok(match value.kind() {
        Kind::Real => any(value.abs().less(f32::INFINITY).equals(0), &axes),
        _ => 0.into(),
    })
}

/// A sparse matrix.
struct Entries {
    id: ArgId,
    dims: [i64; 2],
    entry: Axis,
    values: View,
    columns: View,
    rows: Rows,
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
        let indices = |number| handle(number, DataType::S32, nonzeros);
        let dims = [desc.dims[0], desc.dims[1]];
        let (columns, rows) = match encoding {
            Encoding::Csr { .. } => {
                (indices(1), Rows::Starts(handle(2, DataType::S32, dims[0] + 1)))
            }
            _ => (indices(2), Rows::OfEachEntry(indices(1))),
        };
        let values = handle(0, desc.data_type, nonzeros);
        Some(Self { id, dims, entry: Axis::new(nonzeros), values, columns, rows })
    }

    fn row_of_each(&self, lowering: &mut Lowering) -> Result<View> {
        match &self.rows {
            Rows::OfEachEntry(rows) => Ok(rows.clone()),
            Rows::Starts(starts) => {
                let rows = lowering.scratch(DataType::S32, &[self.entry.extent])?;
                let row = count_below(starts, (self.entry + 1).into()) - 1;
                lowering.run([rows.at([self.entry]).store(row)])?;
                Ok(rows)
            }
        }
    }

    /// What `indices` holds for an entry and for the next.
    fn neighbours(&self, indices: &View) -> [Expr; 2] {
        [0, 1].map(|step| indices.at([self.entry + step]).load())
    }

    /// Whether `holds`, a test of [`Entries::neighbours`], for any entry that has a next.
    fn any_pair(&self, holds: Expr) -> Expr {
        any(self.values.at([self.entry + 1]).inside() * holds, &[self.entry])
    }

    /// The product of an entry, which is at `place`, and the `other` operand.
    fn term(
        &self,
        lowering: &Lowering,
        entry: Index,
        place: [Index; 2],
        other: GemmOperand,
    ) -> Expr {
        let scale = lowering.scale(self.id, &place);
        let value = scale.into_iter().fold(self.values.at([entry]).load(), |a, b| a * b);
        other.element.inside().choose(value * other.value(), 0)
    }
}

/// A matrix's entries, row by row or column by column.
struct Lines {
    /// The position of each line's first entry, and then that of the end.
    starts: View,
    /// The entry at each position, unless that is the position itself.
    origins: Option<View>,
}

impl Lines {
    /// The `count` lines that `keys` name for the entries. They are sorted only if that `is_needed`.
    fn sorted(
        lowering: &mut Lowering,
        keys: &View,
        count: i64,
        is_needed: &Element,
    ) -> Result<Self> {
        let [entry, line] = [keys.dims[0], count + 1].map(Axis::new);
        let sorted = lowering.sort(keys.at([entry]).load(), entry, is_needed)?;
        let starts = lowering.scratch(DataType::S32, &[line.extent])?;
        lowering.run([starts.at([line]).store(count_below(&sorted.keys, line.into()))])?;
        Ok(Self { starts, origins: Some(sorted.origins) })
    }

    /// The sum of `term` over the entries of `line`, at most `max`. Zero unless it `is_wanted`.
    fn sum(
        &self,
        line: &Index,
        max: i64,
        is_wanted: Expr,
        term: impl FnOnce(Index) -> Result<Expr>,
    ) -> Result<Expr> {
        let [start, end] = [0, 1].map(|next| self.starts.at([line.clone() + next]).load());
        let step = Axis::new(max);
        let position = Index::gather(start.clone()) + step;
        let entry = match &self.origins {
            Some(origins) => Index::gather(origins.at([position]).load()),
            None => position,
        };
        Ok(term(entry)?.sum_first(step, is_wanted.choose(end - start, 0)))
    }
}

/// How many elements of `sorted` are below `limit`, by bisection.
fn count_below(sorted: &View, limit: Expr) -> Expr {
    let bits = sorted.dims[0].checked_ilog2().map_or(0, |highest| highest + 1);
    (0..bits).rev().fold(Expr::from(0), |count, bit| {
        let more = &count + (1_i64 << bit);
        let last = sorted.at([Index::gather(more.clone()) - 1]);
        (last.inside() * last.load().less(&limit)).choose(more, count)
    })
}
