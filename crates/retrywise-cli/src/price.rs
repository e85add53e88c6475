//! Bytes as money, in the currency of the price. No float is involved.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

const PRICE_PLACES: u32 = 6;
/// A GB is 10^9 bytes, so nine more places hold any cost exactly.
const MONEY_PLACES: u32 = PRICE_PLACES + 9;

/// The price of 10^9 bytes, in millionths.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PricePerGb(u64);

/// An exact amount, in units of 10^-15.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Money(u128);

/// The fields that a price adds to JSON. They are strings, which no reader rounds.
#[derive(Serialize)]
pub(crate) struct Bill {
    price_per_gb: String,
    cost: String,
    cost_on_failures: String,
}

impl PricePerGb {
    pub(crate) fn of(self, bytes: u64) -> Money {
        Money(u128::from(self.0) * u128::from(bytes))
    }

    pub(crate) fn bill(self, bytes: u64, on_failures: u64) -> Bill {
        Bill {
            price_per_gb: decimal(self.0.into(), PRICE_PLACES),
            cost: self.of(bytes).exact(),
            cost_on_failures: self.of(on_failures).exact(),
        }
    }

    /// `0.42 at 3.50 per GB (10^9 bytes), 0.07 of it on failures`
    pub(crate) fn explain(self, bytes: u64, on_failures: u64) -> String {
        let price = decimal(self.0.into(), PRICE_PLACES);
        let all = format!("{} at {price} per GB (10^9 bytes)", self.of(bytes));
        match on_failures {
            0 => all,
            _ => format!("{all}, {} of it on failures", self.of(on_failures)),
        }
    }
}

impl FromStr for PricePerGb {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let places = PRICE_PLACES as usize;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty()
            || fraction.len() > places
            || !digits.bytes().all(|byte| byte.is_ascii_digit())
        {
            return Err("write it like 3.50, with no currency and at most 6 decimals");
        }
        format!("{whole}{fraction:0<places$}").parse().map(Self).map_err(|_| "it is too large")
    }
}

impl Money {
    fn exact(self) -> String {
        decimal(self.0, MONEY_PLACES)
    }
}

/// Rounded half up to two decimals, or to as many more as show three digits.
impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dropped = self.0.checked_ilog10().unwrap_or(0).saturating_sub(2).min(MONEY_PLACES - 2);
        let step = 10u128.pow(dropped);
        f.pad(&decimal((self.0 + step / 2) / step, MONEY_PLACES - dropped))
    }
}

/// `value / 10^places` in full, with at least two decimals.
fn decimal(value: u128, places: u32) -> String {
    let scale = 10u128.pow(places);
    let fraction = format!("{:01$}", value % scale, places as usize);
    format!("{}.{:0<2}", value / scale, fraction.trim_end_matches('0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_is_exact_and_rounded_only_for_people() {
        for (price, bytes, exact, shown) in [
            ("3.5", 1_000_000_000, "3.50", "3.50"),
            (".1", 3_000_000_000, "0.30", "0.30"),
            ("1", 12_345_000_000, "12.345", "12.35"),
            ("0.89", 1234, "0.00000109826", "0.0000011"),
            ("0.000001", 1, "0.000000000000001", "0.000000000000001"),
            ("7", 0, "0.00", "0.00"),
        ] {
            let cost = price.parse::<PricePerGb>().unwrap().of(bytes);
            assert_eq!([cost.exact(), cost.to_string()], [exact, shown]);
        }
    }

    #[test]
    fn the_largest_cost_does_not_overflow() {
        assert_eq!(PricePerGb(u64::MAX).of(u64::MAX).to_string(), "340282366920938463426481.12");
    }

    #[test]
    fn anything_but_a_plain_decimal_is_refused() {
        for text in ["", ".", "-1", "+1", "$3", "3,50", "1e3", "0.0000001", "99999999999999"] {
            assert!(text.parse::<PricePerGb>().is_err(), "{text}");
        }
    }
}
