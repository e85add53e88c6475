//! What the fetches of one client share.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;

use napi::Result;
use napi::bindgen_prelude::{Buffer, Uint8Array};
use napi_derive::napi;
use retrywise_binding::Client;
use retrywise_core::{Money, NamedAccount, Provider, Usage};

use crate::fetch::Fetch;
use crate::input::{Layer, RequestParts, policy_of};
use crate::invalid;

/// An account at an API.
#[napi(object)]
pub struct Address {
    /// The provider's name, if it is a built-in one.
    pub provider: Option<String>,
    /// Where it is.
    pub base_url: String,
    /// The key, which must go nowhere else.
    pub key: String,
}

/// The environment variable for the key of the scraping API with this name, or in this file.
#[napi(catch_unwind)]
pub fn key_variable(name: String) -> Result<String> {
    let provider = Provider::find(&name, |path| File::open(path)).map_err(invalid)?;
    let variable = provider.key_variable().map(String::from);
    variable.ok_or_else(|| invalid(format!("{provider} is not a scraping API; use wrapFetch")))
}

/// What a client's fetches share. One that waits is woken by the id that JavaScript gave it.
#[napi]
pub struct Engine(pub(crate) Arc<Client<u32>>);

#[napi]
impl Engine {
    /// Checks the settings. `environment` is `process.env`,
    /// which in a worker is not the process's.
    #[napi(constructor, catch_unwind)]
    pub fn new(
        provider: String,
        layers: Vec<Layer>,
        key: Option<String>,
        base_url: Option<String>,
        environment: Option<Vec<(String, String)>>,
    ) -> Result<Self> {
        let policy = policy_of(layers)?;
        let rules = retrywise_binding::rules(&provider, &policy).map_err(invalid)?;
        let has_a_proxy = |account: &&NamedAccount| {
            !account.rules().provider().is_api() && account.variables().next().is_some()
        };
        if rules.provider().is_api()
            && let Some(account) = rules.named_accounts().iter().find(has_a_proxy)
        {
            return Err(invalid(format!(
                "the account {:?} has a proxy, which Node's fetch cannot be given here; leave \
                 that account out, or use wrapFetch with a dispatcher",
                account.name()
            )));
        }
        let environment: HashMap<_, _> = environment.into_iter().flatten().collect();
        let read = |variable: &str| environment.get(variable).cloned();
        let client = Client::new(rules, key.as_deref(), base_url.as_deref(), read);
        Ok(Self(client.map_err(invalid)?.into()))
    }

    /// Checks a request and starts its fetch.
    #[napi(catch_unwind)]
    pub fn fetch(&self, id: u32, parts: RequestParts) -> Result<Fetch> {
        let core = parts.fetch(&self.0.rules).map_err(invalid)?;
        Ok(Fetch {
            id,
            identity: core.page_identity(),
            inner: Arc::new(retrywise_binding::Fetch::new(self.0.clone(), core).into()),
        })
    }

    /// The accounts at APIs, in the policy's order.
    #[napi(catch_unwind)]
    pub fn addresses(&self) -> Vec<Address> {
        let addresses = self.0.connections.iter().filter_map(|(endpoint, _)| {
            let provider = endpoint.provider();
            provider.is_api().then(|| Address {
                provider: Provider::ALL.contains(&provider).then(|| provider.name().into()),
                base_url: endpoint.base_url().into(),
                key: endpoint.key().into(),
            })
        });
        addresses.collect()
    }

    /// Where the key of each provider file goes, the first time that this process uses it.
    #[napi(catch_unwind)]
    pub fn announcements(&self, has_its_own_key: bool) -> Vec<String> {
        self.0.announcements(has_its_own_key)
    }

    /// The `Usage` of `src/report.ts`, as JSON.
    #[napi(catch_unwind)]
    pub fn usage(&self) -> String {
        let (Usage { spent, money, in_flight, slots, .. }, waiting) = self.0.usage();
        let usage = serde_json::json!({
            "credits": spent.credits,
            "credits_uncertain": spent.credits_uncertain,
            "bytes": spent.bytes,
            "cost": money.map(Money::exact),
            "in_flight": in_flight,
            "slots": slots,
            "waiting": waiting,
        });
        usage.to_string()
    }

    /// The largest answer after decompression.
    #[napi(getter)]
    pub fn max_answer_bytes(&self) -> f64 {
        self.0.rules.max_answer_bytes() as f64
    }

    /// Whether the policy names a cache.
    #[napi(getter)]
    pub fn has_cache(&self) -> bool {
        self.0.rules.cache_dir().is_some()
    }

    /// Whether nothing may be sent.
    #[napi(getter)]
    pub fn is_offline(&self) -> bool {
        self.0.rules.is_offline()
    }

    /// A warning, once the cache has failed, and only once.
    #[napi(catch_unwind)]
    pub fn cache_problem(&self) -> Option<String> {
        self.0.cache()?.take_problem()
    }

    /// The text with every key blanked out, if it holds one.
    #[napi]
    pub fn redact(&self, text: Uint8Array) -> Option<Buffer> {
        let Cow::Owned(blanked) = self.0.secrets.redact(&text) else { return None };
        Some(blanked.into())
    }

    /// A message without the keys, and without the secrets of any URL in it.
    #[napi]
    pub fn blank(&self, message: String) -> String {
        self.0.secrets.blank(&message)
    }
}
