//! Divides a transfer, since NVIDIA's driver can hang on a fill of 2 GiB or more.

use std::ops::Range;

use cl_sys::cl_event;

use super::{Event, Events};
use crate::error::Result;

/// A multiple of every pattern's size.
const MAX_PIECE_BYTES: usize = 1 << 30;

/// At least one, even of no bytes.
pub fn pieces(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    let starts = (0..bytes.max(1)).step_by(MAX_PIECE_BYTES);
    starts.map(move |start| start..bytes.min(start + MAX_PIECE_BYTES))
}

/// Queues each piece after the one before it, and gives the event of the last.
pub(super) fn in_pieces(
    call: &str,
    bytes: usize,
    after: Events,
    enqueue: impl Fn(Range<usize>, (u32, *const cl_event), *mut cl_event) -> i32,
) -> Result<Event> {
    let mut last = None;
    for piece in pieces(bytes) {
        let after = after.or_later(last.as_ref()).parts();
        last = Some(Event::of(call, |done| enqueue(piece, after, done))?);
    }
    Ok(last.expect("there is a piece"))
}
