//! One `<url>`, `<sitemap>`, `<item>` or `<entry>`, as far as it has been read.

use quick_xml::escape::{resolve_xml_entity, unescape};
use quick_xml::events::{BytesRef, BytesStart};
use url::Url;

use super::links::{self, Listed};
use crate::{BadLine, Line, Problem, address};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Link,
    /// Stands in for a missing link, if it is one: a feed's `guid`, or text outside any field.
    Spare,
    LastMod,
    ChangeFreq,
    Priority,
}

const COLUMNS: [(Field, &str); 3] =
    [(Field::LastMod, "lastmod"), (Field::ChangeFreq, "changefreq"), (Field::Priority, "priority")];

impl Field {
    /// An extension's name keeps its prefix, so `image:loc` is never taken for the page.
    pub(super) fn named(name: &str, is_a_feed: bool) -> Option<Self> {
        Some(match (name, is_a_feed) {
            ("loc", false) | ("link" | "g:link", true) => Self::Link,
            ("guid" | "id", true) => Self::Spare,
            ("lastmod", false) | ("updated" | "modified" | "pubdate" | "dc:date", true) => {
                Self::LastMod
            }
            ("changefreq", false) => Self::ChangeFreq,
            ("priority", false) => Self::Priority,
            _ => return None,
        })
    }
}

pub(super) struct Element {
    line: u64,
    pub(super) listed: Listed,
    texts: [String; 5],
    has_unknown_entity: bool,
}

impl Element {
    pub(super) fn new(line: u64, listed: Listed) -> Self {
        Self { line, listed, texts: Default::default(), has_unknown_entity: false }
    }

    pub(super) fn has(&self, field: Field) -> bool {
        !address::trim(&self.texts[field as usize]).is_empty()
    }

    pub(super) fn push(&mut self, field: Field, text: &str) {
        self.texts[field as usize].push_str(text);
    }

    pub(super) fn push_entity(&mut self, field: Field, name: &BytesRef<'_>) {
        match (name.resolve_char_ref(), resolve_xml_entity(name)) {
            (Ok(Some(character)), _) => self.push(field, character.encode_utf8(&mut [0; 4])),
            (_, Some(text)) => self.push(field, text),
            _ => {
                // In `?a=1&b=2;c` the ampersand is only unescaped.
                self.has_unknown_entity |= field == Field::Link && !name.contains('=');
                self.push(field, &format!("&{};", &**name));
            }
        }
    }

    /// Takes the target of Atom's `<link>`, unless that is an enclosure or the like.
    pub(super) fn push_href(&mut self, link: &BytesStart<'_>) {
        let attribute = |name| Some(link.try_get_attribute(name).ok()??.value);
        if attribute("rel").is_none_or(|rel| rel == "alternate")
            && let Some(href) = attribute("href")
        {
            self.push(Field::Link, unescape(&href).as_deref().unwrap_or(&href));
        }
    }

    pub(super) fn into_line(self, limit: usize, base: Option<&Url>) -> Line {
        let text = |field: Field| self.texts[field as usize].as_str();
        let takes_the_spare = !self.has(Field::Link) && links::is_link(text(Field::Spare));
        let link = text(if takes_the_spare { Field::Spare } else { Field::Link });
        let columns = COLUMNS.into_iter().filter(|&(field, _)| self.has(field));
        let columns: Vec<(String, String)> =
            columns.map(|(field, name)| (name.into(), text(field).trim().into())).collect();
        let is_too_long = link.len() > limit || columns.iter().any(|(_, cell)| cell.len() > limit);
        if is_too_long || self.has_unknown_entity {
            let problem = if is_too_long { Problem::TooLong { limit } } else { Problem::Entity };
            return Line::bare(self.line, Err(BadLine::new(link, problem)));
        }
        Line { columns, ..Line::bare(self.line, links::entry(link, self.listed, base)) }
    }
}
