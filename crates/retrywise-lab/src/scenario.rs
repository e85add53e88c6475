//! The scenarios' names, plans and URL lists. What happens in them is in [`crate::model`].

use std::{fmt, str::FromStr};

use crate::guard::Guard;
use crate::shop::product_url;

pub(crate) const DEAD_HOST: &str = "dead.test";
pub(crate) const BLOCKED_HOST: &str = "blocked.test";
pub(crate) const BUSY_HOST: &str = "busy.test";
pub(crate) const LIMITED_HOST: &str = "limited.test";
pub(crate) const GUARDED_SECTION: &str = "item";

/// A named way for the API, or the sites behind it, to misbehave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scenario {
    /// Nothing fails.
    Healthy,
    /// Tries fail at random.
    Flaky,
    /// One host never answers.
    DeadHost,
    /// One host blocks the cheap tiers.
    BlockedHost,
    /// One host asks callers to come back later.
    BusyHost,
    /// One host has a rate limit.
    LimitedHost,
    /// Some pages outlast an impatient client.
    SlowPages,
    /// The API is down for good.
    Outage,
    /// The API is down, then recovers.
    BriefOutage,
    /// The API works, goes down, and comes back.
    Restart,
    /// The plan has very few slots.
    SmallPlan,
    /// The credits run out.
    OutOfCredit,
    /// Several troubles at once.
    Mixed,
    /// Hosts need different tiers, and some bill junk below theirs.
    Tiers,
    /// Hosts change the tier that they need.
    ShiftingTiers,
    /// Open hosts begin to need a tier.
    NewBlocks,
    /// Hosts need a tier for one section only.
    GuardedSections,
    /// Hosts need a tier for some URLs only.
    RandomBlocks,
    /// Hosts need different tiers, and tries fail at random.
    FlakyTiers,
    /// Hosts need different tiers, one has a rate limit, and the API goes down for a while.
    BadDay,
    /// Shops need different tiers, and some of their products are sold out or withdrawn.
    Shops,
}

impl Scenario {
    /// Every scenario, in the order to list them.
    pub fn all() -> &'static [Self] {
        &[
            Self::Healthy,
            Self::Flaky,
            Self::DeadHost,
            Self::BlockedHost,
            Self::BusyHost,
            Self::LimitedHost,
            Self::SlowPages,
            Self::Outage,
            Self::BriefOutage,
            Self::Restart,
            Self::SmallPlan,
            Self::OutOfCredit,
            Self::Mixed,
            Self::Tiers,
            Self::ShiftingTiers,
            Self::NewBlocks,
            Self::GuardedSections,
            Self::RandomBlocks,
            Self::FlakyTiers,
            Self::BadDay,
            Self::Shops,
        ]
    }

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Flaky => "flaky",
            Self::DeadHost => "dead-host",
            Self::BlockedHost => "blocked-host",
            Self::BusyHost => "busy-host",
            Self::LimitedHost => "limited-host",
            Self::SlowPages => "slow-pages",
            Self::Outage => "outage",
            Self::BriefOutage => "brief-outage",
            Self::Restart => "restart",
            Self::SmallPlan => "small-plan",
            Self::OutOfCredit => "out-of-credit",
            Self::Mixed => "mixed",
            Self::Tiers => "tiers",
            Self::ShiftingTiers => "shifting-tiers",
            Self::NewBlocks => "new-blocks",
            Self::GuardedSections => "guarded-sections",
            Self::RandomBlocks => "random-blocks",
            Self::FlakyTiers => "flaky-tiers",
            Self::BadDay => "bad-day",
            Self::Shops => "shops",
        }
    }

    /// What happens, in one line.
    pub fn description(self) -> &'static str {
        match self {
            Self::Healthy => "Every try succeeds",
            Self::Flaky => "20% of tries fail with 502, 503 or 504",
            Self::DeadHost => "dead.test always fails with 504",
            Self::BlockedHost => "blocked.test fails with 422 without a premium proxy",
            Self::BusyHost => "busy.test answers 503 with Retry-After for 5 s of each minute",
            Self::LimitedHost => "limited.test serves 5 tries in any second, and refuses the rest",
            Self::SlowPages => "10% of pages take 30 times as long",
            Self::Outage => "Every try fails with 503",
            Self::BriefOutage => "Every try fails with 503 for the first 5 s",
            Self::Restart => "Every try fails with 503 for 12 s, after 2 s of pages",
            Self::SmallPlan => "The plan has 2 slots; tries beyond them get 429",
            Self::OutOfCredit => "After 50 credits, every try gets 402",
            Self::Mixed => "A dead host, a busy host, slow pages, flaky tries and a few 404s",
            Self::Tiers => {
                "Hosts need js, a premium proxy or both; some bill a shell or a CAPTCHA without"
            }
            Self::ShiftingTiers => "As tiers, but each host draws its tier again every 2,500 URLs",
            Self::NewBlocks => "As tiers, but every host is open for the first 2,500 URLs",
            Self::GuardedSections => "As tiers, but only under /item/",
            Self::RandomBlocks => "As tiers, but only for 20% of URLs",
            Self::FlakyTiers => "As tiers, and 20% of tries fail with 502, 503 or 504",
            Self::BadDay => "tiers, restart and limited-host at once; its 429s have Retry-After",
            Self::Shops => "Shops of three tiers, with sold-out and withdrawn products",
        }
    }

    /// Whether its hosts need different tiers, and none of its troubles depends on the clock.
    pub fn has_tiers(self) -> bool {
        matches!(
            self,
            Self::Tiers
                | Self::ShiftingTiers
                | Self::NewBlocks
                | Self::GuardedSections
                | Self::RandomBlocks
                | Self::FlakyTiers
                | Self::Shops
        )
    }

    /// How many tries the plan allows at once.
    pub fn slots(self) -> u32 {
        if self == Self::SmallPlan { 2 } else { 20 }
    }

    /// The credits that the plan has, if they can run out.
    pub fn credit_limit(self) -> Option<u64> {
        (self == Self::OutOfCredit).then_some(50)
    }

    /// `count` distinct target URLs, with this scenario's sick hosts spread among healthy ones.
    ///
    /// There is a healthy host for every ten URLs of a long list, or ten hosts in all with tiers,
    /// or four shops.
    pub fn urls(self, count: usize) -> Vec<String> {
        if self.has_tiers() {
            return self.urls_on(self.guards().len(), count);
        }
        let sick = |n| self.sick_host_at(n).map(|host| format!("https://{host}/page/{n}"));
        if self == Self::BadDay {
            let mut guarded = Self::Tiers.urls(count).into_iter();
            return (0..count).filter_map(|n| sick(n).or_else(|| guarded.next())).collect();
        }
        let healthy_hosts = (count / 10).max(10);
        let healthy = |n| format!("https://site{}.test/page/{n}", n % healthy_hosts);
        (0..count).map(|n| sick(n).unwrap_or_else(|| healthy(n))).collect()
    }

    /// `count` URLs dealt among `hosts` hosts, each named for its guard.
    pub(crate) fn urls_on(self, hosts: usize, count: usize) -> Vec<String> {
        let url = |n: usize| {
            let (host, round) = (n % hosts, n / hosts);
            let name = self.guards()[host % self.guards().len()].prefix();
            if self == Self::Shops {
                return product_url(&format!("https://{name}{host}.test"), round);
            }
            let is_guarded = self == Self::GuardedSections && round % 2 == 1;
            let section = if is_guarded { GUARDED_SECTION } else { "page" };
            format!("https://{name}{host}.test/{section}/{n}")
        };
        (0..count).map(url).collect()
    }

    fn guards(self) -> &'static [Guard] {
        if self == Self::Shops { &Guard::SHOPS } else { &Guard::MIX }
    }

    fn sick_host_at(self, position: usize) -> Option<&'static str> {
        match (self, position % 10) {
            (Self::DeadHost | Self::Mixed, 1 | 6) => Some(DEAD_HOST),
            (Self::BlockedHost, 1 | 6) => Some(BLOCKED_HOST),
            (Self::LimitedHost | Self::BadDay, 1 | 6) => Some(LIMITED_HOST),
            (Self::BusyHost, 1 | 6) | (Self::Mixed, 3) => Some(BUSY_HOST),
            _ => None,
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Scenario {
    type Err = UnknownScenario;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::all().iter().find(|scenario| scenario.name() == name);
        found.copied().ok_or_else(|| UnknownScenario(name.to_owned()))
    }
}

/// A name that no scenario has. The message lists those that exist.
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no scenario {0:?}; choose one of {names}", names = names())]
pub struct UnknownScenario(String);

fn names() -> String {
    Scenario::all().iter().map(|scenario| scenario.name()).collect::<Vec<_>>().join(", ")
}
