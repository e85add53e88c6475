//! What a scheduler needs to know of a host in order to tell how long its requests will take.

use std::time::Duration;

use super::Fetch;
use crate::policy::Tuning;
use crate::profile::HostKey;

/// The most that the gate allows one host, however many slots are free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct HostLimits {
    /// The least time between two tries: by the policy's `rate`, or else by a learned one.
    pub(crate) interval: Option<Duration>,
    /// The domain whose hosts all share `interval`.
    pub(crate) domain: Option<HostKey>,
    /// The most tries in flight, by `host_concurrency`.
    pub(crate) slots: Option<u32>,
}

impl HostLimits {
    /// The limits that the policy sets, without any learned rate.
    pub(crate) fn of(tuning: &Tuning) -> Self {
        let interval = tuning.rate.map(|rate| rate.gap);
        Self { interval, domain: tuning.rate_domain, slots: tuning.host_concurrency }
    }
}

impl Fetch {
    /// The host's limits: the policy's, plus any crawl delay and any rate learned by the last step.
    pub(crate) fn host_limits(&self) -> HostLimits {
        let tuning = self.call.tuning();
        let learned = self.learned_gap.filter(|_| tuning.learn_rate);
        let set = HostLimits::of(tuning);
        HostLimits { interval: set.interval.or(learned).max(self.call.options.crawl_delay), ..set }
    }
}
