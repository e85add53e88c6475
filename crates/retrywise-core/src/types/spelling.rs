//! The standard form of a URL, for comparing two spellings of it. The standard form is never sent.

use std::fmt::Write;

use url::{Position, Url};

/// The URL in its standard form (RFC 3986, section 6.2), without the query parameters that
/// `is_ignored` names. A fragment stays only if it is an app's route, and `keeps_app_route`.
pub(crate) fn standard_url(
    url: &str,
    is_ignored: impl Fn(&str) -> bool,
    keeps_app_route: bool,
) -> String {
    let Ok(parsed) = Url::parse(url) else { return url.to_owned() };
    let mut standard = String::with_capacity(url.len() + 1);
    standard.push_str(&parsed[..Position::BeforePath]);
    push_escaped(&mut standard, parsed.path());
    let pairs = parsed.query().into_iter().flat_map(|query| query.split('&'));
    let kept = pairs.filter(|pair| {
        form_urlencoded::parse(pair.as_bytes()).next().is_none_or(|(name, _)| !is_ignored(&name))
    });
    for (place, pair) in kept.enumerate() {
        standard.push(if place == 0 { '?' } else { '&' });
        push_escaped(&mut standard, pair);
    }
    let is_kept = |fragment: &&str| keeps_app_route && fragment.starts_with(['/', '!']);
    if let Some(route) = parsed.fragment().filter(is_kept) {
        standard.push('#');
        push_escaped(&mut standard, route);
    }
    standard
}

/// A delimiter stays as it is written, since `a%2Fb` is not `a/b`. Any other byte is escaped only
/// if it has to be.
fn push_escaped(standard: &mut String, part: &str) {
    const DELIMITERS: &[u8] = b"/?:@!$&'()*+,;=";
    let mut rest = part.as_bytes();
    while let Some(&first) = rest.first() {
        let escaped = leading_escape(rest);
        let byte = escaped.unwrap_or(first);
        let is_unreserved = byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
        if is_unreserved || escaped.is_none() && DELIMITERS.contains(&byte) {
            standard.push(byte.into());
        } else {
            let _ = write!(standard, "%{byte:02X}");
        }
        rest = &rest[if escaped.is_some() { 3 } else { 1 }..];
    }
}

/// The byte that a leading `%XX` stands for.
fn leading_escape(text: &[u8]) -> Option<u8> {
    let [b'%', high, low, ..] = *text else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? * 16 + digit(low)?).ok()
}
