//! A body under check: what kind of thing it is, its text and its tree. Each is worked out at most
//! once, and only if a check asks for it.

use std::borrow::Cow;
use std::cell::OnceCell;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use mime::Mime;

use super::tree::{Shown, Tree};
use crate::profile::json::Text;

/// A `<meta>` charset belongs in the first 1,024 bytes, but browsers take a later one too.
const META_WITHIN: usize = 16 << 10;
/// The charset detector is slow, so it reads only this much past the first non-ASCII byte.
const DETECTED_WITHIN: usize = 64 << 10;
/// How many bytes are searched for a zero. Text has none, and nearly every binary file has one.
const SNIFFED: usize = 1024;

/// A body and its `Content-Type`. The bytes count for more than the type, since some APIs call
/// everything `text/plain`.
#[derive(Default)]
pub(super) struct Content<'a> {
    label: &'a str,
    pub(super) bytes: &'a [u8],
    /// An earlier search found no block page's marker in these bytes.
    pub(super) has_no_marker: bool,
    source: OnceCell<Cow<'a, str>>,
    unescaped: OnceCell<Option<String>>,
    tree: OnceCell<Tree>,
    metadata: OnceCell<Tree>,
    shown: OnceCell<Shown>,
    texts: OnceCell<[String; 2]>,
}

impl<'a> Content<'a> {
    pub(super) fn new(headers: &'a HeaderMap, bytes: &'a [u8]) -> Self {
        let label = headers.get(CONTENT_TYPE).and_then(|label| label.to_str().ok());
        Self { label: label.unwrap_or_default(), bytes, ..Self::default() }
    }

    /// Whether the body is text, as opposed to an image, a PDF or the like.
    pub(super) fn is_text(&self) -> bool {
        let start = &self.bytes[..self.bytes.len().min(SNIFFED)];
        let is_utf16 = || Encoding::for_bom(start).is_some() || self.is_labelled(&["utf-16"]);
        !(self.is_labelled(&["image/", "audio/", "video/", "font/"])
            || start.starts_with(b"%PDF-")
            || memchr::memchr(0, start).is_some() && !is_utf16())
    }

    /// Whether the body is a page for a reader: HTML, or Markdown or plain text made from HTML.
    pub(super) fn is_document(&self) -> bool {
        let is_code = !self.start().starts_with(b"<")
            && (self.is_json() || self.is_labelled(&["javascript", "css", "csv"]));
        !is_code && self.is_text()
    }

    /// Whether the body is HTML, and not XML, Markdown or plain text.
    pub(super) fn is_html(&self) -> bool {
        const STARTS: [&str; 6] = ["<!doctype html", "<html", "<head", "<body", "<script", "<meta"];
        let starts_with = |prefix: &&str| {
            let start = self.start().get(..prefix.len());
            start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
        };
        STARTS.iter().any(starts_with)
            || self.is_labelled(&["html"]) && starts_with(&"<") && !starts_with(&"<?xml")
    }

    /// Whether the body is nothing but white space.
    pub(super) fn is_blank(&self) -> bool {
        self.start().is_empty()
    }

    pub(super) fn is_labelled(&self, words: &[&str]) -> bool {
        let label = self.label.to_ascii_lowercase();
        words.iter().any(|word| label.contains(word))
    }

    pub(super) fn source(&self) -> &str {
        self.source.get_or_init(|| self.encoding().decode(self.bytes).0)
    }

    /// The source text. If the body is JSON, its string escapes are decoded.
    pub(super) fn readable(&self) -> &str {
        let unescaped = || self.is_json().then(|| unescape(self.source()));
        self.unescaped.get_or_init(unescaped).as_deref().unwrap_or(self.source())
    }

    pub(super) fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| Tree::parse(self.readable()))
    }

    /// A tree of only the page's metadata elements, which costs far less than the whole tree.
    pub(super) fn metadata(&self) -> &Tree {
        self.metadata.get_or_init(|| Tree::parse_metadata(self.source()))
    }

    pub(super) fn shown(&self) -> &Shown {
        self.shown.get_or_init(|| self.tree().shown())
    }

    /// The page's text with a space between blocks, and without, since CSS may put two blocks on
    /// one line.
    pub(super) fn texts(&self) -> &[String; 2] {
        self.texts.get_or_init(|| [" ", ""].map(|gap| self.tree().text(gap)))
    }

    fn start(&self) -> &'a [u8] {
        self.bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(self.bytes).trim_ascii_start()
    }

    fn is_json(&self) -> bool {
        match self.start() {
            [b'<', ..] => false,
            [b'{', ..] => true,
            [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b'"' | b']', ..]) => {
                true
            }
            _ => self.is_labelled(&["json"]),
        }
    }

    /// Picks the encoding as a browser does, except that valid UTF-8 is always read as UTF-8: an
    /// API's browser converts a page and leaves its old `<meta>` in. A byte order mark overrides
    /// the result when the body is decoded.
    fn encoding(&self) -> &'static Encoding {
        // UTF-16 and ISO-2022-JP can be valid UTF-8 too, but have zeros or escapes.
        if memchr::memchr2(0, 0x1b, self.bytes).is_none() && str::from_utf8(self.bytes).is_ok() {
            return UTF_8;
        }
        let labelled = self.label.parse::<Mime>().ok().and_then(|label| {
            Encoding::for_label_no_replacement(label.get_param(mime::CHARSET)?.as_str().as_bytes())
        });
        let in_meta = || {
            let start = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(META_WITHIN)]);
            // A page that could be read this far is not in UTF-16, whatever it says.
            Tree::parse(&start).charset.map(Encoding::output_encoding)
        };
        labelled.or_else(in_meta).unwrap_or_else(|| {
            let end =
                self.bytes.len().min(Encoding::ascii_valid_up_to(self.bytes) + DETECTED_WITHIN);
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
            detector.feed(&self.bytes[..end], end == self.bytes.len());
            detector.guess(None, Utf8Detection::Allow)
        })
    }
}

/// JSON with each string's escapes replaced by what they stand for.
fn unescape(mut json: &str) -> String {
    let mut plain = String::with_capacity(json.len());
    while let Some(quote) = json.find('"') {
        let mut strings =
            serde_json::Deserializer::from_str(&json[quote..]).into_iter::<Text<'_>>();
        let Some(Ok(Text(string))) = strings.next() else { break };
        plain.extend([&json[..=quote], &string, "\""]);
        json = &json[quote + strings.byte_offset()..];
    }
    plain + json
}
