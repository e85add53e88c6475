//! Where the page goes.

use std::env;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use atomic_write_file::AtomicWriteFile;
use tempfile::NamedTempFile;

use crate::{console, show};

/// Names for a stream that is already open. It may be a file that others append to.
const OPEN_STREAMS: [&str; 3] = ["/dev/stderr", "/dev/fd", "/proc/self/fd"];
const MOST_LINKS: usize = 40;

pub(super) enum Destination {
    Stdout,
    /// A device or a pipe, which cannot be replaced.
    Stream(File),
    File {
        path: PathBuf,
        is_private: bool,
    },
}

impl Destination {
    /// Makes sure that a page could be written, and changes nothing.
    pub(super) fn check(path: Option<&Path>) -> Result<Self> {
        match path.filter(|path| !matches!(path.to_str(), Some("-" | "/dev/stdout"))) {
            None => Ok(Self::Stdout),
            Some(path) => {
                Self::check_path(path).with_context(|| format!("cannot write {}", path.display()))
            }
        }
    }

    fn check_path(path: &Path) -> io::Result<Self> {
        if path.is_dir() || path.to_string_lossy().ends_with(path::is_separator) {
            return Err(io::Error::other("it is a directory; name a file in it"));
        }
        match File::options().append(true).open(path) {
            Ok(file) => {
                let is_open = OPEN_STREAMS.iter().any(|name| path.starts_with(name));
                if is_open || !file.metadata()?.is_file() {
                    return Ok(Self::Stream(file));
                }
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
        let path = behind_links(path::absolute(path)?);
        AtomicWriteFile::open(&path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other("its directory does not exist"),
            _ => error,
        })?;
        Ok(Self::File { path, is_private: false })
    }

    /// The same, for a page whose file only its owner may read.
    pub(super) fn private(self) -> Self {
        match self {
            Self::File { path, .. } => Self::File { path, is_private: true },
            stream => stream,
        }
    }

    pub(super) fn is_stdout(&self) -> bool {
        matches!(self, Self::Stdout)
    }

    /// Writes the page. If that fails it is kept elsewhere, since it has been paid for.
    pub(super) fn write(self, page: &[u8]) -> Result<()> {
        let written = match self {
            Self::Stdout if io::stdout().is_terminal() => {
                let text = show::plain(&String::from_utf8_lossy(page));
                console::write(io::stdout().lock(), text.as_bytes())
            }
            Self::Stdout => console::write(io::stdout().lock(), page),
            Self::Stream(stream) => console::write(stream, page),
            Self::File { path, is_private } => AtomicWriteFile::open(path).and_then(|mut file| {
                if is_private {
                    retrywise_jobs::make_private(file.as_file())?;
                }
                file.write_all(page)?;
                file.commit()
            }),
        };
        written.map_err(|error| match write_new(&env::temp_dir(), "retrywise-page-", page) {
            Ok(kept) => anyhow!("cannot write the page: {error}; it is kept in {}", kept.display()),
            Err(_) => anyhow!("the page was fetched, but cannot be written: {error}"),
        })
    }

    /// Keeps a paid body that is not the page in a new file, beside the page's if that can be.
    pub(super) fn keep(&self, body: &[u8]) -> io::Result<PathBuf> {
        let keep_in = |folder: &Path| write_new(folder, "retrywise-kept-", body);
        let folder = if let Self::File { path, .. } = self { path.parent() } else { None };
        folder.and_then(|it| keep_in(it).ok()).map_or_else(|| keep_in(&env::temp_dir()), Ok)
    }
}

/// Replacing a link would leave its file stale. That file need not exist yet.
fn behind_links(mut path: PathBuf) -> PathBuf {
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

fn write_new(folder: &Path, prefix: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut file = NamedTempFile::with_prefix_in(prefix, folder)?;
    file.write_all(bytes)?;
    Ok(file.keep()?.1)
}
