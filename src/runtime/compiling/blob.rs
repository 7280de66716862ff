//! The stored formats of compiled kernels, and the digests that say what each is good for.
//!
//! A blob is `magic[8] version:u32 id[32] payload checksum[32]`, in little-endian order. The
//! checksum is BLAKE3 of all that comes before it.

use std::hash::{Hash, Hasher};

use crate::device::Device;
use crate::error::Result;
use crate::{invalid, require};

const VERSION: u32 = 1;

pub type Digest = [u8; 32];

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// The id is the device's, and there is no payload.
    Engine,
    /// The id is the primitive descriptor's, and the payload is that of [`join_binaries`].
    Primitive,
    /// The id is that of one kernel on one device, and the payload is its binary.
    DiskEntry,
}

impl Kind {
    fn magic(self) -> &'static [u8; 8] {
        match self {
            Self::Engine => b"anyDNN:E",
            Self::Primitive => b"anyDNN:P",
            Self::DiskEntry => b"anyDNN:K",
        }
    }

    pub fn seal(self, id: &Digest, payload: &[u8]) -> Vec<u8> {
        let mut blob = [self.magic(), &VERSION.to_le_bytes()[..], id, payload].concat();
        blob.extend(blake3::hash(&blob).as_bytes());
        blob
    }

    /// The payload of a blob that is whole, and was sealed with this kind and `id`.
    pub fn open<'a>(self, id: &Digest, blob: &'a [u8]) -> Result<&'a [u8]> {
        require!(!blob.is_empty(), "the cache blob is empty")?;
        require!(blob.starts_with(self.magic()), "this is not an anyDNN {self:?} cache blob")?;
        let damaged = || invalid!("the cache blob is damaged or cut short");
        let (sealed, checksum) = blob.split_last_chunk::<32>().ok_or_else(damaged)?;
        let rest = sealed.strip_prefix(self.magic()).ok_or_else(damaged)?;
        let (version, rest) = rest.split_first_chunk().ok_or_else(damaged)?;
        let version = u32::from_le_bytes(*version);
        require!(version == VERSION, "the cache blob has format {version}, not {VERSION}")?;
        if blake3::hash(sealed) != *checksum {
            return Err(damaged());
        }
        rest.strip_prefix(id).ok_or_else(|| {
            invalid!("the cache blob was made for another primitive, device, driver or version")
        })
    }
}

/// Each kernel as `id[32] length:u64 binary`.
pub fn join_binaries<'a>(binaries: impl IntoIterator<Item = (&'a Digest, &'a [u8])>) -> Vec<u8> {
    let mut payload = Vec::new();
    for (id, binary) in binaries {
        payload.extend(id);
        payload.extend((binary.len() as u64).to_le_bytes());
        payload.extend(binary);
    }
    payload
}

pub fn split_binaries(mut payload: &[u8]) -> Result<Vec<(&Digest, &[u8])>> {
    let mut binaries = Vec::new();
    while !payload.is_empty() {
        let entry = payload.split_first_chunk().and_then(|(id, rest)| {
            let (length, rest) = rest.split_first_chunk()?;
            Some((id, rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?))
        });
        let (id, (binary, rest)) = entry.ok_or_else(|| invalid!("the cache blob is malformed"))?;
        binaries.push((id, binary));
        payload = rest;
    }
    Ok(binaries)
}

/// Covers all that a binary depends on besides its source.
pub fn device_id(device: &Device) -> Digest {
    let library = (VERSION, env!("CARGO_PKG_VERSION"));
    digest(&(library, &device.name, &device.driver, device.build_options()))
}

/// The same in every process that runs this build of the library.
pub fn digest(value: &impl Hash) -> Digest {
    /// BLAKE3 is slow at taking a few bytes at a time.
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            unreachable!("the bytes themselves are read")
        }
    }

    let mut bytes = Bytes(Vec::new());
    value.hash(&mut bytes);
    blake3::hash(&bytes.0).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    const ID: Digest = [7; 32];

    fn is_refused(blob: &[u8]) -> bool {
        matches!(Kind::Primitive.open(&ID, blob), Err(Error::Invalid(_)))
    }

    #[test]
    fn the_format_is_as_documented() {
        let blob = Kind::Primitive.seal(&ID, b"xy");
        let sealed = [&b"anyDNN:P\x01\0\0\0"[..], &ID, b"xy"].concat();
        assert_eq!(blob, [&sealed[..], blake3::hash(&sealed).as_bytes()].concat());
        assert_eq!(Kind::Primitive.open(&ID, &blob), Ok(&b"xy"[..]));
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_refused() {
        let blob = Kind::Primitive.seal(&ID, b"a binary");
        for at in 0..blob.len() {
            assert!(is_refused(&blob[..at]), "cut at {at}");
            for bit in 0..8 {
                let mut damaged = blob.clone();
                damaged[at] ^= 1 << bit;
                assert!(is_refused(&damaged), "bit {bit} of byte {at}");
            }
        }
        assert!(is_refused(&[&blob[..], &[0]].concat()));
    }

    #[test]
    fn a_foreign_blob_is_refused() {
        assert!(is_refused(&Kind::Primitive.seal(&[8; 32], b"a binary")));
        assert!(is_refused(&Kind::DiskEntry.seal(&ID, b"a binary")));
    }

    #[test]
    fn binaries_come_apart_as_they_were_joined() {
        let binaries = vec![(&ID, &b"first"[..]), (&[9; 32], &b""[..])];
        let payload = join_binaries(binaries.clone());
        assert_eq!(split_binaries(&payload), Ok(binaries));
        assert!(split_binaries(&payload[..payload.len() - 1]).is_err());
        assert!(split_binaries(&[255; 40]).is_err());
    }
}
