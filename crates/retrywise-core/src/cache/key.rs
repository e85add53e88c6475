//! Which requests share a page. Caches hold these keys, so a change to how one is made would buy
//! every stored page again.
//!
//! A page is stored under the key of the route that fetched it. A fetch looks under the keys of all
//! its routes, and of their dearer tiers.

use std::collections::BTreeMap;

use http::header::PROXY_AUTHORIZATION;
use url::{Position, Url};

use super::asked::{Asked, Way};
use super::{Cookies, Scope};
use crate::profile::Neutral;
use crate::types::{Identity, Request, standard_url};

/// These headers affect only how a page is transferred, and pages are stored decoded.
const TRANSFER_HEADERS: [&str; 3] = ["accept-encoding", "connection", "proxy-authorization"];

/// Whether a browser fetched a page, and why. Part of the keys.
#[derive(Clone, Copy)]
enum Browser {
    None = 0,
    /// A route chose the browser, as a dearer way to get the same page.
    ForTheRoute = 1,
    /// The caller asked for the browser, and so wants a different page from the site's raw HTML.
    AskedFor = 2,
}

/// Makes the keys of one way to send a request.
pub(super) struct Keys<'a> {
    asked: &'a Asked,
    scope: &'a Scope,
    way: &'a Way,
    /// What is sent, without the neutral options and what makes no difference to the page.
    request: Request,
    options: BTreeMap<Neutral, String>,
    has_raw_params: bool,
}

impl<'a> Keys<'a> {
    pub(super) fn new(asked: &'a Asked, scope: &'a Scope, way: &'a Way) -> Self {
        let (provider, mut request) = (way.provider, way.request.clone());
        request.retain_headers(|name| !TRANSFER_HEADERS.contains(&name));
        provider.remove_forwarding(&mut request);
        let options = provider.take_options(&mut request, asked.options.clone().into_iter());
        let mut headers = request.headers().keys();
        let has_raw_params = !request.params().is_empty()
            || headers.any(|name| provider.param_in_header(name.as_str()).is_some());
        Self { asked, scope, way, request, options, has_raw_params }
    }

    /// The key under which this route stores its page, followed by every other key that may answer
    /// it.
    pub(super) fn current(&self) -> Vec<Identity> {
        let is_on = |option| self.options.contains_key(&option);
        let browsers: &[_] = match (is_on(Neutral::JsRender), self.asked.wants_a_browser()) {
            (true, Some(true)) => &[Browser::AskedFor, Browser::ForTheRoute],
            (true, _) => &[Browser::ForTheRoute, Browser::AskedFor],
            (false, Some(false)) => &[Browser::None],
            (false, _) => &[Browser::None, Browser::ForTheRoute],
        };
        let premiums: &[_] = if is_on(Neutral::PremiumProxy) { &[true] } else { &[false, true] };
        let request = self.with_options(|option| !option.is_a_switch());
        let (fetcher_identity, mut keys) = (self.fetcher_identity(), Vec::new());
        for url in self.spellings() {
            let page = request.identity_with_url(&url);
            for &browser in browsers {
                let tiers = premiums.iter().map(|&premium| [browser as u8, premium.into()]);
                keys.extend(
                    tiers.map(|tier| Identity::of([&page.0[..], &fetcher_identity.0, &tier])),
                );
            }
        }
        keys
    }

    /// The keys of release 0.2, which describe the request and not the route. They match this route
    /// only as a request that asks for all the route's options, and never match a proxied request.
    pub(super) fn legacy(&self) -> Vec<Identity> {
        if self.proxy().is_some() {
            return Vec::new();
        }
        let (provider, request) = (self.way.provider, self.with_options(|_| true));
        let as_it_was = match Url::parse(request.url()) {
            Ok(url) if !provider.is_api() => url[..Position::AfterQuery].to_owned(),
            _ => request.url().to_owned(),
        };
        let dialect = if self.has_raw_params { provider.name() } else { "" };
        let key = |url: String| request.identity_with_url(&url).within(dialect.as_bytes());
        let mut urls = vec![as_it_was, self.standard_url(false), self.standard_url(true)];
        urls.dedup();
        urls.into_iter().map(|url| self.scope.within_all(key(url))).collect()
    }

    /// The URL under which this fetch stores its page, followed by the URLs that it treats as
    /// equal. A page stored with `ignore_params` must not be served to a policy that tells those
    /// URLs apart.
    fn spellings(&self) -> Vec<String> {
        let (whole, short) = (self.standard_url(false), self.standard_url(true));
        let ignored = self.asked.call.rules().ignored_params(&self.request);
        let mut names: Vec<_> = ignored.iter().map(|name| name.0.as_str()).collect();
        names.sort_unstable();
        let shortened = format!("{short} without {}", names.join("&"));
        match (ignored.is_empty(), whole == short) {
            (true, _) => vec![whole],
            (false, true) => vec![whole, shortened],
            (false, false) => vec![shortened, whole, short],
        }
    }

    fn standard_url(&self, ignores_params: bool) -> String {
        let ignored = self.asked.call.rules().ignored_params(&self.request);
        let is_ignored =
            |name: &str| ignores_params && ignored.iter().any(|param| param.matches(name));
        standard_url(self.request.url(), is_ignored, self.way.provider.is_api())
    }

    /// Identifies who fetches the page. All APIs count as one while they get only neutral options.
    fn fetcher_identity(&self) -> Identity {
        let (provider, address) = (self.way.provider, self.scope.address(self.way.account));
        let is_neutral = provider.is_api() && !self.has_raw_params && !provider.picks_the_browser();
        let is_hidden = self.scope.cookies == Cookies::Hidden && self.way.passes_headers_on();
        let proxy = self.proxy();
        Identity::of([
            if is_neutral { "" } else { provider.name() }.as_bytes(),
            address.base_url.as_deref().unwrap_or_default().as_bytes(),
            address.file.as_ref().map_or(&[], |file| &file.0),
            proxy.as_ref().map_or(&[], |proxy| &proxy.0),
            &[is_hidden.into()],
        ])
    }

    /// The proxy that the site sees, with any login that the request has for it.
    fn proxy(&self) -> Option<Identity> {
        let proxy = self.scope.address(self.way.account).proxy;
        let login = self.way.request.headers().get(PROXY_AUTHORIZATION);
        let with_login = login.map(|login| {
            Identity::of([proxy.as_ref().map_or(&[][..], |proxy| &proxy.0), login.as_bytes()])
        });
        with_login.or(proxy).filter(|_| !self.way.provider.is_api())
    }

    fn with_options(&self, keeps: impl Fn(Neutral) -> bool) -> Request {
        let mut request = self.request.clone();
        for (option, value) in self.options.iter().filter(|(option, _)| keeps(**option)) {
            request.set_param(option.name(), value);
        }
        request
    }
}
