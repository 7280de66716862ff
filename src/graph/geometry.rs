//! An op's attributes in the terms that primitives use: dims in order, axes, and windows.

use super::Attribute::{self, *};
use super::Op;
use crate::desc::{Dims, to_dims};
use crate::error::Result;
use crate::ops::Window;
use crate::{invalid, require};

/// The values at the places that `order` lists.
pub fn gathered(values: &[i64], order: &[usize]) -> Dims {
    order.iter().map(|&dim| values[dim]).collect()
}

/// The order that undoes `order`.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places = Vec::from_iter(0..order.len());
    places.sort_by_key(|&place| order[place]);
    places
}

/// One of `rank` dims. A negative axis counts from the end.
pub fn dim_of(axis: i64, rank: usize) -> Result<usize> {
    let dim = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    dim.filter(|&dim| dim < rank).ok_or_else(|| invalid!("there is no axis {axis} in {rank} dims"))
}

/// Each of `axes` as a dim. None may come twice.
pub fn dims_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut dims = Vec::new();
    for &axis in axes {
        let dim = dim_of(axis, rank)?;
        require!(!dims.contains(&dim), "the axes {axes:?} name dim {dim} twice")?;
        dims.push(dim);
    }
    Ok(dims)
}

/// `extent` along `dim`, and 1 along the other dims.
pub fn along(dim: usize, extent: i64, rank: usize) -> Dims {
    (0..rank).map(|other| if other == dim { extent } else { 1 }).collect()
}

impl Op {
    pub(super) fn channel_dim(&self, rank: usize) -> usize {
        if self.text(DataFormat) == "NCX" && rank > 1 { 1 } else { rank.saturating_sub(1) }
    }

    /// The dims of its data that are the batch, the channels, and then the spatial ones.
    pub(super) fn data_order(&self, rank: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..rank);
        if rank > 1 {
            order[1..=self.channel_dim(rank)].rotate_right(1);
        }
        order
    }

    /// The dims of its weights that are the outputs, the inputs, and then the spatial ones.
    pub(super) fn weights_order(&self, rank: usize) -> Vec<usize> {
        let format = self.text(WeightsFormat);
        let mut order = Vec::from_iter(0..rank);
        if format.starts_with('X') {
            order.rotate_right(2);
        }
        if format.contains("IO") {
            order.swap(0, 1);
        }
        order
    }

    /// The dims of a StaticTranspose's src, in their new order.
    pub(super) fn transposition(&self, rank: usize) -> Result<Vec<usize>> {
        match self.ints(Order) {
            [] => Ok((0..rank).rev().collect()),
            order if order.len() == rank => dims_of(order, rank),
            order => Err(invalid!("the order {order:?} is not of {rank} dims")),
        }
    }

    /// A value for each of `count` spatial dims. An empty list means `usual`, if there is one.
    fn spatial(&self, name: Attribute, count: usize, min: i64, usual: Option<i64>) -> Result<Dims> {
        let values = match (self.ints(name), usual) {
            ([], Some(usual)) => return to_dims(&vec![usual; count]),
            (values, _) => values,
        };
        let is_in_range = values.iter().all(|value| (min..=i32::MAX.into()).contains(value));
        require!(
            values.len() == count && is_in_range,
            "{name} is {values:?}, but must be {count} numbers from {min} to {}",
            i32::MAX
        )?;
        to_dims(values)
    }

    pub(super) fn kernel(&self, count: usize) -> Result<Dims> {
        self.spatial(Kernel, count, 1, None)
    }

    /// The window of a convolution or pooling over the spatial extents `wide`.
    pub(super) fn asked_window(&self, wide: &[i64], kernel: &[i64]) -> Result<Window> {
        self.padded_window(kernel, |dim, stride| (wide[dim] - 1).rem_euclid(stride) + 1)
    }

    /// That window, with more right padding where the op rounds up, and how many places it takes.
    pub(super) fn window(&self, wide: &[i64], kernel: &[i64]) -> Result<(Window, Dims)> {
        let mut window = self.asked_window(wide, kernel)?;
        let mut narrow = Dims::new();
        for (dim, &extent) in wide.iter().enumerate() {
            let (stride, right) = (window.strides[dim], &mut window.padding_right[dim]);
            let span = (kernel[dim] - 1) * (window.dilations[dim] + 1) + 1;
            let mut room = extent.saturating_add(window.padding_left[dim] + *right - span);
            if self.text(RoundingType) == "ceil" {
                let extra = (-room).rem_euclid(stride);
                (room, *right) = (room + extra, *right + extra);
            }
            require!(room > -2 * stride, "a window of {span} cannot slide over {extent} elements")?;
            narrow.push(room / stride + 1);
        }
        Ok((window, narrow))
    }

    /// The window of a ConvTranspose from the spatial extents `narrow`, and the extents it gives.
    pub(super) fn transposed_window(
        &self,
        narrow: &[i64],
        kernel: &[i64],
    ) -> Result<(Window, Dims)> {
        let mut window = self.padded_window(kernel, |_, stride| stride)?;
        let added = self.spatial(OutputPadding, kernel.len(), 0, Some(0))?;
        let mut wide = Dims::new();
        for (dim, &extent) in narrow.iter().enumerate() {
            window.padding_right[dim] -= added[dim];
            let span = (kernel[dim] - 1) * (window.dilations[dim] + 1) + 1;
            let padding = window.padding_left[dim] + window.padding_right[dim];
            let reach =
                (extent - 1).saturating_mul(window.strides[dim]).saturating_add(span - padding);
            require!(reach >= 0, "a padding of {padding} leaves nothing of spatial dim {dim}")?;
            wide.push(reach);
        }
        Ok((window, wide))
    }

    /// `covered` is how much of the last window's span needs no automatic padding.
    fn padded_window(&self, kernel: &[i64], covered: impl Fn(usize, i64) -> i64) -> Result<Window> {
        let count = kernel.len();
        let is_in_range = kernel.iter().all(|size| (1..=i32::MAX.into()).contains(size));
        require!(is_in_range, "the kernel {kernel:?} is empty or too large")?;
        let mut window = Window {
            strides: self.spatial(Strides, count, 1, None)?,
            dilations: self
                .spatial(Dilations, count, 1, Some(1))?
                .iter()
                .map(|it| it - 1)
                .collect(),
            padding_left: self.spatial(PadsBegin, count, 0, Some(0))?,
            padding_right: self.spatial(PadsEnd, count, 0, Some(0))?,
        };
        for (dim, taps) in kernel.iter().enumerate() {
            let span = (taps - 1) * (window.dilations[dim] + 1) + 1;
            let total = (span - covered(dim, window.strides[dim])).max(0);
            (window.padding_left[dim], window.padding_right[dim]) = match self.text(AutoPad) {
                "SAME_UPPER" => (total / 2, total - total / 2),
                "SAME_LOWER" => (total - total / 2, total / 2),
                "VALID" => (0, 0),
                _ => continue,
            };
        }
        Ok(window)
    }
}
