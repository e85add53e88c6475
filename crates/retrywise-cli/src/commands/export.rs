//! `retrywise export`

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow};
use retrywise_core::Tariff;
use retrywise_jobs::{Error, Exported, Format, Snapshot};

use crate::args::parse_time;
use crate::exit::{self, Exit, Result};
use crate::output::{self, Output};
use crate::{console, job, show};

#[derive(clap::Args)]
pub(crate) struct Export {
    /// The job's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write to this .csv, .jsonl or .xlsx file [default: CSV on stdout]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List what has changed, with the old and the new values, in place of the table
    #[arg(long)]
    changes: bool,
    /// List only the changes since this long ago, such as 1d, or since this UTC date or time
    #[arg(long, value_name = "DURATION|DATE", requires = "changes", value_parser = parse_time)]
    since: Option<SystemTime>,
}

impl Export {
    pub(super) fn run(self) -> Result<Exit> {
        let job = Snapshot::of(&self.folder, Tariff::default()).map_err(job::failure)?;
        let what = match self.changes {
            true => retrywise_jobs::Export::Changes { since: self.since },
            false => retrywise_jobs::Export::Table,
        };
        let path = self.output.as_deref().filter(|path| !output::is_stdout(path));
        let written = match path {
            Some(path) => {
                output::check(path, &self.folder)?;
                let format = Format::of_file(path).with_context(|| {
                    format!("{} names no format; end it in .csv, .jsonl or .xlsx", path.display())
                })?;
                Output::open(path).map_err(Error::Export).and_then(|mut output| {
                    let exported = job.export(what, format, output.file())?;
                    output.finish().map(|()| exported).map_err(Error::Export)
                })
            }
            None if io::stdout().is_terminal() => job.export(what, Format::Csv, Terminal),
            None => job.export(what, Format::Csv, io::stdout()),
        };
        match written {
            Ok(exported) => tell(exported),
            // A reader that has left, as `head` does, is not an error.
            Err(Error::Export(cause)) if cause.kind() == ErrorKind::BrokenPipe => {}
            Err(Error::Export(cause)) => {
                let name = path.unwrap_or(Path::new("to stdout")).display();
                Err(exit::Error::new(Exit::Failed, anyhow!("cannot write {name}: {cause}")))?;
            }
            Err(error) => Err(job::failure(error))?,
        }
        Ok(Exit::Success)
    }
}

fn tell(Exported { sheets, cut, outdated, .. }: Exported) {
    if outdated > 0 {
        console::warn(format_args!(
            "{} not been read again since the fields were changed. A run does that free, if the \
             page is still in the folder",
            show::count(outdated, "row has", "rows have")
        ));
    }
    if sheets > 1 {
        console::warn(format_args!("the rows do not fit in one sheet, so there are {sheets}"));
    }
    if cut > 0 {
        console::warn(format_args!(
            "{} cut to the 32,767 characters that a cell holds; a .csv or .jsonl file has every \
             text whole",
            show::count(cut, "text was", "texts were")
        ));
    }
}

/// Stdout, with nothing in a page's text that would steer a terminal.
struct Terminal;

impl Write for Terminal {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let plain = show::plain(&String::from_utf8_lossy(text));
        io::stdout().write_all(plain.as_bytes()).map(|()| text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
