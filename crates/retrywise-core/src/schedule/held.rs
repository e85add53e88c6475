//! What the gate has said of a host or of the provider, so that not every request need ask it.

use std::time::Duration;

use crate::types::{Cause, Fix, Hold, Time};

/// The slots that a host holds may be another caller's, whose tries we do not hear of.
const SHARE_POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Held {
    /// Nothing goes before this.
    pub(super) until: Option<Time>,
    /// Why the gate last refused, and since when. It holds until a try shows otherwise.
    pub(super) trouble: Option<(Cause, Time)>,
    /// The requests that are out to test the park.
    pub(super) probes: u32,
}

impl Held {
    /// Returns whether this is the first word of a park.
    pub(super) fn hold(&mut self, hold: &Hold, now: Time) -> bool {
        let (wait, was_parked) = (hold.time_away(), self.is_parked());
        self.until = Some(now + if hold.stays_in_queue() { wait.min(SHARE_POLL) } else { wait });
        if !was_parked {
            self.trouble = Some((hold.cause, now.earlier_by(hold.lasted)));
        }
        self.is_parked() && !was_parked
    }

    pub(super) fn is_parked(&self) -> bool {
        self.trouble.is_some_and(|(cause, _)| cause.is_park())
    }

    /// Whether the gate is testing the host, and so learns most from a URL drawn at random.
    pub(super) fn is_tested(&self) -> bool {
        self.is_parked() || self.trouble.is_some_and(|(cause, _)| cause == Cause::HostTested)
    }

    /// A park is tested by one request at a time.
    pub(super) fn lets_one_go(&self) -> bool {
        self.until.is_none() && (!self.is_parked() || self.probes == 0)
    }

    /// Notes that a request has gone, and says whether it went as a probe.
    pub(super) fn went(&mut self) -> bool {
        self.probes += u32::from(self.is_parked());
        self.is_parked()
    }

    /// `fix` is that of the request's try, if it made one. That may have changed the gate's mind.
    pub(super) fn came_back(&mut self, was_a_probe: bool, fix: Option<Fix>, failed_probe: bool) {
        self.probes -= u32::from(was_a_probe);
        let Some(fix) = fix else { return };
        self.until = None;
        self.trouble = self.trouble.filter(|&(cause, _)| match cause {
            Cause::HostTested => fix != Fix::Success,
            _ => cause.is_park() && failed_probe,
        });
    }
}
