//! The geometry of a window that slides over the spatial dims, for convolution and pooling.

use super::Answer;
use crate::abi::dnnl_query_t;
use crate::desc::Dims;
use crate::error::Result;
use crate::require;

/// Past this, a stride, dilation or padding is refused, so that index arithmetic cannot overflow.
const MAX_STEP: i64 = i32::MAX as i64;

/// A value for each spatial dim, outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Window {
    pub strides: Dims,
    /// The elements skipped between taps: 0 is a dense window.
    pub dilations: Dims,
    /// Negative padding crops.
    pub padding_left: Dims,
    pub padding_right: Dims,
}

/// One spatial dim: tap `k` of output `o` reads input `o * stride + k * step - padding`.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub stride: i64,
    pub step: i64,
    pub padding: i64,
}

impl Window {
    pub fn slide(&self, dim: usize) -> Slide {
        let (stride, padding) = (self.strides[dim], self.padding_left[dim]);
        Slide { stride, step: self.dilations[dim] + 1, padding }
    }

    /// Checks that a window of extents `kernel` slides over `input` to give `output`. All three
    /// are spatial extents, and `names` are the input's and the output's.
    pub fn check(
        &self,
        input: &[i64],
        kernel: &[i64],
        output: &[i64],
        names: [&str; 2],
    ) -> Result<()> {
        for dim in 0..input.len() {
            let (stride, dilation) = (self.strides[dim], self.dilations[dim]);
            let (left, right) = (self.padding_left[dim], self.padding_right[dim]);
            for (what, value, min) in [
                ("stride", stride, 1),
                ("dilation", dilation, 0),
                ("left padding", left, -MAX_STEP),
                ("right padding", right, -MAX_STEP),
            ] {
                require!(
                    (min..=MAX_STEP).contains(&value),
                    "the {what} of spatial dim {dim} is {value}, outside {min} to {MAX_STEP}"
                )?;
            }
            let span = (i128::from(kernel[dim]) - 1) * i128::from(dilation + 1) + 1;
            let room = i128::from(input[dim]) + i128::from(left + right) - span;
            let positions = room / i128::from(stride) + 1;
            require!(
                positions == i128::from(output[dim]),
                "spatial dim {dim} of {} is {}, but {} in {}, kernel {}, stride {stride}, \
                 dilation {dilation} and padding {left}, {right} give {positions}",
                names[1],
                output[dim],
                input[dim],
                names[0],
                kernel[dim]
            )?;
        }
        Ok(())
    }

    pub fn query(&self, what: dnnl_query_t) -> Option<Answer<'_>> {
        Some(Answer::Dims(match what {
            dnnl_query_t::dnnl_query_strides => &self.strides,
            dnnl_query_t::dnnl_query_dilations => &self.dilations,
            dnnl_query_t::dnnl_query_padding_l => &self.padding_left,
            dnnl_query_t::dnnl_query_padding_r => &self.padding_right,
            _ => return None,
        }))
    }

    /// The spatial part of a verbose shape, such as `_iw6ow4kw3sw1dw0pw0`.
    pub fn describe(&self, src: &[i64], kernel: &[i64], dst: &[i64]) -> String {
        let describe_dim = |(dim, x): (usize, char)| {
            format!(
                "_i{x}{}o{x}{}k{x}{}s{x}{}d{x}{}p{x}{}",
                src[dim],
                dst[dim],
                kernel[dim],
                self.strides[dim],
                self.dilations[dim],
                self.padding_left[dim]
            )
        };
        spatial_letters(src.len()).enumerate().map(describe_dim).collect()
    }
}

/// The last `count` of `d`, `h` and `w`.
pub fn spatial_letters(count: usize) -> impl Iterator<Item = char> {
    "dhw".chars().skip(3_usize.saturating_sub(count))
}
