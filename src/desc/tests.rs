//! What the C callers in `capi-tests/desc` cannot reach.

use super::{DataType::*, *};

fn tagged(dims: &[i64], tag: &str) -> MemoryDesc {
    MemoryDesc::tagged(dims, F32, tag).unwrap()
}

fn strided(dims: &[i64], strides: &[i64]) -> MemoryDesc {
    MemoryDesc::from_strides(dims, F32, strides).unwrap()
}

#[test]
fn every_tag_prints_as_it_parses() {
    use crate::abi::dnnl_format_tag_t as Tag;
    for value in Tag::dnnl_a.0..Tag::dnnl_format_tag_last.0 {
        let name = Tag(value).name().unwrap();
        assert_eq!(name.parse::<Layout>().unwrap().to_string(), name);
    }
    for malformed in ["ac", "aa", "aB8", "aB8c", "aB0b", "aB8bb", "aé", "a-1a"] {
        assert!(malformed.parse::<Layout>().is_err(), "{malformed}");
    }
}

#[test]
fn inner_blocks_nest() {
    // [a/16][b/16][c][d][8 of b][16 of a][2 of b]
    let desc = tagged(&[32, 32, 2, 3], "ABcd8b16a2b");
    let (a, b, c, d) = (17, 21, 1, 2);
    let outer = (((a / 16) * 2 + b / 16) * 2 + c) * 3 + d;
    let inner = ((b % 16 / 2) * 16 + a % 16) * 2 + b % 2;
    assert_eq!(desc.blocking().unwrap().offset_of(&[a, b, c, d]), outer * 256 + inner);
}

#[test]
fn the_extent_ends_with_the_last_element() {
    let matrix = tagged(&[4, 4], "ab");
    for (why, desc, elements) in [
        ("dense", matrix.clone(), 16),
        ("no gap after the last row", strided(&[4, 4], &[10, 1]), 34),
        ("the offset counts", matrix.submemory(&[2, 2], &[1, 1]).unwrap(), 11),
        ("padding is written", tagged(&[2, 3], "aB8b"), 16),
        ("broadcast", strided(&[9, 4], &[0, 1]), 4),
        ("empty, whatever its offset", matrix.submemory(&[0, 4], &[2, 0]).unwrap(), 0),
    ] {
        assert_eq!(desc.extent(0), 4 * elements, "{why}");
    }
}

#[test]
fn a_layout_carries_over_to_other_dims() {
    for (why, desc, tag) in [
        ("plain", tagged(&[2, 3, 4, 5], "acdb"), "acdb"),
        ("blocked", tagged(&[2, 3, 4, 5], "aBcd8b"), "aBcd8b"),
        ("one channel ties with the width", tagged(&[2, 1, 4, 5], "acdb"), "acdb"),
        ("one pixel ties with the channels", tagged(&[2, 3, 1, 1], "abcd"), "abcd"),
        ("gaps are dropped", strided(&[2, 3, 4, 5], &[900, 1, 90, 9]), "acdb"),
        ("an empty batch", tagged(&[0, 3, 4, 5], "acdb"), "acdb"),
        ("no channels", tagged(&[2, 0, 4, 5], "abcd"), "abcd"),
        ("a broadcast batch", strided(&[2, 3, 4, 5], &[0, 20, 5, 1]), "abcd"),
        ("a run-time height", tagged(&[2, 3, RUNTIME_DIM, 5], "abcd"), "abcd"),
    ] {
        let want = MemoryDesc::tagged(&[7, 9, 2, 3], U8, tag);
        assert_eq!(desc.layout_for(&[7, 9, 2, 3], U8), want, "{why}");
    }
}

/// Each line is what the released library prints.
#[test]
fn verbose_text() {
    let matrix = tagged(&[4, 4], "ab");
    let csr = Sparse { encoding: Encoding::Csr { indices: S32, pointers: S32 }, nonzeros: 3 };
    for (desc, text) in [
        (strided(&[4, 4], &[10, 1]), "f32::blocked:ab:10x1:f0"),
        (strided(&[4, 4], &[0, 1]), "f32::blocked:ab:0x1:f0"),
        (strided(&[3, 3], &[RUNTIME_DIM, 1]), "f32::blocked:*::f0"),
        (matrix.submemory(&[2, 4], &[2, 0]).unwrap(), "f32:0:blocked:ab::f0"),
        (matrix.submemory(&[2, 2], &[2, 1]).unwrap(), "f32:0:blocked:ab:4x1:f0"),
        (tagged(&[2, 3, 4, 4], "aBcd8b"), "f32:p:blocked:aBcd8b::f0"),
        (tagged(&[2, 8, 1, 1], "aBcd8b"), "f32::blocked:aBcd8b::f0"),
        (tagged(&[1, 3, 1, 1], "acdb"), "f32::blocked:acdb::f0"),
        (tagged(&[1, 1, 4, 4], "acdb"), "f32::blocked:acdb::f0"),
        (tagged(&[0, 3], "ab"), "f32::blocked:ab::f0"),
        (tagged(&[RUNTIME_DIM, 3], "ab"), "f32::blocked:ab::f0"),
        (MemoryDesc::sparse(&[4, 4], F32, csr).unwrap(), "f32::sparse:csr::f0"),
    ] {
        assert_eq!(desc.verbose(false), text);
    }
    assert_eq!(tagged(&[4, 4], "AB16a64b").verbose(true), "f32:ap:blocked:AB16a64b::f0");
}

fn version_1_blob(words: &[i64], checksum: u64) -> Vec<u8> {
    let mut blob = b"aDNm\x01\0\0\0".to_vec();
    blob.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    blob.resize(528, 0);
    blob.extend(checksum.to_be_bytes());
    blob
}

/// Callers keep blobs, so these bytes must open for good.
#[test]
fn version_1_blobs_open() {
    let part = tagged(&[4, 3], "aB8b").submemory(&[2, 3], &[1, 0]).unwrap();
    let csr = Sparse { encoding: Encoding::Csr { indices: S32, pointers: S64 }, nonzeros: 7 };
    for (desc, words, checksum) in [
        (MemoryDesc::default(), &[][..], 0xe095_d298_9830_651c),
        (part, &[3, 2, 2, 3, 2, 8, 8, 2, 8, 8, 1, 8, 1], 0x9582_adc0_d70f_c07e),
        (
            MemoryDesc::sparse(&[4, 5], F16, csr).unwrap(),
            &[1, 2, 4, 5, 4, 5, 0, 4, 1, 7, 4, 16],
            0xa09d_f040_ac15_cc0f,
        ),
    ] {
        let blob = version_1_blob(words, checksum);
        assert_eq!(desc.to_blob(), blob, "{desc}");
        assert_eq!(MemoryDesc::from_blob(&blob), Ok(desc));
    }
}

#[test]
fn a_blob_with_a_right_checksum_is_still_validated() {
    fn blocking(desc: &mut MemoryDesc) -> &mut Blocking {
        let Format::Blocked(blocking) = &mut desc.format else { unreachable!() };
        blocking
    }
    let faults: [fn(&mut MemoryDesc); 11] = [
        |desc| desc.offset = -1,
        |desc| desc.offset = i64::MAX,
        |desc| desc.padded_dims[1] = 2,
        |desc| desc.padded_dims[1] = RUNTIME_DIM,
        |desc| desc.data_type = Undef,
        |desc| desc.format = Format::HostScalar,
        |desc| blocking(desc).strides[0] = 7,
        |desc| blocking(desc).strides[0] = -8,
        |desc| blocking(desc).block_sizes[0] = 0,
        |desc| blocking(desc).block_dims[0] = 2,
        |desc| blocking(desc).block_dims[0] = -1,
    ];
    for (row, fault) in faults.into_iter().enumerate() {
        let mut desc = tagged(&[4, 3], "aB8b");
        fault(&mut desc);
        assert!(MemoryDesc::from_blob(&desc.to_blob()).is_err(), "row {row}");
    }
}

#[test]
fn arguments_are_named_as_callers_write_them() {
    for (id, name) in [
        (arg::DIFF_WEIGHTS, "DNNL_ARG_DIFF_WEIGHTS"),
        (arg::scales(arg::multiple_src(2)), "DNNL_ARG_ATTR_SCALES | DNNL_ARG_MULTIPLE_SRC + 2"),
        (arg::post_op(3) | arg::SRC_1, "DNNL_ARG_ATTR_MULTIPLE_POST_OP(3) | DNNL_ARG_SRC_1"),
        (-5, "argument -5"),
    ] {
        assert_eq!(arg::name(id), name);
    }
}
