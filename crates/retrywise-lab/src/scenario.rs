//! The scenarios' names, plans and URL lists. What happens in them is in [`crate::model`].

use strum::{Display, EnumMessage, EnumString, IntoStaticStr, VariantArray};

use crate::guard::Guard;
use crate::shop::product_url;

pub(crate) const DEAD_HOST: &str = "dead.test";
pub(crate) const BLOCKED_HOST: &str = "blocked.test";
pub(crate) const BUSY_HOST: &str = "busy.test";
pub(crate) const LIMITED_HOST: &str = "limited.test";
pub(crate) const GUARDED_SECTION: &str = "item";

/// A named way for the API, or the sites behind it, to misbehave. Users read each one's comment as
/// its description.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Display,
    EnumMessage,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Scenario {
    /// Every try succeeds
    Healthy,
    /// 20% of tries fail with 502, 503 or 504
    Flaky,
    /// dead.test always fails with 504
    DeadHost,
    /// blocked.test fails with 422 without a premium proxy
    BlockedHost,
    /// busy.test answers 503 with Retry-After for 5 s of each minute
    BusyHost,
    /// limited.test serves 5 tries in any second, and refuses the rest
    LimitedHost,
    /// 10% of pages take 30 times as long
    SlowPages,
    /// Every try fails with 503
    Outage,
    /// Every try fails with 503 for the first 5 s
    BriefOutage,
    /// Every try fails with 503 for 12 s, after 2 s of pages
    Restart,
    /// The plan has 2 slots; tries beyond them get 429
    SmallPlan,
    /// After 50 credits, every try gets 402
    OutOfCredit,
    /// A dead host, a busy host, slow pages, flaky tries and a few 404s
    Mixed,
    /// Hosts need js, a premium proxy or both; some bill a shell or a CAPTCHA without
    Tiers,
    /// As tiers, but each host draws its tier again every 2,500 URLs
    ShiftingTiers,
    /// As tiers, but every host is open for the first 2,500 URLs
    NewBlocks,
    /// As tiers, but only under /item/
    GuardedSections,
    /// As tiers, but only for 20% of URLs
    RandomBlocks,
    /// As tiers, and 20% of tries fail with 502, 503 or 504
    FlakyTiers,
    /// tiers, restart and limited-host at once; its 429s have Retry-After
    BadDay,
    /// Shops of three tiers, whose products change, sell out and are withdrawn
    Shops,
}

impl Scenario {
    /// Every scenario, in the order to list them.
    pub fn all() -> &'static [Self] {
        Self::VARIANTS
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// What happens, in one line.
    pub fn description(self) -> &'static str {
        self.get_documentation().expect("each variant has a comment")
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
