//! The provider's load over time, in bounded memory.

use std::time::Duration;

const FINEST_STEP: Duration = Duration::from_millis(10);
/// Even, so that steps merge in pairs.
const MAX_STEPS: usize = 800;

/// Tries in flight at the provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    /// All of them.
    pub tries: u32,
    /// Those that are not their call's first.
    pub retries: u32,
}

impl Level {
    fn highest(self, other: Self) -> Self {
        Self { tries: self.tries.max(other.tries), retries: self.retries.max(other.retries) }
    }
}

/// The highest level in each step of time. Steps widen as a run goes on, and no peak is lost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Load {
    step: Duration,
    peaks: Vec<Level>,
    level: Level,
}

impl Default for Load {
    fn default() -> Self {
        Self { step: FINEST_STEP, peaks: Vec::new(), level: Level::default() }
    }
}

impl Load {
    /// The highest level in the steps that end after `since`.
    pub fn peak(&self, since: Duration) -> Level {
        let later = self.steps().filter(|&(_, end, _)| end > since);
        later.map(|(.., level)| level).fold(Level::default(), Level::highest)
    }

    /// Each step's start, end and highest level.
    pub(super) fn steps(&self) -> impl Iterator<Item = (Duration, Duration, Level)> {
        (0..).zip(&self.peaks).map(|(n, &level)| (self.step * n, self.step * (n + 1), level))
    }

    pub(super) fn rise(&mut self, is_retry: bool, now: Duration) {
        let step = self.reach(now);
        self.level.tries += 1;
        self.level.retries += u32::from(is_retry);
        self.peaks[step] = self.peaks[step].highest(self.level);
    }

    pub(super) fn fall(&mut self, is_retry: bool, now: Duration) {
        self.reach(now);
        self.level.tries -= 1;
        self.level.retries -= u32::from(is_retry);
    }

    /// Carries the level on to `now`, and returns that step's index.
    fn reach(&mut self, now: Duration) -> usize {
        while now >= self.step * MAX_STEPS as u32 {
            self.peaks.resize(MAX_STEPS, self.level);
            self.peaks = self.peaks.chunks(2).map(|pair| pair[0].highest(pair[1])).collect();
            self.step *= 2;
        }
        let step = (now.as_micros() / self.step.as_micros()) as usize;
        self.peaks.resize(step + 1, self.level);
        step
    }
}
