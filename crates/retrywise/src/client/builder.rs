//! Sets a client up.

use std::marker::PhantomData;
use std::net::IpAddr;
use std::sync::Arc;
use std::{env, fmt, io};

use retrywise_core::{Endpoint, Policy, Provider, Rules, Try};

use super::{Client, ClientOf, Inner, OnRetry, Upstream};
use crate::backend::{self, InProcess, Store};
use crate::cache::{Cache, Warn};
use crate::error::Error;
use crate::executor::Executor;
use crate::marker::Mode;
use crate::page_rules::PageRules;
use crate::response::Answer;
use crate::transport::{Proxies, Resolver, Settings, Transport};

/// Sets a client up. `C` is the client that `build` makes.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder<C = Client> {
    provider: Provider,
    policy: Policy,
    api_key: Option<String>,
    base_url: Option<String>,
    proxy: Option<String>,
    proxy_from_env: bool,
    is_for_a_dry_run: bool,
    is_for_a_server: bool,
    fleet: Option<Arc<dyn Store>>,
    settings: Settings,
    on_retry: Option<OnRetry>,
    page_rules: PageRules,
    warn: Warn,
    makes: PhantomData<fn() -> C>,
}

impl<C> ClientBuilder<C> {
    pub(crate) fn new(provider: Provider) -> Self {
        Self {
            provider,
            policy: Policy::default(),
            api_key: None,
            base_url: None,
            proxy: None,
            proxy_from_env: false,
            is_for_a_dry_run: false,
            is_for_a_server: false,
            fleet: None,
            settings: Settings::default(),
            on_retry: None,
            page_rules: PageRules::default(),
            warn: Warn::default(),
            makes: PhantomData,
        }
    }

    /// The policy. The default is the provider's own preset.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// The API key. The default is the provider's variable, such as `ZENROWS_API_KEY`.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Another address for the API: a sandbox or a gateway, say.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sends every try through this `http`, `https`, `socks5` or `socks5h` proxy.
    /// Proxies named in the environment are never used unasked.
    pub fn proxy(self, url: impl Into<String>) -> Self {
        Self { proxy: Some(url.into()), ..self }
    }

    /// Uses the proxies in `HTTPS_PROXY`, `HTTP_PROXY` and `ALL_PROXY`, except for the hosts in
    /// `NO_PROXY`. `build` reads them, in lower case first. A [`proxy`](Self::proxy) wins over them.
    pub fn proxy_from_env(self) -> Self {
        Self { proxy_from_env: true, ..self }
    }

    /// Shares slots, pauses, parked hosts, the budget and the spend cap with the fleet's other
    /// clients that have this key.
    #[cfg(feature = "fleet")]
    pub fn fleet(self, fleet: crate::Fleet) -> Self {
        Self { fleet: Some(Arc::new(fleet)), ..self }
    }

    /// Trusts this certificate, in DER, besides the system's roots.
    pub fn root_certificate(mut self, der: impl Into<Vec<u8>>) -> Self {
        self.settings.extra_roots.push(der.into().into());
        self
    }

    /// Looks names up with this, in place of the system's resolver.
    pub fn resolver<F>(mut self, lookup: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        self.settings.resolver = Some(Resolver::new(lookup));
        self
    }

    /// Calls this with each try that is to be retried, before the wait.
    pub fn on_retry(self, on_retry: impl Fn(&Try) + Send + Sync + 'static) -> Self {
        Self { on_retry: Some(Arc::new(on_retry)), ..self }
    }

    /// Adds a page check of your own, for answers that have passed the policy's. If `is_bad`, the
    /// call ends with [`Reason::BadPage`](crate::Reason::BadPage) and `rule` as its code, and the
    /// error holds the answer.
    pub fn reject_if(
        mut self,
        rule: impl Into<String>,
        is_bad: impl Fn(&Answer) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.page_rules.add(rule.into(), Arc::new(is_bad));
        self
    }

    /// Tells this, in place of the log, of a cache that cannot be used, of a new ledger, and of
    /// where a provider file sends its key.
    #[doc(hidden)]
    pub fn on_warning(self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { warn: Warn(Arc::new(warn)), ..self }
    }

    /// Has any cap outlive this process, as a server may be started again at any time.
    #[doc(hidden)]
    pub fn for_a_server(self) -> Self {
        Self { is_for_a_server: true, ..self }
    }

    fn inner(self) -> Result<Inner, Error> {
        let rules = Rules::new(self.provider, &self.policy)?;
        let connections = self.connections(&rules)?;
        let endpoints = connections.iter().map(|(endpoint, _)| endpoint);
        let announcements = rules.announcements(endpoints, self.api_key.is_some());
        announcements.iter().for_each(|line| (self.warn.0)(line));
        let secrets =
            connections.iter().map(|(endpoint, proxy)| endpoint.account_secret(proxy.as_deref()));
        let cache =
            Cache::new(&rules, connections.iter().map(|(endpoint, _)| endpoint), self.warn.clone());
        let store = match self.fleet {
            Some(fleet) => fleet,
            None if self.is_for_a_dry_run => Arc::new(InProcess),
            None => backend::store_for(&rules, self.is_for_a_server, &self.warn),
        };
        let executor = Executor::in_store(rules, store.clone(), secrets.collect())?;
        if !store.is_unasked() && executor.ledger().is_some() {
            executor.check_store()?;
        }
        let accounts = connections.into_iter().enumerate().map(|(account, (endpoint, proxy))| {
            let transport = Transport::new(Settings {
                follow_redirects: !endpoint.provider().is_api(),
                max_answer_bytes: executor.max_answer_bytes(),
                proxies: match &proxy {
                    Some(url) => Proxies::only(url)?,
                    None if self.proxy_from_env => Proxies::from_env()?,
                    None => Proxies::default(),
                },
                meter: executor.meter(account).clone(),
                ..self.settings.clone()
            })?;
            Ok(Upstream { endpoint, transport })
        });
        let accounts: Vec<_> = accounts.collect::<Result<_, Error>>()?;
        let proxies = accounts.iter().map(|account| account.transport.proxies().clone());
        let cache = cache.map(|cache| cache.behind(proxies.collect()));
        Ok(Inner {
            accounts,
            spool: None,
            executor,
            is_guest: false,
            on_retry: self.on_retry,
            page_rules: self.page_rules,
            cache,
            orphans: Arc::default(),
        })
    }

    /// Each account's endpoint, and its proxy's URL.
    fn connections(&self, rules: &Rules) -> Result<Vec<(Endpoint, Option<String>)>, Error> {
        let read = |variable: &str| {
            let value = env::var(variable).ok();
            let is_lacking = value.as_ref().is_none_or(|value| value.trim().is_empty());
            if is_lacking && self.is_for_a_dry_run { Some("unused".to_owned()) } else { value }
        };
        if rules.named_accounts().is_empty() {
            let key = self.api_key.clone().or_else(|| read(self.provider.key_variable()?));
            let endpoint = rules.endpoint(key.as_deref(), self.base_url.as_deref())?;
            return Ok(vec![(endpoint, self.proxy.clone())]);
        }
        if self.base_url.is_some() || self.proxy.is_some() {
            let problem = "the policy has accounts, so each has its own address; give base_url or \
                           proxy_variable there, and leave out the base URL and the proxy here";
            return Err(Error::Setup(problem.to_owned()));
        }
        let given = self.api_key.as_deref().map(|key| (self.provider, key));
        rules.named_accounts().iter().map(|account| Ok(account.connect(read, given)?)).collect()
    }
}

impl<P, M: Mode> ClientBuilder<ClientOf<P, M>> {
    /// Checks the settings and makes the client. It does no I/O, except to open a ledger that the policy names.
    pub fn build(self) -> Result<ClientOf<P, M>, Error> {
        Ok(ClientOf { inner: self.inner()?.into(), provider: PhantomData, mode: M::start()? })
    }

    /// Makes a client that must send nothing, and so needs no keys.
    #[doc(hidden)]
    pub fn build_for_a_dry_run(self) -> Result<ClientOf<P, M>, Error> {
        Self { is_for_a_dry_run: true, ..self }.build()
    }
}

/// Leaves out the key and the proxy's password.
impl<C> fmt::Debug for ClientBuilder<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ClientBuilder");
        fields
            .field("provider", &self.provider)
            .field("policy", &self.policy)
            .finish_non_exhaustive()
    }
}
