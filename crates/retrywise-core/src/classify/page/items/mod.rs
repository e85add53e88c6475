//! A page's structured data as one graph, whether it was written as JSON-LD, microdata or RDFa.

mod elements;
mod json_ld;
mod sloppy_json;

use std::cell::Cell;
use std::collections::HashSet;
use std::hash::{Hash, Hasher};

pub(super) use self::elements::{MICRODATA, RDFA};
pub(super) use self::json_ld::is_within_json_limit;
use crate::policy::Marks;

/// The most steps for all reads of one graph together, since references let a few items expand into
/// very many.
const MOST_STEPS: usize = 20_000_000;
/// Reading this much of a text counts as one step.
const BYTES_PER_STEP: usize = 2;
const STEPS_PER_VALUE: usize = 16;

/// The items in the page's order, each before the items that it contains.
#[derive(Default)]
pub(super) struct Items {
    nodes: Vec<Node>,
    steps: Cell<usize>,
}

#[derive(Default)]
struct Node {
    /// A type is the property `@type`, and an id is `@id`.
    properties: Vec<(String, Stored)>,
    /// The item whose markup contains this item, and the property that holds it.
    parent: Option<(usize, String)>,
}

enum Stored {
    Text(String),
    Number(String),
    Item(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    items: &'a Items,
    index: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Text(&'a str),
    /// A JSON number. Its point is a decimal point, whatever the shop's language.
    Number(&'a str),
    Item(Item<'a>),
}

impl Items {
    /// The property that holds an item whose element lies within another's, and names no property.
    pub(super) const UNNAMED: &str = "@within";

    pub(super) fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.nodes.len()).map(|index| Item { items: self, index })
    }

    /// Whether a read has exceeded the limit on steps, so that its result may be incomplete.
    pub(super) fn is_spent(&self) -> bool {
        self.steps.get() > MOST_STEPS
    }

    fn spend(&self, steps: usize) -> bool {
        self.steps.set(self.steps.get().saturating_add(steps));
        !self.is_spent()
    }

    fn add(&mut self, parent: Option<(usize, String)>) -> usize {
        self.nodes.push(Node { properties: Vec::new(), parent });
        self.nodes.len() - 1
    }

    fn set(&mut self, item: usize, property: &str, value: Stored) {
        // schema.org lets these links be written from either end.
        let inverse = match property {
            "isVariantOf" => Some("hasVariant"),
            "itemOffered" => Some("offers"),
            _ => None,
        };
        if let (Some(inverse), &Stored::Item(other)) = (inverse, &value) {
            self.nodes[other].properties.push((inverse.to_owned(), Stored::Item(item)));
        }
        self.nodes[item].properties.push((property.to_owned(), value));
    }
}

impl<'a> Item<'a> {
    /// The values at a path such as `brand.name`. A number in it picks one of several, from 0.
    pub(super) fn at(self, path: &str) -> Vec<Value<'a>> {
        self.at_unless(path, &[])
    }

    /// Like [`at`](Self::at), but does not enter items that have any of the marks in `skip`.
    pub(super) fn at_unless(self, path: &str, skip: &[&Marks]) -> Vec<Value<'a>> {
        path.split('.').fold(vec![Value::Item(self)], |values, step| match step.parse::<usize>() {
            Ok(position) => values.get(position).copied().into_iter().collect(),
            Err(_) => {
                let mut seen = HashSet::new();
                let items = values.into_iter().filter_map(Value::item);
                let items = items.filter(|&item| {
                    seen.insert(item.index) && !skip.iter().any(|marks| item.has_any(marks))
                });
                items.flat_map(|item| item.get(step)).collect()
            }
        })
    }

    pub(super) fn items(self, property: &str) -> impl Iterator<Item = Self> {
        self.get(property).filter_map(Value::item)
    }

    pub(super) fn text(self, property: &str) -> Option<&'a str> {
        self.get(property).filter_map(Value::text).find(|text| !text.is_empty())
    }

    pub(super) fn is_a(self, types: &[impl AsRef<str>]) -> bool {
        self.has("@type", types)
    }

    pub(super) fn has_any(self, marks: &Marks) -> bool {
        marks.iter().any(|(property, terms)| self.has(property, terms))
    }

    pub(super) fn is_top_level(self) -> bool {
        self.items.nodes[self.index]
            .parent
            .as_ref()
            .is_none_or(|(_, under)| under == Items::UNNAMED)
    }

    /// Whether the item is nested under any of these properties, at any depth.
    pub(super) fn lies_under(self, properties: &[String]) -> bool {
        let parent = |index: usize| self.items.nodes[index].parent.as_ref();
        let parents = std::iter::successors(parent(self.index), |(index, _)| parent(*index));
        parents.take_while(|_| self.items.spend(1)).any(|(_, under)| properties.contains(under))
    }

    fn has(self, property: &str, terms: &[impl AsRef<str>]) -> bool {
        self.get(property).any(|value| {
            let found = value.link().map(term).unwrap_or_default();
            terms
                .iter()
                .map(AsRef::as_ref)
                .any(|term| term == "*" || term.eq_ignore_ascii_case(found))
        })
    }

    /// A property's values. Case is ignored, since pages also write `pricecurrency` and `Offers`.
    fn get(self, property: &str) -> impl Iterator<Item = Value<'a>> {
        let Self { items, index } = self;
        let properties = items.nodes[index].properties.iter().take_while(|_| items.spend(1));
        let named = properties.filter(move |(name, _)| name.eq_ignore_ascii_case(property));
        named.map_while(move |(_, stored)| {
            let (value, length) = match stored {
                Stored::Text(text) => (Value::Text(text), text.len()),
                Stored::Number(number) => (Value::Number(number), number.len()),
                &Stored::Item(index) => (Value::Item(Self { items, index }), 0),
            };
            items.spend(STEPS_PER_VALUE + length / BYTES_PER_STEP).then_some(value)
        })
    }
}

impl PartialEq for Item<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}

impl Eq for Item<'_> {}

impl Hash for Item<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.index.hash(state);
    }
}

impl<'a> Value<'a> {
    pub(super) fn text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) | Self::Number(text) => Some(text),
            Self::Item(_) => None,
        }
    }

    /// A URL, which JSON-LD may write as `{"@id": …}`.
    pub(super) fn link(self) -> Option<&'a str> {
        self.text().or_else(|| self.item()?.text("@id"))
    }

    /// The text, or an item's name, URL or id: a brand may be a name, or an item that has a name.
    pub(super) fn label(self) -> Option<&'a str> {
        let of_item =
            |item: Item<'a>| ["name", "url", "@id"].into_iter().find_map(|name| item.text(name));
        self.text().or_else(|| of_item(self.item()?))
    }

    fn item(self) -> Option<Item<'a>> {
        if let Self::Item(item) = self { Some(item) } else { None }
    }
}

/// A type, a property or a word without its vocabulary: `Product` for `https://schema.org/Product`.
pub(super) fn term(name: &str) -> &str {
    let name = name.trim().trim_end_matches('/');
    name.rsplit(['/', '#', ':']).next().unwrap_or(name)
}
