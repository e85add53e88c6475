//! Accounts, and the routes through them.

use std::borrow::Cow;
use std::fmt::Write;

use super::keys::KEYS;
use super::options::{RequestOptions, quoted};
use super::{Caps, Policy, PolicyError, Preset, Rules, Setting, Tuning, refuse};
use crate::profile::{Endpoint, EndpointError, Provider, TIERS};
use crate::types::{Request, Tariff};

/// A fetch keeps a bit for each route in a `u64`.
const MAX_ROUTES: usize = 64;
const MAX_ACCOUNTS: usize = MAX_ROUTES / TIERS.len();
/// Stands in for an unset proxy when offline, so that its account's cache keys still differ from
/// those of an account with no proxy.
const UNKNOWN_PROXY: &str = "http://unknown.invalid";
const ADDRESS_KEYS: [&str; 4] = ["provider", "key_variable", "base_url", "proxy_variable"];
/// The settings that an account may have of its own, besides caps.
const ACCOUNT_KEYS: [&str; 4] = ["price_per_1000", "price_per_gb", "concurrency", "account_rate"];

/// An `[accounts.NAME]` or a `[[routes]]` as the file has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Section {
    pub(super) name: String,
    pub(super) line: usize,
    /// Each key, with its value and its line.
    pub(super) entries: Vec<(String, String, usize)>,
    /// The provider read from the file that `provider` names, if it names a file.
    pub(super) file: Option<Provider>,
}

/// One of a policy file's `[accounts]`.
#[derive(Clone, Debug)]
pub struct NamedAccount {
    pub(super) section: Section,
    pub(crate) rules: Rules,
}

/// An account, and what to ask of it.
#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) name: Cow<'static, str>,
    pub(crate) account: usize,
    pub(crate) options: RequestOptions,
    /// The policy file lists this route. Otherwise it is implied by an account or a tier.
    pub(crate) is_listed: bool,
}

/// A policy's accounts and routes. With none, there is the one provider and the request as it is.
#[derive(Debug, Default)]
pub(super) struct Routing {
    accounts: Vec<NamedAccount>,
    /// Cheapest first.
    routes: Vec<Route>,
}

impl Section {
    pub(super) fn get(&self, key: &str) -> Option<(&str, usize)> {
        self.entries
            .iter()
            .find(|(known, ..)| known == key)
            .map(|(_, value, line)| (&**value, *line))
    }

    /// Turns the entries other than `own` into settings of the highest layer. Refuses keys not
    /// `allowed`.
    fn settings(
        &self,
        own: &[&str],
        allowed: impl Fn(&str) -> bool,
    ) -> Result<Vec<Setting>, PolicyError> {
        let mut policy = Policy::default();
        for (key, value, line) in self.entries.iter().filter(|(key, ..)| !own.contains(&&**key)) {
            if !allowed(key) {
                let others = KEYS.iter().map(|key| key.name).filter(|key| allowed(key));
                let known = own.iter().copied().chain(others).collect::<Vec<_>>().join(", ");
                return refuse(*line, format!("{key:?} does not belong here; use {known}"));
            }
            policy.add(None, key, value.clone(), Some(*line))?;
        }
        Ok(policy
            .settings
            .into_iter()
            .map(|setting| Setting { layer: i32::MAX, ..setting })
            .collect())
    }
}

impl NamedAccount {
    fn new(section: &Section, policy: &Policy) -> Result<Self, PolicyError> {
        let provider = section.provider()?;
        let foreign: &[_] = match provider.is_api() {
            true => &["proxy_variable", "price_per_gb"],
            false => &["key_variable", "base_url", "price_per_1000", "max_credits"],
        };
        if let Some((key, (_, at))) = foreign.iter().find_map(|key| Some((key, section.get(key)?)))
        {
            return refuse(at, format!("an account of {provider} has no {key}; leave it out"));
        }
        let is_a_name =
            |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let mut variables =
            ["key_variable", "proxy_variable"].into_iter().filter_map(|key| section.get(key));
        if let Some((_, at)) = variables.find(|(name, _)| name.is_empty() || !is_a_name(name)) {
            // Do not repeat the value, since it may be the key itself.
            return refuse(at, "give the name of an environment variable, such as SPARE_KEY");
        }
        if let Some((url, at)) = section.get("base_url") {
            Endpoint::new(provider, Some("key"), Some(url)).or_else(|why| refuse(at, why))?;
        }
        let mut own = Policy {
            preset: policy.preset,
            settings: policy.settings.clone(),
            ..Policy::default()
        };
        let is_allowed = |key: &str| ACCOUNT_KEYS.contains(&key) || Caps::KEYS.contains(&key);
        let settings = section.settings(&ADDRESS_KEYS, is_allowed)?.into_iter();
        let (caps, others): (Vec<_>, _) =
            settings.partition(|setting| Caps::KEYS.contains(&setting.key));
        own.settings.extend(others);
        let account =
            Self { section: section.clone(), rules: Rules::unrouted(provider, &own, &caps)? };
        if account.rules.overall().own_caps.cost.is_some() && account.lacks_a_price() {
            return refuse(section.line, account.needs_a_price());
        }
        Ok(account)
    }

    /// The account's name in the file.
    pub fn name(&self) -> &str {
        &self.section.name
    }

    /// The rules for the account's provider.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// The environment variables that hold the account's key or its proxy.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.key_variable().into_iter().chain(self.value("proxy_variable"))
    }

    /// The account's endpoint and its proxy's URL, from the environment. `given` is a provider and
    /// a key from the caller, which is used in place of that provider's usual variable.
    pub fn connect(
        &self,
        environment: impl Fn(&str) -> Option<String>,
        given: Option<(Provider, &str)>,
    ) -> Result<(Endpoint, Option<String>), PolicyError> {
        let (provider, Section { name, line, .. }) = (self.rules.provider(), &self.section);
        let is_needed = |_: &&str| !self.rules.is_offline();
        let read = |variable: &str| match environment(variable)
            .filter(|value| !value.trim().is_empty())
        {
            // A name with lower-case letters may be a key pasted by mistake, so do not repeat it.
            None if variable.contains(char::is_lowercase) => {
                refuse(*line, format!("the variable that the account {name:?} names is not set"))
            }
            None => refuse(*line, format!("the account {name:?} needs {variable}; set it")),
            Some(value) => Ok(value),
        };
        let key = match given
            .filter(|&(own, _)| own == provider && self.value("key_variable").is_none())
        {
            Some((_, key)) => Some(key.to_owned()),
            None => self.key_variable().filter(is_needed).map(read).transpose()?,
        };
        let endpoint = self.rules.endpoint(key.as_deref(), self.value("base_url"));
        let endpoint = endpoint.or_else(|why| match why {
            EndpointError::BaseUrl(_) => refuse(*line, why),
            _ => refuse(*line, format!("the key of the account {name:?} cannot be sent; check it")),
        })?;
        let proxy = match self.value("proxy_variable").map(read) {
            Some(Err(_)) if self.rules.is_offline() => Some(UNKNOWN_PROXY.to_owned()),
            proxy => proxy.transpose()?,
        };
        Ok((endpoint, proxy))
    }

    fn key_variable(&self) -> Option<&str> {
        self.value("key_variable").or(self.rules.provider().key_variable())
    }

    pub(super) fn value(&self, key: &str) -> Option<&str> {
        self.section.get(key).map(|(value, _)| value)
    }

    fn needs_a_price(&self) -> String {
        format!("{} for the account {:?}", self.rules.needs_a_price(), self.name())
    }

    /// Whether the account costs money but has no price. A direct account with no proxy costs
    /// nothing.
    fn lacks_a_price(&self) -> bool {
        let is_free = !self.rules.provider().is_api() && self.value("proxy_variable").is_none();
        !is_free && self.rules.tariff() == Tariff::default()
    }
}

impl Routing {
    pub(super) fn new(
        provider: Provider,
        policy: &Policy,
        escalate: bool,
    ) -> Result<Self, PolicyError> {
        for (sections, most, what) in
            [(&policy.accounts, MAX_ACCOUNTS, "accounts"), (&policy.routes, MAX_ROUTES, "routes")]
        {
            if let Some(extra) = sections.get(most) {
                return refuse(extra.line, format!("there are more than {most} {what}"));
            }
        }
        let accounts = policy.accounts.iter().map(|section| NamedAccount::new(section, policy));
        let mut routing =
            Self { accounts: accounts.collect::<Result<_, _>>()?, routes: Vec::new() };
        for section in &policy.routes {
            let route = routing.listed(section, provider)?;
            routing.routes.push(route);
        }
        if routing.routes.is_empty() {
            routing.routes = routing.implied(provider, escalate);
        }
        Ok(routing)
    }

    fn listed(&self, section: &Section, provider: Provider) -> Result<Route, PolicyError> {
        let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_.".contains(char);
        let (name, at) = section.get("name").unwrap_or(("", section.line));
        if !(1..=64).contains(&name.len()) || !name.chars().all(is_plain) {
            return refuse(at, "a route needs a name of letters, digits and dashes");
        } else if self.routes.iter().any(|earlier| earlier.name == name) {
            return refuse(at, format!("two routes are named {name:?}; rename one"));
        }
        let names: Vec<_> = self.accounts.iter().map(NamedAccount::name).collect();
        let account = match section.get("account") {
            None if names.len() <= 1 => Ok(0),
            None => refuse(at, format!("the route {name:?} needs an account, of {names:?}")),
            Some((wanted, at)) => {
                let fix = format!("add [accounts.{}], or choose from {names:?}", quoted(wanted));
                let unknown = || refuse(at, format!("there is no account {wanted:?}; {fix}"));
                names.iter().position(|&known| known == wanted).map_or_else(unknown, Ok)
            }
        }?;
        let provider = self.accounts.get(account).map_or(provider, |named| named.rules.provider());
        let mut tuning = Tuning::of(Preset::Standard, provider);
        let settings = section.settings(&["name", "account"], RequestOptions::is_key)?;
        settings.iter().try_for_each(|setting| setting.apply(&mut tuning))?;
        let mut blank = Request::blank();
        for (option, value) in tuning.options.neutral() {
            let at = section.get(option.name()).map_or(at, |(_, at)| at);
            provider.set_option(&mut blank, option, &value).or_else(|why| refuse(at, why))?;
        }
        Ok(Route {
            name: name.to_owned().into(),
            account,
            options: tuning.options,
            is_listed: true,
        })
    }

    /// A route for each account, or with `escalate` for each of its tiers.
    fn implied(&self, provider: Provider, escalate: bool) -> Vec<Route> {
        let mut routes = Vec::new();
        let mut add = |name, account, options| {
            routes.push(Route { name, account, options, is_listed: false });
        };
        for (step, (tier, js_render, premium_proxy)) in TIERS.into_iter().enumerate() {
            let (js_render, premium_proxy) = (Some(js_render), Some(premium_proxy));
            let options = RequestOptions { js_render, premium_proxy, ..RequestOptions::default() };
            if self.accounts.is_empty() && escalate && provider.is_api() {
                add(tier.into(), 0, options.clone());
            }
            for (at, account) in self.accounts.iter().enumerate() {
                if escalate && account.rules.provider().is_api() {
                    add(format!("{}-{tier}", account.name()).into(), at, options.clone());
                } else if step == 0 {
                    add(account.name().to_owned().into(), at, RequestOptions::default());
                }
            }
        }
        routes
    }

    pub(super) fn write_toml(&self, text: &mut String) {
        for NamedAccount { section, .. } in &self.accounts {
            let _ = writeln!(text, "\n[accounts.{}]", quoted(&section.name));
            for (key, value, _) in &section.entries {
                let _ = writeln!(text, "{key} = {}", quoted(value));
            }
        }
        for Route { name, account, options, .. } in
            self.routes.iter().filter(|route| route.is_listed)
        {
            let _ = writeln!(text, "\n[[routes]]\nname = {}", quoted(name));
            if let Some(account) = self.accounts.get(*account) {
                let _ = writeln!(text, "account = {}", quoted(account.name()));
            }
            let blank = Tuning::of(Preset::Standard, Provider::DIRECT);
            let own = Tuning { options: options.clone(), ..blank.clone() };
            for key in KEYS.iter().filter(|key| (key.toml)(&own) != (key.toml)(&blank)) {
                let _ = writeln!(text, "{} = {}", key.name, (key.toml)(&own));
            }
        }
    }
}

impl Rules {
    /// The policy file's accounts. With none, the provider is the one account.
    pub fn named_accounts(&self) -> &[NamedAccount] {
        &self.routing().accounts
    }

    /// The rules of each account, of which there is at least one.
    pub fn accounts(&self) -> impl Iterator<Item = &Self> {
        (0..self.named_accounts().len().max(1)).map(|account| self.of_account(account))
    }

    /// The name of each account. With no `[accounts]`, the only account is named for its provider.
    pub fn account_names(&self) -> impl Iterator<Item = &str> {
        let own = self.named_accounts().is_empty().then(|| self.provider().name());
        self.named_accounts().iter().map(NamedAccount::name).chain(own)
    }

    /// Whether there are routes to choose from, as opposed to the request as it is.
    pub fn has_routes(&self) -> bool {
        !self.routes().is_empty()
    }

    /// Refuses routes, for a driver that sends each request as its caller wrote it.
    pub fn require_no_routes(&self) -> Result<(), PolicyError> {
        let problem = "this sends each request as it is, and so can take no routes; leave out \
                       escalate, [accounts], [[routes]] and options such as js_render, or use a Job, \
                       a client or the gateway";
        if self.shapes_requests() || self.overall().escalate {
            refuse(None, problem)
        } else if !self.provider().is_plain() {
            let provider = self.provider();
            refuse(None, format!("{provider} wraps requests or pages; use a client or the gateway"))
        } else {
            Ok(())
        }
    }

    /// Whether all that is spent can be given in money.
    pub fn has_prices(&self) -> bool {
        self.accounts().any(|rules| rules.tariff() != Tariff::default())
            && !self.named_accounts().iter().any(NamedAccount::lacks_a_price)
    }

    pub(crate) fn of_account(&self, account: usize) -> &Self {
        self.named_accounts().get(account).map_or(self, NamedAccount::rules)
    }

    pub(crate) fn routes(&self) -> &[Route] {
        &self.routing().routes
    }

    fn needs_a_price(&self) -> String {
        let price = if self.provider().is_api() { "price_per_1000" } else { "price_per_gb" };
        format!("max_cost needs a price; set {price}")
    }

    /// Refuses settings that the accounts and routes cannot honour.
    pub(super) fn check_routing(&self, policy: &Policy) -> Result<(), PolicyError> {
        let given = |key| {
            policy
                .settings
                .iter()
                .filter(move |setting| setting.key == key && setting.value != "none")
        };
        let names: Vec<_> = self.routes().iter().map(|route| &*route.name).collect();
        if let Some(Setting { value, line, .. }) =
            given("route").find(|setting| !names.contains(&&*setting.value))
        {
            let fix = match names.is_empty() {
                true => "list it under [[routes]], or set escalate".to_owned(),
                false => format!("choose one of {}", names.join(", ")),
            };
            return refuse(*line, format!("there is no route {value:?}; {fix}"));
        }
        self.check_worst_cases()?;
        if self.max_cost().is_some() && !self.has_prices() {
            let unpriced = self.named_accounts().iter().find(|account| account.lacks_a_price());
            let problem =
                unpriced.map_or_else(|| self.needs_a_price(), NamedAccount::needs_a_price);
            let line = unpriced
                .map(|account| account.section.line)
                .or_else(|| given("max_cost").next()?.line);
            return refuse(line, problem);
        }
        Ok(())
    }
}
