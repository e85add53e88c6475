//! What counts as a URL. URLs are checked here, and never normalised.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use url::Url;

use super::Problem;

/// Endings that make a dotted word a file or a field rather than a host.
const NOT_DOMAINS: &[&str] = &[
    "asp", "aspx", "css", "csv", "doc", "docx", "gif", "htm", "html", "jpeg", "jpg", "js", "json",
    "jsonl", "pdf", "php", "png", "svg", "tsv", "txt", "url", "webp", "xls", "xlsx", "xml",
];

pub(super) struct Address<'a> {
    pub(super) url: Cow<'a, str>,
    pub(super) scheme_added: bool,
}

/// Removes white space, and the invisible marks that copying and joining files leave behind.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{1a}')
    })
}

pub(super) fn check(text: &str) -> Result<Address<'_>, Problem> {
    let text = trim(text);
    let scheme_added = !has_scheme(text);
    let url = if scheme_added { Cow::Owned(with_scheme(text)?) } else { Cow::Borrowed(text) };
    if url.contains(|c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER) {
        return Err(Problem::Character);
    }
    if url.split(' ').skip(1).any(|word| word.starts_with('#') || has_scheme(word)) {
        return Err(Problem::TrailingText);
    }
    // The parser is as lenient as a browser: it takes `https:///path` and `https://a.test,b`.
    let has_host = !url.split_once("://").is_some_and(|(_, rest)| rest.starts_with(['/', '\\']));
    let is_host_byte = |b: u8| b.is_ascii_alphanumeric() || b"-._".contains(&b);
    match Url::parse(&url) {
        Ok(parsed) if has_host && parsed.domain().is_none_or(|d| d.bytes().all(is_host_byte)) => {
            Ok(Address { url, scheme_added })
        }
        _ => Err(Problem::Host),
    }
}

/// For telling data from headings. `offer_data.price` could be fetched, but is more likely a
/// heading, since no domain can be registered with an underscore.
pub(super) fn is_url(text: &str) -> bool {
    let is_a_field =
        !text.contains('/') && text.rsplit('.').nth(1).is_some_and(|name| name.contains('_'));
    !is_a_field && check(text).is_ok()
}

/// Whether `text` starts with `http://` or `https://`.
pub(super) fn has_scheme(text: &str) -> bool {
    let text = trim(text);
    ["https://", "http://"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|s| s.eq_ignore_ascii_case(scheme)))
}

/// Whether `after`, which follows `url` and a comma or semicolon, reads as more of that URL.
pub(super) fn continues(url: &str, after: &str) -> bool {
    !after.contains(char::is_whitespace)
        && !has_scheme(after)
        && (url.contains(['?', '#', '@'])
            || after.contains(['=', '/', '?', '%'])
            || after.starts_with('_'))
}

fn with_scheme(text: &str) -> Result<String, Problem> {
    let rest = text.strip_prefix("//").unwrap_or(text);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let is_scheme = |s: &str| !s.is_empty() && s.bytes().all(|b| b.is_ascii_alphanumeric());
    if text.is_empty() {
        Err(Problem::NoUrl)
    } else if looks_like_host(authority) {
        Ok(format!("https://{rest}"))
    } else if text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme)) {
        Err(Problem::Scheme)
    } else {
        Err(Problem::NotAUrl)
    }
}

fn looks_like_host(authority: &str) -> bool {
    let host = match authority.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => authority,
    };
    if host.eq_ignore_ascii_case("localhost") || host.parse::<Ipv4Addr>().is_ok() {
        return true;
    }
    let Some((labels, ending)) = host.rsplit_once('.') else { return false };
    let is_label =
        |s: &str| !s.is_empty() && s.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
    labels.split('.').all(is_label)
        && ending.len() >= 2
        && (ending.chars().all(char::is_alphabetic) || ending.starts_with("xn--"))
        && !NOT_DOMAINS.iter().any(|other| ending.eq_ignore_ascii_case(other))
}
