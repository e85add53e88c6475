//! The policy: a file, and the flags that lie over it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use retrywise::{Policy, Preset, Provider, load_policy};
use retrywise_core::Rules;

use crate::job::command::Secret;

// The values stay text, so that the core reads a flag exactly as it reads a file.
#[derive(clap::Args)]
#[command(next_help_heading = "Policy")]
pub(crate) struct PolicyArgs {
    /// A TOML file of settings. Flags override it
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// The settings to start from, in place of the provider's own preset
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Preset::NAMES))]
    preset: Option<String>,

    /// How many times to retry; 0 turns retries off
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Retries")]
    retries: Option<String>,

    /// The longest wait before a retry, such as 500ms, 1.5s or 10m
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true, help_heading = "Retries")]
    max_wait: Option<String>,

    /// Start no retry later than this after the first try began
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true, help_heading = "Retries")]
    time_limit: Option<String>,

    /// How long one try may take. If this is below an API's own limit, you may pay for pages that
    /// you never get
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true, help_heading = "Retries")]
    timeout: Option<String>,

    /// The request rate for each host, retries included, such as 2/s or 30/m
    #[arg(long, value_name = "RATE", allow_hyphen_values = true, help_heading = "Retries")]
    rate: Option<String>,

    /// Spend at most this many credits, counting any that may have been charged
    #[arg(long, value_name = "N", allow_negative_numbers = true, help_heading = "Spending")]
    max_credits: Option<String>,

    /// Transfer at most this many bytes, such as 500MB
    #[arg(long, value_name = "SIZE", allow_negative_numbers = true, help_heading = "Spending")]
    max_bytes: Option<String>,

    /// Reject a page that lacks this text. May be repeated
    #[arg(long, value_name = "TEXT", help_heading = "Page checks")]
    expect_text: Vec<String>,

    /// Reject a page on which this CSS selector matches nothing. May be repeated
    #[arg(long, value_name = "CSS", help_heading = "Page checks")]
    expect_selector: Vec<String>,

    /// Reject a page that has this text. May be repeated
    #[arg(long, value_name = "TEXT", help_heading = "Page checks")]
    reject_text: Vec<String>,

    /// Treat a page that has this text as a 404. May be repeated
    #[arg(long, value_name = "TEXT", help_heading = "Page checks")]
    missing_text: Vec<String>,

    /// Treat a page on which this CSS selector matches as a 404. May be repeated
    #[arg(long, value_name = "CSS", help_heading = "Page checks")]
    missing_selector: Vec<String>,

    /// Read sku, name, price, currency and availability from each page's structured data
    #[arg(long, value_name = "NAME", value_parser = ["product", "none"], help_heading = "Fields")]
    schema: Option<String>,

    /// Read a field from each page, such as title=h1 or 'next=a.next::attr(href)'. May be repeated
    #[arg(long, value_name = "NAME=SOURCE", help_heading = "Fields")]
    field: Vec<String>,

    /// Spend at most this much money, over all accounts. It needs a price, such as --price-per-1000
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true, help_heading = "Spending")]
    max_cost: Option<String>,

    /// Count spending in this file, which other processes may share; or none [default: a file in
    /// your state folder, for a gateway's cap and for a cap with a spend.period outside a job]
    #[arg(long, value_name = "FILE", help_heading = "Spending")]
    ledger: Option<String>,

    /// The price of 1,000 credits, to show the bill as money
    #[arg(long, value_name = "PRICE", allow_negative_numbers = true, help_heading = "Spending")]
    price_per_1000: Option<String>,

    /// Use the API's more expensive tiers only for the hosts that need them
    #[arg(long, help_heading = "Spending")]
    escalate: bool,

    /// Keep good pages in this folder, and reuse them for free
    #[arg(long, value_name = "DIR", help_heading = "Cache")]
    cache: Option<String>,

    /// Fetch a page again once it is older than this, such as 12h or 7d
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true, help_heading = "Cache")]
    max_age: Option<String>,

    /// Fetch again just enough pages to keep this share of a job's rows right, such as 99%
    #[arg(long, value_name = "SHARE", allow_hyphen_values = true, help_heading = "Cache")]
    keep_fresh: Option<String>,

    /// Treat URLs that differ only in this query parameter as one page, such as ref or 'utm_*'. May
    /// be repeated
    #[arg(long, value_name = "NAME", help_heading = "Cache")]
    ignore_param: Vec<String>,

    /// Send nothing, and answer from the cache alone. It needs no key
    #[arg(long, help_heading = "Cache")]
    offline: bool,

    /// Any setting, named as in a policy file, such as jitter=none. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl PolicyArgs {
    /// The named flags, over `--set`, over the file.
    pub(crate) fn read(&self) -> Result<Policy> {
        let file = self.policy.as_deref().map(load_policy).transpose()?.unwrap_or_default();
        let set = self.set.iter().try_fold(Policy::default(), |policy, pair| assign(policy, pair));
        Ok(self.named()?.over(set.context("--set")?.over(file)))
    }

    /// Each `--set params=…` that names a secret parameter.
    pub(crate) fn secrets(&self, provider: Provider) -> impl Iterator<Item = Secret<'_>> {
        let is_secret = move |pair: &&String| {
            let (key, table) = pair.split_once('=').unwrap_or_default();
            let mut words = table.split(['{', ',', '=', '"', '\'']).map(str::trim);
            key.trim().rsplit('.').next() == Some("params")
                && words.any(|word| provider.is_secret_param(word))
        };
        self.set.iter().filter(is_secret).map(|pair| Secret::value(pair, '='))
    }

    fn named(&self) -> Result<Policy> {
        let flags = [
            ("preset", &self.preset),
            ("retries", &self.retries),
            ("max_wait", &self.max_wait),
            ("time_limit", &self.time_limit),
            ("timeout", &self.timeout),
            ("rate", &self.rate),
            ("max_credits", &self.max_credits),
            ("max_bytes", &self.max_bytes),
            ("max_cost", &self.max_cost),
            ("ledger", &self.ledger),
            ("price_per_1000", &self.price_per_1000),
            ("escalate", &self.escalate.then(|| true.to_string())),
            ("schema", &self.schema),
            ("max_age", &self.max_age),
            ("keep_fresh", &self.keep_fresh),
            (
                "ignore_params",
                &(!self.ignore_param.is_empty()).then(|| self.ignore_param.join(",")),
            ),
            ("offline", &self.offline.then(|| true.to_string())),
        ];
        let mut given = flags.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        let typed = self.cache.iter().fold(self.checks(), Policy::cache);
        let typed = self.field.iter().try_fold(typed, |policy, pair| add_field(policy, pair))?;
        Ok(given.try_fold(typed, |policy, (key, value)| policy.set(key, value))?)
    }

    fn checks(&self) -> Policy {
        let mut policy = Policy::default();
        if !self.expect_text.is_empty() {
            policy = policy.expect_text(&self.expect_text);
        }
        if !self.expect_selector.is_empty() {
            policy = policy.expect_selector(&self.expect_selector);
        }
        if !self.reject_text.is_empty() {
            policy = policy.reject_text(&self.reject_text);
        }
        if !self.missing_text.is_empty() {
            policy = policy.missing_text(&self.missing_text);
        }
        if !self.missing_selector.is_empty() {
            policy = policy.missing_selector(&self.missing_selector);
        }
        policy
    }
}

fn add_field(policy: Policy, pair: &str) -> Result<Policy> {
    // A selector with no name may have a `=` of its own.
    let parts = pair.split_once('=').filter(|(name, _)| !name.contains('['));
    let (name, source) =
        parts.with_context(|| format!("--field {pair:?} has no name; write it like title=h1"))?;
    Ok(policy.field(name.trim(), source))
}

fn assign(policy: Policy, pair: &str) -> Result<Policy> {
    let (key, value) = pair.split_once('=').context("write it like jitter=none")?;
    let (key, value) = (key.trim(), value.trim());
    Ok(match key.strip_prefix("hosts.") {
        Some(rest) => {
            let quoted = rest.strip_prefix('"').and_then(|rest| rest.split_once("\"."));
            let (host, key) = quoted
                .context("write it like 'hosts.\"example.com\".retries=0', with all the quotes")?;
            policy.set_for_host(host, key, value)?
        }
        None => policy.set(key, value)?,
    })
}

/// The rules of a policy file, or the defaults, for a command that only looks at where things are kept.
pub(crate) fn rules_in(file: Option<&Path>) -> Result<Rules> {
    let policy = file.map(load_policy).transpose()?.unwrap_or_default();
    Ok(Rules::new(policy.dialect(Provider::ZENROWS), &policy)?)
}
