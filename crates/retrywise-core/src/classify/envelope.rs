//! Takes the target's answer out of an API's envelope.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::binding::header_map;
use crate::profile::schema::{Content, Envelope, Fields, Reporting};
use crate::profile::values::Path;
use crate::types::secrets::Secrets;

/// These describe one transfer of a page, and not the page.
pub(crate) const TRANSFER_HEADERS: [&str; 6] = [
    "connection",
    "content-encoding",
    "content-length",
    "keep-alive",
    "trailer",
    "transfer-encoding",
];

/// What a driver gives its caller in place of an API's envelope.
#[derive(Clone)]
#[non_exhaustive]
pub struct Unwrapped {
    /// The target's status. It is 502 where the API's 2xx holds only an error of its own.
    pub status: StatusCode,
    /// The target's headers, and those in which the API reports on the try.
    pub headers: HeaderMap,
    /// The target's bytes. None if they are the body as it came.
    pub body: Option<Bytes>,
    /// The target's URL after redirects, if the envelope has it.
    pub final_url: Option<String>,
    /// This is the envelope itself, which is no page, but may have been paid for.
    pub is_unreadable: bool,
}

impl Unwrapped {
    /// The API's answer as it came, under this status.
    pub(super) fn as_it_came(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        Self {
            status,
            headers: without_transfer_headers(headers.clone()),
            body: Some(Bytes::copy_from_slice(body)),
            final_url: None,
            is_unreadable: status.is_success(),
        }
    }

    /// Some APIs repeat a key. A page is the user's data, and stays as it came.
    pub fn redact(&mut self, secrets: &Secrets) {
        secrets.redact_headers(&mut self.headers);
        let is_a_page = self.status.is_success() && !self.is_unreadable;
        if let Some(body) = self.body.as_mut().filter(|_| !is_a_page)
            && let Cow::Owned(redacted) = secrets.redact(body)
        {
            *body = redacted.into();
        }
    }

    /// Its headers as text, for a binding.
    pub fn header_pairs(&self) -> Vec<(String, String)> {
        super::binding::header_pairs(&self.headers)
    }
}

impl Envelope {
    /// Whether the page can be handed on from an answer of which only the start is in memory.
    pub(crate) fn leaves_the_body(&self, headers: &HeaderMap) -> bool {
        self.status_in(headers).is_some_and(|status| status.is_success())
    }

    /// None if it cannot be read. `document` is the body as JSON, or null.
    pub(super) fn open(
        &self,
        reporting: &Reporting,
        outer: &HeaderMap,
        body: &[u8],
        document: &Value,
    ) -> Option<Unwrapped> {
        if self.status_header.is_some() {
            let status = self.status_in(outer)?;
            return Some(Unwrapped {
                status,
                headers: without_transfer_headers(outer.clone()),
                body: (!status.is_success()).then(|| Bytes::copy_from_slice(body)),
                final_url: None,
                is_unreadable: false,
            });
        }
        let text = |path: &Option<Path>| path.as_ref()?.find(document)?.as_str();
        let given = self.status.as_ref().and_then(|path| path.find(document));
        let status = match given {
            Some(given) => final_status(given.to_string().trim_matches('"'))?,
            None => StatusCode::from_u16(self.default_status?).ok()?,
        };
        let listed = self.headers.as_ref().and_then(|path| path.find(document));
        let mut headers = without_transfer_headers(listed.map(headers_in).unwrap_or_default());
        set(&mut headers, CONTENT_TYPE.as_str(), text(&self.content_type));
        // No site may speak for the API.
        for name in reporting.headers() {
            headers.remove(name.as_str());
            set(&mut headers, name.as_str(), name.text_in(outer));
        }
        let body = match self.body.iter().find_map(|it| Some((it, it.find(document)?))) {
            Some((content, value)) => content.read(value, &mut headers)?,
            None if matches!(status.as_u16(), 200..=203) => return None,
            None => Bytes::new(),
        };
        let is_a_url = |url: &&str| url.starts_with("http") && !url.contains(char::is_control);
        let final_url = text(&self.final_url).filter(is_a_url).map(str::to_owned);
        Some(Unwrapped { status, headers, body: Some(body), final_url, is_unreadable: false })
    }

    fn status_in(&self, headers: &HeaderMap) -> Option<StatusCode> {
        self.status_header.as_ref()?.text_in(headers).map_or(Some(StatusCode::OK), final_status)
    }
}

impl Content {
    fn find<'a>(&self, document: &'a Value) -> Option<&'a Value> {
        let applies = self.when.as_ref().is_none_or(|fields| has_fields(document, fields))
            && !self.unless.as_ref().is_some_and(|fields| has_fields(document, fields));
        self.field.find(document).filter(|_| applies)
    }

    /// Text in JSON is Unicode, whatever charset the site sent it in.
    fn read(&self, value: &Value, headers: &mut HeaderMap) -> Option<Bytes> {
        set(headers, CONTENT_TYPE.as_str(), self.content_type.as_ref().map(|it| &*it.0));
        let text = value.as_str()?;
        if self.base64 {
            return STANDARD_PAD_INDIFFERENT.decode(text).ok().map(Bytes::from);
        }
        let label = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.parse().ok());
        let label: Option<mime::Mime> = label;
        let is_true = |label: &mime::Mime| match label.get_param(mime::CHARSET) {
            Some(charset) => charset.as_str().eq_ignore_ascii_case("utf-8"),
            None => text.is_ascii(),
        };
        if !label.as_ref().is_some_and(is_true) {
            let essence = label.as_ref().map_or("text/html", mime::Mime::essence_str);
            set(headers, CONTENT_TYPE.as_str(), Some(&format!("{essence}; charset=utf-8")));
        }
        Some(Bytes::copy_from_slice(text.as_bytes()))
    }
}

pub(super) fn has_fields(document: &Value, fields: &Fields) -> bool {
    fields.iter().all(|(path, values)| path.find(document).is_some_and(|it| values.contains(it)))
}

fn final_status(text: &str) -> Option<StatusCode> {
    text.parse().ok().filter(|status: &StatusCode| !status.is_informational())
}

/// From a list of `name` and `value`, or from an object whose values are texts or lists of them.
fn headers_in(listed: &Value) -> HeaderMap {
    let pairs = listed.as_array().into_iter().flatten();
    let pairs = pairs.filter_map(|pair| Some((pair["name"].as_str()?, &pair["value"])));
    let fields = listed.as_object().into_iter().flatten().map(|(name, value)| (&**name, value));
    header_map(pairs.chain(fields).flat_map(|(name, value)| {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        // A browser gives a repeated header as lines.
        let lines = values.iter().filter_map(Value::as_str).flat_map(|text| text.split('\n'));
        lines.map(move |line| (name, line.as_bytes()))
    }))
}

fn without_transfer_headers(mut headers: HeaderMap) -> HeaderMap {
    TRANSFER_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
    headers
}

fn set(headers: &mut HeaderMap, name: &str, value: Option<&str>) {
    let value = value.and_then(|value| HeaderValue::try_from(value).ok());
    if let (Ok(name), Some(value)) = (HeaderName::try_from(name), value) {
        // Only a full map refuses it, and a page is worth more than a header.
        let _ = headers.try_insert(name, value);
    }
}
