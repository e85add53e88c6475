//! Reads the items that a page's elements declare, in microdata or in the similar RDFa Lite.

use std::collections::HashMap;

use dom_query::{NodeId, NodeRef};
use memchr::memmem;

use super::{Items, STEPS_PER_VALUE, Stored, term};
use crate::classify::page::fields::cut;
use crate::classify::page::tree::{TextReader, Tree};

/// Longer values are descriptions, which no schema reads.
const LONGEST_VALUE: usize = 1000;
/// The most names read from one attribute.
const MOST_NAMES: usize = 8;
/// A type's URL is within this many bytes of its attribute's name.
const TYPE_WITHIN: usize = 120;

/// The attributes of one syntax.
pub(in crate::classify::page) struct Syntax {
    scope: &'static str,
    /// The attribute that gives an item's type: in its standard spelling, and then as templates
    /// spell it.
    kind: [&'static str; 3],
    property: &'static str,
}

pub(in crate::classify::page) const MICRODATA: Syntax =
    Syntax { scope: "itemscope", kind: ["itemtype", "itemType", "ITEMTYPE"], property: "itemprop" };
pub(in crate::classify::page) const RDFA: Syntax =
    Syntax { scope: "typeof", kind: ["typeof=", "typeOf=", "TYPEOF="], property: "property" };

impl Syntax {
    /// Whether the page may have an item of one of these types. This does not parse the page.
    pub(in crate::classify::page) fn may_declare<'a>(
        &self,
        html: &str,
        types: impl Iterator<Item = &'a String> + Clone,
    ) -> bool {
        let html = html.as_bytes();
        self.kind.iter().flat_map(|name| memmem::find_iter(html, name)).any(|at| {
            let near = &html[at..html.len().min(at + TYPE_WITHIN)];
            let mut words = near.split(|byte| !byte.is_ascii_alphabetic());
            words.any(|word| types.clone().any(|kind| word.eq_ignore_ascii_case(kind.as_bytes())))
        })
    }

    fn kind(&self) -> &str {
        self.kind[0].trim_end_matches('=')
    }
}

impl Items {
    pub(in crate::classify::page) fn of_elements(page: &Tree, syntax: &Syntax) -> Self {
        let is_a_scope =
            |node: &NodeRef<'_>| node.has_attr(syntax.scope) || node.has_attr(syntax.kind());
        let scopes: Vec<_> = page.nodes().filter(is_a_scope).collect();
        let mut items = Self::default();
        let indexes = scopes.iter().map(|scope| (scope.id, items.add(None))).collect();
        let mut reader = Reader { items, indexes, syntax, texts: TextReader::new(page) };
        let mut by_id = HashMap::new();
        if scopes.iter().any(|scope| scope.has_attr("itemref")) {
            for (id, node) in page.nodes().filter_map(|node| Some((node.attr("id")?, node))) {
                by_id.entry(id.to_string()).or_insert(node);
            }
        }
        for (item, scope) in scopes.iter().enumerate() {
            for kind in scope.attr_or(syntax.kind(), "").split_whitespace().take(MOST_NAMES) {
                reader.items.set(item, "@type", Stored::Text(kind.to_owned()));
            }
            let references = scope.attr_or("itemref", "");
            let referenced = references.split_whitespace().filter_map(|id| by_id.get(id).copied());
            reader.add_properties(item, scope.children_it(false).chain(referenced).collect());
        }
        reader.items
    }
}

struct Reader<'a> {
    items: Items,
    /// The index of the item that each scope element starts.
    indexes: HashMap<NodeId, usize>,
    syntax: &'a Syntax,
    texts: TextReader,
}

impl Reader<'_> {
    /// Adds to `item` the properties in and below these elements, without entering nested items.
    fn add_properties(&mut self, item: usize, mut pending: Vec<NodeRef<'_>>) {
        pending.reverse();
        while let Some(node) = pending.pop().filter(|_| self.items.spend(1)) {
            let names = node.attr(self.syntax.property);
            let inner = self.indexes.get(&node.id).copied();
            if inner.is_none() {
                pending.extend(
                    node.children_it(true)
                        .filter(|_| self.items.spend(1))
                        .filter(NodeRef::is_element),
                );
            }
            let names = names.as_deref().or(inner.map(|_| Items::UNNAMED)).unwrap_or_default();
            for name in names.split_whitespace().take(MOST_NAMES).map(term) {
                let value = match inner {
                    Some(inner) => {
                        let parent = Some((item, name.to_owned())).filter(|_| item < inner);
                        let known = &mut self.items.nodes[inner].parent;
                        *known = known.take().or(parent);
                        Stored::Item(inner)
                    }
                    None => Stored::Text(self.value(node, name)),
                };
                self.items.spend(STEPS_PER_VALUE + names.len());
                self.items.set(item, name, value);
            }
        }
    }

    /// A property's value by the microdata standard, except that `content` counts on any element,
    /// as it does for Google.
    fn value(&self, element: NodeRef<'_>, name: &str) -> String {
        let attribute = match element.node_name().as_deref() {
            Some("a" | "area" | "link") => "href",
            Some("audio" | "embed" | "iframe" | "img" | "source" | "track" | "video") => "src",
            Some("data" | "meter" | "input") => "value",
            Some("time") => "datetime",
            _ => "resource",
        };
        let given = element.attr("content").or_else(|| element.attr(attribute));
        let given = given.map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let is_a_guess = || name.ends_with("rice") && splits_a_number(element);
        let shown = || self.texts.text(element).filter(|_| !is_a_guess());
        let text = given.or_else(shown).unwrap_or_default();
        self.items.spend(text.len() / 4);
        cut(text, LONGEST_VALUE)
    }
}

/// Whether tags split a number, as in `19<sup>99</sup>`, whose text is a hundred times its price.
fn splits_a_number(element: NodeRef<'_>) -> bool {
    let texts: Vec<_> =
        element.descendants_it().filter(NodeRef::is_text).map(|node| node.text()).collect();
    let is_digit = |mark: char| mark.is_ascii_digit();
    texts.windows(2).any(|pair| pair[0].ends_with(is_digit) && pair[1].starts_with(is_digit))
}
