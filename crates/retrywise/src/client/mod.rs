//! The async client.

mod builder;
mod call;
mod many;
mod relay;
mod request;
mod send;
mod watch;

use std::borrow::Cow;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;

use retrywise_core::{Cookies, Endpoint, Fetch, Fields, Identity, Provider, Try, Usage};

pub use self::builder::ClientBuilder;
pub use self::many::FetchMany;
pub use self::request::RequestBuilder;
use crate::cache::{Cache, Entry};
use crate::executor::Executor;
use crate::marker::{AnyProvider, Async, Mode};
use crate::orphans::Orphans;
use crate::page_rules::PageRules;
use crate::response::Answer;
use crate::transport::Transport;

type OnRetry = Arc<dyn Fn(&Try) + Send + Sync>;

/// Makes calls through any one provider, under one policy. Its methods are those of [`ClientOf`].
pub type Client = ClientOf<AnyProvider, Async>;

/// What every client is. `P` says whose typed parameters its requests have, and `M` whether they
/// block: see [`marker`](crate::marker).
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap. Make one
/// client for each key, and clone it. Dropping a call's future cancels it. A try that is in flight
/// through an API goes on, and its page goes to the next identical request within 10 minutes.
#[derive(Clone)]
pub struct ClientOf<P, M> {
    inner: Arc<Inner>,
    provider: PhantomData<P>,
    mode: M,
}

#[derive(Clone)]
struct Inner {
    executor: Executor,
    /// In the order of the rules' accounts.
    accounts: Vec<Upstream>,
    /// The transports are another client's, and so their bytes go to another meter.
    is_guest: bool,
    on_retry: Option<OnRetry>,
    page_rules: PageRules,
    /// Where a big page goes while it arrives, if not to memory.
    spool: Option<Arc<Path>>,
    cache: Option<Cache>,
    orphans: Arc<Orphans<call::Ended>>,
}

/// Where one account's tries go, and how.
#[derive(Clone)]
struct Upstream {
    endpoint: Endpoint,
    transport: Transport,
}

impl<M: Mode> ClientOf<AnyProvider, M> {
    /// Starts a client for this provider.
    pub fn builder(provider: Provider) -> ClientBuilder<Self> {
        ClientBuilder::new(provider)
    }

    /// A GET for this URL. Await it, or `send` it, to make the call.
    pub fn get(&self, url: impl Into<String>) -> RequestBuilder<AnyProvider, M> {
        self.request(url)
    }
}

impl<P> ClientOf<P, Async> {
    /// Fetches each of these URLs once, and gives the results as they end.
    pub fn fetch_many<I>(&self, urls: I) -> FetchMany<I::IntoIter, P>
    where
        I: IntoIterator<Item: Into<String>>,
    {
        FetchMany::new(self.plain(), urls.into_iter())
    }
}

impl<P, M: Mode> ClientOf<P, M> {
    /// A POST to this URL. Give it a [`body`](RequestBuilder::body).
    pub fn post(&self, url: impl Into<String>) -> RequestBuilder<P, M> {
        self.request(url).method("POST")
    }

    /// A PUT to this URL.
    pub fn put(&self, url: impl Into<String>) -> RequestBuilder<P, M> {
        self.request(url).method("PUT")
    }

    /// Who carries this client's requests.
    pub fn provider(&self) -> Provider {
        self.inner.executor.rules().provider()
    }

    /// The proxy in use, if any, in words for a log. Its user and password are left out.
    pub fn proxy_in_use(&self) -> Option<String> {
        let mut proxies = self.inner.accounts.iter().map(|account| account.transport.proxies());
        proxies.find(|proxies| !proxies.is_empty()).map(ToString::to_string)
    }

    /// What this client and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.inner.executor.usage()
    }

    pub(crate) fn request(&self, url: impl Into<String>) -> RequestBuilder<P, M> {
        RequestBuilder::new(self.plain(), url.into(), self.mode.clone())
    }

    /// The same client, as the one kind that makes the calls.
    pub(crate) fn plain(&self) -> Client {
        ClientOf { inner: self.inner.clone(), provider: PhantomData, mode: Async }
    }
}

/// What the `retrywise` binary's own crates build on.
#[doc(hidden)]
impl Client {
    fn of(inner: Inner) -> Self {
        Self { inner: inner.into(), provider: PhantomData, mode: Async }
    }

    /// The address that stands in for the provider's own, if any, and a digest of the proxies with
    /// their logins.
    pub fn addresses(&self) -> (Option<String>, Identity) {
        let accounts = &self.inner.accounts;
        let proxies = accounts.iter().flat_map(|account| account.transport.proxies().urls());
        (accounts[0].endpoint.other_address(), Identity::of(proxies.map(str::as_bytes)))
    }

    /// A client for another key, with state of its own and this one's connections. It is for a
    /// policy with no `[accounts]`.
    pub fn for_key(&self, key: &str) -> Result<Self, crate::Error> {
        let Inner { executor, accounts, cache, .. } = &*self.inner;
        let Upstream { endpoint, transport } = &accounts[0];
        let endpoint = Endpoint::new(self.provider(), Some(key), Some(endpoint.base_url()))?;
        Ok(Self::of(Inner {
            executor: executor.for_account(endpoint.account_secret(None))?,
            cache: cache.as_ref().map(|cache| cache.at(&endpoint, Cookies::Given)),
            accounts: vec![Upstream { endpoint, transport: transport.clone() }],
            is_guest: true,
            orphans: Arc::default(),
            ..Inner::clone(&self.inner)
        }))
    }

    /// This client, with its big pages [spooled](crate::Answer::spooled) to `.spool-*` files in
    /// this folder. The caller sweeps those that a kill leaves.
    #[must_use]
    pub fn spooling_to(&self, folder: &Path) -> Self {
        Self::of(Inner { spool: Some(folder.into()), ..Inner::clone(&self.inner) })
    }

    /// This client, with a cache that stores and serves only the bodies that pass this filter.
    #[must_use]
    pub fn caching_only(&self, filter: fn(&[u8]) -> bool) -> Self {
        let cache = self.cache().map(|cache| cache.filtered(filter));
        Self::of(Inner { cache, ..Inner::clone(&self.inner) })
    }

    /// Whether the cache would answer this fetch. It blocks.
    pub fn has_cached(&self, fetch: &Fetch) -> bool {
        self.cache().and_then(|cache| cache.entry(fetch)).is_some_and(Entry::has_a_page)
    }

    /// The bytes with this client's keys blanked out.
    pub fn redact<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.inner.accounts.iter().fold(bytes.into(), |bytes, Upstream { endpoint, .. }| {
            let redacted = endpoint.redact(&bytes);
            if let Cow::Owned(redacted) = redacted { redacted.into() } else { bytes }
        })
    }

    /// A stored page's fields with this client's keys blanked out, as a fetch gives them.
    pub fn redact_fields(&self, fields: Fields) -> Fields {
        let endpoints = self.inner.accounts.iter().map(|account| &account.endpoint);
        endpoints.fold(fields, |fields, endpoint| endpoint.secrets().redact_fields(&fields))
    }

    /// Whether a body repeats one of this client's keys. It blocks if the body is spooled.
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

    pub fn executor(&self) -> &Executor {
        &self.inner.executor
    }
}

impl<P, M: Mode> fmt::Debug for ClientOf<P, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("provider", &self.provider()).finish_non_exhaustive()
    }
}
