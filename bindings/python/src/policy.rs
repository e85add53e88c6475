//! The policy, with every value as the text that a policy file would hold.

use std::path::PathBuf;

use pyo3::prelude::*;
use retrywise_binding::Setting;
use retrywise_core::{Preset, Rules};

use crate::bad_policy;

#[pyclass(frozen, module = "retrywise._core")]
pub(crate) struct Policy(pub(crate) retrywise_core::Policy);

impl Policy {
    pub(crate) fn rules(&self, provider: &str) -> PyResult<Rules> {
        retrywise_binding::rules(provider, &self.0).map_err(bad_policy)
    }

    /// The same without the user's page checks and fields, for any host.
    pub(crate) fn unchecked(&self) -> Self {
        let none = Vec::<String>::new;
        let policy = retrywise_core::Policy::default();
        Self(
            policy
                .expect_text(none())
                .expect_selector(none())
                .reject_text(none())
                .missing_text(none())
                .missing_selector(none())
                .follow(none())
                .over(self.0.clone().without_fields()),
        )
    }
}

#[pymethods]
impl Policy {
    #[new]
    fn new(toml: &[u8], folder: PathBuf, settings: Vec<Setting>) -> PyResult<Self> {
        retrywise_binding::policy(toml, &folder, settings).map(Self).map_err(bad_policy)
    }

    fn over(&self, lower: &Self) -> Self {
        Self(self.0.clone().over(lower.0.clone()))
    }

    fn is_sdk(&self, provider: &str) -> PyResult<bool> {
        Ok(self.rules(provider)?.preset() == Preset::Sdk)
    }

    fn is_offline(&self, provider: &str) -> PyResult<bool> {
        Ok(self.rules(provider)?.is_offline())
    }

    fn key_variable(&self, provider: &str) -> PyResult<Option<&'static str>> {
        Ok(self.rules(provider)?.provider().key_variable())
    }

    fn has_routes(&self, provider: &str) -> bool {
        self.rules(provider).is_ok_and(|rules| rules.has_routes())
    }

    fn to_toml(&self, provider: &str) -> PyResult<String> {
        Ok(self.rules(provider)?.to_toml())
    }
}
