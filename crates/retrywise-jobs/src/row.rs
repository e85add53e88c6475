//! A request's result: a line of `results.jsonl`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{fs, io};

use retrywise_core::{Fields, Money};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::state::State;
use crate::store::Receipt;

/// What became of one distinct request, or of one invalid line.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The URL, with its secrets blanked.
    pub url: String,
    /// Its host. None for an invalid line.
    pub host: Option<String>,
    /// The file or the sitemap that first named it,
    pub input: Option<String>,
    /// and the line there.
    pub line: u64,
    /// The ids that the input gave it.
    pub ids: Vec<String>,
    /// Where it stands.
    pub state: State,
    /// Why its last fetch ended, or what is wrong with an invalid line.
    pub reason: Option<String>,
    /// The status of its page, or else of its last try.
    pub status: Option<u16>,
    /// The provider's error, the transport's failure or the page check that it failed.
    pub code: Option<String>,
    /// Whether it is rejected as a missing page.
    pub missing: bool,
    /// Whether the last run's input named it.
    pub listed: bool,
    /// Its tries over all runs,
    pub tries: u64,
    /// the credits that they cost,
    pub credits: u64,
    /// those that they may have cost,
    pub credits_uncertain: u64,
    /// and their bytes on the wire.
    pub bytes: u64,
    /// Its page, from the job's folder.
    pub file: Option<String>,
    /// A body that was paid for and is not its page. For a missing page, its last good one.
    pub kept_file: Option<String>,
    /// Whether its body is Autoparse's, since Extract did not serve it.
    pub fell_back: bool,
    /// The route of its page, or else of its last try.
    pub route: Option<String>,
    /// Its bill in money, at the prices of the time, if the job has any.
    pub cost: Option<Money>,
    /// Where its body's redirects ended.
    pub final_url: Option<String>,
    /// Its body's `Content-Type`.
    pub content_type: Option<String>,
    /// When its body or its last answer came, as in `2025-01-31T12:00:00.000Z`.
    pub fetched_at: Option<String>,
    /// Whether its body came from the cache.
    pub cached: bool,
    /// Whether its last refresh changed it: in a field, or in its bytes if it has no fields, or by
    /// finding it missing or back. None if there was none, or it failed. Under `keep_fresh`, only
    /// a refresh in the last run counts.
    pub changed: Option<bool>,
    /// How its last refresh failed, if it did. It then keeps its old page.
    pub refresh_failure: Option<RefreshFailure>,
    /// The values that were read from its page, if the job has fields.
    pub fields: Option<Fields>,
    /// How many links lead to it from the input.
    pub depth: u32,
    /// The URL of the page that links to it, if no input names it.
    pub parent: Option<String>,
    pub(crate) columns: Box<RawValue>,
    #[serde(skip)]
    pub(crate) receipt: Receipt,
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

/// How a refresh failed, in the terms of a [`Row`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "they are a row's fields")]
pub struct RefreshFailure {
    pub state: State,
    pub reason: Option<String>,
    pub status: Option<u16>,
    pub code: Option<String>,
}

impl Row {
    /// The exact bytes of its page.
    ///
    /// # Errors
    ///
    /// If it is not [done](State::Done), or its file cannot be read.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        let no_page = || {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("{} is {}, and has no page", self.url, self.state),
            )
        };
        fs::read(self.folder.join(self.file.as_ref().ok_or_else(no_page)?))
    }

    /// The other cells of its row of input, by their columns' names.
    pub fn columns(&self) -> HashMap<String, String> {
        serde_json::from_str(self.columns.get()).unwrap_or_default()
    }
}
