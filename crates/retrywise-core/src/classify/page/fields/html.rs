//! The sources that name elements: their text, an attribute, or Markdown.

use dom_query::NodeRef;
use url::Url;

use super::MOST_BYTES;
use crate::classify::page::tree::{TextReader, Tree};
use crate::policy::Selector;

/// Each line of Markdown repeats the marks of the lists and quotes around it, so the lines are limited.
const MOST_MARKDOWN_NODES: usize = 50_000;
const NOT_IN_MARKDOWN: [&str; 7] =
    ["script", "style", "noscript", "template", "iframe", "head", "meta"];

pub(super) fn texts(tree: &Tree, selector: &Selector) -> impl Iterator<Item = String> {
    let reading = TextReader::new(tree);
    tree.select(&selector.matcher).map_while(move |element| reading.text(element))
}

/// The attribute's value on each match that has it. Links are made absolute.
pub(super) fn attributes(
    tree: &Tree,
    selector: &Selector,
    name: &str,
    base: Option<&Url>,
) -> impl Iterator<Item = String> {
    tree.select(&selector.matcher).filter_map(move |node| {
        let element = node.element_ref()?;
        let found = element.attrs.iter().find(|attr| (*attr.name.local).eq_ignore_ascii_case(name));
        let value = found?.value.trim();
        Some(if matches!(name, "href" | "src") { whole_url(value, base) } else { value.to_owned() })
    })
}

/// The first match as Markdown, with absolute URLs in its links and pictures.
pub(super) fn markdown(tree: &Tree, selector: &Selector, base: Option<&Url>) -> Option<String> {
    // Other fields read the same tree, so only a copy may be changed.
    let copy = tree.select(&selector.matcher).next()?.to_fragment();
    let root = copy.root();
    let mut url_bytes = 0;
    for (count, node) in root.descendants().into_iter().enumerate() {
        if count < MOST_MARKDOWN_NODES && url_bytes <= MOST_BYTES {
            url_bytes += make_whole(node, "href", base) + make_whole(node, "src", base);
        } else {
            node.remove_from_parent();
        }
    }
    let markdown = root.md(Some(&NOT_IN_MARKDOWN));
    Some(markdown.trim().to_owned())
}

/// Makes the URL in an attribute absolute. Returns its length, or 0 if the element has none.
fn make_whole(element: NodeRef<'_>, attribute: &str, base: Option<&Url>) -> usize {
    let Some(url) = element.attr(attribute).map(|link| whole_url(&link, base)) else { return 0 };
    element.set_attr(attribute, &url);
    url.len()
}

/// What the page's links are relative to: its `<base>`, or its own URL.
pub(crate) fn base_url(tree: &Tree, page_url: Option<&Url>) -> Option<Url> {
    let named =
        tree.nodes().filter(|node| node.has_name("base")).find_map(|base| base.attr("href"));
    let named = named.and_then(|href| Url::options().base_url(page_url).parse(&href).ok());
    named.filter(|url| !url.cannot_be_a_base()).or_else(|| page_url.cloned())
}

fn whole_url(link: &str, base: Option<&Url>) -> String {
    Url::options().base_url(base).parse(link).map_or_else(|_| link.to_owned(), String::from)
}
