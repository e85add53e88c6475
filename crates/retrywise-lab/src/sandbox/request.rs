//! Reading and checking a request to the API.

use std::borrow::Cow;

use http::{Method, request::Parts};
use url::Url;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Order, Problem, Target, Tier};

/// The one key that is refused, for testing how a client takes that.
const WRONG_KEY: &str = "wrong";

/// The decoded parameters of a request.
pub(super) struct Query<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Query<'a> {
    pub(super) fn of(head: &'a Parts) -> Self {
        Self(form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()).collect())
    }

    /// An empty value counts as none.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.0.iter().find(|(key, value)| key == name && !value.is_empty())?;
        Some(value)
    }

    /// Python clients write `True`.
    fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// A hash of all but the key and the URL, in any order.
    fn options_hash(&self) -> u64 {
        let options = self.0.iter().filter(|(name, _)| name != "apikey" && name != "url");
        options
            .map(|(name, value)| xxh3_64_with_seed(value.as_bytes(), xxh3_64(name.as_bytes())))
            .fold(0, u64::wrapping_add)
    }
}

pub(super) fn check_key(head: &Parts, query: &Query<'_>) -> Result<(), Problem> {
    let in_header = || Some(head.headers.get("x-api-key")?.as_bytes());
    match query.get("apikey").map(str::as_bytes).or_else(in_header) {
        None | Some([]) => Err(Problem::NO_KEY),
        Some(key) if key == WRONG_KEY.as_bytes() => Err(Problem::WRONG_KEY),
        Some(_) => Ok(()),
    }
}

/// The form in which the page is wanted.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Html,
    Extract,
    Autoparse,
    Screenshot,
}

/// A well-formed request for a page.
pub(super) struct PageRequest<'a> {
    pub(super) url: &'a str,
    pub(super) final_url: Url,
    pub(super) format: Format,
    tier: Tier,
    variant: u64,
}

impl<'a> PageRequest<'a> {
    pub(super) fn read(head: &Parts, query: &'a Query<'_>, body: &[u8]) -> Result<Self, Problem> {
        if !matches!(head.method, Method::GET | Method::POST | Method::PUT) {
            return Err(Problem::BAD_METHOD);
        }
        check_key(head, query)?;
        let url = query.get("url").ok_or(Problem::bad_request("url is required"))?;
        let final_url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(Problem::bad_request("url must be an http or https URL"))?;
        let method = xxh3_64_with_seed(head.method.as_str().as_bytes(), query.options_hash());
        let variant = xxh3_64_with_seed(body, method);
        Ok(Self { url, final_url, format: format(query)?, tier: tier(query)?, variant })
    }

    pub(super) fn order(&self) -> Order<'_> {
        let host = self.final_url.host_str().unwrap_or_default();
        Order { target: Target { url: self.url, host, tier: self.tier }, variant: self.variant }
    }
}

fn tier(query: &Query<'_>) -> Result<Tier, Problem> {
    let refuse = |why| Err(Problem::bad_request(why));
    let country = query.get("proxy_country").is_some();
    match (query.get("mode"), query.is_on("js_render"), query.is_on("premium_proxy")) {
        (Some("auto"), false, false) => Ok(if country { Tier::Premium } else { Tier::Auto }),
        (Some("auto"), ..) => refuse("mode=auto cannot go with js_render or premium_proxy"),
        (Some(_), ..) => refuse("mode must be auto"),
        (None, _, false) if country => refuse("proxy_country needs premium_proxy or mode=auto"),
        (None, js_render, premium_proxy) => Ok(Tier::with(js_render, premium_proxy)),
    }
}

fn format(query: &Query<'_>) -> Result<Format, Problem> {
    if query.is_on("screenshot") {
        let has_browser = query.is_on("js_render") || query.get("mode").is_some();
        let refusal = Problem::bad_request("screenshot needs js_render or mode=auto");
        has_browser.then_some(Format::Screenshot).ok_or(refusal)
    } else if query.get("extract").is_some() {
        Ok(Format::Extract)
    } else if query.is_on("autoparse") {
        Ok(Format::Autoparse)
    } else {
        Ok(Format::Html)
    }
}
