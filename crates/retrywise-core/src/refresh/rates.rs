//! How often a page changes: a belief over a few rates, from its own past and its section's.

use std::array;

use serde::{Deserialize, Serialize};

/// Changes for each day of a site's clock.
pub(super) const RATES: [f32; 10] =
    [0.00005, 0.0007, 0.003, 0.008, 0.02, 0.05, 0.12, 0.3, 0.8, 2.0];

/// A weight for each of the rates.
pub(super) type Belief = [f32; RATES.len()];

/// Of a page about which nothing is known. Most pages are slow.
pub(super) const UNKNOWN: Belief = [0.2, 0.16, 0.15, 0.14, 0.12, 0.09, 0.06, 0.04, 0.025, 0.015];

/// Evidence that is this many days old counts for about a third.
const FADES_IN: f32 = 180.0;
/// What is known of a section's surroundings counts as this many of its own pages.
const SURROUNDINGS: f32 = 10.0;
/// Any page may wake up, so this much of each section's belief stays open.
const OPEN_MIND: f32 = 0.02;
const FITTING_ROUNDS: usize = 6;

/// What a site has gone through from one moment to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    /// Days of its own clock.
    pub(super) days: f32,
    /// The hazard that all its pages shared, however slow, as when every price was raised.
    pub(super) shock: f32,
}

impl Span {
    /// For each rate.
    pub(super) fn hazard(self) -> Belief {
        RATES.map(|rate| rate * self.days + self.shock)
    }

    /// Each rate's chance of a change.
    pub(super) fn changed(self) -> Belief {
        self.hazard().map(chance)
    }
}

/// Of at least one change, under this hazard.
pub(super) fn chance(hazard: f32) -> f32 {
    -(-hazard).exp_m1()
}

/// What has been seen of one page. Its times are ages, in days of its site's clock.
#[derive(Default)]
pub(super) struct Evidence {
    quiet_days: f32,
    log_likelihood: Belief,
}

impl Evidence {
    /// Counts a stretch as having had no change, to this degree. A negative one takes that back.
    pub(super) fn add_quiet(&mut self, from: f32, to: f32, degree: f32) {
        self.quiet_days += degree * FADES_IN * (faded(to) - faded(from));
    }

    /// Turns a stretch that was counted as quiet into one with at least one change.
    pub(super) fn add_change(&mut self, from: f32, to: f32, shock: f32) {
        self.add_quiet(from, to, -1.0);
        let (span, weight) = (Span { days: (from - to).max(1e-3), shock }, faded(to));
        for (sum, changed) in self.log_likelihood.iter_mut().zip(span.changed()) {
            *sum += weight * changed.ln();
        }
    }

    /// How well each rate explains it, the best being 1.
    pub(super) fn likelihood(&self) -> Belief {
        from_logs(array::from_fn(|k| self.log_likelihood[k] - RATES[k] * self.quiet_days.max(0.0)))
    }
}

fn faded(age: f32) -> f32 {
    (-age / FADES_IN).exp()
}

/// The mix of rates that best explains a section's pages, leaning towards that of its surroundings.
pub(super) fn fit<'a>(pages: impl Iterator<Item = &'a Belief> + Clone, around: &Belief) -> Belief {
    let mut mix = *around;
    for _ in 0..FITTING_ROUNDS {
        let mut counts = around.map(|share| share * SURROUNDINGS);
        for likelihood in pages.clone() {
            let own = posterior(&mix, likelihood);
            counts = array::from_fn(|k| counts[k] + own[k]);
        }
        let counts = normalised(counts);
        mix = array::from_fn(|k| (1.0 - OPEN_MIND) * counts[k] + OPEN_MIND * UNKNOWN[k]);
    }
    mix
}

/// Likelihoods from their logarithms, the best being 1.
pub(super) fn from_logs<const N: usize>(logs: [f32; N]) -> [f32; N] {
    let best = logs.into_iter().fold(f32::MIN, f32::max);
    logs.map(|log| (log - best).exp())
}

pub(super) fn posterior<const N: usize>(prior: &[f32; N], likelihood: &[f32; N]) -> [f32; N] {
    normalised(array::from_fn(|k| prior[k] * likelihood[k]))
}

pub(super) fn dot<const N: usize>(one: &[f32; N], other: &[f32; N]) -> f32 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

fn normalised<const N: usize>(weights: [f32; N]) -> [f32; N] {
    let sum: f32 = weights.iter().sum();
    weights.map(|weight| weight / sum)
}
