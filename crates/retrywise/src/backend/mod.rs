//! Where an account's records live: in this process, or in Redis.

mod memory;
#[cfg(feature = "fleet")]
mod redis;

use std::fmt::Debug;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use retrywise_core::{Action, Cost, Fetch, Money, Rules, Time, Usage, Verdict};
use tokio::sync::Notify;

pub(crate) use self::memory::{InProcess, Memory};
#[cfg(feature = "fleet")]
pub use self::redis::{Fleet, ResumeError};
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
}

/// The records and wait queues of one policy's accounts. The steps are those of the core's `Engine`, and each
/// wakes whoever it frees.
pub(crate) trait Backend: Debug + Send + Sync {
    /// Safe to cancel: a try that was let through meanwhile is given back, unspent.
    fn next<'a>(&'a self, fetch: &'a mut Fetch, waker: &'a Waker) -> Stepping<'a>;

    fn settle<'a>(&'a self, fetch: &'a mut Fetch, verdict: Verdict) -> Stepping<'a>;

    fn leave(&self, fetch: &mut Fetch);

    /// Has the cap count what a job spent before this process.
    fn spent_before(&self, account: usize, cost: Cost, paid: Money);

    /// Bounds the hosts' records, if they are in this process's memory.
    fn remember_at_most(&self, _hosts: usize) {}

    /// The time on the records' own clock.
    fn now(&self) -> Time;

    fn usage(&self) -> Usage;

    fn sharing(&self) -> Sharing;
}

/// Whether an account's records are shared with other processes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// They are this process's own.
    Alone,
    /// They are a fleet's, so the spend is the whole account's.
    Shared,
    /// The fleet's server is away, for this reason. A spend cap lets nothing through meanwhile.
    CutOff(String),
}

fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        waker.notify_one();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
