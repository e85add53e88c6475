//! Reads one object, of JSON Lines or of an array.
//!
//! Values are taken as written, so a long numeric id keeps its digits and `js_instructions` its
//! order. No problem quotes a value, since it may be a cookie.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderName, HeaderValue, Method};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{BadLine, Entry, Line, Options, Problem, address};
use crate::{Defaults, Parts, RowParts};

/// The most parameters, and the most headers, of one row.
const MAX_PAIRS: usize = 1000;

/// The fields that say what to send.
const REQUEST_FIELDS: [&str; 6] =
    ["method", "params", "headers", "body", "body_base64", "job_defaults"];

pub(super) fn parse(number: u64, text: &str, options: &Options) -> Line {
    let object: Object<'_> = match serde_json::from_str(text.trim_end_matches(',')) {
        Ok(object) => object,
        Err(error) => {
            let problem = Problem::Json { column: error.column() };
            return Line::bare(number, Err(bad_line(text, problem)));
        }
    };
    let url_field = options.url_column.as_deref().unwrap_or("url");
    let entry = match object.get(url_field).map(string) {
        None => Err(BadLine::new("", Problem::Field { field: "url", expected: URL_PRESENT })),
        Some(None) => Err(BadLine::new("", Problem::Field { field: "url", expected: "a string" })),
        Some(Some(url)) => object.entry(&url).map_err(|problem| BadLine::new(&url, problem)),
    };
    Line { number, ids: object.ids(options), columns: object.columns(url_field, options), entry }
}

const URL_PRESENT: &str = "present; if the field has another name, give it with --url-column";

/// Shows only the URL of an object that cannot be parsed, if one can be made out.
pub(super) fn bad_line(text: &str, problem: Problem) -> BadLine {
    let after_key = text.split_once("\"url\"").map(|(_, rest)| rest);
    let url = after_key.and_then(|rest| rest.split('"').nth(1)).filter(|s| address::has_scheme(s));
    BadLine::new(url.unwrap_or_default(), problem)
}

/// An object's members, in the order written.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    /// A member that is `null` counts as absent. Of two with one name, the last counts.
    fn get(&self, field: &str) -> Option<&'a RawValue> {
        let mut members = self.0.iter().filter(|(_, value)| value.get() != "null");
        members.rfind(|(key, _)| key.trim().eq_ignore_ascii_case(field)).map(|&(_, value)| value)
    }

    fn ids(&self, options: &Options) -> Vec<String> {
        let value = match &options.id_column {
            Some(field) => self.get(field),
            None => self.get("id").or_else(|| self.get("ids")),
        };
        let list =
            value.map(|value| serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]));
        list.into_iter().flatten().map(as_text).filter(|id| !id.is_empty()).collect()
    }

    /// The members that are neither the request nor its ids.
    fn columns(&self, url_field: &str, options: &Options) -> Vec<(String, String)> {
        if self.is_from_a_job() {
            return self.get("columns").and_then(pairs).unwrap_or_default();
        }
        let ids = options.id_column.as_deref().map_or(["id", "ids"], |field| [field; 2]);
        let is_taken = |name: &str| {
            let mut taken = REQUEST_FIELDS.iter().chain(&ids).chain([&url_field]);
            taken.any(|field| name.eq_ignore_ascii_case(field))
        };
        let members = self.0.iter().map(|(name, value)| (name.trim(), value));
        let others = members.filter(|(name, value)| value.get() != "null" && !is_taken(name));
        others.map(|(name, value)| (name.to_owned(), as_text(value))).collect()
    }

    /// A row of `failed.jsonl` or `results.jsonl` says what became of it, which is not its data.
    fn is_from_a_job(&self) -> bool {
        let state = self.get("state").and_then(string).unwrap_or_default();
        let was_set_aside = matches!(&*state, "rejected" | "exhausted" | "uncertain");
        (was_set_aside && self.get("reason").is_some())
            || (!state.is_empty() && self.get("columns").and_then(pairs).is_some())
    }

    fn entry(&self, url: &str) -> Result<Entry, Problem> {
        let defaults =
            self.field("job_defaults", "as failed.jsonl has it", defaults)?.map(Box::new);
        let is_sitemap =
            self.get("sitemap").is_some_and(|value| value.get() == "true") && self.is_from_a_job();
        let parts = RowParts { own: self.parts()?, defaults, is_sitemap };
        Ok(Entry { parts, ..Entry::bare(url) })
    }

    fn parts(&self) -> Result<Parts, Problem> {
        let valid_headers = "an object of valid header names and values";
        let parts = Parts {
            method: self.field("method", "an HTTP method such as \"POST\"", method)?,
            params: self.field("params", "an object", pairs)?.unwrap_or_default(),
            headers: self.field("headers", valid_headers, headers)?.unwrap_or_default(),
            body: self.body()?,
        };
        let counts = [("params", parts.params.len()), ("headers", parts.headers.len())];
        match counts.into_iter().find(|&(_, count)| count > MAX_PAIRS) {
            Some((field, _)) => Err(Problem::TooMany { field, limit: MAX_PAIRS }),
            None => Ok(parts),
        }
    }

    fn body(&self) -> Result<Option<Vec<u8>>, Problem> {
        let field = "body_base64";
        let decode = |value: &RawValue| BASE64_STANDARD.decode(string(value)?).ok();
        match (self.get("body"), self.field(field, "a string in base64", decode)?) {
            (Some(_), Some(_)) => Err(Problem::Field { field, expected: "left out beside `body`" }),
            (Some(body), None) => Ok(Some(as_text(body).into_bytes())),
            (None, decoded) => Ok(decoded),
        }
    }

    fn field<T>(
        &self,
        field: &'static str,
        expected: &'static str,
        convert: impl Fn(&RawValue) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let convert = |value| convert(value).ok_or(Problem::Field { field, expected });
        self.get(field).map(convert).transpose()
    }
}

fn string(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// A string's content, or any other value's JSON text.
fn as_text(value: &RawValue) -> String {
    string(value).unwrap_or_else(|| value.get().to_owned())
}

fn method(value: &RawValue) -> Option<String> {
    let method = string(value)?.trim().to_ascii_uppercase();
    Method::from_bytes(method.as_bytes()).is_ok().then_some(method)
}

/// An object's members, or a list of `[name, value]`.
fn pairs(value: &RawValue) -> Option<Vec<(String, String)>> {
    let members = serde_json::from_str(value.get())
        .map(|Object(members)| members)
        .or_else(|_| serde_json::from_str(value.get()))
        .ok()?;
    let present = members.into_iter().filter(|(_, value)| value.get() != "null");
    Some(present.map(|(name, value)| (name, as_text(value))).collect())
}

fn headers(value: &RawValue) -> Option<Vec<(String, String)>> {
    let is_valid = |(name, value): &(String, String)| {
        HeaderName::try_from(name).is_ok() && HeaderValue::try_from(value).is_ok()
    };
    pairs(value).filter(|headers| headers.iter().all(is_valid))
}

fn defaults(value: &RawValue) -> Option<Defaults> {
    let object: Object<'_> = serde_json::from_str(value.get()).ok()?;
    let provider = string(object.get("provider")?)?.to_ascii_lowercase();
    Some(Defaults { provider, parts: object.parts().ok()?, profile: None })
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Members;

        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let members = std::iter::from_fn(|| map.next_entry().transpose());
                members.collect::<Result<_, _>>().map(Object)
            }
        }

        deserializer.deserialize_map(Members)
    }
}
