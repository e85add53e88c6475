//! The files that hold large bodies. SQLite would write each twice, in pieces of 4 KiB.
//!
//! A file is written inside its row's transaction, and is never synced: the row's checksum exposes
//! one that a power cut has damaged. A number that was not committed is given out again, so the
//! next page overwrites whatever a crash left behind.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A body of up to this size stays in its row, where it costs less than a file does.
pub(super) const LARGEST_IN_A_ROW: usize = 8 << 10;
const FILES_PER_FOLDER: i64 = 1000;

/// The folder of numbered bodies.
#[derive(Clone, Debug)]
pub(super) struct Bodies(PathBuf);

impl Bodies {
    pub(super) fn in_cache(dir: &Path) -> Self {
        Self(dir.join("bodies"))
    }

    pub(super) fn read(&self, number: i64) -> io::Result<Vec<u8>> {
        fs::read(self.file(number))
    }

    pub(super) fn write(&self, number: i64, body: &[u8]) -> io::Result<()> {
        let file = self.file(number);
        match fs::write(&file, body) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::create_dir_all(self.folder(number))?;
                fs::write(&file, body)
            }
            written => written,
        }
        .inspect_err(|_| self.remove(number))
    }

    /// Removes the file, and its folder if that leaves it empty.
    pub(super) fn remove(&self, number: i64) {
        let _ = fs::remove_file(self.file(number));
        let _ = fs::remove_dir(self.folder(number));
    }

    fn folder(&self, number: i64) -> PathBuf {
        self.0.join((number / FILES_PER_FOLDER).to_string())
    }

    fn file(&self, number: i64) -> PathBuf {
        self.folder(number).join(number.to_string())
    }
}
