//! Records that only this process sees: the core's engine behind a lock.

use std::future::ready;
use std::sync::{Mutex, MutexGuard};

use retrywise_core::{Cost, Engine, Fetch, Rules, Time, Usage, Verdict};

use super::clock::Clock;
use super::{Backend, Sharing, Stepping, Store, Waker, lock, wake};
use crate::transport::Meter;

/// The store in which each account starts afresh.
pub(crate) struct InProcess;

impl Store for InProcess {
    fn open(&self, rules: &Rules, _secret: &str, meter: Meter) -> Box<dyn Backend> {
        let state = Mutex::new(State { engine: Engine::new(rules), metered: 0 });
        Box::new(Memory { clock: Clock::start(), meter, state })
    }
}

#[derive(Debug)]
struct Memory {
    clock: Clock,
    meter: Meter,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    engine: Engine<Waker>,
    /// How much of the meter's total the engine has been told of.
    metered: u64,
}

impl Memory {
    fn lock(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        let total = self.meter.total();
        let passed = total.saturating_sub(std::mem::replace(&mut state.metered, total));
        state.engine.spend(Cost::new(0, 0, passed));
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

    fn set_backlog(&self, has_backlog: bool) {
        wake(self.lock().engine.queue().set_backlog(has_backlog));
    }

    fn spent_before(&self, cost: Cost) {
        self.lock().engine.spend(cost);
    }

    fn now(&self) -> Time {
        self.clock.now()
    }

    fn usage(&self) -> Usage {
        self.lock().engine.usage(self.now())
    }

    fn sharing(&self) -> Sharing {
        Sharing::Alone
    }
}
