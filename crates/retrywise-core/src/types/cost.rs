//! Money, as integers with a unit.

use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

/// What was spent. Sums saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cost {
    /// Credits known to be charged.
    pub credits: u64,
    /// Credits that may have been charged on top.
    pub credits_uncertain: u64,
    /// Bytes on the wire, both ways.
    pub bytes: u64,
}

impl Cost {
    /// A cost made of its three parts.
    #[doc(hidden)]
    pub const fn new(credits: u64, credits_uncertain: u64, bytes: u64) -> Self {
        Self { credits, credits_uncertain, bytes }
    }

    /// The most credits that this can come to. A spend cap counts these.
    pub fn credits_at_most(&self) -> u64 {
        self.credits.saturating_add(self.credits_uncertain)
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            credits: self.credits.saturating_add(other.credits),
            credits_uncertain: self.credits_uncertain.saturating_add(other.credits_uncertain),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// The credits that one charged try can cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Price {
    /// The best case.
    pub least: u64,
    /// The worst case, which a spend cap reserves.
    pub most: u64,
}
