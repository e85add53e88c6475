//! How long a run has left, and what it is waiting for.

use std::time::Duration;

use hashbrown::HashMap;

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
        self.outlook_for(self.unfinished() as u64, now)
    }

    /// The same if this many requests like its own are still to end: fewer before a cap stops the
    /// run, or more if the driver holds some back.
    pub fn outlook_for(&self, requests: u64, now: Time) -> Outlook {
        let scale = requests as f64 / self.unfinished().max(1) as f64;
        let gaps = self.rules.accounts().map(|account| Some(account.overall().account_rate?.gap));
        // One account may take all the work, so the quickest rate is the bound.
        let interval = gaps.min().flatten();
        let by_rate = interval.unwrap_or_default().as_secs_f64()
            * self.hosts.effort().tries_per_request()
            * requests as f64;
        let by_slots = self.hosts.time_for_all() * scale;
        let for_all = by_slots.max(by_rate);

        // A host's limits hold over all its price tiers.
        let busy = || self.hosts.queues().filter(|queue| queue.unfinished() > 0);
        let mut limited = HashMap::<&str, f64>::new();
        for queue in busy() {
            if let Some((seconds, _)) = queue.least_time(self.hosts.effort_of(queue)) {
                *limited.entry(&queue.host).or_default() += seconds * scale;
            }
        }
        let waits = busy().filter_map(|queue| {
            let least = limited.remove(&*queue.host).unwrap_or(0.0);
            Some((self.wait_for(queue, least, for_all, now)?, queue))
        });
        let mut waits: Vec<_> = waits.collect();
        waits.sort_by(|((_, a), one), ((_, b), other)| {
            b.total_cmp(a).then(one.host.cmp(&other.host))
        });
        let longest = waits.first().map_or(0.0, |((_, seconds), _)| *seconds).max(for_all);

        let left = longest + delay(&self.provider, now);
        let is_paced = by_rate > by_slots && by_rate >= longest;
        let trouble = self.provider.trouble.or(is_paced.then_some((Cause::AccountPaced, now)));
        let provider = trouble.filter(|_| requests > 0).map(|(cause, since)| Wait {
            host: None,
            cause,
            requests,
            lasted: now.since(since),
            interval: interval.filter(|_| cause == Cause::AccountPaced),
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

    /// How long a try usually takes, once there has been one.
    pub fn usual_try(&self) -> Option<Duration> {
        let effort = self.hosts.effort();
        duration(effort.per_try()).filter(|_| effort.is_known())
    }

    /// Why a host ends no sooner than the slots allow, if it does not, and in how many seconds. Its
    /// limits make it take the `least`.
    fn wait_for(
        &self,
        queue: &HostQueue,
        least: f64,
        for_all: f64,
        now: Time,
    ) -> Option<(Cause, f64)> {
        let own = least + delay(&queue.held, now);
        let rest = if queue.resting > 0 { queue.rested_by.since(now).as_secs_f64() } else { 0.0 };
        let trouble = queue.held.trouble.map(|(cause, _)| cause);
        let cause = match trouble.filter(|_| queue.held.is_parked() || queue.held.until.is_some()) {
            Some(cause) => cause,
            None if rest > own => Cause::Backoff,
            None => queue.least_time(self.hosts.effort_of(queue))?.1,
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
