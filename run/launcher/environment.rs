//! The variables that bring the auditor and the library into a process.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{self, Path, PathBuf};

const AUDITOR: &str = "libanydnn_run.so";
/// glibc silently skips a longer entry of LD_AUDIT.
const MAX_AUDITOR_PATH: usize = 254;
/// With an auditor, glibc sizes static TLS before it has seen the program's libraries, and jemalloc's
/// 3 KiB would not fit. It comes out of each thread's stack, and the smallest has 16 KiB.
const STATIC_TLS: (&str, usize) = ("glibc.rtld.optional_static_tls", 6 << 10);

/// This process's variables, with ours.
pub fn for_command() -> Result<Vec<(OsString, OsString)>, String> {
    let program = env::current_exe().map_err(|error| format!("cannot find itself: {error}"))?;
    let ours = [
        ("LD_AUDIT".into(), auditors(program.with_file_name(AUDITOR))?),
        ("GLIBC_TUNABLES".into(), tunables()),
        ("ANYDNN_LIBRARY".into(), library(&program)?.into()),
    ];
    let mut variables: Vec<_> = env::vars_os().collect();
    variables.retain(|(name, _)| ours.iter().all(|(ours, _)| ours != name));
    variables.extend(ours);
    Ok(variables)
}

/// The user's own, and then ours in place of one from an outer `anydnn run`.
fn auditors(ours: PathBuf) -> Result<OsString, String> {
    check_library(&ours).map_err(|why| format!("{}: {why}", ours.display()))?;
    let unfit = |why| format!("LD_AUDIT cannot hold {}, {why}: move anyDNN", ours.display());
    if ours.as_os_str().len() > MAX_AUDITOR_PATH {
        return Err(unfit("which is too long"));
    }
    let inherited = env::var_os("LD_AUDIT").unwrap_or_default();
    let others = env::split_paths(&inherited)
        .filter(|path| !path.as_os_str().is_empty() && !path.ends_with(AUDITOR));
    env::join_paths(others.chain([ours.clone()])).map_err(|_| unfit("which has a colon"))
}

fn tunables() -> OsString {
    let (name, bytes) = STATIC_TLS;
    let mut tunables = env::var_os("GLIBC_TUNABLES").unwrap_or_default();
    if !tunables.to_string_lossy().contains(name) {
        let separator = if tunables.is_empty() { "" } else { ":" };
        tunables.push(format!("{separator}{name}={bytes}"));
    }
    tunables
}

/// Absolute, since the command may change its folder.
fn library(program: &Path) -> Result<PathBuf, String> {
    let (path, source) = match env::var_os("ANYDNN_LIBRARY").filter(|path| !path.is_empty()) {
        Some(chosen) => (PathBuf::from(chosen), "ANYDNN_LIBRARY is"),
        None => (program.with_file_name("libdnnl.so.3"), "the library should be"),
    };
    check_library(&path)
        .and_then(|()| path::absolute(&path).map_err(|error| error.to_string()))
        .map_err(|why| format!("{source} {}: {why}", path.display()))
}

/// The loader's own complaint would come later, under another name, or not at all.
fn check_library(path: &Path) -> Result<(), String> {
    let mut magic = Vec::new();
    File::open(path)
        .and_then(|file| file.take(4).read_to_end(&mut magic))
        .map_err(|error| error.to_string())?;
    if magic == b"\x7fELF" { Ok(()) } else { Err("not a shared library".into()) }
}
