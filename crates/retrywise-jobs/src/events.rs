//! What a run tells its user, and what its user can tell it.

use std::collections::BTreeMap;

use retrywise_core::{Halt, Outlook, Try, Verdict};
use serde::Serialize;

use crate::error::Error;
use crate::store::{FieldlessHost, Loaded, Rereading, RunBill, Status, Tally, VanishedField};

/// How to stop a run early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// Send nothing more, and keep the tries in flight.
    Drain,
    /// Leave at once. The tries in flight become uncertain.
    Leave,
}

/// Why a run ended before its work did.
#[derive(Debug)]
pub enum Stopped {
    /// The user asked.
    Interrupted,
    /// The scheduler halted the run, after a try with this verdict.
    Halted(Halt, Option<Verdict>),
    /// The other hosts are finished, but this site has refused the user's own account with it.
    Host(String, Option<Verdict>),
    /// A host, or host after host, gave only bad pages, or had lost all its pages.
    BadPages {
        /// The host, if the other hosts went on. None if the whole run stopped.
        host: Option<String>,
        /// The verdict on the last bad page.
        last: Verdict,
        /// The file of the last bad page, relative to the job's folder.
        kept_file: Option<String>,
    },
    /// Another try could exceed a cap that the job shares with others: a fleet's, a ledger's or an
    /// account's.
    Cap {
        /// How each cap stands, in words.
        counts: String,
        /// Whether a fleet keeps the counts.
        is_a_fleets: bool,
    },
    /// The fleet's server or the ledger cannot be used, so a cap cannot be enforced. The text says
    /// why.
    StoreAway(String),
    /// Links have added as many URLs as `max_urls` allows, and there are more.
    MaxUrls,
    /// This robots.txt could not be fetched, so the links to its site were not followed.
    NoRobots(String),
    /// The disk failed, or the job refused what the run brought.
    Failed(Error),
}

/// How a run ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Why the run stopped early, if it did. Under `keep_fresh`, reaching a cap does not count once
    /// every new URL has been fetched.
    pub stopped: Option<Stopped>,
    /// This run's part of the job's bill.
    pub this_run: RunBill,
    /// What became of the requests that had come due again.
    pub refreshed: Refreshed,
    /// The fields that hosts no longer give, the most widely missed first.
    pub vanished_fields: Vec<VanishedField>,
    /// The hosts on whose pages this run has found no field at all.
    pub fieldless_hosts: Vec<FieldlessHost>,
    /// The fields that no page has. This is checked only in the first run with their definitions.
    pub unfound_fields: Vec<String>,
    /// The result of following links, if the job follows any.
    pub followed: Option<Followed>,
    /// The job's status after the run.
    pub status: Status,
}

/// The result of following a job's links.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Followed {
    /// How many URLs the links have added to the input.
    pub urls: u64,
    /// Each selector that gives no link on some of the input's hosts, and those hosts.
    pub unmatched: BTreeMap<String, Vec<String>>,
    /// Pages that failed `expect_*` but passed because they have links, although the selector that
    /// found them also finds pages that pass. This has their number, and the URL of one.
    pub doubtful: Option<(u64, String)>,
    /// An example of a link that a robots.txt forbids.
    pub forbidden: Option<String>,
}

/// What became of the requests that a run set out to refresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Refreshed {
    /// Pages that have a new value in a field, or are no longer missing. With no fields, any
    /// changed byte counts.
    pub changed: u64,
    /// Pages that had not changed.
    pub unchanged: u64,
    /// Requests that failed. They keep any old page.
    pub failed: u64,
    /// Pages that are missing from their sites.
    pub missing: u64,
    /// Requests that the run did not reach before it stopped.
    pub left: u64,
}

/// Something that a run's user may want to see.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// The run's progress. This comes a few times a second.
    Progress(Progress<'a>),
    /// Every sitemap that could be fetched has been read, so the whole input is now known.
    Loaded(&'a Loaded),
    /// The pages on disk are being read again for new fields, before anything is sent.
    Rereading(Rereading),
    /// A try for this host failed, and is to be retried.
    Retry(&'a str, &'a Try),
    /// A try for this host has passed its timeout. It may be paid for, so the run keeps waiting for
    /// it.
    Late(&'a str),
    /// This host has been parked. None means the provider.
    Parked(Option<&'a str>),
    /// The run has stopped waiting for this host. None means the provider.
    GaveUp(Option<&'a str>),
    /// Nothing more is bought from this host, because it keeps giving pages with this verdict.
    Turned(&'a str, &'a Verdict),
    /// The provider refuses this host as a whole.
    DomainRefused(&'a str, &'a Verdict),
    /// The page of this URL repeats an API key.
    KeyInPage(&'a str),
    /// The fleet's server or the ledger cannot be used. The text says why.
    StoreAway(&'a str),
    /// The fleet's server or the ledger works again.
    StoreBack,
}

/// How a run stands.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The pages that this run has got.
    pub pages: u64,
    /// The requests that this run has ended with no page.
    pub set_aside: u64,
    /// The requests that this run has yet to end.
    pub left: u64,
    /// Tries in flight.
    pub in_flight: usize,
    /// The job's pages and its bill, earlier runs included. The other counts are as they were when
    /// this run began.
    pub tally: &'a Tally,
    /// The time left, and what the run waits for.
    pub outlook: &'a Outlook,
}
