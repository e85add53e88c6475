//! The routes that can carry one request, each with the request translated for its provider.

use std::collections::BTreeMap;

use crate::call::Call;
use crate::policy::{RequestOptions, Route, Rules};
use crate::profile::{Neutral, Provider};
use crate::types::{Cost, Request, RequestError};

/// The assumed size of a page, for pricing routes that are billed by the byte.
const USUAL_PAGE_BYTES: u64 = 200_000;
/// Each route counts as at least this much dearer than the one before. The policy lists routes
/// cheapest first, and that order wins over missing or contrary prices.
const LEAST_STEP: f64 = 1.1;

/// One way to get a request's page.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) account: usize,
    pub(crate) request: Request,
    /// An unstarted call, which is cloned when the route is taken.
    pub(crate) call: Call,
    /// A hash of the route's name, which identifies the route in the host's learned records.
    pub(super) key: u32,
    /// The price of one page, as a multiple of the cheapest route that is not free.
    pub(super) price: f64,
    pub(super) route: Option<Route>,
}

impl Candidate {
    /// Whether the policy leaves this request unchanged, as it does for most users.
    pub(crate) fn is_the_request_itself(call: &Call, request: &Request) -> bool {
        let provider = call.rules().provider();
        let is_foreign = |name| {
            provider
                .option_named(name)
                .is_some_and(|option| provider.word_for(option) != Some(name))
        };
        !call.rules().has_routes()
            && call.tuning().options == RequestOptions::default()
            && !(provider.is_api() && request.params().iter().any(|(name, _)| is_foreign(name)))
    }

    /// Every route that can honour the request, cheapest first. If none can, returns the first
    /// route's error. `call` is the request's call under the whole policy, and supplies the
    /// options.
    pub(crate) fn all(call: &Call, request: &Request) -> Result<Vec<Self>, RequestError> {
        let (rules, tuning) = (call.rules(), call.tuning());
        let pinned =
            rules.routes().iter().position(|route| Some(&*route.name) == tuning.route.as_deref());
        let routes = rules.routes()[pinned.unwrap_or(0)..].iter().map(Some);
        let (mut all, mut refusal) = (Vec::<Self>::new(), None);
        for route in routes.chain(rules.routes().is_empty().then_some(None)) {
            match Self::new(call, request, route) {
                Ok(new) => {
                    // If two routes send the same request, keep the later, whose name describes it.
                    all.retain(|old| (old.account, &old.request) != (new.account, &new.request));
                    all.push(new);
                }
                Err(why) => drop(refusal.get_or_insert(why)),
            }
        }
        match refusal.filter(|_| all.is_empty()) {
            Some(why) => Err(why),
            None => Ok(priced(all, rules)),
        }
    }

    /// Whether this route has every option of `other`, on the same account, and so can get any page
    /// that `other` can.
    pub(super) fn covers(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (&self.route, &other.route) else { return false };
        let mut switched_on = others.options.neutral().filter(|(_, value)| value != "false");
        self.account == other.account
            && own.options.params == others.options.params
            && switched_on.all(|option| own.options.neutral().any(|own| own == option))
    }

    fn new(call: &Call, request: &Request, route: Option<&Route>) -> Result<Self, RequestError> {
        let account = route.map_or(0, |route| route.account);
        let rules = call.rules().of_account(account);
        let (from, to) = (call.rules().provider(), rules.provider());
        let translated = translate(request, &call.tuning().options, route, from, to)?;
        to.check(&translated, call.rules().caps_credits())?;
        let call =
            call.with_the_same_options(rules, &translated, route.map(|route| route.name.clone()));
        let key = super::key(&call.route);
        Ok(Self { account, request: translated, call, key, price: 0.0, route: route.cloned() })
    }
}

/// Adds the host's and the route's options to the request, and translates it for the provider `to`.
fn translate(
    request: &Request,
    host: &RequestOptions,
    route: Option<&Route>,
    from: Provider,
    to: Provider,
) -> Result<Request, RequestError> {
    let refuse = |problem| Err(RequestError::Params(problem));
    let in_header =
        request.headers().keys().find(|name| from.param_in_header(name.as_str()).is_some());
    if let Some(name) = in_header.filter(|_| !to.speaks_like(from)) {
        return refuse(format!("{to} cannot honour the header {name} of {from}"));
    }
    let mut translated = request.clone();
    let mut options: BTreeMap<Neutral, String> = host.neutral().collect();
    let own = request.params().iter().map(|(name, value)| (name, value));
    for (name, value) in host.params.0.iter().chain(own) {
        let option = from.option_named(name);
        let stays =
            to.speaks_like(from) && option.is_none_or(|option| to.word_for(option) == Some(name));
        match (option, stays) {
            (_, true) => translated.set_param(name, value),
            (Some(_), false) => translated.remove_param(name),
            (None, false) => {
                return refuse(format!("{to} cannot honour the parameter {name:?} of {from}"));
            }
        }
        options.extend(option.map(|option| (option, option.normal(value))));
    }
    if let Some(Route { name: route, options: own, .. }) = route {
        for (option, value) in own.neutral() {
            if options.insert(option, value.clone()).is_some_and(|asked| asked != value) {
                return refuse(format!("the route {route} has another {}", option.name()));
            }
        }
        for (name, value) in &own.params.0 {
            if translated.param(name).is_some_and(|asked| asked != value) {
                return refuse(format!("the route {route} has another {name}"));
            }
            translated.set_param(name, value);
        }
    }
    for (option, value) in options {
        if to.word_for(option).is_none_or(|word| translated.param(word).is_none()) {
            to.set_option(&mut translated, option, &value)?;
        }
    }
    Ok(translated)
}

/// Sets each route's relative price. Credits compare only within an account, so money is used if
/// every account has a price.
fn priced(mut all: Vec<Candidate>, rules: &Rules) -> Vec<Candidate> {
    for Candidate { call, price, .. } in &mut all {
        let cost = Cost::new(call.terms.price.most, 0, USUAL_PAGE_BYTES);
        let money = || call.rules().tariff().of(cost).unwrap_or_default().roughly();
        *price = if rules.has_prices() { money() } else { cost.credits as f64 };
    }
    let unit = all.iter().map(|route| route.price).find(|&price| price > 0.0).unwrap_or(1.0);
    let mut least = 0.01;
    for Candidate { price, .. } in &mut all {
        *price = (*price / unit).max(least);
        least = *price * LEAST_STEP;
    }
    all
}
