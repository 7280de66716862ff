//! Divides a transfer, since NVIDIA's driver can hang on a fill of 2 GiB or more.

use std::ops::Range;

/// A multiple of every pattern's size.
const MAX_PIECE_BYTES: usize = 1 << 30;

/// At least one, even of no bytes.
pub fn pieces(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..bytes.max(1)).step_by(MAX_PIECE_BYTES);
    starts.map(move |start| start..bytes.min(start + MAX_PIECE_BYTES))
}
