//! Takes the target's answer out of an API's envelope.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use http::{HeaderMap, StatusCode};

use super::binding::header_map;
use super::document::Document;
use super::outputs;
use crate::profile::json::Json;
use crate::profile::schema::{Content, Envelope, Linked, Reporting};
use crate::profile::values::Path;
use crate::types::secrets::Secrets;

/// The headers that describe one transfer of a page, and not the page itself.
pub(crate) const TRANSFER_HEADERS: [&str; 6] = [
    "connection",
    "content-encoding",
    "content-length",
    "keep-alive",
    "trailer",
    "transfer-encoding",
];

/// The most headers read. No site sends more, and each costs far more memory than its bytes in
/// JSON.
const MOST_HEADERS: usize = 1000;

/// What a driver gives its caller in place of an API's envelope.
#[derive(Clone)]
#[non_exhaustive]
pub struct Unwrapped {
    /// The target's status. It is 502 where the API's 2xx or 404 is only an error of its own.
    pub status: StatusCode,
    /// The target's headers, and those in which the API reports on the try.
    pub headers: HeaderMap,
    /// The target's bytes. None if they are the answer's own body, unchanged.
    pub body: Option<Bytes>,
    /// The target's URL after redirects, if the envelope has it.
    pub final_url: Option<String>,
    /// The envelope could not be read, so this is the envelope itself. It may have been paid for.
    pub is_unreadable: bool,
    /// The page's address, if the envelope has only a link to the page.
    pub(crate) link: Option<String>,
}

/// Why an envelope gives no page.
pub(super) enum Unreadable {
    Malformed,
    /// The page is at this address, and has not been downloaded.
    Link(String),
    LacksAnOutput,
}

/// An API's 2xx, and what is needed to open it.
pub(super) struct Wrapped<'a> {
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a [u8],
    pub(super) document: &'a Document<'a>,
    /// The downloaded page, if the envelope only links to it.
    pub(super) download: Option<&'a [u8]>,
    /// What the request asks for besides the page.
    pub(super) outputs: &'a [&'static Path],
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
            link: None,
        }
    }

    /// Blanks secrets in the headers and in an error's body, since some APIs repeat a key. A page
    /// is the user's data, and stays unchanged.
    pub fn redact(&mut self, secrets: &Secrets) {
        secrets.redact_headers(&mut self.headers);
        let is_a_page = self.status.is_success() && !self.is_unreadable;
        if let Some(body) = self.body.as_mut().filter(|_| !is_a_page)
            && let Cow::Owned(redacted) = secrets.redact(body)
        {
            *body = redacted.into();
        }
    }
}

impl Envelope {
    /// Whether the page can be handed on from an answer of which only the start is in memory.
    pub(crate) fn leaves_the_body(&self, headers: &HeaderMap) -> bool {
        self.status_in(headers).is_some_and(|status| status.is_success())
    }

    pub(super) fn open(
        &self,
        reporting: &Reporting,
        wrapped: &Wrapped<'_>,
    ) -> Result<Unwrapped, Unreadable> {
        let Wrapped { headers: outer, document, .. } = *wrapped;
        if self.status_header.is_some() {
            let status = self.status_in(outer).ok_or(Unreadable::Malformed)?;
            return Ok(Unwrapped {
                status,
                headers: without_transfer_headers(outer.clone()),
                body: (!status.is_success()).then(|| Bytes::copy_from_slice(wrapped.body)),
                final_url: None,
                is_unreadable: false,
                link: None,
            });
        }
        let field = |path: &Option<Path>| document.get(path.as_ref()?);
        let text = |path: &Option<Path>| field(path)?.text();
        let status = match field(&self.status) {
            Some(given) => final_status(given.word()),
            None => self.default_status.and_then(|status| status.try_into().ok()),
        };
        let status = status.ok_or(Unreadable::Malformed)?;
        let listed = field(&self.headers).map(headers_in);
        let mut headers = without_transfer_headers(listed.unwrap_or_default());
        set(&mut headers, CONTENT_TYPE.as_str(), text(&self.content_type).as_deref());
        // Replace any of the API's own headers that the site has set, so that it cannot fake a
        // cost.
        for name in reporting.headers() {
            headers.remove(name.as_str());
            set(&mut headers, name.as_str(), name.text_in(outer));
        }
        let body = Some(self.body(status, wrapped, &mut headers)?);
        let final_url = text(&self.final_url)
            .filter(|url| url.starts_with("http") && !url.contains(char::is_control))
            .map(Cow::into_owned);
        Ok(Unwrapped { status, headers, body, final_url, is_unreadable: false, link: None })
    }

    fn body(
        &self,
        status: StatusCode,
        wrapped: &Wrapped<'_>,
        headers: &mut HeaderMap,
    ) -> Result<Bytes, Unreadable> {
        let Wrapped { document, download, outputs, .. } = *wrapped;
        let has_a_page = matches!(status.as_u16(), 200..=203);
        let found = self.body.iter().find_map(|content| Some((content, content.find(document)?)));
        let page = found.map(|(content, value)| content.read(value, download, headers));
        match page.transpose() {
            // An error page is not worth downloading, since its status says enough.
            Err(Unreadable::Link(_)) if !status.is_success() => Ok(Bytes::new()),
            Err(why) => Err(why),
            Ok(page) if !has_a_page => Ok(page.unwrap_or_default()),
            Ok(page) if outputs.is_empty() => page.ok_or(Unreadable::Malformed),
            Ok(page) => outputs::pack(outputs, document, page.as_deref(), headers)
                .ok_or(Unreadable::LacksAnOutput),
        }
    }

    fn status_in(&self, headers: &HeaderMap) -> Option<StatusCode> {
        self.status_header.as_ref()?.text_in(headers).map_or(Some(StatusCode::OK), final_status)
    }
}

impl Content {
    fn find<'a>(&self, document: &'a Document<'_>) -> Option<Json<'a>> {
        let applies = self.when.as_ref().is_none_or(|fields| document.has(fields))
            && !self.unless.as_ref().is_some_and(|fields| document.has(fields));
        document.get(&self.field).filter(|_| applies)
    }

    fn read(
        &self,
        value: Json<'_>,
        download: Option<&[u8]>,
        headers: &mut HeaderMap,
    ) -> Result<Bytes, Unreadable> {
        set(headers, CONTENT_TYPE.as_str(), self.content_type.as_ref().map(|label| &*label.0));
        let text = value.text().ok_or(Unreadable::Malformed)?;
        match (self.link, download) {
            (Some(_), None) => Err(Unreadable::Link(text.into_owned())),
            (Some(linked), Some(page)) => {
                if let (Linked::Text, Ok(text)) = (linked, str::from_utf8(page)) {
                    label_as_utf8(text, headers);
                }
                Ok(Bytes::copy_from_slice(page))
            }
            (None, _) if self.base64 => {
                let page = STANDARD_PAD_INDIFFERENT.decode(&*text);
                page.map(Bytes::from).map_err(|_| Unreadable::Malformed)
            }
            (None, _) => {
                label_as_utf8(&text, headers);
                Ok(text.into_owned().into())
            }
        }
    }
}

/// An API's text is Unicode, whatever charset the site sent it in.
fn label_as_utf8(text: &str, headers: &mut HeaderMap) {
    let label = headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok()?.parse().ok());
    let label: Option<mime::Mime> = label;
    let is_true = |label: &mime::Mime| match label.get_param(mime::CHARSET) {
        Some(charset) => charset.as_str().eq_ignore_ascii_case("utf-8"),
        None => text.is_ascii(),
    };
    if !label.as_ref().is_some_and(is_true) {
        let essence = label.as_ref().map_or("text/html", mime::Mime::essence_str);
        set(headers, CONTENT_TYPE.as_str(), Some(&format!("{essence}; charset=utf-8")));
    }
}

fn final_status(text: &str) -> Option<StatusCode> {
    text.parse().ok().filter(|status: &StatusCode| !status.is_informational())
}

/// Reads headers from a list of `name` and `value`, or from an object of texts or lists of texts.
fn headers_in(listed: Json<'_>) -> HeaderMap {
    let mut pairs = Vec::new();
    let mut add = |name: &str, value: Json<'_>| {
        let Some(text) = value.text() else { return };
        // A browser gives a repeated header as lines.
        let lines = text.split('\n').take(MOST_HEADERS - pairs.len());
        pairs.extend(lines.map(|line| (name.to_owned(), line.to_owned())));
    };
    let mut add_all = |name: &str, values: Json<'_>| {
        if !values.for_each(|_, value| add(name, value)) {
            add(name, values);
        }
    };
    listed.for_each(|name, member| {
        if !listed.is_array() {
            add_all(name, member);
        } else if let Some(name) = member.get("name").and_then(Json::text) {
            member.get("value").into_iter().for_each(|values| add_all(&name, values));
        }
    });
    header_map(pairs)
}

fn without_transfer_headers(mut headers: HeaderMap) -> HeaderMap {
    TRANSFER_HEADERS.into_iter().for_each(|name| drop(headers.remove(name)));
    headers
}

fn set(headers: &mut HeaderMap, name: &str, value: Option<&str>) {
    let value = value.and_then(|value| HeaderValue::try_from(value).ok());
    if let (Ok(name), Some(value)) = (HeaderName::try_from(name), value) {
        // This fails only if the map is full, and losing a header is better than losing the page.
        let _ = headers.try_insert(name, value);
    }
}
