//! Runs the system's C and C++ compilers over a set of headers.

use std::{
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

/// Ahead of upstream's headers, it turns on what that build leaves out and ours has.
pub const WITH_GROUPED_MEMORY: &str = "#include <oneapi/dnnl/dnnl_config.h>\n\
                                       #undef DNNL_EXPERIMENTAL_GROUPED_MEMORY\n\
                                       #define DNNL_EXPERIMENTAL_GROUPED_MEMORY 1\n";

pub fn our_headers() -> PathBuf {
    Path::new(crate::ROOT).join("include")
}

pub struct Compiler<'a> {
    program: OsString,
    language: [&'static str; 2],
    headers: &'a Path,
}

impl<'a> Compiler<'a> {
    pub fn c99(headers: &'a Path) -> Self {
        Self { program: "cc".into(), language: ["-xc", "-std=c99"], headers }
    }

    pub fn cxx11(headers: &'a Path) -> Self {
        Self { program: "c++".into(), language: ["-xc++", "-std=c++11"], headers }
    }

    /// C++11, by the clang that `CLANG` names.
    pub fn clang(headers: &'a Path) -> Self {
        Self { program: env::var_os("CLANG").unwrap_or("clang".into()), ..Self::cxx11(headers) }
    }

    /// Returns what the compiler prints. A warning is a failure.
    pub fn compile(&self, source: &str, options: &[&str]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, source).unwrap();
        run(Command::new(&self.program)
            .args(self.language)
            .args(["-Wall", "-Wextra", "-pedantic", "-Werror"])
            .args(["-DCL_TARGET_OPENCL_VERSION=120", "-DDNNL_EXPERIMENTAL_PROFILING"])
            .arg("-I")
            .args([self.headers, file.path()])
            .args(options))
    }
}

/// Returns the standard output of a command that must succeed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
