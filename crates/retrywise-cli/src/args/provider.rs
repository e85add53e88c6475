//! Who carries the requests.

use std::env;
use std::ffi::OsStr;
use std::fs::File;

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use retrywise::{Client, ClientBuilder, Policy, Provider};
use retrywise_core::Rules;

use crate::job::command::Secret;
use crate::price::PricePerGb;
use crate::{console, show};

#[derive(clap::Args)]
#[command(next_help_heading = "Provider")]
pub(crate) struct ProviderArgs {
    /// A scraping API, a FILE.toml, or direct for none. The key comes from a variable such as
    /// ZENROWS_API_KEY
    #[arg(long, value_name = "NAME", default_value = "zenrows", value_parser = NameOrFile)]
    pub(crate) provider: Provider,

    /// Another address for the API, such as a sandbox's
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,

    /// An http, https, socks5 or socks5h proxy, for --provider direct [default: from HTTPS_PROXY,
    /// HTTP_PROXY or ALL_PROXY, except for the hosts in NO_PROXY]
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,

    /// Ignore the proxies in the environment
    #[arg(long, conflicts_with = "proxy")]
    no_proxy: bool,

    /// The price of 10^9 bytes, to show the bill as money with --provider direct
    #[arg(long, value_name = "PRICE")]
    pub(crate) price_per_gb: Option<PricePerGb>,
}

impl ProviderArgs {
    /// The policy with what these flags add to it, and its rules.
    pub(crate) fn resolve(&self, policy: Policy) -> Result<(Policy, Rules)> {
        let price =
            self.price_per_gb.map(|price| Policy::default().set("price_per_gb", price.amount()));
        let policy = price.transpose()?.unwrap_or_default().over(policy);
        let rules = Rules::new(policy.dialect(self.provider), &policy)?;
        Ok((policy, rules))
    }

    /// A client for these flags and this policy.
    pub(crate) fn client(&self, policy: Policy) -> Result<ClientBuilder> {
        let is_offline = Rules::new(policy.dialect(self.provider), &policy)?.is_offline();
        let needs_its_key = policy.providers().next().is_none() && !is_offline;
        let client = self.client_without_a_key(policy)?;
        if needs_its_key {
            self.require_key()?;
        }
        Ok(client)
    }

    /// For a command that needs the accounts' keys and buys nothing, so that it makes no ledger.
    pub(crate) fn client_without_a_ledger(&self, policy: Policy) -> Result<Client> {
        Ok(self.client(Policy::default().set("ledger", "none")?.over(policy))?.build()?)
    }

    pub(crate) fn client_without_a_key(&self, policy: Policy) -> Result<ClientBuilder> {
        let provider = policy.dialect(self.provider);
        let has_a_direct_account = policy.providers().any(|provider| !provider.is_api());
        ensure!(
            self.proxy.is_none() || !provider.is_api(),
            "--proxy is for --provider direct, since {provider} uses its own proxies; \
             add that, or leave --proxy out"
        );
        ensure!(
            self.price_per_gb.is_none() || !provider.is_api() || has_a_direct_account,
            "--price-per-gb is for --provider direct, since {provider} bills in credits; \
             add that, or leave --price-per-gb out"
        );

        let mut client =
            Client::builder(provider).policy(policy).on_warning(|warning| console::warn(warning));
        if let Some(url) = &self.base_url {
            client = client.base_url(url);
        }
        if let Some(url) = &self.proxy {
            client = client.proxy(url);
        } else if !self.no_proxy && !provider.is_api() {
            client = client.proxy_from_env();
        }
        Ok(client)
    }

    /// The arguments that may hold a login or a token.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = Secret<'_>> {
        self.proxy.iter().chain(&self.base_url).map(|url| Secret::address(url))
    }

    fn require_key(&self) -> Result<()> {
        match self.provider.key_variable() {
            Some(variable) if env::var(variable).unwrap_or_default().trim().is_empty() => bail!(
                "there is no API key; set {variable}. Without a key, `retrywise demo` shows a \
                 whole run, and `--provider direct` fetches from the site itself"
            ),
            _ => Ok(()),
        }
    }
}

/// Reads a built-in provider's name, or a provider file.
#[derive(Clone)]
pub(crate) struct NameOrFile;

impl TypedValueParser for NameOrFile {
    type Value = Provider;

    fn parse_ref(
        &self,
        command: &clap::Command,
        arg: Option<&clap::Arg>,
        value: &OsStr,
    ) -> Result<Provider, clap::Error> {
        let find = |given: String| Provider::find(&given, |path| File::open(path));
        StringValueParser::new().try_map(find).parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(Provider::ALL.iter().map(|provider| provider.name().into())))
    }
}

pub(crate) fn announce_proxy(client: &Client, quiet: bool) {
    if let Some(proxy) = client.proxy_in_use().filter(|_| !quiet) {
        console::say(format_args!("Proxy: {proxy}"));
    }
}

pub(crate) fn warn_of_short_timeout(rules: &Rules) {
    let (provider, timeout) = (rules.provider(), rules.shortest_timeout());
    if let Some(limit) = provider.own_limit().filter(|&limit| timeout < limit) {
        console::warn(format_args!(
            "a timeout of {} abandons paid pages: {provider} works on a try for up to {}, \
             and charges for it even if you have left",
            show::duration(timeout),
            show::duration(limit),
        ));
    }
}
