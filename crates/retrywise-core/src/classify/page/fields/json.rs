//! The JSONPath source, for an answer that is JSON.

use serde_json::Value;
use serde_json_path::JsonPath;

use super::{all, first};
use crate::classify::page::content::Content;
use crate::classify::page::items::is_within_json_limit;
use crate::types::FieldValue;

pub(super) fn parse(content: &Content<'_>) -> Option<Value> {
    let text = content.is_text().then(|| content.source())?;
    is_within_json_limit(text).then(|| serde_json::from_str(text).ok())?
}

/// The value at a JSONPath. A path that matches one array gives the array's items.
pub(super) fn read(path: &JsonPath, json: &Value, is_a_list: bool) -> FieldValue {
    let found = path.query(json).all();
    match found[..] {
        _ if is_a_list => all(found.into_iter().filter_map(text)),
        [Value::Array(items)] => all(items.iter().filter_map(text)),
        _ => first(found.into_iter().filter_map(text)),
    }
}

/// A string as it is, and anything else but null as JSON.
fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
