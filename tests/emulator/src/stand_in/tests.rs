//! What the stand-in for Intel's block reads refuses. The seeded cases show that it reads rightly.

use std::env;

use fastrand::Rng;

use crate::compiler::compile;
use crate::machine::{GlobalMemory, Launch};
use crate::settings::Device;
use crate::{Result, ptx};

/// `with` has the region's offset, width, height and pitch, the block's column, and how far that
/// moves from lane to lane.
const READER: &str = "
    __attribute__((intel_reqd_sub_group_size(16))) kernel void reader(global int *with) {
        ushort rows[8];
        const int2 at = (int2)(with[4] + with[5] * (int)get_local_id(0), 0);
        intel_sub_group_2d_block_read_16b_8r16x1c((global char *)with + with[0], with[1], with[2], with[3], at, rows);
        vstore8(vload8(0, rows), get_local_id(0), (global ushort *)with + 128);
    }";
const BYTES: usize = 2048;

/// The eight rows that each work-item got, from memory that is all ones.
fn read(ptx: &str, work_items: u32, with: [i32; 6]) -> Result<Vec<bool>> {
    let (kernel, mut memory) =
        (&ptx::parse(&ptx::without_comments(ptx))?[0], GlobalMemory::default());
    let data = memory.allocate(BYTES);
    memory.bytes(data, BYTES)?.fill(1);
    memory.bytes(data, 24)?.copy_from_slice(with.map(i32::to_le_bytes).as_flattened());
    let (parameters, group_size) = (&data.to_le_bytes(), [work_items, 1, 1]);
    let launch = Launch { kernel, parameters, groups: [1; 3], group_size };
    launch.run(Device::parse("pvc")?, &mut memory, &mut Rng::with_seed(1))?;
    Ok(memory.bytes(data + 256, 256)?.chunks(2).map(|value| value == [1, 1]).collect())
}

#[test]
fn a_block_read_keeps_to_its_specification() {
    if env::var("CLANG").is_err() {
        return eprintln!("SKIPPED: CLANG is not set");
    }
    let ptx = compile(READER, Device::parse("pvc").unwrap()).unwrap();
    let is_inside = Vec::from_iter((0..128).map(|at| at / 8 < 10 && at % 8 < 5));
    assert_eq!(read(&ptx, 32, [1024, 68, 5, 80, 24, 0]).unwrap(), is_inside);
    for (why, work_items, with) in [
        ("a base within a line", 32, [1040, 68, 5, 80, 24, 0]),
        ("a narrow region", 32, [1024, 60, 5, 80, 24, 0]),
        ("half of a word", 32, [1024, 66, 5, 80, 24, 0]),
        ("too wide a region", 32, [1024, (1 << 24) + 16, 1, 1 << 25, 24, 0]),
        ("no rows", 32, [1024, 68, 0, 80, 24, 0]),
        ("too many rows", 32, [1024, 68, (1 << 24) + 1, 80, 24, 0]),
        ("rows that overlap", 32, [1024, 68, 5, 64, 24, 0]),
        ("an odd pitch", 32, [1024, 68, 5, 72, 24, 0]),
        ("an odd column", 32, [1024, 68, 5, 80, 23, 0]),
        ("lanes that disagree", 32, [1024, 68, 5, 80, 24, 2]),
        ("half of a sub-group", 24, [1024, 68, 5, 80, 24, 0]),
    ] {
        let fault = read(&ptx, work_items, with).expect_err(why);
        assert!(fault.contains("trap"), "{why}: {fault}");
    }
    let narrow = compile(&READER.replace("size(16)", "size(8)"), Device::parse("dg2").unwrap());
    assert!(narrow.unwrap_err().contains("no 2D block IO"));
}
