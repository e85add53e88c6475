//! How long a run has left, and what it is waiting for.

use std::time::Duration;

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::Scheduler;
use super::held::Held;
use super::host_queue::HostQueue;
use crate::types::{Cause, Time};

/// The most hosts that an outlook lists.
const LISTED: usize = 5;
/// A host is listed if it needs at least this share of the time that the whole run needs.
const NEARLY_ALL: f64 = 0.9;

/// How long a run has left, and what it waits for. The times are whole numbers, for display.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outlook {
    /// The estimate. None before the first answer, or while a park or an unread sitemap makes it
    /// unknown.
    pub seconds_left: Option<u64>,
    /// The requests that are still to end.
    pub requests_left: u64,
    /// What keeps the run from ending sooner, the longest first.
    pub waiting_for: Vec<Wait>,
    /// How many more hosts are waited for.
    pub other_waits: usize,
    /// The first hosts from which the run buys no more, as their answers have turned bad.
    pub stopped_hosts: Vec<String>,
}

impl Outlook {
    /// Clears everything that no longer holds once the run has ended.
    pub fn end(&mut self) {
        *self = Self { stopped_hosts: std::mem::take(&mut self.stopped_hosts), ..Self::default() };
    }
}

/// A host, or the provider, that a run waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wait {
    /// The host's name. None for the provider.
    pub host: Option<String>,
    /// Why. [`Cause::Share`] stands for `host_concurrency`, [`Cause::Backoff`] for retries and later
    /// passes, and [`Cause::Slot`] for slots or credits that others hold.
    pub cause: Cause,
    /// How many requests are left for the host or provider.
    pub requests: u64,
    /// How long the pause or the park has lasted.
    pub seconds_so_far: u64,
    /// How long the remaining requests will take, if that is known.
    pub seconds_left: Option<u64>,
    /// The time between two tries, if a rate is the cause.
    pub interval_ms: Option<u64>,
}

impl Scheduler {
    /// Estimates the rest of the run from the present latencies and limits. `requests` is how many
    /// are still to end: the [`unfinished`](Self::unfinished), or fewer if a cap comes first. This
    /// visits every host.
    pub fn outlook(&self, requests: u64, now: Time) -> Outlook {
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
            if let Some((seconds, _)) = self.hosts.least_time(queue) {
                let sum = limited.entry(&queue.host).or_default();
                // A domain's time already includes all its queues.
                *sum = seconds * scale + if queue.limits.domain.is_some() { 0.0 } else { *sum };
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
            seconds_so_far: now.since(since).as_secs(),
            interval_ms: interval.filter(|_| cause == Cause::AccountPaced).map(millis),
            seconds_left: whole(left),
        });
        let hosts = waits.iter().take(LISTED).map(|&((cause, seconds), queue)| Wait {
            host: Some(queue.host.to_string()),
            cause,
            requests: queue.unfinished() as u64,
            seconds_so_far: queue.held.trouble.map_or(0, |(_, since)| now.since(since).as_secs()),
            interval_ms: queue.limits.interval.filter(|_| cause == Cause::HostPaced).map(millis),
            seconds_left: whole(seconds),
        });
        Outlook {
            seconds_left: whole(left).filter(|_| self.hosts.effort().is_known()),
            requests_left: requests,
            waiting_for: provider.into_iter().chain(hosts).collect(),
            other_waits: waits.len().saturating_sub(LISTED),
            stopped_hosts: self.turned.clone(),
        }
    }

    /// How long a try usually takes, once there has been one.
    pub fn usual_try(&self) -> Option<Duration> {
        let effort = self.hosts.effort();
        Duration::try_from_secs_f64(effort.per_try()).ok().filter(|_| effort.is_known())
    }

    /// Why a host will take about as long as the whole run or longer, and how many seconds. None if
    /// it ends sooner. `least` is the time that the host's limits allow.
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
            None => self.hosts.least_time(queue)?.1,
        };
        Some((cause, own.max(rest))).filter(|&(_, seconds)| seconds >= NEARLY_ALL * for_all)
    }
}

/// The seconds until a request may go. A park has no known end.
fn delay(held: &Held, now: Time) -> f64 {
    match held.is_parked() {
        true => f64::INFINITY,
        false => held.until.map_or(0.0, |until| until.since(now).as_secs_f64()),
    }
}

fn whole(seconds: f64) -> Option<u64> {
    seconds.is_finite().then_some(seconds as u64)
}

fn millis(time: Duration) -> u64 {
    time.as_millis() as u64
}
