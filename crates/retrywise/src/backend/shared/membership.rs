//! A policy's accounts in a shared store. Their records are there, and their wait queues are here.

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, mpsc};

use rand::RngExt;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use retrywise_core::{
    Action, Cap, Checkpoint, Fetch, Member, Queues, Reason, Rules, Spent, Time, Turn, Usage,
    Verdict,
};
use tokio::sync::oneshot;

use super::worker::{Command, Message, Operation, Reply, Stepped};
use super::{Keys, Shared};
use crate::backend::{Backend, Sharing, Stepping, Waker, lock, wake};
use crate::transport::Meter;

/// No reply comes only if the worker's thread has died, and nothing may be sent then.
const WITHOUT_A_WORKER: Action = Action::Stop(Reason::QueueTimeout);

/// One client's accounts in a store.
pub struct Membership {
    // Before `shared`, so that the worker's last act can be to drop them.
    shares: Arc<[Arc<Share>]>,
    shared: Shared,
}

type OnHeartbeat = Box<dyn Fn(Checkpoint) + Send + Sync>;

/// One account's part of a membership, as the worker uses it.
pub(crate) struct Share {
    pub(crate) keys: Keys,
    member: Mutex<Member>,
    meter: Meter,
    /// How much of the meter's total the member has been told of.
    metered: AtomicU64,
    /// The mark of the job whose tries these are, or 0.
    job: AtomicI64,
    /// Notes the count somewhere else than in the store.
    pub(crate) keep_checkpoint: OnceLock<OnHeartbeat>,
}

impl Share {
    pub(crate) fn member(&self) -> MutexGuard<'_, Member> {
        lock(&self.member)
    }

    pub(super) fn job(&self) -> i64 {
        self.job.load(Ordering::Relaxed)
    }

    pub(super) fn read_meter(&self) {
        let total = self.meter.total();
        self.member().meter(total.saturating_sub(self.metered.swap(total, Ordering::Relaxed)));
    }

    pub(crate) fn save_checkpoint(&self) {
        let checkpoint = self.member().checkpoint();
        self.keep_checkpoint.get().inspect(|keep| keep(checkpoint));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.save_checkpoint();
    }
}

impl Membership {
    pub(in crate::backend) fn new(shared: &Shared, keys: Vec<Keys>, meters: &[Meter]) -> Self {
        let shares = keys.into_iter().zip(meters).map(|(keys, meter)| {
            // A thread's own generator would give every forked worker the same id.
            let member = Member::new(&keys.rules, UnwrapErr(SysRng).random());
            Arc::new(Share {
                keys,
                member: member.failing_over(shared.place.fails_over()).into(),
                meter: meter.clone(),
                metered: 0.into(),
                job: 0.into(),
                keep_checkpoint: OnceLock::new(),
            })
        });
        let shares: Arc<[_]> = shares.collect();
        let all = &mut lock(&shared.status).shares;
        all.retain(|share| share.strong_count() > 0);
        all.extend(shares.iter().map(Arc::downgrade));
        Self { shared: shared.clone(), shares }
    }

    /// Takes one step of the fetch, and blocks until the store has it.
    pub fn step(&self, fetch: &mut Fetch, operation: Operation) -> Action {
        let (reply, replied) = mpsc::sync_channel(1);
        self.submit(fetch.clone(), operation, Reply::Thread(reply));
        take_up(fetch, replied.recv().ok())
    }

    /// Reads the accounts afresh, and blocks until it has.
    pub fn refresh(&self) {
        self.ask(|done| Message::Refresh(self.shares.clone(), done));
    }

    /// Closes the connection until the next step. SQLite's connections must not cross a fork.
    pub fn close(&self) {
        self.ask(Message::Close);
    }

    /// Counts bytes on the wire.
    pub fn meter(&self, account: usize, bytes: u64) {
        self.shares[account].member().meter(bytes);
    }

    /// The store should know what a job has spent already, unless it has lost its data.
    pub fn spent_before(&self, account: usize, bills: [Spent; 2]) {
        self.shares[account].member().spent_at_least(bills);
    }

    /// The time on the store's clock.
    pub fn now(&self) -> Time {
        lock(&self.shared.status).now()
    }

    /// Each account as it was last seen.
    pub fn usages(&self) -> Vec<Usage> {
        self.shares.iter().map(|share| share.member().usage()).collect()
    }

    /// Whether the store can be used.
    pub fn sharing(&self) -> Sharing {
        let outage = self.shared.outage().map(|outage| self.shared.place.describe(&outage));
        outage.map_or(Sharing::Shared, Sharing::CutOff)
    }

    /// The store's file, if it is a ledger.
    pub fn ledger(&self) -> Option<&Path> {
        self.shared.ledger()
    }

    /// For a call that a cap has ended: how the count stands, and where.
    pub fn explain_the_cap(&self, rules: &Rules) -> String {
        if let Sharing::CutOff(why) = self.sharing() {
            return why;
        }
        let caps = Cap::list(&rules.caps(&self.usages(), self.now()));
        match self.ledger() {
            Some(path) => format!("by the ledger {}, {caps}", path.display()),
            None => format!("by the fleet's count, {caps}"),
        }
    }

    /// The worker takes the step whether or not anyone awaits the reply.
    fn submit(&self, fetch: Fetch, operation: Operation, reply: Reply) {
        let command = Command { shares: self.shares.clone(), fetch, operation, reply };
        let _ = self.shared.messages.send(Message::Step(command.into()));
    }

    fn ask(&self, message: impl FnOnce(mpsc::Sender<()>) -> Message) {
        let (doing, done) = mpsc::channel();
        let _ = self.shared.messages.send(message(doing));
        let _ = done.recv();
    }
}

fn take_up(fetch: &mut Fetch, reply: Option<Stepped>) -> Action {
    let Some((stepped, Some(action))) = reply else { return WITHOUT_A_WORKER };
    *fetch = stepped;
    action
}

/// A membership for async callers, with their queues.
pub(crate) struct Queued {
    membership: Membership,
    queue: Mutex<Queues<Waker>>,
}

impl Queued {
    pub(crate) fn new(membership: Membership, rules: &Rules) -> Self {
        Self { membership, queue: Queues::new(rules).into() }
    }

    async fn step(&self, fetch: &mut Fetch, operation: Operation) -> Action {
        let (reply, replied) = oneshot::channel();
        self.membership.submit(fetch.clone(), operation, Reply::Task(reply));
        let mut pending = Pending { membership: &self.membership, reply: replied };
        take_up(fetch, (&mut pending.reply).await.ok())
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
            self.membership.submit(fetch, Operation::Withdraw, Reply::Unwanted);
        }
    }
}

impl Backend for Queued {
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
            self.membership.submit(fetch.clone(), Operation::Abandon, Reply::Unwanted);
        }
        wake(lock(&self.queue).leave(fetch));
    }

    fn spent_before(&self, account: usize, bills: [Spent; 2]) {
        self.membership.spent_before(account, bills);
    }

    fn bill_to(&self, job: i64) {
        self.membership.shares.iter().for_each(|share| share.job.store(job, Ordering::Relaxed));
    }

    fn now(&self) -> Time {
        self.membership.now()
    }

    fn usage(&self) -> Usage {
        self.membership.shares.iter().map(|share| share.member().usage()).sum()
    }

    fn usages(&self) -> Vec<Usage> {
        self.membership.usages()
    }

    fn membership(&self) -> Option<&Membership> {
        Some(&self.membership)
    }
}

impl fmt::Debug for Queued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.membership.sharing().fmt(f)
    }
}
