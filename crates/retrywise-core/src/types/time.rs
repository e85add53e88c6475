//! Time as a number that the driver passes in.

use std::ops::Add;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

/// By UTC, every day is this long.
pub const DAY: Duration = Duration::from_secs(86_400);

/// A moment, in microseconds since the Unix epoch. Its arithmetic saturates.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct Time(u64);

impl Time {
    /// Later than any other moment.
    pub const NEVER: Self = Self(u64::MAX);

    /// The moment this long after the epoch.
    pub fn at(since_epoch: Duration) -> Self {
        Self(micros(since_epoch))
    }

    /// How long after `earlier` this is; zero if it is not later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub(crate) fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }

    /// To the second, as in `2025-01-31T12:00:00Z`. None past the year 9999.
    pub fn rfc_3339(self) -> Option<String> {
        self.timestamp().map(|time| time.to_string())
    }

    pub(crate) fn timestamp(self) -> Option<Timestamp> {
        Timestamp::from_second(self.since(Self::default()).as_secs().try_into().ok()?).ok()
    }

    /// The number of whole days since the epoch.
    pub fn day(self) -> u64 {
        self.periods(DAY)
    }

    /// The number of whole periods since the epoch.
    pub(crate) fn periods(self, period: Duration) -> u64 {
        self.0 / micros(period).max(1)
    }

    /// The start of the period that this moment lies in, with periods counted from the epoch.
    pub(crate) fn start_of(self, period: Duration) -> Self {
        Self(self.periods(period) * micros(period))
    }

    pub(crate) fn as_micros(self) -> u64 {
        self.0
    }

    /// The end of a limit that starts at this moment, or [`NEVER`](Self::NEVER) with no limit.
    pub(crate) fn deadline(self, limit: Option<Duration>) -> Self {
        limit.map_or(Self::NEVER, |limit| self + limit)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

/// Reads a date or a time. A time with no offset is read as UTC.
pub fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let in_utc = |_| text.parse::<DateTime>().and_then(|time| Offset::UTC.to_timestamp(time));
    text.parse().or_else(in_utc).ok()
}

pub(crate) fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}
