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
    /// The URL's host. None for an invalid line.
    pub host: Option<String>,
    /// The file or the sitemap that first named the request.
    pub input: Option<String>,
    /// The request's line in that input.
    pub line: u64,
    /// The ids that the input gave the request.
    pub ids: Vec<String>,
    /// The request's state.
    pub state: State,
    /// Why the last fetch ended, or what is wrong with an invalid line.
    pub reason: Option<String>,
    /// The HTTP status of the page, or else of the last try.
    pub status: Option<u16>,
    /// The provider's error code, the transport's failure, or the page check that failed.
    pub code: Option<String>,
    /// Whether the request was rejected because its page is missing.
    pub missing: bool,
    /// Whether the last run's input named the request.
    pub listed: bool,
    /// The request's tries over all runs.
    pub tries: u64,
    /// The credits that the tries cost.
    pub credits: u64,
    /// The further credits that the tries may have cost.
    pub credits_uncertain: u64,
    /// The tries' bytes on the wire.
    pub bytes: u64,
    /// The page's file, relative to the job's folder.
    pub file: Option<String>,
    /// The file of a paid body that is not a good page. For a missing page, its last good copy.
    pub kept_file: Option<String>,
    /// Whether the body came from Autoparse, because Extract did not serve the page.
    pub fell_back: bool,
    /// The route of the page, or else of the last try.
    pub route: Option<String>,
    /// The tries' cost in money, at the prices of the time, if the job has prices.
    pub cost: Option<Money>,
    /// The URL at which the redirects ended.
    pub final_url: Option<String>,
    /// The body's `Content-Type`.
    pub content_type: Option<String>,
    /// When the body or the last answer came, as in `2025-01-31T12:00:00.000Z`.
    pub fetched_at: Option<String>,
    /// Whether the body came from the cache.
    pub cached: bool,
    /// Whether the last refresh changed the row: a field differs (or, with no fields, any byte), or
    /// the page went missing or came back. None if there was no refresh, or it failed. Under
    /// `keep_fresh`, only a refresh in the last run counts.
    pub changed: Option<bool>,
    /// How the last refresh failed, if it did. The row then keeps its old page.
    pub refresh_failure: Option<RefreshFailure>,
    /// The values that were read from the page, if the job has fields.
    pub fields: Option<Fields>,
    /// How many links away from the input the page is.
    pub depth: u32,
    /// The URL of the page that links to this page, if no input names it.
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
    /// Reads the exact bytes of the row's page.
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

    /// The other cells of the input's row, by column name.
    pub fn columns(&self) -> HashMap<String, String> {
        serde_json::from_str(self.columns.get()).unwrap_or_default()
    }
}
