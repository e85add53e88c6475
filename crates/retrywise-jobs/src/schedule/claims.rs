//! Has the store claim requests ahead of the gate, and takes in its replies.

use retrywise_core::{Batch, Fetch, Past, RequestError, Usage};
use tokio::time::Instant;

use super::host_queues::{HostQueue, Stage};
use super::{Event, Scheduler, Stopped, Task};
use crate::error::Error;
use crate::store::{Bound, Claim, Claimed, Op, Reply, Row};

/// No new request is started while this many wait out a backoff in memory.
const MOST_BACKING_OFF: usize = 10_000;
/// No more than this many are claimed and unsent, however many slots there are.
const MOST_STAGED: usize = 1024;

impl Scheduler<'_> {
    pub(super) fn claim_retries(&mut self, now: Instant) {
        while self.backing_off.keys().next().is_some_and(|&(due, _)| due <= now)
            && self.has_room_for_a_retry()
            && let Some((_, mut task)) = self.backing_off.pop_first()
        {
            self.ops.push(Op::Reclaim(task.id));
            self.restage(&mut task, Stage::Claiming);
            self.reclaiming.push_back(task);
        }
    }

    /// A retry holds its claim until it gets a slot, so they are not all claimed at once.
    pub(super) fn has_room_for_a_retry(&self) -> bool {
        let staged = self.queues.counts.of(&[Stage::Claiming, Stage::Ready]);
        let usage = self.client.usage();
        staged <= self.most_staged(&usage).min(usage.slots.max(1) as usize)
            && self.room_on_disk() > 0
    }

    /// For how many more claims.
    fn room_on_disk(&self) -> usize {
        use Stage::{Claiming, Crowded, InFlight, Probing, Ready};

        let claims = self.queues.counts.of(&[Claiming, Ready, Crowded, InFlight, Probing]);
        self.most_claims.saturating_sub(claims)
    }

    /// After a crash each claim counts as spent, so only those that the cap could pay for are
    /// made. One always is, for the gate to refuse.
    fn most_staged(&self, usage: &Usage) -> usize {
        let (rules, Bound { credits, cost }) = (self.client.executor().rules(), self.dearest);
        let in_credits = rules.max_credits().and_then(|cap| {
            let left = cap.saturating_sub(usage.spent.credits_at_most());
            left.saturating_sub(usage.reserved).checked_div(credits)
        });
        let in_money = rules.max_cost().zip(cost).and_then(|(cap, each)| {
            let left = cap.saturating_sub(usage.money.unwrap_or_default());
            Some(left.times(each)?.saturating_sub(usage.in_flight.into()))
        });
        in_credits.into_iter().chain(in_money).fold(MOST_STAGED as u64, u64::min).max(1) as usize
    }

    pub(super) fn claim_ahead(&mut self, now: Instant) {
        let (usage, counts) = (self.client.usage(), self.queues.counts);
        if usage.parked && !self.provider_parked {
            (self.on_event)(Event::Parked(None));
        }
        self.provider_parked = usage.parked;
        let wanted = if self.sleep.is_some() || self.backing_off.len() >= MOST_BACKING_OFF {
            0
        } else if usage.parked {
            usize::from(!counts.has_a_probe_under_way())
        } else {
            let staged = counts.of(&[Stage::Claiming, Stage::Ready]);
            let (slots, in_flight) = (usage.slots as usize, usage.in_flight as usize);
            let room =
                self.most_staged(&usage).saturating_sub(staged + counts.of(&[Stage::Crowded]));
            self.lookahead.wanted(slots, in_flight, staged, now).min(room)
        };
        let wanted = wanted.min(self.room_on_disk());
        let claims = std::iter::from_fn(|| self.queues.claim(usage.parked));
        self.ops.extend(claims.take(wanted).map(Op::Claim));
    }

    pub(super) fn take_reply(&mut self, reply: Reply) {
        match reply {
            Reply::Claimed(claimed) => self.take_claimed(*claimed),
            Reply::Reclaimed(_) => {
                if let Some(mut task) = self.reclaiming.pop_front() {
                    self.restage(&mut task, Stage::Ready);
                    self.start(task);
                }
            }
            Reply::Counted(queue, hold, pending) => {
                self.queues.shift(queue, Some(Stage::Claiming), None, |queue| {
                    queue.samples = Some(Batch::samples(&hold, pending, queue.probes));
                });
            }
            Reply::SetAside(state, count) => self.tally.end(state, count),
            Reply::Failed(error) => self.stop(Stopped::Disk(error)),
        }
    }

    fn take_claimed(&mut self, claimed: Claimed) {
        self.queues.claimed(&claimed);
        let (queue, Some(row)) = (claimed.claim.queue, claimed.row) else { return };
        let Row { id, progress, past, .. } = row;
        let is_refresh = row.old_page.is_some();
        let is_suspect = self.queues.get(queue).is_some_and(HostQueue::is_suspect);
        if is_suspect && !claimed.claim.is_a_spot_check {
            return self.unclaim(id, queue, Stage::Ready);
        }
        match self.fetch(row, claimed.claim) {
            Ok(fetch) => {
                if self.queues.get(queue).is_some_and(|queue| queue.host.is_empty()) {
                    let host = fetch.request().host();
                    self.queues.shift(queue, None, None, |queue| queue.host = host.into());
                }
                let ticket = self.client.executor().enter(fetch);
                self.start(Box::new(Task {
                    id,
                    queue,
                    stage: Stage::Ready,
                    progress,
                    is_refresh,
                    past,
                    kept_file: None,
                    ticket,
                }));
            }
            // It was a usable request when it was loaded.
            Err(problem) => {
                self.unclaim(id, queue, Stage::Ready);
                self.stop(Stopped::Disk(Error::Damaged(problem.to_string())));
            }
        }
    }

    fn fetch(&mut self, row: Row, claim: Claim) -> Result<Fetch, RequestError> {
        let (rules, request) =
            (self.client.executor().rules(), row.fields.request(&row.url, self.defaults)?);
        let bad_page = row.kept.and_then(|kept| kept.bad_page(self.outlet.folder, rules, &request));
        // The job may have it from a release that knew of fewer conflicts, and sent it as it is.
        let fetch = match Fetch::new(rules, request.clone()) {
            Err(_) if !rules.shapes_requests() => Fetch::verbatim(rules, request)?,
            fetch => fetch?,
        };
        let fetch = self.batch.enrol(fetch, row.progress);
        let fetch = if claim.is_sample { fetch.into_sample() } else { fetch };
        let fetch = if claim.is_a_spot_check { self.batch.spot_check(fetch) } else { fetch };
        let fetch = if row.past == Past::BadPage { self.batch.resend(fetch) } else { fetch };
        let fetch = fetch.unless_unchanged(row.old_page.unwrap_or_default());
        let is_bought = |route: &str| row.bought.iter().any(|it| it == route);
        let fetch = fetch.with_fallback(self.fall_back).resumed(is_bought, row.learned);
        Ok(fetch.after_a_bad_page(bad_page.as_ref()))
    }
}
