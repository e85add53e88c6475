//! Recognises pages that depend on cookies, and so must not be shared between clients.

use http::HeaderMap;
use http::header::SET_COOKIE;

/// What a client does with cookies. A request that has a visible cookie is never cached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cookies {
    /// The client sends only the cookies that its caller gives it.
    #[default]
    Given,
    /// The client keeps the cookies that pages set, and sends them with later requests.
    Jar,
    /// Requests go through the user's own HTTP client, which may keep and add cookies unseen.
    Hidden,
}

/// Whether the site set a cookie. Unless the headers `are_the_targets`, the API reports the site's
/// cookies under names of its own, and `Set-Cookie` is the API's.
pub(super) fn sets_cookies(headers: &HeaderMap, are_the_targets: bool) -> bool {
    let mut names = headers.keys().filter(|&name| are_the_targets || name != SET_COOKIE);
    names.any(|name| name.as_str().contains("cookie"))
}

/// Whether the site marks its page as private, or as varying with a header that the request does
/// not show. The user's own HTTP client may have added such a header.
pub(super) fn may_be_personal(answer: &HeaderMap, request: &HeaderMap) -> bool {
    let is_shown = |name: &str| name == "accept-encoding" || request.contains_key(name);
    words(answer, "cache-control").any(|word| word.starts_with("private") || word == "no-store")
        || words(answer, "vary").any(|name| !is_shown(&name))
}

/// The items of a header's lists, in lower case. An API may put a prefix before its name.
fn words<'a>(headers: &'a HeaderMap, header: &'a str) -> impl Iterator<Item = String> + 'a {
    let values = headers.iter().filter(move |(name, _)| name.as_str().ends_with(header));
    let words = values.flat_map(|(_, value)| value.as_bytes().split(|&byte| byte == b','));
    let words = words.map(<[u8]>::trim_ascii).filter(|word| !word.is_empty());
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
}
