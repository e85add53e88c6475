//! What a run tells its user, and what its user can tell it.

use std::time::Duration;

use retrywise_core::{Cause, Cost, Halt, Try, Verdict};

use crate::error::Error;
use crate::store::{Loaded, Tally};

/// What the user wants of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interrupt {
    /// Go on.
    #[default]
    None,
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
    /// The fleet has spent this much, and another try could pass the account's cap.
    FleetCap(Cost),
    /// The fleet's server is away for this reason, so a spend cap cannot be kept.
    FleetAway(String),
    /// The disk failed.
    Disk(Error),
}

/// Something that a run's user may want to see.
#[derive(Debug)]
pub enum Event<'a> {
    /// How things stand. It comes a few times a second.
    Progress(Progress<'a>),
    /// This many sitemaps are about to be fetched. Pages wait until all have been read.
    FetchingSitemaps(u64),
    /// The sitemaps that could be had are read, so this is all that the input holds.
    Loaded(&'a Loaded),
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
    /// The fleet's server has gone away, for this reason.
    FleetAway(&'a str),
    /// The fleet's server is back.
    FleetBack,
}

/// How a run stands.
#[derive(Debug)]
pub struct Progress<'a> {
    /// The whole job, earlier runs included.
    pub tally: &'a Tally,
    /// Tries in flight.
    pub in_flight: usize,
    /// What the run waits for, while it can do nothing else.
    pub waiting: Option<Waiting<'a>>,
}

/// What an idle run waits for.
#[derive(Debug)]
pub struct Waiting<'a> {
    /// The host whose turn comes first; none for the provider.
    pub host: Option<&'a str>,
    /// How many more hosts are waiting.
    pub other_hosts: usize,
    /// Why. [`Cause::Backoff`] stands for the wait between passes.
    pub cause: Cause,
    /// How long that has lasted.
    pub lasted: Duration,
    /// How long until the next try.
    pub next: Duration,
}

impl Waiting<'_> {
    /// For a slot or credits that tries other than the run's own hold. There is no telling how long.
    pub(super) fn for_a_slot(lasted: Duration) -> Self {
        Self { host: None, other_hosts: 0, cause: Cause::Slot, lasted, next: Duration::ZERO }
    }
}
