//! Each night begins with a few pages that are taken whatever they are worth.
//!
//! They are taken in turn from a fixed random order, so no page goes unseen for long. Those that the
//! planner would have left show how many changes it really leaves.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::row::{Row, State};

/// A day's sample is this share of the pages,
const SHARE: f32 = 0.01;
/// and at least this many, unless that is over a twentieth of them.
const LEAST: f32 = 20.0;
/// Under a cap it takes at most this share of what is left.
pub(super) const OF_THE_BUDGET: f64 = 0.25;
/// Before any sample, the model is taken to have foretold the second of these out of the first.
const AT_FIRST: (f32, f32) = (7.0, 6.0);
/// A night's sample counts for this much of the one after it.
const FADING: f32 = 0.99;

/// How many of a table's pages are sampled after a night of this length.
pub(super) fn size(pages: usize, days: f32) -> usize {
    let pages = pages as f32;
    ((SHARE * pages).max(LEAST.min(pages / 20.0)) * days.clamp(0.2, 5.0)).ceil() as usize
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Samples {
    /// The place in the random order at which the next begins.
    next: u32,
    /// The changes that were expected of the pages that would have been left, and those that they had.
    expected: f32,
    found: f32,
}

impl Samples {
    /// The places of tonight's sample among the rows.
    pub(super) fn draw(&mut self, rows: &[Row], days: f32, budget: f64) -> Vec<usize> {
        let turn = |row: &Row| xxh3_64(&row.id.to_le_bytes()) as u32;
        // One that the whole budget cannot buy would hold up all those behind it.
        let can_go = |row: &Row| {
            matches!(row.state, State::Open | State::Due) && f64::from(row.price) <= budget
        };
        let open = rows.iter().enumerate().filter(|(_, row)| can_go(row));
        let mut order: Vec<_> =
            open.map(|(at, row)| (turn(row).wrapping_sub(self.next), at as u32)).collect();
        order.sort_unstable();

        let (mut sample, mut spent) = (Vec::new(), 0.0);
        for (_, at) in order.into_iter().take(size(rows.len(), days)) {
            let row = &rows[at as usize];
            if spent >= OF_THE_BUDGET * budget || spent + f64::from(row.price) > budget {
                break;
            }
            spent += f64::from(row.price);
            self.next = turn(row).wrapping_add(1);
            sample.push(at as usize);
        }
        sample
    }

    pub(super) fn add_night(&mut self, expected: f32, found: f32) {
        self.expected = FADING * self.expected + expected;
        self.found = FADING * self.found + found;
    }

    /// How many stale pages there really are for each that the model expects.
    pub(super) fn correction(&self) -> f64 {
        f64::from((self.found + AT_FIRST.0) / (self.expected + AT_FIRST.1))
    }
}
