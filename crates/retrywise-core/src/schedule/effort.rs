//! A moving average of the time and the tries that requests take.

use std::time::Duration;

/// The sums are halved when they hold this many tries and endings, so the latest count most.
const MEMORY: f32 = 256.0;
/// The assumed duration of a try before any has been measured.
const FIRST_GUESS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effort {
    seconds: f32,
    tries: f32,
    ended: f32,
}

impl Effort {
    pub(super) fn add(&mut self, took: Duration, tries: usize, has_ended: bool) {
        let kept = if self.tries + self.ended >= MEMORY { 0.5 } else { 1.0 };
        self.seconds = self.seconds * kept + took.as_secs_f32();
        self.tries = self.tries * kept + tries as f32;
        self.ended = self.ended * kept + f32::from(has_ended);
    }

    pub(super) fn is_known(self) -> bool {
        self.tries + self.ended > 0.0
    }

    /// The seconds for which a request holds a slot, over all its tries.
    pub(super) fn per_request(self) -> f64 {
        match self.is_known() {
            true => f64::from(self.seconds / self.requests()),
            false => FIRST_GUESS.as_secs_f64(),
        }
    }

    /// The number of requests to divide by. At first most requests are still under way, and
    /// dividing by the few that have ended would overstate a host's work many times.
    fn requests(self) -> f32 {
        self.ended.max(self.tries.sqrt()).max(1.0)
    }

    /// The seconds for which one try holds a slot.
    pub(super) fn per_try(self) -> f64 {
        self.per_request() / self.tries_per_request().max(1.0)
    }

    pub(super) fn tries_per_request(self) -> f64 {
        if self.is_known() { f64::from(self.tries / self.requests()) } else { 1.0 }
    }
}
