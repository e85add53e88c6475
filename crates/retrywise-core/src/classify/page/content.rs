//! What kind of thing a body is, and its text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use http::HeaderValue;
use mime::Mime;

use super::html;

/// A `<meta>` charset belongs in the first 1,024 bytes, but browsers take a later one too.
const META_WITHIN: usize = 16 << 10;
/// No text has a zero in this many bytes, and nearly all else does.
const SNIFFED: usize = 1024;

/// A body with its label. The bytes count for more: some APIs call everything `text/plain`.
pub(super) struct Content<'a> {
    label: &'a str,
    pub(super) bytes: &'a [u8],
}

impl<'a> Content<'a> {
    pub(super) fn new(content_type: Option<&'a HeaderValue>, bytes: &'a [u8]) -> Self {
        Self { label: content_type.and_then(|it| it.to_str().ok()).unwrap_or_default(), bytes }
    }

    /// Whether it is anything but an image, a PDF or the like.
    pub(super) fn is_text(&self) -> bool {
        let start = &self.bytes[..self.bytes.len().min(SNIFFED)];
        let is_utf16 = || Encoding::for_bom(start).is_some() || self.is_labelled(&["utf-16"]);
        !(self.is_labelled(&["image/", "audio/", "video/", "font/"])
            || start.starts_with(b"%PDF-")
            || memchr::memchr(0, start).is_some() && !is_utf16())
    }

    /// Whether it is a page for a reader: HTML, or the Markdown or plain text made from that.
    pub(super) fn is_document(&self) -> bool {
        let start = self.bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(self.bytes);
        let is_code = match start.trim_ascii_start() {
            [b'<', ..] => false,
            [b'{', ..] => true,
            [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b'"' | b']', ..]) => {
                true
            }
            _ => self.is_labelled(&["json", "javascript", "css", "csv"]),
        };
        !is_code && self.is_text()
    }

    /// By its byte order mark, else its label, else its `<meta>`, else as UTF-8.
    pub(super) fn text(&self) -> Cow<'a, str> {
        let in_meta = || html::declared_charset(&self.bytes[..self.bytes.len().min(META_WITHIN)]);
        charset(self.label).or_else(in_meta).unwrap_or(UTF_8).decode(self.bytes).0
    }

    fn is_labelled(&self, words: &[&str]) -> bool {
        let label = self.label.to_ascii_lowercase();
        words.iter().any(|word| label.contains(word))
    }
}

/// The charset that a `Content-Type` names.
pub(super) fn charset(content_type: &str) -> Option<&'static Encoding> {
    let media_type: Mime = content_type.parse().ok()?;
    Encoding::for_label_no_replacement(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}
