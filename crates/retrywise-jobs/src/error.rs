//! What can go wrong with a job as a whole.

use std::io;
use std::path::{Path, PathBuf};

use retrywise_input::InputError;
use rusqlite::ErrorCode;

/// What can go wrong with a job as a whole. Each message gives the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("{name}: {cause}")]
    OneInput { name: String, cause: InputError },
    #[error("no line of the input is a usable request; {0}")]
    NothingUsable(String),
    #[error("no input has a column or a field named {0:?}; check --param-columns")]
    UnknownParamColumn(String),
    #[error(
        "the job has yet to fetch {url}, and no route of this policy can: {problem}. Add a route \
         that can, or choose another --out"
    )]
    NoRoute { url: String, problem: String },
    #[error("another process is running the job in {0}; wait for it, or choose another --out")]
    Busy(PathBuf),
    #[error("there is no job in {0}; name the folder that was given to --out")]
    NoJob(PathBuf),
    #[error(
        "{0} has pages or results, but no job.sqlite that lists them, so they would be bought \
         again; restore job.sqlite, or choose another --out"
    )]
    Orphaned(PathBuf),
    #[error(
        "job.sqlite is damaged ({0}). Nothing more was sent, and the pages are untouched; restore \
         it from a copy, or start a new job with the URLs that results.jsonl does not list as done"
    )]
    Damaged(String),
    #[error(
        "job.sqlite has forgotten tries that this folder shows were made, so their pages would be \
         bought again. Nothing was sent. Put back the job.sqlite-wal or the newer job.sqlite that \
         belongs with the folder; if that is gone, run with --accept-loss"
    )]
    Behind,
    #[error(
        "job.sqlite is some other program's database, and was left alone; choose another --out"
    )]
    Foreign,
    #[error("job.sqlite is in format {0}, from a newer retrywise; upgrade to open it")]
    Newer(i64),
    #[error(
        "this job was started with {0}, so its finished pages would be bought again. Give the \
         same options as before, or run its failed.jsonl with the new ones into another --out"
    )]
    Changed(String),
    #[error(
        "this job has pages of {host} that were fetched with {was}, and this policy asks for {now}. \
         One job does not mix them; give the same options as before, or choose another --out"
    )]
    Mixed { host: String, was: String, now: String },
    #[error(
        "this job's pages came from the sandbox and are made up, but this run's would be real; give \
         the real job its own --out"
    )]
    MadeUpPages,
    #[error(
        "this job's pages are real, but this run's come from the sandbox and are made up; give the \
         sandbox its own --out"
    )]
    RealPages,
    #[error(
        "this job was last run with page checks, and this run has none, so bad pages would pass. \
         Give the job's flags again, as `retrywise status --json` shows them; to drop its checks, name its \
         input too"
    )]
    ChecksLeftOut,
    #[error(
        "this job was last run with --follow, and this run follows no link. Give the job's flags \
         again, as `retrywise status --json` shows them; to stop following, name its input too"
    )]
    LinksLeftOut,
    #[error(
        "this job was last run with a spend cap, and this run has none. Give the job's flags again, \
         as `retrywise status --json` shows them; to drop its cap, name its input too"
    )]
    CapLeftOut,
    #[error(
        "this job has the fields {0}, and this run has none, so its table would be lost. Give the \
         job's --field, --schema or --policy again, as `retrywise status --json` shows them"
    )]
    FieldsLeftOut(String),
    #[error(
        "the job's table has more than {0} columns, as its input's rows do not share their keys; \
         read results.jsonl instead"
    )]
    TooManyColumns(usize),
    #[error("cannot write the export: {0}")]
    Export(io::Error),
    #[error("the job has closed")]
    Closed,
    #[error(
        "--resend {0:?} names nothing; give a state (rejected, exhausted or uncertain), or a \
         reason, code or status as results.jsonl has it"
    )]
    UnknownResend(String),
    #[error("cannot read {path}: {cause}; put that right and run the same command again")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("the disk is full, or nearly; free some space and run the same command again")]
    DiskFull,
    #[error("cannot write {path}: {cause}; put that right and run the same command again")]
    Write { path: PathBuf, cause: io::Error },
    #[error(
        "cannot use job.sqlite: {0}; check its permissions, the disk and any limit on the size of \
         files (ulimit -f), then run the same command again"
    )]
    Store(String),
}

impl Error {
    /// Whether the command was at fault, as opposed to the disk.
    pub fn is_usage(&self) -> bool {
        !matches!(
            self,
            Self::DiskFull
                | Self::Write { .. }
                | Self::Unreadable { .. }
                | Self::Store(_)
                | Self::Export(_)
        )
    }

    pub(crate) fn writing(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::DiskFull,
            _ => Self::Write { path: path.to_owned(), cause },
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            // The first two codes mean corruption. The others mean a schema or a value that we
            // never write.
            Some(
                ErrorCode::DatabaseCorrupt
                | ErrorCode::NotADatabase
                | ErrorCode::ConstraintViolation
                | ErrorCode::TypeMismatch
                | ErrorCode::Unknown,
            )
            | None => Self::Damaged(error.to_string()),
            Some(_) => Self::Store(error.to_string()),
        }
    }
}
