//! Records that only this process sees: the core's engine behind a lock.

use std::future::ready;
use std::sync::{Mutex, MutexGuard};

use retrywise_core::{Cost, Engine, Fetch, Rules, Spent, Time, Usage, Verdict};
use tokio::time::Instant;

use super::{Backend, Opened, Stepping, Store, Waker, lock, wake};
use crate::transport::Meter;

/// The store in which each account starts afresh.
pub(crate) struct InProcess;

impl Store for InProcess {
    fn open(&self, rules: &Rules, _: &[String], meters: &[Meter]) -> Opened {
        Ok(Box::new(Memory::new(rules, meters)))
    }
}

#[derive(Debug)]
pub(crate) struct Memory {
    /// The time of day is read once, and then advanced by tokio's monotonic clock. So it never
    /// steps back when the system's clock is set, and stands still when tokio's is paused.
    started: (Time, Instant),
    meters: Vec<Meter>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    engine: Engine<Waker>,
    /// How much of each meter's total the engine has been told of.
    metered: Vec<u64>,
}

impl Memory {
    pub(crate) fn new(rules: &Rules, meters: &[Meter]) -> Self {
        let state = State { engine: Engine::new(rules), metered: vec![0; meters.len()] };
        let started = (retrywise_cache::now(), Instant::now());
        Self { started, meters: meters.to_vec(), state: state.into() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        for (account, total) in self.meters.iter().map(Meter::total).enumerate() {
            let passed =
                total.saturating_sub(std::mem::replace(&mut state.metered[account], total));
            state.engine.spend(account, Cost::new(0, 0, passed));
        }
        state
    }
}

impl Backend for Memory {
    fn next<'a>(&'a self, fetch: &'a mut Fetch, waker: &'a Waker) -> Stepping<'a> {
        // Nothing is taken before the first poll, which also ends it.
        Box::pin(async move {
            let (action, freed) = self.lock().engine.next(fetch, || waker.clone(), self.now());
            wake(freed);
            action
        })
    }

    fn settle<'a>(&'a self, fetch: &'a mut Fetch, verdict: Verdict) -> Stepping<'a> {
        let (action, freed) =
            self.lock().engine.settle(fetch, verdict, &mut rand::rng(), self.now());
        wake(freed);
        Box::pin(ready(action))
    }

    fn leave(&self, fetch: &mut Fetch) {
        wake(self.lock().engine.leave(fetch, self.now()));
    }

    fn spent_before(&self, account: usize, bills: [Spent; 2]) {
        self.lock().engine.spent_before(account, bills, self.now());
    }

    fn remember_at_most(&self, hosts: usize) {
        self.lock().engine.remember_at_most(hosts);
    }

    fn now(&self) -> Time {
        self.started.0 + self.started.1.elapsed()
    }

    fn usage(&self) -> Usage {
        self.lock().engine.usage(self.now())
    }

    fn usages(&self) -> Vec<Usage> {
        self.lock().engine.usages(self.now()).collect()
    }
}
