//! Gives a call room on the stack, however small the calling thread's is.
//!
//! A driver's compiler recurses on the thread that builds, and Intel's CPU runtime runs kernels on
//! the thread that waits for them.

use std::cell::Cell;
use std::ops::Range;

use corosensei::stack::DefaultStack;

/// With less left, a call moves to a stack of the library's.
use super::system;

const NEEDED_BYTES: usize = 4 << 20;
/// As a main thread has. Only the pages that are touched take memory.
const SPARE_BYTES: usize = 8 << 20;

thread_local! {
    static OWN: Range<usize> = system::stack_bounds().unwrap_or_default();
    static SPARE: Cell<Option<DefaultStack>> = const { Cell::new(None) };
}

#[inline]
pub fn with_room<T>(body: impl FnOnce() -> T) -> T {
    if has_room() {
        return body();
    }
    let (mut body, mut result) = (Some(body), None);
    on_spare_stack(&mut || result = body.take().map(|body| body()));
    result.expect("the body has run")
}

/// Of a stack that is not the thread's own, such as a fiber's, nothing is known.
#[inline]
fn has_room() -> bool {
    let marker = 0u8;
    let here = (&raw const marker).addr();
    OWN.with(|own| own.contains(&here) && here - own.start >= NEEDED_BYTES)
}

fn on_spare_stack(body: &mut dyn FnMut()) {
    // The slot is empty in a call from a callback, and gone at the thread's exit.
    let kept = SPARE.try_with(Cell::take).ok().flatten();
    let Some(mut spare) = kept.or_else(|| DefaultStack::new(SPARE_BYTES).ok()) else {
        return body();
    };
    corosensei::on_stack(&mut spare, body);
    _ = SPARE.try_with(|slot| slot.set(Some(spare)));
}
