//! The pages that are being fetched now, so that each is bought once.
//!
//! Callers in one process find each other in a table. Between processes, a page is one byte of an
//! empty file, which the system unlocks if its process dies.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use file_guard::{FileGuard, Lock};
use retrywise_core::Identity;

use crate::lock;

const LOCK_FILE: &str = "fetching.lock";

/// Clients that know nothing of each other may share a folder, so these are the whole process's.
static FLIGHTS: Mutex<BTreeMap<Identity, Flight>> = Mutex::new(BTreeMap::new());
/// To close any handle on a file frees all the process's locks on it, so it has only one.
static LOCK_FILES: Mutex<BTreeMap<PathBuf, Weak<File>>> = Mutex::new(BTreeMap::new());

/// One fetch that others wait for.
#[derive(Clone, Default)]
pub(crate) struct Flight(Arc<OnceLock<Ending>>);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The fetch ran to its end, with a page or without.
    Finished,
    /// Its caller left, or put it off.
    Left,
}

impl Flight {
    pub(crate) fn ending(&self) -> Option<Ending> {
        self.0.get().copied()
    }
}

/// Held by the caller who fetches a page for its process. Dropping it lets another.
pub(crate) struct Lead {
    id: Identity,
    flight: Flight,
    locked: Option<FileGuard<Arc<File>>>,
}

impl Lead {
    /// The lead for a page, or the flight of the caller who has it.
    pub(crate) fn take(dir: &Path, key: Identity) -> Result<Self, Flight> {
        // A forked child must not wait in this way for its parent's fetches.
        let id =
            key.within(dir.as_os_str().as_encoded_bytes()).within(&process::id().to_le_bytes());
        let mut flights = lock(&FLIGHTS);
        match flights.get(&id) {
            Some(flight) => Err(flight.clone()),
            None => Ok(Self { id, flight: flights.entry(id).or_default().clone(), locked: None }),
        }
    }

    /// Takes the lead among processes too. Returns false while another has it. Where there are no
    /// locks to be had, each process fetches for itself.
    pub(crate) fn lock(&mut self, dir: &Path, key: Identity) -> bool {
        let Some(file) = lock_file(dir) else { return true };
        let byte = usize::from_le_bytes(std::array::from_fn(|at| key.0[at])) >> 2;
        match file_guard::try_lock(file, Lock::Exclusive, byte, 1) {
            Ok(locked) => self.locked.replace(locked).is_none(),
            Err(error) => {
                !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::PermissionDenied)
            }
        }
    }

    pub(crate) fn finish(self) {
        let _ = self.flight.0.set(Ending::Finished);
    }
}

impl Drop for Lead {
    fn drop(&mut self) {
        // Before the next caller can take the same lock, and under the lock for opening the file.
        let files = lock(&LOCK_FILES);
        self.locked = None;
        drop(files);
        lock(&FLIGHTS).remove(&self.id);
        let _ = self.flight.0.set(Ending::Left);
    }
}

fn lock_file(dir: &Path) -> Option<Arc<File>> {
    let mut files = lock(&LOCK_FILES);
    if let Some(file) = files.get(dir).and_then(Weak::upgrade) {
        return Some(file);
    }
    let file = Arc::new(File::create(dir.join(LOCK_FILE)).ok()?);
    files.retain(|_, file| file.strong_count() > 0);
    files.insert(dir.to_owned(), Arc::downgrade(&file));
    Some(file)
}
