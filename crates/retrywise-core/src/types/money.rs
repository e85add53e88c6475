//! Money as exact decimals with no currency.

use std::fmt;
use std::iter::Sum;
use std::ops::Add;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::Cost;

/// The decimal places kept. A GB is 10^9 bytes, so 15 places hold the exact cost of one byte at a
/// price with six decimals.
const PLACES: u32 = 15;

/// An exact amount, in the currency of the prices that it came from. Sums saturate.
///
/// It displays rounded for people. [`exact`](Self::exact) gives every digit, and so does JSON,
/// as a string that no reader rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(u128);

/// Text that is not an amount of money.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write it like 3.50, with no currency and at most {PLACES} decimals")]
#[non_exhaustive]
pub struct MoneyError;

impl Money {
    /// The whole amount, with at least two decimals.
    pub fn exact(self) -> String {
        decimal(self.0, PLACES)
    }

    /// This amount times `count`, divided by `per` and rounded up.
    #[doc(hidden)]
    #[must_use]
    pub fn scaled(self, count: u64, per: u64) -> Self {
        let (count, per) = (u128::from(count), u128::from(per.max(1)));
        let rest = (self.0 % per * count).div_ceil(per);
        Self((self.0 / per).saturating_mul(count).saturating_add(rest))
    }

    /// How much more this is than `other`, or zero.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// The amount as a float, for comparing and plotting. Never count money with it.
    #[doc(hidden)]
    pub fn roughly(self) -> f64 {
        self.0 as f64 / 10f64.powi(PLACES as i32)
    }
}

impl FromStr for Money {
    type Err = MoneyError;

    fn from_str(text: &str) -> Result<Self, MoneyError> {
        let places = PLACES as usize;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [whole, fraction].concat();
        let is_plain = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let units = format!("{whole}{fraction:0<places$}").parse().ok();
        units.filter(|_| is_plain && fraction.len() <= places).map(Self).ok_or(MoneyError)
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

/// Rounded half up to two decimals, or to as many more as show three digits.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dropped = self.0.checked_ilog10().unwrap_or(0).saturating_sub(2).min(PLACES - 2);
        let step = 10u128.pow(dropped);
        f.pad(&decimal(self.0.saturating_add(step / 2) / step, PLACES - dropped))
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.exact().serialize(serializer)
    }
}

/// `value / 10^places` in full, with at least two decimals.
fn decimal(value: u128, places: u32) -> String {
    let scale = 10u128.pow(places);
    let fraction = format!("{:01$}", value % scale, places as usize);
    format!("{}.{:0<2}", value / scale, fraction.trim_end_matches('0'))
}

/// What one account's credits and bytes cost in money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tariff {
    /// The price of 1,000 credits.
    pub per_1000: Option<Money>,
    /// The price of 10^9 bytes on the wire.
    pub per_gb: Option<Money>,
}

impl Tariff {
    /// The money for this cost, with uncertain credits counted in. None if there is no price.
    pub fn of(self, cost: Cost) -> Option<Money> {
        let credits = self.per_1000.map(|price| price.scaled(cost.credits_at_most(), 1000));
        let bytes = self.per_gb.map(|price| price.scaled(cost.bytes, 1_000_000_000));
        credits.into_iter().chain(bytes).reduce(Add::add)
    }
}
