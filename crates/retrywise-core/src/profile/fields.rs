//! The parameters that a provider file adds to a request, and a request as a JSON object.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, Method};
use serde_json::{Map, Value, json};

use super::Neutral;
use super::matcher::GivenParams;
use super::schema::{Api, BodyField, Forwarding, Key, Word};

type Object = Map<String, Value>;

/// The deepest nesting of a dotted parameter. Any further dot is part of the last name.
const DEEPEST: usize = 8;

impl Api {
    /// The file's defaults, and what the request's options set.
    pub(super) fn added(&self, params: GivenParams<'_>) -> Object {
        let defaults = self
            .defaults
            .iter()
            .filter(|default| params.has_all(&default.when) && !params.asks_for(&default.unless));
        let mut added: Object = defaults.flat_map(|default| default.set.clone()).collect();
        for option in Neutral::ALL {
            let Some(Word::Sets(sets)) = self.word(option) else { continue };
            let is_asked_for = |_: &&str| !option.is_a_switch() || params.is_on(option.name());
            let Some(given) = params.request.param(option.name()).filter(is_asked_for) else {
                continue;
            };
            for (name, template) in sets {
                // Two options may each add a step to one list.
                match (added.entry(name).or_insert(Value::Null), filled(template, given)) {
                    (Value::Array(items), Value::Array(more)) => items.extend(more),
                    (place, value) => *place = value,
                }
            }
        }
        added
    }

    /// The request's parameters, except the options that the file expands into other parameters.
    pub(super) fn own<'a>(
        &self,
        params: GivenParams<'a>,
    ) -> impl Iterator<Item = &'a (String, String)> {
        let is_replaced = |name: &str| {
            let option = Neutral::ALL.into_iter().find(|option| option.name() == name);
            matches!(option.and_then(|option| self.word(option)), Some(Word::Sets(_)))
        };
        params.request.params().iter().filter(move |(name, _)| !is_replaced(name))
    }

    pub(super) fn json_body(&self, params: GivenParams<'_>, key: &str) -> Vec<u8> {
        let (request, mut object) = (params.request, self.added(params));
        let mut set = |path: &str, value| set(&mut object, path, value);
        self.own(params).for_each(|(name, value)| set(name, typed(value)));
        set(&self.target, request.url().into());
        if let Key::Field(field) = &self.key {
            set(field, key.into());
        }
        if let Some(field) = self.method_field.as_ref().filter(|_| request.method() != Method::GET)
        {
            set(field, request.method().as_str().into());
        }
        if let Some(BodyField { field, base64 }) = &self.body
            && !request.body().is_empty()
        {
            let text = match base64 {
                true => BASE64_STANDARD.encode(request.body()),
                false => String::from_utf8_lossy(request.body()).into_owned(),
            };
            set(field, text.into());
        }
        if let Some(switch) = self.switch_to_add(params) {
            set(switch, true.into());
        }
        if let Some(Forwarding { field: Some(field), list, .. }) = &self.headers
            && !request.headers().is_empty()
        {
            let headers = joined(request.headers());
            let pair = |(name, value)| json!({ "name": name, "value": value });
            set(field, if *list { headers.map(pair).collect() } else { headers.collect() });
        }
        Value::from(object).to_string().into_bytes()
    }
}

/// Each header once, with all its values.
pub(super) fn joined(headers: &HeaderMap) -> impl Iterator<Item = (&str, String)> {
    fn text(value: &HeaderValue) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(value.as_bytes())
    }
    headers.keys().map(|name| {
        let values: Vec<_> = headers.get_all(name).iter().map(text).collect();
        (name.as_str(), values.join(if name == "cookie" { "; " } else { ", " }))
    })
}

/// Fills a template with an option's value. A placeholder is always a whole value, so nothing is
/// escaped.
fn filled(template: &Value, given: &str) -> Value {
    match template {
        Value::String(text) => match text.as_str() {
            "{value}" => given.into(),
            "{VALUE}" => given.to_ascii_uppercase().into(),
            "{seconds}" => given.parse().map_or(given.into(), |ms: u32| json!(f64::from(ms) / 1e3)),
            _ => template.clone(),
        },
        Value::Array(items) => items.iter().map(|item| filled(item, given)).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name, filled(field, given))).collect()
        }
        _ => template.clone(),
    }
}

/// Parses a parameter's text as JSON, or else keeps it as a string.
fn typed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// Sets a field such as `location.country`.
fn set(object: &mut Object, path: &str, value: Value) {
    let (mut object, mut steps) = (object, path.splitn(DEEPEST, '.').peekable());
    while let Some(step) = steps.next() {
        let place = object.entry(step).or_insert(Value::Null);
        if steps.peek().is_none() {
            *place = value;
            return;
        } else if !place.is_object() {
            *place = Object::new().into();
        }
        let Value::Object(inner) = place else { return };
        object = inner;
    }
}
