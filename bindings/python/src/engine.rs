//! What one client's fetches share.

use std::borrow::Cow;
use std::env;
use std::sync::Arc;

use pyo3::prelude::*;
use retrywise_binding::Client;
use retrywise_core::{Cost, Request, RequestError, Rules};

use crate::policy::Policy;
use crate::{bad_policy, bad_request};

/// A Python callable that wakes one waiting fetch.
pub(crate) type Waker = Arc<Py<PyAny>>;

/// Python's `Executor` extends it.
#[pyclass(frozen, subclass, module = "retrywise._core")]
pub(crate) struct Engine {
    pub(crate) client: Arc<Client<Waker>>,
    /// For what is no page, such as a robots.txt.
    pub(crate) unchecked: Rules,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        provider: &str,
        policy: &Policy,
        key: Option<&str>,
        base_url: Option<&str>,
    ) -> PyResult<Self> {
        let read = |variable: &str| env::var(variable).ok();
        let client =
            Client::new(policy.rules(provider)?, key, base_url, read).map_err(bad_policy)?;
        Ok(Self { client: client.into(), unchecked: policy.unchecked().rules(provider)? })
    }

    fn announcements(&self, has_its_own_key: bool) -> Vec<String> {
        self.client.announcements(has_its_own_key)
    }

    #[getter]
    fn is_api(&self) -> bool {
        self.client.rules.provider().is_api()
    }

    #[getter]
    fn has_accounts(&self) -> bool {
        !self.client.rules.named_accounts().is_empty()
    }

    #[getter]
    fn has_a_cache(&self) -> bool {
        self.client.rules.cache_dir().is_some()
    }

    #[getter]
    fn is_offline(&self) -> bool {
        self.client.rules.is_offline()
    }

    fn prepare_to_fork(&self) -> PyResult<()> {
        self.client.prepare_to_fork().map_err(bad_policy)
    }

    #[getter]
    fn has_a_direct_account(&self) -> bool {
        self.client.rules.named_accounts().iter().any(|it| !it.rules().provider().is_api())
    }

    #[getter]
    fn default_base_url(&self) -> Option<&'static str> {
        self.client.rules.provider().base_url()
    }

    #[getter]
    fn retries(&self) -> u32 {
        self.client.rules.retries()
    }

    #[getter]
    fn max_answer_bytes(&self) -> u64 {
        self.client.rules.max_answer_bytes()
    }

    fn redact_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.client.secrets.redact(text)
    }

    fn blank_text(&self, message: &str) -> String {
        self.client.secrets.blank(message)
    }

    /// Whether a parameter is secret, and can be left out of a request that is stored.
    fn is_credential(&self, param: &str) -> bool {
        self.client.rules.provider().is_credential(param)
    }

    #[getter]
    fn key_param(&self) -> Option<&'static str> {
        self.client.rules.provider().key_param()
    }

    /// Credits, uncertain credits, bytes, slots held, slots allowed, fetches in the queue, and money.
    fn counts(&self) -> (u64, u64, u64, u32, u32, usize, Option<String>) {
        let (usage, waiting) = self.client.usage();
        let Cost { credits, credits_uncertain, bytes, .. } = usage.spent;
        let money = usage.money.map(|money| money.exact());
        (credits, credits_uncertain, bytes, usage.in_flight, usage.slots, waiting, money)
    }

    /// The target's parameters with those that its Extract mode implies, before any route's.
    fn params(&self, target: Target) -> PyResult<Vec<(String, String)>> {
        Ok(target.into_request(&self.client.rules, false).map_err(bad_request)?.params().to_vec())
    }
}

/// The method, URL, parameters, headers and Extract mode.
#[derive(FromPyObject)]
pub(crate) struct Target(
    String,
    String,
    Vec<(String, String)>,
    Vec<(String, Vec<u8>)>,
    Option<String>,
);

impl Target {
    pub(crate) fn into_request(self, rules: &Rules, strict: bool) -> Result<Request, RequestError> {
        let Self(method, url, params, headers, extract) = self;
        let mut request = Request::get(url)?;
        request.set_method(&method)?;
        params.into_iter().for_each(|(name, value)| request.set_param(name, value));
        for (name, value) in headers {
            // An adapter's own library sends the headers, and may take one that we would not.
            request
                .add_header(&name, &value)
                .or_else(|it| if strict { Err(it) } else { Ok(()) })?;
        }
        if let Some(mode) = extract {
            rules.provider().extract(&mut request, &mode)?;
        }
        Ok(request)
    }
}
