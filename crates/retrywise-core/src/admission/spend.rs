//! The gate's check of the spend caps. A try reserves the most that it is expected to cost.

use std::fmt;

use super::{AccountRecord, Ask, GateBlock, Link, Records, Refusal, Usage};
use crate::policy::{Caps, Rules, Size};
use crate::profile::Terms;
use crate::types::{Cause, Cost, Money, Period, Time, Verdict};

/// What a try reserves until an answer has shown how large the pages are.
const UNKNOWN_PAGE_BYTES: u64 = 8_000_000;
/// Each smaller answer lowers the expected page size by one part in this many.
const FORGETTING: u64 = 8;

/// What some accounts have spent and reserved.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Committed {
    pub(crate) cost: Cost,
    pub(crate) money: Money,
    pub(crate) has_reserved: bool,
}

impl Committed {
    pub(crate) fn and(self, other: Self) -> Self {
        let has_reserved = self.has_reserved || other.has_reserved;
        Self { cost: self.cost + other.cost, money: self.money + other.money, has_reserved }
    }
}

impl AccountRecord {
    /// This account's part of the overall caps: what is spent, and what is reserved.
    pub(crate) fn committed(&mut self, rules: &Rules, now: Time) -> Committed {
        self.catch_up(rules.overall(), now);
        let reserved = self.reserved();
        let money = self.count.money_with(reserved, rules.tariff()).unwrap_or_default();
        Committed {
            cost: self.count.spent + reserved,
            money,
            has_reserved: self.may_get_some_back(),
        }
    }

    /// Ends the expired leases and counts them as spent, since their tries may have been sent.
    pub(super) fn expire_leases(&mut self, now: Time) {
        let before = self.reserved();
        if self.leases.expire(now) {
            self.spend(super::recovery::excess(before, self.reserved()));
        }
    }

    /// What the tries in flight may yet cost.
    pub fn reserved(&self) -> Cost {
        self.leases.reserved()
    }

    fn may_get_some_back(&self) -> bool {
        self.leases.reserved_by_the_living() != Cost::default()
    }
}

impl Ask<'_> {
    pub(crate) fn caps_bytes(&self) -> bool {
        self.overall.caps_bytes(self.tariff)
    }
}

impl Records<'_> {
    pub(super) fn check_spend(&mut self, ask: &Ask<'_>, now: Time) -> Result<(), Refusal> {
        if !ask.overall.has_a_cap() {
            return Ok(());
        }
        // Cut off from its store, a process cannot know what is left under the cap.
        if let Some(since) = ask.link.cut_off_since {
            let waiting = GateBlock::new(Cause::Spend, since, since + ask.link.grace());
            return Err(if now < waiting.until { waiting.into() } else { Refusal::SpendCap });
        }
        if let Some((since, until)) = self.account.recovering(now) {
            return Err(GateBlock::new(Cause::Spend, since, until).into());
        }
        let most = self.worst_case(ask);
        self.check_caps(ask, (&ask.overall.caps, ask.elsewhere), most, Refusal::SpendCap, now)?;
        let own = (&ask.overall.own_caps, Committed::default());
        self.check_caps(ask, own, most, Refusal::AccountsCap, now)
    }

    fn check_caps(
        &mut self,
        ask: &Ask<'_>,
        (caps, elsewhere): (&Caps, Committed),
        most: Cost,
        refusal: Refusal,
        now: Time,
    ) -> Result<(), Refusal> {
        let account = &mut *self.account;
        let has_reserved = account.may_get_some_back();
        let reserved = account.reserved();
        let count = account.count_for(caps, now);
        // The first try ignores the expected size, or one page larger than the cap would block all
        // others.
        let is_first = count.spent + reserved == Cost::default();
        let bytes =
            if is_first { most.bytes.min(ask.options.needs_bytes.max(1)) } else { most.bytes };
        let more = reserved + Cost { bytes, ..most };
        let worst = count.spent + more + elsewhere.cost;
        let money = || count.money_with(more, ask.tariff).unwrap_or_default() + elsewhere.money;
        if caps.credits.is_none_or(|cap| worst.credits_at_most() <= cap)
            && caps.bytes.is_none_or(|Size(cap)| worst.bytes <= cap)
            && caps.cost.is_none_or(|cap| money() <= cap)
        {
            return Ok(());
        }
        // A try in flight may turn out free, and leave room for this try. Poll if that try is
        // another account's, since its end does not wake this account's queue.
        match (elsewhere.has_reserved, has_reserved) {
            (true, _) => Err(GateBlock::new(Cause::Spend, now, now + Link::POLL).into()),
            (false, true) => {
                Err(GateBlock::new(Cause::Spend, now, account.leases.next_expiry()).into())
            }
            (false, false) => Err(refusal),
        }
    }

    /// The most that a try is expected to cost. It includes any surcharge that the vendor has
    /// billed above its profile's price, and assumes a page as large as the largest recent page.
    fn worst_case(&mut self, ask: &Ask<'_>) -> Cost {
        let surcharge = self.account.surcharge.on_any_host().unwrap_or(0);
        let most = ask.terms.price.most.saturating_add(surcharge);
        let credits = most.max(self.host.breaker(ask.terms.tier).dearest);
        let least = ask.options.needs_bytes.max(ask.caps_bytes().into());
        Cost::new(0, credits, self.account.page_bytes.unwrap_or(0).max(least))
    }

    /// What a try reserves, and the most bytes that it may transfer: its reservation, plus one
    /// slot's share of the unreserved bytes. So all tries in flight can be larger than expected and
    /// still fit.
    pub(super) fn reservation(&mut self, ask: &Ask<'_>, now: Time) -> (Cost, Option<u64>) {
        let most = self.worst_case(ask);
        let Some(left) = ask.caps_bytes().then(|| self.bytes_left(ask, now)).flatten() else {
            return (most, None);
        };
        let AccountRecord { page_bytes, leases, slots, .. } = &*self.account;
        let room = left.saturating_sub(leases.reserved().bytes);
        let expected = page_bytes.unwrap_or(UNKNOWN_PAGE_BYTES).max(most.bytes);
        let bytes = expected.min(room).max(ask.options.needs_bytes);
        let share = room.saturating_sub(bytes) / u64::from(slots.allowed(ask.overall).max(1));
        (Cost { bytes, ..most }, Some(bytes + share))
    }

    /// How many more bytes would reach a cap.
    fn bytes_left(&mut self, ask: &Ask<'_>, now: Time) -> Option<u64> {
        let elsewhere = [ask.elsewhere, Committed::default()];
        let left =
            ask.overall.both_caps().into_iter().zip(elsewhere).flat_map(|(caps, elsewhere)| {
                let count = self.account.count_for(caps, now);
                let in_money = caps.cost.zip(ask.tariff.per_gb).map(|(cap, per_gb)| {
                    let spent = count.money_with(Cost::default(), ask.tariff).unwrap_or_default();
                    (cap.saturating_sub(spent + elsewhere.money).roughly() / per_gb.roughly() * 1e9)
                        .ceil() as u64
                });
                let spent = (count.spent + elsewhere.cost).bytes;
                [caps.bytes.map(|Size(cap)| cap.saturating_sub(spent)), in_money]
            });
        left.flatten().min()
    }

    /// Learns from a try's cost, and raises the reservations of the tries in flight if it was
    /// higher.
    pub(super) fn note_cost(&mut self, ask: &Ask<'_>, verdict: &Verdict) {
        let Cost { credits, credits_uncertain, bytes } = verdict.cost;
        if ask.through_api && credits > 0 && credits_uncertain == 0 {
            self.note_bill(ask.terms, credits);
        }
        if ask.caps_bytes() && verdict.failure.is_none() {
            let expected = self.account.page_bytes.unwrap_or(0);
            self.account.page_bytes = Some(bytes.max(expected - expected / FORGETTING));
        }
    }

    fn note_bill(&mut self, terms: &Terms, credits: u64) {
        let AccountRecord { surcharge, leases, .. } = self.account;
        let excess = credits.saturating_sub(terms.price.most);
        surcharge.note(terms.host, excess);
        if excess > 0 {
            let dearest = &mut self.host.breaker(terms.tier).dearest;
            *dearest = credits.max(*dearest);
            leases.raise(credits, surcharge.on_any_host().is_none().then_some(terms.host));
        }
    }
}

/// One cap, and how much of it is used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap<'a> {
    /// The account that this cap belongs to. None for a cap over all accounts.
    pub account: Option<&'a str>,
    /// The cap's size, and what is spent.
    pub amounts: Amounts,
    /// How often the cap resets.
    pub period: Option<Period>,
    /// When the cap next resets.
    pub renews: Option<Time>,
    /// The bytes that a try reserves, if the cap counts bytes.
    pub page_bytes: Option<u64>,
}

/// A cap and what is spent of it, in the cap's own unit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Amounts {
    Credits { cap: u64, spent: u64 },
    Bytes { cap: u64, spent: u64 },
    Money { cap: Money, spent: Money },
}

impl Amounts {
    /// The setting that makes such a cap.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Credits { .. } => "max_credits",
            Self::Bytes { .. } => "max_bytes",
            Self::Money { .. } => "max_cost",
        }
    }

    /// The cap and what is left of it, for weighing and plotting.
    pub fn roughly(self) -> (f64, f64) {
        match self {
            Self::Credits { cap, spent } | Self::Bytes { cap, spent } => {
                (cap as f64, cap.saturating_sub(spent) as f64)
            }
            Self::Money { cap, spent } => (cap.roughly(), cap.saturating_sub(spent).roughly()),
        }
    }
}

impl Cap<'_> {
    /// These caps in words.
    pub fn list(caps: &[Self]) -> String {
        caps.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }
}

/// `20 of max_credits = 20 is spent, until 2027-03-02T00:00:00Z`
impl fmt::Display for Cap<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (cap, spent) = match self.amounts {
            Amounts::Credits { cap, spent } | Amounts::Bytes { cap, spent } => {
                (cap.to_string(), spent.to_string())
            }
            Amounts::Money { cap, spent } => (cap.to_string(), spent.to_string()),
        };
        write!(f, "{spent} of {} = {cap} is spent", self.amounts.setting())?;
        self.page_bytes.map_or(Ok(()), |bytes| write!(f, " (a page may take {bytes} bytes)"))?;
        self.account.map_or(Ok(()), |name| write!(f, " on the account {name:?}"))?;
        self.renews.and_then(Time::rfc_3339).map_or(Ok(()), |at| write!(f, ", until {at}"))
    }
}

impl Rules {
    /// Every cap, given each account's usage.
    pub fn caps(&self, usages: &[Usage], now: Time) -> Vec<Cap<'_>> {
        let page_bytes = usages.iter().filter_map(|usage| usage.own.page_bytes).max();
        let all: Usage = usages.iter().copied().sum();
        let own =
            self.account_names().zip(self.accounts()).zip(usages).map(|((name, rules), usage)| {
                (Some(name), &rules.overall().own_caps, usage.own.cost, usage.own.money)
            });
        let overall = (None, &self.overall().caps, all.spent, all.money.unwrap_or_default());
        let each = [overall].into_iter().chain(own).flat_map(|(account, caps, cost, money)| {
            let (period, renews) =
                (caps.period(), caps.period().map(|period| period.around(now).end));
            let amounts = [
                caps.credits.map(|cap| Amounts::Credits { cap, spent: cost.credits_at_most() }),
                caps.bytes.map(|Size(cap)| Amounts::Bytes { cap, spent: cost.bytes }),
                caps.cost.map(|cap| Amounts::Money { cap, spent: money }),
            ];
            amounts.into_iter().flatten().map(move |amounts| Cap {
                account,
                amounts,
                period,
                renews,
                page_bytes: page_bytes.filter(|_| !matches!(amounts, Amounts::Credits { .. })),
            })
        });
        each.collect()
    }
}
