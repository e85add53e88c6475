//! The cookies that one try's redirects set, as a site's "are cookies on?" check needs them.

use cookie_store::{Cookie, CookieDomain, CookieStore};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use public_suffix::DEFAULT_PROVIDER;
use url::Url;

#[derive(Default)]
pub(super) struct Cookies(CookieStore);

impl Cookies {
    /// Keeps what an answer from `url` sets. As in a browser, one that breaks a rule is ignored.
    pub(super) fn store(&mut self, url: &Url, headers: &HeaderMap) {
        for value in headers.get_all(SET_COOKIE) {
            if let Ok(cookie) = Cookie::parse(as_text(value), url)
                && let Some(cookie) = within_its_site(cookie, url)
            {
                let _ = self.0.insert(cookie, url);
            }
        }
    }

    /// The `Cookie` header for `url`, if any is kept for it: the caller's own cookies in `headers`,
    /// less those that the site has replaced, and then the site's.
    pub(super) fn header(&self, url: &Url, headers: &HeaderMap) -> Option<HeaderValue> {
        let kept: Vec<_> = self.0.get_request_values(url).collect();
        if kept.is_empty() {
            return None;
        }
        let is_replaced =
            |pair: &str| kept.iter().any(|&(name, _)| pair.split('=').next() == Some(name));
        let given: Vec<_> = headers.get_all(COOKIE).iter().map(as_text).collect();
        let given = given.iter().flat_map(|line| line.split(';')).map(str::trim_ascii);
        let pairs: Vec<_> = given
            .filter(|pair| !pair.is_empty() && !is_replaced(pair))
            .map(str::to_owned)
            .chain(kept.iter().map(|(name, value)| format!("{name}={value}")))
            .collect();
        let bytes: Vec<u8> = pairs.join("; ").chars().map(|char| char as u8).collect();
        let mut value = HeaderValue::try_from(bytes).ok()?;
        value.set_sensitive(true);
        Some(value)
    }
}

/// A public suffix, such as `co.uk` or `myshopify.com`, spans many sites. A cookie for one is kept
/// only from the host of that very name, and for it alone (RFC 6265, section 5.3).
fn within_its_site(mut cookie: Cookie<'static>, url: &Url) -> Option<Cookie<'static>> {
    if let CookieDomain::Suffix(domain) = &cookie.domain
        && DEFAULT_PROVIDER.is_effective_tld(domain.trim_end_matches('.'))
    {
        let host = url.host_str().filter(|host| host == domain)?;
        cookie.domain = CookieDomain::HostOnly(host.to_owned());
    }
    Some(cookie)
}

/// One character for each byte, so that a value in any charset goes back as it came. Bytes past
/// ASCII move to a private range, where none is white space to be trimmed.
fn as_text(value: &HeaderValue) -> String {
    let private = |byte: u8| char::from_u32(0xe000 | u32::from(byte)).filter(|_| !byte.is_ascii());
    value.as_bytes().iter().map(|&byte| private(byte).unwrap_or(byte.into())).collect()
}
