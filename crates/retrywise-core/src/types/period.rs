//! The spans of time over which a cap counts.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::{DAY, Time, show_duration};

/// How often a cap starts afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    /// Spans of this length, counted from the Unix epoch, so that `1d` starts at midnight UTC.
    Every(Duration),
    /// Months that start at midnight UTC on this day, or on the last day of a shorter month.
    Month(u8),
}

impl Period {
    /// The span that this moment lies in.
    pub fn around(self, now: Time) -> Range<Time> {
        match self {
            Self::Every(length) => now.start_of(length)..now.start_of(length) + length,
            Self::Month(day) => month_around(now, day).unwrap_or(now..Time::NEVER),
        }
    }

    pub(crate) fn longest(self) -> Duration {
        match self {
            Self::Every(length) => length,
            Self::Month(_) => DAY * 31,
        }
    }
}

/// The month that contains `now` and starts on `day`. None past the year 9999.
fn month_around(now: Time, day: u8) -> Option<Range<Time>> {
    let this_month = Offset::UTC.to_datetime(now.timestamp()?).date().first_of_month();
    let renewal = |months_on: i32| {
        let month = this_month.checked_add(months_on.months()).ok()?;
        let day = month.days_in_month().min(day.try_into().ok()?);
        let midnight = Date::new(month.year(), month.month(), day).ok()?.at(0, 0, 0, 0);
        let seconds = Offset::UTC.to_timestamp(midnight).ok()?.as_second();
        Some(Time::at(Duration::from_secs(seconds.try_into().unwrap_or(0))))
    };
    let first = if now < renewal(0)? { -1 } else { 0 };
    Some(renewal(first)?..renewal(first + 1)?)
}

/// Writes the period as the setting `spend.period` does.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Every(DAY) => f.write_str("1d"),
            Self::Every(length) => f.write_str(&show_duration(length)),
            Self::Month(_) => f.write_str("month"),
        }
    }
}
