//! Each night begins with a few pages that are taken whatever they are worth.
//!
//! They are taken in turn from a fixed random order, so no page goes unseen for long. The sampled
//! pages that the planner would have skipped show how many changes it really misses.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::row::{PageModel, PageState};

/// A day's sample is this share of the pages.
const SHARE: f32 = 0.01;
/// A day's sample has at least this many pages, unless that is over a twentieth of the table.
const LEAST: f32 = 20.0;
/// Under a cap, the sample takes at most this share of the remaining budget.
pub(super) const OF_THE_BUDGET: f64 = 0.25;
/// The prior for the correction: (changes found, changes expected).
const AT_FIRST: (f32, f32) = (7.0, 6.0);
/// Each night, the weight of the earlier samples is multiplied by this.
const FADING: f32 = 0.99;

/// How many of a table's pages are sampled after a night of this length.
pub(super) fn size(pages: usize, days: f32) -> usize {
    let pages = pages as f32;
    ((SHARE * pages).max(LEAST.min(pages / 20.0)) * days.clamp(0.2, 5.0)).ceil() as usize
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Samples {
    /// The position in the random order at which the next sample begins.
    next: u32,
    /// The changes that the model expected in the sampled pages that it would have skipped.
    expected: f32,
    /// The changes that those pages really had.
    found: f32,
}

impl Samples {
    /// The indexes in `rows` of tonight's sample.
    pub(super) fn draw(&mut self, rows: &[PageModel], days: f32, budget: f64) -> Vec<usize> {
        let turn = |row: &PageModel| xxh3_64(&row.id.to_le_bytes()) as u32;
        // A page that the whole budget cannot buy would hold up all the pages behind it.
        let can_go = |row: &PageModel| {
            matches!(row.state, PageState::Open | PageState::Due) && f64::from(row.price) <= budget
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
