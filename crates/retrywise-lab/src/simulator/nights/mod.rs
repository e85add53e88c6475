//! A table kept for many nights: the core's planner, beside fetching everything and a rotation.

mod history;
mod planned;
mod recorded;
mod rotation;
mod table;
mod worlds;

use serde::Serialize;

pub use self::history::History;
pub use self::recorded::HistoryError;
use self::table::Totals;
pub use self::worlds::World;

/// What one way to keep the table came to, as the mean of the nights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Upkeep {
    /// The name of its row.
    pub policy: &'static str,
    /// The credits of one night, without those for a page's first fetch.
    pub credits: f64,
    /// The rows that were not as their sites had them when a night's run ended.
    pub wrong_rows: f64,
    /// The share of the rows that were right.
    pub fresh: f64,
    /// That share as the planner gave it, without knowing the truth.
    pub said_fresh: Option<f64>,
}

/// The ways to keep one table, on the same nights.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Nights {
    /// Every page is fetched every night.
    pub everything: Upkeep,
    /// The planner chooses.
    pub planned: Upkeep,
    /// The oldest pages are fetched first, for the planner's credits.
    pub rotation: Upkeep,
    /// The cheapest such rotation that leaves no more wrong rows than the planner.
    pub rotation_as_fresh: Upkeep,
}

impl Nights {
    /// Replays the history with this share of the rows to be right, and perhaps a cap for each night.
    pub fn replay(history: &History, target: f64, max_credits: Option<u64>) -> Self {
        let (planned, said_right) = planned::replay(history, target, max_credits);
        let nights = f64::from(history.nights());
        let upkeep = |policy, totals: Totals| Upkeep {
            policy,
            credits: totals.credits as f64 / nights,
            wrong_rows: totals.wrong_rows as f64 / nights,
            fresh: 1.0 - totals.wrong_rows as f64 / totals.rows as f64,
            said_fresh: None,
        };
        let said_fresh = Some(said_right / planned.rows as f64);
        let rotation = rotation::replay(history, planned.credits as f64 / nights);
        let as_fresh = rotation::cheapest_within(history, planned.wrong_rows);
        Self {
            everything: upkeep("fetch-everything", rotation::replay(history, f64::INFINITY)),
            planned: Upkeep { said_fresh, ..upkeep("keep-fresh", planned) },
            rotation: upkeep("rotation-same-credits", rotation),
            rotation_as_fresh: upkeep("rotation-as-fresh", as_fresh),
        }
    }

    /// All four, in the order to list them.
    pub fn rows(&self) -> [Upkeep; 4] {
        [self.everything, self.planned, self.rotation, self.rotation_as_fresh]
    }
}
