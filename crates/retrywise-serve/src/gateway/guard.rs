//! Who may talk to the gateway at all.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use http::header::{HOST, ORIGIN};
use http::{HeaderMap, Request, Uri};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use super::headers::{SEC_FETCH_SITE, TOKEN};
use super::problem::Code;
use super::{Digest, Settings, SetupError};

/// Comes before the token in a path, for clients that can change only their base URL.
const TOKEN_PREFIX: &str = "/t/";
const SHORTEST_TOKEN: usize = 16;

/// The secret that callers must show. Only its digest is kept.
#[derive(Clone)]
pub struct Token(Digest);

impl Token {
    /// Comparing digests hides the token's length too.
    fn is(&self, shown: &[u8]) -> bool {
        self.0.ct_eq(&Sha256::digest(shown)[..]).into()
    }
}

impl FromStr for Token {
    type Err = SetupError;

    fn from_str(text: &str) -> Result<Self, SetupError> {
        let text = text.trim();
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
        if text.len() < SHORTEST_TOKEN || !text.bytes().all(plain) {
            return Err(SetupError::BadToken);
        }
        Ok(Self(Sha256::digest(text).into()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

pub(super) struct Guard {
    token: Option<Token>,
    allowed_hosts: Vec<String>,
}

impl Guard {
    pub(super) fn new(settings: &Settings) -> Result<Self, SetupError> {
        let Settings { listen, token, allowed_hosts, .. } = settings;
        if token.is_none() && !listen.ip().to_canonical().is_loopback() {
            return Err(SetupError::NoToken(*listen));
        }
        let in_a_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        match allowed_hosts.iter().find(|name| name.is_empty() || !name.bytes().all(in_a_name)) {
            Some(name) => Err(SetupError::BadHost(name.clone())),
            None => Ok(Self { token: token.clone(), allowed_hosts: allowed_hosts.clone() }),
        }
    }

    /// Lets a request in, and takes the token out of its path.
    pub(super) fn admit<B>(&self, request: &mut Request<B>) -> Result<(), Code> {
        if request.uri().authority().is_some() {
            return Err(Code::NOT_A_PROXY);
        }
        let mut hosts = request.headers().get_all(HOST).iter();
        let host = hosts.next().filter(|_| hosts.next().is_none());
        if !host.and_then(|host| host.to_str().ok()).is_some_and(|host| self.is_ours(host)) {
            return Err(Code::BAD_HOST);
        }
        if is_from_a_web_page(request.headers()) {
            return Err(Code::CROSS_SITE);
        }
        let Some(token) = &self.token else { return Ok(()) };
        let in_header =
            request.headers().get(TOKEN).is_some_and(|value| token.is(value.as_bytes()));
        match split_token(request.uri()) {
            Some((shown, rest)) if token.is(shown.as_bytes()) => *request.uri_mut() = rest,
            None if in_header || request.uri().path() == "/healthz" => {}
            _ => return Err(Code::BAD_TOKEN),
        }
        Ok(())
    }

    /// DNS rebinding needs a name that the attacker owns, so any IP address is safe.
    fn is_ours(&self, host: &str) -> bool {
        let is_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
        let name = host.rsplit_once(':').filter(is_port).map_or(host, |(name, _)| name);
        let bracketed = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        name.parse::<Ipv4Addr>().is_ok()
            || bracketed.is_some_and(|address| address.parse::<Ipv6Addr>().is_ok())
            || name.eq_ignore_ascii_case("localhost")
            || self.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }
}

/// A scraper may send these headers for its target. It can show that it is no web page with the
/// token's header, which a browser sends only after a preflight that we refuse.
fn is_from_a_web_page(headers: &HeaderMap) -> bool {
    let has_a_site = headers.get(SEC_FETCH_SITE).is_some_and(|site| site != "none");
    (has_a_site || headers.contains_key(ORIGIN)) && !headers.contains_key(TOKEN)
}

fn split_token(uri: &Uri) -> Option<(&str, Uri)> {
    let after = uri.path_and_query()?.as_str().strip_prefix(TOKEN_PREFIX)?;
    let (token, rest) = after.split_at(after.find(['/', '?']).unwrap_or(after.len()));
    let slash = if rest.starts_with('/') { "" } else { "/" };
    Some((token, format!("{slash}{rest}").try_into().ok()?))
}
