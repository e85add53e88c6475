//! Recognises challenge and block pages by the built-in signatures, which are data.

use std::cell::LazyCell;
use std::sync::LazyLock;

use http::HeaderMap;
use serde::Deserialize;

use super::content::Content;
use super::markers::Markers;
use super::tree::Shown;

/// A larger body is never a block page. The largest block page seen has 447 kB.
pub(super) const LARGEST_BLOCK_PAGE: usize = 1 << 20;
/// The most characters of text on a block page. Block pages seldom exceed 1,300, and 96% of
/// ordinary pages exceed this.
pub(super) const LITTLE_TEXT: usize = 2000;
/// A lower limit for signatures made only of words, since any page can quote words.
const LITTLE_TEXT_FOR_WORDS: usize = 1000;
const LARGEST_FOR_WORDS: usize = 64 << 10;
const BY_HEADER: &str = "_header";

pub(super) static SIGNATURES: LazyLock<Signatures> = LazyLock::new(|| {
    Signatures::new(toml::from_str(include_str!("signatures.toml")).expect("the tests read it"))
});

pub(super) struct Signatures {
    pub(super) version: u32,
    /// The rules for headers, each with its code.
    heads: Vec<(String, HeadRule)>,
    pages: Vec<(String, BodyRule)>,
    /// The marker of each rule in `pages`, in the same order.
    markers: Markers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    version: u32,
    service: Vec<Service>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Service {
    name: String,
    #[serde(default)]
    heads: Vec<HeadRule>,
    #[serde(default)]
    pages: Vec<BodyRule>,
}

/// A rule about an answer's headers. `signatures.toml` explains its fields, and those of
/// [`BodyRule`].
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HeadRule {
    header: Option<String>,
    values: Vec<String>,
    statuses: Vec<u16>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct BodyRule {
    markup: Vec<String>,
    text: Vec<String>,
    title: Option<String>,
    unless: Vec<String>,
    statuses: Vec<u16>,
    max_text: Option<usize>,
    max_bytes: Option<usize>,
}

impl Signatures {
    fn new(File { version, service }: File) -> Self {
        let (mut heads, mut pages) = (Vec::new(), Vec::<(_, BodyRule)>::new());
        for Service { name, heads: its_heads, pages: its_pages } in service {
            heads.extend(its_heads.into_iter().map(|head| (format!("{name}{BY_HEADER}"), head)));
            pages.extend(its_pages.into_iter().map(|page| (name.clone(), page)));
        }
        let markers =
            Markers::new(pages.iter().map(|(_, page)| page.marker().to_owned()).collect());
        Self { version, heads, pages, markers }
    }

    /// The code of the first signature that this answer matches.
    pub(super) fn recognise(
        &self,
        status: u16,
        headers: &HeaderMap,
        content: &Content<'_>,
    ) -> Option<&str> {
        let by_head = || self.heads.iter().find(|(_, head)| head.matches(status, headers));
        self.by_body(status, content)
            .or_else(|| by_head().map(|(code, _)| code))
            .map(String::as_str)
    }

    pub(super) fn has_a_marker(&self, content: &Content<'_>) -> bool {
        content.bytes.len() <= LARGEST_BLOCK_PAGE
            && !self.markers.found_in(content.bytes).is_empty()
    }

    pub(super) fn has_code(&self, code: &str) -> bool {
        self.heads.iter().any(|(name, _)| name == code)
            || self.pages.iter().any(|(name, _)| name == code)
    }

    /// The code of the first body rule that matches. Only a page that has a rule's marker is
    /// parsed.
    fn by_body(&self, status: u16, content: &Content<'_>) -> Option<&String> {
        let size = content.bytes.len();
        if size > LARGEST_BLOCK_PAGE || content.has_no_marker || !content.is_document() {
            return None;
        }
        let source = LazyCell::new(|| content.source().to_ascii_lowercase());
        let marked = self.markers.found_in(content.bytes).into_iter().map(|at| &self.pages[at]);
        marked
            .filter(|(_, page)| page.may_be(status, size) && page.is_in_source(&source))
            .find(|(_, page)| content.tree().is_whole && page.looks_like(content.shown()))
            .map(|(code, _)| code)
    }
}

pub(super) fn is_by_header(code: &str) -> bool {
    code.ends_with(BY_HEADER)
}

impl HeadRule {
    fn matches(&self, status: u16, headers: &HeaderMap) -> bool {
        let has = |wanted: &String| {
            headers.iter().any(|(name, value)| {
                // An API passes the site's headers on with a prefix, such as `Zr-`.
                let prefix = name.as_str().strip_suffix(wanted.as_str());
                let is = |wanted: &String| value.as_bytes().eq_ignore_ascii_case(wanted.as_bytes());
                prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('-'))
                    && (self.values.is_empty() || self.values.iter().any(is))
            })
        };
        allows(&self.statuses, status) && self.header.as_ref().is_none_or(has)
    }
}

impl BodyRule {
    /// The text that every page is searched for, before the rest of the rule is tested.
    fn marker(&self) -> &str {
        self.markup
            .first()
            .or(self.text.first())
            .or(self.title.as_ref())
            .map_or("", |marker| marker)
    }

    fn may_be(&self, status: u16, size: usize) -> bool {
        let usual = if self.markup.is_empty() { LARGEST_FOR_WORDS } else { LARGEST_BLOCK_PAGE };
        allows(&self.statuses, status) && size <= self.max_bytes.unwrap_or(usual)
    }

    fn is_in_source(&self, source: &str) -> bool {
        let has =
            |marker: &String| memchr::memmem::find(source.as_bytes(), marker.as_bytes()).is_some();
        self.markup.iter().all(has) && !self.unless.iter().any(has)
    }

    fn looks_like(&self, Shown { title, text }: &Shown) -> bool {
        let usual = if self.markup.is_empty() { LITTLE_TEXT_FOR_WORDS } else { LITTLE_TEXT };
        let is_shown = |phrase: &String| text.contains(phrase) || title.contains(phrase);
        // A site may put its own name before or after the title.
        let parts = || title.split(" | ").flat_map(|part| part.split(" - "));
        text.chars().count() <= self.max_text.unwrap_or(usual)
            && !self.markup.first().is_some_and(is_shown)
            && self.text.iter().all(is_shown)
            && self
                .title
                .as_ref()
                .is_none_or(|wanted| title == wanted || parts().any(|part| part == wanted))
    }
}

fn allows(statuses: &[u16], status: u16) -> bool {
    statuses.is_empty() || statuses.contains(&status)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::classify::page::markers::SHORTEST;

    #[test]
    fn every_signature_can_match_and_none_matches_everything() {
        let file: File = toml::from_str(include_str!("signatures.toml")).unwrap();
        for Service { name, heads, pages } in file.service {
            assert!(
                heads.iter().all(|head| head.header.is_some() || !head.statuses.is_empty()),
                "{name}"
            );
            for page in pages {
                let BodyRule { markup, text, title, unless, max_text, .. } = &page;
                assert!(page.marker().len() >= SHORTEST, "{name}: {}", page.marker());
                assert!(max_text.is_none_or(|most| most <= LITTLE_TEXT), "{name}");
                for each in markup.iter().chain(text).chain(title).chain(unless) {
                    assert_eq!(*each, each.to_ascii_lowercase());
                }
            }
        }
    }
}
