//! From a request to a fetch, and the options that a driver may give it before its first step.

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;

use super::{Fetch, Stage};
use crate::admission::{Link, Waiter};
use crate::cache::Asked;
use crate::call::Call;
use crate::classify::{FieldReader, PageUrl};
use crate::policy::{Policy, Rules};
use crate::profile::Terms;
use crate::route::{Candidate, Router};
use crate::types::{Request, RequestError};

impl Fetch {
    /// Fetches a request by the policy's routes, with its host's options, in each provider's words.
    ///
    /// # Errors
    ///
    /// If the request is over a limit, no route can honour it, or no answer could pass its checks.
    pub fn new(rules: &Rules, request: Request) -> Result<Self, RequestError> {
        let call = Call::new(rules, &request);
        if Candidate::is_the_request_itself(&call, &request) {
            let fetch = Self::as_written(call, request)?;
            return rules.check(&fetch.request).map(|()| fetch);
        }
        rules.check_size(&request)?;
        let candidates = Candidate::all(&call, &request)?;
        candidates.iter().try_for_each(|route| route.call.check_selectors(&route.request))?;
        let Candidate { account, call: first, request: translated, .. } = candidates[0].clone();
        let asked = Asked::new(&call, &request, &candidates);
        let fetch = Self { account, ..Self::starting_with(first, translated, asked) };
        if !rules.has_routes() {
            return Ok(fetch);
        }
        let router = Some(Router::new(rules, candidates, &request).into());
        Ok(Self { router, stage: Stage::Choosing(None), ..fetch })
    }

    /// For a request that someone else's client wrote for the provider. It goes
    /// [`verbatim`](Self::verbatim), unless the policy or the provider needs it in another form.
    pub fn relayed(rules: &Rules, request: Request) -> Result<Self, RequestError> {
        match rules.shapes_requests() || !rules.provider().is_plain() {
            true => Self::new(rules, request),
            false => Self::verbatim(rules, request),
        }
    }

    /// Takes no routes and no options from the policy, and leaves parameters that conflict for the
    /// provider to refuse.
    pub fn verbatim(rules: &Rules, request: Request) -> Result<Self, RequestError> {
        Self::as_written(Call::new(rules, &request), request)
    }

    /// For work that is not an HTTP request. `resource` names what it counts against, and
    /// `most_credits` is the worst case for one try.
    pub fn operation(rules: &Rules, resource: &str, most_credits: u64) -> Self {
        let terms = Terms::of_operation(resource, most_credits);
        let call = Call::on_terms(rules.clone(), rules.scope_of(resource), terms);
        Self::starting_with(call, Request::blank(), None)
    }

    fn as_written(call: Call, request: Request) -> Result<Self, RequestError> {
        call.check_selectors(&request)?;
        call.rules().check_size(&request)?;
        let asked = Asked::new(&call, &request, &[]);
        Ok(Self::starting_with(call, request, asked))
    }

    pub(crate) fn starting_with(call: Call, request: Request, asked: Option<Asked>) -> Self {
        Self {
            waiter: Waiter::new(call.host()),
            request,
            call,
            account: 0,
            router: None,
            stage: Stage::Calling,
            may_fall_back: false,
            old_page: None,
            old_fields: None,
            relays_validators: false,
            earlier: Vec::new(),
            links: SmallVec::new(),
            asked: asked.map(Arc::new),
            hit: None,
            began: None,
            has_probed: false,
            learned_gap: None,
        }
    }

    /// Gives it its own number of retries: 0 for a body that cannot be sent again, say.
    #[must_use]
    pub fn with_retries(self, retries: u32) -> Self {
        self.with_calls(|call| call.options.retries = retries)
    }

    /// Whether a refused extraction falls back to the provider's simpler one.
    #[must_use]
    pub fn with_fallback(self, may_fall_back: bool) -> Self {
        Self { may_fall_back, ..self }
    }

    /// For a URL that a site has named, and not the user: no redirect may take it off that site.
    #[must_use]
    pub fn within_its_site(self) -> Self {
        self.with_calls(|call| call.options.stays_on_its_site = true)
    }

    /// Keeps its host's tries this far apart at least, as the host's robots.txt asks.
    pub fn set_crawl_delay(&mut self, delay: Duration) {
        self.change_calls(|call| call.options.crawl_delay = Some(delay));
    }

    /// Reads this policy's fields and schema too, over those of its host. Its other settings are ignored.
    ///
    /// # Errors
    ///
    /// If a source is bad, or cannot be read from what the request asks for.
    pub fn with_fields(mut self, more: &Policy) -> Result<Self, RequestError> {
        let set = more.fields_over(&self.call.tuning().fields);
        let set = set.map_err(|error| RequestError::Params(error.to_string()))?;
        let reader = FieldReader::new(&set, &self.request).map(Arc::new);
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.call.fields.clone_from(&reader);
        }
        self.change_calls(|call| call.fields.clone_from(&reader));
        self.call.check_selectors(&self.request).map(|()| self)
    }

    /// For a driver whose HTTP library follows redirects with a fetch for each: the URL of the GET
    /// that led to this one.
    #[must_use]
    pub fn redirected_from(self, first: &str) -> Self {
        self.with_page_url(|url| url.redirected_from(first))
    }

    /// For a driver that follows a `<meta>` refresh, to which a stub is only another redirect.
    #[must_use]
    pub fn following_refreshes(self) -> Self {
        self.with_page_url(PageUrl::following_refreshes)
    }

    /// Has its next step taken by a member of a fleet, with its link to each account.
    #[must_use]
    pub fn linked(self, links: impl IntoIterator<Item = Link>) -> Self {
        Self { links: links.into_iter().collect(), ..self }
    }

    /// Changes the present call, and that of each route.
    pub(crate) fn change_calls(&mut self, change: impl Fn(&mut Call)) {
        change(&mut self.call);
        self.router.iter_mut().flat_map(|router| router.calls_mut()).for_each(change);
    }

    fn with_calls(mut self, change: impl Fn(&mut Call)) -> Self {
        self.change_calls(change);
        self
    }

    /// The cache judges a stored page by the same URL as a try's.
    fn with_page_url(mut self, change: impl Fn(PageUrl) -> PageUrl) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.call.change_url(&change);
        }
        self.with_calls(|call| call.change_url(&change))
    }
}

impl Rules {
    /// The request as this provider gets it on its first route; as it is, if that is another's.
    pub fn as_sent(&self, request: Request) -> Result<Request, RequestError> {
        let fetch = Fetch::new(self, request.clone())?;
        Ok(if fetch.call.rules().provider() == self.provider() { fetch.request } else { request })
    }

    /// Whether this request's host has a selector or a field, and so needs its page as it is.
    pub fn needs_html(&self, request: &Request) -> bool {
        let tuning = self.tuning(self.scope_of(request.host()));
        tuning.checks.selector_setting().is_some() || !tuning.fields.is_empty()
    }

    /// Whether the policy would send this request again, not knowing what became of a try through
    /// any of the accounts.
    pub fn resends_uncertain(&self, request: &Request) -> bool {
        self.accounts().all(|account| Call::new(account, request).resends_uncertain())
    }
}
