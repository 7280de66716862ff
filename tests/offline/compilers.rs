//! Compiles kernels for GPUs that are not present. `scripts/test` provides the compilers.

use std::process::Command;
use std::{env, fs};

use dnnl::codegen::ptx;
use dnnl::plan::{Build, Kernel};

/// The path in an environment variable, or a word that the test is skipped.
fn tool(variable: &str) -> Option<String> {
    env::var(variable).inspect_err(|_| eprintln!("SKIPPED: {variable} is not set")).ok()
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}:\n{log}");
    log
}

pub struct Nvidia {
    clang: String,
    libclc: String,
    ptxas: String,
}

impl Nvidia {
    pub fn find() -> Option<Self> {
        Some(Self { clang: tool("CLANG")?, libclc: tool("LIBCLC_NVPTX")?, ptxas: tool("PTXAS")? })
    }

    /// The assembler's report of registers and spills.
    pub fn compile(&self, kernel: &Kernel, group_size: usize) -> String {
        let folder = tempfile::tempdir().unwrap();
        let [source, assembly] = ["kernel.cl", "kernel.ptx"].map(|name| folder.path().join(name));
        fs::write(&source, &kernel.source).unwrap();
        run(Command::new(&self.clang)
            .args("-cl-std=CL1.2 -pedantic-errors -O3 -S -Dasm=__asm__ -target nvptx64-unknown-nvidiacl".split(' '))
            .args(["-march=sm_86", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", &self.libclc])
            .args([&source, &"-o".into(), &assembly]));

        // As NVIDIA's own compiler would write it: for sm_90, and with the work-group's size.
        let text = fs::read_to_string(&assembly).unwrap();
        let version = text.lines().find(|line| line.starts_with(".version")).unwrap();
        let mut text = text.replace(version, ".version 8.3").replace("sm_86", "sm_90");
        if !text.contains(".reqntid") {
            let entry = text.find(".entry").unwrap();
            let body = entry + text[entry..].find('{').unwrap();
            text.insert_str(body, &format!(".reqntid {group_size}, 1, 1\n"));
        }
        if kernel.build == Build::HopperPtx {
            text = ptx::retarget(text.as_bytes()).unwrap();
        }
        fs::write(&assembly, text).unwrap();
        let binary = folder.path().join("kernel.cubin");
        run(Command::new(&self.ptxas).args(["-arch=sm_90a", "-v", "-o"]).args([&binary, &assembly]))
    }
}
