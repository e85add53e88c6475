//! What every request of a job has in common, kept so that a change to it is noticed.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise_core::{Identity, Provider};
use serde::{Deserialize, Serialize};

use crate::row::Fields;

/// Headers, cookies and the body may hold secrets, so only their digests are kept.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Options {
    pub(super) provider: String,
    method: String,
    params: BTreeMap<String, String>,
    headers: BTreeMap<String, Vec<String>>,
    body: String,
}

impl Options {
    pub(super) fn new(provider: Provider, defaults: &Fields) -> Self {
        let hidden = |secret: &[u8]| BASE64_STANDARD.encode(Identity::of([secret]).0);
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &defaults.headers {
            headers.entry(name.to_ascii_lowercase()).or_default().push(hidden(value.as_bytes()));
        }
        let param = |(name, value): &(String, String)| match Fields::is_secret_param(name) {
            true => (name.clone(), hidden(value.as_bytes())),
            false => (name.clone(), value.clone()),
        };
        Self {
            provider: provider.name().to_owned(),
            method: defaults.method.as_deref().unwrap_or("GET").to_ascii_uppercase(),
            params: defaults.params.iter().map(param).collect(),
            headers,
            body: hidden(defaults.body.as_deref().unwrap_or_default()),
        }
    }

    /// What these options had that `now` has not, in words that follow "was started with".
    pub(super) fn difference(&self, now: &Self) -> String {
        if self.provider != now.provider {
            format!("--provider {}, not {}", self.provider, now.provider)
        } else if self.method != now.method {
            format!("the method {}, not {}", self.method, now.method)
        } else if let Some(name) = first_difference(&self.params, &now.params) {
            match (self.params.get(name), now.params.get(name)) {
                (Some(_), _) if Fields::is_secret_param(name) => {
                    format!("another {name} parameter")
                }
                (Some(was), Some(is)) => format!("{name}={was}, not {name}={is}"),
                (Some(was), None) => format!("{name}={was}, which is now left out"),
                (None, _) => format!("no {name} parameter, and now has one"),
            }
        } else if let Some(name) = first_difference(&self.headers, &now.headers) {
            match (self.headers.contains_key(name), now.headers.contains_key(name)) {
                (true, true) => format!("another {name} header"),
                (true, false) => format!("a {name} header, which is now left out"),
                (false, _) => format!("no {name} header, and now has one"),
            }
        } else {
            "another body".to_owned()
        }
    }
}

fn first_difference<'a, V: PartialEq>(
    one: &'a BTreeMap<String, V>,
    other: &'a BTreeMap<String, V>,
) -> Option<&'a String> {
    one.keys().chain(other.keys()).find(|&name| one.get(name) != other.get(name))
}
