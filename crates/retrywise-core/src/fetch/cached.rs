//! A fetch's dealings with the cache, which come before its first try and after its last.

use std::sync::Arc;

use http::HeaderMap;

use super::Fetch;
use crate::cache::{Query, Scope, Stored};
use crate::call::Call;
use crate::policy::RequestOptions;
use crate::types::{Identity, Request};

/// The request as its caller asked for it, before any route had a say.
#[derive(Clone, Debug)]
pub(super) struct Asked {
    call: Call,
    request: Request,
    /// What its host's settings add.
    options: RequestOptions,
    /// In a gateway, whose request it is.
    caller: Option<Identity>,
}

impl Asked {
    /// None with no cache, which spares most fetches the copy.
    pub(super) fn new(
        call: &Call,
        request: &Request,
        options: &RequestOptions,
    ) -> Option<Arc<Self>> {
        call.rules().cache_dir()?;
        let (call, request, options) = (call.clone(), request.clone(), options.clone());
        Some(Arc::new(Self { call, request, options, caller: None }))
    }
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
        if let Some(Asked { call, request, .. }) = self.asked.as_mut().map(Arc::make_mut) {
            // A host's settings or a route may ask for them to be passed on, too.
            let routes = self.itinerary.iter().flat_map(|it| it.candidates()).map(|it| &it.request);
            let provider = call.rules().provider();
            let forwards = routes.chain([&self.request]).any(|it| provider.forwards_headers(it));
            *request = provider.for_the_target(request, headers, forwards);
        }
        self
    }

    /// Has it share pages only with fetches for the same caller.
    #[must_use]
    pub fn for_caller(mut self, key: &str) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.caller = Some(Identity::of([key.as_bytes()]));
        }
        self
    }

    /// What to ask of the cache. None if its page is not for the cache, or it has ended.
    pub fn query(&self, scope: &Scope) -> Option<Query> {
        let Asked { call, request, options, caller } = self.asked.as_deref()?;
        if self.call.reason().is_some() {
            return None;
        }
        let key = scope.key(call.rules().provider(), request, options)?;
        Some(Query {
            key: caller.map_or(key, |caller| key.within(&caller.0)),
            call: call.clone(),
            may_fall_back: self.may_fall_back,
            secrets: scope.secrets.clone(),
        })
    }

    /// Ends it with a page that its [`query`](Self::query) accepts. It must hold no slot.
    pub fn serve(&mut self, stored: &Stored) {
        self.hit = Some((stored.fetched_at, stored.fell_back));
        self.call.end_with_a_page();
    }
}
