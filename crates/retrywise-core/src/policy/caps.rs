//! Spend caps, and the place where their count is kept.

use std::path::Path;

use super::tuning::Size;
use super::value::Value;
use super::{Policy, Rules};
use crate::types::{Money, Period, Time, parse_duration};

/// The caps over all accounts, or those of one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Caps {
    pub(crate) credits: Option<u64>,
    pub(crate) bytes: Option<Size>,
    pub(crate) cost: Option<Money>,
    /// How often the caps reset. For a month, the day is in `renews_on`, which may be set in either
    /// order.
    pub(super) period: Option<Period>,
    pub(super) renews_on: u32,
}

impl Default for Caps {
    fn default() -> Self {
        Self { credits: None, bytes: None, cost: None, period: None, renews_on: 1 }
    }
}

impl Caps {
    pub(super) const KEYS: [&str; 5] =
        ["max_credits", "max_bytes", "max_cost", "spend.period", "spend.renews_on"];

    pub(crate) fn are_set(&self) -> bool {
        self.credits.is_some() || self.bytes.is_some() || self.cost.is_some()
    }

    pub(crate) fn period(&self) -> Option<Period> {
        self.period.map(|period| match period {
            Period::Month(_) => Period::Month(self.renews_on as u8),
            period => period,
        })
    }

    /// When the period that `now` lies in began. With no period, that is the beginning of time.
    pub(crate) fn counted_from(&self, now: Time) -> Time {
        self.period().map(|period| period.around(now).start).unwrap_or_default()
    }

    /// Refuses a day of renewal that would have no effect.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        match (self.period, self.renews_on) {
            (Some(Period::Month(_)), _) | (_, 1) => Ok(()),
            _ => Err("spend.renews_on is a day of the month; add spend.period = \"month\""),
        }
    }
}

impl Value for Period {
    fn read(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("month") {
            return Ok(Self::Month(1));
        }
        match parse_duration(text) {
            Ok(length) if length.is_zero() => Err("it must be longer than 0".to_owned()),
            Ok(length) => Ok(Self::Every(length)),
            Err(error) => Err(format!("{error}. For a calendar month, write \"month\"")),
        }
    }

    fn toml(&self) -> String {
        match self {
            Self::Every(length) => length.toml(),
            Self::Month(_) => "\"month\"".to_owned(),
        }
    }
}

/// The `ledger` setting.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum LedgerSetting {
    /// The ledger in the user's state folder, if a cap must outlive its process.
    #[default]
    Auto,
    /// No ledger.
    Off,
    /// The ledger in this file.
    File(String),
}

impl Value for LedgerSetting {
    fn read(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "auto" => Ok(Self::Auto),
            "none" => Ok(Self::Off),
            "true" | "false" | "on" | "off" | "yes" | "no" => {
                Err(format!("{text:?} is not a file; name one, or write \"auto\" or \"none\""))
            }
            _ => String::read(text).map(Self::File),
        }
    }

    fn toml(&self) -> String {
        match self {
            Self::Auto => "\"auto\"".to_owned(),
            Self::Off => "\"none\"".to_owned(),
            Self::File(file) => file.toml(),
        }
    }
}

impl Policy {
    /// Keeps the caps' count in this file, which all the processes of a machine can share.
    pub fn ledger(self, file: impl AsRef<Path>) -> Self {
        self.with("ledger", file.as_ref().display().to_string())
    }

    /// Resolves a policy file's `ledger` against that file's folder. If it were relative to the
    /// working directory, a start from another folder would count from 0.
    pub(super) fn anchor_ledger(&mut self, folder: &Path) {
        for setting in self.settings.iter_mut().filter(|setting| setting.key == "ledger") {
            if let Ok(LedgerSetting::File(file)) = LedgerSetting::read(setting.value.trim())
                && !file.starts_with('~')
            {
                setting.value = folder.join(file).display().to_string();
            }
        }
    }
}

impl Rules {
    /// The spend cap in credits, over all accounts.
    pub fn max_credits(&self) -> Option<u64> {
        self.overall().caps.credits
    }

    /// The spend cap in bytes, over all accounts.
    pub fn max_bytes(&self) -> Option<u64> {
        self.overall().caps.bytes.map(|Size(bytes)| bytes)
    }

    /// The spend cap in money, over all accounts.
    pub fn max_cost(&self) -> Option<Money> {
        self.overall().caps.cost
    }

    /// The period of the caps over all accounts.
    pub fn period(&self) -> Option<Period> {
        self.overall().caps.period()
    }

    /// Whether there is any cap, over all accounts or on one.
    pub fn has_a_cap(&self) -> bool {
        self.all_caps().any(Caps::are_set)
    }

    /// Whether any cap starts afresh from time to time.
    pub fn has_a_cap_with_a_period(&self) -> bool {
        self.capped_periods().any(|period| period.is_some())
    }

    /// The period of each cap.
    pub fn capped_periods(&self) -> impl Iterator<Item = Option<Period>> {
        self.all_caps().filter(|caps| caps.are_set()).map(Caps::period)
    }

    /// For one account's rules: when the overall caps' period began, and when that of its own caps
    /// began.
    pub fn counted_from(&self, now: Time) -> [Time; 2] {
        self.overall().both_caps().map(|caps| caps.counted_from(now))
    }

    /// Where the count is to be kept. Offline there is nothing to count.
    pub fn ledger(&self) -> &LedgerSetting {
        if self.is_offline() { &LedgerSetting::Off } else { &self.overall().ledger }
    }

    /// Whether the worst case of each try is reserved in credits.
    pub(crate) fn caps_credits(&self) -> bool {
        self.all_caps().any(|caps| caps.credits.is_some() || caps.cost.is_some())
    }

    fn all_caps(&self) -> impl Iterator<Item = &Caps> {
        self.accounts().flat_map(|account| account.overall().both_caps())
    }
}
