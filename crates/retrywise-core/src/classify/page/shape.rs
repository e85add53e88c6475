//! Reads a bad page's shape from its tree.

use dom_query::{NodeRef, local_name};
use xxhash_rust::xxh3::xxh3_64;

use super::content::Content;
use super::fields::Listing;
use super::items::Items;
use crate::policy::PRODUCT;
use crate::types::{Product, Shape};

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

    fn product(&self) -> Product {
        let json_ld = Items::of_json_ld(self.tree());
        let listing = Listing::read(&PRODUCT, self, self.tree(), &json_ld, None);
        if listing.is_sold_out(&PRODUCT) { Product::SoldOut } else { Product::ForSale }
    }
}

/// Whether a node declares a product, in JSON-LD, microdata or OpenGraph tags.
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
