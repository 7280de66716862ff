//! Compiles kernels for GPUs that are not present. `scripts/test` provides the compilers.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use dnnl::codegen::ptx;
use dnnl::device::Device;
use dnnl::plan::{Build, Step};
use tempfile::TempDir;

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

/// A new folder, and the step's source in it.
fn written(step: &Step) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("kernel.cl");
    fs::write(&source, &step.kernel.source).unwrap();
    (folder, source)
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
    pub fn compile(&self, step: &Step, (major, minor): (u32, u32)) -> String {
        let (_folder, source) = written(step);
        let assembly = source.with_extension("ptx");
        run(Command::new(&self.clang)
            .args("-cl-std=CL1.2 -pedantic-errors -O3 -S -Dasm=__asm__ -target nvptx64-unknown-nvidiacl".split(' '))
            .arg("-ffp-contract=fast")
            // NVIDIA's compiler unrolls a loop that asks for it in full, however long.
            .args("-mllvm -pragma-unroll-threshold=1000000 -mllvm -unroll-max-count=1".split(' '))
            .args(["-march=sm_80", "-Xclang", "-mlink-builtin-bitcode", "-Xclang", &self.libclc])
            .args([&source, &"-o".into(), &assembly]));

        // As NVIDIA's own compiler would write it: for the device, and with the work-group's size.
        let target = format!("sm_{major}{minor}");
        let text = fs::read_to_string(&assembly).unwrap();
        let version = text.lines().find(|line| line.starts_with(".version")).unwrap();
        let mut text = text.replace(version, ".version 8.7").replace("sm_80", &target);
        if !text.contains(".reqntid") {
            let entry = text.find(".entry").unwrap();
            let body = entry + text[entry..].find('{').unwrap();
            text.insert_str(body, &format!(".reqntid {}, 1, 1\n", step.group_size));
        }
        if step.kernel.build == Build::HopperPtx {
            text = ptx::retarget(text.as_bytes()).unwrap();
        }
        fs::write(&assembly, text).unwrap();
        // Unlike Hopper's driver, the assembler allows over 48 KiB of local memory only with the "a".
        let arch = format!("-arch={target}{}", if major == 9 { "a" } else { "" });
        let binary = source.with_extension("cubin");
        run(Command::new(&self.ptxas).args([&arch, "-v", "-o"]).args([&binary, &assembly]))
    }
}

pub struct Intel {
    ocloc: String,
}

impl Intel {
    pub fn find() -> Option<Self> {
        Some(Self { ocloc: tool("OCLOC")? })
    }

    /// The assembly, which begins with a report of spills if there are any.
    pub fn compile(&self, step: &Step, device: &Device) -> String {
        let (folder, source) = written(step);
        let mut options = device.build_options();
        options.extend(step.kernel.build.option());
        // The driver defines these, but `ocloc` does not.
        options.push("-Dcl_intel_subgroup_matrix_multiply_accumulate");
        run(Command::new(&self.ocloc)
            .args([
                "compile",
                "-q",
                "-options",
                &options.join(" "),
                "-device",
                &device.name,
                "-file",
            ])
            .arg(source)
            .env("IGC_ShaderDumpEnable", "1")
            .env("IGC_DumpToCustomDir", folder.path())
            .current_dir(&folder));
        let mut files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
        let assembly = files.find(|path| path.extension().is_some_and(|it| it == "asm"));
        fs::read_to_string(assembly.expect("the compiler writes its assembly")).unwrap()
    }
}

pub struct Amd {
    clang: String,
    device_libraries: String,
}

impl Amd {
    pub fn find() -> Option<Self> {
        Some(Self { clang: tool("CLANG")?, device_libraries: tool("ROCM_DEVICE_LIBS")? })
    }

    /// The assembly, which ends in a report of registers and spills.
    pub fn compile(&self, step: &Step, device: &Device) -> String {
        let (_folder, source) = written(step);
        run(Command::new(&self.clang)
            .args("-cl-std=CL1.2 -O3 -S -o - -target amdgcn-amd-amdhsa".split(' '))
            .arg(format!("-mcpu={}", device.name))
            .arg(format!("--rocm-device-lib-path={}", self.device_libraries))
            .arg(source))
    }
}
