//! The file that a command's `-o` names.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{self, Path};

use atomic_write_file::AtomicWriteFile;

/// Whether this path stands for stdout.
pub(crate) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// A file that takes the old one's place only once it is whole.
pub(crate) enum Output {
    Replacement(AtomicWriteFile),
    /// A device or a pipe, which cannot be replaced.
    Stream(File),
}

impl Output {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|old| !old.is_file()) {
            return File::create(path).map(Self::Stream);
        }
        AtomicWriteFile::open(target(path)?).map(Self::Replacement)
    }

    pub(crate) fn file(&mut self) -> &mut (dyn Write + Send) {
        match self {
            Self::Replacement(file) => file,
            Self::Stream(file) => file,
        }
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        match self {
            Self::Replacement(file) => file.commit(),
            Self::Stream(_) => Ok(()),
        }
    }
}

/// Refuses to write over a file that the job in this folder keeps for itself.
pub(crate) fn check(path: &Path, job: &Path) -> anyhow::Result<()> {
    let target = target(path)?;
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    let is_in_the_job = target.parent() == job.canonicalize().ok().as_deref();
    let is_its_own = name.starts_with("job.sqlite")
        || is_in_the_job && matches!(&*name, "results.jsonl" | "failed.jsonl");
    anyhow::ensure!(!is_its_own, "{} is a job's state; give -o another name", path.display());
    Ok(())
}

/// Replacing a link would leave its file stale.
fn target(path: &Path) -> io::Result<path::PathBuf> {
    path.canonicalize().or_else(|_| path::absolute(path))
}
