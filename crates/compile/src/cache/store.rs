//! A bounded folder of checksummed files that any number of processes share with no lock.
//!
//! Nothing here can fail: what cannot be read is absent, and what cannot be written is not kept.
//!
//! A file holds a list of parts, each after its length, and then a checksum.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions};
use std::hash::Hasher;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kallitype_ir::Symbol;
use siphasher::sip128::{Hasher128, SipHasher13};

pub(crate) type Key = u128;

const DEFAULT_MEBIBYTES: u64 = 512;
/// Each subfolder is bounded by itself, so that a write has few files to look at.
const SHARDS: u64 = 16;
const MOST_FILES_IN_SHARD: usize = 256;
const EXTENSION: &str = "kallitype-cache";

pub(crate) struct Store {
    folder: PathBuf,
    shard_bytes: u64,
}

impl Store {
    /// Nothing if the cache is turned off, or has nowhere to be.
    pub fn from_environment() -> Option<Self> {
        let mebibytes: u64 = match std::env::var("KALLITYPE_CACHE_MIB") {
            Ok(text) if !text.is_empty() => text.trim().parse().ok()?,
            _ => DEFAULT_MEBIBYTES,
        };
        if mebibytes == 0 {
            return None;
        }
        let folder = path_from("KALLITYPE_CACHE_DIR").or_else(|| Some(platform_folder()?.join("kallitype")))?;
        Some(Self { folder, shard_bytes: mebibytes.saturating_mul((1 << 20) / SHARDS) })
    }

    fn shard(&self, key: Key) -> PathBuf {
        self.folder.join(format!("{:x}", key as u64 % SHARDS))
    }

    fn path(&self, key: Key) -> PathBuf {
        self.shard(key).join(format!("{key:032x}.{EXTENSION}"))
    }

    pub fn read(&self, key: Key) -> Option<Vec<Vec<u8>>> {
        let mut file = File::open(self.path(key)).ok()?;
        let metadata = file.metadata().ok()?;
        if !is_private(&metadata) || metadata.len() > self.shard_bytes {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (mut rest, sum) = bytes.split_last_chunk()?;
        if checksum(key, rest) != *sum {
            return None;
        }
        let mut parts = Vec::new();
        while let Some((len, after)) = rest.split_first_chunk() {
            rest = after;
            parts.push(rest.split_off(..u64::from_le_bytes(*len) as usize)?.to_vec());
        }
        let _ = file.set_modified(SystemTime::now());
        Some(parts)
    }

    pub fn write(&self, key: Key, parts: &[Vec<u8>]) {
        let mut bytes = Vec::new();
        for part in parts {
            bytes.extend((part.len() as u64).to_le_bytes());
            bytes.extend_from_slice(part);
        }
        bytes.extend(checksum(key, &bytes));
        if bytes.len() as u64 > self.shard_bytes {
            return;
        }
        // A draft that a killed process leaves is evicted like any entry.
        let shard = self.shard(key);
        let draft = shard.join(format!("{key:032x}-{}-{}.{EXTENSION}", std::process::id(), Symbol::unique_id()));
        let Ok(mut file) = create_private(&shard, &draft) else { return };
        if file.write_all(&bytes).and_then(|()| fs::rename(&draft, self.path(key))).is_err() {
            let _ = fs::remove_file(&draft);
        }
        self.evict(&shard);
    }

    /// Removes the entries that were used least recently. Files that are not ours stay.
    fn evict(&self, shard: &Path) {
        let Ok(listing) = shard.read_dir() else { return };
        let mut files: Vec<_> = listing.flatten().filter_map(|entry| CacheFile::at(entry.path())).collect();
        files.sort();
        let mut total_bytes = 0;
        for (newer_files, file) in files.iter().rev().enumerate() {
            total_bytes += file.bytes;
            if total_bytes > self.shard_bytes || newer_files >= MOST_FILES_IN_SHARD {
                let _ = fs::remove_file(&file.path);
            }
        }
    }
}

/// Ordered by when it was last used.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CacheFile {
    last_used: SystemTime,
    bytes: u64,
    path: PathBuf,
}

impl CacheFile {
    fn at(path: PathBuf) -> Option<Self> {
        if path.extension()? != EXTENSION {
            return None;
        }
        let metadata = path.metadata().ok()?;
        Some(Self { last_used: metadata.modified().ok()?, bytes: metadata.len(), path })
    }
}

/// It covers the key, so a file under another's name does not pass.
fn checksum(key: Key, bytes: &[u8]) -> [u8; 16] {
    let mut hasher = SipHasher13::new_with_key(&key.to_le_bytes());
    hasher.write(bytes);
    hasher.finish128().as_bytes()
}

fn path_from(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

fn platform_folder() -> Option<PathBuf> {
    let home = || std::env::home_dir().filter(|home| home.is_absolute());
    if cfg!(windows) {
        path_from("LOCALAPPDATA")
    } else if cfg!(target_vendor = "apple") {
        Some(home()?.join("Library/Caches"))
    } else {
        path_from("XDG_CACHE_HOME").filter(|path| path.is_absolute()).or_else(|| Some(home()?.join(".cache")))
    }
}

/// Creates a file, and any missing folders, for this user alone.
fn create_private(folder: &Path, file: &Path) -> io::Result<File> {
    let mut folders = DirBuilder::new();
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    folders.recursive(true).create(folder)?;
    options.write(true).create_new(true).open(file)
}

/// Whether only this user can have written a file. Entries are run as machine code.
#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    const WRITABLE_BY_OTHERS: u32 = 0o022;
    // SAFETY: the call has no preconditions.
    let user = unsafe { libc::geteuid() };
    metadata.uid() == user && metadata.mode() & WRITABLE_BY_OTHERS == 0
}

/// The default folder is inside the user's profile, and inherits its permissions.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A store in a new folder, whose shards have room for three entries of `PART`.
    struct Temporary(Store);

    const PART: [u8; 100] = [7; 100];

    impl Temporary {
        fn new() -> Self {
            let name = format!("kallitype-store-{}-{}", std::process::id(), Symbol::unique_id());
            Self(Store { folder: std::env::temp_dir().join(name), shard_bytes: 400 })
        }
    }

    impl Drop for Temporary {
        fn drop(&mut self) {
            let _ = fs::remove_dir_all(&self.0.folder);
        }
    }

    #[test]
    fn the_least_recently_used_entry_goes_first_and_other_files_stay() {
        let Temporary(store) = &Temporary::new();
        let keys = [0, 16, 32, 48];
        for key in &keys[..3] {
            store.write(*key, &[PART.into()]);
            let long_ago = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(*key as u64);
            File::options().write(true).open(store.path(*key)).unwrap().set_modified(long_ago).unwrap();
        }
        let foreign = store.shard(0).join("notes.txt");
        fs::write(&foreign, [0; 1000]).unwrap();
        assert!(store.read(0).is_some());
        store.write(48, &[PART.into()]);
        store.write(64, &[PART.repeat(4)]);
        assert_eq!(keys.map(|key| store.read(key).is_some()), [true, false, true, true]);
        assert!(store.read(64).is_none() && foreign.exists());
    }

    #[test]
    fn any_damage_makes_an_entry_absent() {
        let Temporary(store) = &Temporary::new();
        let parts = vec![PART.into(), Vec::new(), vec![1]];
        store.write(0, &parts);
        assert_eq!(store.read(0), Some(parts));
        let whole = fs::read(store.path(0)).unwrap();
        fs::copy(store.path(0), store.path(16)).unwrap();
        assert_eq!(store.read(16), None);
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &whole[..at]] {
                fs::write(store.path(0), damaged).unwrap();
                assert_eq!(store.read(0), None, "at byte {at}");
            }
        }
    }
}
