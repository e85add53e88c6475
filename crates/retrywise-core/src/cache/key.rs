//! Which requests share a page. Caches hold these keys, so a change to how one is made would buy
//! every stored page again.

use std::collections::BTreeSet;

use http::Method;

use crate::policy::RequestOptions;
use crate::profile::{Endpoint, Provider};
use crate::types::secrets::Secrets;
use crate::types::{Identity, Request};

/// These shape only how a page travels. It is stored decoded.
const TRANSFER_HEADERS: [&str; 3] = ["accept-encoding", "connection", "proxy-authorization"];

/// What a client's addresses and keys mean for its cache.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// Those that are not their provider's own, so that a sandbox's pages answer no real request.
    base_urls: BTreeSet<String>,
    /// Nor does what a user's provider file takes for a page.
    files: BTreeSet<Identity>,
    pub(crate) secrets: Secrets,
}

impl Scope {
    /// For a client whose accounts are at these endpoints.
    pub fn of<'a>(endpoints: impl IntoIterator<Item = &'a Endpoint>) -> Self {
        let mut scope = Self::default();
        for endpoint in endpoints {
            let given = endpoint.base_url().trim_end_matches('/');
            let own = endpoint.provider().base_url().unwrap_or_default().trim_end_matches('/');
            scope.base_urls.extend((given != own).then(|| given.to_owned()));
            scope.files.extend(endpoint.provider().cache_scope());
            scope.secrets.extend(endpoint.secrets());
        }
        scope
    }

    /// The key of a request in this provider's words, to which its host's settings add `options`.
    /// None if its page is not for the cache.
    pub(crate) fn key(
        &self,
        provider: Provider,
        request: &Request,
        options: &RequestOptions,
    ) -> Option<Identity> {
        let mut request = request.clone();
        for (name, value) in &options.params.0 {
            if request.param(name).is_none() {
                request.set_param(name, value);
            }
        }
        if request.method() != Method::GET || request.is_personal() {
            return None;
        }
        request.retain_headers(|name| !TRANSFER_HEADERS.contains(&name));
        provider.remove_forwarding(&mut request);
        let neutral = provider.take_options(&mut request, options.neutral());
        // Any other parameter means what it does only to its own provider.
        let has_raw_params = !request.params().is_empty()
            || request.headers().keys().any(|it| provider.param_in_header(it.as_str()).is_some());
        let dialect = if has_raw_params { provider.name() } else { "" };
        neutral.into_iter().for_each(|(option, value)| request.set_param(option.name(), value));
        let identity = provider.identity(&request).within(dialect.as_bytes());
        let identity = self.files.iter().fold(identity, |identity, file| identity.within(&file.0));
        Some(self.base_urls.iter().fold(identity, |identity, url| identity.within(url.as_bytes())))
    }
}
