//! Reads parts of a JSON text in place.
//!
//! A `serde_json::Value` takes many times the size of its text, and refuses the lone surrogates
//! that JavaScript writes when it cuts a string within a character.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// The source of one JSON value.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a>(pub(crate) &'a str);

impl<'a> Json<'a> {
    /// The text of a string, with U+FFFD for each lone surrogate.
    pub(crate) fn text(self) -> Option<Cow<'a, str>> {
        serde_json::from_str(self.0).ok().map(|Text(text)| text)
    }

    /// The source of a number, or of a string without its quotes.
    pub(crate) fn word(self) -> &'a str {
        self.0.trim_matches('"')
    }

    pub(crate) fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub(crate) fn is_array(self) -> bool {
        self.0.trim_start().starts_with('[')
    }

    /// Visits an object's members by name, or an array's items by index. Returns whether the value
    /// is a well-formed object or array.
    pub(crate) fn for_each(self, visit: impl FnMut(&str, Self)) -> bool {
        let mut reader = serde_json::Deserializer::from_str(self.0);
        self.0.trim_start().starts_with(['{', '['])
            && reader.deserialize_any(PartVisitor(visit)).and_then(|()| reader.end()).is_ok()
    }

    /// The member with this name, or the item with this index.
    pub(crate) fn get(self, wanted: &str) -> Option<Self> {
        let mut found = None;
        self.for_each(|name, value| {
            if name == wanted {
                found = Some(value);
            }
        });
        found
    }
}

struct PartVisitor<F>(F);

impl<'a, F: FnMut(&str, Json<'a>)> Visitor<'a> for PartVisitor<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((Text(name), value)) = members.next_entry::<_, &RawValue>()? {
            self.0(&name, Json(value.get()));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        for index in 0_usize.. {
            let Some(item) = items.next_element::<&RawValue>()? else { break };
            self.0(&index.to_string(), Json(item.get()));
        }
        Ok(())
    }
}

/// A JSON string, with U+FFFD for each lone surrogate.
pub(crate) struct Text<'a>(pub(crate) Cow<'a, str>);

impl<'a> Deserialize<'a> for Text<'a> {
    /// Asked for bytes, `serde_json` gives a string as WTF-8, which can hold a lone surrogate.
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(Wtf8).map(Self)
    }
}

struct Wtf8;

impl<'a> Visitor<'a> for Wtf8 {
    type Value = Cow<'a, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E: Error>(self, bytes: &'a [u8]) -> Result<Self::Value, E> {
        Ok(String::from_utf8_lossy(bytes))
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        const FIRST_BYTE_OF_A_SURROGATE: u8 = 0xED;
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            if chunk.invalid() == [FIRST_BYTE_OF_A_SURROGATE] {
                text.push(char::REPLACEMENT_CHARACTER);
            }
        }
        Ok(text.into())
    }
}
