//! The tools' input schemas, in the part of JSON Schema that hosts and models have in common.

use std::borrow::Cow;

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

pub(super) fn of<Arguments: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        (settings.meta_schema, settings.inline_subschemas) = (None, true);
    });
    let generator = settings.with_transform(RecursiveTransform(split_types)).into_generator();
    let mut schema = generator.into_root_schema_for::<Arguments>();
    // These two come from the Rust type, and the tool has its own.
    schema.remove("title");
    schema.remove("description");
    std::mem::take(schema.ensure_object())
}

/// Some models take one `type` only, and validators warn of formats such as `uint32`.
fn split_types(schema: &mut Schema) {
    schema.remove("format");
    let Some(Value::Array(types)) = schema.get("type").cloned() else { return };
    schema.remove("type");
    let mut branches: Vec<Value> = types.iter().map(|name| json!({ "type": name })).collect();
    let owners = [
        ("enum", "string"),
        ("minimum", "integer"),
        ("maximum", "integer"),
        ("items", "array"),
        ("additionalProperties", "object"),
    ];
    for (keyword, owner) in owners {
        if let Some(branch) = branches.iter_mut().find(|branch| branch["type"] == owner)
            && let Some(mut value) = schema.remove(keyword)
        {
            if let Value::Array(choices) = &mut value {
                choices.retain(|choice| !choice.is_null());
            }
            branch[keyword] = value;
        }
    }
    schema.insert("anyOf".into(), branches.into());
}

/// An argument that the API takes as text, and that an agent may write as the value it stands for.
pub(super) struct TextOr<Shape>(String, std::marker::PhantomData<Shape>);

/// The value that a [`TextOr`] may be.
pub(super) trait Shape {
    const NAME: &str;
    fn schema() -> Schema;
    /// The API's text for a value. None if it has another shape.
    fn text(value: &Value) -> Option<String>;
}

/// Names, each with a CSS selector.
pub(super) struct Selectors;
/// A browser's actions.
pub(super) struct Actions;
/// Words, which the API takes with commas between them.
pub(super) struct Words;

impl Shape for Selectors {
    const NAME: &str = "an object";

    fn schema() -> Schema {
        json_schema!({ "type": ["string", "object"], "additionalProperties": true })
    }

    fn text(value: &Value) -> Option<String> {
        value
            .as_object()
            .map(|names| if names.is_empty() { String::new() } else { value.to_string() })
    }
}

impl Shape for Actions {
    const NAME: &str = "an array of objects";

    fn schema() -> Schema {
        let action = json!({ "type": "object", "additionalProperties": true });
        json_schema!({ "type": ["string", "array"], "items": action })
    }

    fn text(value: &Value) -> Option<String> {
        let actions = value.as_array().filter(|actions| actions.iter().all(Value::is_object))?;
        Some(if actions.is_empty() { String::new() } else { value.to_string() })
    }
}

impl Shape for Words {
    const NAME: &str = "an array of strings";

    fn schema() -> Schema {
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }

    fn text(value: &Value) -> Option<String> {
        let words: Option<Vec<_>> = value.as_array()?.iter().map(Value::as_str).collect();
        words.map(|words| words.join(","))
    }
}

/// The argument's text, unless it is not given or is empty.
pub(super) fn text<S>(argument: Option<&TextOr<S>>) -> Option<&str> {
    argument.map(|given| given.0.as_str()).filter(|text| !text.is_empty())
}

impl<'de, S: Shape> Deserialize<'de> for TextOr<S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let text = value.as_str().map(str::to_owned).or_else(|| S::text(&value));
        let mistake = || de::Error::custom(format!("give {}, or a string", S::NAME));
        Ok(Self(text.ok_or_else(mistake)?, std::marker::PhantomData))
    }
}

impl<S: Shape> JsonSchema for TextOr<S> {
    fn schema_name() -> Cow<'static, str> {
        S::NAME.into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        S::schema()
    }
}
