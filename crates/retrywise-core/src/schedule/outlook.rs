//! How long a run has left, and what it is waiting for.

use std::time::Duration;

use super::Scheduler;
use super::held::Held;
use super::host_queue::HostQueue;
use crate::types::{Cause, Time};

/// This many waits are listed.
const LISTED: usize = 5;
/// A host's limit is among what a run waits for if it takes this share of the slots' time for all.
const NEARLY_ALL: f64 = 0.9;

/// What lies ahead of a run.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Outlook {
    /// None before the first answer, and while a park leaves it open.
    pub time_left: Option<Duration>,
    /// What keeps the run from ending sooner, the longest first.
    pub waits: Vec<Wait>,
    /// How many more hosts are waited for.
    pub more_waits: usize,
}

/// A host, or the provider, that a run waits for.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Wait {
    /// None for the provider.
    pub host: Option<String>,
    /// Why. [`Cause::Share`] stands for `host_concurrency`, and [`Cause::Backoff`] for retries and
    /// later passes.
    pub cause: Cause,
    /// How many requests it has left.
    pub requests: u64,
    /// How long its pause or park has lasted.
    pub lasted: Duration,
    /// The time between two of its tries, under a rate.
    pub interval: Option<Duration>,
    /// How long it will take. None while it is parked.
    pub time_left: Option<Duration>,
}

impl Scheduler {
    /// What lies ahead, at today's latencies and limits. It looks at every host.
    pub fn outlook(&self, now: Time) -> Outlook {
        let for_all = self.hosts.time_for_all();
        let busy = self.hosts.queues().filter(|queue| queue.unfinished() > 0);
        let waits = busy.filter_map(|queue| Some((self.wait_for(queue, for_all, now)?, queue)));
        let mut waits: Vec<_> = waits.collect();
        waits.sort_by(|((_, a), one), ((_, b), other)| {
            b.total_cmp(a).then(one.host.cmp(&other.host))
        });
        let longest = waits.first().map_or(0.0, |((_, seconds), _)| *seconds).max(for_all);

        let requests = self.unfinished() as u64;
        let provider = self.provider.trouble.filter(|_| requests > 0);
        let left = longest + delay(&self.provider, now);
        let provider = provider.map(|(cause, since)| Wait {
            host: None,
            cause,
            requests,
            lasted: now.since(since),
            interval: None,
            time_left: duration(left),
        });
        let hosts = waits.iter().take(LISTED).map(|&((cause, seconds), queue)| Wait {
            host: Some(queue.host.to_string()),
            cause,
            requests: queue.unfinished() as u64,
            lasted: queue.held.trouble.map_or(Duration::ZERO, |(_, since)| now.since(since)),
            interval: queue.limits.interval.filter(|_| cause == Cause::HostPaced),
            time_left: duration(seconds),
        });
        Outlook {
            time_left: duration(left).filter(|_| self.hosts.effort().is_known()),
            waits: provider.into_iter().chain(hosts).collect(),
            more_waits: waits.len().saturating_sub(LISTED),
        }
    }

    /// Why a host ends no sooner than the slots allow, if it does not, and in how many seconds.
    fn wait_for(&self, queue: &HostQueue, for_all: f64, now: Time) -> Option<(Cause, f64)> {
        let least = queue.least_time(self.hosts.effort_of(queue));
        let own = least.map_or(0.0, |(seconds, _)| seconds) + delay(&queue.held, now);
        let rest = if queue.resting > 0 { queue.rested_by.since(now).as_secs_f64() } else { 0.0 };
        let trouble = queue.held.trouble.map(|(cause, _)| cause);
        let cause = match trouble.filter(|_| queue.held.is_parked() || queue.held.until.is_some()) {
            Some(cause) => cause,
            None if rest > own => Cause::Backoff,
            None => least?.1,
        };
        Some((cause, own.max(rest))).filter(|&(_, seconds)| seconds >= NEARLY_ALL * for_all)
    }
}

/// The seconds for which nothing goes. A park has no known end.
fn delay(held: &Held, now: Time) -> f64 {
    match held.is_parked() {
        true => f64::INFINITY,
        false => held.until.map_or(0.0, |until| until.since(now).as_secs_f64()),
    }
}

fn duration(seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(seconds).ok()
}
