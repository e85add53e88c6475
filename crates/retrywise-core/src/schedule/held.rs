//! Remembers the gate's last refusal for a host or the provider, so that not every request has to
//! ask.

use std::time::Duration;

use crate::types::{Cause, Fix, Hold, Time};

/// How often to ask again for a host's share of slots. Another caller may hold them, and the
/// scheduler does not hear when that caller's tries end.
const SHARE_POLL: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Held {
    /// No request is started before this time.
    pub(super) until: Option<Time>,
    /// Why the gate last refused, and since when. It holds until a try shows otherwise.
    pub(super) trouble: Option<(Cause, Time)>,
    /// How many requests are running as probes of the park.
    pub(super) probes: u32,
}

impl Held {
    /// Records the gate's refusal. Returns whether it is the first news of a park.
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

    /// Whether the gate is testing the host. A test learns most from a URL drawn at random.
    pub(super) fn is_tested(&self) -> bool {
        self.is_parked() || self.trouble.is_some_and(|(cause, _)| cause == Cause::HostTested)
    }

    /// Whether a request may start. A park is probed by one request at a time.
    pub(super) fn lets_one_go(&self) -> bool {
        self.until.is_none() && (!self.is_parked() || self.probes == 0)
    }

    /// Records that a request has started, and returns whether it is a probe.
    pub(super) fn note_start(&mut self) -> bool {
        self.probes += u32::from(self.is_parked());
        self.is_parked()
    }

    /// Records that a request has come back. `fix` is from its try, if it made one. A try may have
    /// lifted the refusal, so the gate is asked again.
    pub(super) fn note_return(&mut self, was_a_probe: bool, fix: Option<Fix>, failed_probe: bool) {
        self.probes -= u32::from(was_a_probe);
        let Some(fix) = fix else { return };
        self.until = None;
        self.trouble = self.trouble.filter(|&(cause, _)| match cause {
            Cause::HostTested => fix != Fix::Success,
            _ => cause.is_park() && failed_probe,
        });
    }
}
