//! The gate that every try passes, and what it reads: one record for the account and one for each
//! target host.
//!
//! The records are plain data. [`RecordTable`] keeps them in memory; a fleet or a ledger keeps them
//! in a store, runs the same functions on what it read, and writes them back if nothing changed
//! meanwhile.

mod bad_pages;
mod breaker;
mod budget;
mod count;
mod free_blocks;
mod gate;
mod learned;
mod leases;
mod member;
mod options;
mod pace;
mod park;
mod patience;
mod pause;
mod rate_limit;
mod recovery;
mod slots;
mod spend;
mod surcharge;
mod table;
mod turns;
mod wait_queue;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) use self::bad_pages::{Advice, BadPage, BadPages, ClimbResult};
use self::breaker::{HostBreaker, ProviderBreaker};
use self::budget::Budget;
pub use self::count::{Count, Spent};
pub(crate) use self::free_blocks::BlockRuling;
use self::free_blocks::FreeBlocks;
pub(crate) use self::gate::{Ask, Permit, Refusal};
pub use self::learned::Learned;
pub(crate) use self::learned::{RouteRecord, Sections};
use self::leases::Leases;
pub use self::member::{Link, LostSpend, Member};
pub(crate) use self::options::CallOptions;
use self::pace::{DomainPace, Pace};
pub(crate) use self::park::ParkState;
pub(crate) use self::patience::Patience;
use self::pause::Pause;
use self::rate_limit::RateLimit;
pub use self::recovery::Checkpoint;
use self::slots::Slots;
pub(crate) use self::spend::Committed;
pub use self::spend::{Amounts, Cap};
use self::surcharge::Surcharge;
pub use self::table::RecordTable;
use self::turns::Turns;
pub use self::wait_queue::{WaitQueue, Waiter};
use crate::policy::{Rules, Tuning};
use crate::profile::Provider;
use crate::types::{Cause, Cost, Money, Time};

/// How long before an account that has failed is asked again. Credit may have been added.
const SET_ASIDE_FOR: Duration = Duration::from_secs(60);

/// What all the calls on one key share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AccountRecord {
    leases: Leases,
    slots: Slots,
    turns: Turns,
    budget: Budget,
    pause: Option<Box<Pause>>,
    breaker: ProviderBreaker,
    /// The count for the overall caps of whichever process used the record last.
    #[serde(flatten)]
    count: Count,
    #[serde(default, skip_serializing_if = "is_default")]
    other_counts: Vec<Count>,
    /// When a user last set a count.
    #[serde(default, skip_serializing_if = "is_default")]
    corrected_at: Option<Time>,
    /// The expected size of a page. It is learned only under a cap that counts bytes.
    #[serde(default, skip_serializing_if = "is_default")]
    page_bytes: Option<u64>,
    /// After the account's key or credit fails, fetches prefer other accounts until this time.
    #[serde(default, skip_serializing_if = "is_default")]
    set_aside_until: Time,
    /// When a fleet's record was first written. If this moves later, the record was lost and made
    /// anew.
    #[serde(default, skip_serializing_if = "is_default")]
    counted_since: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pace: Pace,
    #[serde(default, skip_serializing_if = "is_default")]
    domains: Vec<DomainPace>,
    #[serde(default, skip_serializing_if = "is_default")]
    surcharge: Surcharge,
}

/// What the calls to one target host share. A pause or a park is rare, and is boxed so that
/// the many healthy hosts take fewer cache lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostRecord {
    budget: Budget,
    pause: Option<Box<Pause>>,
    /// A breaker for each price tier in use.
    breakers: SmallVec<[(u8, HostBreaker); 1]>,
    last_success: Option<Time>,
    last_try: Time,
    /// What is known of the host's routes. Only the first account's record holds this, for all
    /// accounts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) learned: Option<Box<Learned>>,
    /// When a proxy first failed to reach the host, since the host last answered.
    #[serde(default, skip_serializing_if = "is_default")]
    unreachable_since: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pace: Pace,
    #[serde(default, skip_serializing_if = "is_default")]
    rate_limit: RateLimit,
    #[serde(default, skip_serializing_if = "is_default")]
    free_blocks: Option<Box<FreeBlocks>>,
}

/// The two records that one call reads and changes. Hold them exclusively while it does.
#[derive(Debug)]
pub struct Records<'a> {
    /// The account's record.
    pub account: &'a mut AccountRecord,
    /// The record of the call's own host.
    pub host: &'a mut HostRecord,
}

impl Records<'_> {
    pub(crate) fn reborrow(&mut self) -> Records<'_> {
        Records { account: self.account, host: self.host }
    }

    /// Whether the host has given a page at this price tier, and is not parked on it.
    pub(crate) fn is_working(&self, tier: u8) -> bool {
        self.host.breakers.iter().any(|(own, breaker)| *own == tier && breaker.is_working())
    }
}

/// A snapshot of an account's spend and slots.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// What the spend cap has counted so far.
    pub spent: Cost,
    /// Credits reserved for the tries in flight.
    pub reserved: u64,
    /// Slots held, abandoned tries included.
    pub in_flight: u32,
    /// Slots that may be held now.
    pub slots: u32,
    /// Whether the provider is parked.
    pub parked: bool,
    /// What `spent` comes to in money, if there is a price.
    pub money: Option<Money>,
    /// What the account's own caps have counted.
    pub(crate) own: Spent,
}

/// Sums several accounts. The sum is parked only if every account is.
impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(accounts: I) -> Self {
        let both = |one: Self, other: Self| Self {
            spent: one.spent + other.spent,
            reserved: one.reserved.saturating_add(other.reserved),
            in_flight: one.in_flight + other.in_flight,
            slots: one.slots.saturating_add(other.slots),
            parked: one.parked && other.parked,
            money: one.money.into_iter().chain(other.money).reduce(std::ops::Add::add),
            own: Spent::default(),
        };
        accounts.reduce(both).unwrap_or_default()
    }
}

impl AccountRecord {
    /// A snapshot of the account's spend and slots.
    pub fn usage(&mut self, rules: &Rules, now: Time) -> Usage {
        self.catch_up(rules.overall(), now);
        self.snapshot(rules, now)
    }

    /// Whether forgetting this record would forget spending.
    pub fn has_spent(&self, provider: Provider) -> bool {
        let spent: Cost =
            self.other_counts.iter().chain([&self.count]).map(|count| count.spent).sum();
        // Even a key that an API refuses has cost bytes.
        spent.credits_at_most() > 0 || spent.bytes > 0 && !provider.is_api()
    }

    pub(crate) fn set_aside(&mut self, now: Time) {
        self.set_aside_until = now + SET_ASIDE_FOR;
    }

    pub(crate) fn is_usable(&self, now: Time) -> bool {
        now >= self.set_aside_until
    }

    fn snapshot(&mut self, rules: &Rules, now: Time) -> Usage {
        let (tuning, tariff) = (rules.overall(), rules.tariff());
        let (reserved, page_bytes) = (self.leases.reserved_by_the_living(), self.page_bytes);
        let of_the_dead = recovery::excess(self.leases.reserved(), reserved);
        let own = self.count_for(&tuning.own_caps, now);
        let money = own.money_with(of_the_dead, tariff).unwrap_or_default();
        Usage {
            own: Spent { cost: own.spent + of_the_dead, money, page_bytes },
            spent: self.count.spent + of_the_dead,
            reserved: reserved.credits_at_most(),
            in_flight: self.leases.len(),
            slots: self.slots.allowed(tuning),
            parked: self.breaker.park.is_some(),
            money: self.count.money_with(of_the_dead, tariff),
        }
    }

    /// Starts new periods and expires leases, as time requires.
    fn catch_up(&mut self, tuning: &Tuning, now: Time) {
        self.start_periods(tuning, now);
        self.expire_leases(now);
    }
}

impl HostRecord {
    /// Whether forgetting this host would let a call through that should wait.
    pub(crate) fn is_held(&self, now: Time) -> bool {
        self.pause.as_ref().is_some_and(|pause| pause.is_live(now))
            || self.breakers.iter().any(|(_, breaker)| breaker.park.is_some())
    }

    fn breaker(&mut self, tier: u8) -> &mut HostBreaker {
        let at = self.breakers.iter().position(|&(known, _)| known == tier).unwrap_or_else(|| {
            self.breakers.push((tier, HostBreaker::default()));
            self.breakers.len() - 1
        });
        &mut self.breakers[at].1
    }
}

/// Why the gate refuses a try for now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GateBlock {
    pub(crate) cause: Cause,
    /// When to look again.
    pub(crate) until: Time,
    /// When the pause or park began.
    pub(crate) since: Time,
    /// Patience has run out, and a last try has failed.
    pub(crate) given_up: bool,
    pub(crate) park: Option<ParkState>,
    /// The time between two tries, if a rate is the cause.
    pub(crate) gap: Option<Duration>,
}

impl GateBlock {
    fn new(cause: Cause, since: Time, until: Time) -> Self {
        Self { cause, until, since, given_up: false, park: None, gap: None }
    }
}

/// The one try that is let through to test a park or a pause.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Probe {
    lease: u64,
    /// After this time, other calls stop waiting for the probe.
    until: Time,
}

impl Probe {
    /// How often calls poll while they wait for a probe. Nothing wakes them, since the probe may be
    /// in another process.
    const POLL: Duration = Duration::from_millis(100);
    /// A call asks this much later for each probe that it has made, so that one whose own URL
    /// always fails cannot keep a park or a pause going while others wait.
    const DELAY_PER_PROBE: Duration = Duration::from_millis(20);

    /// How soon to look again for the end of a test that has lasted this long.
    pub(crate) fn poll_after(lasted: Duration) -> Duration {
        (lasted / 8).clamp(Self::POLL / 4, Self::POLL * 10)
    }

    /// When to look again, if the probe is still in flight.
    fn awaited(probe: Option<Self>, now: Time) -> Option<Time> {
        probe.filter(|probe| now < probe.until).map(|probe| probe.until.min(now + Self::POLL))
    }
}

/// Lets serde omit the fields that were added after the first stored format, while they are unset.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
