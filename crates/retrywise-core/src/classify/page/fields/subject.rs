//! Which of a page's items the page is about. Shops mark up related products beside the main one.

use std::collections::HashSet;

use url::{Position, Url};

use super::cut;
use crate::classify::page::content::Content;
use crate::classify::page::items::{Item, Items, Value};
use crate::classify::page::tree::{TextReader, Tree, unescape};
use crate::policy::PRODUCT;

/// The most headings read. A page has one or two of its own, and any more belong to other things.
const MOST_HEADINGS: usize = 8;
const LONGEST_HEADING: usize = 1000;
const LONGEST_URL: usize = 4 << 10;
const MOST_PARAMETERS: usize = 16;

/// What a page says of itself.
pub(super) struct Subject {
    /// The page's own URL, and then its canonical URL.
    urls: Vec<Url>,
    /// The words of the page's title and its main headings.
    words: HashSet<String>,
}

impl Subject {
    pub(super) fn of(page: &Tree, url: Option<&Url>) -> Self {
        let is_heading =
            |node: &dom_query::NodeRef<'_>| node.has_name("title") || node.has_name("h1");
        let texts = TextReader::new(page);
        let headings = page.nodes().filter(is_heading).filter_map(|node| texts.text(node));
        let headings = page.meta("og:title").take(1).chain(headings).take(MOST_HEADINGS);
        let words = headings.flat_map(|heading| words(&cut(heading, LONGEST_HEADING))).collect();
        let is_canonical = |node: &dom_query::NodeRef<'_>| {
            node.has_name("link") && node.attr("rel").is_some_and(|rel| &*rel == "canonical")
        };
        let canonical = page.nodes().find(is_canonical).and_then(|link| link.attr("href"));
        let canonical = canonical.and_then(|href| join(url, &href));
        Self { urls: url.cloned().into_iter().chain(canonical).collect(), words }
    }

    /// Adds a name that another syntax gives to the page's product.
    pub(super) fn add_name(&mut self, name: &str) {
        self.words.extend(words(name));
    }

    /// The candidates that describe the page's subject, as its variants or as parts of its
    /// description. With `may_assume`, a lone candidate is accepted without any sign that it is the
    /// subject.
    pub(super) fn choose<'a>(
        &self,
        mut candidates: Vec<Item<'a>>,
        is_preferred: impl Fn(Item<'a>) -> bool,
        may_assume: bool,
    ) -> Vec<Item<'a>> {
        let is_beside = |item: Item<'_>| item.lies_under(&PRODUCT.beside);
        let is_at_its_url = |item: Item<'_>| self.closeness(item) > 0;
        candidates.retain(|&item| !is_beside(item) || is_at_its_url(item));
        let is_named = |item: Item<'_>| self.words_in_common(item) > 0;
        if candidates.iter().any(|&item| is_at_its_url(item) || is_named(item)) {
            candidates.retain(|&item| is_at_its_url(item) || is_named(item));
            keep_best(&mut candidates, |&item| is_preferred(item));
            // Variants share a URL, and their names may differ.
            if keep_best(&mut candidates, |&item| self.closeness(item)) == Some(0) {
                keep_best(&mut candidates, |&item| self.words_in_common(item));
            }
            return candidates;
        }
        candidates.retain(|&item| !self.is_elsewhere(item));
        let names: HashSet<_> = candidates.iter().filter_map(|item| item.text("name")).collect();
        let is_one_thing = candidates.len() == 1 || names.len() == 1;
        keep_best(&mut candidates, |&item| (item.text("name").is_some(), is_preferred(item)));
        if is_one_thing && (may_assume || names.is_empty()) { candidates } else { Vec::new() }
    }

    /// Whether the item's own URL is another path on this site.
    fn is_elsewhere(&self, item: Item<'_>) -> bool {
        let Some(own) = self.urls.first() else { return false };
        let url = item.text("url").and_then(|link| join(Some(own), link));
        url.is_some_and(|url| url.host() == own.host() && !path(own).ends_with(path(&url)))
    }

    /// 0 if the item does not name the page. Otherwise 1, and one more for each of the query's
    /// parameters that it names, as a variant does.
    pub(super) fn closeness(&self, item: Item<'_>) -> usize {
        let links = ["url", "@id", "mainEntityOfPage", "offers.url"];
        let links = links.into_iter().flat_map(|path| item.at(path)).filter_map(Value::link);
        // `#product` is relative to whatever page it is on.
        let links = links.filter(|link| !link.starts_with('#') && !link.is_empty());
        let urls = links.filter_map(|link| join(self.urls.first(), link));
        urls.map(|url| self.closeness_of(&url)).max().unwrap_or(0)
    }

    fn closeness_of(&self, url: &Url) -> usize {
        // The URL that was asked for may have more, such as a tracking parameter or a collection.
        let is_a_variant_of = |asked: &Url| {
            let is_asked = |pair| asked.query_pairs().any(|other| other == pair);
            path(asked).ends_with(path(url)) && url.query_pairs().all(is_asked)
        };
        let pairs = url.query_pairs().count();
        let is_at = |own: &Url| path(own) == path(url) && own.query() == url.query();
        // A variant adds to the query, unless a script such as `item.php` is told the product by it.
        let is_below = |own: &Url| path(own) == path(url) && own.query().is_none();
        match &self.urls[..] {
            [asked, ..] if (1..=MOST_PARAMETERS).contains(&pairs) && is_a_variant_of(asked) => {
                1 + pairs
            }
            urls => urls.iter().any(|own| is_at(own) || is_below(own)).into(),
        }
    }

    /// How many words the item's name has, if the page's headings have them all. Otherwise 0.
    fn words_in_common(&self, item: Item<'_>) -> usize {
        let name = item.text("name").filter(|name| name.len() <= LONGEST_HEADING);
        let name = words(&unescape(name.unwrap_or_default()));
        if name.iter().all(|word| self.words.contains(word)) { name.len() } else { 0 }
    }
}

/// The `ld:` source: the texts at a path from the node of this type. Of several nodes it takes the
/// one that the page is about, or else the first that has the path.
pub(super) fn texts_at<'a>(
    items: &'a Items,
    type_name: &str,
    path: &str,
    page: &Content<'_>,
    url: Option<&Url>,
) -> Vec<&'a str> {
    let texts =
        |item: Item<'a>| -> Vec<_> { item.at(path).into_iter().filter_map(Value::label).collect() };
    let mut nodes: Vec<_> = items.iter().filter(|item| item.is_a(&[type_name])).collect();
    if nodes.len() > 1 {
        let chosen = Subject::of(page.metadata(), url).choose(nodes.clone(), |_| true, true);
        nodes = if chosen.is_empty() { nodes } else { chosen };
    }
    nodes.into_iter().map(texts).find(|texts| !texts.is_empty()).unwrap_or_default()
}

/// Keeps only the entries with the highest rank, and returns that rank.
pub(super) fn keep_best<T, R: Ord + Copy>(all: &mut Vec<T>, rank: impl Fn(&T) -> R) -> Option<R> {
    let ranks: Vec<_> = all.iter().map(rank).collect();
    let (best, mut each) = (ranks.iter().max().copied(), ranks.iter());
    all.retain(|_| each.next().copied() == best);
    best
}

fn path(url: &Url) -> &str {
    url[Position::BeforePath..Position::AfterPath].trim_end_matches('/')
}

fn join(base: Option<&Url>, link: &str) -> Option<Url> {
    (link.len() <= LONGEST_URL).then(|| Url::options().base_url(base).parse(link).ok())?
}

fn words(text: &str) -> Vec<String> {
    let words = text.split(|mark: char| !mark.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}
