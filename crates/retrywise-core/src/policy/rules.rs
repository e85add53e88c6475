//! A policy resolved for one provider.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use http::header::AUTHORIZATION;

use super::hosts::HostNames;
use super::keys::{KEYS, SettingKey};
use super::routing::Routing;
use super::tuning::Ratio;
use super::value::Value;
use super::{Caps, Policy, PolicyError, Preset, RequestOptions, Setting, Size, Tuning, refuse};
use crate::profile::{Endpoint, EndpointError, HostKey, Provider};
use crate::types::{Request, RequestError, Tariff, show_size};

/// A bound on all hosts' values together. Each host copies what it inherits, so a long list counts
/// once for every host.
const MAX_BYTES_IN_FORCE: usize = 32 << 20;

/// A policy resolved for one provider and checked. Calls start here. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Rules(Arc<Resolved>);

#[derive(Debug)]
struct Resolved {
    provider: Provider,
    preset: Preset,
    overall: Tuning,
    names: HostNames,
    /// Each host's values, in the order of `names`.
    hosts: Vec<Tuning>,
    shortest_timeout: Duration,
    /// Some host's settings add to its requests.
    has_options: bool,
    routing: Routing,
}

impl Resolved {
    fn new(provider: Provider, policy: &Policy) -> Result<Self, PolicyError> {
        let preset = policy.preset.unwrap_or(Preset::default_for(provider));
        let names =
            HostNames::new(policy.settings.iter().filter_map(|setting| setting.host.as_deref()));
        let (mut shared, mut own) = (Vec::new(), vec![Vec::new(); names.all().len()]);
        for (order, setting) in policy.settings.iter().enumerate() {
            let scope = setting.host.as_deref().and_then(|host| names.position(host));
            scope.map_or(&mut shared, |at| &mut own[at]).push(order);
        }

        let mut bytes = 0;
        let mut tuning_of = |mut orders: Vec<usize>| {
            orders.sort_unstable();
            let mut settings: Vec<_> =
                orders.iter().map(|&order| &policy.settings[order]).collect();
            settings.sort_by_key(|setting| (setting.layer, setting.host.as_ref().map(String::len)));
            bytes += settings.iter().map(|setting| 1 + setting.value.len()).sum::<usize>();
            if bytes > MAX_BYTES_IN_FORCE {
                let problem = format!(
                    "the values in force for all hosts are over {} together; name fewer hosts, \
                     or shorten the lists that they inherit",
                    show_size(MAX_BYTES_IN_FORCE as u64)
                );
                return refuse(None, problem);
            }
            resolve(preset, provider, settings)
        };
        let overall = tuning_of(shared.clone())?;
        let hosts = names.all().iter().map(|name| {
            let inherited = names.covering(name).flat_map(|at| &own[at]);
            tuning_of(shared.iter().chain(inherited).copied().collect())
        });
        let hosts: Vec<_> = hosts.collect::<Result<_, _>>()?;
        let shortest_timeout =
            hosts.iter().map(|host| host.timeout).fold(overall.timeout, Duration::min);
        let has_options = hosts
            .iter()
            .chain([&overall])
            .any(|tuning| tuning.options != RequestOptions::default());
        let routing = Routing::default();
        Ok(Self { provider, preset, overall, names, hosts, shortest_timeout, has_options, routing })
    }
}

impl Rules {
    /// Resolves a policy for a provider. If the policy has accounts, `provider` only says whose
    /// parameter names the requests use.
    pub fn new(provider: Provider, policy: &Policy) -> Result<Self, PolicyError> {
        let mut resolved = Resolved::new(provider, policy)?;
        resolved.routing = Routing::new(provider, policy, resolved.overall.escalate)?;
        let rules = Self(resolved.into());
        rules.check_routing(policy)?;
        Ok(rules)
    }

    /// The rules for one of a policy's accounts, with the settings for that account's own caps.
    pub(super) fn unrouted(
        provider: Provider,
        policy: &Policy,
        own_caps: &[Setting],
    ) -> Result<Self, PolicyError> {
        let mut resolved = Resolved::new(provider, policy)?;
        let mut own = Tuning { caps: resolved.overall.own_caps, ..Tuning::default() };
        own_caps.iter().try_for_each(|setting| setting.apply(&mut own))?;
        if let Some(day) = own_caps.iter().find(|setting| setting.key == "spend.renews_on") {
            own.caps.check().or_else(|why| refuse(day.line, why))?;
        }
        resolved.overall.own_caps = own.caps;
        Ok(Self(resolved.into()))
    }

    /// Whether a request may be sent in another form than it was written in.
    pub fn shapes_requests(&self) -> bool {
        self.has_routes() || self.0.has_options
    }

    pub(super) fn routing(&self) -> &Routing {
        &self.0.routing
    }

    /// Refuses a request that is over a limit, or that the provider is known to refuse.
    pub fn check(&self, request: &Request) -> Result<(), RequestError> {
        self.check_size(request)?;
        self.provider().check(request, self.caps_credits())
    }

    /// Refuses a request that is over a limit, and leaves the rest to the provider.
    pub fn check_size(&self, request: &Request) -> Result<(), RequestError> {
        let limits = &self.overall().limits;
        let parts =
            [("url", request.url().len(), limits.url), ("body", request.body().len(), limits.body)];
        match parts.into_iter().find(|&(_, size, Size(limit))| size as u64 > limit) {
            Some((part, _, Size(limit))) => Err(RequestError::TooLarge { part, limit }),
            None => Ok(()),
        }
    }

    /// The provider.
    pub fn provider(&self) -> Provider {
        self.0.provider
    }

    /// The preset that the settings are laid over.
    pub fn preset(&self) -> Preset {
        self.0.preset
    }

    /// The number of retries, for a host with no settings of its own.
    pub fn retries(&self) -> u32 {
        self.overall().retries
    }

    /// The shortest timeout of any host.
    pub fn shortest_timeout(&self) -> Duration {
        self.0.shortest_timeout
    }

    /// Whether a bulk run waits for every try until the provider's own limit, even past the
    /// timeout.
    pub fn keeps_late(&self) -> bool {
        self.overall().keep_late && self.0.hosts.iter().all(|tuning| tuning.keep_late)
    }

    /// What this provider's credits or bytes cost.
    pub fn tariff(&self) -> Tariff {
        let (Tariff { per_1000, per_gb }, is_api) =
            (self.overall().tariff, self.provider().is_api());
        Tariff { per_1000: per_1000.filter(|_| is_api), per_gb: per_gb.filter(|_| !is_api) }
    }

    /// The cache's folder, if there is a cache.
    pub fn cache_dir(&self) -> Option<&str> {
        self.overall().cache_dir.as_deref()
    }

    /// The most bytes that the cache may hold.
    pub fn cache_max_size(&self) -> Option<u64> {
        self.overall().cache_max_size.map(|Size(bytes)| bytes)
    }

    /// How old this host's pages may be.
    pub fn max_age(&self, host: &str) -> Option<Duration> {
        self.tuning(self.scope_of(host)).max_age
    }

    /// Whether any host's pages can be too old.
    pub fn has_a_max_age(&self) -> bool {
        self.0.hosts.iter().chain([self.overall()]).any(|tuning| tuning.max_age.is_some())
    }

    /// The share of a job's rows that are to be right after each run, from 0 to 1.
    pub fn keep_fresh(&self) -> Option<f64> {
        self.overall().keep_fresh.map(|Ratio(share)| f64::from(share) / f64::from(Ratio::WHOLE))
    }

    /// The most links that may lead from a job's input to a page.
    pub fn max_depth(&self) -> Option<u32> {
        self.overall().max_depth
    }

    /// The most URLs that links may add to a job.
    pub fn max_urls(&self) -> Option<u64> {
        self.overall().max_urls
    }

    /// Whether links to this host are followed without asking its robots.txt.
    pub fn ignores_robots(&self, host: &str) -> bool {
        self.tuning(self.scope_of(host)).ignore_robots
    }

    /// Whether nothing may be sent.
    pub fn is_offline(&self) -> bool {
        self.overall().offline
    }

    /// The provider at its address. Offline, it needs no key.
    pub fn endpoint(
        &self,
        key: Option<&str>,
        base_url: Option<&str>,
    ) -> Result<Endpoint, EndpointError> {
        let key = key.filter(|key| !key.trim().is_empty());
        Endpoint::new(self.provider(), key.or(self.is_offline().then_some("none")), base_url)
    }

    /// The endpoint that a caller has addressed by itself, with this URL and these headers.
    pub fn endpoint_of(&self, url: &str, headers: &HeaderMap) -> Result<Endpoint, EndpointError> {
        let Some(param) = self.provider().key_param() else { return self.endpoint(None, None) };
        let (base_url, query) = url.split_once('?').unwrap_or((url, ""));
        let in_query = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == param);
        let in_header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let in_header = in_header.and_then(|value| value.strip_prefix("Bearer "));
        self.endpoint(in_query.as_ref().map(|(_, key)| &**key).or(in_header), Some(base_url))
    }

    /// The largest request body, in bytes.
    pub fn max_body_bytes(&self) -> u64 {
        self.overall().limits.body.0
    }

    /// The largest answer after decompression, in bytes.
    pub fn max_answer_bytes(&self) -> u64 {
        self.overall().limits.answer.0
    }

    /// Every value in force, as a policy file that gives the same rules again.
    pub fn to_toml(&self) -> String {
        self.write_toml(|_| String::new())
    }

    /// Writes the policy file. `notes` gives the comments at the head of each scope.
    pub(crate) fn write_toml(&self, notes: impl Fn(Option<usize>) -> String) -> String {
        let mut text = format!("{}preset = {}\n", notes(None), self.0.preset.toml());
        for key in KEYS {
            let setting = format!("{} = {}", key.name, (key.toml)(self.overall()));
            let _ = writeln!(text, "{setting:<32} # {}", key.help);
        }
        self.0.routing.write_toml(&mut text);
        for (at, host) in self.0.names.all().iter().enumerate().rev() {
            let tuning = self.tuning(Some(at));
            let parent = self.inherited(host);
            let _ = writeln!(text, "\n[hosts.{host:?}]");
            text += &notes(Some(at));
            // A domain's own rate is shared, even where it equals the one that it would inherit.
            let differs = |key: &&SettingKey| {
                (key.toml)(tuning) != (key.toml)(parent)
                    || key.name == "rate" && tuning.rate_domain != parent.rate_domain
            };
            for key in KEYS.iter().filter(differs) {
                let _ = writeln!(text, "{} = {}", key.name, (key.toml)(tuning));
            }
        }
        text
    }

    pub(crate) fn overall(&self) -> &Tuning {
        &self.0.overall
    }

    pub(crate) fn tuning(&self, scope: Option<usize>) -> &Tuning {
        scope.map_or(self.overall(), |at| &self.0.hosts[at])
    }

    pub(crate) fn hosts(&self) -> impl Iterator<Item = (&str, &Tuning)> {
        self.0.names.all().iter().map(AsRef::as_ref).zip(&self.0.hosts)
    }

    /// What would hold for one of the policy's hosts, if it had no settings of its own.
    pub(crate) fn inherited(&self, host: &str) -> &Tuning {
        let own = self.0.names.position(host);
        self.tuning(self.0.names.covering(host).filter(|&other| Some(other) != own).min())
    }

    pub(crate) fn scope_of(&self, host: &str) -> Option<usize> {
        self.0.names.covering(host).min()
    }
}

/// Applies settings in order, then refuses values that are possible alone but not together.
fn resolve(
    preset: Preset,
    provider: Provider,
    settings: Vec<&Setting>,
) -> Result<Tuning, PolicyError> {
    let mut tuning = Tuning::of(preset, provider);
    settings.iter().try_for_each(|setting| setting.apply(&mut tuning))?;
    let last = |key: &str| settings.iter().rfind(|setting| setting.key == key);
    let line_of = |key| last(key).and_then(|setting| setting.line);

    tuning.caps.check().or_else(|why| refuse(line_of("spend.renews_on"), why))?;
    // An account's own caps have the same period, unless it gives them another.
    tuning.own_caps = Caps { credits: None, bytes: None, cost: None, ..tuning.caps };

    let rate_domain = last("rate").and_then(|setting| setting.host.as_deref());
    tuning.rate_domain = tuning.rate.and(rate_domain).map(HostKey::of);
    // A setting that the user chose must have its effect, whatever else the preset says.
    let implies = |given, implied| last(given).is_some() && last(implied).is_none();
    let shapes_a_budget = settings.iter().any(|setting| setting.key.starts_with("budget."));
    if shapes_a_budget && preset == Preset::PayPerSuccess && last("budget.enabled").is_none() {
        tuning.budget.enabled = true;
    }
    tuning.wait_for_rate &=
        !(implies("time_limit", "wait_for_rate") || implies("queue_timeout", "wait_for_rate"));
    let breaker = &mut tuning.breaker;
    breaker.adaptive &= !implies("breaker.failure_rate", "breaker.adaptive");
    breaker.block_park.take_if(|_| implies("breaker.min_park", "breaker.block_park"));
    if breaker.min_park > breaker.max_park {
        // A preset's value gives way to the one that the user chose.
        match (last("breaker.min_park"), last("breaker.max_park")) {
            (Some(_), None) => breaker.max_park = breaker.min_park,
            (None, _) => breaker.min_park = breaker.max_park,
            (Some(_), Some(_)) => {
                let problem = "breaker.min_park is longer than breaker.max_park; swap them";
                return refuse(line_of("breaker.min_park"), problem);
            }
        }
    }
    let lists = &tuning.statuses;
    let opposites = [
        ("retry_statuses", &lists.retried, "final_statuses", &lists.finals),
        ("charged_statuses", &lists.charged, "free_statuses", &lists.free),
    ];
    for (one, these, other, those) in opposites {
        if let Some(status) = these.iter().find(|status| those.contains(status)) {
            let problem = format!("{status} is in both {one} and {other}; keep it in one");
            return refuse(line_of(other), problem);
        }
    }
    Ok(tuning)
}
