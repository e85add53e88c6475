//! The values that were read from one page.

use std::fmt;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One page's values by name, in the policy's order. In JSON it is one object. Clones are cheap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(Arc<[(String, FieldValue)]>);

/// What a field's source gave on one page.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum FieldValue {
    /// The page has no such value.
    #[default]
    Null,
    /// One value. A number is text too, so that no digit of it is lost.
    Text(String),
    /// Several values, in the page's order.
    List(Vec<String>),
}

impl Fields {
    /// Each name with its value, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &FieldValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The value of a field. None if there is no field of this name; a value that the page lacks is
    /// [`FieldValue::Null`].
    pub fn get(&self, name: &str) -> Option<&FieldValue> {
        self.iter().find_map(|(known, value)| (known == name).then_some(value))
    }

    /// Whether no field has a value.
    pub fn are_blank(&self) -> bool {
        self.iter().all(|(_, value)| value.is_empty())
    }

    /// Whether these fields can hardly be from the same page as `old`: several values are gone, and
    /// none is unchanged. A product that sells out may lose its price and its stock, but keeps its
    /// name.
    pub(crate) fn have_lost_all_of(&self, old: &Self) -> bool {
        const SEVERAL: usize = 3;
        let had = || old.iter().filter(|(_, value)| !value.is_empty());
        let gone = had().filter(|(name, _)| self.get(name).is_none_or(FieldValue::is_empty));
        gone.count() >= SEVERAL && had().all(|(name, value)| self.get(name) != Some(value))
    }
}

impl FieldValue {
    /// The text, unless this is null or a list.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::Null => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
        }
    }

    /// The same kind of value, with each of its texts changed.
    pub(crate) fn map(&self, change: impl Fn(&str) -> String) -> Self {
        match self {
            Self::Null => Self::Null,
            Self::Text(text) => Self::Text(change(text)),
            Self::List(items) => Self::List(items.iter().map(|item| change(item)).collect()),
        }
    }
}

impl<N: Into<String>> FromIterator<(N, FieldValue)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, FieldValue)>>(fields: I) -> Self {
        Self(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(InOrder)
    }
}

struct InOrder;

impl<'de> Visitor<'de> for InOrder {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of fields")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Fields, A::Error> {
        std::iter::from_fn(|| object.next_entry::<String, FieldValue>().transpose()).collect()
    }
}
