//! The same clients, for code that is not async. Requests have the same setters, and end in
//! `send()` in place of `.await`.
//!
//! ```no_run
//! use retrywise::blocking::ZenRowsClient;
//!
//! let page = ZenRowsClient::from_env()?.fetch("https://example.com/").js_render(true).send()?;
//! println!("{}", page.text());
//! # Ok::<(), retrywise::Error>(())
//! ```
//!
//! Share one client between threads, by reference or by clone. It also works inside an async
//! runtime, but holds up that thread as any blocking call does.

pub(crate) mod runtime;

use retrywise_core::{Provider, Usage};

use self::runtime::Blocking;
use crate::marker::{AnyProvider, Async, ZenRows};
use crate::{ClientBuilder, Error, RequestBuilder, Response};

/// The blocking twin of [`crate::Client`]. Clones are cheap, and share its state.
#[derive(Clone, Debug)]
pub struct Client {
    client: crate::Client,
    runtime: Blocking,
}

impl Client {
    /// Starts a client for this provider.
    pub fn builder(provider: Provider) -> ClientBuilder<Self> {
        ClientBuilder::new(provider)
    }

    /// A GET for this URL. `send` it to make the call.
    pub fn get(&self, url: impl Into<String>) -> RequestBuilder<AnyProvider, Blocking> {
        self.client.get(url).blocking(&self.runtime)
    }

    /// A POST for this URL.
    pub fn post(&self, url: impl Into<String>) -> RequestBuilder<AnyProvider, Blocking> {
        self.client.post(url).blocking(&self.runtime)
    }

    /// A PUT for this URL.
    pub fn put(&self, url: impl Into<String>) -> RequestBuilder<AnyProvider, Blocking> {
        self.client.put(url).blocking(&self.runtime)
    }

    /// Who carries this client's requests.
    pub fn provider(&self) -> Provider {
        self.client.provider()
    }

    /// What this client and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.client.usage()
    }
}

/// The blocking twin of [`crate::ZenRowsClient`]. Clones are cheap, and share its state.
#[derive(Clone, Debug)]
pub struct ZenRowsClient {
    client: crate::ZenRowsClient,
    runtime: Blocking,
}

impl ZenRowsClient {
    /// A client with this key and the `pay-per-success` policy.
    pub fn new(api_key: impl Into<String>) -> Result<Self, Error> {
        Self::builder().api_key(api_key).build()
    }

    /// The same, with the key in `ZENROWS_API_KEY`.
    pub fn from_env() -> Result<Self, Error> {
        Self::builder().build()
    }

    /// Starts a client with a policy, an address or other settings of your own.
    pub fn builder() -> ClientBuilder<Self> {
        ClientBuilder::new(Provider::ZENROWS)
    }

    /// A GET for this page. `send` it to make the call.
    pub fn fetch(&self, url: impl Into<String>) -> RequestBuilder<ZenRows, Blocking> {
        self.client.fetch(url).blocking(&self.runtime)
    }

    /// The page's data as JSON: see [`crate::ZenRowsClient::extract`].
    pub fn extract(&self, url: impl Into<String>) -> RequestBuilder<ZenRows, Blocking> {
        self.client.extract(url).blocking(&self.runtime)
    }

    /// A POST to this URL. Give it a [`body`](RequestBuilder::body).
    pub fn post(&self, url: impl Into<String>) -> RequestBuilder<ZenRows, Blocking> {
        self.client.post(url).blocking(&self.runtime)
    }

    /// A PUT to this URL.
    pub fn put(&self, url: impl Into<String>) -> RequestBuilder<ZenRows, Blocking> {
        self.client.put(url).blocking(&self.runtime)
    }

    /// What this client and its clones have spent, and what they hold now.
    pub fn usage(&self) -> Usage {
        self.client.usage()
    }
}

impl ClientBuilder<Client> {
    /// Checks the settings, and makes the client and the thread that tends its connections.
    pub fn build(self) -> Result<Client, Error> {
        Ok(Client { client: self.client()?, runtime: Blocking::start()? })
    }
}

impl ClientBuilder<ZenRowsClient> {
    /// Checks the settings, and makes the client and the thread that tends its connections.
    pub fn build(self) -> Result<ZenRowsClient, Error> {
        let client = crate::ZenRowsClient(self.client()?);
        Ok(ZenRowsClient { client, runtime: Blocking::start()? })
    }
}

impl<P> RequestBuilder<P, Blocking> {
    /// Makes the call, and blocks until it has ended.
    pub fn send(self) -> Result<Response, Error> {
        let (request, runtime) = self.switch(Async);
        runtime.run(request.into_future())
    }
}

impl<P> RequestBuilder<P, Async> {
    fn blocking(self, runtime: &Blocking) -> RequestBuilder<P, Blocking> {
        self.switch(runtime.clone()).0
    }
}
