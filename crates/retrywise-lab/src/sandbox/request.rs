//! Reading a request, as far as all APIs do it alike.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, request::Parts};
use serde_json::Value;
use url::Url;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Model, Order, Problem, Target, Tier};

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
    pub(super) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// A request to the API's endpoint.
pub(super) struct Call<'a> {
    pub(super) head: &'a Parts,
    pub(super) query: Query<'a>,
    pub(super) body: Bytes,
    /// Null unless the body is JSON, and says so.
    pub(super) json: Value,
}

impl<'a> Call<'a> {
    pub(super) fn new(head: &'a Parts, query: Query<'a>, body: Bytes) -> Self {
        let is_json = (head.headers.get(CONTENT_TYPE))
            .is_some_and(|value| value.as_bytes().starts_with(b"application/json"));
        let json =
            is_json.then(|| serde_json::from_slice(&body).ok()).flatten().unwrap_or_default();
        Self { head, query, body, json }
    }

    pub(super) fn bearer(&self) -> Option<&str> {
        self.authorization("Bearer ")
    }

    /// The user and the password.
    pub(super) fn basic(&self) -> Option<(String, String)> {
        let login = BASE64_STANDARD.decode(self.authorization("Basic ")?).ok()?;
        let (user, password) = str::from_utf8(&login).ok()?.split_once(':')?;
        Some((user.to_owned(), password.to_owned()))
    }

    fn authorization(&self, scheme: &str) -> Option<&str> {
        self.head.headers.get(AUTHORIZATION)?.to_str().ok()?.strip_prefix(scheme)
    }

    /// The request of an API that takes the target in the query, beside the parameter `key`.
    pub(super) fn in_query(&self, key: &str, tier: Tier) -> Result<PageRequest<'_>, Problem> {
        let options = self.query.0.iter().filter(|(name, _)| name != key && name != "url");
        let method =
            xxh3_64_with_seed(self.head.method.as_str().as_bytes(), hash(options.cloned()));
        PageRequest::new(self.query.get("url"), tier, xxh3_64_with_seed(&self.body, method))
    }

    /// The request of an API that takes a POST of JSON.
    pub(super) fn in_json(&self, tier: Tier) -> Result<PageRequest<'_>, Problem> {
        if self.head.method != Method::POST {
            return Err(Problem::BAD_METHOD);
        }
        let fields = (self.json.as_object())
            .ok_or(Problem::bad_request("send a JSON object, as application/json"))?;
        let options = fields.iter().map(|(name, value)| (name.into(), value.to_string().into()));
        PageRequest::new(self.json["url"].as_str(), tier, hash(options))
    }
}

/// The same in any order.
fn hash<'a>(options: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> u64 {
    options
        .map(|(name, value)| xxh3_64_with_seed(value.as_bytes(), xxh3_64(name.as_bytes())))
        .fold(0, u64::wrapping_add)
}

pub(super) fn check_key(key: Option<&str>) -> Result<(), Problem> {
    match key {
        None | Some("") => Err(Problem::NO_KEY),
        Some(WRONG_KEY) => Err(Problem::WRONG_KEY),
        Some(_) => Ok(()),
    }
}

/// Refuses a request that breaks `rule`.
pub(super) fn require(holds: bool, rule: &'static str) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::bad_request(rule)) }
}

/// A well-formed request for a page.
pub(super) struct PageRequest<'a> {
    pub(super) url: &'a str,
    pub(super) final_url: Url,
    /// Whether the provider may add to the tier what the site needs.
    pub(super) upgrades: bool,
    tier: Tier,
    variant: u64,
}

impl<'a> PageRequest<'a> {
    fn new(url: Option<&'a str>, tier: Tier, variant: u64) -> Result<Self, Problem> {
        let url = url.ok_or(Problem::bad_request("url is required"))?;
        let final_url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(Problem::bad_request("url must be an http or https URL"))?;
        Ok(Self { url, final_url, upgrades: false, tier, variant })
    }

    pub(super) fn is_for_image(&self) -> bool {
        self.final_url.path().rsplit_once('.').is_some_and(|(_, extension)| extension == "png")
    }

    pub(super) fn order(&self, model: &Model) -> Order<'_> {
        let host = self.final_url.host_str().unwrap_or_default();
        let mut target = Target { url: self.url, host, tier: self.tier };
        if self.upgrades {
            target.tier = self.tier.and(model.guard(target).needs());
        }
        Order { target, variant: self.variant }
    }
}
