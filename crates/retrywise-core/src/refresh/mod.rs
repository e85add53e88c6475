//! Which pages of a table are worth buying again tonight.
//!
//! A night is one run, however far apart the runs are. The [`Planner`] works out from each page's
//! past how likely it is to have changed, and buys those that are worth most for their price until
//! enough of the table is right.
//!
//! | File | Its rules |
//! |---|---|
//! | `rates` | How often a page changes, by its own past and its section's |
//! | `clock` | A site's own time, which runs fast on a day when much of it changes |
//! | `lastmod` | How far a site's sitemap is believed |
//! | `section` | A night on which one section of a site changes |
//! | `row` | What those four make of one page: its chance of being stale, and what a fetch is worth |
//! | `sample` | The random pages that keep the estimate honest, and leave no page unseen |
//! | `planner` | The waves of a night |
//! | `curve` | What other targets would cost |

mod clock;
mod curve;
mod lastmod;
mod planner;
mod rates;
mod row;
mod sample;
mod section;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::clock::Clock;
pub use self::curve::Point;
pub use self::lastmod::Lastmod;
use self::lastmod::{Strays, Trust};
pub use self::planner::Planner;
use self::sample::Samples;
use crate::types::{DAY, Time};

/// Changes that are older than this say nothing of a page any more.
pub const HISTORY: Duration = DAY.saturating_mul(240);

/// A sitemap, or a page in the cache, that is younger than this stands for one fetched now.
pub const CURRENT_FOR: Duration = Duration::from_secs(3600);
/// A route that has given a bad page is not paid for that page again for this long.
pub const BAD_PAGE_STANDS: Duration = Duration::from_secs(12 * 3600);

/// A page of the table, and all that has been seen of it.
#[derive(Clone, Copy, Debug)]
pub struct Watched<'a> {
    /// The number by which the planner names it.
    pub id: u32,
    /// Its host.
    pub host: &'a str,
    /// Its URL, whose first folders are its section.
    pub url: &'a str,
    /// What a fetch of it costs, in the unit of the budget.
    pub price: f32,
    /// Whether it is missing. A site's missing pages are a section of their own.
    pub is_missing: bool,
    /// When its first answer came.
    pub first_seen: Time,
    /// When its page last came, or an answer that it is missing.
    pub last_seen: Time,
    /// The times of the first and the last of its failures since then, if it has had any.
    pub failed: Option<(Time, Time)>,
    /// For each change that was found, the times of the answers before and after it.
    pub changes: &'a [(Time, Time)],
    /// What its sitemap says.
    pub lastmod: Lastmod,
}

/// What the planner keeps from night to night, beside the pages' own pasts.
///
/// Jobs store it, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    last_night: Option<Night>,
    /// The time to which our clock last stepped back.
    set_back_to: Option<Time>,
    samples: Samples,
    sites: BTreeMap<String, SiteMemory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Night {
    began: Time,
    ended: Time,
    /// Its target, if it met that.
    met: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct SiteMemory {
    clock: Clock,
    trust: Trust,
    strays: Strays,
}

/// How right a table is thought to be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Freshness {
    /// The pages that it has.
    pub pages: u64,
    /// The share of them that are as their sites have them now.
    pub share: f64,
    /// How many more fetches the target would take,
    pub fetches_to_target: u64,
    /// and their price.
    pub price_to_target: f64,
}

fn days(duration: Duration) -> f32 {
    duration.div_duration_f32(DAY)
}
