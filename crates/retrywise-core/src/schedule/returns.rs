//! What the scheduler does with a fetch that comes back: it waits, goes again, or ends.

use std::time::Duration;

use super::endings::{Ending, Halt, Shutdown};
use super::host_queue::QueueKey;
use super::hosts::Pick;
use super::streaks::HostStanding;
use super::{Scheduler, Started};
use crate::fetch::Fetch;
use crate::types::{Cause, Fault, Fix, Hold, Reason, Signal, Time};

/// The wait after a full plan's refusal, unless an answer comes first. Not every policy pauses.
const FULL_PLAN_WAIT: Duration = Duration::from_secs(1);
/// The outlook names this many of the hosts that have turned bad.
const TURNED_LISTED: usize = 100;

/// What becomes of a request whose fetch has come back. The enum is exhaustive on purpose: a driver
/// that ignored a variant would lose a page, or buy it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Keep the fetch, and resume it when the scheduler returns this request again.
    Waits,
    /// Drop the fetch. When the scheduler returns this request again, make a new fetch that skips
    /// the routes already paid for.
    Requeued,
    /// The request is over.
    Ended(Ending),
}

/// What a fetch has shown about its host or the provider. Each piece of news is reported once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// The host keeps failing, and now gets only probes.
    HostParked,
    /// The provider keeps failing, and now gets only probes.
    ProviderParked,
    /// The run has stopped waiting for the host.
    GaveUpOnHost,
    /// The run has stopped waiting for the provider.
    GaveUpOnProvider,
    /// The host gives only bad pages, or has lost all its pages. No more are bought from it.
    HostTurned,
    /// The provider refuses the whole host.
    DomainRefused,
    /// The site has refused the user's own account with that site.
    HostAccount,
}

impl Scheduler {
    /// Takes back a fetch that has stopped, or that was handed back at the wait `hold`.
    pub fn take_back(
        &mut self,
        id: u64,
        fetch: &mut Fetch,
        hold: Option<Hold>,
        now: Time,
    ) -> (Fate, Option<News>) {
        let Some(turn) = self.running.remove(&id) else {
            return (Fate::Ended(Ending::Pending), None);
        };
        let verdict = fetch.tries().skip(turn.tries).last().map(|last| &last.verdict);
        let fix = verdict.map(|verdict| verdict.fix);
        // Tries that failed in a provider's outage say nothing about how long a host's requests
        // take.
        let is_telling = verdict.is_some_and(|verdict| verdict.fault != Fault::Provider);
        let failed_probe = fetch.last_call_probed() && fix.is_some_and(|fix| fix != Fix::Success);
        let tries = fetch.tries().count().saturating_sub(turn.tries);
        self.under_way.remove(&id);
        self.provider.note_return(turn.probes_the_provider, fix, failed_probe);
        self.hosts.note_return(turn.pick, now, |queue| {
            queue.note_return(turn.pick, fix, failed_probe, fetch.host_limits(), now);
        });
        let (fate, news) = match hold {
            Some(hold) if hold.given_up => self.give_up(turn.pick, fetch, &hold, now),
            Some(hold) => self.wait_at_hold(turn.pick, fetch, &hold, now),
            None => self.conclude(&turn, fetch, now),
        };
        let has_ended = matches!(fate, Fate::Ended(_));
        if has_ended {
            self.failures.remove(&id);
        }
        if is_telling || has_ended {
            self.hosts.note_effort(turn.pick.key, now.since(turn.since), tries, has_ended);
        }
        self.drain_if_closed(turn.pick.key);
        (fate, news)
    }

    fn rest(&mut self, Pick { id, key, .. }: Pick, until: Time) {
        self.backing_off += usize::from(self.under_way.contains(&id));
        self.timers.insert((until, id, key));
        self.hosts.edit(key, |queue| queue.rest(until));
    }

    fn wait_at_hold(
        &mut self,
        pick: Pick,
        fetch: &mut Fetch,
        hold: &Hold,
        now: Time,
    ) -> (Fate, Option<News>) {
        let has_begun = fetch.began().is_some();
        if self.is_at_the_cap() && has_begun {
            fetch.end(Reason::SpendCap);
            return (Fate::Ended(Ending::Pending), None);
        }
        let news = match hold.cause {
            Cause::Backoff => None,
            cause if cause.is_about_the_host() => {
                self.hosts.edit(pick.key, |queue| queue.hold(hold, now)).then_some(News::HostParked)
            }
            _ => self.provider.hold(hold, now).then_some(News::ProviderParked),
        };
        let is_a_retry = !fetch.call().tries().is_empty();
        let has_a_timer = hold.cause == Cause::Backoff || is_a_retry && !hold.cause.is_queued();
        let fate = self.keep_if(has_begun || has_a_timer, pick.id);
        match has_a_timer {
            true => self.rest(pick, now.deadline(hold.wait)),
            false => self.hosts.edit(pick.key, |queue| queue.put_back(pick)),
        }
        (fate, news)
    }

    fn keep_if(&mut self, is_under_way: bool, id: u64) -> Fate {
        self.under_way.extend(is_under_way.then_some(id));
        if is_under_way { Fate::Waits } else { Fate::Requeued }
    }

    /// Handles a fetch whose wait has outlasted the run's patience. A parked host first gets a
    /// sample of its requests as probes, since a stretch of bad URLs may be all that has kept it
    /// parked.
    fn give_up(
        &mut self,
        pick: Pick,
        fetch: &mut Fetch,
        hold: &Hold,
        now: Time,
    ) -> (Fate, Option<News>) {
        let closure = Shutdown::new(hold.cause.reason(), Ending::Exhausted);
        let is_about_the_host = hold.cause.is_about_the_host();
        if is_about_the_host && fetch.began().is_some() {
            fetch.end(closure.reason);
            return (Fate::Ended(Ending::Exhausted), None);
        }
        self.hosts.edit(pick.key, |queue| queue.put_back(pick));
        let fate = self.keep_if(fetch.began().is_some(), pick.id);
        if !is_about_the_host {
            let news = self.stopped.is_none().then_some(News::GaveUpOnProvider);
            self.stopped.get_or_insert(closure);
            return (fate, news);
        }
        let Some((ids, is_news)) = self.hosts.edit(pick.key, |queue| queue.give_up(hold, now))
        else {
            return (fate, None);
        };
        self.end_unsent(ids, closure);
        (fate, is_news.then_some(News::GaveUpOnHost))
    }

    fn conclude(&mut self, turn: &Started, fetch: &mut Fetch, now: Time) -> (Fate, Option<News>) {
        let Pick { id, key, .. } = turn.pick;
        let last = fetch.call().tries().last().map(|last| last.verdict.clone());
        let signal = last.as_ref().map_or(Signal::None, |last| last.signal);
        let reason = match fetch.call().reason() {
            Some(Reason::Offline) if self.is_at_the_cap() => {
                fetch.end(Reason::SpendCap);
                return (Fate::Ended(Ending::Pending), None);
            }
            // An unfinished fetch is not resent in this run, and an offline miss would only miss
            // again.
            None | Some(Reason::Offline) => return (Fate::Ended(Ending::Pending), None),
            Some(Reason::Account) if !fetch.call().blames_its_own_account() => {
                let closure = Shutdown::new(Reason::Account, Ending::Pending);
                return (Fate::Ended(Ending::Pending), self.close(key, closure, News::HostAccount));
            }
            // Another account still works, though not for this request.
            Some(Reason::Account) if fetch.call().options.has_another_route => {
                return (Fate::Ended(Ending::Exhausted), None);
            }
            Some(reason) => reason,
        };
        self.halts.note(reason, last.as_ref());
        let failures = self.failures.get(&id).copied().unwrap_or_default();
        let Some(ending) = self.passes.ending(fetch.call(), reason, failures) else {
            if signal == Signal::Concurrency {
                self.provider.until = self.provider.until.max(Some(now + FULL_PLAN_WAIT));
            }
            let pages = self.streaks.pages_of(fetch.call().host());
            let (failures, wait) = failures.and(fetch.call(), pages);
            self.failures.insert(id, failures);
            self.rest(turn.pick, now + wait);
            self.apply_halt();
            return (Fate::Requeued, None);
        };
        let standing = self.streaks.add(fetch, turn.past);
        self.hosts.edit(key, |queue| queue.is_suspect = standing == HostStanding::Suspect);
        if self.streaks.has_the_job_turned() {
            self.halts.reason.get_or_insert(Halt::BadPages);
        }
        self.apply_halt();
        let news = if ending == Ending::Rejected && signal == Signal::DomainRefused {
            let code = last.and_then(|last| last.code);
            let closure = Shutdown { code, ..Shutdown::new(Reason::Skipped, Ending::Rejected) };
            self.close(key, closure, News::DomainRefused)
        } else if standing == HostStanding::Turned {
            self.close(key, Shutdown::new(Reason::Skipped, Ending::Pending), News::HostTurned)
        } else {
            None
        };
        if news == Some(News::HostTurned) && self.turned.len() < TURNED_LISTED {
            self.turned.push(fetch.request().host().to_owned());
        }
        (Fate::Ended(ending), news)
    }

    fn apply_halt(&mut self) {
        let Some(halt) = self.halt() else { return };
        let closure = Shutdown::new(halt.reason(), Ending::Pending);
        if self.is_at_the_cap() && self.rules.cache_dir().is_some() && self.stopped.is_none() {
            let ids = self.take_resting(|_| true);
            self.end_unsent(ids, closure);
        } else {
            self.stopped = Some(closure);
        }
    }

    /// Sends nothing more to one host. Returns the news, unless it had been closed before.
    fn close(&mut self, key: QueueKey, closure: Shutdown, news: News) -> Option<News> {
        self.hosts.edit(key, |queue| queue.closed.replace(closure.into())).is_none().then_some(news)
    }
}
