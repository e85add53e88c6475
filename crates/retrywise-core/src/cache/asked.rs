//! A request as its caller asked for it, and each way in which its fetch may send it.

use std::collections::BTreeMap;

use http::{HeaderMap, Method};

use crate::call::Call;
use crate::profile::{Neutral, Provider};
use crate::route::Candidate;
use crate::types::{Identity, Request, Time};

/// All that a fetch's keys are made of, besides its client's scope.
#[derive(Clone, Debug)]
pub(crate) struct Asked {
    /// Not started. It holds the settings of the request's host.
    pub(crate) call: Call,
    /// The options that the request or its host's settings give, as opposed to a route.
    pub(super) options: BTreeMap<Neutral, String>,
    /// Cheapest first. There is at least one.
    pub(super) ways: Vec<Way>,
    /// In a gateway, whose request it is.
    pub(crate) caller: Option<Identity>,
    /// No page from before this answers it.
    pub(crate) since: Time,
    /// Nor does an answer from before this that its page is missing.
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
    /// With no candidates, the request is sent as it is. None with no cache, which spares most
    /// fetches the copies.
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

    /// Takes the headers with which its caller has addressed the API itself. The key, and headers
    /// that stop at the API, say nothing about the page.
    pub(crate) fn address_to_the_api(&mut self, headers: &HeaderMap) {
        let provider = self.call.rules().provider();
        // A host's settings or a route may ask for them to be passed on, too.
        let forwards = self.ways.iter().any(|way| provider.forwards_headers(&way.request));
        for way in &mut self.ways {
            way.request = provider.for_the_target(&way.request, headers, forwards);
        }
    }

    /// A route may bring a session of its own, so each way counts.
    pub(super) fn is_cacheable(&self) -> bool {
        self.ways.iter().all(|Way { provider, request, .. }| {
            request.method() == Method::GET && !provider.is_personal(request)
        })
    }

    /// Whether its caller wants a browser, or wants none. None if that is left to the routes.
    pub(super) fn wants_a_browser(&self) -> Option<bool> {
        let by_default = match self.ways[0].request.is_sitemap() {
            true => Some(false),
            false => self.call.rules().provider().renders_by_default().then_some(true),
        };
        self.options.get(&Neutral::JsRender).map(|value| value == "true").or(by_default)
    }
}

impl Way {
    /// Whether the site gets what a client underneath adds to the request.
    pub(super) fn passes_headers_on(&self) -> bool {
        !self.provider.is_api() || self.provider.forwards_headers(&self.request)
    }
}
