//! Picks out the few elements in which a page describes itself, so that only those are parsed.

use memchr::{memchr, memmem};

use super::Tree;
use super::parse::measure_tag;

/// Elements whose content is text to the parser, whatever tags it seems to have.
const RAW_TEXT: [&str; 8] =
    ["script", "style", "title", "textarea", "noscript", "iframe", "noframes", "xmp"];
/// A bound on a heading's length, since its end tag may be missing.
const LONGEST_HEADING: usize = 4 << 10;
const MOST_HEADINGS: usize = 8;

impl Tree {
    /// The tree of a page's JSON-LD, `<meta>` tags, canonical link, title and `<h1>`s alone.
    pub(crate) fn parse_metadata(html: &str) -> Self {
        let (bytes, mut kept, mut at, mut headings) = (html.as_bytes(), Vec::new(), 0, 0);
        while let Some(start) = memchr(b'<', &bytes[at..]).map(|gap| at + gap) {
            let rest = &bytes[start..];
            if rest.starts_with(b"<!--") {
                let end = memmem::find(&rest[2..], b"-->");
                at = end.map_or(bytes.len(), |end| start + 2 + end);
                continue;
            }
            let tag = &rest[..rest.len().min(measure_tag(rest).1 + 1)];
            let name = tag[1..].split(|byte| !byte.is_ascii_alphanumeric()).next();
            let is = |wanted: &str| {
                name.is_some_and(|name| name.eq_ignore_ascii_case(wanted.as_bytes()))
            };
            let has = |word: &str| {
                tag.windows(word.len()).any(|found| found.eq_ignore_ascii_case(word.as_bytes()))
            };
            let raw_text = RAW_TEXT.into_iter().find(|name| is(name));
            // In SVG, an element may close itself.
            let raw_text = raw_text.filter(|&name| name == "script" || !tag.ends_with(b"/>"));
            let length = raw_text.map_or(tag.len(), |name| end_of(name, rest, tag.len()));
            if is("meta") || is("link") && has("canonical") || is("script") && has("ld+json") {
                kept.extend(&rest[..length]);
            } else if (is("title") && raw_text.is_some() || is("h1")) && headings < MOST_HEADINGS {
                let near = &rest[..rest.len().min(LONGEST_HEADING)];
                let end = end_of(if is("h1") { "h1" } else { "title" }, near, 0);
                // Drop an unclosed heading, which would swallow the elements that follow it.
                kept.extend(if end < LONGEST_HEADING { &near[..end] } else { &[] });
                headings += 1;
            }
            at = start + length;
        }
        Self::parse(&String::from_utf8_lossy(&kept))
    }

    /// The content of each `<meta>` tag that has this property or name.
    pub(crate) fn meta(&self, wanted: &str) -> impl Iterator<Item = String> {
        self.nodes().filter_map(move |node| {
            let tag = node.element_ref().filter(|element| &*element.name.local == "meta")?;
            let is_wanted = tag.attrs.iter().any(|attr| {
                matches!(&*attr.name.local, "property" | "name")
                    && attr.value.eq_ignore_ascii_case(wanted)
            });
            tag.attr("content").filter(|_| is_wanted).map(String::from)
        })
    }
}

/// The length of the element at the start of `html`, through the first end tag after `from`.
fn end_of(name: &str, html: &[u8], from: usize) -> usize {
    let mut end_tags = memmem::find_iter(&html[from..], b"</").map(|gap| from + gap);
    let is_its_own = |&at: &usize| {
        html.get(at + 2..at + 2 + name.len())
            .is_some_and(|found| found.eq_ignore_ascii_case(name.as_bytes()))
    };
    let end = end_tags.find(is_its_own).and_then(|at| Some(at + memchr(b'>', &html[at..])? + 1));
    end.unwrap_or(html.len())
}
