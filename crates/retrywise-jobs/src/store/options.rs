//! What every request of a job has in common, kept so that a change to it is noticed.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise_core::secrets::BLANK;
use retrywise_core::{Identity, Provider};
use retrywise_input::Parts;
use serde::{Deserialize, Serialize};

/// Headers, the body and some parameters may hold secrets, so only their digests are kept.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct CommonOptions {
    pub(super) provider: String,
    method: String,
    params: BTreeMap<String, String>,
    headers: BTreeMap<String, Vec<String>>,
    body: String,
}

impl CommonOptions {
    pub(super) fn new(provider: Provider, defaults: &Parts) -> Self {
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &defaults.headers {
            headers.entry(name.to_ascii_lowercase()).or_default().push(digest(value.as_bytes()));
        }
        let param = |(name, value): &(String, String)| match provider.is_secret_param(name) {
            true => (name.clone(), digest(value.as_bytes())),
            false => (name.clone(), value.clone()),
        };
        Self {
            provider: provider.name().to_owned(),
            method: defaults.method.as_deref().unwrap_or("GET").to_ascii_uppercase(),
            params: defaults.params.iter().map(param).collect(),
            headers,
            body: digest(defaults.body.as_deref().unwrap_or_default()),
        }
    }

    /// These stored options, as this release would have stored them. An earlier one may have kept
    /// in the clear a parameter that now counts as secret, and that is no change to the job.
    pub(super) fn updated(mut self, now: &Self) -> Self {
        for (name, value) in &mut self.params {
            let digest = digest(value.as_bytes());
            if now.params.get(name) == Some(&digest) {
                *value = digest;
            }
        }
        self
    }

    /// Blanks the secret parameters' values in the command that was stored with these options.
    pub(super) fn blank(&self, command: String) -> String {
        // A provider file is not at hand here, and the run that read it has blanked its secrets.
        let provider = self.provider.parse().unwrap_or(Provider::DIRECT);
        let secrets = self.params.iter().filter(|(name, _)| provider.is_secret_param(name));
        secrets.fold(command, |command, (name, value)| {
            let quoted = value.replace('\'', r"'\''");
            command.replace(&format!("{name}={quoted}"), &format!("{name}={BLANK}"))
        })
    }

    /// What these options had that `now` has not, in words that follow "was started with".
    pub(super) fn difference(&self, now: &Self, provider: Provider) -> String {
        if self.provider != now.provider {
            format!("--provider {}, not {}", self.provider, now.provider)
        } else if self.method != now.method {
            format!("the method {}, not {}", self.method, now.method)
        } else if let Some(name) = first_difference(&self.params, &now.params) {
            match (self.params.get(name), now.params.get(name)) {
                (Some(_), _) if provider.is_secret_param(name) => {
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

fn digest(secret: &[u8]) -> String {
    BASE64_STANDARD.encode(Identity::of([secret]).0)
}

fn first_difference<'a, V: PartialEq>(
    one: &'a BTreeMap<String, V>,
    other: &'a BTreeMap<String, V>,
) -> Option<&'a String> {
    one.keys().chain(other.keys()).find(|&name| one.get(name) != other.get(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_key(value: &str) -> CommonOptions {
        let params = vec![("key".to_owned(), value.to_owned())];
        CommonOptions::new(Provider::ZENROWS, &Parts { params, ..Parts::default() })
    }

    #[test]
    fn a_parameter_that_the_first_release_stored_in_the_clear_is_no_change() {
        let stored =
            || CommonOptions { params: [("key".into(), "hush".into())].into(), ..with_key("") };
        assert!(stored().updated(&with_key("hush")) == with_key("hush"));
        assert!(with_key("hush").updated(&with_key("hush")) == with_key("hush"));

        let other = with_key("other");
        assert_eq!(
            stored().updated(&other).difference(&other, Provider::ZENROWS),
            "another key parameter"
        );
    }
}
