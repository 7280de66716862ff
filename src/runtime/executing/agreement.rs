//! Whether the memory that is passed for an argument holds what the kernels will take it for.
//!
//! Kernels follow the primitive's descriptor and never the memory's. Callers rely on that: they pass
//! flat scales, reshaped and transposed views, the parent of a sub-memory, and pools of bytes. What
//! is refused is a descriptor that puts the same tensor in another type or in other places.
//!
//! This runs in every execution, so it allocates only to refuse.

use tinyvec::ArrayVec;

use super::argument::ExecArg;
use crate::desc::{ArgId, Blocking, DataType, Dims, Format, MAX_RANK, MemoryDesc, PostOp};
use crate::desc::{arg, dims_text};
use crate::error::Result;
use crate::invalid;
use crate::ops::{Operation, Problem};
use crate::runtime::memory::object::Memory;

/// A count and a stride for each dim and each block that takes more than one step.
type Loops = ArrayVec<[(i64, i64); 2 * MAX_RANK]>;

/// `memory` is passed for `id`, among `args`, and `problem` describes that argument as `wanted`.
pub fn check(
    id: ArgId,
    memory: &Memory,
    wanted: &MemoryDesc,
    problem: &Problem,
    args: &[ExecArg],
) -> Result<()> {
    let given = memory.desc();
    if is_untyped(id, given, wanted) {
        return Ok(());
    }
    // In place, or under a sum post-op, one memory object is read as one type and written as another.
    let is_summed = |post_op: &PostOp| {
        id == arg::DST
            && matches!(post_op, PostOp::Sum { data_type, .. } if *data_type == given.data_type)
    };
    let is_in_place = |other: &ExecArg| {
        other.memory.is_some_and(|it| std::ptr::eq(it, memory))
            && problem.argument(other.id).is_some_and(|it| {
                it.desc.data_type == given.data_type
                    && problem.argument(id).is_some_and(|own| own.usage != it.usage)
            })
    };
    let has_type = given.data_type == wanted.data_type
        || given.data_type.bits() == wanted.data_type.bits()
            && (problem.attr.post_ops.0.iter().any(is_summed) || args.iter().any(is_in_place));
    let fault = match has_type {
        false => "type",
        true if has_layout(id, given, wanted) => return Ok(()),
        true if may_be_transposed(id, problem) && is_square_view(given, wanted) => return Ok(()),
        true => "layout",
    };
    let [given, wanted] = [given, wanted].map(with_places);
    let name = arg::name(id);
    Err(invalid!(
        "{name} has the wrong {fault}: its memory is {given}, but the primitive takes {wanted}"
    ))
}

/// A descriptor in words, with what its tag does not tell.
fn with_places(desc: &MemoryDesc) -> String {
    let mut words = desc.to_string();
    if let Some(blocking) = desc.blocking().filter(|_| !desc.is_dense()) {
        words += &format!(" with strides {}", dims_text(&blocking.strides));
    }
    if let (Format::Sparse(sparse), None) = (&desc.format, desc.grouping()) {
        words += &format!(" ({} of {} entries)", sparse.encoding.name(), sparse.nonzeros);
    }
    if desc.offset != 0 {
        words += &format!(" at offset {}", desc.offset);
    }
    words
}

/// Whether `given` is plain bytes, which say nothing of what they hold.
fn is_untyped(id: ArgId, given: &MemoryDesc, wanted: &MemoryDesc) -> bool {
    // For an 8-bit tensor, u8 in the tensor's own shape is a type. That of zero points is flat.
    let is_flat = given.rank() == 1 && id & arg::ZERO_POINTS == 0;
    given.data_type == DataType::U8
        && (is_flat || wanted.data_type.bits() != 8 || wanted.data_type == DataType::E8m0)
        && given.offset == 0
        && given.blocking().is_some_and(|blocking| is_one_run(loops(given, blocking)))
}

/// Whether the elements lie where the kernels look for them. The size is checked apart from this.
fn has_layout(id: ArgId, given: &MemoryDesc, wanted: &MemoryDesc) -> bool {
    let (Some(given_blocking), Some(wanted_blocking)) = (given.blocking(), wanted.blocking())
    else {
        return given.same_layout(wanted);
    };
    let (given_loops, wanted_loops) =
        (loops(given, given_blocking), loops(wanted, wanted_blocking));
    let (given_dims, wanted_dims) = (without_ones(&given.dims), without_ones(&wanted.dims));
    let starts_alike = given.offset == wanted.offset;
    let is_reshaped = starts_alike && joined(given_loops) == joined(wanted_loops);
    if given_dims == wanted_dims {
        // The padding of a vector only follows it.
        let are_vectors =
            given_dims.len() <= 1 && [given_loops, wanted_loops].into_iter().all(is_one_run);
        return is_reshaped || starts_alike && are_vectors;
    }
    let is_permuted =
        starts_alike && in_storage_order(given_loops) == in_storage_order(wanted_loops);
    if is_permuted || contains(given, wanted) {
        return true;
    }
    // The caller never described these, so a shape is all that can show what it had in mind.
    if id & (arg::SCALES | arg::ZERO_POINTS) != 0 && given_dims.len() > 1 {
        return is_reshaped && sorted(given_dims) != sorted(wanted_dims);
    }
    let is_other_tensor = given.element_count() != wanted.element_count();
    let is_room =
        is_one_run(if is_other_tensor { in_storage_order(given_loops) } else { given_loops });
    is_reshaped || is_room && given.offset == 0
}

/// Whether `id` is a matmul's factor, in a layout that the caller chose to say that it is transposed.
fn may_be_transposed(id: ArgId, problem: &Problem) -> bool {
    matches!((&problem.operation, id), (Operation::Matmul(_), arg::SRC | arg::WEIGHTS))
        && problem.argument(id).is_some_and(|it| !it.was_any)
}

/// Whether `wanted` is a transposed view of row-major memory, in which the swapped dims are equal. A
/// program that takes such views must not fail at the one shape that is square.
fn is_square_view(given: &MemoryDesc, wanted: &MemoryDesc) -> bool {
    let loops = |desc: &MemoryDesc| desc.blocking().map(|blocking| loops(desc, blocking));
    loops(given).zip(loops(wanted)).is_some_and(|(given_loops, wanted_loops)| {
        given.offset == wanted.offset
            && is_one_run(given_loops)
            && in_storage_order(given_loops) == in_storage_order(wanted_loops)
    })
}

/// Whether `part` is laid out as a sub-memory of `whole`.
fn contains(whole: &MemoryDesc, part: &MemoryDesc) -> bool {
    let (Some(outer), Some(inner)) = (whole.blocking(), part.blocking()) else { return false };
    let fits = |dim: usize| {
        part.dims[dim] <= whole.dims[dim]
            && (part.outer_dim(dim) <= 1 || inner.strides[dim] == outer.strides[dim])
    };
    part.rank() == whole.rank()
        && part.offset >= whole.offset
        && inner.blocks().eq(outer.blocks())
        && (0..part.rank()).all(fits)
}

/// In the row-major order of the elements, outermost first.
fn loops(desc: &MemoryDesc, blocking: &Blocking) -> Loops {
    let mut loops = Loops::new();
    for dim in 0..desc.rank() {
        loops.push((desc.outer_dim(dim), blocking.strides[dim]));
        let mut stride = blocking.block_volume();
        for (of, size) in blocking.blocks() {
            stride /= size;
            loops.extend((of == dim).then_some((size, stride)));
        }
    }
    loops.retain(|&(count, _)| count > 1);
    loops
}

fn in_storage_order(mut loops: Loops) -> Loops {
    loops.sort_unstable_by_key(|&(count, stride)| std::cmp::Reverse((stride, count)));
    loops
}

/// Neighbours become one loop where the outer one goes on from the inner one's end.
fn joined(loops: Loops) -> Loops {
    let mut joined = Loops::new();
    for (count, stride) in loops {
        match joined.last_mut().filter(|outer| Some(outer.1) == count.checked_mul(stride)) {
            Some(outer) => *outer = (outer.0.saturating_mul(count), stride),
            None => joined.push((count, stride)),
        }
    }
    joined
}

fn is_one_run(loops: Loops) -> bool {
    matches!(joined(loops)[..], [] | [(_, 1)])
}

fn without_ones(dims: &[i64]) -> Dims {
    dims.iter().copied().filter(|&dim| dim != 1).collect()
}

fn sorted(mut dims: Dims) -> Dims {
    dims.sort_unstable();
    dims
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tagged(dims: &[i64], tag: &str) -> MemoryDesc {
        MemoryDesc::tagged(dims, DataType::F32, tag).unwrap()
    }

    #[test]
    fn views_of_the_same_storage_agree_and_other_places_do_not() {
        let (rows, image) = (tagged(&[4, 6], "ab"), tagged(&[2, 16, 3, 5], "acdb"));
        let blocked = tagged(&[2, 16, 3, 5], "aBcd8b");
        let corner = rows.submemory(&[2, 3], &[1, 2]).unwrap();
        let lower = rows.submemory(&[2, 6], &[2, 0]).unwrap();
        let second_block = blocked.submemory(&[2, 8, 3, 5], &[0, 8, 0, 0]).unwrap();
        for (why, given, wanted, agrees) in [
            ("flat", tagged(&[480], "a"), &image, true),
            ("reshaped", tagged(&[2, 16, 15], "aBc8b"), &blocked, true),
            ("dims in storage order", tagged(&[2, 3, 5, 16], "abcd"), &image, true),
            ("a transposed view", tagged(&[6, 4], "ba"), &rows, true),
            ("the parent", rows.clone(), &corner, true),
            ("a blocked parent", blocked.clone(), &second_block, true),
            ("a larger tensor as room", tagged(&[9, 16, 3, 5], "acdb"), &rows, true),
            ("a padded vector", tagged(&[1, 3], "aB16b"), &tagged(&[3], "a"), true),
            ("another order", tagged(&[4, 6], "ba"), &rows, false),
            ("another order, with dims of 1", tagged(&[1, 4, 6], "acb"), &rows, false),
            ("another order, reshaped", tagged(&[2, 12], "ba"), &rows, false),
            ("plain for blocked", image.clone(), &blocked, false),
            ("other blocks", tagged(&[2, 16, 3, 5], "aBcd4b"), &blocked, false),
            ("gaps", corner.clone(), &tagged(&[2, 3], "ab"), false),
            ("an offset", lower.clone(), &tagged(&[2, 6], "ab"), false),
            ("an offset, flattened", lower, &tagged(&[12], "a"), false),
        ] {
            assert_eq!(has_layout(arg::SRC, &given, wanted), agrees, "{why}");
        }
    }

    #[test]
    fn scales_are_flat_or_have_their_own_shape() {
        for (why, given, agrees) in [
            ("flat", tagged(&[24], "a"), true),
            ("flat, with more", tagged(&[32], "a"), true),
            ("a dim split", tagged(&[4, 2, 3], "abc"), true),
            ("more rows", tagged(&[8, 6], "ab"), true),
            ("a transposed view", tagged(&[6, 4], "ba"), true),
            ("transposed", tagged(&[6, 4], "ab"), false),
            ("longer rows", tagged(&[4, 12], "ab"), false),
        ] {
            let wanted = tagged(&[4, 6], "ab");
            assert_eq!(has_layout(arg::scales(arg::WEIGHTS), &given, &wanted), agrees, "{why}");
        }
    }
}
