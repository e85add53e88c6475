//! Where each account's tries go, and the secrets of them all.

use std::borrow::Cow;
use std::env;

use pyo3::prelude::*;
use retrywise_core::secrets::Secrets;
use retrywise_core::{Endpoint, Rules, Unwrapped, Verdict};

use crate::bad_policy;

pub(crate) struct Accounts {
    /// Each endpoint and its proxy's URL, in the order of [`Rules::accounts`].
    pub(crate) connections: Vec<(Endpoint, Option<String>)>,
    secrets: Vec<Secrets>,
}

impl Accounts {
    pub(crate) fn new(rules: &Rules, key: Option<&str>, base_url: Option<&str>) -> PyResult<Self> {
        let (provider, read) = (rules.provider(), |variable: &str| env::var(variable).ok());
        let connections = if rules.named_accounts().is_empty() {
            let key = key.map(str::to_owned).or_else(|| read(provider.key_variable()?));
            vec![(rules.endpoint(key.as_deref(), base_url).map_err(bad_policy)?, None)]
        } else if base_url.is_some() {
            return Err(bad_policy(
                "the policy has accounts, so each has its own address; give base_url there, and \
                 leave out the base URL here",
            ));
        } else {
            let given = key.map(|key| (provider, key));
            let named = rules.named_accounts().iter().map(|account| account.connect(read, given));
            named.collect::<Result<_, _>>().map_err(bad_policy)?
        };
        let secrets = connections.iter().map(|(endpoint, proxy)| {
            let mut secrets = endpoint.secrets().clone();
            proxy.iter().for_each(|url| secrets.add_url(url));
            secrets
        });
        Ok(Self { secrets: secrets.collect(), connections })
    }

    pub(crate) fn redact<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.secrets.iter().fold(Cow::Borrowed(text), |text, secrets| match secrets.redact(&text) {
            Cow::Owned(redacted) => Cow::Owned(redacted),
            Cow::Borrowed(_) => text,
        })
    }

    pub(crate) fn redact_unwrapped(&self, unwrapped: &mut Unwrapped) {
        self.secrets.iter().for_each(|secrets| unwrapped.redact(secrets));
    }

    pub(crate) fn blank(&self, message: String) -> String {
        self.secrets.iter().fold(message, |message, secrets| secrets.blank(&message))
    }

    pub(crate) fn redact_code(&self, verdict: &mut Verdict) {
        self.secrets.iter().for_each(|secrets| secrets.redact_code(verdict));
    }
}
