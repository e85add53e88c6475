//! A request as its caller asked for it, and each way in which its fetch may send it.

use std::collections::BTreeMap;

use http::{HeaderMap, Method};

use crate::call::Call;
use crate::profile::{Neutral, Provider};
use crate::route::Candidate;
use crate::types::{Identity, Request, Time};

/// Everything that a fetch's cache keys are made from, besides its client's scope.
#[derive(Clone, Debug)]
pub(crate) struct Asked {
    /// An unstarted call, which holds the settings for the request's host.
    pub(crate) call: Call,
    /// The options that the request or its host's settings give, as opposed to a route.
    pub(super) options: BTreeMap<Neutral, String>,
    /// The request on each route, cheapest first. There is at least one.
    pub(super) ways: Vec<Way>,
    /// In a gateway, the caller whose request this is.
    pub(crate) caller: Option<Identity>,
    /// A page fetched before this time is not served.
    pub(crate) since: Time,
    /// A "page is missing" answer from before this time is not served.
    pub(crate) missing_since: Time,
}

/// The request as one route sends it.
#[derive(Clone, Debug)]
pub(super) struct Way {
    pub(super) route: String,
    pub(super) account: usize,
    pub(super) provider: Provider,
    pub(super) request: Request,
}

impl Asked {
    /// Returns None if the policy has no cache, which spares most fetches the copying. With no
    /// `candidates`, the request is sent unchanged.
    pub(crate) fn new(call: &Call, request: &Request, candidates: &[Candidate]) -> Option<Self> {
        call.rules().cache_dir()?;
        let way = |account, call: &Call, request: &Request| Way {
            route: call.route.to_string(),
            account,
            provider: call.rules().provider(),
            request: request.clone(),
        };
        let (mut options, mut ways) = (BTreeMap::new(), Vec::new());
        let mut read_option = |name: &str, value: &str| {
            let option = call.rules().provider().option_named(name);
            options.extend(option.map(|option| (option, option.normal(value))));
        };
        if candidates.is_empty() {
            ways.push(way(0, call, request));
        } else {
            ways.extend(candidates.iter().map(|one| way(one.account, &one.call, &one.request)));
            let host = &call.tuning().options;
            host.neutral().for_each(|(option, value)| read_option(option.name(), &value));
            host.params.0.iter().for_each(|(name, value)| read_option(name, value));
        }
        request.params().iter().for_each(|(name, value)| read_option(name, value));
        Some(Self {
            call: call.clone(),
            options,
            ways,
            caller: None,
            since: Time::default(),
            missing_since: Time::default(),
        })
    }

    /// Drops the API key and the headers that never reach the site, since they do not affect the
    /// page. `headers` are what the caller sent to the API itself.
    pub(crate) fn address_to_the_api(&mut self, headers: &HeaderMap) {
        let provider = self.call.rules().provider();
        // A host's settings or a route may also turn on the forwarding of headers.
        let forwards = self.ways.iter().any(|way| provider.forwards_headers(&way.request));
        for way in &mut self.ways {
            way.request = provider.for_the_target(&way.request, headers, forwards);
        }
    }

    /// Every route is checked, since a route may add a session of its own.
    pub(super) fn is_cacheable(&self) -> bool {
        self.ways.iter().all(|Way { provider, request, .. }| {
            request.method() == Method::GET && !provider.is_personal(request)
        })
    }

    /// Whether the caller wants a browser. None if the caller leaves that to the routes.
    pub(super) fn wants_a_browser(&self) -> Option<bool> {
        let by_default = match self.ways[0].request.is_sitemap() {
            true => Some(false),
            false => self.call.rules().provider().renders_by_default().then_some(true),
        };
        self.options.get(&Neutral::JsRender).map(|value| value == "true").or(by_default)
    }
}

impl Way {
    /// Whether headers that the user's own HTTP client adds will reach the site.
    pub(super) fn passes_headers_on(&self) -> bool {
        !self.provider.is_api() || self.provider.forwards_headers(&self.request)
    }
}
