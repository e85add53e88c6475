//! What is fixed at the start.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use retrywise::{Client, ClientBuilder, Policy, PolicyError, Provider};
use url::{Host, Url};

use super::Token;

/// Where a gateway listens, and whom it lets in.
#[derive(Debug)]
pub struct Settings {
    /// Any address but loopback needs a token.
    pub listen: SocketAddr,
    /// What every caller must show.
    pub token: Option<Token>,
    /// The names that `Host` may hold, besides `localhost` and IP addresses.
    pub allowed_hosts: Vec<String>,
    /// The bounds on what it holds.
    pub limits: Limits,
}

/// The bounds on what a gateway holds. Those on a URL, a body and an answer are the policy's.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// API keys with state of their own.
    pub keys: u64,
    /// Callers waiting for an answer.
    pub waiting: u64,
    /// Bytes of request bodies, and of answers that their callers have not yet read.
    pub held_bytes: u64,
    /// Bytes of pages whose callers have left.
    pub kept_bytes: u64,
    /// How long such a page is kept.
    pub keep_for: Duration,
    /// How long a caller may take over its headers, over its body, or without reading.
    pub request_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            keys: 1000,
            waiting: 10_000,
            held_bytes: 1 << 30,
            kept_bytes: 256 << 20,
            keep_for: Duration::from_secs(300),
            request_timeout: Duration::from_secs(30),
        }
    }
}

/// Why a gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The provider is not an API.
    #[error("a gateway to the sites themselves would be an open proxy; name an API's provider")]
    OpenProxy,
    /// The upstream is plain HTTP, and not on this machine.
    #[error("keys would cross the network unencrypted; give a base URL with https")]
    PlainUpstream,
    /// The address is not loopback, and there is no token.
    #[error(
        "other machines can reach {0}, so it needs a token; set RETRYWISE_TOKEN or give \
         --token-file, or listen on 127.0.0.1"
    )]
    NoToken(SocketAddr),
    /// The policy has accounts, and there is no token.
    #[error(
        "the policy has accounts, so any caller could spend their credit; set RETRYWISE_TOKEN or \
         give --token-file"
    )]
    KeysWithoutToken,
    /// The token is too short, or would not survive in a path.
    #[error(
        "the token must be 16 or more letters, digits, - or _; `openssl rand -hex 16` makes one"
    )]
    BadToken,
    /// An allowed host is not a bare name.
    #[error("{0:?} is not a host's name; write it like gateway.internal, with no scheme or port")]
    BadHost(String),
    /// The address cannot be used.
    #[error("cannot listen on {0}: {1}; choose another address")]
    Listen(SocketAddr, io::Error),
    /// The policy cannot be used.
    #[error(transparent)]
    Policy(#[from] PolicyError),
}

/// Starts the client that a gateway stands in front of. It never reads a key from the environment.
pub fn client(provider: Provider, policy: Policy) -> Result<ClientBuilder, SetupError> {
    if !policy.providers().chain([provider]).all(Provider::is_api) {
        return Err(SetupError::OpenProxy);
    }
    let holds_keys = policy.providers().next().is_some();
    // A burst of tries with a wrong key would get this machine's address banned.
    let cautious = Policy::default().set("start_slots", 1)?;
    // The API's protocol has no place for fields.
    let client =
        Client::builder(provider).policy(policy.without_fields().over(cautious)).for_a_server();
    Ok(if holds_keys { client } else { client.api_key("never sent") })
}

/// The path at which the provider itself serves, if the upstream is fit to be handed keys.
pub(super) fn base_path(upstream: &Client) -> Result<String, SetupError> {
    let own = upstream.provider().base_url().and_then(|url| Url::parse(url).ok());
    let own = own.ok_or(SetupError::OpenProxy)?;
    if !upstream.base_urls().all(|url| Url::parse(url).is_ok_and(|url| is_private(&url))) {
        return Err(SetupError::PlainUpstream);
    }
    Ok(own.path().to_owned())
}

/// Whether the gateway has keys of its own, in place of its callers'.
pub(super) fn holds_keys(upstream: &Client) -> bool {
    !upstream.executor().rules().named_accounts().is_empty()
}

fn is_private(url: &Url) -> bool {
    url.scheme() == "https"
        || url.host().is_some_and(|host| match host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        })
}
