//! What the cache must know of a client, and cannot see in its requests.

use std::collections::BTreeSet;

use url::Url;

use super::Cookies;
use crate::profile::Endpoint;
use crate::types::Identity;
use crate::types::secrets::Secrets;

/// What a client's addresses, proxies, keys and cookies mean for its cache.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Each account's address, in the order of the rules' accounts.
    accounts: Vec<Address>,
    pub(super) cookies: Cookies,
    pub(super) secrets: Secrets,
}

/// Where one account's tries go.
#[derive(Clone, Debug, Default)]
pub(super) struct Address {
    /// The API's address, if it is not the provider's own. This keeps a sandbox's pages from
    /// answering real requests.
    pub(super) base_url: Option<String>,
    /// A hash of how a user's provider file defines a page.
    pub(super) file: Option<Identity>,
    pub(super) proxy: Option<Identity>,
}

impl Scope {
    /// For a client whose accounts are at these endpoints.
    pub fn of<'a>(endpoints: impl IntoIterator<Item = &'a Endpoint>) -> Self {
        let mut scope = Self::default();
        for endpoint in endpoints {
            let given = endpoint.base_url().trim_end_matches('/');
            let own = endpoint.provider().base_url().unwrap_or_default().trim_end_matches('/');
            scope.accounts.push(Address {
                base_url: (given != own).then(|| given.to_owned()),
                file: endpoint.provider().cache_scope(),
                proxy: None,
            });
            scope.secrets.extend(endpoint.secrets());
        }
        scope
    }

    /// Adds the URL of each account's proxy. A proxy in front of an API does not affect the page.
    #[must_use]
    pub fn with_proxies<'a>(mut self, proxies: impl IntoIterator<Item = Option<&'a str>>) -> Self {
        for (account, proxy) in self.accounts.iter_mut().zip(proxies) {
            account.proxy = proxy.map(proxy_identity);
        }
        self
    }

    /// Sets how the client handles cookies.
    #[must_use]
    pub fn with_cookies(self, cookies: Cookies) -> Self {
        Self { cookies, ..self }
    }

    pub(super) fn address(&self, account: usize) -> Address {
        self.accounts.get(account).cloned().unwrap_or_default()
    }

    /// Scopes a key to all the client's addresses together, as release 0.2 did.
    pub(super) fn within_all(&self, key: Identity) -> Identity {
        let files: BTreeSet<_> = self.accounts.iter().filter_map(|account| account.file).collect();
        let urls: BTreeSet<_> =
            self.accounts.iter().flat_map(|account| &account.base_url).collect();
        let key = files.iter().fold(key, |key, file| key.within(&file.0));
        urls.iter().fold(key, |key, url| key.within(url.as_bytes()))
    }
}

/// Identifies a proxy, including its login, since proxy vendors select the country there.
fn proxy_identity(url: &str) -> Identity {
    let url = url.trim();
    let default_scheme = if url.contains("://") { "" } else { "http://" };
    let parsed = Url::parse(&format!("{default_scheme}{url}"));
    Identity::of([parsed.as_ref().map_or(url, Url::as_str).as_bytes()])
}
