//! Compiled kernels on disk, a file each. A directory that cannot be used costs only time.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use super::blob::{Digest, Kind};
use crate::runtime::host::settings::settings;
use crate::runtime::host::system;

const ENTRY_SUFFIX: &str = ".anydnn-kernel";
const PARTIAL_SUFFIX: &str = ".anydnn-partial";
/// After this, the writer of a partial file is taken to have been killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);
/// How many processes can fill the free room at once, each unaware of the others.
const WRITERS: u64 = 16;

pub struct DiskCache {
    directory: PathBuf,
    max_bytes: u64,
    /// The bytes that may be stored before the next listing, which is slow when entries are many.
    allowance: AtomicU64,
}

impl DiskCache {
    pub fn configured() -> Option<&'static Self> {
        static CACHE: LazyLock<Option<DiskCache>> = LazyLock::new(|| {
            Some(DiskCache::new(settings().cache_dir.clone()?, settings().cache_bytes))
        });
        CACHE.as_ref()
    }

    pub fn new(directory: PathBuf, max_bytes: u64) -> Self {
        Self { directory, max_bytes, allowance: 0.into() }
    }

    pub fn load(&self, key: &Digest) -> Option<Vec<u8>> {
        let path = self.path(key);
        let read = || {
            // A pipe under an entry's name must not hang the open.
            let mut file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path)?;
            let metadata = file.metadata()?;
            if !is_private(&metadata) || metadata.len() > self.max_bytes {
                return Err(io::Error::other("it is too large, or not private to this user"));
            }
            let mut blob = Vec::new();
            file.read_to_end(&mut blob)?;
            let binary = Kind::DiskEntry.open(key, &blob).map_err(io::Error::other)?;
            // The time of last use. A read-only cache still serves.
            _ = file.set_modified(SystemTime::now());
            Ok(binary.to_vec())
        };
        read()
            .inspect_err(|error| crate::log!(Debug, "{} is not used: {error}", path.display()))
            .ok()
    }

    /// Whether `store` has a chance: some drivers take seconds to give a binary.
    pub fn prepare(&self) -> bool {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
        made.inspect_err(|error| self.complain(error)).is_ok()
    }

    pub fn store(&self, key: &Digest, binary: &[u8]) {
        let blob = Kind::DiskEntry.seal(key, binary);
        let write = || {
            let mut partial =
                tempfile::Builder::new().suffix(PARTIAL_SUFFIX).tempfile_in(&self.directory)?;
            partial.write_all(&blob)?;
            // On the clock that `load` uses, which is finer than the file system's.
            partial.as_file().set_modified(SystemTime::now())?;
            partial.persist(self.path(key))?;
            Ok(())
        };
        let bytes = blob.len() as u64;
        // A write past the process's limit on files would end it with a signal.
        let fits = bytes <= self.max_bytes.min(system::max_file_bytes());
        let written = if fits { write() } else { Ok(()) };
        let spent = self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes));
        if let Err(error) = written.and(if spent.is_ok() { Ok(()) } else { self.trim() }) {
            self.complain(&error);
        }
    }

    /// Past the cap, drops the least recently used entries until an eighth of it is free. Other
    /// files are never touched.
    fn trim(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        // Other processes trim too, so any file may vanish.
        for entry in fs::read_dir(&self.directory)?.flatten() {
            let (name, Ok(metadata)) = (entry.file_name(), entry.metadata()) else { continue };
            let (name, used) = (name.to_string_lossy(), metadata.modified()?);
            if name.ends_with(ENTRY_SUFFIX) {
                entries.push((used, metadata.len(), entry.path()));
            } else if name.ends_with(PARTIAL_SUFFIX)
                && used.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            {
                _ = fs::remove_file(entry.path());
            }
        }
        entries.sort_unstable();
        let mut total = entries.iter().fold(0u64, |total, entry| total.saturating_add(entry.1));
        let goal = if total > self.max_bytes { self.max_bytes - self.max_bytes / 8 } else { total };
        for (_, bytes, path) in entries {
            if total > goal {
                _ = fs::remove_file(path);
                total = total.saturating_sub(bytes);
            }
        }
        self.allowance.store((self.max_bytes - total) / WRITERS, Relaxed);
        Ok(())
    }

    fn path(&self, key: &Digest) -> PathBuf {
        self.directory.join(format!("{}{ENTRY_SUFFIX}", blake3::Hash::from(*key).to_hex()))
    }

    fn complain(&self, error: &io::Error) {
        crate::log!(Info, "kernels are not cached in {}: {error}", self.directory.display());
    }
}

/// A binary is code: one that another user could have written is never loaded.
fn is_private(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.uid() == system::user_id() && metadata.mode() & 0o022 == 0
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::path::Path;

    use super::*;

    fn cache(directory: &Path, max_bytes: u64) -> DiskCache {
        let cache = DiskCache::new(directory.into(), max_bytes);
        assert!(cache.prepare());
        cache
    }

    #[test]
    fn an_entry_comes_back_and_is_private() {
        let root = tempfile::tempdir().unwrap();
        let directory = root.path().join("not/yet");
        let cache = cache(&directory, 1000);
        assert_eq!(cache.load(&[1; 32]), None);
        cache.store(&[1; 32], b"binary");
        assert_eq!(cache.load(&[1; 32]).unwrap(), b"binary");
        let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;
        assert_eq!((mode(&directory), mode(&cache.path(&[1; 32]))), (0o700, 0o600));
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    }

    #[test]
    fn an_entry_that_is_misplaced_shared_or_cut_is_not_loaded() {
        let root = tempfile::tempdir().unwrap();
        let cache = cache(root.path(), 1000);
        let (key, other) = ([1; 32], [2; 32]);
        cache.store(&key, b"binary");
        fs::copy(cache.path(&key), cache.path(&other)).unwrap();
        assert_eq!(cache.load(&other), None);
        fs::set_permissions(cache.path(&key), fs::Permissions::from_mode(0o666)).unwrap();
        assert_eq!(cache.load(&key), None);
        cache.store(&key, b"binary");
        assert!(cache.load(&key).is_some());
        File::options().write(true).open(cache.path(&key)).unwrap().set_len(50).unwrap();
        assert_eq!(cache.load(&key), None);
    }

    #[test]
    fn the_least_recently_used_entry_goes_and_other_files_stay() {
        let root = tempfile::tempdir().unwrap();
        let (foreign, partial) = (root.path().join("a.txt"), root.path().join("a.anydnn-partial"));
        fs::write(&foreign, [0; 5000]).unwrap();
        File::create(&partial).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let cache = cache(root.path(), 2500);
        cache.store(&[1; 32], &[0; 1000]);
        cache.store(&[2; 32], &[0; 1000]);
        assert!(cache.load(&[1; 32]).is_some());
        cache.store(&[3; 32], &[0; 1000]);
        cache.store(&[4; 32], &[0; 3000]);
        let kept = [1, 2, 3, 4].map(|key| cache.load(&[key; 32]).is_some());
        assert_eq!(kept, [true, false, true, false]);
        assert!(foreign.exists() && !partial.exists());
    }

    #[test]
    fn writers_that_take_turns_stay_under_the_cap() {
        let root = tempfile::tempdir().unwrap();
        let writers = [(); 3].map(|()| cache(root.path(), 100_000));
        for number in 0..1500u32 {
            writers[number as usize % 3]
                .store(&crate::runtime::compiling::blob::digest(&number), &[0; 100]);
        }
        let files = fs::read_dir(root.path()).unwrap();
        let total: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
        assert!((87_000..=100_000).contains(&total), "{total} bytes");
    }

    #[test]
    fn a_directory_that_cannot_be_made_is_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache::new(file.path().join("below"), 1000);
        assert!(!cache.prepare());
        cache.store(&[1; 32], b"binary");
        assert_eq!(cache.load(&[1; 32]), None);
    }
}
