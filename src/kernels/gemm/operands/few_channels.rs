//! Packs a convolution over a few channels, such as an image's three, so that K lies in a few
//! long rows.
//!
//! Each column of the image, its border included, is written out with its channels and its taps
//! along the other dims. A row is then a window of columns, which neighbouring results share.

use super::pack;
use crate::codegen::{Axis, Element, Index, Rewrite, gcd};
use crate::desc::DataType;
use crate::error::Result;
use crate::kernels::Planner;
use crate::kernels::gemm::Gemm;
use crate::kernels::space::{self, ceil_div};

/// Up to this many channels would leave most of a K tile empty.
const FEW_CHANNELS: i64 = 16;
const K_TILE_BITS: i64 = 128 * 8;

/// The same GEMM with both operands packed, if `a` is such an image.
pub fn packed(planner: &mut Planner, gemm: &Gemm, types: [DataType; 2]) -> Result<Option<Gemm>> {
    let (Some((image, windows)), Some(weights)) = (narrow_windows(gemm), gemm.b.as_load()) else {
        return Ok(None);
    };
    let (mut indices, across) = (image.dim_indices(), windows[windows.len() - 1]);
    let mut others = space::without(&gemm.k, &[across.tap]);
    let (mut b, mut k, mut lines) = (weights.clone(), Vec::new(), Rewrite::default());

    // A tall window would be copied many times over. So a line of the copy has one stride's taps,
    // and a result takes a row from each of a few lines.
    let down =
        windows.iter().rev().nth(1).filter(|it| it.stride > 1 && it.tap.extent > 2 * it.stride);
    if let Some(&Window { dim, tap, stride }) = down {
        let (first, last) = indices[dim].range();
        let [line, visit, phase] =
            [(last - first) / stride + 1, ceil_div(tap.extent, stride), stride].map(Axis::new);
        lines = lines.walk(&[line], (indices[dim].clone() - tap - first) / stride + visit);
        indices[dim] = line * stride + phase + first;
        b = Rewrite::default().walk(&[tap], visit * stride + phase).element(&b);
        others = [vec![phase], space::without(&others, &[tap])].concat();
        k.push(visit);
    }

    // Zeros pad the columns and the lines, until every window starts aligned.
    let granule = pack::ROW_ALIGNMENT / types[0].bits();
    let aligning = |count: i64, size: i64| {
        let multiple = granule / gcd(granule, size);
        Axis::new(ceil_div(count, multiple) * multiple)
    };
    let in_column = aligning(Axis::volume(&others), across.stride);
    let (length, tile_k) = (across.tap.extent * in_column.extent, K_TILE_BITS / types[0].bits());
    let whole_tiles = ceil_div(length, tile_k) * tile_k;
    let row = Axis::new(if down.is_some() && 4 * whole_tiles <= 5 * length {
        whole_tiles
    } else {
        length
    });
    let first = indices[across.dim].range().0;
    let place_in_line = indices[across.dim].clone() - across.tap - first + row / in_column.extent;
    let column = aligning(place_in_line.range().1 + 1, in_column.extent);

    indices[across.dim] = column + first;
    // A walk guards nothing where there are no other axes, as with one channel and one window.
    let pixel = image.tensor.at(indices).guarded(in_column, Axis::volume(&others));
    let value = Rewrite::default().walk(&others, in_column).expr(&pixel.load());
    let outer = space::without(value.axes(), &[column, in_column]);
    let copy = planner.temporary(types[0], &[&outer[..], &[column, in_column]].concat())?;
    planner.dispatch(vec![copy.store(value)])?;

    let outer = outer.iter().map(|axis| lines.index(&axis.into()));
    let a = copy.tensor.at(outer.chain([place_in_line, row % in_column.extent])).load();
    let mut along_row = Rewrite::default()
        .walk(&[across.tap], row / in_column.extent)
        .walk(&others, row % in_column.extent);
    k.push(row);
    let weight = along_row.element(&b).guarded(row % in_column.extent, Axis::volume(&others));
    let b = pack::packed(planner, &weight.load(), &k, types[1])?;
    let reads_past_window =
        row.extent > length || down.is_some_and(|it| it.tap.extent % it.stride != 0);
    let stores =
        if reads_past_window { gemm.stores_proof_against_false_nan() } else { gemm.stores.clone() };
    Ok(Some(Gemm { stores, a, b, k, ..gemm.clone() }))
}

/// A dim of the image whose index is a position times `stride`, plus `tap`.
#[derive(Clone, Copy)]
struct Window {
    dim: usize,
    tap: Axis,
    stride: i64,
}

/// The load that `a` is, with its undilated windows up to the last, if it has few channels.
fn narrow_windows(gemm: &Gemm) -> Option<(&Element, Vec<Window>)> {
    let Gemm { a, b, k, batch, .. } = gemm;
    let image = a.as_load()?;
    let indices = image.dim_indices();
    let pairs = (0..indices.len()).flat_map(|dim| k.iter().map(move |&axis| (dim, axis)));
    let (taps, channels): (Vec<_>, Vec<_>) = pairs
        .filter(|&(dim, axis)| indices[dim].mentions(axis))
        .partition(|&(dim, _)| indices[dim].terms().len() > 1);
    let window = |&(dim, tap): &(usize, Axis)| {
        let position: Index = indices[dim].clone() - tap;
        let [(_, stride)] = position.terms() else { return None };
        // Windows must overlap, or the copy would be the whole im2col matrix.
        (1..tap.extent).contains(stride).then_some(Window { dim, tap, stride: *stride })
    };
    window(taps.last()?)?;
    let is_narrow = channels.iter().map(|pair| pair.1.extent).product::<i64>() <= FEW_CHANNELS
        && taps.iter().all(|pair| pair.1.extent <= FEW_CHANNELS);
    let is_plain = image.bounds.len() == indices.len()
        && batch.is_empty()
        && k.iter().all(|axis| a.axes().contains(axis) && b.axes().contains(axis));
    (is_narrow && is_plain).then(|| (image, taps.iter().filter_map(window).collect()))
}
