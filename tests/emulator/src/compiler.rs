//! Compiles OpenCL C to PTX with clang, in place of NVIDIA's compiler.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, thread};

use crate::settings::{Device, Maker};
use crate::{Result, ensure, stand_in};

const FLAGS: &str = "-x cl -cl-std=CL1.2 -w -O3 -ffp-contract=fast -Dasm=__asm__ -S -o - \
    -target nvptx64-unknown-nvidiacl -march=sm_80 -Xclang -cl-ext=+cl_khr_fp16";
const LLVM_FLAGS: [&str; 4] = [
    // The interpreter has no calls.
    "-inline-threshold=1000000",
    // Inlines first and optimizes once, and not again at each depth of calls, in half the time.
    "-enable-module-inliner",
    // A loop that is unrolled in part is never unrolled in full, and keeps accumulators in memory.
    "-unroll-max-count=1",
    // As NVIDIA's compiler does, however long an epilogue is.
    "-pragma-unroll-threshold=1000000",
];

pub fn compile(source: &str, device: Device) -> Result<String> {
    let source = &stand_in::supplied(source, device.maker)?;
    let tool = |name| env::var(name).map_err(|_| format!("{name} is not set: see docs/testing.md"));
    let clang = tool("CLANG")?;
    let failure = |error| format!("{clang}: {error}");
    // A second round changes next to nothing. Later versions have only one, and no such option.
    let one_round = clang.ends_with("-15").then_some("-instcombine-max-iterations=1");
    let mut child = Command::new(&clang)
        .args(FLAGS.split(' '))
        .args(LLVM_FLAGS.into_iter().chain(one_round).flat_map(|flag| ["-mllvm", flag]))
        .args(["-Xclang", "-mlink-builtin-bitcode", "-Xclang", &tool("LIBCLC_NVPTX")?, "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(failure)?;
    let mut input = child.stdin.take().expect("it is piped");
    let output = thread::scope(|scope| {
        scope.spawn(move || input.write_all(source.as_bytes()));
        child.wait_with_output().map_err(failure)
    })?;
    ensure!(output.status.success(), "{clang}: {}", String::from_utf8_lossy(&output.stderr));

    // clang 15 knows no target after sm_86, but passes inline PTX through unread.
    let target = format!(".target sm_{}", device.sm);
    let mut ptx = String::from_utf8_lossy(&output.stdout).replace(".target sm_80", &target);
    if let Some((size, entry)) = required_group_size(source).zip(ptx.find(".entry"))
        && !ptx.contains(".reqntid")
        && let Some(body) = ptx[entry..].find('{')
    {
        ptx.insert_str(entry + body, &format!(".reqntid {size}, 1, 1\n"));
    }
    if device.maker != Maker::Nvidia {
        // So scripts/gpu/registers.py does not hold it to what NVIDIA's assembler needs.
        ptx.insert_str(0, "// A stand-in\n");
    }
    Ok(ptx)
}

/// NVIDIA's compiler writes `reqd_work_group_size` into the PTX, and clang drops it. The attribute
/// holds a number, or a macro for one.
fn required_group_size(source: &str) -> Option<u32> {
    let size = source.split_once("reqd_work_group_size(")?.1.split_once(',')?.0.trim();
    let definition = source.split_once(&format!("#define {size} "));
    definition.map_or(Some(size), |it| it.1.lines().next())?.trim().parse().ok()
}
