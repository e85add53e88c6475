//! What a host's settings, or a route, add to a request.

use std::collections::BTreeMap;

use toml::de::DeValue;

use super::file::as_text;
use super::value::Value;
use crate::profile::Neutral;

/// The options that work with every provider, and parameters under a provider's own names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RequestOptions {
    pub(crate) js_render: Option<bool>,
    pub(crate) premium_proxy: Option<bool>,
    pub(crate) proxy_country: Option<String>,
    pub(crate) wait: Option<u32>,
    pub(crate) wait_for: Option<String>,
    pub(crate) params: Params,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Params(pub(crate) BTreeMap<String, String>);

impl RequestOptions {
    pub(super) fn is_key(name: &str) -> bool {
        name == "params" || Neutral::ALL.iter().any(|option| option.name() == name)
    }

    /// The neutral options that are set.
    pub(crate) fn neutral(&self) -> impl Iterator<Item = (Neutral, String)> + use<> {
        let values = [
            self.js_render.map(|on| on.to_string()),
            self.premium_proxy.map(|on| on.to_string()),
            self.proxy_country.clone(),
            self.wait.map(|millis| millis.to_string()),
            self.wait_for.clone(),
        ];
        let set = Neutral::ALL.into_iter().zip(values);
        set.filter_map(|(option, value)| Some((option, option.normal(&value?))))
    }
}

impl Params {
    pub(super) fn of(value: &DeValue<'_>) -> Option<Self> {
        let pairs = value.as_table()?.iter().map(|(name, value)| {
            let value = Some(value.get_ref()).filter(|value| !value.is_table())?;
            Some((name.get_ref().to_string(), as_text(value)))
        });
        pairs.collect::<Option<_>>().map(Self)
    }
}

impl Value for Params {
    fn read(text: &str) -> Result<Self, String> {
        let params = DeValue::parse(text).ok().and_then(|value| Self::of(value.get_ref()));
        params
            .ok_or_else(|| "write it like { device = \"mobile\" }, with JSON in quotes".to_owned())
    }

    fn toml(&self) -> String {
        let pairs =
            self.0.iter().map(|(name, value)| format!("{} = {}", quoted(name), quoted(value)));
        format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
    }
}

/// A TOML string on one line, which is also valid as a key. Every JSON escape is valid in TOML.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
