//! The job's folder: its lock, its free space, and files that are replaced atomically.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use atomic_write_file::AtomicWriteFile;

use crate::error::Error;

pub(crate) const STORE: &str = "job.sqlite";
pub(crate) const CLAIMS: &str = "job.claims";
pub(crate) const PAGES: &str = "pages";
pub(crate) const KEPT: &str = "kept";
pub(crate) const SITEMAPS: &str = "sitemaps";
pub(crate) const RESULTS: &str = "results.jsonl";
pub(crate) const FAILED: &str = "failed.jsonl";
#[cfg(unix)]
const OWNER_ONLY: u32 = 0o600;
pub(crate) const RESERVE: &str = ".reserve";
const LOCK: &str = ".lock";
/// The name prefixes of a run's temporary files: its disk reserve, the pages that are still
/// arriving, and the reserve of earlier releases.
const LEFTOVERS: [&str; 3] = [RESERVE, ".spool-", ".ballast"];

/// A job's folder, locked by this process. The system releases the lock if the process dies.
#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Locks the folder, creating it if need be.
    pub(crate) fn take(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        let lock = File::create(path.join(LOCK)).map_err(Error::writing(path))?;
        // Retry briefly, since `status` takes the lock for an instant to see whether a run holds
        // it.
        for _ in 0..10 {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { path: path.to_owned(), _lock: lock }),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(20)),
                Err(TryLockError::Error(cause)) => return Err(Error::writing(path)(cause)),
            }
        }
        Err(Error::Busy(path.to_owned()))
    }

    pub(crate) fn is_taken(path: &Path) -> bool {
        let lock = File::open(path.join(LOCK));
        lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a job has left anything here besides its store.
    pub(crate) fn has_output(&self) -> bool {
        let has_files = |name| {
            fs::read_dir(self.path.join(name)).is_ok_and(|mut entries| entries.next().is_some())
        };
        [PAGES, KEPT].into_iter().any(has_files)
            || [RESULTS, FAILED].iter().any(|name| self.path.join(name).exists())
    }

    /// Fails before anything is paid for if a page could not be saved.
    pub(crate) fn check_pages_writable(&self) -> Result<(), Error> {
        let pages = self.path.join(PAGES);
        let written = fs::create_dir_all(&pages).and_then(|()| tempfile::tempfile_in(&pages));
        written.map(drop).map_err(Error::writing(&pages))
    }

    pub(crate) fn free_bytes(&self) -> u64 {
        free_bytes(&self.path)
    }

    /// Whether the folder is on a network file system. This is known only on Linux.
    pub(crate) fn is_remote(&self) -> bool {
        #[cfg(target_os = "linux")]
        if let Ok(disk) = rustix::fs::statfs(&self.path) {
            // NFS, SMB, CIFS, SMB2, Ceph and AFS, as statfs(2) numbers them.
            let remote = [0x6969, 0x517B, 0xFF53_4D42, 0xFE53_4D42, 0x00C3_6400, 0x5346_414F];
            return remote.contains(&(disk.f_type as u32));
        }
        false
    }

    /// Deletes the temporary files that a killed run has left.
    pub(crate) fn sweep(&self) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if LEFTOVERS
                .iter()
                .any(|prefix| entry.file_name().to_string_lossy().starts_with(prefix))
            {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }

    /// Starts a file that takes the place of `name` only once it is whole.
    pub(crate) fn replace(&self, name: &str) -> Result<Replacement, Error> {
        Replacement::start(self.path.join(name), &AtomicWriteFile::options())
    }

    /// Like [`replace`](Self::replace), for a file that only its owner may read.
    pub(crate) fn replace_privately(&self, name: &str) -> Result<Replacement, Error> {
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut options = AtomicWriteFile::options();
        #[cfg(unix)]
        atomic_write_file::unix::OpenOptionsExt::preserve_mode(options.mode(OWNER_ONLY), false);
        Replacement::start(self.path.join(name), &options)
    }

    /// Makes the store's file if there is none, and lets only its owner read it and its log.
    /// SQLite gives a new log the file's own mode.
    pub(crate) fn make_store_private(&self) {
        #[cfg(unix)]
        {
            // Ignore errors: SQLite reports a file that cannot be made, and not every disk has
            // modes.
            let store = self.path.join(STORE);
            let _ = File::options().write(true).create_new(true).mode(OWNER_ONLY).open(store);
            for ending in ["", "-wal", "-shm", "-journal"] {
                let path = self.path.join(format!("{STORE}{ending}"));
                let _ = fs::metadata(&path).and_then(|old| {
                    fs::set_permissions(&path, PermissionsExt::from_mode(old.mode() & OWNER_ONLY))
                });
            }
        }
    }
}

/// The bytes free on a folder's disk, or `u64::MAX` if the system does not say.
#[cfg_attr(not(unix), allow(unused_variables))]
pub(crate) fn free_bytes(folder: &Path) -> u64 {
    #[cfg(unix)]
    if let Ok(disk) = rustix::fs::statvfs(folder)
        && disk.f_blocks > 0
    {
        return disk.f_bavail.saturating_mul(disk.f_frsize);
    }
    u64::MAX
}

/// A JSON Lines file that replaces `target` when it is finished. If it is dropped, `target` stays.
pub(crate) struct Replacement {
    file: BufWriter<AtomicWriteFile>,
    target: PathBuf,
}

impl Replacement {
    fn start(target: PathBuf, options: &atomic_write_file::OpenOptions) -> Result<Self, Error> {
        let file = options.open(&target).map_err(Error::writing(&target))?;
        Ok(Self { file: BufWriter::new(file), target })
    }

    pub(crate) fn push(&mut self, row: &impl serde::Serialize) -> Result<(), Error> {
        let written = serde_json::to_writer(&mut self.file, row).map_err(io::Error::from);
        written.and_then(|()| self.file.write_all(b"\n")).map_err(Error::writing(&self.target))
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        let file = self.file.into_inner().map_err(io::Error::from);
        file.and_then(AtomicWriteFile::commit).map_err(Error::writing(&self.target))
    }
}

/// The id that marks a job's tries in a ledger's bill. It is never 0.
#[doc(hidden)]
pub fn mark_of(folder: &Path) -> i64 {
    let whole = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    xxhash_rust::xxh3::xxh3_64(whole.as_os_str().as_encoded_bytes()).cast_signed() | 1
}
