//! How a fetch uses the cache: a lookup before the first try, and a write after the last.

use std::sync::Arc;

use http::HeaderMap;

use super::Fetch;
use crate::cache::{Query, Scope, Stored};
use crate::types::{Fields, Identity, Links, Time, Validators};

/// What a fetch keeps of a page that came from the cache.
#[derive(Clone, Debug)]
pub(super) struct Hit {
    pub(super) fetched_at: Time,
    pub(super) fell_back: bool,
    pub(super) fields: Option<Fields>,
    pub(super) links: Option<Links>,
}

impl Fetch {
    /// Bypasses the cache. Use this when the page depends on something that the request does not
    /// show, such as a session's cookies.
    #[must_use]
    pub fn uncached(self) -> Self {
        Self { asked: None, ..self }
    }

    /// Says that the caller addressed this request to the API itself, with these headers. The API
    /// key and any headers that never reach the site are then left out of the cache key.
    #[must_use]
    pub fn addressed_to_the_api(mut self, headers: &HeaderMap) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.address_to_the_api(headers);
        }
        Self { relays_validators: Validators::are_in(headers), ..self }
    }

    /// Shares cached pages only with fetches that have the same caller `key`.
    #[must_use]
    pub fn for_caller(mut self, key: &str) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.caller = Some(Identity::of([key.as_bytes()]));
        }
        self
    }

    /// Accepts a cached page only if it was fetched at this time or later.
    #[must_use]
    pub fn cached_since(mut self, since: Time) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.since = since;
        }
        self
    }

    /// Accepts a cached "page is missing" answer only if it was fetched at this time or later.
    #[must_use]
    pub fn missing_since(mut self, since: Time) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.missing_since = since;
        }
        self
    }

    /// A key that is equal for two new fetches only if they ask for the same page.
    pub(crate) fn identity(&self) -> Identity {
        let whole_policy = self.router.as_ref().map(|router| &router.rules);
        whole_policy.unwrap_or(self.call.rules()).identity(&self.request)
    }

    /// What to look up in the cache. None if the page must not be cached, or the fetch has ended.
    pub fn query(&self, scope: &Scope) -> Option<Query> {
        // While a fetch waits to change route, its last call has ended but it has not.
        let goes_on = self.call.reason().is_none()
            || self.router.as_ref().is_some_and(|router| !router.is_over);
        let asked = self.asked.as_ref().filter(|_| goes_on)?;
        Query::new(asked, scope, self.may_fall_back)
    }

    /// Ends the fetch with a cached page that its [`query`](Self::query) accepts. The fetch must
    /// hold no slot.
    pub fn serve(&mut self, stored: &Stored) {
        let Stored { fetched_at, fell_back, .. } = *stored;
        let (fields, links) = (stored.fields.clone(), stored.links.clone());
        self.hit = Some(Hit { fetched_at, fell_back, fields, links });
        match &stored.missing {
            Some(verdict) => self.call.end_as_missing(verdict),
            None => self.call.end_with_a_page(),
        }
    }
}
