//! Replaces a file so that a reader sees the old one or the new one, never a part.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// A file's next contents. Dropping it leaves the file as it was.
pub(crate) struct Draft<'a> {
    target: &'a Path,
    file: NamedTempFile,
}

impl<'a> Draft<'a> {
    pub(crate) fn beside(target: &'a Path) -> io::Result<Self> {
        // Opened as any new file is, so that the umask decides who may read it.
        let create = |draft: &Path| File::create_new(draft);
        let folder = target.parent().unwrap_or(target);
        let file = tempfile::Builder::new().prefix(".retrywise-").make_in(folder, create)?;
        Ok(Self { target, file })
    }

    /// Takes the target's place, and its permissions.
    pub(crate) fn commit(mut self, contents: &[u8]) -> io::Result<()> {
        if let Ok(old) = fs::metadata(self.target) {
            self.file.as_file().set_permissions(old.permissions())?;
        }
        self.file.write_all(contents)?;
        self.file.as_file().sync_all()?;
        self.file.persist(self.target)?;
        Ok(())
    }
}
