//! Which pages of a table are worth buying again tonight.
//!
//! A night is one run, however far apart the runs are. The [`Planner`] works out from each page's
//! past how likely it is to have changed, and buys those that are worth most for their price until
//! enough of the table is right.
//!
//! | File | Its rules |
//! |---|---|
//! | `rates` | How often a page changes, by its own past and its section's |
//! | `clock` | How fast a whole site is changing, night by night |
//! | `lastmod` | How far a site's sitemap is believed |
//! | `section` | A night on which one section of a site changes |
//! | `row` | Combines those four for one page: its chance of being stale, and what a fetch is worth |
//! | `sample` | The random pages that keep the estimate honest, and leave no page unseen |
//! | `planner` | The batches, or waves, in which a night's pages are fetched |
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
pub use self::planner::{Observation, Planner};
use self::sample::Samples;
use crate::types::{DAY, Time};

/// Changes that are older than this say nothing of a page any more.
pub const HISTORY: Duration = DAY.saturating_mul(240);

/// A sitemap or a cached page that is younger than this counts as fetched now.
pub const CURRENT_FOR: Duration = Duration::from_secs(3600);
/// After a route gives a bad page, that page is not bought on that route again for this long.
pub const BAD_PAGE_STANDS: Duration = Duration::from_secs(12 * 3600);

/// A page of the table, and all that has been seen of it.
#[derive(Clone, Copy, Debug)]
pub struct Watched<'a> {
    /// The id by which the planner refers to the page.
    pub id: u32,
    /// The page's host.
    pub host: &'a str,
    /// The page's URL. Its first folders define its section.
    pub url: &'a str,
    /// What a fetch of the page costs, in the unit of the budget.
    pub price: f32,
    /// Whether the page is missing. A site's missing pages are a section of their own.
    pub is_missing: bool,
    /// When the page's first answer came.
    pub first_seen: Time,
    /// When the page last came, or an answer that it is missing.
    pub last_seen: Time,
    /// The times of the first and the last failure since `last_seen`, if there were any.
    pub failed: Option<(Time, Time)>,
    /// For each change that was found, the times of the answers before and after it.
    pub changes: &'a [(Time, Time)],
    /// What the sitemap says about the page.
    pub lastmod: Lastmod,
}

/// What the planner keeps from night to night, beside the pages' own pasts.
///
/// Jobs store it, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    last_night: Option<LastNight>,
    /// The time to which the system clock last stepped back.
    set_back_to: Option<Time>,
    samples: Samples,
    sites: BTreeMap<String, SiteMemory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct LastNight {
    began: Time,
    ended: Time,
    /// The night's target, if it was met.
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
    /// How many pages the table has.
    pub pages: u64,
    /// The share of the pages that match their sites now.
    pub share: f64,
    /// How many more fetches it would take to meet the target.
    pub fetches_to_target: u64,
    /// The price of those fetches.
    pub price_to_target: f64,
}

fn days(duration: Duration) -> f32 {
    duration.div_duration_f32(DAY)
}
