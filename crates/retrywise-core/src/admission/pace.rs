//! Spaces tries evenly, at a rate that was set or learned.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, GateBlock, Permit, Probe, Records};
use crate::profile::HostKey;
use crate::types::{Cause, Time, Verdict};

/// A try that is at most this late keeps its place in the timetable. Otherwise every timer's
/// lateness would lower the rate.
const TOLERANCE: Duration = Duration::from_millis(10);

/// When the last try was due. The gap is not stored, so a new rate holds at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Pace(Option<Time>);

impl Pace {
    fn due(self, gap: Option<Duration>) -> Option<Time> {
        Some(self.0? + gap?)
    }

    fn check(self, cause: Cause, gap: Option<Duration>, now: Time) -> Result<(), GateBlock> {
        let due = self.due(gap).filter(|&due| now < due);
        due.map_or(Ok(()), |due| Err(GateBlock { gap, ..GateBlock::new(cause, now, due) }))
    }

    fn after_a_try(self, gap: Option<Duration>, now: Time) -> Self {
        let kept = self.due(gap).filter(|&due| now <= due + TOLERANCE);
        Self(gap.map(|_| kept.unwrap_or(now)))
    }
}

/// The timetable that the hosts under one domain share, where the policy gives it a `rate`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DomainPace {
    domain: HostKey,
    pace: Pace,
    /// After this time the entry holds no try back, and is dropped.
    expires: Time,
}

impl Records<'_> {
    pub(super) fn check_host_pace(&self, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        let (gap, while_closed) = (self.host_gap(ask), self.gap_while_closed(ask));
        let turn = self.host_pace(ask).check(Cause::HostPaced, gap.max(while_closed), now);
        turn.map_err(|block| {
            // Poll, since any answer may show that the limit has lifted, and nothing wakes a paced
            // call.
            let poll = now.deadline(while_closed.map(Probe::poll_after));
            GateBlock { until: block.until.min(poll), gap, ..block }
        })
    }

    pub(super) fn check_account_pace(&self, ask: &Ask<'_>, now: Time) -> Result<(), GateBlock> {
        self.account.pace.check(Cause::AccountPaced, account_gap(ask), now)
    }

    /// The learned gap, if it is what limits the host now. Only then does a try's result test the
    /// gap.
    pub(super) fn gap_in_use(&self, now: Time) -> Option<Duration> {
        self.learned_gap().filter(|&gap| now.since(self.host.last_try) <= gap + gap / 2 + TOLERANCE)
    }

    pub(super) fn take_turn(&mut self, ask: &Ask<'_>, now: Time) {
        let gap = self.host_gap(ask).max(self.gap_while_closed(ask));
        self.set_host_pace(ask, self.host_pace(ask).after_a_try(gap, now), now);
        self.account.pace = self.account.pace.after_a_try(account_gap(ask), now);
    }

    pub(super) fn learn_rate(
        &mut self,
        ask: &Ask<'_>,
        permit: &Permit,
        verdict: &Verdict,
        now: Time,
    ) {
        if !ask.tuning.learns_a_rate() {
            return;
        }
        if verdict.is_over_a_rate_limit() {
            self.host.rate_limit.refused(permit, verdict.retry_after, now);
        } else if verdict.is_served() {
            self.host.rate_limit.served(ask, permit, now);
        }
        // A rate that has just been learned holds from the last try.
        if self.learned_gap().is_some() {
            self.host.pace.0.get_or_insert(self.host.last_try);
        }
    }

    /// Whether the learned rate spaces the tries after this refusal, so that it needs no pause.
    pub(super) fn is_left_to_the_pace(&self, ask: &Ask<'_>, verdict: &Verdict, now: Time) -> bool {
        ask.tuning.learns_a_rate()
            && verdict.is_over_a_rate_limit()
            && !verdict.is_a_block()
            && self.host.rate_limit.is_in_play(now)
    }

    /// Whether a refusal is put down to the site's limit, and not to its URL: the host gave pages
    /// a moment ago, and has given none since this call first failed.
    pub(crate) fn has_met_a_rate_limit(&self, ask: &Ask<'_>, verdict: &Verdict, now: Time) -> bool {
        ask.tuning.pause
            && self.is_left_to_the_pace(ask, verdict, now)
            && self.host.rate_limit.explains(ask, now)
    }

    /// By when the next try should have had its turn, if any rate is in force.
    pub(crate) fn next_turn(&self, ask: &Ask<'_>) -> Option<Time> {
        let own = match ask.least_gap() {
            Some(_) => self.host_pace(ask).due(self.host_gap(ask)),
            None => self.host.rate_limit.next_page_by().filter(|_| ask.tuning.learn_rate),
        };
        own.max(self.account.pace.due(account_gap(ask)))
    }

    /// Copies the host's latest turn to every account's record, so that one rate covers all
    /// accounts.
    pub(crate) fn share_pace(accounts: &mut [Records<'_>], ask: &Ask<'_>, now: Time) {
        let latest =
            accounts.iter().map(|records| records.host_pace(ask)).max().unwrap_or_default();
        for records in accounts.iter_mut().filter(|records| records.host_pace(ask) != latest) {
            records.set_host_pace(ask, latest, now);
        }
    }

    /// The time between two tries that the host's answers have taught, if any.
    pub(crate) fn learned_gap(&self) -> Option<Duration> {
        self.host.rate_limit.gap()
    }

    pub(super) fn gap_while_closed(&self, ask: &Ask<'_>) -> Option<Duration> {
        self.host.rate_limit.gap_while_closed().filter(|_| ask.tuning.learns_a_rate())
    }

    fn host_gap(&self, ask: &Ask<'_>) -> Option<Duration> {
        let learned = || self.learned_gap().filter(|_| ask.tuning.learn_rate);
        ask.tuning.rate.map(|rate| rate.gap).or_else(learned).max(ask.options.crawl_delay)
    }

    fn host_pace(&self, ask: &Ask<'_>) -> Pace {
        let Some(domain) = ask.tuning.rate_domain else { return self.host.pace };
        let shared = self.account.domains.iter().find(|shared| shared.domain == domain);
        shared.map(|shared| shared.pace).unwrap_or_default()
    }

    fn set_host_pace(&mut self, ask: &Ask<'_>, pace: Pace, now: Time) {
        let Some(domain) = ask.tuning.rate_domain else {
            self.host.pace = pace;
            return;
        };
        let expires = pace.due(self.host_gap(ask)).unwrap_or(now) + TOLERANCE;
        self.account.domains.retain(|other| other.domain != domain && now <= other.expires);
        self.account.domains.push(DomainPace { domain, pace, expires });
    }
}

fn account_gap(ask: &Ask<'_>) -> Option<Duration> {
    ask.overall.account_rate.map(|rate| rate.gap)
}
