//! Replaces this process with the command.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, ptr};

use crate::Failure;

/// The format of the first line of oneDNN's verbose output.
const ONEDNN_MARK: &[u8] = b"info,oneDNN v%d.%d.%d";
const CHUNK_BYTES: u64 = 1 << 20;

/// Returns only if it fails.
pub fn exec(words: &[OsString], variables: &[(OsString, OsString)]) -> Failure {
    let name = words[0].display();
    // A file that cannot be read may still be run.
    if find(&words[0]).is_some_and(|path| File::open(path).and_then(holds_onednn).unwrap_or(false))
    {
        return Failure::CannotRun(format!(
            "{name} has oneDNN linked in statically, so anyDNN cannot stand in: link it with anyDNN"
        ));
    }
    let c_string = |bytes: &[u8]| CString::new(bytes).expect("it came from a C string");
    let arguments: Vec<_> = words.iter().map(|word| c_string(word.as_bytes())).collect();
    let variables: Vec<_> = variables
        .iter()
        .map(|(name, value)| c_string(&[name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect();
    let (argv, envp) = (pointers(&arguments), pointers(&variables));
    // SAFETY: both are lists of C strings that end in null. `Command::exec` would reset SIGPIPE.
    unsafe { libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr()) };
    let error = io::Error::last_os_error();
    match error.kind() {
        io::ErrorKind::NotFound if find(&words[0]).is_none() => {
            Failure::NotFound(format!("{name}: no such command"))
        }
        io::ErrorKind::NotFound => Failure::NotFound(format!("{name}: its interpreter is missing")),
        _ => Failure::CannotRun(format!("{name}: {error}")),
    }
}

fn pointers(strings: &[CString]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}

/// The file that `execvpe` will take.
fn find(name: &OsStr) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if name.as_bytes().contains(&b'/') {
        return Some(name.into()).filter(is_program);
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_program)
}

/// Such a program exports nothing of oneDNN, so the auditor could not tell. One that also names the
/// shared library may well load it.
fn holds_onednn(file: File) -> io::Result<bool> {
    let (mut has_mark, mut window) = (false, Vec::new());
    while (&file).take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
        if contains(&window, b"libdnnl.so") {
            return Ok(false);
        }
        has_mark |= contains(&window, ONEDNN_MARK);
        window.drain(..window.len().saturating_sub(ONEDNN_MARK.len()));
    }
    Ok(has_mark)
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    // SAFETY: each pointer comes with its slice's length. The standard library has no fast search
    // of bytes, and a program may have a gigabyte.
    let found = unsafe {
        libc::memmem(bytes.as_ptr().cast(), bytes.len(), part.as_ptr().cast(), part.len())
    };
    !found.is_null()
}
