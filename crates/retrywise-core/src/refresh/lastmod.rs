//! How far to trust a site's sitemap, judged by how often it has proved right.
//!
//! A sitemap can be wrong in two ways, which are counted separately. It may move a page's `lastmod`
//! when nothing has changed (a stray move), or keep it when the page has changed (a hidden change).

use serde::{Deserialize, Serialize};

use super::row::{PageModel, PageState};
use crate::types::Time;

/// A move that raises the odds of a change by less than this may be chance.
const TELLING: f32 = 10.0;
/// Evidence is kept only up to these amounts, so that a site which starts to lie is soon found out.
const MOST_MOVES: f32 = 30.0;
const MOST_EXPECTED: f32 = 100.0;
/// The prior for a new sitemap: (hidden changes, expected changes).
const HIDDEN_AT_FIRST: (f32, f32) = (0.4, 1.0);
/// Stray moves that are this many days old count for about a third.
const STRAYS_FADE_IN: f32 = 7.0;

/// How a page's `lastmod` compares with its value when the page was last fetched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lastmod {
    /// The sitemap gave no `lastmod`, then or now.
    Unknown,
    /// The value is unchanged, in a copy of the sitemap from this time.
    Same(Time),
    /// The value has changed.
    Moved,
}

/// What fetches have shown of one site's sitemap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Trust {
    /// The moves that were real changes, each weighted by how unexpected it was. `false_moves` has
    /// the rest.
    true_moves: f32,
    false_moves: f32,
    /// The changes found in pages whose `lastmod` had not moved.
    hidden: f32,
    /// How many changes those pages would be expected to have, ignoring the sitemap.
    expected: f32,
}

impl Trust {
    /// Counts a page whose `lastmod` had moved. `chance` is its chance of a change, ignoring the
    /// sitemap.
    pub(super) fn add_moved(&mut self, chance: f32, has_changed: bool) {
        match has_changed {
            true => self.true_moves += 1.0 - chance,
            false => self.false_moves += chance,
        }
    }

    /// Counts a page whose `lastmod` had not moved. `chance` is as in `add_moved`.
    pub(super) fn add_same(&mut self, chance: f32, has_changed: bool) {
        self.hidden += f32::from(has_changed);
        self.expected += chance;
    }

    /// Adds tonight's evidence. Past evidence is discounted if most pages moved at once tonight,
    /// and for each hidden change found.
    pub(super) fn and(self, tonight: Self, share_moved: f32) -> Self {
        let moves =
            (MOST_MOVES / (self.true_moves + self.false_moves)).min(1.0) * (1.0 - share_moved);
        let same = (MOST_EXPECTED / self.expected).min(1.0) * 0.5_f32.powf(tonight.hidden);
        Self {
            true_moves: moves * self.true_moves + tonight.true_moves,
            false_moves: moves * self.false_moves + tonight.false_moves,
            hidden: same * self.hidden + tonight.hidden,
            expected: same * self.expected + tonight.expected,
        }
    }

    /// The factor by which a move raises the odds of a change. Rarer moves can say more.
    pub(super) fn odds_if_moved(&self, share_moved: f32) -> f32 {
        ((self.true_moves + 1.0) / (self.false_moves + share_moved.max(0.02))).max(1.0)
    }

    pub(super) fn believes_moves(&self, share_moved: f32) -> bool {
        self.odds_if_moved(share_moved) >= TELLING
    }

    /// The share of a page's changes that do not move its `lastmod`.
    pub(super) fn share_hidden(&self) -> f32 {
        ((self.hidden + HIDDEN_AT_FIRST.0) / (self.expected + HIDDEN_AT_FIRST.1)).min(1.0)
    }

    /// The share of a page's changes that a move reveals, so that they are fetched the same night.
    pub(super) fn share_announced(&self) -> f32 {
        if self.believes_moves(1.0) { 1.0 - self.share_hidden() } else { 0.0 }
    }
}

/// How often a site moves a `lastmod` for no reason. Each such move may cost a fetch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Strays {
    /// How many pages had moved and were not fetched last night.
    left: u32,
    /// The recent moves that were not known to be changes.
    moves: f32,
    /// The pages times the days over which `moves` were counted.
    page_days: f32,
}

impl Strays {
    /// Records a night of this many days, from what became of the site's rows that had moved.
    pub(super) fn add_night(&mut self, rows: &[PageModel], days: f32) {
        let moved = rows.iter().filter(|row| row.has_moved);
        let count = |state| moved.clone().filter(|row| row.state == state).count() as u32;
        let (changes, left) =
            (count(PageState::Seen { has_changed: true }), count(PageState::Open));
        let new = (moved.count() as u32).saturating_sub(self.left + changes);
        let watched = (rows.len() as u32).saturating_sub(self.left + changes);
        let kept = (-days / STRAYS_FADE_IN).exp();
        self.moves = kept * self.moves + new as f32;
        self.page_days = kept * self.page_days + watched as f32 * days;
        self.left = left;
    }

    /// The chance that a page has a stray move within this many days.
    pub(super) fn chance_in(&self, days: f32) -> f32 {
        (days * self.moves / self.page_days.max(f32::MIN_POSITIVE)).min(1.0)
    }
}
