//! Scatter: writes slices into dst where indices say, and touches nothing else of it. Of equal
//! indices, the last one counts. Only a graph's partition has one.

use super::{Fields, Lowering, Primitive, Problem, ends, indices};
use crate::abi::dnnl_primitive_kind_t;
use crate::codegen::{Axis, Combine, Expr, Index, View};
use crate::desc::{ArgId, DataType, arg, dims_text};
use crate::error::Result;
use crate::unsupported;

pub use super::parameters::Scatter;

pub const INDICES: ArgId = arg::SRC_1;
pub const UPDATES: ArgId = arg::SRC_2;

/// Up to this many indices, comparing all pairs takes less time than the launches of a sort.
const MAX_UNSORTED: i64 = 2048;
/// With no more indices and updates than these, each update makes its own comparisons.
const MAX_INLINE: i64 = 16;
const MAX_INLINE_UPDATES: i64 = 1 << 17;
/// Stands in for an index that comes again later.
const NOWHERE: i64 = -1;

impl Primitive for Scatter {
    fn kind(&self) -> dnnl_primitive_kind_t {
        dnnl_primitive_kind_t::dnnl_undefined_primitive
    }

    /// The graph has checked the shapes.
    fn resolve(&mut self, problem: &mut Problem) -> Result<()> {
        match problem.required(INDICES)?.element_count() > i32::MAX.into() {
            true => Err(unsupported!("it must have under 2^31 indices")),
            false => Ok(()),
        }
    }

    fn lower(&self, lowering: &mut Lowering) -> Result<()> {
        let (dst, updates) = (lowering.view(arg::DST)?, lowering.view(UPDATES)?);
        if updates.dims.contains(&0) {
            return Ok(());
        }
        if self.follows_readers {
            // The planner takes the data and dst for two tensors, so it would fuse those with this.
            lowering.plan_deferred()?;
        }
        let (given, slices) = (lowering.view(INDICES)?, &self.slices);
        let at = indices(&Axis::over(&updates.dims));
        let position = Index::ravel(&at[slices.clone()], &updates.dims[slices.clone()]);
        let is_small = updates.dims.iter().product::<i64>() <= MAX_INLINE_UPDATES;
        let target = Index::gather(match self.has_unique_indices {
            true => index_at(&given, position),
            false => without_repeats(lowering, &given, position, is_small)?,
        });
        let mut place = [&at[..slices.start], &[target], &at[slices.end..]].concat();
        // In memory, an update that is a scalar has one dim.
        place.truncate(dst.dims.len());
        lowering.run([ends::copy(updates.at(&at), dst.at(place))])
    }

    fn describe(&self, problem: &Problem) -> Fields {
        Fields {
            tensors: ends::labelled(problem, &[("updates", UPDATES), ("dst", arg::DST)]),
            aux: format!("axis:{}", self.slices.start),
            shape: dims_text(ends::dims(problem, arg::DST)),
        }
    }
}

/// The index at a row-major `position` of `given`.
fn index_at(given: &View, position: Index) -> Expr {
    given.at(position.unravel(&given.dims)).load()
}

/// The same, or [`NOWHERE`] if a later one equals it. No two work-items then write one element.
fn without_repeats(
    lowering: &mut Lowering,
    given: &View,
    position: Index,
    is_small: bool,
) -> Result<Expr> {
    let index = |position: Index| index_at(given, position);
    let own = Axis::new(given.dims.iter().product());
    if own.extent == 1 || is_small && own.extent <= MAX_INLINE {
        let mine = index(position.clone());
        let is_repeat = |other: i64| {
            Expr::from(position.clone()).less(other) * index(other.into()).equals(&mine)
        };
        let repeats = (1..own.extent).map(is_repeat).reduce(|a, b| a + b);
        return Ok(repeats.map_or(mine.clone(), |it| it.choose(NOWHERE, mine)));
    }
    if let Some([_, kept]) = lowering.distinct.iter().find(|known| known[0] == *given) {
        return Ok(kept.at([position]).load());
    }
    let kept = lowering.scratch(DataType::S32, &[own.extent])?;
    let store = if own.extent <= MAX_UNSORTED {
        let (other, mine) = (Axis::new(own.extent), index(own.into()));
        let repeats = Expr::from(own).less(other) * index(other.into()).equals(&mine);
        kept.at([own]).store(repeats.reduce(Combine::Max, &[other]).choose(NOWHERE, mine))
    } else {
        let always = lowering.temporary(DataType::S32, &[])?;
        lowering.run([always.store(1)])?;
        let sorted = lowering.sort(index(own.into()), own, &always)?;
        let [mine, next] = [0, 1].map(|step| sorted.keys.at([own + step]));
        let repeats = next.inside() * next.load().equals(mine.load());
        let origin = Index::gather(sorted.origins.at([own]).load());
        kept.at([origin]).store(repeats.choose(NOWHERE, mine.load()))
    };
    lowering.run([store])?;
    lowering.distinct.push([given.clone(), kept.clone()]);
    Ok(kept.at([position]).load())
}
