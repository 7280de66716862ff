//! Compiles kernels for GPUs that are not present. `scripts/test` provides the compilers.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use dnnl::codegen::ptx;
use dnnl::device::{Device, Maker};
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

    pub fn ptx(&self, step: &Step, (major, minor): (u32, u32)) -> String {
        let (_folder, source) = written(step);
        let assembly = source.with_extension("ptx");
        // A second round changes next to nothing. Later versions have only one, and no such option.
        let one_round =
            self.clang.ends_with("-15").then_some(["-mllvm", "-instcombine-max-iterations=1"]);
        run(Command::new(&self.clang)
            .args("-cl-std=CL1.2 -pedantic-errors -O3 -S -Dasm=__asm__ -target nvptx64-unknown-nvidiacl".split(' '))
            .arg("-ffp-contract=fast")
            // NVIDIA's compiler unrolls a loop that asks for it in full, however long.
            .args("-mllvm -pragma-unroll-threshold=1000000 -mllvm -unroll-max-count=1".split(' '))
            // Inlines first and optimizes once, in half the time.
            .args(["-mllvm", "-enable-module-inliner"])
            .args(one_round.into_iter().flatten())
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
        text
    }

    /// The assembler's report of registers and spills.
    pub fn compile(&self, step: &Step, (major, minor): (u32, u32)) -> String {
        let folder = tempfile::tempdir().unwrap();
        let assembly = folder.path().join("kernel.ptx");
        fs::write(&assembly, self.ptx(step, (major, minor))).unwrap();
        // Unlike Hopper's driver, the assembler allows over 48 KiB of local memory only with the "a".
        let arch = format!("-arch=sm_{major}{minor}{}", if major == 9 { "a" } else { "" });
        let binary = assembly.with_extension("cubin");
        run(Command::new(&self.ptxas).args([&arch, "-v", "-o"]).args([&binary, &assembly]))
    }
}

/// A kernel, as Intel's or AMD's compiler made it.
pub struct Assembly {
    pub text: String,
    /// Of registers and private arrays that it keeps in memory.
    pub spilled_bytes: u64,
}

/// The number that follows `label`.
fn figure(text: &str, label: &str) -> Option<u64> {
    text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
}

/// With the compiler of the device's maker. `None` after a word that the test is skipped.
pub fn compile(step: &Step, device: &Device) -> Option<Assembly> {
    match device.maker {
        Maker::Intel { .. } => Some(Intel::find(step, device)?.compile(step, device)),
        Maker::Amd { .. } => Some(Amd::find()?.compile(step, device)),
        _ => panic!("{} is neither Intel's nor AMD's", device.name),
    }
}

struct Intel {
    ocloc: String,
}

impl Intel {
    fn find(step: &Step, device: &Device) -> Option<Self> {
        let ocloc = tool("OCLOC")?;
        let knows = || Command::new(&ocloc).args(["ids", "bmg"]).output().unwrap().status.success();
        if (device.name == "bmg" || step.kernel.source.contains("_2d_block_")) && !knows() {
            eprintln!("SKIPPED: {ocloc} is older than Battlemage and 2D block IO");
            return None;
        }
        Some(Self { ocloc })
    }

    fn compile(&self, step: &Step, device: &Device) -> Assembly {
        let (folder, source) = written(step);
        let mut options = device.build_options();
        options.extend(step.kernel.build.option());
        // The driver defines this, but an old `ocloc` does not.
        options.push("-Dcl_intel_subgroup_matrix_multiply_accumulate");
        run(Command::new(&self.ocloc)
            .args(["compile", "-q", "-device", &device.name, "-options", &options.join(" ")])
            .arg("-file")
            .arg(source)
            .env("IGC_ShaderDumpEnable", "1")
            .env("IGC_DumpToCustomDir", folder.path())
            .current_dir(&folder));
        // It tries again after a spill, and writes out each attempt.
        let mut files: Vec<_> = fs::read_dir(&folder).unwrap().map(Result::unwrap).collect();
        files.sort_by_key(|file| file.metadata().unwrap().modified().unwrap());
        let last = |ending: &str| {
            let named =
                files.iter().filter(|it| it.file_name().to_string_lossy().ends_with(ending));
            let mut texts = named.rev().map(|file| fs::read_to_string(file.path()).unwrap());
            texts.find(|text| text.contains(step.kernel.entry))
        };
        let text = last(".asm").expect("the compiler writes its assembly");
        // What the driver is told, which an old `ocloc` does not write out.
        let sizes = match last(".zeinfo") {
            Some(info) => ["spill_size:", "private_size:"].map(|label| figure(&info, label)),
            None => [".spill size", ".private memory size"].map(|label| figure(&text, label)),
        };
        Assembly { text, spilled_bytes: sizes.into_iter().flatten().sum() }
    }
}

struct Amd {
    clang: String,
    device_libraries: String,
}

impl Amd {
    fn find() -> Option<Self> {
        Some(Self { clang: tool("AMD_CLANG")?, device_libraries: tool("ROCM_DEVICE_LIBS")? })
    }

    fn compile(&self, step: &Step, device: &Device) -> Assembly {
        let (_folder, source) = written(step);
        let text = run(Command::new(&self.clang)
            .args("-O3 -S -o - -target amdgcn-amd-amdhsa".split(' '))
            .args(device.build_options())
            .arg(format!("-mcpu={}", device.name))
            .arg(format!("--rocm-device-lib-path={}", self.device_libraries))
            .arg(source));
        let spilled_bytes =
            figure(&text, "; ScratchSize:").expect("the compiler reports its scratch");
        Assembly { text, spilled_bytes }
    }
}
