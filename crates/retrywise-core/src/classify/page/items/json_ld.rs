//! Reads the JSON-LD in a page's scripts.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{Items, Stored, sloppy_json, term};
use crate::classify::page::tree::Tree;

/// The most commas, colons and opening brackets in JSON that is parsed. These decide its size in
/// memory, which can be a hundred times that of its text.
const MOST_MARKS: usize = 1_000_000;
/// A bound on a property's name, since each of its values holds a copy of the name.
const LONGEST_PROPERTY: usize = 100;

/// Whether the JSON is small enough to parse. The parser itself refuses more than 128 levels.
pub(in crate::classify::page) fn is_within_json_limit(json: &str) -> bool {
    json.len() <= MOST_MARKS || marks(json) <= MOST_MARKS
}

fn marks(json: &str) -> usize {
    json.bytes().filter(|byte| matches!(byte, b',' | b':' | b'[' | b'{')).count()
}

impl Items {
    pub(in crate::classify::page) fn of_json_ld(page: &Tree) -> Self {
        let scripts = page.nodes().filter(|node| {
            node.has_name("script")
                && node
                    .attr("type")
                    .is_some_and(|kind| kind.to_ascii_lowercase().contains("ld+json"))
        });
        let (mut reader, mut all_marks) = (Reader::default(), 0);
        for text in scripts.map(|script| script.immediate_text()) {
            all_marks += marks(&text);
            if all_marks <= MOST_MARKS {
                sloppy_json::parse(&text).iter().for_each(|json| reader.add(json, None));
            }
        }
        reader.items
    }
}

#[derive(Default)]
struct Reader {
    items: Items,
    /// The item of each `@id`, with its first type once it has one.
    ids: HashMap<String, (usize, Option<String>)>,
}

impl Reader {
    /// Adds a value of an item's property, or one at the top of a script.
    fn add(&mut self, json: &Value, place: Option<(usize, &str)>) {
        let value = match json {
            Value::Null => return,
            Value::Array(values) => return values.iter().for_each(|value| self.add(value, place)),
            Value::Object(object) => {
                match ["@value", "@list", "@set"].into_iter().find_map(|key| object.get(key)) {
                    Some(inner) => return self.add(inner, place),
                    None => Stored::Item(self.add_node(object, place)),
                }
            }
            Value::String(text) => Stored::Text(text.trim().to_owned()),
            Value::Bool(truth) => Stored::Text(truth.to_string()),
            Value::Number(number) => Stored::Number(number.to_string()),
        };
        if let Some((owner, property)) = place {
            self.items.set(owner, property, value);
        }
    }

    fn add_node(&mut self, object: &Map<String, Value>, place: Option<(usize, &str)>) -> usize {
        let item = self.item_for(object, place);
        for (key, value) in object.iter().filter(|(key, _)| key.len() <= LONGEST_PROPERTY) {
            match key.as_str() {
                "@context" => {}
                "@graph" => self.add(value, None),
                // schema.org's context lets `type` stand for `@type`.
                "type" if !object.contains_key("@type") => self.add(value, Some((item, "@type"))),
                _ => self.add(value, Some((item, term(key)))),
            }
        }
        item
    }

    /// Objects with one `@id` are one item, unless their types differ: some shops give the page's
    /// URL to everything on it.
    fn item_for(&mut self, object: &Map<String, Value>, place: Option<(usize, &str)>) -> usize {
        let parent = place.map(|(owner, property)| (owner, property.to_owned()));
        let Some(id) = object.get("@id").and_then(Value::as_str).filter(|id| !id.is_empty()) else {
            return self.items.add(parent);
        };
        let kind = object.get("@type").map(|types| types.get(0).unwrap_or(types));
        let kind = kind.and_then(Value::as_str).map(term);
        let items = &mut self.items;
        let (item, known) =
            self.ids.entry(id.to_owned()).or_insert_with(|| (items.add(None), None));
        match (kind, known.as_deref()) {
            (None, _) => *item,
            (Some(kind), None) => {
                // An item's parent comes before it, so that no chain of parents is a loop.
                items.nodes[*item].parent = parent.filter(|(owner, _)| owner < item);
                *known = Some(kind.to_owned());
                *item
            }
            // Variants' offers may share an id too, and each has its own price.
            (Some(kind), Some(known)) if kind == known && parent.is_none() => {
                items.nodes[*item].parent = None;
                *item
            }
            (Some(_), Some(_)) if object.len() <= 2 => *item,
            (Some(_), Some(_)) => items.add(parent),
        }
    }
}
