//! Joins maps with other steps.

use super::inline::inlined;
use super::steps::{Step, Steps, fit_one_kernel};
use crate::codegen::{Axis, Element, Expr, Node, Op, Reduce, Rewrite};
use crate::desc::EltwiseAlgorithm;
use crate::device::Device;
use crate::kernels::map::window;
use crate::kernels::space;

/// Up to this many results, a map takes little more than its launch.
const SMALL_MAP: i64 = 1 << 20;
/// A reduction makes its terms again in each pass, and on a CPU not in vectors. Past this many,
/// costly ones then take longer than a launch of their own.
const MAX_COSTLY_TERMS: i64 = 1 << 14;

/// Its axes, outermost first, if it is a map that reads and writes along the same one.
fn map_axes(step: &Step) -> Option<Vec<Axis>> {
    let dst = &step.stores()[0].element;
    let (own, axes) = (dst.axes(), space::ordered(&dst.axes(), dst));
    let runs_along = |it: &Element| {
        it.axes() != own || axes.last().is_none_or(|&inner| space::stride(it, inner) == 1)
    };
    (step.is_plain()
        && step.reductions().is_empty()
        && step.stores().iter().all(|store| store.element.axes() == own)
        && space::elements(step.stores()).iter().all(runs_along))
    .then_some(axes)
}

/// How many values it works out: its results, or the terms of its longest reduction.
fn work_of(step: &Step) -> i64 {
    let terms = |it: &Expr| Some([it.axes(), &it.as_reduce()?.axes].concat());
    let (reductions, stores) = (step.reductions(), step.stores().iter());
    let spaces = reductions.iter().filter_map(terms).chain(stores.map(|it| it.element.axes()));
    spaces.map(|axes| Axis::volume(&axes)).max().unwrap_or(0)
}

/// Whether it has a function that takes longer than a trip through memory.
fn is_costly(step: &Step) -> bool {
    use EltwiseAlgorithm::*;
    space::nodes(step.stores()).iter().any(|node| match node.node() {
        Node::Op(Op::Eltwise(function) | Op::EltwiseBackward(function), ..) => {
            !matches!(function, Relu | Square | Abs | Linear | Clip | ClipV2 | Round)
        }
        Node::Op(Op::Pow | Op::Exp | Op::Log | Op::Random(_), ..) => true,
        _ => false,
    })
}

/// Has the first step that reads a map compute it, and store what others need of it.
pub fn join_readers(steps: &mut Steps, device: &Device) {
    let mut position = 0;
    while position < steps.list.len() {
        match with_reader(steps, position, device) {
            Some((reader, joined)) => {
                steps.list[reader] = joined;
                steps.list.remove(position);
            }
            None => position += 1,
        }
    }
}

/// Whether `map` has no reductions, and `reader` would work out each of its values about once.
fn is_read_once(map: &Step, reader: &Step) -> bool {
    map_axes(map).map(|axes| Axis::volume(&axes)).is_some_and(|volume| {
        work_of(reader) <= volume
            && (volume <= MAX_COSTLY_TERMS || reader.reductions().is_empty() || !is_costly(map))
    })
}

/// `step` as a map, if a GPU works it out for each of the reader's values in far less than a launch.
fn as_brief_map(step: &Step, reader: &Step, device: &Device) -> Option<Step> {
    let is_short = |it: &Expr| it.as_reduce().is_some_and(Reduce::is_short);
    let is_possible = device.is_gpu && step.is_plain() && reader.reductions().iter().all(is_short);
    let stores = is_possible.then(|| window::unrolled(step.stores(), None))??;
    let map = step.with(window::sharing_loads(&stores));
    let operations = space::nodes(map.stores()).len() as f64 * work_of(reader) as f64;
    let is_brief = device.arithmetic_cycles(operations) < device.architecture().launch_cycles / 4.0;
    (is_brief && map_axes(&map).is_some()).then_some(map)
}

fn with_reader(steps: &Steps, position: usize, device: &Device) -> Option<(usize, Step)> {
    let (step, list) = (&steps.list[position], &steps.list);
    let next = (position + 1..list.len()).find(|&later| list[later].is_tied_to(step))?;
    let reader = &list[next];
    let takes_maps = reader.is_plain() && !reader.has_dot();
    if !takes_maps || reader.disturbs(step) || !fit_one_kernel([step, reader]) {
        return None;
    }
    let map =
        if is_read_once(step, reader) { step.clone() } else { as_brief_map(step, reader, device)? };
    let mut needed = map.stores().to_vec();
    needed.retain(|store| steps.is_needed(store.element.slot, &list[next + 1..]));
    let mut stores = reader.stores().to_vec();
    for store in map.stores().iter().filter(|it| reader.reads.contains(&it.element.slot)) {
        stores = inlined(&stores, store, &std::mem::take(&mut needed))?;
    }
    Some((next, reader.with(stores)))
}

/// Has maps that do not depend on each other share a launch, whose last work-items make only the longest.
pub fn join_neighbours(steps: &mut Steps) {
    let volume = |step: &Step| map_axes(step).map(|axes| Axis::volume(&axes));
    let mut position = 0;
    while let Some(step) = steps.list.get(position) {
        position += 1;
        let Some(own) = volume(step) else { continue };
        let mut gathered = steps.gather(position - 1, |earlier, step| {
            volume(step).is_some_and(|it| it == own || it.max(own) <= SMALL_MAP)
                && !earlier.iter().any(|it| step.is_tied_to(it))
        });
        if gathered.together.len() == 1 {
            continue;
        }
        // The kernel takes its vectors from the first store.
        gathered.together.sort_by_key(|step| std::cmp::Reverse(volume(step)));
        let longest = &gathered.together[0];
        let result = Axis::new(volume(longest).unwrap_or(own));
        let walked = |step: &Step| {
            Rewrite::default()
                .walk(&map_axes(step).unwrap_or_default(), result)
                .stores(step.stores())
        };
        let joined = longest.with(gathered.together.iter().flat_map(walked).collect());
        steps.replace(gathered, joined);
    }
}
