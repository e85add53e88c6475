//! One process's part in records that a store keeps for many: a fleet's server, or a ledger.
//!
//! The store can be away, and can come back without its latest writes or with none. So a member
//! remembers its own leases and the account as it last saw it, and puts back what is missing each
//! time it reads the account. Members can die, so each renews its leases and lapses the others'.

use std::time::Duration;

use super::leases::{Leases, RENEW_EVERY};
use super::recovery::excess;
use super::{AccountRecord, Checkpoint, Count, HostRecord, RecordTable, Records, Spent, Usage};
use crate::policy::Rules;
use crate::profile::HostKey;
use crate::types::{Cost, Time};

/// A member that has called `remind` but not `reconcile` within this time is taken for dead.
const RECONCILES_WITHIN: Duration = Duration::from_secs(30);
const RESTARTS_WITHIN: Duration = Duration::from_secs(5);
/// By default Redis takes 30 s to give up on a primary, and 60 s on a replica.
const FAILS_OVER_WITHIN: Duration = Duration::from_secs(120);
/// An API is assumed to keep working on a dead member's try for this many times the usual duration.
const WORKED_ON: u32 = 2;
/// Each try has a weight of one in this many in the moving average of durations.
const SMOOTHING: u32 = 8;

/// How a call's process is connected to a fleet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// The process's id in the fleet, or 0 if it is in none.
    pub(crate) member: u32,
    pub(crate) cut_off_since: Option<Time>,
    fails_over: bool,
}

impl Link {
    /// The slots that a member keeps while it cannot reach the store.
    pub(crate) const LOCAL_SHARE: u32 = 2;
    /// Nothing wakes a call when another process frees a slot, so the first in line polls.
    pub(crate) const POLL: Duration = Duration::from_millis(10);

    /// How long the calls of a member with a spend cap wait for a store that is away.
    pub(crate) fn grace(self) -> Duration {
        if self.fails_over { FAILS_OVER_WITHIN } else { RESTARTS_WITHIN }
    }

    pub(crate) fn is_shared(self) -> bool {
        self.member != 0 && self.cut_off_since.is_none()
    }
}

/// The store has lost spend, and what other members spent after this job's last run cannot be
/// known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostSpend {
    /// What the account had spent when the job last ran.
    pub seen: Cost,
    /// What the store has now.
    pub shown: Cost,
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
    /// The records as last committed, with only this member's leases. The account's spend here is
    /// only the part that has not reached the store yet.
    own: RecordTable,
    /// The account as last committed.
    seen: Usage,
    checkpoint: Checkpoint,
    seen_leases: Leases,
    seen_at: Time,
    /// The moving average of this member's try durations.
    usual: Option<Duration>,
    seen_other_counts: Vec<Count>,
    /// Lower bounds on the account's spend, for the overall caps and for its own. They are kept
    /// until the store has accepted them.
    floors: Option<[Cost; 2]>,
    /// Whether the last `reconcile` applied `floors` to the store's account.
    has_raised: bool,
}

impl Member {
    /// When the store comes back, no member sends for this long, so that every member can first
    /// [`remind`](Self::remind) it of what was lost.
    pub const REJOIN_AFTER: Duration = Duration::from_millis(1500);

    /// A member that has done nothing yet. Draw its id at random.
    pub fn new(rules: &Rules, id: u32) -> Self {
        Self {
            rules: rules.clone(),
            link: Link { member: id.max(1), ..Link::default() },
            own: RecordTable::new(rules),
            seen: AccountRecord::default().usage(rules, Time::default()),
            checkpoint: Checkpoint::default(),
            seen_leases: Leases::default(),
            seen_at: Time::default(),
            usual: None,
            seen_other_counts: Vec::new(),
            floors: None,
            has_raised: false,
        }
    }

    /// Says whether the store fails over to a replica, which takes longer than a restart.
    #[must_use]
    pub fn failing_over(self, fails_over: bool) -> Self {
        Self { link: Link { fails_over, ..self.link }, ..self }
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
    pub fn spent_at_least(&mut self, bills: [Spent; 2]) {
        (self.floors, self.has_raised) = (Some(bills.map(|bill| bill.cost)), false);
    }

    /// Checks the store against `last`, the job's last view of it. A running member can restore a
    /// lost count. A job that was stopped can do so only if the whole count was its `own_bill`.
    /// Otherwise a capped job is refused until the user has `stated` the account's spend.
    pub fn resume(
        &mut self,
        shared: &mut AccountRecord,
        last: &Checkpoint,
        own_bill: Option<Cost>,
        stated: Option<Cost>,
        now: Time,
    ) -> Result<(), LostSpend> {
        self.reconcile(shared, now);
        let matters = |cost: Cost| {
            cost.credits_at_most() > 0 || cost.bytes > 0 && !self.rules.provider().is_api()
        };
        if let Some(stated) = stated {
            let credits = stated.credits.saturating_sub(shared.count.spent.credits_uncertain);
            shared.count.raise_to(Cost { credits, ..stated });
            shared.continue_from(last);
        } else if matters(last.spent) && shared.has_lost(last, now) {
            if own_bill.is_some_and(|bill| !matters(excess(last.spent, bill))) {
                shared.recover(self.link.member, last, &Leases::default(), now);
            } else if self.rules.overall().has_a_cap() {
                return Err(LostSpend { seen: last.spent, shown: shared.count.spent });
            }
        }
        Ok(())
    }

    /// The count as last committed, for a later [`resume`](Self::resume).
    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint
    }

    /// The time since this member's last commit.
    pub fn silent_for(&self, now: Time) -> Duration {
        now.since(self.seen_at)
    }

    /// Whether this member must reconcile now, even with no step to take, or be taken for dead.
    pub fn must_renew(&self, now: Time) -> bool {
        self.silent_for(now) >= RENEW_EVERY && self.seen_leases.held_by(self.link.member) > 0
    }

    /// Tells a store that has just come back what this member holds and has seen spent.
    ///
    /// The spend during the outage is only reserved for now. If it were added, another member's
    /// higher figure from before the outage could overwrite it.
    pub fn remind(&mut self, shared: &mut AccountRecord, now: Time) {
        self.restore(shared, now);
        let unreported = self.unreported().credits_at_most();
        if unreported > 0 {
            shared.leases.reserve(self.link.member, unreported, now + RECONCILES_WITHIN, now);
        }
    }

    /// Brings the store's account in line with all that this member knows.
    pub fn reconcile(&mut self, shared: &mut AccountRecord, now: Time) {
        self.restore(shared, now);
        shared.spend(self.unreported());
        // `remind` must not lapse leases, because during an outage no member could renew them.
        if shared.leases.lapse(now) && self.rules.provider().is_api() {
            shared.slots.start_again(shared.leases.len(), self.rules.overall());
        }
    }

    fn restore(&mut self, shared: &mut AccountRecord, now: Time) {
        let (member, tuning) = (self.link.member, self.rules.overall());
        // Check for a loss before restoring our own leases, which would hide it.
        shared.start_periods(tuning, now);
        if shared.corrected_at <= self.checkpoint.corrected_at {
            shared.put_back_other_counts(&self.seen_other_counts, now);
        }
        shared.recover(member, &self.checkpoint, &self.seen_leases, now);
        // Align before expiring leases, so that a try settled during an outage does not count
        // twice.
        shared.leases.align(member, &self.own.account().leases, now);
        shared.catch_up(tuning, now);
        // A direct try stops when its connection closes, so only an API's try outlives a dead
        // member.
        let usual = self.usual.filter(|_| self.rules.provider().is_api()).unwrap_or_default();
        shared.leases.renew(member, usual.saturating_mul(WORKED_ON), now);
        for (caps, floor) in tuning.both_caps().into_iter().zip(self.floors.into_iter().flatten()) {
            shared.count_for(caps, now).raise_to(floor);
        }
        self.has_raised = true;
    }

    /// This member's spend that has not reached the store.
    fn unreported(&mut self) -> Cost {
        self.own.account().count.spent
    }

    /// Notes the records that the store has accepted.
    pub fn committed(
        &mut self,
        mut account: AccountRecord,
        hosts: impl IntoIterator<Item = (HostKey, HostRecord)>,
        now: Time,
    ) {
        self.link.cut_off_since = None;
        // The floors may have been set after this account was reconciled.
        self.floors.take_if(|_| self.has_raised);
        for sent in self.own.account().leases.ended_in(&account.leases) {
            let (took, usual) = (now.since(sent), self.usual.unwrap_or(now.since(sent)));
            self.usual = Some(usual - usual / SMOOTHING + took / SMOOTHING);
        }
        (self.seen, self.seen_at) = (account.snapshot(&self.rules, now), now);
        (self.checkpoint, self.seen_leases) = (Checkpoint::of(&account), account.leases.clone());
        account.leases.keep_only(self.link.member);
        self.seen_other_counts.clone_from(&account.other_counts);
        account
            .counts_mut()
            .for_each(|count| (count.spent, count.recovery) = (Cost::default(), None));
        *self.own.account() = account;
        for (key, host) in hosts {
            *self.own.records(key, now).host = host;
        }
    }

    /// The account as this member last saw it.
    pub fn usage(&mut self) -> Usage {
        let alone = self.own.account().snapshot(&self.rules, self.seen_at);
        let (spent, cost) = (self.seen.spent + alone.spent, self.seen.own.cost + alone.spent);
        let tariff = self.rules.tariff();
        let (money, own) = (
            tariff.of(spent),
            Spent { cost, money: tariff.of(cost).unwrap_or_default(), ..self.seen.own },
        );
        match self.link.cut_off_since {
            Some(_) => {
                Usage { spent, money, own, slots: alone.slots.min(Link::LOCAL_SHARE), ..alone }
            }
            None => Usage { spent, money, own, ..self.seen },
        }
    }
}
