//! Tells a proxy's own refusal from a target's answer, which over plain HTTP share a status line.

use http::header::{PROXY_AUTHENTICATE, SERVER};
use http::{HeaderMap, StatusCode};

/// Headers that a proxy puts only on answers of its own making.
const MARKERS: [&str; 3] = ["x-brd-err-code", "x-luminati-error", "x-squid-error"];

pub(in crate::transport) fn is_the_proxys(status: StatusCode, headers: &HeaderMap) -> bool {
    match status.as_u16() {
        ..400 => false,
        407 => true,
        401 if headers.contains_key(PROXY_AUTHENTICATE) => true,
        // Oxylabs' marker. Sites use the name too, and their 401 or 404 must stay theirs.
        400 | 403 | 500.. if headers.contains_key("x-error-description") => true,
        _ => {
            MARKERS.into_iter().any(|name| headers.contains_key(name))
                || values(headers, "proxy-status").any(reports_an_error)
                || values(headers, SERVER.as_str()).any(|server| server.starts_with("tinyproxy"))
        }
    }
}

/// RFC 9209: a proxy may sign any answer, and adds an `error` parameter to its own failures.
fn reports_an_error(proxy_status: &str) -> bool {
    let mut unquoted = proxy_status.split('"').step_by(2);
    unquoted
        .any(|part| part.split(';').skip(1).any(|param| param.trim_start().starts_with("error=")))
}

fn values<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}
