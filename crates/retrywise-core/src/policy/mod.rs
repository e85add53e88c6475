//! The policy as the user gives it: a preset, and the settings laid over it.

mod backoff;
mod caps;
mod checks;
mod fields;
mod file;
mod hosts;
mod identity;
mod keys;
mod options;
mod providers;
mod rate;
mod routing;
mod rules;
mod schema;
mod text;
mod tuning;
mod value;

use std::fmt;
use std::path::Path;
use std::time::Duration;

pub(crate) use self::backoff::uniform;
pub use self::backoff::{Backoff, Jitter};
pub(crate) use self::caps::Caps;
pub use self::caps::LedgerSetting;
use self::checks::list_of_texts;
pub(crate) use self::checks::{Checks, Phrase, Selector};
use self::fields::one_field;
pub(crate) use self::fields::{FieldSet, Source};
use self::keys::Reach;
pub(crate) use self::options::{RequestOptions, quoted};
use self::rate::Rate;
pub use self::routing::NamedAccount;
pub(crate) use self::routing::Route;
use self::routing::Section;
pub use self::rules::Rules;
pub(crate) use self::schema::{Decimals, Marks, PRODUCT, Places, Schema, Stock};
pub use self::tuning::Preset;
pub(crate) use self::tuning::{
    BreakerTuning, BudgetTuning, Ratio, RetryAfter, Size, Statuses, Tuning,
};
use self::value::Value;
use crate::profile::Provider;
use crate::types::{Money, Request, show_duration, show_size};

/// The longest key, host or value.
const MAX_TEXT_BYTES: usize = 16 << 10;

/// A preset and the settings laid over it. The default is the provider's own preset, unchanged.
///
/// ```
/// # use retrywise_core::Policy;
/// let policy = Policy::default()
///     .retries(4)
///     .max_credits(10_000)
///     .set("budget.ratio", "20%")?
///     .set_for_host("fragile.example", "retries", 0)?;
/// # Ok::<(), retrywise_core::PolicyError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Policy {
    preset: Option<Preset>,
    settings: Vec<Setting>,
    accounts: Vec<Section>,
    routes: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Setting {
    /// A higher layer overrides a lower layer, even if the lower setting is for a specific host.
    layer: i32,
    host: Option<String>,
    key: &'static str,
    value: String,
    line: Option<usize>,
}

/// A setting that cannot be used. The message names it, its line if it has one, and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct PolicyError {
    line: Option<usize>,
    problem: String,
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.line.map_or(Ok(()), |line| write!(f, "line {line}: "))?;
        f.write_str(&self.problem)
    }
}

/// The error for a problem at this line, if it has one.
fn refuse<T>(line: impl Into<Option<usize>>, problem: impl ToString) -> Result<T, PolicyError> {
    Err(PolicyError { line: line.into(), problem: problem.to_string() })
}

impl Policy {
    /// Starts from this preset, whatever the provider.
    pub fn preset(self, preset: Preset) -> Self {
        Self { preset: Some(preset), ..self }
    }

    /// The number of tries after the first. 0 turns retries off.
    pub fn retries(self, retries: u32) -> Self {
        self.with("retries", retries.to_string())
    }

    /// The longest wait before a retry.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        self.with("max_wait", show_duration(max_wait))
    }

    /// No retry starts later than this after the first try began.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        self.with("time_limit", show_duration(time_limit))
    }

    /// How long one try may take. Below an API's own limit, this abandons paid pages.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with("timeout", show_duration(timeout))
    }

    /// The most tries in flight at once.
    pub fn concurrency(self, concurrency: u32) -> Self {
        self.with("concurrency", concurrency.to_string())
    }

    /// At most this many tries for each host in this time, evenly spaced, retries included.
    pub fn rate(self, tries: u32, per: Duration) -> Self {
        self.with("rate", format!("{tries}/{}", show_duration(per)))
    }

    /// The spend cap in credits, counting those that may have been charged.
    pub fn max_credits(self, max_credits: u64) -> Self {
        self.with("max_credits", max_credits.min(i64::MAX as u64).to_string())
    }

    /// The spend cap in bytes on the wire, both ways.
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        self.with("max_bytes", max_bytes.to_string())
    }

    /// Lets a fetch climb the provider's tiers, and learns each host's cheapest that works.
    pub fn escalate(self, escalate: bool) -> Self {
        self.with("escalate", escalate.to_string())
    }

    /// The money that 1,000 credits cost, for accounts that have no price of their own.
    pub fn price_per_1000(self, price: Money) -> Self {
        self.with("price_per_1000", price.exact())
    }

    /// The spend cap in money, over all accounts. Each needs a price.
    pub fn max_cost(self, max_cost: Money) -> Self {
        self.with("max_cost", max_cost.exact())
    }

    /// Keeps checked pages in this folder, and answers from it at no cost.
    pub fn cache(self, dir: impl AsRef<Path>) -> Self {
        self.with("cache.dir", dir.as_ref().display().to_string())
    }

    /// URLs that differ only in these query parameters are one page. `utm_*` names all that start so.
    pub fn ignore_params(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names: Vec<String> = names.into_iter().map(Into::into).collect();
        self.with("ignore_params", names.join(","))
    }

    /// A page in the cache that is older than this is fetched again.
    pub fn max_age(self, max_age: Duration) -> Self {
        self.with("max_age", show_duration(max_age))
    }

    /// Has a job buy again just enough pages for this share of its rows to be right, such as 0.99.
    pub fn keep_fresh(self, share: f64) -> Self {
        self.with("keep_fresh", format!("{share:.6}"))
    }

    /// Sends nothing, and so needs no key. What the cache lacks ends with `Reason::Offline`.
    pub fn offline(self, offline: bool) -> Self {
        self.with("offline", offline.to_string())
    }

    /// A page that lacks any of these texts is a bad page.
    pub fn expect_text(self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("expect_text", list_of_texts(texts))
    }

    /// A page on which any of these CSS selectors matches nothing is a bad page.
    pub fn expect_selector(self, selectors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("expect_selector", list_of_texts(selectors))
    }

    /// A page that has any of these texts is a bad page.
    pub fn reject_text(self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("reject_text", list_of_texts(texts))
    }

    /// A page that has any of these texts is missing, like a 404.
    pub fn missing_text(self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("missing_text", list_of_texts(texts))
    }

    /// A page on which any of these CSS selectors matches is missing, like a 404.
    pub fn missing_selector(self, selectors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("missing_selector", list_of_texts(selectors))
    }

    /// The provider whose parameter names requests use: `given`, unless every account is another
    /// provider's.
    #[doc(hidden)]
    pub fn dialect(&self, given: Provider) -> Provider {
        self.providers().find(|&known| known == given).or(self.providers().next()).unwrap_or(given)
    }

    /// Has a job follow the links that these CSS selectors match, within each page's own site.
    pub fn follow(self, selectors: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with("follow", list_of_texts(selectors))
    }

    /// Reads a field from each good page, into [`Report::fields`](crate::types::Report::fields).
    /// Its source is a CSS selector, `a::attr(href)`, `all:li`, `markdown:article`,
    /// `ld:Product.brand.name`, or JSONPath such as `$.items[0].name`.
    pub fn field(self, name: impl AsRef<str>, source: impl AsRef<str>) -> Self {
        self.with("fields", one_field(name.as_ref(), source.as_ref()))
    }

    /// Reads a built-in set of fields. `product` gives `sku`, `name`, `price`, `currency` and
    /// `availability` from a page's structured data.
    pub fn schema(self, name: impl Into<String>) -> Self {
        self.with("schema", name.into())
    }

    /// Drops the fields and the schema, for a driver that reads no fields.
    #[doc(hidden)]
    pub fn without_fields(mut self) -> Self {
        self.settings.retain(|setting| !setting.is_about_fields());
        self
    }

    /// Lays this policy's overall fields and schema over a host's.
    pub(crate) fn fields_over(&self, host: &FieldSet) -> Result<FieldSet, PolicyError> {
        let mut tuning = Tuning { fields: host.clone(), ..Tuning::default() };
        let mut settings = self.settings.iter().filter(|setting| setting.is_about_fields());
        settings.try_for_each(|setting| setting.apply(&mut tuning))?;
        Ok(tuning.fields)
    }

    /// Sets any value, by the name and in the form that a policy file uses.
    /// Quotes and a list's brackets may be left out. Without them, a page check's text or
    /// selector is one item, commas and all.
    pub fn set(mut self, key: &str, value: impl ToString) -> Result<Self, PolicyError> {
        self.add(None, key, file::bare(key, value.to_string()), None)?;
        Ok(self)
    }

    /// Sets a value for one host and its subdomains.
    pub fn set_for_host(
        mut self,
        host: &str,
        key: &str,
        value: impl ToString,
    ) -> Result<Self, PolicyError> {
        self.add(Some(host), key, file::bare(key, value.to_string()), None)?;
        Ok(self)
    }

    /// Lays this policy over another, as flags lie over a file: whatever this one sets wins.
    pub fn over(mut self, mut lower: Self) -> Self {
        let bottom = self.settings.iter().map(|setting| setting.layer).min().unwrap_or(0);
        lower.settings.iter_mut().for_each(|setting| setting.layer += bottom - 1);
        self.settings.append(&mut lower.settings);
        // Routes name their accounts, so the two go together.
        if self.accounts.is_empty() && self.routes.is_empty() {
            (self.accounts, self.routes) = (lower.accounts, lower.routes);
        }
        Self { preset: self.preset.or(lower.preset), ..self }
    }

    /// Adds a setting unchecked. If its value is impossible, [`Rules::new`] reports that.
    fn with(mut self, key: &'static str, value: String) -> Self {
        self.settings.push(Setting { layer: 0, host: None, key, value, line: None });
        self
    }

    fn add(
        &mut self,
        host: Option<&str>,
        name: &str,
        value: String,
        line: Option<usize>,
    ) -> Result<(), PolicyError> {
        let parts = [("a host", host.unwrap_or_default()), ("a key", name), (name, &value)];
        if let Some((part, _)) = parts.iter().find(|(_, text)| text.len() > MAX_TEXT_BYTES) {
            let limit = show_size(MAX_TEXT_BYTES as u64);
            return refuse(line, format!("{part} is over the limit of {limit}"));
        }
        let overall_only = || {
            let hint = if name == "concurrency" { ", or use host_concurrency" } else { "" };
            format!("{name} holds for all hosts together; set it at the top level{hint}")
        };
        if name == "preset" {
            let preset = Preset::read(&value).or_else(|why| refuse(line, format!("preset: {why}")));
            self.preset = Some(preset?);
            return host.map_or(Ok(()), |_| refuse(line, overall_only()));
        }
        let (name, value) = match name.strip_prefix("fields.") {
            Some(field) => ("fields", one_field(field, &value)),
            None => (name, value),
        };
        let Some(key) = keys::find(if name == "cache" { "cache.dir" } else { name }) else {
            let nearest = keys::nearest(name);
            let problem = format!("there is no setting {name:?}; the nearest is {nearest:?}");
            return refuse(line, problem);
        };
        if host.is_some() && key.reach == Reach::Overall {
            return refuse(line, overall_only());
        }
        let host = host.map(host_pattern).transpose().or_else(|why| refuse(line, why))?;
        let setting = Setting { layer: 0, host, key: key.name, value, line };
        setting.apply(&mut Tuning::of(Preset::Standard, Provider::DIRECT))?;
        self.settings.push(setting);
        Ok(())
    }
}

impl Setting {
    fn is_about_fields(&self) -> bool {
        matches!(self.key, "fields" | "schema")
    }

    fn apply(&self, tuning: &mut Tuning) -> Result<(), PolicyError> {
        let set = keys::find(self.key).map_or(Ok(()), |key| (key.set)(tuning, &self.value));
        set.or_else(|why| refuse(self.line, format!("{}: {why}", self.key)))
    }
}

/// A host as requests name it: in lower case and, if international, in its ASCII form.
fn host_pattern(host: &str) -> Result<String, String> {
    let bare = host.trim_start_matches("*.");
    let request = Request::get(format!("https://{bare}/"));
    let request = request.ok().filter(|_| !bare.contains(['/', '*', '@', '?', '#']));
    let request =
        request.ok_or(format!("{host:?} is not a host; write it like \"example.com\""))?;
    Ok(request.host().to_owned())
}
