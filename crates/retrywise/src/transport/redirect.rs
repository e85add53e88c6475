//! Where a redirect leads, and what may go along.

use bytes::Bytes;
use http::header::{
    CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_LOCATION, CONTENT_TYPE, LOCATION,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::{CONTROLS, percent_encode};
use retrywise_core::{Failure, Site};

use super::Broken;
use super::request::Request;
use super::target::Target;

/// As in browsers.
const MAX_HOPS: usize = 20;

const BODY_HEADERS: [HeaderName; 5] =
    [CONTENT_ENCODING, CONTENT_LANGUAGE, CONTENT_LENGTH, CONTENT_LOCATION, CONTENT_TYPE];

/// The `Location` of an answer that is a redirect to follow.
pub(super) fn location(status: StatusCode, headers: &HeaderMap) -> Option<&HeaderValue> {
    match status.as_u16() {
        301 | 302 | 303 | 307 | 308 => {
            headers.get(LOCATION).filter(|location| !location.is_empty())
        }
        _ => None,
    }
}

/// Turns `request` into the one that redirect number `hop` asks for, as a browser would.
pub(super) fn retarget(
    request: &mut Request,
    status: StatusCode,
    location: &HeaderValue,
    hop: usize,
) -> Result<(), String> {
    let Request { outgoing, target, .. } = request;
    if hop > MAX_HOPS {
        return Err(format!("more than {MAX_HOPS} redirects"));
    }
    // Servers send raw UTF-8 and Latin-1 here, and expect the same bytes back.
    let location = percent_encode(location.as_bytes(), CONTROLS).to_string();
    let url = target.url().join(&location).map_err(|why| format!("bad Location: {why}"))?;

    if outgoing.stays_on_its_site && !Site::has_both(target.url(), &url) {
        return Err("a link that was followed redirects to another site".to_owned());
    }

    let becomes_get = match status.as_u16() {
        301 | 302 => outgoing.method == Method::POST,
        303 => outgoing.method != Method::HEAD,
        _ => false,
    };
    if becomes_get {
        outgoing.method = Method::GET;
        outgoing.body = Bytes::new();
        for name in BODY_HEADERS {
            outgoing.headers.remove(name);
        }
    }
    if url.origin() != target.url().origin() {
        let private = outgoing.headers.keys().filter(|name| is_private(name));
        for name in private.cloned().collect::<Vec<_>>() {
            outgoing.headers.remove(name);
        }
    }
    *target =
        Target::new(url, &mut outgoing.headers).map_err(|why| format!("bad Location: {why}"))?;
    Ok(())
}

/// Whether a header is meant for one origin alone.
fn is_private(name: &HeaderName) -> bool {
    name == "host" || retrywise_core::secrets::is_secret_header(name.as_str())
}

/// Restates the failure of a later hop as that of the whole try, whose first hop was delivered.
pub(super) fn failed_hop(broken: Broken, repeatable: bool) -> Broken {
    let failure = match broken.failure {
        Failure::Malformed => Failure::Redirects,
        unsent if !unsent.maybe_sent() && !repeatable => Failure::Reset,
        failure => failure,
    };
    Broken { failure, detail: format!("after a redirect: {}", broken.detail), ..broken }
}
