//! Makes a fetch from a request, with the options that a driver may set before the first step.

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
    /// Makes a fetch that takes the policy's routes. The request gains its host's options, and its
    /// parameters are translated for each route's provider.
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

    /// Makes a fetch of a request that another client wrote for the provider. The request is sent
    /// [`verbatim`](Self::verbatim), unless the policy or the provider needs it in another form.
    pub fn relayed(rules: &Rules, request: Request) -> Result<Self, RequestError> {
        match rules.shapes_requests() || !rules.provider().is_plain() {
            true => Self::new(rules, request),
            false => Self::verbatim(rules, request),
        }
    }

    /// Makes a fetch that sends the request unchanged. The policy adds no routes or options, and
    /// parameters that conflict are left for the provider to refuse.
    pub fn verbatim(rules: &Rules, request: Request) -> Result<Self, RequestError> {
        Self::as_written(Call::new(rules, &request), request)
    }

    /// Makes a fetch for work that is not an HTTP request. `resource` takes the place of the host's
    /// name, and `most_credits` is the worst case for one try.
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
            earlier_tries: Vec::new(),
            links: SmallVec::new(),
            asked: asked.map(Arc::new),
            hit: None,
            began: None,
            last_call_probed: false,
            learned_gap: None,
        }
    }

    /// Overrides the policy's number of retries, such as with 0 for a body that cannot be resent.
    #[must_use]
    pub fn with_retries(self, retries: u32) -> Self {
        self.with_calls(|call| call.options.retries = retries)
    }

    /// Whether a refused extraction falls back to the provider's simpler one.
    #[must_use]
    pub fn with_fallback(self, may_fall_back: bool) -> Self {
        Self { may_fall_back, ..self }
    }

    /// Forbids redirects to another site. Use this for a URL that came from a site, not from the
    /// user.
    #[must_use]
    pub fn within_its_site(self) -> Self {
        self.with_calls(|call| call.options.stays_on_its_site = true)
    }

    /// Keeps the host's tries at least this far apart, as its robots.txt asks.
    pub fn set_crawl_delay(&mut self, delay: Duration) {
        self.change_calls(|call| call.options.crawl_delay = Some(delay));
    }

    /// Adds the fields and the schema of `more` to the host's own, overriding any of the same name.
    /// The other settings of `more` are ignored.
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

    /// Records the URL of the GET that redirected here, for a driver whose HTTP library makes a new
    /// fetch for each redirect.
    #[must_use]
    pub fn redirected_from(self, first: &str) -> Self {
        self.with_page_url(|url| url.redirected_from(first))
    }

    /// Says that the driver follows `<meta>` refreshes, so a page that has only such a refresh is a
    /// redirect and not a bad page.
    #[must_use]
    pub fn following_refreshes(self) -> Self {
        self.with_page_url(PageUrl::following_refreshes)
    }

    /// Sets how this process is connected to its fleet, for each account, before the next step.
    #[must_use]
    pub fn linked(self, links: impl IntoIterator<Item = Link>) -> Self {
        Self { links: links.into_iter().collect(), ..self }
    }

    /// Applies a change to the present call and to each route's unstarted call.
    pub(crate) fn change_calls(&mut self, change: impl Fn(&mut Call)) {
        change(&mut self.call);
        self.router.iter_mut().flat_map(|router| router.calls_mut()).for_each(change);
    }

    fn with_calls(mut self, change: impl Fn(&mut Call)) -> Self {
        self.change_calls(change);
        self
    }

    /// Changes the URL that the page checks see, for cached pages as well as fetched ones.
    fn with_page_url(mut self, change: impl Fn(PageUrl) -> PageUrl) -> Self {
        if let Some(asked) = self.asked.as_mut().map(Arc::make_mut) {
            asked.call.change_url(&change);
        }
        self.with_calls(|call| call.change_url(&change))
    }
}

impl Rules {
    /// The request as its first route sends it. If that route uses another provider, the request is
    /// returned unchanged.
    pub fn as_sent(&self, request: Request) -> Result<Request, RequestError> {
        let fetch = Fetch::new(self, request.clone())?;
        Ok(if fetch.call.rules().provider() == self.provider() { fetch.request } else { request })
    }

    /// Whether the policy has a selector or a field for this request's host, and so needs raw HTML.
    pub fn needs_html(&self, request: &Request) -> bool {
        let tuning = self.tuning(self.scope_of(request.host()));
        tuning.checks.selector_setting().is_some() || !tuning.fields.is_empty()
    }

    /// Whether every account's policy would resend this request after a try whose outcome is
    /// unknown.
    pub fn resends_uncertain(&self, request: &Request) -> bool {
        self.accounts().all(|account| Call::new(account, request).resends_uncertain())
    }
}
