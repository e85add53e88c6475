//! Drives the core's step machine on tokio: the clock, the lock and the waiting.

mod clock;
#[cfg(feature = "fleet")]
mod remote;
mod ticket;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use retrywise_core::{Call, Cost, Desk, Rules, Time, Usage};
use tokio::sync::Notify;

use self::clock::Clock;
pub use self::ticket::Ticket;
#[cfg(feature = "fleet")]
use crate::fleet::{Fleet, Membership};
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
    /// In a fleet the records are there, and only the desk's line is used.
    #[cfg(feature = "fleet")]
    membership: Option<Membership>,
}

#[derive(Debug)]
struct Shared {
    desk: Desk<Arc<Notify>>,
    /// How much of the meter's total the desk has been told of.
    metered: u64,
}

impl Inner {
    fn new(rules: Rules) -> Self {
        Self {
            clock: Clock::start(),
            meter: Meter::default(),
            shared: Mutex::new(Shared { desk: Desk::new(&rules), metered: 0 }),
            rules,
            #[cfg(feature = "fleet")]
            membership: None,
        }
    }
}

impl Gate {
    /// A gate for an account that has done nothing yet.
    pub fn new(rules: Rules) -> Self {
        Self(Arc::new(Inner::new(rules)))
    }

    /// A gate for the account that this secret belongs to, in the fleet if there is one.
    #[cfg(feature = "fleet")]
    pub(crate) fn in_fleet(rules: Rules, fleet: Option<&Fleet>, secret: &str) -> Self {
        let inner = Inner::new(rules);
        let join = |fleet| Membership::join(fleet, &inner.rules, secret, inner.meter.clone());
        Self(Arc::new(Inner { membership: fleet.map(join), ..inner }))
    }

    /// The fleet that holds this gate's records, if one does.
    #[cfg(feature = "fleet")]
    pub fn fleet(&self) -> Option<&Fleet> {
        self.0.membership.as_ref().map(Membership::fleet)
    }

    /// Whether a fleet holds this gate's records, so that its spend is the whole account's.
    pub fn is_in_fleet(&self) -> bool {
        #[cfg(feature = "fleet")]
        if self.fleet().is_some() {
            return true;
        }
        false
    }

    /// Why this gate is cut off from its fleet, if it is. A spend cap lets nothing through then.
    pub fn outage(&self) -> Option<String> {
        #[cfg(feature = "fleet")]
        if let Some(fleet) = self.fleet() {
            return fleet.outage();
        }
        None
    }

    /// The rules in force.
    pub fn rules(&self) -> &Rules {
        &self.0.rules
    }

    /// The time on this gate's clock.
    pub fn now(&self) -> Time {
        #[cfg(feature = "fleet")]
        if let Some(membership) = &self.0.membership {
            return membership.now();
        }
        self.0.clock.now()
    }

    /// Brings a call to the gate.
    pub fn enter(&self, call: Call) -> Ticket {
        Ticket::new(self.clone(), call)
    }

    /// The account at a glance.
    pub fn usage(&self) -> Usage {
        #[cfg(feature = "fleet")]
        if let Some(membership) = &self.0.membership {
            return membership.usage();
        }
        self.lock().desk.ledger.account().usage(self.rules(), self.now())
    }

    /// How many calls are waiting for a slot.
    pub fn waiting(&self) -> usize {
        self.lock().desk.line.waiting()
    }

    /// Counts towards the spend cap what earlier processes spent. A fleet should know already.
    pub fn spend(&self, cost: Cost) {
        #[cfg(feature = "fleet")]
        if let Some(membership) = &self.0.membership {
            return membership.spent_at_least(cost);
        }
        self.lock().desk.ledger.account().spend(cost);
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
        shared.desk.meter(passed);
        shared
    }
}

fn ring(bell: Option<Arc<Notify>>) {
    if let Some(bell) = bell {
        bell.notify_one();
    }
}
