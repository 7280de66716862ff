//! Follows a process's objects as they load: supplies OpenMP, and says what cannot run on anyDNN.

use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::{env, fs};

use crate::object::Object;
use crate::soname::{self, OneDnn};
use crate::{library, say};

/// A shell's status for a command that cannot be run.
const CANNOT_RUN: i32 = 126;

pub struct Process {
    links_onednn: bool,
    links_other_onednn: bool,
    /// The first OpenMP runtime that any object has linked.
    openmp: Option<&'static CStr>,
    has_library: bool,
    /// The functions of oneDNN that some object exports.
    exported: BTreeSet<String>,
    /// Objects and their imports from oneDNN, until the library is there to compare them with.
    unchecked: Vec<(String, Vec<String>)>,
}

impl Process {
    pub const fn new() -> Self {
        Self {
            links_onednn: false,
            links_other_onednn: false,
            openmp: None,
            has_library: false,
            exported: BTreeSet::new(),
            unchecked: Vec::new(),
        }
    }

    pub fn admit(&mut self, object: &mut Object) {
        let exports = of_onednn(object.exports());
        let holds_onednn = exports.iter().any(|name| name == "dnnl_primitive_execute");
        let is_library = holds_onednn && identity(object.path) == identity(library());
        if holds_onednn && !is_library && !self.links_other_onednn {
            say(&format!(
                "{} holds a oneDNN of its own, which anyDNN cannot replace",
                name(object)
            ));
        }
        self.exported.extend(exports);
        self.has_library |= is_library;
        self.links_onednn |= is_library || linked(object, OneDnn::Current).is_some();
        if let Some(other) = linked(object, OneDnn::Other) {
            self.links_other_onednn = true;
            report_other_abi(object, other);
        } else {
            self.name_missing_functions(object);
        }
        self.supply_openmp(object);
    }

    /// The loader would name only the first, and a host that tries a plug-in may hide even that.
    /// It is no error here, since a function that is bound lazily may never be called.
    fn name_missing_functions(&mut self, object: &Object) {
        let imports = of_onednn(object.imports());
        if !imports.is_empty() {
            self.unchecked.push((name(object), imports));
        }
        if !self.has_library {
            return;
        }
        for (importer, mut missing) in self.unchecked.drain(..) {
            missing.retain(|name| !self.exported.contains(name));
            missing.sort();
            if !missing.is_empty() {
                say(&format!("{importer} needs what anyDNN lacks: {}", missing.join(", ")));
            }
        }
    }

    /// oneDNN links an OpenMP runtime, so its callers get away without. Two kinds of runtime in a
    /// process would each have their own threads and settings, so one that is there is taken.
    fn supply_openmp(&mut self, object: &mut Object) {
        if let Some(own) = object.needed().find(|name| soname::is_openmp(name)) {
            self.openmp.get_or_insert_with(|| Box::leak(own.into()));
            return;
        }
        let imports =
            |prefix: &[u8]| object.imports().any(|name| name.to_bytes().starts_with(prefix));
        if !self.links_onednn || !(imports(b"omp_") || imports(b"GOMP_") || imports(b"__kmpc_")) {
            return;
        }
        // Clang's and Intel's compilers call a runtime that GCC's cannot stand in for.
        let usual = if imports(b"__kmpc_") { None } else { Some(c"libgomp.so.1") };
        if let Some(Err(error)) = self.openmp.or(usual).map(|runtime| object.add_needed(runtime)) {
            say(&format!("{} could not be given an OpenMP runtime: {error}", name(object)));
        }
    }
}

/// A plug-in may be beside the point of the run, so only a program is stopped.
fn report_other_abi(object: &Object, other: &CStr) {
    let (name, other) = (name(object), other.to_string_lossy());
    say(&format!("{name} links {other}, but anyDNN has the ABI of oneDNN 3: rebuild it with that"));
    if object.path.is_empty() {
        // SAFETY: none of the program has run yet, so there is nothing to clean up.
        unsafe { libc::_exit(CANNOT_RUN) }
    }
}

fn linked<'a>(object: &'a Object, version: OneDnn) -> Option<&'a CStr> {
    object.needed().find(|name| soname::onednn(name) == Some(version))
}

/// The C API, and the private C++ functions that oneDNN exports too.
fn of_onednn<'a>(symbols: impl Iterator<Item = &'a CStr>) -> Vec<String> {
    let prefixes: [&[u8]; 2] = [b"dnnl_", b"_ZN4dnnl4impl"];
    let chosen = symbols.filter(|name| prefixes.iter().any(|&p| name.to_bytes().starts_with(p)));
    chosen.map(|name| name.to_string_lossy().into_owned()).collect()
}

fn name(object: &Object) -> String {
    if object.path.is_empty() {
        env::args_os().next().unwrap_or("the program".into()).to_string_lossy().into_owned()
    } else {
        object.path.to_string_lossy().into_owned()
    }
}

fn identity(path: &CStr) -> Option<(u64, u64)> {
    fs::metadata(OsStr::from_bytes(path.to_bytes())).ok().map(|file| (file.dev(), file.ino()))
}
