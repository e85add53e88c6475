//! What a run tells its user, and what its user can tell it.

use std::collections::BTreeMap;

use retrywise_core::{Halt, Outlook, Try, Verdict};
use serde::Serialize;

use crate::error::Error;
use crate::store::{Loaded, Rereading, RunBill, Status, Tally, VanishedField};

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
    /// The policy said so, after a try with this verdict.
    Halted(Halt, Option<Verdict>),
    /// The other hosts are finished, but this one has a problem with its own account.
    Host(String, Option<Verdict>),
    /// A host, or host after host, gave only bad pages, or had lost all its pages.
    BadPages {
        /// The host, if the others went on.
        host: Option<String>,
        /// The verdict on the last of them.
        last: Verdict,
        /// Its body, from the job's folder.
        kept_file: Option<String>,
    },
    /// Another try could pass a cap that is not the job's alone: one in a fleet or a ledger, or an
    /// account's own.
    Cap {
        /// How each cap stands, in words.
        counts: String,
        /// Whether a fleet keeps them.
        is_a_fleets: bool,
    },
    /// The fleet's server or the ledger cannot be used, as these words say, so a cap cannot be kept.
    StoreAway(String),
    /// Links have added as many URLs as `max_urls` allows, and there are more.
    MaxUrls,
    /// This robots.txt could not be had, so the links to its site were not followed.
    NoRobots(String),
    /// The disk failed, or the job refused what the run brought.
    Failed(Error),
}

/// How a run ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Why it stopped early, if it did. Under `keep_fresh`, a cap is no such reason once every new
    /// URL has been fetched.
    pub stopped: Option<Stopped>,
    /// Its own part of the job's bill.
    pub this_run: RunBill,
    /// What became of the requests that had come due again.
    pub refreshed: Refreshed,
    /// The fields that hosts no longer give, the most widely missed first.
    pub vanished_fields: Vec<VanishedField>,
    /// The fields that no page has, if this run is the first with their sources.
    pub unfound_fields: Vec<String>,
    /// What its links have come to, if it follows any.
    pub followed: Option<Followed>,
    /// The job as it now stands, without its hosts.
    pub status: Status,
}

/// What a job's links have come to.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Followed {
    /// The URLs that they have added to its input.
    pub urls: u64,
    /// Each selector that gives no link on some of the input's hosts, and those hosts.
    pub unmatched: BTreeMap<String, Vec<String>>,
    /// How many pages were spared `expect_*` for their links, though their selector also finds
    /// pages that pass, and the URL of one.
    pub doubtful: Option<(u64, String)>,
    /// One of the links that a robots.txt forbids.
    pub forbidden: Option<String>,
}

/// What became of the requests that a run set out to refresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Refreshed {
    /// They came with another value in a field, or came back. With no fields, any byte counts.
    pub changed: u64,
    /// They came as they were.
    pub unchanged: u64,
    /// They could not be had, and keep any old pages.
    pub failed: u64,
    /// Their pages are missing.
    pub missing: u64,
    /// The run stopped before it came to them.
    pub left: u64,
}

/// Something that a run's user may want to see.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// How things stand. It comes a few times a second.
    Progress(Progress<'a>),
    /// The sitemaps that could be had are read, so this is all that the input holds.
    Loaded(&'a Loaded),
    /// The pages on disk are being read again for new fields, before anything is sent.
    Rereading(Rereading),
    /// A try for this host failed, and is to be retried.
    Retry(&'a str, &'a Try),
    /// A try for this host has passed its timeout. It may be paid for, so it is still listened to.
    Late(&'a str),
    /// This host, or with none the provider, has been parked.
    Parked(Option<&'a str>),
    /// Patience with this host, or with none the provider, has run out.
    GaveUp(Option<&'a str>),
    /// Nothing more is bought from this host, whose pages have turned out like this one.
    Turned(&'a str, &'a Verdict),
    /// The provider refuses this host as a whole.
    DomainRefused(&'a str, &'a Verdict),
    /// The page of this URL repeats an API key.
    KeyInPage(&'a str),
    /// The fleet's server or the ledger cannot be used, as these words say.
    StoreAway(&'a str),
    /// It is back.
    StoreBack,
}

/// How a run stands.
#[derive(Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The pages that this run has got.
    pub pages: u64,
    /// The requests that it has ended with no page.
    pub set_aside: u64,
    /// Those that it has yet to end.
    pub left: u64,
    /// Tries in flight.
    pub in_flight: usize,
    /// The job's pages and its bill, earlier runs included. The other counts are as they were when
    /// this run began.
    pub tally: &'a Tally,
    /// What lies ahead.
    pub outlook: &'a Outlook,
}
