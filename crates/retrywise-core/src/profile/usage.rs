//! A vendor's own count of an account: how to ask for it, and what its answer says.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::Offset;
use serde::Deserialize;
use serde_json::Value;

use super::Provider;
use super::schema::Key;
use super::values::Path;
use crate::types::{DAY, Money, Period, Time, parse_timestamp};

/// The `[usage]` table of a provider file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UsageApi {
    /// The endpoint's URL, absolute or relative to the API's address.
    pub(super) url: String,
    /// Where the key goes, and the variable that holds it, if they differ from a page request's.
    pub(super) key: Option<Key>,
    pub(super) key_variable: Option<String>,
    /// More parameters, each with the environment variable that holds its value.
    #[serde(default)]
    pub(super) variables: BTreeMap<String, String>,
    /// The fields with the credits left, the credits used and the plan's limit. Any two give the
    /// third.
    left: Option<Path>,
    used: Option<Path>,
    limit: Option<Path>,
    /// What is left under the key's own limits.
    key_left: Option<Path>,
    money_left: Option<Path>,
    money_used: Option<Path>,
    /// How many of the vendor's money units make one unit of the currency, such as 100 for cents.
    money_scale: Option<u32>,
    starts: Option<Path>,
    renews: Option<Path>,
    /// The usage covers this many days up to now, and not a billing period.
    days: Option<u16>,
    concurrency: Option<Path>,
    active: Option<Path>,
}

/// What a vendor says of an account. Each vendor gives only some of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Balance {
    /// Credits that are left of the plan.
    pub left: Option<u64>,
    /// Credits that are used.
    pub used: Option<u64>,
    /// The plan's credits.
    pub limit: Option<u64>,
    /// The least that is left under any limit on this key.
    pub key_left: Option<u64>,
    /// The money in the account.
    pub money_left: Option<Money>,
    /// The money that is used.
    pub money_used: Option<Money>,
    /// Since when use is counted.
    pub since: Option<Time>,
    /// When the plan renews.
    pub renews: Option<Time>,
    /// The plan's concurrency limit.
    pub concurrency: Option<u64>,
    /// The vendor says that the plan is not active.
    pub is_inactive: bool,
}

impl UsageApi {
    pub(super) fn has_a_count(&self) -> bool {
        [&self.left, &self.used, &self.money_left, &self.money_used]
            .into_iter()
            .any(Option::is_some)
    }
}

impl Provider {
    /// Whether the vendor has an endpoint that reports the account's usage.
    #[doc(hidden)]
    pub fn has_a_counter(self) -> bool {
        self.profile().usage.is_some()
    }

    /// Reads the vendor's answer. None if that has no count where the profile says it is.
    #[doc(hidden)]
    pub fn balance(self, answer: &[u8], now: Time) -> Option<Balance> {
        let (usage, answer) =
            (self.profile().usage.as_ref()?, serde_json::from_slice(answer).ok()?);
        let values = |path: &Option<Path>| {
            path.as_ref().map(|path| path.find_in(&answer)).unwrap_or_default()
        };
        let numbers = |path: &Option<Path>| values(path).into_iter().filter_map(number);
        let credits = |path| numbers(path).map(|number| number.round() as u64).min();
        let money = |path: &Option<Path>| {
            // A list with no items has cost nothing.
            let is_listed = path.as_ref().is_some_and(|path| path.has_an_empty_list_in(&answer));
            let sum = numbers(path).reduce(|one, other| one + other).or(is_listed.then_some(0.0))?;
            format!("{:.6}", sum.max(0.0) / f64::from(usage.money_scale.unwrap_or(1).max(1)))
                .parse()
                .ok()
        };
        let time = |path| values(path).into_iter().find_map(time);

        let (left, used, limit) =
            (credits(&usage.left), credits(&usage.used), credits(&usage.limit));
        // A period that is over says nothing of the next.
        let renews = time(&usage.renews).filter(|&renews| renews > now);
        let window = usage.days.map(|days| now.earlier_by(DAY * days.into()));
        let balance = Balance {
            left: left.or_else(|| Some(limit?.saturating_sub(used?))),
            // With credit that was bought on top, more is left than the plan has.
            used: used.or_else(|| limit?.checked_sub(left?)),
            limit,
            key_left: credits(&usage.key_left),
            money_left: money(&usage.money_left),
            money_used: money(&usage.money_used),
            since: time(&usage.starts).or(window).or_else(|| a_month_before(renews?, now)),
            renews,
            concurrency: credits(&usage.concurrency),
            is_inactive: values(&usage.active).contains(&&Value::Bool(false)),
        };
        let has_a_count = balance.left.or(balance.used).is_some()
            || balance.money_left.or(balance.money_used).is_some();
        has_a_count.then_some(balance)
    }
}

impl Balance {
    /// The credits that have been used since an `earlier` reading. None if the plan has renewed.
    pub fn credits_since(&self, earlier: &Self) -> Option<u64> {
        match (self.used, earlier.used) {
            (Some(used), Some(before)) => used.checked_sub(before),
            _ => earlier.left?.checked_sub(self.left?),
        }
    }

    /// The money that has been used since an `earlier` reading.
    pub fn money_since(&self, earlier: &Self) -> Option<Money> {
        match (self.money_used, earlier.money_used) {
            (Some(used), Some(before)) => Some(used.saturating_sub(before)),
            _ => Some(earlier.money_left?.saturating_sub(self.money_left?)),
        }
    }

    /// The credits a day since the period began. Its first hours count as a whole day, as a nightly
    /// job would otherwise seem to run all the time.
    pub fn pace(&self, now: Time) -> Option<f64> {
        Some(self.used? as f64 / now.since(self.since?).max(DAY).div_duration_f64(DAY))
    }
}

/// Some vendors write numbers as text.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|number| number.is_finite())
}

fn time(value: &Value) -> Option<Time> {
    let seconds = parse_timestamp(value.as_str()?)?.as_second();
    Some(Time::at(Duration::from_secs(seconds.try_into().ok()?)))
}

/// The start of the month that ends at `renews`. None for a plan that is longer than a month.
fn a_month_before(renews: Time, now: Time) -> Option<Time> {
    let month = Period::Month(Offset::UTC.to_datetime(renews.timestamp()?).day().cast_unsigned());
    let last_day = month.around(renews).start.earlier_by(Duration::from_secs(1));
    Some(month.around(last_day).start).filter(|&start| start <= now)
}
