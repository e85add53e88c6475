//! A price per GB, and the bill that it gives.

use std::str::FromStr;

use retrywise::Money;
use serde::Serialize;

/// With more, the cost of one byte would not be exact.
const MOST_DECIMALS: usize = 6;
const GB: u64 = 1_000_000_000;

/// The price of 10^9 bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PricePerGb(Money);

/// The fields that a price per GB adds to JSON, besides `cost`.
#[derive(Serialize)]
pub(crate) struct Bill {
    price_per_gb: Money,
    cost_on_failures: Money,
}

impl PricePerGb {
    pub(crate) fn amount(self) -> String {
        self.0.exact()
    }

    pub(crate) fn of(self, bytes: u64) -> Money {
        self.0.scaled(bytes, GB)
    }

    pub(crate) fn bill(self, on_failures: u64) -> Bill {
        Bill { price_per_gb: self.0, cost_on_failures: self.of(on_failures) }
    }

    /// `0.42 at 3.50 per GB (10^9 bytes), 0.07 of it on failures`
    pub(crate) fn explain(self, bytes: u64, on_failures: u64) -> String {
        let all = format!("{} at {} per GB (10^9 bytes)", self.of(bytes), self.amount());
        match on_failures {
            0 => all,
            _ => format!("{all}, {} of it on failures", self.of(on_failures)),
        }
    }
}

impl From<PricePerGb> for Money {
    fn from(price: PricePerGb) -> Self {
        price.0
    }
}

impl FromStr for PricePerGb {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let price = text.parse().ok().filter(|_| decimals <= MOST_DECIMALS);
        price.map(Self).ok_or("write it like 3.50, with no currency and at most 6 decimals")
    }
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
        assert_eq!(
            "18446744073709.551615".parse::<PricePerGb>().unwrap().of(u64::MAX).to_string(),
            "340282366920938463426481.12"
        );
    }

    #[test]
    fn anything_but_a_plain_decimal_is_refused() {
        for text in ["", ".", "-1", "+1", "$3", "3,50", "1e3", "0.0000001", &"9".repeat(24)] {
            assert!(text.parse::<PricePerGb>().is_err(), "{text}");
        }
    }
}
