//! The answer to a request that asks an API for more than the page, such as a product's data: one
//! JSON object, with each output under the API's name for it, and the page if one came.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use serde_json::Value;

use super::document::Document;
use crate::profile::Terms;
use crate::profile::json::Json;
use crate::profile::values::Path;

/// The content type that tells this object from a site's own JSON, wherever it has been stored.
const LABEL: &str = "application/json; retrywise=outputs";

/// Builds the object, and sets its content type in `headers`. None if the API has left an output
/// out.
pub(super) fn pack(
    outputs: &[&Path],
    document: &Document<'_>,
    page: Option<&[u8]>,
    headers: &mut HeaderMap,
) -> Option<Bytes> {
    let mut members = Vec::new();
    for path in outputs {
        members.push(format!("\"{}\":{}", path.name(), document.get(path)?.0));
    }
    let label = headers.try_insert(CONTENT_TYPE, HeaderValue::from_static(LABEL));
    if let Some(page) = page {
        let label = label.ok().flatten();
        let label = label.as_ref().and_then(|label| label.to_str().ok());
        members.push(format!("\"page_content_type\":{}", Value::from(label)));
        members.push(match str::from_utf8(page) {
            Ok(text) => format!("\"page\":{}", Value::from(text)),
            Err(_) => format!("\"page_base64\":\"{}\"", BASE64_STANDARD.encode(page)),
        });
    }
    Some(format!("{{{}}}", members.join(",")).into())
}

/// The page inside a packed object, for the page checks. None if the answer is not such an object.
pub(super) fn page_within(headers: &HeaderMap, body: &[u8]) -> Option<(HeaderMap, Vec<u8>)> {
    if !is_labelled(headers) {
        return None;
    }
    let (mut label, mut page) = (None, None);
    Json(str::from_utf8(body).ok()?).for_each(|name, value| match name {
        "page_content_type" => label = value.text().and_then(|text| text.parse().ok()),
        "page" => page = value.text().map(|text| text.into_owned().into_bytes()),
        "page_base64" => page = BASE64_STANDARD.decode(value.word()).ok(),
        _ => {}
    });
    let mut headers = headers.clone();
    *headers.get_mut(CONTENT_TYPE)? = label.unwrap_or(HeaderValue::from_static("text/html"));
    Some((headers, page?))
}

impl Terms {
    /// Whether the request asks for outputs, and a stored answer is the page alone.
    pub(crate) fn lacks_its_outputs(&self, stored: &HeaderMap) -> bool {
        !self.outputs.is_empty() && !is_labelled(stored)
    }
}

fn is_labelled(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|label| label == LABEL)
}
