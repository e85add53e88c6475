//! The async client.

mod builder;
mod many;
mod relay;
mod request;
mod send;
mod watch;

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use retrywise_core::{Cookies, Endpoint, Fetch, Identity, Provider, Try, Usage};

pub use self::builder::ClientBuilder;
pub use self::many::FetchMany;
pub use self::request::RequestBuilder;
pub use self::watch::Activity;
use crate::backend::Store;
use crate::cache::{Cache, Entry};
use crate::executor::Executor;
use crate::page_rules::PageRules;
use crate::response::Answer;
use crate::transport::Transport;

type OnRetry = Arc<dyn Fn(&Try) + Send + Sync>;

/// Makes calls through one provider, under one policy.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap. Make one
/// client for each key, and clone it. Dropping a call's future cancels it; if a try was in flight
/// it counts as maybe charged.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    executor: Executor,
    store: Arc<dyn Store>,
    /// In the order of the rules' accounts.
    accounts: Vec<Upstream>,
    /// The transports are another client's, and so their bytes go to another meter.
    is_guest: bool,
    on_retry: Option<OnRetry>,
    page_rules: PageRules,
    /// Where a big page goes while it arrives, if not to memory.
    spool: Option<Arc<Path>>,
    cache: Option<Cache>,
}

/// Where one account's tries go, and how.
#[derive(Clone)]
struct Upstream {
    endpoint: Endpoint,
    transport: Transport,
}

impl Client {
    /// Starts a client for this provider.
    pub fn builder(provider: Provider) -> ClientBuilder {
        ClientBuilder::new(provider)
    }

    /// A GET for this URL. Await it to make the call.
    pub fn get(&self, url: impl Into<String>) -> RequestBuilder {
        RequestBuilder::new(self.clone(), url.into())
    }

    /// A POST for this URL.
    pub fn post(&self, url: impl Into<String>) -> RequestBuilder {
        self.get(url).method("POST")
    }

    /// A PUT for this URL.
    pub fn put(&self, url: impl Into<String>) -> RequestBuilder {
        self.get(url).method("PUT")
    }

    /// Fetches each of these URLs once, and gives the results as they end.
    pub fn fetch_many<I>(&self, urls: I) -> FetchMany<I::IntoIter>
    where
        I: IntoIterator<Item: Into<String>>,
    {
        FetchMany::new(self.clone(), urls.into_iter())
    }

    /// Who carries this client's requests.
    pub fn provider(&self) -> Provider {
        self.0.executor.rules().provider()
    }

    /// The proxy in use, if any, in words for a log. Its user and password are left out.
    pub fn proxy_in_use(&self) -> Option<String> {
        let mut proxies = self.0.accounts.iter().map(|account| account.transport.proxies());
        proxies.find(|proxies| !proxies.is_empty()).map(ToString::to_string)
    }

    /// The address that stands in for the provider's own, if any, and a digest of the proxies with
    /// their logins.
    #[doc(hidden)]
    pub fn addresses(&self) -> (Option<String>, Identity) {
        let accounts = &self.0.accounts;
        let proxies = accounts.iter().flat_map(|account| account.transport.proxies().urls());
        (accounts[0].endpoint.other_address(), Identity::of(proxies.map(str::as_bytes)))
    }

    /// What this client and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.0.executor.usage()
    }

    /// A client for another key, with state of its own and this one's connections. It is for a
    /// policy with no `[accounts]`.
    #[doc(hidden)]
    pub fn for_key(&self, key: &str) -> Result<Self, crate::Error> {
        let Inner { executor, store, accounts, on_retry, .. } = &*self.0;
        let Upstream { endpoint, transport } = &accounts[0];
        let endpoint = Endpoint::new(self.provider(), Some(key), Some(endpoint.base_url()))?;
        let rules = executor.rules().clone();
        Ok(Self(Arc::new(Inner {
            executor: Executor::in_store(rules, &**store, vec![endpoint.account_secret()])?,
            store: store.clone(),
            cache: self.0.cache.as_ref().map(|cache| cache.at(&endpoint, Cookies::Given)),
            accounts: vec![Upstream { endpoint, transport: transport.clone() }],
            is_guest: true,
            on_retry: on_retry.clone(),
            page_rules: self.0.page_rules.clone(),
            spool: None,
        })))
    }

    /// This client, with its big pages [spooled](crate::Answer::spooled) to `.spool-*` files in
    /// this folder. The caller sweeps those that a kill leaves.
    #[doc(hidden)]
    #[must_use]
    pub fn spooling_to(&self, folder: &Path) -> Self {
        Self(Arc::new(Inner { spool: Some(folder.into()), ..Inner::clone(&self.0) }))
    }

    /// This client, with a cache that stores and serves only the bodies that pass this filter.
    #[doc(hidden)]
    #[must_use]
    pub fn caching_only(&self, filter: fn(&[u8]) -> bool) -> Self {
        let cache = self.0.cache.as_ref().map(|cache| cache.filtered(filter));
        Self(Arc::new(Inner { cache, ..Inner::clone(&self.0) }))
    }

    /// Whether the cache would answer this fetch. It blocks.
    #[doc(hidden)]
    pub fn has_cached(&self, fetch: &Fetch) -> bool {
        self.0.cache.as_ref().and_then(|cache| cache.entry(fetch)).is_some_and(Entry::has_a_page)
    }

    /// The bytes with this client's keys blanked out.
    #[doc(hidden)]
    pub fn redact<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.accounts.iter().fold(bytes.into(), |bytes, Upstream { endpoint, .. }| {
            let redacted = endpoint.redact(&bytes);
            if let Cow::Owned(redacted) = redacted { redacted.into() } else { bytes }
        })
    }

    /// Whether a body repeats one of this client's keys. It blocks if the body is spooled.
    #[doc(hidden)]
    pub fn has_key_in(&self, answer: &Answer) -> bool {
        const CHUNK_BYTES: u64 = 256 << 10;
        const LONGEST_KEY: usize = 4096;

        let has_key = |bytes: &[u8]| matches!(self.redact(bytes), Cow::Owned(_));
        let Some(mut file) = answer.spooled().and_then(|path| File::open(path).ok()) else {
            return has_key(answer.bytes());
        };
        let mut window = Vec::new();
        while let Ok(1..) = file.by_ref().take(CHUNK_BYTES).read_to_end(&mut window) {
            if has_key(&window) {
                return true;
            }
            window.drain(..window.len().saturating_sub(LONGEST_KEY));
        }
        false
    }

    #[doc(hidden)]
    pub fn executor(&self) -> &Executor {
        &self.0.executor
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("provider", &self.provider()).finish_non_exhaustive()
    }
}
