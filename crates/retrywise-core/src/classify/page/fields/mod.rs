//! Reads a good page's fields.

mod html;
mod json;
mod price;
mod product;
mod subject;

use std::cell::LazyCell;
use std::collections::HashSet;

use url::Url;
use xxhash_rust::xxh3::xxh3_64;

pub(super) use self::html::base_url;
pub(super) use self::product::Listing;
use super::content::Content;
use super::items::Items;
use super::tree::unescape;
use crate::classify::outputs;
use crate::policy::{FieldSet, Rules, Source};
use crate::types::secrets::blank_url;
use crate::types::{FieldValue, Fields, Outcome, Request, Seen};

/// Raise this when the same page and source give another value, so that jobs read their pages
/// again.
const RULES_VERSION: u32 = 1;
/// The most bytes of one text, or of a list's items together.
const MOST_BYTES: usize = 1 << 20;
const MOST_ITEMS: usize = 10_000;

/// The fields to read from one request's page.
#[derive(Clone, Debug)]
pub(crate) struct FieldReader {
    pub(crate) set: FieldSet,
    /// The request's URL, without its secrets.
    url: String,
}

impl FieldReader {
    /// None if there is nothing to read.
    pub(crate) fn new(set: &FieldSet, request: &Request) -> Option<Self> {
        (!set.is_empty() && request.expects_a_page())
            .then(|| Self { set: set.clone(), url: blank_url(request.url()) })
    }

    /// Reads the fields. `page` is the answer's own body, or the page among its outputs.
    pub(super) fn read(&self, answer: Outcome<'_>, page: &Content<'_>) -> Option<Fields> {
        let Seen::Answer { status: 200..=203, headers, body } = answer.seen else { return None };
        if answer.is_unread {
            return None;
        }
        let url = LazyCell::new(|| self.page_url(answer.final_url));
        let base = LazyCell::new(|| base_url(page.tree(), url.as_ref()));
        let json = LazyCell::new(|| json::parse(&Content::new(headers, body)));
        let json_ld = LazyCell::new(|| Items::of_json_ld(page.metadata()));
        let is_document = page.is_document();
        let listing = LazyCell::new(|| match self.set.schema.filter(|_| is_document) {
            Some(schema) => Listing::read(schema, page, page.metadata(), &json_ld, url.as_ref()),
            None => Listing::default(),
        });
        let value = |name| {
            let Some(field) = self.set.own(name) else {
                return first(listing.get(name).map(str::to_owned));
            };
            match &field.source {
                Source::Json(path) => match json.as_ref() {
                    Some(json) => json::read(path, json, field.is_a_list),
                    None => FieldValue::Null,
                },
                _ if !is_document => FieldValue::Null,
                Source::Text(selector) => {
                    first_or_all(html::texts(page.tree(), selector), field.is_a_list)
                }
                Source::Attribute(selector, name) => {
                    let values = html::attributes(page.tree(), selector, name, base.as_ref());
                    first_or_all(values, field.is_a_list)
                }
                Source::Markdown(selector) => {
                    first(html::markdown(page.tree(), selector, base.as_ref()))
                }
                Source::JsonLd { type_name, path } => {
                    let texts = subject::texts_at(&json_ld, type_name, path, page, url.as_ref());
                    let is_a_list = field.is_a_list || texts.len() > 1;
                    first_or_all(texts.into_iter().map(plain), is_a_list)
                }
            }
        };
        Some(self.set.names().map(|name| (name, value(name))).collect())
    }

    /// The page's URL without secrets, since a relative link inherits parts of it.
    fn page_url(&self, final_url: Option<&str>) -> Option<Url> {
        let redirected = final_url.and_then(|url| Url::parse(&blank_url(url)).ok());
        let mut url = redirected.or_else(|| Url::parse(&self.url).ok())?;
        url.set_username("").and(url.set_password(None)).ok()?;
        Some(url)
    }
}

/// Unescapes JSON-LD text, which often keeps its HTML's escapes. In a URL only `&amp;` is an
/// escape, so that `&copy=1` survives.
fn plain(text: &str) -> String {
    if Url::parse(text).is_ok_and(|url| url.has_host()) {
        text.replace("&amp;", "&")
    } else {
        unescape(text).into()
    }
}

fn first_or_all(texts: impl Iterator<Item = String>, is_a_list: bool) -> FieldValue {
    if is_a_list { all(texts) } else { first(texts) }
}

/// The first text, cut to the limit.
fn first(texts: impl IntoIterator<Item = String>) -> FieldValue {
    texts
        .into_iter()
        .next()
        .map_or(FieldValue::Null, |text| FieldValue::Text(cut(text, MOST_BYTES)))
}

/// As many whole texts as the limits allow.
fn all(texts: impl Iterator<Item = String>) -> FieldValue {
    let mut bytes = 0;
    let texts = texts.take(MOST_ITEMS).map(|text| cut(text, MOST_BYTES));
    let within_the_limit = texts.take_while(|text| {
        bytes += text.len();
        bytes <= MOST_BYTES
    });
    FieldValue::List(within_the_limit.collect())
}

/// Cuts a text to this many bytes, between words if possible, since half a key could not be
/// blanked.
pub(super) fn cut(text: String, most_bytes: usize) -> String {
    if text.len() <= most_bytes {
        return text;
    }
    let end = (0..=most_bytes).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    let last_space = text[..end].rfind(char::is_whitespace).filter(|&space| space > end / 2);
    text[..last_space.unwrap_or(end)].to_owned()
}

/// For a store of pages, which reads them again when the fields change.
impl Rules {
    /// The names of all hosts' fields, in order: the overall ones, and then each host's own.
    pub fn field_names(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let names = self.field_sets().flat_map(|(_, set)| set.names());
        names.filter(|name| seen.insert(*name)).collect()
    }

    /// A digest of all hosts' sources, the schema's data and the rules for reading. None without
    /// fields.
    pub fn fields_digest(&self) -> Option<u64> {
        let sets = self.field_sets().map(|(host, set)| format!("\n{host} {}", set.describe()));
        let text = format!("{RULES_VERSION}{}", sets.collect::<String>());
        self.field_sets().any(|(_, set)| !set.is_empty()).then(|| xxh3_64(text.as_bytes()))
    }

    /// The fields of a stored good page, as its fetch would read them today. A page may repeat the
    /// API key, which [`Secrets::redact_fields`](crate::types::secrets::Secrets::redact_fields) blanks.
    pub fn read_fields(&self, request: &Request, stored: Outcome<'_>) -> Option<Fields> {
        let reader = FieldReader::new(&self.tuning(self.scope_of(request.host())).fields, request)?;
        let Seen::Answer { headers, body, .. } = stored.seen else { return None };
        let within = outputs::page_within(headers, body);
        let (headers, body) =
            within.as_ref().map_or((headers, body), |(headers, page)| (headers, page));
        reader.read(stored, &Content::new(headers, body))
    }

    /// The overall fields, and then, by host name, each host's fields if they differ from what it
    /// inherits.
    fn field_sets(&self) -> impl Iterator<Item = (&str, &FieldSet)> {
        let hosts = self.hosts().map(|(host, tuning)| (host, &tuning.fields));
        let mut own: Vec<_> =
            hosts.filter(|(host, set)| **set != self.inherited(host).fields).collect();
        own.sort_unstable_by_key(|&(host, _)| host);
        [("", &self.overall().fields)].into_iter().chain(own)
    }
}
