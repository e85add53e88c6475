//! The APIs that the sandbox speaks.
//!
//! Each follows its vendor's docs and clients, and shares nothing with the core's profiles, which
//! are tested against it.

mod brightdata;
mod firecrawl;
mod oxylabs;
mod scrapfly;
pub(super) mod zenrows;
mod zyte;

use super::reply::{Page, Receipt, Reply};
use super::request::{Call, PageRequest};
use crate::Problem;
use crate::guard::Prices;

/// One vendor's way to ask for a page, to give it and to charge for it.
#[derive(Clone, Copy, Debug)]
pub struct Api {
    name: &'static str,
    pub(super) path: &'static str,
    pub(super) prices: Prices,
    pub(super) read: for<'a> fn(&'a Call<'_>) -> Result<PageRequest<'a>, Problem>,
    pub(super) write: fn(&Call<'_>, Result<Page<'_>, Problem>, &Receipt) -> Reply,
}

impl Api {
    /// The default.
    pub const ZENROWS: Self = zenrows::API;

    /// Every API.
    pub const ALL: [Self; 6] =
        [zenrows::API, zyte::API, scrapfly::API, firecrawl::API, brightdata::API, oxylabs::API];

    /// The API with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|api| api.name == name)
    }

    /// Its name on the command line.
    pub fn name(self) -> &'static str {
        self.name
    }

    pub(super) fn is_at(self, path: &str) -> bool {
        path == self.path || Some(path) == self.path.strip_suffix('/')
    }
}
