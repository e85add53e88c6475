//! Where each account's tries go.

use std::collections::HashMap;

use napi::Result;
use napi_derive::napi;
use retrywise_core::{Endpoint, NamedAccount, Provider, Rules};

use crate::invalid;

/// What a client was given to reach its accounts.
#[napi(object)]
pub struct Access {
    /// The key for the client's own provider.
    pub key: Option<String>,
    /// Another address for that provider.
    pub base_url: Option<String>,
    /// `process.env`, which in a worker is not the process's.
    pub environment: Vec<(String, String)>,
}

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

impl From<&Endpoint> for Address {
    fn from(endpoint: &Endpoint) -> Self {
        let provider = endpoint.provider();
        Self {
            provider: Provider::ALL.contains(&provider).then(|| provider.name().into()),
            base_url: endpoint.base_url().into(),
            key: endpoint.key().into(),
        }
    }
}

/// An endpoint for each of the rules' accounts. Without `access` there is no client, only a
/// wrapped `fetch`.
pub(crate) fn endpoints(rules: &Rules, access: Option<Access>) -> Result<Vec<Endpoint>> {
    let provider = rules.provider();
    let Some(Access { key, base_url, environment }) = access else {
        rules.require_no_routes().map_err(invalid)?;
        return Ok(vec![Endpoint::new(provider, None, None).map_err(invalid)?]);
    };
    if rules.named_accounts().is_empty() {
        let endpoint = rules.endpoint(key.as_deref(), base_url.as_deref());
        return Ok(vec![endpoint.map_err(invalid)?]);
    }
    if base_url.is_some() {
        return Err(invalid(
            "the policy has accounts, so each has its own address; give base_url there, and leave \
             out baseURL",
        ));
    }
    let environment: HashMap<_, _> = environment.into_iter().collect();
    let given = key.as_deref().map(|key| (provider, key));
    let connect = |account: &NamedAccount| {
        if !account.rules().provider().is_api() && account.variables().next().is_some() {
            return Err(invalid(format!(
                "the account {:?} has a proxy, which Node's fetch cannot be given here; leave \
                 that account out, or use wrapFetch with a dispatcher",
                account.name()
            )));
        }
        let connection = account.connect(|name| environment.get(name).cloned(), given);
        connection.map(|(endpoint, _)| endpoint).map_err(invalid)
    };
    rules.named_accounts().iter().map(connect).collect()
}
