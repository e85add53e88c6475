//! One gate's place in a fleet.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use retrywise_core::{Call, Cost, Member, Rules, Step, Time, Usage};
use tokio::sync::oneshot;

use super::clerk::{Action, Errand};
use super::store::Keys;
use super::{Fleet, lock};
use crate::transport::Meter;

/// The call after its errand, and the step if that is what it asked for.
pub(crate) type Reply = oneshot::Receiver<(Call, Option<Step>)>;

/// One gate's place in a fleet.
pub(crate) struct Membership {
    fleet: Fleet,
    share: Arc<Share>,
}

/// The part of a membership that the clerk works on.
pub(super) struct Share {
    pub(super) keys: Keys,
    member: Mutex<Member>,
    meter: Meter,
    /// How much of the meter's total the member has been told of.
    metered: AtomicU64,
}

impl Share {
    pub(super) fn member(&self) -> MutexGuard<'_, Member> {
        lock(&self.member)
    }

    pub(super) fn read_meter(&self) {
        let total = self.meter.total();
        self.member().meter(total.saturating_sub(self.metered.swap(total, Ordering::Relaxed)));
    }
}

impl Membership {
    /// Joins the account that this secret, an API key or a proxy's URL, belongs to.
    pub(crate) fn join(fleet: &Fleet, rules: &Rules, secret: &str, meter: Meter) -> Self {
        let (keys, member) =
            (Keys::new(rules.provider(), secret), Member::new(rules, rand::random()));
        let share = Arc::new(Share { keys, member: Mutex::new(member), meter, metered: 0.into() });
        let shares = &mut lock(&fleet.notices).shares;
        shares.retain(|share| share.strong_count() > 0);
        shares.push(Arc::downgrade(&share));
        Self { fleet: fleet.clone(), share }
    }

    pub(crate) fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    /// The server's time.
    pub(crate) fn now(&self) -> Time {
        lock(&self.fleet.notices).now()
    }

    pub(crate) fn usage(&self) -> Usage {
        self.share.member().usage()
    }

    pub(crate) fn spent_at_least(&self, cost: Cost) {
        self.share.member().spent_at_least(cost);
    }

    /// Has the clerk take one step of a call. It does so whether or not anyone awaits the reply.
    pub(crate) fn send(&self, call: Call, action: Action) -> Reply {
        let (reply, replied) = oneshot::channel();
        let _ = self.fleet.errands.send(Errand { share: self.share.clone(), call, action, reply });
        replied
    }
}

impl fmt::Debug for Membership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fleet.fmt(f)
    }
}
