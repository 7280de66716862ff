//! Puts the value that an earlier store writes in the place of the loads that would read it back.

use crate::codegen::{Atom, Axis, Bound, Element, Expr, Index, Rewrite, Store};
use crate::kernels::space;

/// A Gather among more places than this is not worth computing each of them.
const MAX_CHOICES: i64 = 2;
/// A value that is read in two places is made twice, so a chain of such steps would double with each.
const MAX_REPEATED_NODES: usize = 64;

/// Its axes, outermost first, if they go once through a stretch of memory without gaps.
fn dense_axes(element: &Element) -> Option<Vec<Axis>> {
    let axes = space::ordered(&element.axes(), element);
    let is_next = |at: usize| element.offset.step(axes[at]) == Some(Axis::volume(&axes[at + 1..]));
    let is_dense = element.checks().next().is_none() && (0..axes.len()).all(is_next);
    (is_dense && !element.is_gathered()).then_some(axes)
}

/// The nodes of `stores` that load from the slot of `written`.
fn readers(stores: &[Store], written: &Element) -> Vec<(Expr, Element)> {
    let reader = |node: Expr| Some((node.clone(), node.as_load()?.clone()));
    let loads = space::nodes(stores).into_iter().filter_map(reader);
    loads.filter(|(_, load)| load.slot == written.slot).collect()
}

/// `stores`, with the value of `earlier` for each load from its slot. They also make `along`, which
/// have the axes of `earlier`. None where a load is not simply of what it wrote, or too much would be
/// made again.
pub fn inlined(stores: &[Store], earlier: &Store, along: &[Store]) -> Option<Vec<Store>> {
    let written = &earlier.element;
    if readers(stores, written).is_empty() {
        return along.is_empty().then(|| stores.to_vec());
    }
    let axes = dense_axes(written)?;
    let stores = Vec::from_iter(stores.iter().map(|store| as_conversion(store, written)));
    let stores = split_like(stores, written, &axes);
    let (mut replacing, mut made) = (Rewrite::default(), along.is_empty().then(Vec::new));
    let mut known: Vec<(Element, Expr)> = Vec::new();
    for (node, load) in readers(&stores, written) {
        let position = load.offset.clone() - written.offset.constant();
        let is_plain = load.data_type == written.data_type
            && load.checks().next().is_none()
            && !load.is_gathered()
            && Bound::new(&position, Axis::volume(&axes)).always_holds();
        if !is_plain {
            return None;
        }
        if !known.iter().any(|it| it.0 == load) {
            let mut rewrite = Rewrite::default().walk(&axes, position);
            let is_whole = dense_axes(&load).map(|it| Axis::volume(&it))
                == Some(Axis::volume(&axes))
                && stores.iter().any(|store| store.element.axes() == load.axes());
            made = made.or_else(|| is_whole.then(|| rewrite.stores(along)));
            known.push((load.clone(), rewrite.expr(&earlier.value).rounded_to(load.data_type)));
        }
        replacing = replacing.replace(&node, known.iter().find(|it| it.0 == load)?.1.clone());
    }
    let joined = [replacing.stores(&stores), made?].concat();
    let apart = space::nodes(&[&stores, along, std::slice::from_ref(earlier)].concat()).len();
    (space::nodes(&joined).len() <= apart + MAX_REPEATED_NODES).then_some(joined)
}

/// A store that moves the bits of `written` as integers, as one of its own type again.
fn as_conversion(store: &Store, written: &Element) -> Store {
    let data_type = written.data_type;
    match store.value.as_load() {
        Some(from) if from.slot == written.slot && store.element.tensor.data_type == data_type => {
            let [from, to] = [from, &store.element].map(|it| Element { data_type, ..it.clone() });
            to.store(from.load())
        }
        _ => store.clone(),
    }
}

/// Splits each axis that runs through several `axes` of `written`, so that no index needs a division.
fn split_like(mut stores: Vec<Store>, written: &Element, axes: &[Axis]) -> Vec<Store> {
    let cut = |(atom, factor): &(Atom, i64)| {
        let (&Atom::Axis(own), 1..) = (atom, factor) else { return None };
        let strides = axes.iter().map(|&axis| written.offset.factor(axis));
        let mut sizes = strides.filter(|stride| stride % factor == 0).map(|stride| stride / factor);
        sizes
            .find(|&size| 1 < size && size < own.extent && own.extent % size == 0)
            .map(|it| (own, it))
    };
    loop {
        let loads = readers(&stores, written);
        let Some((axis, size)) = loads.iter().flat_map(|it| it.1.offset.terms()).find_map(cut)
        else {
            return stores;
        };
        let [outer, inner] = [axis.extent / size, size].map(Axis::new);
        stores = Rewrite::default().walk(&[axis], outer * size + inner).stores(&stores);
    }
}

/// `stores`, with a choice among plain loads for each that gathers from a short dim of `written`.
pub fn with_choices(stores: &[Store], written: &Element) -> Vec<Store> {
    let mut rewrite = Rewrite::default();
    let typed = Vec::from_iter(stores.iter().map(|store| as_conversion(store, written)));
    for (node, load) in readers(&typed, written) {
        let short = load.bounds.iter().find_map(|bound| match bound.index.terms() {
            [(Atom::Gather(index), 1)] if bound.index.constant() == 0 => {
                (bound.extent <= MAX_CHOICES).then_some((index, bound.extent))
            }
            _ => None,
        });
        let Some((index, count)) = short else { continue };
        let gathered = Atom::Gather(index.clone());
        let choice = |others: Expr, number: i64| {
            let fixed =
                |it: &Index| it.substitute(&mut |atom| (*atom == gathered).then(|| number.into()));
            let bounds = load.bounds.iter().map(|it| Bound::new(fixed(&it.index), it.extent));
            let place =
                Element { offset: fixed(&load.offset), bounds: bounds.collect(), ..load.clone() };
            index.equals(number).choose(place.load(), others)
        };
        rewrite = rewrite.replace(&node, (0..count).fold(0.into(), choice));
    }
    rewrite.stores(&typed)
}
