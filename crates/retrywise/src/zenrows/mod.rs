//! The ZenRows client, and the values that its parameters take.
//!
//! The parameters themselves are setters on [`RequestBuilder`].

mod params;
mod values;

use retrywise_core::Provider;

pub use self::values::{Device, ExtractMode, Output, Resource, ResponseType, ScreenshotFormat};
use crate::client::{Client, ClientBuilder, ClientOf, RequestBuilder};
use crate::error::Error;
use crate::marker::{Async, Mode, ZenRows};

/// A [`Client`] for ZenRows, whose requests have a typed setter for each parameter.
///
/// Clones are cheap, and share the slots, the budget, the breakers and the spend cap. Make one
/// client for each key, and clone it.
///
/// ```no_run
/// use retrywise::ZenRowsClient;
/// use retrywise::zenrows::ResponseType;
///
/// # async fn example() -> Result<(), retrywise::Error> {
/// let client = ZenRowsClient::from_env()?;
/// let page = client.fetch("https://example.com/").response_type(ResponseType::Markdown).await?;
/// println!("{} credits for {}", page.cost().credits, page.text());
/// # Ok(()) }
/// ```
pub type ZenRowsClient = ClientOf<ZenRows, Async>;

impl<M: Mode> ClientOf<ZenRows, M> {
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

    /// A GET for this page. Await it, or `send` it, to make the call.
    pub fn fetch(&self, url: impl Into<String>) -> RequestBuilder<ZenRows, M> {
        self.request(url)
    }

    /// The page's data as JSON, through Extract.
    ///
    /// Unless you choose a tier or call `mode_auto(false)`, this sets `mode=auto`, which costs 1
    /// to 25 credits.
    ///
    /// If Extract does not serve the page it falls back once to Autoparse, whose JSON has no
    /// `parsed` wrapper: [`Report::fell_back`](crate::Report::fell_back) tells which you got.
    pub fn extract(&self, url: impl Into<String>) -> RequestBuilder<ZenRows, M> {
        self.fetch(url).extract_mode(ExtractMode::Auto)
    }
}

/// For code that takes any provider. It shares this client's state.
impl From<ZenRowsClient> for Client {
    fn from(client: ZenRowsClient) -> Self {
        client.plain()
    }
}
