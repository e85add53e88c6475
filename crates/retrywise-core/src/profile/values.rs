//! The values in a provider file. Each is checked as it is read, so that a mistake has its line.

use std::ops::{Deref, RangeInclusive};
use std::time::Duration;

use http::HeaderMap;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_json::Value;

use crate::types::{Price, check_time_unit, parse_duration};

/// A list, whose brackets may be left out if it has one item.
pub(crate) struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = match Value::deserialize(deserializer)? {
            Value::Array(items) => items,
            one => vec![one],
        };
        let items = items.into_iter().map(|item| T::deserialize(item).map_err(de::Error::custom));
        items.collect::<Result<_, _>>().map(Self)
    }
}

/// Such as `404`, `"500-599"`, or a list of either.
#[derive(serde::Deserialize)]
#[serde(try_from = "List<Value>")]
pub(crate) struct StatusRanges(Vec<RangeInclusive<u16>>);

impl StatusRanges {
    pub(crate) fn contains(&self, status: u16) -> bool {
        self.0.iter().any(|range| range.contains(&status))
    }
}

impl TryFrom<List<Value>> for StatusRanges {
    type Error = String;

    fn try_from(items: List<Value>) -> Result<Self, String> {
        let range = |item: &Value| {
            let text = item.as_str().map_or_else(|| item.to_string(), str::to_owned);
            let (low, high) = text.split_once('-').unwrap_or((&text, &text));
            let (low, high) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            (100 <= low && low <= high && high <= 999).then_some(low..=high)
        };
        let refusal = |item| format!("{item} is not a status; write it like 404 or \"500-599\"");
        let ranges = items.iter().map(|item| range(item).ok_or_else(|| refusal(item)));
        ranges.collect::<Result<_, _>>().map(Self)
    }
}

/// A price, or the least and the most.
#[derive(serde::Deserialize)]
#[serde(try_from = "List<u32>")]
pub(crate) struct Credits(pub(crate) Price);

impl TryFrom<List<u32>> for Credits {
    type Error = &'static str;

    fn try_from(credits: List<u32>) -> Result<Self, Self::Error> {
        match *credits {
            [least @ most] | [least, most] if least <= most && most > 0 => {
                Ok(Self(Price { least: least.into(), most: most.into() }))
            }
            _ => Err("write a price above 0 like 5, or the least and the most like [1, 25]"),
        }
    }
}

#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Length(pub(crate) Duration);

impl TryFrom<String> for Length {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        check_time_unit(&text).map_err(|error| error.to_string())?;
        let is_usable = |time: &Duration| !time.is_zero() && time.as_secs() <= 24 * 60 * 60;
        let length = parse_duration(&text).ok().filter(is_usable);
        length.map(Self).ok_or_else(|| "write a time above 0 and up to a day, like \"90s\"".into())
    }
}

/// A header's name, in lower case.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Header(String);

impl Header {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn text_in<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        str::from_utf8(headers.get(self.as_str())?.as_bytes()).ok().map(str::trim)
    }
}

impl TryFrom<String> for Header {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_valid = is_a_word(&name, "-_.");
        is_valid
            .then(|| Self(name.to_ascii_lowercase()))
            .ok_or("write a header's name in letters, digits and dashes, like \"X-Request-Id\"")
    }
}

#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Method(pub(crate) http::Method);

impl TryFrom<String> for Method {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.to_ascii_uppercase().parse().map(Self).map_err(|_| "write a method like \"GET\"")
    }
}

/// Where a value is in a JSON document, such as `results.0.content`. A `*` is any name or index.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Path(Vec<String>);

impl Path {
    /// A bound on a path's length, since reading a document recurses once for each step.
    const DEEPEST: usize = 128;

    pub(crate) fn of(dotted: &str) -> Self {
        Self(dotted.split('.').map(str::to_owned).collect())
    }

    pub(crate) fn depth(&self) -> usize {
        self.0.len()
    }

    /// Whether the path's step at this depth matches a member or an item of this name.
    pub(crate) fn leads_to(&self, name: &str, depth: usize) -> bool {
        self.0.get(depth).is_some_and(|step| step == name || step == "*")
    }

    /// Every value that the path matches.
    pub(super) fn find_in<'a>(&self, document: &'a Value) -> Vec<&'a Value> {
        self.0.iter().fold(vec![document], |values, step| {
            values.into_iter().flat_map(|value| children(value, step)).collect()
        })
    }

    /// Whether the path's first `*` ranges over an empty list.
    pub(super) fn has_an_empty_list_in(&self, document: &Value) -> bool {
        let to_the_list = Self(self.0.iter().take_while(|step| *step != "*").cloned().collect());
        to_the_list.find_in(document).iter().any(|list| list.as_array().is_some_and(Vec::is_empty))
    }

    /// The path's last step.
    pub(crate) fn name(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }
}

fn children<'a>(value: &'a Value, step: &str) -> Vec<&'a Value> {
    match (value, step) {
        (Value::Array(items), "*") => items.iter().collect(),
        (Value::Object(members), "*") => members.values().collect(),
        _ => {
            value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?)).into_iter().collect()
        }
    }
}

impl TryFrom<String> for Path {
    type Error = &'static str;

    fn try_from(dotted: String) -> Result<Self, Self::Error> {
        let path = Self::of(&dotted);
        let is_valid = path.0.iter().all(|step| step == "*" || is_a_word(step, "-_@$"));
        (is_valid && path.depth() <= Self::DEEPEST)
            .then_some(path)
            .ok_or("write a field's path with dots, like \"results.0.content\"")
    }
}

/// A short text that is shown to the user, and so must have no control characters.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ShownText(pub(crate) String);

impl TryFrom<String> for ShownText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = (1..=200).contains(&text.len()) && !text.contains(char::is_control);
        is_valid.then_some(Self(text)).ok_or("write one line of at most 200 bytes")
    }
}

/// A parameter with its value.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ParamValue(pub(crate) String, pub(crate) String);

impl TryFrom<String> for ParamValue {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (name, value) = text.split_once('=').ok_or("write it like \"mode=auto\"")?;
        Ok(Self(name.to_owned(), value.to_owned()))
    }
}

/// Whether the text is 1 to 64 letters, digits and characters from `marks`.
pub(super) fn is_a_word(text: &str, marks: &str) -> bool {
    (1..=64).contains(&text.len())
        && text.chars().all(|char| char.is_ascii_alphanumeric() || marks.contains(char))
}
