//! Collects a body under a size limit: in memory, or in a file if it is big and there is a folder.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use retrywise_core::Failure;
use tempfile::{NamedTempFile, TempPath};

use super::Broken;

/// A body of up to this size stays in memory.
pub(super) const THRESHOLD: usize = 1 << 20;
/// How much of a longer one stays in memory too, for the page checks.
pub(super) const START_BYTES: usize = 256 << 10;
/// How much is written at a time.
const BATCH_BYTES: usize = 256 << 10;
const FILE_PREFIX: &str = ".spool-";

/// The file that holds a whole body. It is deleted with its last owner, unless it has been moved.
#[derive(Debug)]
pub(crate) struct Spooled {
    pub(crate) path: TempPath,
    pub(crate) len: usize,
}

/// A whole body.
#[derive(Clone, Default)]
pub(super) struct Content {
    /// All of it, or only its start if it is spooled.
    pub(super) bytes: Bytes,
    pub(super) spooled: Option<Arc<Spooled>>,
}

impl Content {
    pub(super) fn len(&self) -> usize {
        self.spooled.as_ref().map_or(self.bytes.len(), |spooled| spooled.len)
    }

    pub(super) fn reader(&self) -> io::Result<Box<dyn BufRead + '_>> {
        Ok(match &self.spooled {
            Some(spooled) => Box::new(BufReader::new(File::open(&spooled.path)?)),
            None => Box::new(&self.bytes[..]),
        })
    }
}

/// How large a body may be, and where a big one goes.
#[derive(Clone)]
pub(super) struct Storage {
    pub(super) limit: usize,
    pub(super) folder: Option<Arc<Path>>,
}

/// A body that is still growing.
pub(super) struct Spool {
    storage: Storage,
    file: Option<NamedTempFile>,
    /// The start of what is in the file, and its length.
    start: Bytes,
    written: usize,
    /// What comes after that.
    buffer: Vec<u8>,
}

impl Spool {
    pub(super) fn new(storage: Storage) -> Self {
        Self { storage, file: None, start: Bytes::new(), written: 0, buffer: Vec::new() }
    }

    /// Makes room for a body that is said to be this long.
    pub(super) fn expect(&mut self, length: usize) {
        const MAX_RESERVE: usize = 8 << 20;
        let most = if self.storage.folder.is_some() { THRESHOLD } else { MAX_RESERVE };
        self.buffer.reserve(length.min(most));
    }

    pub(super) fn push(&mut self, chunk: &[u8]) -> Result<(), Broken> {
        if self.written + self.buffer.len() + chunk.len() > self.storage.limit {
            return Err(Broken::too_large(self.storage.limit));
        }
        self.buffer.try_reserve(chunk.len()).map_err(|why| unkept(why.into()))?;
        self.buffer.extend_from_slice(chunk);
        Ok(())
    }

    pub(super) fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Whether it is time to [`spill`](Self::spill).
    pub(super) fn is_full(&self) -> bool {
        let most = if self.has_file() { BATCH_BYTES } else { THRESHOLD };
        self.storage.folder.is_some() && self.buffer.len() > most
    }

    /// Moves the buffer to the file, and so blocks. If the disk fails, the body goes on in memory.
    pub(super) fn spill(&mut self) -> Result<(), Broken> {
        self.write().or_else(|error| {
            tracing::warn!(%error, "a big page could not be written to disk, and stays in memory");
            self.read_back().map_err(unkept)
        })
    }

    /// Blocks if there is a file.
    pub(super) fn finish(mut self) -> Result<Content, Broken> {
        if self.has_file() {
            self.spill()?;
        }
        let Some(file) = self.file else {
            return Ok(Content { bytes: self.buffer.into(), spooled: None });
        };
        let spooled = Spooled { path: file.into_temp_path(), len: self.written };
        Ok(Content { bytes: self.start, spooled: Some(Arc::new(spooled)) })
    }

    fn write(&mut self) -> io::Result<()> {
        let file = match (&mut self.file, &self.storage.folder) {
            (Some(file), _) => file,
            (None, Some(folder)) => {
                let file = create_in(folder)?;
                self.start = self.buffer.iter().take(START_BYTES).copied().collect();
                self.file.insert(file)
            }
            (None, None) => return Ok(()),
        };
        file.write_all(&self.buffer)?;
        self.written += self.buffer.len();
        self.buffer.clear();
        self.buffer.shrink_to(2 * BATCH_BYTES);
        Ok(())
    }

    fn read_back(&mut self) -> io::Result<()> {
        self.storage.folder = None;
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let mut whole = Vec::new();
        whole.try_reserve(self.written + self.buffer.len())?;
        whole.resize(std::mem::take(&mut self.written), 0);
        file.rewind()?;
        file.read_exact(&mut whole)?;
        whole.append(&mut self.buffer);
        self.buffer = whole;
        Ok(())
    }
}

/// A body that is in memory already, moved to a file if it is big and the disk allows. It blocks.
pub(crate) fn spool(body: Bytes, folder: &Path) -> (Bytes, Option<Arc<Spooled>>) {
    let write = || {
        let mut file = create_in(folder)?;
        file.write_all(&body).map(|()| Spooled { path: file.into_temp_path(), len: body.len() })
    };
    match (body.len() > THRESHOLD).then(write) {
        // A slice would hold on to the whole.
        Some(Ok(spooled)) => (Bytes::copy_from_slice(&body[..START_BYTES]), Some(spooled.into())),
        Some(Err(_)) | None => (body, None),
    }
}

/// With the usual permissions, not those of a temporary file: it becomes the page's.
fn create_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(FILE_PREFIX).make_in(folder, |path| File::create_new(path))
}

/// Runs disk or decoding work where it does not hold up the runtime's other tasks.
pub(super) async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Broken> + Send + 'static,
) -> Result<T, Broken> {
    tokio::task::spawn_blocking(work).await.map_err(|why| unkept(why.into()))?
}

pub(super) fn unkept(error: io::Error) -> Broken {
    Broken::new(Failure::CutBody, format!("the body could not be kept: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_that_fails_midway_loses_nothing_and_leaves_no_file() {
        let folder = tempfile::tempdir().unwrap();
        let mut spool =
            Spool::new(Storage { limit: usize::MAX, folder: Some(folder.path().into()) });
        let (early, late) = (vec![1; THRESHOLD + 1], vec![2; BATCH_BYTES + 1]);
        spool.push(&early).unwrap();
        spool.spill().unwrap();

        // Half a batch gets through, and then no write does.
        let (mut file, path) = spool.file.take().unwrap().into_parts();
        file.write_all(&late[..BATCH_BYTES / 2]).unwrap();
        spool.file = Some(NamedTempFile::from_parts(File::open(&path).unwrap(), path));
        spool.push(&late).unwrap();
        spool.spill().unwrap();
        spool.push(b"end").unwrap();

        let content = spool.finish().unwrap();
        assert!(content.spooled.is_none() && content.bytes == [&early[..], &late, b"end"].concat());
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
