//! `ANYDNN_TRACE`: compiles and kernel times, as JSON in the Trace Event Format that Perfetto opens.
//!
//! Every write ends by closing the array, so the file is whole however the process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Instant;

use super::dump::label;
use crate::log;
use crate::opencl::Event;
use crate::ops::{Problem, describe};
use crate::plan::Kernel;
use crate::runtime::host::settings::settings;
use crate::runtime::host::system;
use crate::sync::lock;

const END: &str = "\n]\n";
/// Streams are shown as threads, with ids above those that Linux gives out.
const FIRST_TRACK: u32 = 1 << 22;
/// Without a wait, ended kernels are looked for after this many launches.
const BATCH: usize = 256;

static TRACE: LazyLock<Option<Trace>> = LazyLock::new(|| {
    let path = settings().trace_file.as_deref()?;
    let complain = |error: &io::Error| log!(Warn, "{} cannot be written: {error}", path.display());
    let trace = Trace::create(path).inspect_err(complain).ok()?;
    system::at_exit(write_ended_at_exit);
    Some(trace)
});

struct Trace {
    start: Instant,
    process: u32,
    output: Mutex<Output>,
    pending: Mutex<Pending>,
}

struct Output {
    /// `None` after a write has failed.
    file: Option<File>,
    /// Where [`END`] starts.
    length: u64,
}

#[derive(Default)]
struct Pending {
    launches: Vec<Launched>,
    /// How many were still running at the last look.
    left_over: usize,
}

struct Launched {
    event: Event,
    track: Arc<Track>,
    name: &'static str,
    args: String,
    queued: Instant,
}

/// One stream's row of the trace.
pub struct Track {
    id: u32,
    /// From the device's clock to the trace's, in nanoseconds. It is fixed by the first kernel, so
    /// that later ones keep their distances.
    clock_offset: OnceLock<i64>,
}

pub(crate) fn is_on() -> bool {
    current().is_some()
}

/// A build of `kernel` on this thread, which ends now.
pub(crate) fn built(how: &str, kernel: &Kernel, start: Instant) {
    let Some(trace) = current() else { return };
    let span = [start, Instant::now()].map(|time| trace.nanoseconds(time));
    let args = format!(r#""kernel":"{}""#, label(kernel));
    trace.write(&trace.slice(system::thread_id(), "build", how, span, &args));
}

/// Writes out the kernels that have ended, without waiting for the others.
pub(crate) fn write_ended() {
    let Some(trace) = current() else { return };
    let (mut pending, mut text) = (lock(&trace.pending), String::new());
    for launch in pending.launches.extract_if(.., |launch| launch.event.has_ended()) {
        // A kernel that failed has no times.
        let Ok([queued, start, end]) = launch.event.device_times() else { continue };
        let Track { id, clock_offset } = &*launch.track;
        let offset = clock_offset.get_or_init(|| trace.nanoseconds(launch.queued) - queued as i64);
        let span = [start, end].map(|time| time as i64 + offset);
        text += &trace.slice(*id, "kernel", launch.name, span, &launch.args);
    }
    pending.left_over = pending.launches.len();
    trace.write(&text);
}

extern "C" fn write_ended_at_exit() {
    _ = std::panic::catch_unwind(write_ended);
}

/// A forked child has its parent's file and events, and leaves both alone.
fn current() -> Option<&'static Trace> {
    TRACE.as_ref().filter(|trace| trace.process == std::process::id())
}

impl Track {
    pub(crate) fn new(device: &str) -> Option<Arc<Self>> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let (trace, number) = (current()?, COUNT.fetch_add(1, Relaxed));
        let (process, id) = (trace.process, FIRST_TRACK + number);
        let device = device.replace(|c: char| c.is_control() || c == '"' || c == '\\', " ");
        let name = format!(r#""name":"thread_name","args":{{"name":"stream {number}, {device}"}}"#);
        trace.write(&format!(",\n{{\"ph\":\"M\",\"pid\":{process},\"tid\":{id},{name}}}"));
        Some(Arc::new(Self { id, clock_offset: OnceLock::new() }))
    }

    /// `event` belongs to a launch of `kernel` that has just been queued.
    pub(crate) fn launched(
        self: &Arc<Self>,
        event: Event,
        kernel: &Kernel,
        problem: &Problem,
        implementation: &str,
    ) {
        let Some(trace) = current() else { return };
        let (queued, problem) = (Instant::now(), describe(problem));
        let args = [
            ("kernel", label(kernel).as_str()),
            ("implementation", implementation),
            ("propagation", problem.prop),
            ("tensors", &problem.descs),
            ("shape", &problem.shape),
        ]
        .map(|(key, value)| format!(r#""{key}":"{value}""#))
        .join(",");
        let mut pending = lock(&trace.pending);
        pending.launches.push(Launched {
            event,
            track: self.clone(),
            name: problem.kind,
            args,
            queued,
        });
        if pending.launches.len() >= 2 * pending.left_over + BATCH {
            drop(pending);
            write_ended();
        }
    }
}

impl Trace {
    fn create(path: &Path) -> io::Result<Self> {
        let process = std::process::id();
        let open = |path| File::options().write(true).create(true).truncate(false).open(path);
        let mut file = open(path.to_owned())?;
        // Ranks of one job inherit one name.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            file = open(path.with_extension(format!("{process}.json")))?;
        }
        let maker = concat!("anyDNN ", env!("CARGO_PKG_VERSION"));
        let name = format!(r#""name":"process_name","args":{{"name":"{maker}"}}"#);
        let first = format!("[\n{{\"ph\":\"M\",\"pid\":{process},{name}}}");
        file.set_len(0)?;
        let output = Mutex::new(Output { file: Some(file), length: 0 });
        let trace = Self { start: Instant::now(), process, output, pending: Mutex::default() };
        trace.write(&first);
        Ok(trace)
    }

    fn nanoseconds(&self, time: Instant) -> i64 {
        time.saturating_duration_since(self.start).as_nanos() as i64
    }

    fn slice(&self, thread: u32, category: &str, name: &str, span: [i64; 2], args: &str) -> String {
        let [start, duration] = [span[0], span[1] - span[0]].map(|time| time.max(0) as f64 / 1e3);
        let place =
            format!(r#""pid":{},"tid":{thread},"ts":{start},"dur":{duration}"#, self.process);
        let what = format!(r#""cat":"{category}","name":"{name}","args":{{{args}}}"#);
        format!(",\n{{\"ph\":\"X\",{place},{what}}}")
    }

    fn write(&self, text: &str) {
        let Output { file: slot, length } = &mut *lock(&self.output);
        let Some(file) = slot.as_ref().filter(|_| !text.is_empty()) else { return };
        match file.write_all_at([text, END].concat().as_bytes(), *length) {
            Ok(()) => *length += text.len() as u64,
            Err(error) => {
                log!(Warn, "the trace ends here, since it cannot be written: {error}");
                // On a full disk, what was written before stays readable.
                _ = file.set_len(*length).and_then(|()| file.write_all_at(END.as_bytes(), *length));
                *slot = None;
            }
        }
    }
}
