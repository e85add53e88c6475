//! Estimates how often a page changes, as a distribution over a few rates. The evidence is the
//! page's own history, and the prior comes from its section.

use std::array;

use serde::{Deserialize, Serialize};

/// The rates considered, in changes per day of a site's clock.
pub(super) const RATES: [f32; 10] =
    [0.00005, 0.0007, 0.003, 0.008, 0.02, 0.05, 0.12, 0.3, 0.8, 2.0];

/// A value for each entry of `RATES`, usually a probability.
pub(super) type Belief = [f32; RATES.len()];

/// The prior for a page about which nothing is known. Most pages change slowly.
pub(super) const UNKNOWN: Belief = [0.2, 0.16, 0.15, 0.14, 0.12, 0.09, 0.06, 0.04, 0.025, 0.015];

/// Evidence that is this many days old counts for about a third.
const FADES_IN: f32 = 180.0;
/// The enclosing section's mix of rates has the weight of this many of a section's own pages.
const SURROUNDINGS: f32 = 10.0;
/// This share of each section's prior stays `UNKNOWN`, since any page may start to change.
const OPEN_MIND: f32 = 0.02;
const FITTING_ROUNDS: usize = 6;

/// How much change a site has been exposed to between two moments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Span {
    /// The days that passed on the site's clock.
    pub(super) days: f32,
    /// The hazard that all the site's pages shared whatever their rates, as when every price is
    /// raised.
    pub(super) shock: f32,
}

impl Span {
    /// The expected number of changes, for each rate.
    pub(super) fn hazard(self) -> Belief {
        RATES.map(|rate| rate * self.days + self.shock)
    }

    /// Each rate's chance of a change.
    pub(super) fn changed(self) -> Belief {
        self.hazard().map(chance)
    }
}

/// The chance of at least one change, under this hazard.
pub(super) fn chance(hazard: f32) -> f32 {
    -(-hazard).exp_m1()
}

/// What has been seen of one page. Times here are ages, in days of its site's clock.
#[derive(Default)]
pub(super) struct Evidence {
    quiet_days: f32,
    log_likelihood: Belief,
}

impl Evidence {
    /// Counts a stretch of time as having had no change, with the weight `degree`. A negative
    /// weight undoes that.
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

    /// How well each rate explains the evidence, scaled so that the best is 1.
    pub(super) fn likelihood(&self) -> Belief {
        from_logs(array::from_fn(|k| self.log_likelihood[k] - RATES[k] * self.quiet_days.max(0.0)))
    }
}

fn faded(age: f32) -> f32 {
    (-age / FADES_IN).exp()
}

/// The mix of rates that best explains a section's pages, with the enclosing section's as the
/// prior.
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
