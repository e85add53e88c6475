//! The gateway's own answers, as problem documents (RFC 9457).

use std::borrow::Cow;
use std::time::Duration;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};

use super::Reply;
use super::headers::{REASON, TRIES};

/// What went wrong.
#[derive(Clone, Copy, Debug)]
pub(super) struct Code {
    /// Clients resend on 429 and 5xx by themselves, so those are only for endings that cost nothing
    /// and may pass.
    status: u16,
    pub(super) name: &'static str,
    /// The cause, with its fix.
    title: &'static str,
}

#[rustfmt::skip]
impl Code {
    pub(super) const BAD_HOST: Self = Self::new(421, "bad_host", "The Host header does not name this gateway; start it with --allow-host NAME");
    pub(super) const CROSS_SITE: Self = Self::new(403, "cross_site", "Web pages may not use this gateway; to send Origin or Sec-Fetch-Site to a target, add a Retrywise-Token header");
    pub(super) const BAD_TOKEN: Self = Self::new(403, "bad_token", "The gateway's token is missing or wrong; give it in Retrywise-Token, or start the path with /t/TOKEN");
    pub(super) const NOT_A_PROXY: Self = Self::new(400, "not_a_proxy", "This is not a proxy; make it the client's base URL");
    pub(super) const NO_ROUTE: Self = Self::new(404, "no_route", "The path is not a plain one under the provider's own; check the base URL");
    pub(super) const NO_KEY: Self = Self::new(401, "no_key", "There is no API key, and the gateway has none of its own; send yours as you would to the provider");
    pub(super) const BAD_REQUEST: Self = Self::new(400, "bad_request", "The request cannot be sent as it is");
    pub(super) const URL_TOO_LONG: Self = Self::new(414, "url_too_long", "The URL is over the limit; raise --max-url");
    pub(super) const BODY_TOO_LARGE: Self = Self::new(413, "body_too_large", "The body is over the limit; raise --max-body, and --max-held if it is lower");
    pub(super) const SLOW_REQUEST: Self = Self::new(408, "slow_request", "The body did not arrive in time; raise --request-timeout");
    pub(super) const TOO_MANY_KEYS: Self = Self::new(503, "too_many_keys", "Every key that the gateway holds is busy or has spend to remember; raise --max-keys");
    pub(super) const TOO_MANY_CALLERS: Self = Self::new(503, "too_many_callers", "Too many callers are waiting; make fewer calls at once, or raise --max-waiting");
    pub(super) const TOO_MANY_BYTES: Self = Self::new(503, "too_many_bytes", "The gateway holds too many bodies; make fewer calls at once, or raise --max-held");
    pub(super) const DRAINING: Self = Self::new(503, "draining", "The gateway is stopping; nothing was charged, so send it again");
    pub(super) const PARKED: Self = Self::new(503, "parked", "The host or the provider is parked after repeated failures");
    pub(super) const QUEUE_TIMEOUT: Self = Self::new(503, "queue_timeout", "No try could start in time");
    pub(super) const FLEET_AWAY: Self = Self::new(503, "fleet_away", "The fleet's server is away, so the spend cap cannot be checked; nothing was charged, so send it again when the server is back");
    pub(super) const LEDGER_AWAY: Self = Self::new(503, "ledger_away", "The gateway's ledger cannot be used, so the spend cap cannot be checked; nothing was charged, and the gateway's log says what to do");
    pub(super) const SPEND_CAP: Self = Self::new(402, "spend_cap", "The gateway's spend cap allows no further try");
    pub(super) const OFFLINE: Self = Self::new(412, "offline", "The gateway is offline, and answers from its cache alone; start it without --offline");
    pub(super) const MAYBE_CHARGED: Self = Self::new(424, "maybe_charged", "The request was sent and no whole answer came; sending it again may pay for it twice");
    pub(super) const UNREACHABLE: Self = Self::new(502, "unreachable", "The provider could not be reached; nothing was charged");

    const fn new(status: u16, name: &'static str, title: &'static str) -> Self {
        Self { status, name, title }
    }

    pub(super) fn because(self, detail: impl Into<Cow<'static, str>>) -> Problem {
        Problem { detail: Some(detail.into()), ..self.into() }
    }
}

/// An answer of our own. It never repeats a key, a URL or a header's value.
#[derive(Debug)]
pub(super) struct Problem {
    pub(super) code: Code,
    detail: Option<Cow<'static, str>>,
    retry_after: Option<Duration>,
}

impl From<Code> for Problem {
    fn from(code: Code) -> Self {
        Self { code, detail: None, retry_after: None }
    }
}

impl Problem {
    pub(super) fn retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    pub(super) fn reply(&self) -> Reply {
        let Code { status, name, title } = self.code;
        let document = json!({
            "type": format!("urn:retrywise:{name}"),
            "code": format!("retrywise_{name}"),
            "status": status,
            "title": title,
            "detail": self.detail.as_deref().unwrap_or(title),
        });
        let mut reply = Reply::new(document.to_string().into());
        *reply.status_mut() = StatusCode::from_u16(status).expect("the table's statuses are valid");
        reply.extensions_mut().insert(Document(document));
        let headers = reply.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/problem+json"));
        headers.insert(TRIES, 0.into());
        headers.insert(REASON, HeaderValue::from_static("refused"));
        if status == 503 {
            let seconds = self.retry_after.unwrap_or_default().as_secs_f64().ceil() as u64;
            headers.insert(RETRY_AFTER, seconds.max(1).into());
        }
        reply
    }
}

/// Marks a reply as one of our own.
#[derive(Clone)]
struct Document(Value);

/// How a caller tells an error from a page.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    /// It takes a 4xx for the target's page, unless the `code` is shaped like `AUTH004` or the
    /// `type` mentions ZenRows' list of errors.
    ZenRowsCli,
    Other,
}

impl Caller {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let agent = headers.get(USER_AGENT).map(HeaderValue::as_bytes).unwrap_or_default();
        if agent.starts_with(b"zenrows-cli/") { Self::ZenRowsCli } else { Self::Other }
    }

    /// Puts an answer of our own in a form that this caller knows for an error. The `code` stays,
    /// since programs match on it, and a fragment does not change what a URN names.
    pub(super) fn adapt(self, response: &mut Reply) {
        if self == Self::ZenRowsCli
            && let Some(Document(mut document)) = response.extensions_mut().remove()
            && let Value::String(urn) = &mut document["type"]
        {
            urn.push_str("#docs.zenrows.com/api-error-codes");
            *response.body_mut() = document.to_string().into();
            response.headers_mut().remove(CONTENT_LENGTH);
        }
    }
}
