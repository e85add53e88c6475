//! One process's part in a fleet that keeps its records in a shared store.
//!
//! The store can be away, and can come back without its latest writes or with none. So a member
//! remembers what only it can know, its own leases and the spend that it last saw, and puts that
//! back each time it reads the account.

use std::time::Duration;

use super::{Account, Host, Ledger, Records, Usage};
use crate::policy::Rules;
use crate::profile::HostKey;
use crate::types::{Cost, Time};

/// A member that has reminded the store and not reconciled it within this time is dead.
const RECONCILES_WITHIN: Duration = Duration::from_secs(30);

/// How a call's process stands to a fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// Zero for a process that is in no fleet.
    pub(crate) member: u32,
    pub(crate) cut_off_since: Option<Time>,
}

impl Link {
    /// The slots that a member keeps while it cannot reach the store.
    pub(crate) const LOCAL_SHARE: u32 = 2;
    /// A member with a spend cap cannot send then. Its calls wait this long for a restart to end.
    pub(crate) const GRACE: Duration = Duration::from_secs(5);
    /// Nothing wakes a call when another process frees a slot, so the first in line polls.
    pub(crate) const POLL: Duration = Duration::from_millis(10);

    pub(crate) fn is_shared(self) -> bool {
        self.member != 0 && self.cut_off_since.is_none()
    }
}

/// One process's part in one account of a fleet. For each group of steps, a driver:
///
/// 1. reads the account, the hosts and the time from the store;
/// 2. has the account [`reconcile`](Self::reconcile)d, and steps clones of its calls on the
///    records, under [`linked`](Self::linked);
/// 3. writes the records back if no one else has meanwhile, or else starts again;
/// 4. tells the member that they are [`committed`](Self::committed).
///
/// While the store is away it steps its calls on the member's [`own`](Self::own) records.
#[derive(Debug)]
pub struct Member {
    rules: Rules,
    link: Link,
    /// The records as last committed, with only this member's leases. The account's spend is what
    /// the store has not heard of yet.
    own: Ledger,
    /// The account as last committed.
    seen: Usage,
    seen_period_ends: Option<Time>,
    /// What the account must have spent, until the store has been told.
    floor: Cost,
}

impl Member {
    /// When the store comes back, every member gets this long to [`remind`](Self::remind) it
    /// before any sends on its word.
    pub const REJOIN_AFTER: Duration = Duration::from_millis(1500);

    /// A member that has done nothing yet. Draw its id at random.
    pub fn new(rules: &Rules, id: u32) -> Self {
        Self {
            rules: rules.clone(),
            link: Link { member: id.max(1), cut_off_since: None },
            own: Ledger::new(rules),
            seen: Account::default().usage(rules, Time::default()),
            seen_period_ends: None,
            floor: Cost::default(),
        }
    }

    /// The link for a step on the store's records.
    pub fn linked(&self) -> Link {
        Link { cut_off_since: None, ..self.link }
    }

    /// The link and the records for a step while the store has been away since `since`.
    pub fn own(&mut self, host: HostKey, since: Time, now: Time) -> (Link, Records<'_>) {
        self.link.cut_off_since = Some(since);
        (self.link, self.own.records(host, now))
    }

    /// Counts bytes on the wire. They reach the store with the next commit.
    pub fn meter(&mut self, bytes: u64) {
        self.own.account().spend(Cost::new(0, 0, bytes));
    }

    /// Notes what a job spent before this process. A store that shows less has forgotten some.
    pub fn spent_at_least(&mut self, cost: Cost) {
        self.floor = cost;
    }

    /// Tells a store that has just come back what this member holds and has seen spent.
    ///
    /// What it spent meanwhile is only reserved for now. Were it added, another member's higher
    /// figure for the time before could overwrite it.
    pub fn remind(&mut self, shared: &mut Account, now: Time) {
        self.restore(shared, now);
        let unheard = self.own.account().spent.credits_at_most();
        if unheard > 0 {
            shared.leases.reserve(self.link.member, unheard, now + RECONCILES_WITHIN, now);
        }
    }

    /// Brings the store's account in line with all that this member knows.
    pub fn reconcile(&mut self, shared: &mut Account, now: Time) {
        self.restore(shared, now);
        shared.spent += self.own.account().spent;
    }

    fn restore(&mut self, shared: &mut Account, now: Time) {
        // First, so that a try that was settled in an outage does not also count as expired.
        shared.leases.align(self.link.member, &self.own.account().leases, now);
        shared.catch_up(self.rules.overall().period, now);
        // Within a period spend only grows, so a store that shows less has forgotten some.
        if shared.period_ends.is_none() || shared.period_ends == self.seen_period_ends {
            shared.spent = larger_parts(shared.spent, self.seen.spent);
        }
        shared.spent = larger_parts(shared.spent, self.floor);
    }

    /// Notes the records that the store has accepted.
    pub fn committed(
        &mut self,
        mut account: Account,
        hosts: impl IntoIterator<Item = (HostKey, Host)>,
        now: Time,
    ) {
        (self.link.cut_off_since, self.floor) = (None, Cost::default());
        (self.seen, self.seen_period_ends) =
            (account.at_a_glance(&self.rules), account.period_ends);
        account.leases.keep_only(self.link.member);
        *self.own.account() = Account { spent: Cost::default(), ..account };
        for (key, host) in hosts {
            *self.own.records(key, now).host = host;
        }
    }

    /// The account as this member last saw it.
    pub fn usage(&mut self) -> Usage {
        let own = self.own.account().at_a_glance(&self.rules);
        let spent = self.seen.spent + own.spent;
        let money = self.rules.tariff().of(spent);
        match self.link.cut_off_since {
            Some(_) => Usage { spent, money, slots: own.slots.min(Link::LOCAL_SHARE), ..own },
            None => Usage { spent, money, ..self.seen },
        }
    }
}

fn larger_parts(one: Cost, other: Cost) -> Cost {
    Cost::new(
        one.credits.max(other.credits),
        one.credits_uncertain.max(other.credits_uncertain),
        one.bytes.max(other.bytes),
    )
}
