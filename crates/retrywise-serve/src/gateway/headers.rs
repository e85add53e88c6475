//! The headers that the gateway reads, adds, and does not pass on.

use http::header::{CONNECTION, HeaderMap, HeaderName};

pub(super) const TOKEN: HeaderName = HeaderName::from_static("retrywise-token");
pub(super) const TRIES: HeaderName = HeaderName::from_static("retrywise-tries");
pub(super) const REASON: HeaderName = HeaderName::from_static("retrywise-reason");
pub(super) const ROUTE: HeaderName = HeaderName::from_static("retrywise-route");
pub(super) const COST: HeaderName = HeaderName::from_static("retrywise-cost");
pub(super) const CREDITS: HeaderName = HeaderName::from_static("retrywise-credits");
pub(super) const UNCERTAIN: HeaderName = HeaderName::from_static("retrywise-credits-uncertain");
pub(super) const CACHED: HeaderName = HeaderName::from_static("retrywise-cached");
pub(super) const MISSING: HeaderName = HeaderName::from_static("retrywise-missing");
pub(super) const KEPT: HeaderName = HeaderName::from_static("retrywise-kept");
pub(super) const API_KEY: HeaderName = HeaderName::from_static("x-api-key");
pub(super) const SEC_FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// Leaves what the provider would have seen had the caller gone to it directly.
pub(super) fn clean_request(headers: &mut HeaderMap) {
    remove(headers, |name| {
        matches!(name, "host" | "expect" | "forwarded" | "via" | "x-real-ip")
            || name.starts_with("x-forwarded-")
            || name.starts_with("retrywise-")
    });
}

/// Leaves out what is about the provider's own connection and origin.
pub(super) fn clean_answer(headers: &mut HeaderMap) {
    remove(headers, |name| name == "alt-svc" || name.starts_with("access-control-"));
}

/// Removes the hop-by-hop headers, and those that `also` picks.
fn remove(headers: &mut HeaderMap, also: impl Fn(&str) -> bool) {
    let is_listed = |name: &str| {
        let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
        lists
            .flat_map(|list| list.split(','))
            .any(|listed| listed.trim().eq_ignore_ascii_case(name))
    };
    let has_list = headers.get_all(CONNECTION).iter().any(|list| list != "keep-alive");
    let goes = |name: &str| is_hop_by_hop(name) || also(name) || has_list && is_listed(name);
    let going: Vec<_> = headers.keys().filter(|name| goes(name.as_str())).cloned().collect();
    for name in going {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &str) -> bool {
    matches!(name, "connection" | "keep-alive" | "te" | "trailer" | "transfer-encoding" | "upgrade")
        || name.starts_with("proxy-")
}
