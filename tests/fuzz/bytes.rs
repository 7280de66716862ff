//! Stored kernels, damaged as disks and copies damage them, and also behind a sound checksum.

use std::fs;

use dnnl::runtime::compiling::blob::{self, Digest, Kind};
use dnnl::runtime::compiling::disk::DiskCache;

use crate::draw::Draw;

/// Up to three changes, so that some cases stay whole. Inserted bytes come from `alphabet`.
pub fn mutate(draw: &mut Draw, bytes: &mut Vec<u8>, alphabet: &[u8]) {
    for _ in 0..draw.rng.u8(0..4) {
        let start = draw.rng.usize(..=bytes.len());
        let end = bytes.len().min(start + draw.pick(&[1, 1, 8, 32, 4096]));
        match draw.rng.u8(0..7) {
            0 if start < end => bytes[start] ^= 1 << draw.rng.u8(0..8),
            1 => bytes.truncate(start),
            2 => drop(bytes.drain(start..end)),
            3 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
            4 => bytes[start..end].fill(draw.pick(alphabet)),
            _ => bytes.insert(start, draw.pick(alphabet)),
        }
    }
}

fn noise(draw: &mut Draw) -> Vec<u8> {
    (0..draw.pick(&[0, 1, 40, 300])).map(|_| draw.rng.u8(..)).collect()
}

pub fn cache_blob(draw: &mut Draw) -> bool {
    let kinds = [Kind::Engine, Kind::Primitive, Kind::DiskEntry];
    let binaries = Vec::from_iter((0..draw.rng.u8(0..4)).map(|id| ([id; 32], noise(draw))));
    let mut payload = blob::join_binaries(binaries.iter().map(|(id, binary)| (id, &binary[..])));
    if payload.len() >= 40 && draw.chance(0.2) {
        payload[32..40].copy_from_slice(&(draw.edge() * draw.pick(&[1, -1])).to_le_bytes());
    }
    mutate(draw, &mut payload, &[0, 1, 255]);
    if let Ok(parts) = blob::split_binaries(&payload) {
        assert_eq!(blob::join_binaries(parts), payload);
    }

    let (kind, id): (_, Digest) = (draw.pick(&kinds), [7; 32]);
    let (own, other) =
        (kind.seal(&id, &payload), draw.pick(&kinds).seal(&[draw.pick(&[7, 8]); 32], &payload));
    let mut given = draw.pick(&[&own, &own, &other]).clone();
    mutate(draw, &mut given, &[0, 1, 255]);
    assert_eq!(kind.open(&id, &given).ok(), (given == own).then_some(&payload[..]));
    given == own
}

pub fn disk_entry(draw: &mut Draw) -> bool {
    let (folder, key, binary) = (tempfile::tempdir().unwrap(), [7; 32], noise(draw));
    let cache = DiskCache::new(folder.path().into(), 1 << 20);
    cache.store(&key, &binary);
    let path = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&path).unwrap();
    let mut stored = whole.clone();
    mutate(draw, &mut stored, &[0, 1, 255]);
    fs::write(&path, &stored).unwrap();
    assert_eq!(cache.load(&key).as_ref(), (stored == whole).then_some(&binary));
    cache.store(&key, &binary);
    assert_eq!(cache.load(&key), Some(binary));
    stored == whole
}
