//! Where an account's records live: in this process, in a ledger, or in Redis.

mod ledger;
mod memory;
#[cfg(feature = "fleet")]
mod redis;
mod shared;

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use retrywise_core::{Action, Fetch, Rules, Spent, Time, Usage, Verdict};
use tokio::sync::Notify;

pub use self::ledger::{Book, BookError, Entry, Ledger};
pub(crate) use self::memory::{InProcess, Memory};
#[cfg(feature = "fleet")]
pub use self::redis::{Fleet, ResumeError};
pub use self::shared::{Membership, Operation};
use crate::cache::Warn;
use crate::error::Error;
use crate::transport::Meter;

/// Wakes one fetch that waits for a slot.
pub(crate) type Waker = Arc<Notify>;

type Opened = Result<Box<dyn Backend>, Error>;
type Stepping<'a> = Pin<Box<dyn Future<Output = Action> + Send + 'a>>;

/// A place for the records of any number of accounts.
pub(crate) trait Store: Send + Sync {
    /// The accounts of these rules, in their order. Each has a secret that tells it from any other,
    /// an API key or a proxy's URL, and a meter whose count goes towards the cap.
    fn open(&self, rules: &Rules, secrets: &[String], meters: &[Meter]) -> Opened;

    /// Whether it is there only for want of a job, which would keep the count itself.
    fn is_unasked(&self) -> bool {
        false
    }
}

/// The records and wait queues of one policy's accounts. The steps are those of the core's `Engine`, and each
/// wakes whoever it frees.
pub(crate) trait Backend: Debug + Send + Sync {
    /// Safe to cancel: a try that was let through meanwhile is given back, unspent.
    fn next<'a>(&'a self, fetch: &'a mut Fetch, waker: &'a Waker) -> Stepping<'a>;

    fn settle<'a>(&'a self, fetch: &'a mut Fetch, verdict: Verdict) -> Stepping<'a>;

    fn leave(&self, fetch: &mut Fetch);

    /// Has the cap count what a job spent before this process.
    fn spent_before(&self, account: usize, bills: [Spent; 2]);

    /// Marks the tries on a ledger's bill as those of this job, which has them on its own too.
    fn bill_to(&self, _job: i64) {}

    /// Bounds the hosts' records, if they are in this process's memory.
    fn remember_at_most(&self, _hosts: usize) {}

    /// The time on the records' own clock.
    fn now(&self) -> Time;

    fn usage(&self) -> Usage;

    /// That of each account.
    fn usages(&self) -> Vec<Usage>;

    /// None if the records are this process's own.
    fn membership(&self) -> Option<&Membership> {
        None
    }
}

/// Whether an account's records are shared with other processes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// They are this process's own.
    Alone,
    /// They are a fleet's or a ledger's, so the spend is the whole account's.
    Shared,
    /// Their store cannot be used, as these words say. A spend cap lets nothing through meanwhile.
    CutOff(String),
}

/// The ledger that these rules call for, or else memory.
pub(crate) fn store_for(rules: &Rules, is_a_server: bool, Warn(warn): &Warn) -> Arc<dyn Store> {
    let warn = warn.clone();
    match Ledger::of(rules, is_a_server, move |words| warn(words)) {
        Some(ledger) => Arc::new(ledger),
        None => Arc::new(InProcess),
    }
}

fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        waker.notify_one();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
