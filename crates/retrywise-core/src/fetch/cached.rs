//! A fetch's dealings with the cache, which come before its first try and after its last.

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
    /// Keeps it away from the cache, for a driver that knows what the request does not show: a
    /// session's cookies, say.
    #[must_use]
    pub fn uncached(self) -> Self {
        Self { asked: None, ..self }
    }

    /// For a request that its caller has addressed to the API itself, with these headers. Its key,
    /// and headers that stop at the API, say nothing about the page.
    #[must_use]
    pub fn addressed_to_the_api(mut self, headers: &HeaderMap) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.address_to_the_api(headers);
        }
        Self { relays_validators: Validators::are_in(headers), ..self }
    }

    /// Has it share pages only with fetches for the same caller.
    #[must_use]
    pub fn for_caller(mut self, key: &str) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.caller = Some(Identity::of([key.as_bytes()]));
        }
        self
    }

    /// Has it take from the cache only a page that came at this time or later.
    #[must_use]
    pub fn cached_since(mut self, since: Time) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.since = since;
        }
        self
    }

    /// The same for an answer that its page is missing.
    #[must_use]
    pub fn missing_since(mut self, since: Time) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.missing_since = since;
        }
        self
    }

    /// The same for two new fetches only if they are for the same page.
    pub(crate) fn identity(&self) -> Identity {
        let whole_policy = self.router.as_ref().map(|router| &router.rules);
        whole_policy.unwrap_or(self.call.rules()).identity(&self.request)
    }

    /// What to ask of the cache. None if its page is not for the cache, or it has ended.
    pub fn query(&self, scope: &Scope) -> Option<Query> {
        let asked = self.asked.as_ref().filter(|_| self.call.reason().is_none())?;
        Query::new(asked, scope, self.may_fall_back)
    }

    /// Ends it with a page that its [`query`](Self::query) accepts. It must hold no slot.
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
