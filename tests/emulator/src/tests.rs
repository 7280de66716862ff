//! Small kernels with one fault each. The seeded cases show that sound kernels give right results.

use fastrand::Rng;

use crate::machine::{GlobalMemory, Launch};
use crate::settings::Device;
use crate::{Result, ptx};

const OUT_BYTES: usize = 1000;
/// The line of PTX on which a test's body starts.
const FIRST_LINE: usize = 7;

/// Runs one work-group, and gives the words of its argument. The body finds that in `%rd0`, its
/// thread's number in `%r0`, its thread's word of the argument in `%rd1`, and `pool` in `%r1`.
fn run_on(target: &str, threads: u32, seed: u64, body: &str) -> Result<Vec<u32>> {
    let text = format!(
        ".target {target}
        .entry test(.param .u64 out) {{
        .reg .pred %p<4>; .reg .b32 %r<16>; .reg .b64 %rd<4>;
        .shared .align 16 .b8 pool[8176];
        ld.param.u64 %rd0, [out]; mov.u32 %r0, %tid.x; mov.u32 %r1, pool;
        mad.wide.u32 %rd1, %r0, 4, %rd0;
        {body} }}"
    );
    let (kernel, mut memory) = (&ptx::parse(&text)?[0], GlobalMemory::default());
    let out = memory.allocate(OUT_BYTES);
    memory.bytes(out, OUT_BYTES)?.fill(7);
    let (parameters, group_size) = (&out.to_le_bytes(), [threads, 1, 1]);
    let launch = Launch { kernel, parameters, groups: [1; 3], group_size };
    launch.run(Device::parse("hopper")?, &mut memory, &mut Rng::with_seed(seed))?;
    Ok(memory
        .bytes(out, OUT_BYTES)?
        .as_chunks()
        .0
        .iter()
        .map(|&it| u32::from_le_bytes(it))
        .collect())
}

fn run(body: &str) -> Result<Vec<u32>> {
    run_on("sm_90a", 32, 1, body)
}

/// Publishes at `%rd0` a map of 64 words at `%rd0 + 512`, with boxes of 8, after one more edit.
fn tensor_map(field: &str, operands: &str) -> String {
    let replace = |field, bits, operands| {
        format!("tensormap.replace.tile.{field}.shared::cta.b1024.b{bits} [2048], {operands};")
    };
    [
        "mad.lo.u32 %r2, %r0, 4, 2048; st.shared.u32 [%r2], 0; add.u64 %rd2, %rd0, 512;".into(),
        replace("global_address", 64, "%rd2"),
        replace("elemtype", 32, "2"),
        replace("global_dim", 32, "0, 64"),
        replace("box_dim", 32, "0, 8"),
        replace("element_stride", 32, "0, 1"),
        replace(field, 32, operands),
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned
            [%rd0], [2048], 128;
        setp.ne.u32 %p0, %r0, 0; @%p0 exit; mbarrier.init.shared.b64 [%r1], 1;"
            .into(),
    ]
    .concat()
}

fn tma_load(at: i32) -> String {
    format!(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%r1], 32;
        cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes
            [4096], [%rd0, {{{at}}}], [%r1];"
    )
}

const AWAIT: &str = "again: mbarrier.try_wait.parity.shared.b64 %p1, [%r1], 0; @!%p1 bra again;";

#[test]
fn faults_fail_the_launch_and_name_their_line() {
    for (body, sentence) in [
        ("frobnicate.b32 %r2, %r1;", "the instruction is unknown"),
        ("add.sat.s32 %r2, %r1, 1;", "its modifier .sat is unknown"),
        ("ld.global.u32 %r2, [%rd0+1000];", "4 bytes at 1000 are outside an allocation of 1000"),
        ("ld.global.u32 %r2, [%rd0+-4];", "4 bytes at -4 are outside"),
        ("st.global.v4.u32 [%rd0+992], {0, 0, 0, 0};", "16 bytes at 992 are outside"),
        ("ld.global.u32 %r2, [64];", "outside any allocation"),
        ("ld.global.u32 %r2, [%rd0+2];", "misaligned for 4 bytes"),
        ("st.shared.u32 [%r1+8176], 0;", "outside the declared local memory"),
        ("st.shared.u32 [%r1+-20], 0;", "outside the declared local memory"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r2}, [%r1+8];", "misaligned for 16 bytes"),
        ("cp.async.cg.shared.global [%r1], [%rd0+992], 16;", "16 bytes at 992 are outside"),
        ("mbarrier.arrive.shared.b64 _, [%r1];", "uninitialized or overwritten"),
        ("bar.sync 1, 64;", "deadlock"),
        ("bar.arrive 1, 96; bar.arrive 1, 96;", "arrives twice"),
        (&format!("mbarrier.init.shared.b64 [%r1], 1; {AWAIT}"), "deadlock"),
        ("setp.eq.u32 %p0, %r0, 0; @%p0 bar.warp.sync -1;", "lanes 0x1 run it"),
    ] {
        let fault = run(body).expect_err(body);
        let line = format!("PTX line {FIRST_LINE} ");
        assert!(fault.contains(sentence) && fault.contains(&line), "{body}: {fault}");
    }
}

#[test]
fn hoppers_instructions_need_its_target() {
    for (target, body, sentence) in [
        ("sm_90", "wgmma.fence.sync.aligned;", "it needs sm_90a"),
        ("sm_80", "elect.sync _|%p0, -1;", "it needs sm_90,"),
        ("sm_100", "", "does not run on sm_90"),
    ] {
        let fault = run_on(target, 32, 1, body).expect_err(body);
        assert!(fault.contains(sentence), "{target}: {fault}");
    }
}

#[test]
fn an_aligned_load_may_end_outside_its_allocation() {
    let out = run(
        "ld.global.v4.u32 {%r2, %r3, %r4, %r5}, [%rd0+992]; st.global.v2.u32 [%rd0], {%r3, %r4};",
    );
    assert_eq!(out.unwrap()[..2], [0x0707_0707, u32::MAX]);
}

#[test]
fn the_first_array_follows_the_drivers_byte() {
    let out = run("st.global.u32 [%rd0], %r1;").unwrap();
    assert_eq!(out[0] % 128, 16);
    assert!(run("st.shared.u32 [%r1+-16], 0;").unwrap_err().contains("outside the declared"));
}

#[test]
fn a_copy_lands_in_the_wait_that_covers_it() {
    let out = run("st.shared.u32 [%r1], 1;
        cp.async.cg.shared.global [%r1], [%rd0+16], 16; cp.async.commit_group;
        cp.async.wait_group 1; ld.shared.u32 %r2, [%r1];
        cp.async.wait_group 0; ld.shared.u32 %r3, [%r1];
        st.global.v2.u32 [%rd0], {%r2, %r3};");
    assert!(matches!(out.unwrap()[..2], [u32::MAX | 0x5b5b_5b5b, 0x0707_0707]));
}

#[test]
fn tma_gives_zeros_outside_its_tensor() {
    let copy = "ld.shared.u32 %r2, [4108]; ld.shared.u32 %r3, [4112];
        st.global.v2.u32 [%rd0], {%r2, %r3};";
    for (at, want) in [(-4, [0, 0x0707_0707]), (60, [0x0707_0707, 0])] {
        let out = run(&[&tensor_map("rank", "0"), &tma_load(at), AWAIT, copy].concat());
        assert_eq!(out.unwrap()[..2], want, "from {at}");
    }
}

#[test]
fn a_tensor_map_starts_inside_an_allocation() {
    let map = tensor_map("rank", "0").replace("%rd0, 512", "%rd0, -32");
    let fault = run(&[&map, &tma_load(8), AWAIT].concat()).unwrap_err();
    assert!(fault.contains("at -32 are outside"), "{fault}");
}

#[test]
fn illegal_tensor_maps_and_boxes_fail() {
    for (field, operands, at, sentence) in [
        ("box_dim", "0, 260", 0, "its box has 260"),
        ("box_dim", "0, 6", 0, "rows of 24 bytes"),
        ("swizzle_mode", "3", 0, "a swizzle of 128"),
        ("rank", "1", 0, "dim 1 is empty"),
        ("rank", "0", 1, "its box is misaligned"),
        ("global_dim", "0, 200", 120, "outside an allocation"),
    ] {
        let body = [&tensor_map(field, operands), &tma_load(at), AWAIT].concat();
        let fault = run(&body).expect_err(sentence);
        assert!(fault.contains(sentence), "{sentence}: {fault}");
    }
}

#[test]
fn wgmma_reads_and_writes_until_its_wait() {
    // All of A and B is 1.
    let multiply = |meanwhile: &str| {
        let out = run(&format!(
            "mad.lo.u32 %r2, %r0, 16, 2048; mov.b32 %r3, 0f3F800000;
            st.shared.v4.b32 [%r2], {{%r3, %r3, %r3, %r3}};
            wgmma.fence.sync.aligned;
            wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32
                {{%r4, %r5, %r6, %r7}}, {{%r3, %r3, %r3, %r3}}, 0x80080, 0, 1, 1;
            wgmma.commit_group.sync.aligned;
            {meanwhile}
            wgmma.wait_group.sync.aligned 0;
            st.global.b32 [%rd1], %r8;"
        ));
        f32::from_bits(out.unwrap()[0])
    };
    assert_eq!(multiply("mov.b32 %r8, %r4;"), 8.0);
    for too_soon in ["add.f32 %r8, %r4, %r3;", "mov.b32 %r8, %r4; st.shared.u32 [2048], 0;"] {
        let result = multiply(too_soon);
        assert!(result.is_nan() || result > 1e16, "{too_soon}: {result}");
    }
}

#[test]
fn seeds_order_warps_either_way() {
    let last = |seed| run_on("sm_90", 64, seed, "st.global.u32 [%rd0], %r0;").unwrap()[0];
    let outcomes = Vec::from_iter((0..16).map(last));
    assert!(outcomes.contains(&31) && outcomes.contains(&63), "{outcomes:?}");
    assert_eq!(outcomes, Vec::from_iter((0..16).map(last)));
}

#[test]
fn a_warp_reconverges_where_its_paths_join() {
    // The text has the first lane's detour last.
    let out = run("setp.eq.u32 %p0, %r0, 0; @%p0 bra detour;
        join: ld.shared.u32 %r2, [%r1]; st.global.u32 [%rd1], %r2; ret;
        detour: st.shared.u32 [%r1], 5; bra join;");
    assert_eq!(out.unwrap()[..32], [5; 32]);
}
