//! Sorts endings into a few columns of time, whether the job took a millisecond or a year.

use crate::state::State;

/// The states that are plotted, from the bottom up.
pub(super) const STATES: [State; 4] =
    [State::Done, State::Rejected, State::Exhausted, State::Uncertain];

const MOST_COLUMNS: usize = 120;
const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;
/// Longer than a park, so a lull of this length is most likely the time between two runs.
const SHORTEST_BREAK: i64 = 10 * MINUTE;
/// The column widths to choose from. The last is so wide that any job fits in two columns.
#[rustfmt::skip]
const STEPS: [i64; 25] = [
    1, 5, 20, 50, 100, 200, 500, SECOND, 2 * SECOND, 5 * SECOND, 10 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 30 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR,
    DAY, 7 * DAY, 30 * DAY, 365 * DAY, i64::MAX,
];

/// Columns of equal time, with long lulls left out. Times are Unix milliseconds.
#[derive(Default)]
pub(super) struct Timeline {
    pub(super) columns: Vec<Column>,
    pub(super) step: i64,
    pub(super) first: i64,
    pub(super) last: i64,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Column {
    pub(super) start: i64,
    /// How many had ended in each of [`STATES`] by the column's end.
    pub(super) so_far: [u64; 4],
    /// An idle time before this column was left out.
    pub(super) after_break: bool,
}

/// A timeline for each column width that still fits, since the right width is known only at the
/// end.
pub(super) struct Zooms(Vec<Timeline>);

impl Zooms {
    pub(super) fn new() -> Self {
        Self(STEPS.map(|step| Timeline { step, ..Timeline::default() }).into())
    }

    /// Endings must come in the order of their times.
    pub(super) fn add(&mut self, at: i64, state: State) {
        if let Some(layer) = STATES.iter().position(|&plotted| plotted == state) {
            self.0.retain_mut(|timeline| timeline.add(at.max(0), layer));
        }
    }

    pub(super) fn finest(self) -> Timeline {
        self.0.into_iter().next().unwrap_or_default()
    }
}

impl Timeline {
    /// Adds an ending, and returns whether the timeline still fits in `MOST_COLUMNS`.
    fn add(&mut self, at: i64, layer: usize) -> bool {
        let start = at - at % self.step;
        let mut column = self.columns.pop().unwrap_or_else(|| {
            (self.first, self.last) = (at, at);
            Column { start, ..Column::default() }
        });
        if at - self.last > SHORTEST_BREAK.max(self.step.saturating_mul(4)) {
            self.columns.push(column);
            column = Column { start, after_break: true, ..column };
        }
        while column.start < start && self.columns.len() < MOST_COLUMNS {
            self.columns.push(column);
            column = Column { start: column.start + self.step, after_break: false, ..column };
        }
        column.so_far[layer] += 1;
        self.columns.push(column);
        self.last = at;
        self.columns.len() <= MOST_COLUMNS
    }

    /// One column's length, such as `5 min`.
    pub(super) fn step_in_words(&self) -> String {
        let units = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min"), (SECOND, "s")];
        let (size, unit) =
            units.into_iter().find(|&(size, _)| size <= self.step).unwrap_or((1, "ms"));
        format!("{} {unit}", self.step / size)
    }

    /// The date and time in UTC, as finely as the columns need.
    pub(super) fn moment(&self, at: i64) -> String {
        let format = if self.step < SECOND { "%-d %b %Y, %T%.3f" } else { "%-d %b %Y, %T" };
        in_utc(at, format)
    }
}

pub(super) fn in_utc(at: i64, format: &str) -> String {
    let time = jiff::Timestamp::from_millisecond(at).unwrap_or(jiff::Timestamp::MAX);
    time.strftime(format).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(times: impl IntoIterator<Item = i64>) -> Timeline {
        let mut zooms = Zooms::new();
        times.into_iter().for_each(|at| zooms.add(at, State::Done));
        zooms.finest()
    }

    #[test]
    fn one_millisecond_is_one_column() {
        let timeline = timeline([DAY + 7; 3]);
        assert_eq!(timeline.columns.iter().map(|column| column.so_far[0]).collect::<Vec<_>>(), [3]);
        assert_eq!(timeline.moment(timeline.first), "2 Jan 1970, 00:00:00.007");
    }

    #[test]
    fn the_days_between_two_runs_are_left_out() {
        let run = |start| (0..50).map(move |second| start + second * SECOND);
        let timeline = timeline(run(0).chain(run(3 * DAY)));
        assert_eq!((timeline.step_in_words().as_str(), timeline.columns.len()), ("1 s", 100));
        assert!((0..100).filter(|&at| timeline.columns[at].after_break).eq([50]));
    }

    #[test]
    fn any_times_fit_and_none_is_lost() {
        let daily = (0..5000).map(|day| day * DAY).collect();
        let ever_rarer = (0..5000_i64).map(|step| step.pow(5)).collect();
        for times in [daily, ever_rarer, vec![i64::MIN, 0, i64::MAX]] {
            let columns = timeline(times.iter().copied()).columns;
            assert!(columns.len() <= MOST_COLUMNS);
            assert_eq!(columns.last().unwrap().so_far[0], times.len() as u64);
        }
    }
}
