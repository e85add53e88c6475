//! Drives the core's step machine on tokio: the clock, the lock and the waiting.

mod clock;
mod ticket;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use retrywise_core::{Call, Cost, Ledger, Line, Records, Rules, Time, Usage};
use tokio::sync::Notify;

use self::clock::Clock;
pub use self::ticket::Ticket;
use crate::transport::Meter;

/// The state that one account's calls share. Clones share it too.
#[derive(Clone, Debug)]
pub struct Gate(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    rules: Rules,
    clock: Clock,
    meter: Meter,
    shared: Mutex<Shared>,
}

#[derive(Debug)]
struct Shared {
    ledger: Ledger,
    line: Line<Arc<Notify>>,
    /// How much of the meter's total the ledger has been told of.
    metered: u64,
}

impl Gate {
    /// A gate for an account that has done nothing yet.
    pub fn new(rules: Rules) -> Self {
        let shared = Shared { ledger: Ledger::new(&rules), line: Line::default(), metered: 0 };
        let (clock, meter) = (Clock::start(), Meter::default());
        Self(Arc::new(Inner { rules, clock, meter, shared: Mutex::new(shared) }))
    }

    /// The rules in force.
    pub fn rules(&self) -> &Rules {
        &self.0.rules
    }

    /// The time on this gate's clock.
    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    /// Brings a call to the gate.
    pub fn enter(&self, call: Call) -> Ticket {
        Ticket::new(self.clone(), call)
    }

    /// The account at a glance.
    pub fn usage(&self) -> Usage {
        self.lock().ledger.account().usage(self.rules(), self.now())
    }

    /// How many calls are waiting for a slot.
    pub fn waiting(&self) -> usize {
        self.lock().line.waiting()
    }

    /// Counts towards the spend cap what this gate did not see being spent.
    pub fn spend(&self, cost: Cost) {
        self.lock().ledger.account().spend(cost);
    }

    /// The bytes that this process has put on the wire, both ways.
    pub fn bytes(&self) -> u64 {
        self.0.meter.total()
    }

    /// Bytes added here count towards the spend cap.
    pub(crate) fn meter(&self) -> &Meter {
        &self.0.meter
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        let mut shared = self.0.shared.lock().unwrap_or_else(PoisonError::into_inner);
        let total = self.0.meter.total();
        let passed = total.saturating_sub(std::mem::replace(&mut shared.metered, total));
        shared.ledger.account().spend(Cost::new(0, 0, passed));
        shared
    }
}

impl Shared {
    fn records(&mut self, call: &Call, now: Time) -> Records<'_> {
        self.ledger.records(call.host(), now)
    }
}
