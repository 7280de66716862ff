//! Writes kernels' sources out, for people to read.

use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::plan::Kernel;
use crate::runtime::host::settings::{settings, switch};

/// oneDNN's switch, which names no directory.
static JIT_DUMP: LazyLock<AtomicBool> = LazyLock::new(|| switch("JIT_DUMP").into());

pub fn set_enabled(is_enabled: bool) {
    JIT_DUMP.store(is_enabled, Relaxed);
}

/// Tells a kernel from the others, in file names and in the log.
pub(crate) fn label(kernel: &Kernel) -> String {
    format!("{}-{}", kernel.entry, &blake3::Hash::from(kernel.id).to_hex()[..16])
}

pub(crate) fn write(kernel: &Kernel) {
    let here = JIT_DUMP.load(Relaxed).then_some(Path::new("."));
    let Some(directory) = settings().dump_dir.as_deref().or(here) else { return };
    let path = directory.join(format!("{}.cl", label(kernel)));
    let write = |()| std::fs::write(&path, &kernel.source);
    if let Err(error) = std::fs::create_dir_all(directory).and_then(write) {
        crate::log!(Warn, "{} cannot be written: {error}", path.display());
    }
}
