//! The account on a real clock, shared by all connections.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::{runtime::Handle, sync::Notify, time::sleep};

use crate::{Account, Answer, Api, Bill, Flight, Model, Order, Problem};

#[derive(Debug)]
pub(super) struct State {
    pub(super) api: Api,
    pub(super) model: Model,
    pub(super) slots: u32,
    account: Mutex<Account>,
    started: Instant,
    idle: Notify,
    request_ids: AtomicU64,
}

impl State {
    pub(super) fn new(api: Api, model: Model, slots: u32) -> Self {
        Self {
            api,
            model,
            slots,
            account: Mutex::new(Account::new(model, slots)),
            started: Instant::now(),
            idle: Notify::new(),
            request_ids: AtomicU64::new(1),
        }
    }

    pub(super) fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn next_request_id(&self) -> u64 {
        self.request_ids.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn free_slots(&self) -> u32 {
        self.slots - self.account().slots_held()
    }

    pub(super) fn bill(&self) -> Bill {
        self.account().bill(self.now())
    }

    pub(super) async fn settled(&self) {
        loop {
            // Made before the check, so that a try ending in between is not missed.
            let idle = self.idle.notified();
            if self.free_slots() == self.slots {
                return;
            }
            idle.await;
        }
    }

    /// Runs one try. Returns its answer, and the slots that were free while it still held its own.
    pub(super) async fn run(self: &Arc<Self>, order: Order<'_>) -> Result<(Answer, u32), Problem> {
        let flight = self.account().admit(order, self.now())?;
        let answer = flight.answer();
        let ends = self.now().saturating_add(answer.latency);
        let mut watched = Watched { state: self, flight: Some(flight), ends };
        // Even a sleep of zero would wait for the timer's next tick.
        if !answer.latency.is_zero() {
            sleep(answer.latency).await;
        }
        let free_slots = self.free_slots();
        watched.deliver();
        Ok((answer, free_slots))
    }

    fn finish(&self, flight: Flight, client_left: bool) {
        let mut account = self.account();
        account.finish(flight, client_left, self.now());
        if account.slots_held() == 0 {
            self.idle.notify_waiters();
        }
    }

    /// For the account, read this with its lock held, so that it never sees time go back.
    fn now(&self) -> Duration {
        self.started.elapsed()
    }
}

/// A try whose client may leave. hyper then drops the handler, and the try carries on in a task of
/// its own; tries that are waited for need no task.
struct Watched<'a> {
    state: &'a Arc<State>,
    flight: Option<Flight>,
    ends: Duration,
}

impl Watched<'_> {
    fn deliver(&mut self) {
        if let Some(flight) = self.flight.take() {
            self.state.finish(flight, false);
        }
    }
}

impl Drop for Watched<'_> {
    fn drop(&mut self) {
        let Some(flight) = self.flight.take() else { return };
        let Ok(runtime) = Handle::try_current() else { return };
        let (state, ends) = (Arc::clone(self.state), self.ends);
        runtime.spawn(async move {
            sleep(ends.saturating_sub(state.now())).await;
            state.finish(flight, true);
        });
    }
}
