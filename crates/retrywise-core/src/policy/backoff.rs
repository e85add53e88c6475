//! The random wait before a retry.

use std::time::Duration;

use rand::{Rng, RngExt};

use crate::types::micros;

/// How a wait is drawn under its ceiling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Jitter {
    /// Anywhere up to the ceiling. It spreads clients out best.
    #[default]
    Full,
    /// In the upper half.
    Equal,
    /// Between the base and three times the last wait.
    Decorrelated,
    /// The ceiling itself.
    None,
}

/// Exponential backoff that caps first and draws second, so waits never pile up at the cap.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backoff {
    pub(crate) base: Duration,
    pub(crate) multiplier: f64,
    pub(crate) floor: Duration,
    pub(crate) max_wait: Duration,
    pub(crate) jitter: Jitter,
}

impl Backoff {
    /// A ceiling that doubles from `base` up to `max_wait`, with no floor.
    pub const fn new(base: Duration, max_wait: Duration, jitter: Jitter) -> Self {
        Self { base, multiplier: 2.0, floor: Duration::ZERO, max_wait, jitter }
    }

    /// The least and greatest wait before retry `n` (from 0), given the wait before it.
    pub fn range(&self, n: u32, last: Option<Duration>) -> (Duration, Duration) {
        let (low, high) = match self.jitter {
            Jitter::Full => (Duration::ZERO, self.ceiling(n)),
            Jitter::Equal => (self.ceiling(n) / 2, self.ceiling(n)),
            Jitter::None => (self.ceiling(n), self.ceiling(n)),
            Jitter::Decorrelated => {
                (self.base, last.unwrap_or_default().max(self.base).saturating_mul(3))
            }
        };
        (self.bound(low), self.bound(high))
    }

    /// Draws the wait before retry `n` (from 0), given the wait before it.
    pub fn wait(&self, n: u32, last: Option<Duration>, rng: &mut impl Rng) -> Duration {
        let (low, high) = self.range(n, last);
        uniform(low, high, rng)
    }

    /// The usual wait before retry `n`.
    pub(crate) fn mean(&self, n: u32) -> Duration {
        let (low, high) = self.range(n, n.checked_sub(1).map(|last| self.ceiling(last)));
        low / 2 + high / 2
    }

    /// Holds a wait between the floor and `max_wait`, which wins where they cross.
    pub(crate) fn bound(&self, wait: Duration) -> Duration {
        wait.max(self.floor).min(self.max_wait)
    }

    fn ceiling(&self, n: u32) -> Duration {
        // The cast saturates, and reads a zero base times infinity as zero.
        let grown = (micros(self.base) as f64 * self.multiplier.powf(n.into())).round() as u64;
        Duration::from_micros(grown).min(self.max_wait)
    }
}

pub(crate) fn uniform(low: Duration, high: Duration, rng: &mut impl Rng) -> Duration {
    Duration::from_micros(rng.random_range(micros(low)..=micros(high)))
}
