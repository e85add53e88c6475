//! Price tiers, and what a site does to the tiers that are too cheap for it.

/// How a page is fetched, which sets its price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tier {
    /// A plain fetch.
    #[default]
    Basic,
    /// `js_render`.
    Browser,
    /// `premium_proxy`.
    Premium,
    /// `js_render` and `premium_proxy`.
    PremiumBrowser,
    /// `mode=auto`: the cheapest tier that works.
    Auto,
}

impl Tier {
    /// Cheapest first.
    pub(crate) const LADDER: [Self; 4] =
        [Self::Basic, Self::Browser, Self::Premium, Self::PremiumBrowser];

    pub(crate) fn with(js_render: bool, premium_proxy: bool) -> Self {
        match (js_render, premium_proxy) {
            (false, false) => Self::Basic,
            (true, false) => Self::Browser,
            (false, true) => Self::Premium,
            (true, true) => Self::PremiumBrowser,
        }
    }

    /// The cheapest tier that has all that both have.
    pub(crate) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Basic, tier) | (tier, Self::Basic) => tier,
            _ if self == other => self,
            _ => Self::PremiumBrowser,
        }
    }
}

/// What a provider charges, in credits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prices {
    /// In the order of [`Tier::LADDER`].
    pub(crate) tiers: [u64; 4],
    /// Whether a target's 403 or 503 costs what its page would.
    pub(crate) bills_refusals: bool,
}

impl Prices {
    pub(crate) const ZENROWS: Self = Self { tiers: [1, 5, 10, 25], bills_refusals: false };
    pub(crate) const FLAT: Self = Self { tiers: [1; 4], bills_refusals: false };

    pub(crate) fn of(self, tier: Tier) -> u64 {
        self.tiers[Tier::LADDER.iter().position(|&each| each == tier).unwrap_or(0)]
    }
}

/// What comes in place of the page, under status 200 and at the page's price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Junk {
    /// The empty frame of a page that scripts would fill.
    Shell,
    /// A protection service's challenge.
    Captcha,
    /// A site's own block page, which no signature knows.
    Wall,
}

/// What stands between a try and a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guard {
    Open,
    /// Bills a shell without a browser.
    Scripts,
    /// Refuses for free without a premium proxy.
    Blocklist,
    /// Bills a CAPTCHA without both.
    Captcha,
    /// Bills a home-made wall without a premium proxy.
    Wall,
}

impl Guard {
    /// The guards of any ten hosts.
    pub(crate) const MIX: [Self; 10] = {
        use Guard::{Blocklist, Captcha, Open, Scripts};
        [Open, Open, Scripts, Open, Blocklist, Open, Open, Scripts, Open, Captcha]
    };

    /// The guards of any four shops.
    pub(crate) const SHOPS: [Self; 4] = [Self::Open, Self::Scripts, Self::Wall, Self::Blocklist];

    /// How the names of the hosts that have it begin.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Open => "site",
            Self::Scripts => "app",
            Self::Blocklist => "blocked",
            Self::Captcha => "captcha",
            Self::Wall => "walled",
        }
    }

    pub(crate) fn named_by(host: &str) -> Self {
        let mut guards = Self::MIX.into_iter().chain(Self::SHOPS);
        guards.find(|guard| host.starts_with(guard.prefix())).unwrap_or(Self::Open)
    }

    /// The cheapest tier that it admits.
    pub(crate) fn needs(self) -> Tier {
        match self {
            Self::Open => Tier::Basic,
            Self::Scripts => Tier::Browser,
            Self::Blocklist | Self::Wall => Tier::Premium,
            Self::Captcha => Tier::PremiumBrowser,
        }
    }

    pub(crate) fn admits(self, tier: Tier) -> bool {
        self == Self::Open || tier == self.needs() || tier == Tier::PremiumBrowser
    }

    /// What it bills a tier that it does not admit, if anything.
    pub(crate) fn junk(self) -> Option<Junk> {
        match self {
            Self::Scripts => Some(Junk::Shell),
            Self::Captcha => Some(Junk::Captcha),
            Self::Wall => Some(Junk::Wall),
            Self::Open | Self::Blocklist => None,
        }
    }
}
