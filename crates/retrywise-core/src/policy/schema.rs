//! The built-in schema, which is data. `schemas/product.toml` explains each part.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::options::quoted;
use super::value::Value;

pub(crate) static PRODUCT: LazyLock<Schema> = LazyLock::new(|| {
    let text = include_str!("schemas/product.toml");
    Schema { text, ..toml::from_str(text).expect("the built-in schema is valid") }
});

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Schema {
    #[serde(skip)]
    pub(super) text: &'static str,
    name: String,
    pub(crate) types: Vec<String>,
    pub(crate) types_if_offered: Vec<String>,
    pub(crate) offer_types: Vec<String>,
    pub(crate) beside: Vec<String>,
    pub(crate) skip: Marks,
    pub(crate) last_resort: Marks,
    pub(crate) sku: Places,
    pub(crate) title: Places,
    pub(crate) price: Places,
    pub(crate) currency: Places,
    pub(crate) availability: Places,
    pub(crate) stock: Stock,
    pub(crate) decimals: Decimals,
}

/// Properties, each with the values that mark an item.
pub(crate) type Marks = BTreeMap<String, Vec<String>>;

/// Where a value may be.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Places {
    pub(crate) paths: Vec<String>,
    pub(crate) tags: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Stock {
    pub(crate) for_sale: Vec<String>,
    pub(crate) sold_out: Vec<String>,
    pub(crate) synonyms: BTreeMap<String, String>,
}

/// Currencies, by the decimals that their prices have.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Decimals {
    pub(crate) none: Vec<String>,
    pub(crate) three: Vec<String>,
}

impl Schema {
    pub(crate) fn names(&self) -> [&'static str; 5] {
        ["sku", "name", "price", "currency", "availability"]
    }
}

impl Value for &'static Schema {
    fn read(text: &str) -> Result<Self, String> {
        match text == PRODUCT.name {
            true => Ok(&PRODUCT),
            false => Err(format!("there is no schema {text:?}; give \"product\" or \"none\"")),
        }
    }

    fn toml(&self) -> String {
        quoted(&self.name)
    }
}
