//! The usual way to stay within a budget: each night, the pages that have waited longest.

use std::collections::VecDeque;

use super::History;
use super::table::{Table, Totals};

/// Each budget that the search tries is this many times the last.
const STEP: f64 = 1.02;

/// Spends this much a night, and fetches no page twice in one. A night that overspends on its last
/// page leaves the next that much less.
pub(super) fn replay(history: &History, credits: f64) -> Totals {
    let (mut table, mut left) = (Table::new(history), 0.0_f64);
    let mut queue: VecDeque<_> = (0..table.len()).collect();
    for night in 1..=history.nights() {
        let old_pages = table.len();
        table.begin_night(night);
        left = left.min(0.0) + credits;
        for _ in 0..old_pages {
            if left <= 0.0 {
                break;
            }
            table.fetch(queue[0]);
            left -= history.pages[queue[0]].credits as f64;
            queue.rotate_left(1);
        }
        queue.extend(old_pages..table.len());
        table.end_night();
    }
    table.totals
}

/// The cheapest rotation with no more wrong rows than this. One that falls in step with weekly offers
/// can beat a dearer one, so the search goes up from the bottom and does not bisect.
pub(super) fn cheapest_within(history: &History, wrong_rows: u64) -> Totals {
    let mut credits = 1.0;
    loop {
        let totals = replay(history, credits);
        if totals.wrong_rows <= wrong_rows {
            return totals;
        }
        credits = (credits * STEP).ceil();
    }
}
