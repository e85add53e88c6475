//! A policy's accounts in a fleet. Their records are on the server, and their wait queues are here.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use retrywise_core::{
    Action, Cost, Fetch, Member, Money, Queues, Reason, Rules, Time, Turn, Usage, Verdict,
};
use tokio::sync::oneshot;

use super::Fleet;
use super::checkpoints::CheckpointFile;
use super::connection::Keys;
use super::worker::{Command, Operation, Stepped};
use crate::backend::{Backend, Opened, Sharing, Stepping, Store, Waker, lock, wake};
use crate::error::Error;
use crate::transport::Meter;

struct Membership {
    fleet: Fleet,
    shares: Arc<[Arc<Share>]>,
    queue: Mutex<Queues<Waker>>,
}

/// One account's part of a membership, as the worker uses it.
pub(super) struct Share {
    pub(super) keys: Keys,
    member: Mutex<Member>,
    meter: Meter,
    /// How much of the meter's total the member has been told of.
    metered: AtomicU64,
    pub(super) file: Mutex<Option<CheckpointFile>>,
}

impl Share {
    pub(super) fn member(&self) -> MutexGuard<'_, Member> {
        lock(&self.member)
    }

    pub(super) fn read_meter(&self) {
        let total = self.meter.total();
        self.member().meter(total.saturating_sub(self.metered.swap(total, Ordering::Relaxed)));
    }

    pub(super) fn save_checkpoint(&self) {
        let checkpoint = self.member().checkpoint();
        if let Some(file) = &mut *lock(&self.file)
            && let Err(cause) = file.save(&self.keys.prefix(), checkpoint)
        {
            tracing::warn!(%cause, "cannot note the fleet's count in the job's folder");
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.save_checkpoint();
    }
}

impl Store for Fleet {
    fn open(&self, rules: &Rules, secrets: &[String], meters: &[Meter]) -> Opened {
        let shares = rules.accounts().zip(secrets).zip(meters).map(|((rules, secret), meter)| {
            Arc::new(Share {
                keys: Keys::new(rules.provider(), secret),
                member: Member::new(rules, rand::random())
                    .failing_over(self.server.fails_over())
                    .into(),
                meter: meter.clone(),
                metered: 0.into(),
                file: None.into(),
            })
        });
        let shares: Arc<[_]> = shares.collect();
        if shares.iter().map(|share| share.keys.prefix()).collect::<BTreeSet<_>>().len()
            < shares.len()
        {
            let problem = "two of the policy's accounts have the same key and address, and so are \
                           one account to a fleet; give its routes one of them";
            return Err(Error::Setup(problem.to_owned()));
        }
        let all = &mut lock(&self.status).shares;
        all.retain(|share| share.strong_count() > 0);
        all.extend(shares.iter().map(Arc::downgrade));
        Ok(Box::new(Membership {
            fleet: self.clone(),
            shares,
            queue: Mutex::new(Queues::new(rules)),
        }))
    }
}

impl Membership {
    /// Has the worker take one step. It does so whether or not anyone awaits the reply.
    fn submit(&self, fetch: Fetch, operation: Operation) -> oneshot::Receiver<Stepped> {
        let (reply, replied) = oneshot::channel();
        let command = Command { shares: self.shares.clone(), fetch, operation, reply };
        let _ = self.fleet.commands.send(command);
        replied
    }

    async fn step(&self, fetch: &mut Fetch, operation: Operation) -> Action {
        let mut pending =
            Pending { membership: self, reply: self.submit(fetch.clone(), operation) };
        // No reply comes only if the worker's thread has died; nothing may be sent then.
        let Ok((stepped, Some(action))) = (&mut pending.reply).await else {
            return Action::Stop(Reason::QueueTimeout);
        };
        *fetch = stepped;
        action
    }
}

/// A step on its way. If no one takes it up, a try that it let through is withdrawn.
struct Pending<'a> {
    membership: &'a Membership,
    reply: oneshot::Receiver<Stepped>,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.reply.close();
        if let Ok((fetch, Some(Action::Send(_)))) = self.reply.try_recv() {
            drop(self.membership.submit(fetch, Operation::Withdraw));
        }
    }
}

impl Backend for Membership {
    fn next<'a>(&'a self, fetch: &'a mut Fetch, waker: &'a Waker) -> Stepping<'a> {
        Box::pin(async move {
            loop {
                let before = lock(&self.queue).position(fetch);
                let action = self.step(fetch, Operation::Next(before.clone())).await;
                let mut queue = lock(&self.queue);
                wake(queue.follow(fetch, &before, action, || waker.clone()));
                // What held it back may have gone during the round trip, with no one yet to wake.
                let (was, is) =
                    (before.turns[fetch.account()], queue.position(fetch).turns[fetch.account()]);
                if !(was != Turn::Alone && is != was && fetch.waiter().is_taken()) {
                    return queue.in_turn(fetch, action, self.now());
                }
            }
        })
    }

    fn settle<'a>(&'a self, fetch: &'a mut Fetch, verdict: Verdict) -> Stepping<'a> {
        Box::pin(async move {
            let account = fetch.account();
            let action = self.step(fetch, Operation::Settle(verdict.into())).await;
            wake(lock(&self.queue).freed(account));
            action
        })
    }

    fn leave(&self, fetch: &mut Fetch) {
        if fetch.is_in_flight() {
            drop(self.submit(fetch.clone(), Operation::Abandon));
        }
        wake(lock(&self.queue).leave(fetch));
    }

    /// The server should know already, unless it has lost its data.
    fn spent_before(&self, account: usize, cost: Cost, _: Money) {
        self.shares[account].member().spent_at_least(cost);
    }

    fn now(&self) -> Time {
        lock(&self.fleet.status).now()
    }

    fn usage(&self) -> Usage {
        self.shares.iter().map(|share| share.member().usage()).sum()
    }

    fn sharing(&self) -> Sharing {
        self.fleet.outage().map_or(Sharing::Shared, Sharing::CutOff)
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fleet.fmt(f)
    }
}
