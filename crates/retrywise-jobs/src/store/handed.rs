//! Remembers which rows a program has finished with.
//!
//! A commit for each row would cost as much as storing its page, and a delayed commit could be lost
//! with the process. So each row is appended to `job.handed`, which is merged into the store when a
//! run begins or ends. The file is pairs of little-endian 64-bit words: a request, and the time at
//! which it ended.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::error::Error;

const FILE: &str = "job.handed";

/// A request and the time at which it ended. A row that ends again is handed over again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt(pub(crate) [i64; 2]);

pub(crate) struct Receipts {
    path: PathBuf,
    file: Option<File>,
}

impl Receipts {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { path: folder.join(FILE), file: None }
    }

    /// Ignores a failure to write, since the row is then merely delivered once more.
    pub(crate) fn add(&mut self, Receipt(words): Receipt) {
        if self.file.is_none() {
            self.file = File::options().append(true).create(true).open(&self.path).ok();
        }
        if let Some(file) = &mut self.file {
            let _ = file.write_all(words.map(i64::to_le_bytes).as_flattened());
        }
    }
}

/// Moves the file's receipts to the store.
pub(crate) fn take_in_receipts(db: &Connection, folder: &Path) -> Result<(), Error> {
    let path = folder.join(FILE);
    let mut file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        opened => BufReader::new(opened.map_err(Error::writing(&path))?),
    };
    super::transact(db, folder, || {
        let mut update = db.prepare("UPDATE requests SET handed = ?2 WHERE id = ?1")?;
        let mut words = [[0; 8]; 2];
        while file.read_exact(words.as_flattened_mut()).is_ok() {
            update.execute(words.map(i64::from_le_bytes))?;
        }
        Ok(())
    })?;
    fs::remove_file(&path).map_err(Error::writing(&path))
}
