//! What comes back.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use retrywise_core::{Cost, Page, Provider, Report, Try};
use serde::de::DeserializeOwned;

use crate::transport::{self, Spooled};

/// One whole HTTP answer, with its compression decoded.
///
/// One that could not be decoded is never a success. It comes with the error, as it arrived, and
/// still has its `Content-Encoding`.
#[derive(Clone)]
pub struct Answer {
    pub(crate) provider: Provider,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
    pub(crate) spooled: Option<Arc<Spooled>>,
    pub(crate) redirected_to: Option<String>,
}

impl Answer {
    /// This lets go of the answer's connection.
    pub(crate) fn new(provider: Provider, answer: transport::Answer) -> Self {
        let transport::Answer { status, headers, body, spooled, final_url, .. } = answer;
        Self { provider, status, headers, body, spooled, redirected_to: final_url }
    }

    /// A copy, while the transport's own is still needed.
    pub(crate) fn copy_of(provider: Provider, answer: &transport::Answer) -> Self {
        Self {
            provider,
            status: answer.status,
            headers: answer.headers.clone(),
            body: answer.body.clone(),
            spooled: answer.spooled.clone(),
            redirected_to: answer.final_url.clone(),
        }
    }

    pub(crate) fn from_cache(provider: Provider, page: Page) -> Self {
        let Page { status, headers, body, final_url } = page;
        Self { provider, status, headers, body, spooled: None, redirected_to: final_url }
    }

    /// The status.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The body's exact bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.body
    }

    /// The body as text, by its byte order mark, else the charset in `Content-Type`, else UTF-8.
    /// What is not valid in that charset becomes U+FFFD.
    pub fn text(&self) -> Cow<'_, str> {
        self.charset().unwrap_or(UTF_8).decode(&self.body).0
    }

    fn charset(&self) -> Option<&'static Encoding> {
        let media_type: mime::Mime = self.headers.get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
        Encoding::for_label_no_replacement(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
    }

    /// The body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    /// The id that the provider's support asks for.
    pub fn request_id(&self) -> Option<&str> {
        self.provider.request_id(&self.headers)
    }

    /// The target's URL after redirects, if the provider reports it or we followed any.
    pub fn final_url(&self) -> Option<&str> {
        self.redirected_to.as_deref().or_else(|| self.provider.final_url(&self.headers))
    }

    /// The file that holds the whole body, if the try was given a spool folder and the body is
    /// big. [`bytes`](Self::bytes) is then only its first 256 KiB.
    ///
    /// The file is closed and not synced. Rename it to keep it: what is still at this path is
    /// deleted with the answer's last clone.
    #[doc(hidden)]
    pub fn spooled(&self) -> Option<&Path> {
        self.spooled.as_ref().map(|spooled| &*spooled.path)
    }

    /// The length of the whole body, spooled or not.
    #[doc(hidden)]
    pub fn body_len(&self) -> usize {
        self.spooled.as_ref().map_or(self.body.len(), |spooled| spooled.len)
    }
}

/// Leaves out the headers and the body, which may hold cookies.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Answer");
        fields
            .field("status", &self.status)
            .field("bytes", &self.body_len())
            .finish_non_exhaustive()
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
            let answer = Answer {
                provider: Provider::DIRECT,
                status: StatusCode::OK,
                headers: HeaderMap::from_iter([(CONTENT_TYPE, content_type.parse().unwrap())]),
                body: body.into(),
                spooled: None,
                redirected_to: None,
            };
            assert_eq!(answer.text(), text, "{content_type}");
        }
    }
}
