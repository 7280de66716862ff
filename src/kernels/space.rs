//! Finds a good order in which to walk the axes of some stores.

use std::cmp::Reverse;

use crate::codegen::{Atom, Axis, Element, Expr, Rewrite, Store};
use crate::desc::DataType;
use crate::device::Target;

/// The nodes of the values in `stores`, without those that only give their places.
pub fn value_nodes(stores: &[Store]) -> Vec<Expr> {
    Expr::nodes(stores.iter().map(|store| &store.value))
}

/// With those too.
pub fn nodes(stores: &[Store]) -> Vec<Expr> {
    let places: Vec<Expr> =
        stores.iter().flat_map(|s| s.element.load().node().children()).collect();
    Expr::nodes(stores.iter().map(|store| &store.value).chain(&places))
}

/// Each reduction in `stores`, after those that it uses.
pub fn reductions(stores: &[Store]) -> Vec<Expr> {
    nodes(stores).into_iter().filter(|node| node.as_reduce().is_some()).collect()
}

pub fn loads(nodes: &[Expr]) -> Vec<Element> {
    let mut loads: Vec<Element> = Vec::new();
    for element in nodes.iter().filter_map(Expr::as_load) {
        if !loads.contains(element) {
            loads.push(element.clone());
        }
    }
    loads
}

/// What `stores` write, then what they read.
pub fn elements(stores: &[Store]) -> Vec<Element> {
    stores.iter().map(|store| store.element.clone()).chain(loads(&nodes(stores))).collect()
}

/// The type of a kernel's reals.
pub fn real_type(stores: &[Store]) -> DataType {
    let is_double = elements(stores).iter().any(|element| element.data_type == DataType::F64);
    if is_double { DataType::F64 } else { DataType::F32 }
}

/// The first of those that cover the most points, and so the most memory.
pub fn largest(elements: &[Element]) -> Option<&Element> {
    elements.iter().min_by_key(|element| Reverse(Axis::volume(&element.axes())))
}

pub fn within(some: &[Axis], all: &[Axis]) -> bool {
    some.iter().all(|axis| all.contains(axis))
}

pub fn without(all: &[Axis], some: &[Axis]) -> Vec<Axis> {
    all.iter().copied().filter(|axis| !some.contains(axis)).collect()
}

/// `stores`, gathered by their axes, with the fewest axes first.
pub fn grouped(stores: Vec<Store>) -> Vec<Vec<Store>> {
    let mut groups: Vec<Vec<Store>> = Vec::new();
    for store in stores {
        match groups.iter_mut().find(|group| group[0].element.axes() == store.element.axes()) {
            Some(group) => group.push(store),
            None => groups.push(vec![store]),
        }
    }
    groups.sort_by_key(|group| group[0].element.axes().len());
    groups
}

/// How far `element` moves along `axis`. An axis that it ignores counts as the farthest.
pub fn stride(element: &Element, axis: Axis) -> u64 {
    match element.offset.factor(axis) {
        0 => u64::MAX,
        factor => factor.unsigned_abs(),
    }
}

/// `axes` in the order of `element`'s memory, outermost first.
pub fn ordered(axes: &[Axis], element: &Element) -> Vec<Axis> {
    let mut axes = axes.to_vec();
    axes.sort_by_key(|&axis| Reverse(stride(element, axis)));
    axes
}

/// Splits axes where the layouts' blocks divide them, so that offsets need no division.
pub fn split_at_blocks(stores: &[Store]) -> Vec<Store> {
    let mut stores = stores.to_vec();
    let is_counted =
        |reduce: &Expr| reduce.as_reduce().is_some_and(|reduce| reduce.count.is_some());
    if reductions(&stores).iter().any(is_counted) {
        return stores;
    }
    while let Some((axis, size)) = elements(&stores).iter().find_map(block) {
        let [outer, inner] = [ceil_div(axis.extent, size), size].map(Axis::new);
        stores = Rewrite::default().walk(&[axis], outer * size + inner).stores(&stores);
    }
    stores
}

fn block(element: &Element) -> Option<(Axis, i64)> {
    element.offset.terms().iter().find_map(|(atom, _)| match atom {
        Atom::Quotient(dividend, size) => match dividend.terms() {
            [(Atom::Axis(axis), 1)] if dividend.constant() == 0 => Some((*axis, *size)),
            _ => None,
        },
        _ => None,
    })
}

/// The widest vector worth having: 16 bytes of the narrowest of the largest tensors, and at most
/// 32 of the widest.
pub fn max_width(elements: &[Element]) -> i64 {
    let volume = |element: &Element| Axis::volume(&element.axes());
    let max = elements.iter().map(volume).max().unwrap_or(1);
    let bits = || elements.iter().filter(|e| volume(e) == max).map(|e| e.data_type.bits());
    (128 / bits().min().unwrap_or(32)).min(256 / bits().max().unwrap_or(32)).min(16)
}

/// Some axes, walked as vectors of neighbours.
#[derive(Clone, Copy)]
pub struct Vectors {
    /// Counts the vectors.
    pub index: Axis,
    /// Counts the elements of one.
    pub within: Axis,
}

impl Vectors {
    /// As many as cover `axes`, rounded up to a multiple of `multiple`.
    pub fn new(axes: &[Axis], width: i64, multiple: i64) -> Self {
        let count = ceil_div(Axis::volume(axes), width * multiple) * multiple;
        // Open axes are walked far past their end, so that every guard and quotient is written out.
        let index = if Axis::any_open(axes) { Axis::open(2 * count + 1) } else { Axis::new(count) };
        Self { index, within: Axis::new(width) }
    }

    pub fn count(self) -> i64 {
        if self.index.is_open { self.index.extent / 2 } else { self.index.extent }
    }

    pub fn walk(self, rewrite: Rewrite, axes: &[Axis]) -> Rewrite {
        rewrite.walk(axes, self.index * self.within.extent + self.within)
    }
}

/// The widest vector along `axes`, up to `max`, in which `element` can be moved as whole words.
pub fn vector_width(element: &Element, axes: &[Axis], max: i64, target: Target) -> i64 {
    let moves_as_words = |&width: &i64| {
        let vectors = Vectors::new(axes, width, 1);
        let walked = vectors.walk(Rewrite::default(), axes).element(element);
        walked.vector_words(vectors.within, target).is_some()
    };
    [16, 8, 4, 2].into_iter().filter(|&width| width <= max).find(moves_as_words).unwrap_or(1)
}

/// The vector of `element` that fills 16 bytes, or the widest that a kernel makes.
pub fn full_width(element: &Element) -> i64 {
    (128 / element.data_type.bits()).min(16)
}

/// As [`vector_width`], but along open axes there is nothing between the widest and one element.
pub fn shared_width(element: &Element, axes: &[Axis], max: i64, target: Target) -> i64 {
    let width = vector_width(element, axes, max, target);
    if width < max && Axis::any_open(axes) { 1 } else { width }
}

/// As [`shared_width`], for an element that is stored.
pub fn store_width(element: &Element, axes: &[Axis], max: i64, target: Target) -> i64 {
    match shared_width(element, axes, max, target) {
        1 => width_without_words(element, max),
        width => width,
    }
}

/// The vector in which to store what cannot be moved as words. 4-bit elements still gain by a wide
/// one, since only its ends can share their bytes with other work-items.
pub fn width_without_words(element: &Element, max: i64) -> i64 {
    if element.data_type.bits() == 4 { max } else { 1 }
}

pub fn ceil_div(count: i64, size: i64) -> i64 {
    count / size + i64::from(count % size > 0)
}

pub fn next_power_of_two(count: i64) -> i64 {
    (count.max(1) as u64).next_power_of_two() as i64
}
