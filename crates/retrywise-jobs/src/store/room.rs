//! Room on the disk for the pages that are on their way, so that none is bought and not kept.
//!
//! Checking the free space is enough if only this run writes to the disk. Another process could
//! take that space, so it is also allocated in advance: the reserve has a file for each try, and
//! one for the store.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::folder::RESERVE;

/// What the store and its log may need to grow by.
const SPARE_BYTES: u64 = 1 << 20;
/// What is held for the store, and for a page that outgrows its own file.
const STORE_RESERVE_BYTES: u64 = 8 << 20;
/// Each reserve file's size is a multiple of this, so that the reserve seldom has to grow.
const STEP_BYTES: u64 = 256 << 10;
const MOST_RESERVED_BYTES: u64 = 1 << 30;

/// What is known of how large a job's pages are.
#[derive(Clone, Copy)]
pub(super) struct PageSizes {
    /// The largest page of all the job's runs.
    pub(super) largest: Option<u64>,
    /// The largest page that the policy allows.
    pub(super) limit: u64,
}

impl PageSizes {
    pub(super) fn note(&mut self, size: u64) {
        self.largest = self.largest.max(Some(size));
    }

    /// How many requests may run at once, so that a run on a small disk slows down and
    /// goes on. Each counts twice: for its page, and for its part of the reserve.
    pub(super) fn most_tries(self, available: u64) -> usize {
        let each = if self.largest.is_some() { self.share().saturating_mul(2) } else { self.limit };
        let tries = available.saturating_sub(SPARE_BYTES) / each.max(1);
        usize::try_from(tries).unwrap_or(usize::MAX).max(1)
    }

    /// The free space needed before this many tries may be sent.
    pub(super) fn needed(self, tries: u64) -> u64 {
        tries.saturating_mul(self.largest.unwrap_or(0)).saturating_add(SPARE_BYTES)
    }

    fn share(self) -> u64 {
        self.largest.unwrap_or(0).max(1).next_multiple_of(STEP_BYTES)
    }
}

/// Disk space allocated so that no other process can take it. A run goes ahead if allocation fails.
pub(super) struct Reserve {
    folder: PathBuf,
    /// How many files there are for pages. They are named by number, from 0.
    files: u64,
    file_bytes: u64,
    /// An allocation has failed, as all do on some file systems.
    is_stuck: bool,
}

impl Reserve {
    pub(super) fn new(job: &Path, free: u64) -> Self {
        let folder = job.join(RESERVE);
        let mut reserve = Self { folder, files: 0, file_bytes: 0, is_stuck: false };
        let _ = fs::create_dir(&reserve.folder);
        reserve.hold("store", STORE_RESERVE_BYTES.min(free / 8));
        reserve
    }

    /// The bytes reserved for pages.
    pub(super) fn bytes(&self) -> u64 {
        self.files * self.file_bytes
    }

    /// Resizes the reserve to one file for each try, as far as that leaves room for the pages
    /// themselves.
    pub(super) fn follow(&mut self, tries: u64, sizes: PageSizes, available: u64) {
        let spare = available.saturating_sub(sizes.needed(tries)).min(MOST_RESERVED_BYTES);
        let affordable = spare / sizes.share();
        self.shrink_to(if sizes.share() == self.file_bytes { affordable } else { 0 });
        self.file_bytes = sizes.share();
        while self.files < tries.min(affordable)
            && self.hold(&self.files.to_string(), self.file_bytes)
        {
            self.files += 1;
        }
    }

    /// Hands over a reserve file, whose blocks can hold a page on a full disk.
    pub(super) fn take_file(&mut self) -> Option<PathBuf> {
        self.files = self.files.checked_sub(1)?;
        Some(self.folder.join(self.files.to_string()))
    }

    pub(super) fn release_store_reserve(&self) {
        let _ = fs::remove_file(self.folder.join("store"));
    }

    pub(super) fn shrink_to(&mut self, files: u64) {
        while self.files > files
            && let Some(file) = self.take_file()
        {
            let _ = fs::remove_file(file);
        }
    }

    fn hold(&mut self, name: &str, bytes: u64) -> bool {
        let path = self.folder.join(name);
        if !self.is_stuck && File::create(&path).and_then(|file| allocate(&file, bytes)).is_err() {
            let _ = fs::remove_file(path);
            self.is_stuck = true;
        }
        !self.is_stuck
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

#[cfg(target_os = "linux")]
fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    Ok(rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, bytes)?)
}

#[cfg(not(target_os = "linux"))]
fn allocate(mut file: &File, bytes: u64) -> io::Result<()> {
    io::copy(&mut io::Read::take(io::repeat(0xA5), bytes), &mut file).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;
    const UNKNOWN: PageSizes = PageSizes { largest: None, limit: 128 * MIB };
    const BIG: PageSizes = PageSizes { largest: Some(5 * MIB), ..UNKNOWN };

    #[test]
    fn a_page_of_unknown_size_counts_as_the_largest_that_there_could_be() {
        assert_eq!([64, 1281].map(|free| UNKNOWN.most_tries(free * MIB)), [1, 10]);
        assert_eq!([3, 64, 1281].map(|free| BIG.most_tries(free * MIB)), [1, 6, 128]);
    }

    #[test]
    fn a_small_disk_is_filled_and_never_overfilled() {
        let (mut sizes, mut free, mut pages) = (UNKNOWN, 64 * MIB, 0);
        while let tries = sizes.most_tries(free) as u64
            && free >= sizes.needed(tries)
        {
            free = free.checked_sub(tries * 5 * MIB).expect("every page has room");
            pages += tries;
            sizes.note(5 * MIB);
        }
        assert_eq!(pages, 12);
    }

    #[test]
    fn the_reserve_follows_the_tries_and_their_size_and_yields_to_the_pages() {
        let job = tempfile::tempdir().unwrap();
        let mut reserve = Reserve::new(job.path(), 8 * MIB);
        let mut held_after = |tries, sizes, available| {
            reserve.follow(tries, sizes, available * MIB);
            let files = fs::read_dir(job.path().join(RESERVE)).unwrap();
            files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() / MIB
        };
        assert_eq!(held_after(4, UNKNOWN, 1000), 1 + 1);
        assert_eq!(held_after(4, BIG, 1000), 1 + 20);
        assert_eq!(held_after(4, BIG, 31), 1 + 10);
        drop(reserve);
        assert_eq!(fs::read_dir(job.path()).unwrap().count(), 0);
    }
}
