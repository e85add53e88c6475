//! Reads a bad page's shape from its tree.

use dom_query::{NodeRef, local_name};
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use crate::types::{Product, Shape};

/// The values of schema.org's `availability` and OpenGraph's, in lower case and with letters only.
const SOLD_OUT: [&str; 3] = ["outofstock", "soldout", "discontinued"];
const FOR_SALE: [&str; 4] = ["instock", "limitedavailability", "preorder", "backorder"];

impl Content<'_> {
    pub(super) fn shape(&self) -> Shape {
        let of_its_size = Shape::of_size(self.bytes.len());
        if !self.is_html() {
            return of_its_size;
        }
        let first = |name| self.tree().nodes().find(|node| node.has_name(name));
        let texts = ["title", "h1"].into_iter().filter_map(first).map(|node| node.text());
        // Only letters, since a wall may show a ticket number or the time.
        let mut title: String = texts.map(String::from).collect();
        title.retain(char::is_alphabetic);
        Shape {
            title: (!title.is_empty()).then(|| xxh3_64(title.as_bytes()) as u32),
            product: self.tree().nodes().any(describes_a_product).then(|| self.product()),
            ..of_its_size
        }
    }

    /// A product with variants is sold out only if they all are.
    fn product(&self) -> Product {
        let mut said: String = self.tree().nodes().filter_map(availability).collect();
        said.retain(|letter| letter.is_ascii_alphabetic());
        said.make_ascii_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| said.contains(word));
        if says(&SOLD_OUT) && !says(&FOR_SALE) { Product::SoldOut } else { Product::ForSale }
    }
}

/// Structured data that may say whether a product can be had.
fn availability(node: NodeRef<'_>) -> Option<String> {
    let has = |name, word| node.attr(name).is_some_and(|value| value.contains(word));
    if has("type", "ld+json") {
        Some(node.text().into())
    } else if has("itemprop", "availability") || has("property", ":availability") {
        node.attr("content").or(node.attr("href")).map(String::from)
    } else {
        None
    }
}

/// In JSON-LD, microdata or OpenGraph tags.
fn describes_a_product(node: NodeRef<'_>) -> bool {
    let Some(element) = node.element_ref() else { return false };
    let value = |name| element.attr_ref(name).unwrap_or_default();
    match &*element.name.local {
        "script" if value(local_name!("type")).contains("ld+json") => {
            let data = node.text();
            data.contains("Product\"") || data.contains("ProductGroup\"")
        }
        "meta" if value(local_name!("property")) == "og:type" => {
            value(local_name!("content")).contains("product")
        }
        _ => value(local_name!("itemtype")).ends_with("/Product"),
    }
}
