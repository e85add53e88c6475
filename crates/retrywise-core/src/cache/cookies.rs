//! The pages that cookies make one client's alone.

use http::HeaderMap;
use http::header::SET_COOKIE;

/// What a client does with cookies. A request that shows one is never cached in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cookies {
    /// It sends only those that its caller gives it.
    #[default]
    Given,
    /// It keeps those that pages set, and sends them with later requests.
    Jar,
    /// It hands requests to the user's own client, which may keep and add cookies unseen.
    Hidden,
}

/// Whether the target set a cookie. An API that does not pass the target's headers on as they are
/// gives those under names of its own, and its `Set-Cookie` is not the target's.
pub(super) fn sets_cookies(headers: &HeaderMap, are_the_targets: bool) -> bool {
    let mut names = headers.keys().filter(|&name| are_the_targets || name != SET_COOKIE);
    names.any(|name| name.as_str().contains("cookie"))
}

/// Whether the site says that its page is one user's, or depends on a header that the request does
/// not show, and that a client underneath may have added.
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
