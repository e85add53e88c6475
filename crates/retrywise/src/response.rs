//! What comes back.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use retrywise_core::{Cost, Provider, Report, Try};
use serde::de::DeserializeOwned;

use crate::transport;

/// One whole HTTP answer, with its compression decoded.
///
/// One that could not be decoded is never a success. It comes with the error, as it arrived, and
/// still has its `Content-Encoding`.
#[derive(Clone)]
pub struct Answer {
    pub(crate) provider: Provider,
    pub(crate) received: transport::Answer,
}

impl Answer {
    /// The status.
    pub fn status(&self) -> StatusCode {
        self.received.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.received.headers
    }

    /// The body's exact bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.received.body
    }

    /// The body as text, by its byte order mark, else the charset in `Content-Type`, else UTF-8.
    /// What is not valid in that charset becomes U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        self.charset().unwrap_or(UTF_8).decode(&self.received.body).0
    }

    fn charset(&self) -> Option<&'static Encoding> {
        let media_type: mime::Mime =
            self.headers().get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
        Encoding::for_label_no_replacement(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.received.body)
    }

    /// The id that the provider's support asks for.
    pub fn request_id(&self) -> Option<&str> {
        self.provider.request_id(&self.received.headers)
    }

    /// The target's URL after redirects, if the provider reports it or we followed any.
    pub fn final_url(&self) -> Option<&str> {
        self.received.final_url.as_deref().or_else(|| self.provider.final_url(self.headers()))
    }

    /// The file that holds the whole body, if the try was given a spool folder and the body is
    /// big. [`bytes`](Self::bytes) is then only its first 256 KiB.
    ///
    /// The file is closed and not synced. Rename it to keep it: what is still at this path is
    /// deleted with the answer's last clone.
    #[doc(hidden)]
    pub fn spooled(&self) -> Option<&Path> {
        self.received.spooled.as_ref().map(|spooled| &*spooled.path)
    }

    /// The length of the whole body, spooled or not.
    #[doc(hidden)]
    pub fn body_len(&self) -> usize {
        self.received.body_len()
    }
}

/// Leaves out the headers and the body, which may hold cookies.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.received.fmt(f)
    }
}

/// A successful call: its [`Answer`], to which it dereferences, and what that took.
#[derive(Clone, Debug)]
pub struct Response {
    pub(crate) answer: Answer,
    pub(crate) report: Report,
}

impl Response {
    /// The tries, their cost, and whether a fallback was made.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// What all the tries cost.
    pub fn cost(&self) -> Cost {
        self.report.cost()
    }

    /// Every try, with its verdict and the wait after it.
    pub fn tries(&self) -> &[Try] {
        self.report.tries()
    }
}

impl Deref for Response {
    type Target = Answer;

    fn deref(&self) -> &Answer {
        &self.answer
    }
}

#[cfg(test)]
mod tests {
    use retrywise_core::Page;

    use super::*;

    #[test]
    fn text_is_decoded_by_its_mark_then_its_charset_then_as_utf8() {
        for (content_type, body, text) in [
            ("text/html; charset=ISO-8859-1", &b"caf\xe9 \x80"[..], "café €"),
            ("text/html;Charset=\"shift_jis\"", b"\x93\xfa\x96\x7b", "日本"),
            ("text/html; charset=latin1", b"\xef\xbb\xbfcaf\xc3\xa9", "café"),
            ("text/plain", b"\xff\xfeh\0i\0", "hi"),
            ("text/html; charset=unheard-of", b"caf\xc3\xa9 \xff", "café \u{fffd}"),
            ("", b"caf\xc3\xa9", "café"),
        ] {
            let headers = HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]);
            let page = Page { status: StatusCode::OK, headers, body: body.into(), final_url: None };
            let answer = Answer { provider: Provider::DIRECT, received: page.into() };
            assert_eq!(answer.text(), text, "{content_type}");
        }
    }
}
