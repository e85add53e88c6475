//! The file in which a job keeps the count that it last saw, to know a loss by when it resumes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, slice, thread};

use retrywise_core::{Checkpoint, Cost, LostSpend, Member};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Fleet;
use super::connection::prefix;
use crate::backend::lock;
use crate::backend::shared::{Bill, Connection, Outage, Place, Share, until_accepted};

const VERSION: u32 = 1;

/// Why a process cannot take up its part in a fleet.
#[derive(Debug, thiserror::Error)]
pub enum ResumeError {
    /// The count is short by an unknown amount.
    #[error("the fleet's server has lost the account's spend")]
    Lost(LostSpend),
    /// The file cannot be read.
    #[error("{} cannot be read ({}), so the fleet's count cannot be checked", .0.display(), .1)]
    File(PathBuf, io::Error),
    /// The server cannot be used.
    #[error("cannot use the fleet's server: {0}")]
    Server(String),
}

impl From<Outage> for ResumeError {
    fn from(error: Outage) -> Self {
        Self::Server(error.to_string())
    }
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// By the prefix of each account's keys.
    accounts: BTreeMap<String, Checkpoint>,
}

impl Default for Contents {
    fn default() -> Self {
        Self { version: VERSION, accounts: BTreeMap::new() }
    }
}

impl Contents {
    fn read(path: &Path) -> io::Result<Self> {
        let contents: Self = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Self::default(),
            bytes => serde_json::from_slice(&bytes?)?,
        };
        match contents.version {
            VERSION => Ok(contents),
            _ => Err(io::Error::other("a later release wrote it")),
        }
    }
}

/// One account's entry in the file.
struct CheckpointFile {
    path: PathBuf,
    saved: Option<Checkpoint>,
}

impl CheckpointFile {
    fn save(&mut self, account: &str, checkpoint: Checkpoint) -> io::Result<()> {
        if self.saved.replace(checkpoint) == Some(checkpoint) {
            return Ok(());
        }
        let mut contents = Contents::read(&self.path).unwrap_or_default();
        contents.accounts.insert(account.to_owned(), checkpoint);
        let file = NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
        fs::write(&file, serde_json::to_vec(&contents)?)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

#[doc(hidden)]
impl Fleet {
    /// Checks the server's count against the one that `file` holds, and from then on keeps the file
    /// up to date. Call it once the clients are built, and before they send. It blocks.
    ///
    /// `own_bill` is what the job has spent, unless it is known to be one of several. `stated` is
    /// the user's word for what the account has spent, which settles any doubt.
    pub fn resume(
        &self,
        file: &Path,
        own_bill: Option<Cost>,
        stated: Option<Cost>,
    ) -> Result<(), ResumeError> {
        let contents = match Contents::read(file) {
            Err(error) if stated.is_none() => return Err(ResumeError::File(file.into(), error)),
            contents => contents.unwrap_or_default(),
        };
        let (mut connection, _) = self.server.connect()?;
        let shares = self.shared.shares();
        // A job knows its own bill only as a whole.
        let own_bill = own_bill.filter(|_| shares.len() == 1);
        for share in shares {
            let account = prefix(&share.keys.tag);
            let last = contents.accounts.get(&account).copied().unwrap_or_default();
            let mut resume = || resume(&mut *connection, &share, &last, own_bill, stated);
            if resume()?.is_err() {
                // The server may have just come back, and members that run are about to remind it.
                thread::sleep(Member::REJOIN_AFTER);
                resume()?.map_err(ResumeError::Lost)?;
            }
            let file = Mutex::new(CheckpointFile { path: file.into(), saved: None });
            let _ = share.keep_checkpoint.set(Box::new(move |checkpoint| {
                if let Err(cause) = lock(&file).save(&account, checkpoint) {
                    tracing::warn!(%cause, "cannot note the fleet's count in the job's folder");
                }
            }));
            share.save_checkpoint();
        }
        Ok(())
    }
}

fn resume(
    connection: &mut dyn Connection,
    share: &Share,
    last: &Checkpoint,
    own_bill: Option<Cost>,
    stated: Option<Cost>,
) -> Result<Result<(), LostSpend>, Outage> {
    until_accepted(|| {
        let mut snapshot = connection.read(&share.keys, &[])?;
        let (now, account) = (snapshot.now, &mut snapshot.account.record);
        if let Err(lost) = share.member().resume(account, last, own_bill, stated, now) {
            return Ok(Some(Err(lost)));
        }
        if !connection.commit(slice::from_ref(&snapshot), &Bill::default())? {
            return Ok(None);
        }
        share.member().committed(snapshot.account.record, [], now);
        Ok(Some(Ok(())))
    })
}
