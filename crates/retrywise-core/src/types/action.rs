//! What a fetch tells its driver to do.

use std::time::Duration;

use crate::types::Reason;

/// What a fetch tells its driver to do. It is exhaustive on purpose: a driver cannot skip one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Action {
    /// Send one try of the fetch's request now, then settle it.
    Send(Attempt),
    /// Ask again later.
    Wait(Hold),
    /// The fetch is over.
    Stop(Reason),
}

/// How to send one try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// How long the try may take.
    pub timeout: Duration,
    /// After this long the try is late. The driver keeps waiting until `timeout`, since it may be
    /// paid for.
    pub late_after: Option<Duration>,
    /// The try should open a new connection, and not reuse an open one.
    pub new_connection: bool,
}

/// A wait, and what it is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hold {
    /// What the call waits for.
    pub cause: Cause,
    /// Ask again after this long. None means that only another try's end can help.
    pub wait: Option<Duration>,
    /// How long the pause or park has lasted.
    pub lasted: Duration,
    /// In a bulk run: patience has run out, and a last try has failed.
    pub given_up: bool,
    /// One in this many of the requests that are given up on should go as a probe first.
    pub(crate) sample: Option<u32>,
    /// The parked host has given a page, but fails so often that a few failed probes show little.
    pub(crate) is_flaky: bool,
    /// The time between two tries, if the wait is for a rate.
    pub(crate) gap: Option<Duration>,
}

impl Hold {
    /// Every driver waits in the queue for a turn that is at most this far away.
    const NEAR: Duration = Duration::from_millis(100);

    /// Whether the call should wait in the queue, for a driver that has other hosts' work to do. It
    /// should not for a distant turn under its host's rate, which would keep that other work
    /// waiting.
    pub fn stays_in_queue(&self) -> bool {
        self.cause.is_queued() && !(self.cause == Cause::HostPaced && self.wait > Some(Self::NEAR))
    }

    /// How long a driver holds a call that has left the queue. It returns a little before its turn.
    pub fn time_away(&self) -> Duration {
        let early = if self.cause.is_pace() { Self::NEAR / 2 } else { Duration::ZERO };
        self.wait.map_or(Duration::MAX, |wait| wait.saturating_sub(early))
    }

    /// Lengthens the wait for the turns of this many calls to the same host that go first.
    pub(crate) fn behind(self, calls: usize) -> Self {
        let theirs = self.gap.unwrap_or_default().saturating_mul(calls as u32);
        Self { wait: self.wait.map(|wait| wait.saturating_add(theirs)), ..self }
    }

    /// A wait for the end of another fetch's test, which has `lasted` this long.
    pub(crate) fn host_tested(lasted: Duration, wait: Duration) -> Self {
        Self { cause: Cause::HostTested, lasted, ..Self::backoff(wait) }
    }

    pub(crate) fn backoff(wait: Duration) -> Self {
        let (cause, lasted) = (Cause::Backoff, Duration::ZERO);
        Self {
            cause,
            wait: Some(wait),
            lasted,
            given_up: false,
            sample: None,
            is_flaky: false,
            gap: None,
        }
    }
}

/// What a call waits for.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::IntoStaticStr,
    serde::Serialize,
    serde::Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The call's own wait before a retry.
    Backoff,
    /// A free slot.
    Slot,
    /// A free slot, while other users of the plan hold all the slots.
    PlanFull,
    /// A slot of the host's own, since the host already holds as many slots as it may.
    Share,
    /// Room under the spend cap, since the tries in flight have reserved what is left.
    Spend,
    /// The host asked for a pause.
    HostPaused,
    /// The provider asked for a pause.
    AccountPaused,
    /// The host's next probe.
    HostParked,
    /// The provider's next probe.
    ProviderParked,
    /// The call's turn under the host's rate.
    HostPaced,
    /// The call's turn under the account's rate.
    AccountPaced,
    /// The result of another fetch's test of a failing host: which route works, or whether the
    /// host's blocks are a rate limit.
    HostTested,
}

impl Cause {
    /// Whether a call waits for this in the queue, since other calls may go first or end the wait.
    pub fn is_queued(self) -> bool {
        matches!(self, Self::Slot | Self::PlanFull | Self::Share | Self::Spend) || self.is_pace()
    }

    /// Whether this is the gap between two tries under a rate.
    pub fn is_pace(self) -> bool {
        matches!(self, Self::HostPaced | Self::AccountPaced)
    }

    /// Whether this holds back one host, and leaves the others free.
    pub fn is_about_the_host(self) -> bool {
        use Cause::{HostPaced, HostParked, HostPaused, HostTested, Share};
        matches!(self, Share | HostPaused | HostParked | HostPaced | HostTested)
    }

    /// Whether this ends with a successful probe.
    pub fn is_park(self) -> bool {
        matches!(self, Self::HostParked | Self::ProviderParked)
    }

    /// The reason to give for a request that a bulk run stopped waiting for.
    pub fn reason(self) -> Reason {
        if self.is_queued() { Reason::QueueTimeout } else { Reason::Parked }
    }

    /// The stable name, such as `host_parked`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Where a call stands among those that want a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// The call is first, and no other host's call is waiting.
    Alone,
    /// The call is first, and other hosts' calls are waiting.
    Contested,
    /// Other calls are ahead. This call may be stopped or told of a pause, but gets no slot.
    Behind,
}
