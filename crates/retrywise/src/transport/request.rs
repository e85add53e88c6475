//! A request checked and made ready for the wire.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{
    ACCEPT, ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, COOKIE, HOST, PROXY_AUTHORIZATION, RANGE,
    TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderValue, Method};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use retrywise_core::Failure;
use tokio::time::Instant;
use url::Url;

use super::target::Target;
use super::{Broken, Outgoing, deadline_in, decode};

/// How requests are written on a connection.
pub(super) enum Form {
    /// HTTP/1.1, to the target.
    Origin,
    /// The same, through a proxy's tunnel.
    Tunnelled,
    /// HTTP/1.1 with the whole URL, to a proxy that reads it.
    Forwarded {
        authorization: Option<HeaderValue>,
    },
    Http2,
}

pub(super) struct Request {
    /// Its URL has moved to `target`.
    pub(super) outgoing: Outgoing,
    pub(super) target: Target,
    pub(super) deadline: Instant,
    /// Replaces the `Cookie` of the caller's headers, for this URL alone.
    pub(super) cookie: Option<HeaderValue>,
}

impl Request {
    pub(super) fn new(mut outgoing: Outgoing) -> Result<Self, Broken> {
        let Outgoing { method, url, is_normalised, headers, body, compress, .. } = &mut outgoing;
        let malformed = |why: &str| Broken::new(Failure::Malformed, why);
        let target = match is_normalised {
            true => Target::normalised(std::mem::take(url), headers),
            false => Target::parse(&std::mem::take(url), headers),
        };
        let target = target.map_err(|why| malformed(&format!("bad URL: {why}")))?;
        if *method == Method::CONNECT {
            return Err(malformed("CONNECT opens a tunnel and fetches nothing"));
        }

        // The body's own length frames it: a wrong one from the caller would cut it or hang.
        headers.remove(TRANSFER_ENCODING);
        headers.remove(CONTENT_LENGTH);
        if body.is_empty() && matches!(*method, Method::POST | Method::PUT | Method::PATCH) {
            // hyper would leave it out, and some servers answer that with 411.
            headers.insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        // A slice of a compressed body cannot be decoded.
        if *compress && !headers.contains_key(RANGE) {
            headers.entry(ACCEPT_ENCODING).or_insert(decode::ACCEPTED);
        }
        Ok(Self { deadline: deadline_in(outgoing.timeout), outgoing, target, cookie: None })
    }

    /// The scheme, host and port.
    pub(super) fn origin(&self) -> &str {
        self.target.origin()
    }

    pub(super) fn message(&self, form: &Form) -> http::Request<Full<Bytes>> {
        let mut headers = HeaderMap::with_capacity(self.outgoing.headers.len() + 3);
        // First, where every other client puts it. The caller's own replaces it.
        if !matches!(form, Form::Http2)
            && let Ok(host) = self.target.authority().try_into()
        {
            headers.insert(HOST, host);
        }
        headers.extend(self.outgoing.headers.clone());
        if let Some(old_page) = &self.outgoing.old_page {
            headers.extend(old_page.conditions_for(self.target.url().as_str()));
        }
        if let Some(cookie) = &self.cookie {
            headers.insert(COOKIE, cookie.clone());
        }
        match form {
            Form::Origin | Form::Http2 => {}
            // The target would read it.
            Form::Tunnelled => drop(headers.remove(PROXY_AUTHORIZATION)),
            Form::Forwarded { authorization } => {
                // Some proxies (tinyproxy) close after each answer without saying so, and a
                // request written to the dying connection would be lost as a reset.
                headers.insert(CONNECTION, HeaderValue::from_static("close"));
                if let Some(authorization) = authorization {
                    headers.insert(PROXY_AUTHORIZATION, authorization.clone());
                }
            }
        }
        let mut message = http::Request::new(Full::new(self.outgoing.body.clone()));
        *message.method_mut() = self.outgoing.method.clone();
        *message.headers_mut() = headers;
        *message.uri_mut() = match (form, self.target.uri().path_and_query()) {
            (Form::Origin | Form::Tunnelled, Some(path)) => path.clone().into(),
            _ => self.target.uri().clone(),
        };
        message
    }
}

/// The user and password of a URL, decoded.
#[derive(Clone)]
pub(super) struct Login {
    pub(super) user: Vec<u8>,
    pub(super) password: Vec<u8>,
}

impl Login {
    pub(super) fn of(url: &Url) -> Option<Self> {
        (!url.username().is_empty() || url.password().is_some()).then(|| Self {
            user: percent_decode_str(url.username()).collect(),
            password: percent_decode_str(url.password().unwrap_or_default()).collect(),
        })
    }

    pub(super) fn basic(&self) -> HeaderValue {
        let token = BASE64_STANDARD.encode([&self.user[..], b":", &self.password].concat());
        let mut value =
            HeaderValue::try_from(format!("Basic {token}")).expect("base64 is valid in a header");
        value.set_sensitive(true);
        value
    }
}
