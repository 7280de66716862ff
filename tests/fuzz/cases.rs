//! Runs seeded cases, each in a thread with little stack, and under caps on memory and time.
//! `ANYDNN_TEST_SEED` and `ANYDNN_TEST_SCALE` choose other cases, and more of them.
//! `ANYDNN_TEST_CASE` runs one alone, and shows what it draws.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{LazyLock, Once, mpsc};
use std::time::{Duration, Instant};
use std::{panic, thread};

use crate::draw::Draw;

const STACK_BYTES: usize = 2 << 20;
const HEAP_BYTES: isize = 256 << 20;
/// Only tells a hang: cases take milliseconds.
const PATIENCE: Duration = Duration::from_secs(60);

pub static ALONE: LazyLock<Option<u64>> = LazyLock::new(|| setting("ANYDNN_TEST_CASE"));

thread_local! {
    /// The bytes that this thread holds, and the most that it has held.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
    /// Only a case's thread has one. A panic fills it.
    static FAULT: Cell<Option<(String, String)>> = const { Cell::new(None) };
    static IS_CASE: Cell<bool> = const { Cell::new(false) };
}

struct Capped;

#[global_allocator]
static ALLOCATOR: Capped = Capped;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Capped {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (held, max) = HELD.get();
        let held = held.saturating_add_unsigned(layout.size());
        HELD.set((held, max.max(held)));
        if held > HEAP_BYTES && IS_CASE.get() {
            // A failed allocation would abort before the case is named.
            thread::sleep(Duration::MAX);
        }
        // SAFETY: the caller's contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let (held, max) = HELD.get();
        HELD.set((held - layout.size() as isize, max));
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

fn record_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| match IS_CASE.get() && ALONE.is_none() {
        true => FAULT.set(info.location().map(|place| (place.to_string(), info.to_string()))),
        false => usual(info),
    }));
}

/// Runs `case`, which says whether its input was accepted. A tenth of them must be, so that a
/// generator cannot come to test only the first check.
pub fn run(name: &str, count: u64, case: fn(&mut Draw) -> bool) {
    static HOOK: Once = Once::new();
    HOOK.call_once(record_panics);
    let first = setting("ANYDNN_TEST_SEED").unwrap_or(1) << 32;
    let count = count * setting("ANYDNN_TEST_SCALE").unwrap_or(1);
    let (mut accepted, mut slowest, mut largest) = (0, (Duration::ZERO, 0), (0, 0));
    let mut faults: BTreeMap<String, (u32, String)> = BTreeMap::new();
    for number in ALONE.map_or(first..first + count, |number| number..number + 1) {
        let (label, start) = (format!("ANYDNN_TEST_CASE={number}"), Instant::now());
        let (sender, receiver) = mpsc::channel();
        // The message of a stack overflow has the thread's name.
        let thread = thread::Builder::new().name(format!("{name}, {label}"));
        let body = move || {
            IS_CASE.set(true);
            let result = panic::catch_unwind(|| case(&mut Draw::new(number)));
            sender.send((result.map_err(|_| FAULT.take().unwrap_or_default()), HELD.get().1))
        };
        thread.stack_size(STACK_BYTES).spawn(body).unwrap();
        let Ok((result, bytes)) = receiver.recv_timeout(PATIENCE) else {
            faults.insert(label.clone(), (1, format!("{label} hangs, or takes too much memory")));
            break;
        };
        match result {
            Ok(is_accepted) => accepted += u64::from(is_accepted),
            Err((place, text)) => {
                faults.entry(place).or_insert((0, format!("{label} {text}"))).0 += 1
            }
        }
        (slowest, largest) = (slowest.max((start.elapsed(), number)), largest.max((bytes, number)));
    }
    println!(
        "{name}: {count} cases, {accepted} accepted. Case {} took {:.1?}, and case {} held {} KiB",
        slowest.1,
        slowest.0,
        largest.1,
        largest.0 >> 10
    );
    let report: String =
        faults.values().map(|(times, text)| format!("\n{times} like {text}")).collect();
    assert!(faults.is_empty(), "{report}");
    assert!(ALONE.is_some() || accepted * 10 >= count, "too few cases are accepted");
}
