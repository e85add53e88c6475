//! The `spend` tool, and what to tell an agent that has met the cap.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use retrywise::{Client, Cost, Money, Report};
use retrywise_core::Fix;
use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde::Serialize;
use serde_json::json;

use super::dialect::{Params, Price, Tier, has_auto_mode};
use super::result::{credits, money};

pub(super) const NAME: &str = "spend";

const DESCRIPTION: &str = "The credits and money that the caps have counted, this server's by route, and \
    what is left under the user's caps. It is free, and is not the account's balance.";

pub(super) fn tool() -> Tool {
    let no_arguments = [("type".into(), json!("object")), ("properties".into(), json!({}))];
    Tool::new(NAME, DESCRIPTION, JsonObject::from_iter(no_arguments))
        .annotate(ToolAnnotations::with_title("Credits spent").read_only(true).open_world(false))
}

/// What the calls that have ended got and spent on each route.
#[derive(Debug, Default)]
pub(super) struct ByRoute(Mutex<BTreeMap<String, Totals>>);

#[derive(Debug, Default, Serialize)]
struct Totals {
    pages: u64,
    credits: u64,
    credits_uncertain: u64,
    cost: Option<Money>,
}

impl ByRoute {
    pub(super) fn add(&self, report: &Report) {
        let mut routes = self.lock();
        for each in report.tries() {
            let (totals, spent) =
                (routes.entry(each.route.to_string()).or_default(), each.verdict.cost);
            totals.pages += u64::from(each.verdict.fix == Fix::Success);
            totals.credits = totals.credits.saturating_add(spent.credits);
            totals.credits_uncertain =
                totals.credits_uncertain.saturating_add(spent.credits_uncertain);
            totals.cost = each.money.map(|money| money + totals.cost.unwrap_or_default());
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Totals>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What is left under each cap that is set.
#[derive(Clone, Copy)]
struct Left {
    credits: Option<u64>,
    money: Option<Money>,
}

impl Left {
    fn of(client: &Client) -> Self {
        let (usage, rules) = (client.usage(), client.executor().rules());
        let credits = usage.spent.credits_at_most().saturating_add(usage.reserved);
        // The usage does not say whose credits are reserved, so they count at the highest price.
        let reserved = rules
            .accounts()
            .filter_map(|account| account.tariff().of(Cost::new(usage.reserved, 0, 0)));
        let money = usage.money.unwrap_or_default() + reserved.max().unwrap_or_default();
        Self {
            credits: rules.max_credits().map(|cap| cap.saturating_sub(credits)),
            money: rules.max_cost().map(|cap| cap.saturating_sub(money)),
        }
    }

    /// Why this price does not fit, and the flag of the cap that it would pass.
    fn shortfall(self, price: Price) -> Option<(String, &'static str)> {
        let why =
            |needed, left| format!("This call can cost {needed}, and the cap has {left} left");
        if let Some(left) = self.credits.filter(|&left| left < price.credits) {
            return Some((why(credits(price.credits), left.to_string()), "--max-credits"));
        }
        let (left, needed) = self.money.zip(price.money).filter(|(left, needed)| left < needed)?;
        Some((why(money(needed), left.to_string()), "--max-cost"))
    }
}

pub(super) fn result(client: &Client, by_route: &ByRoute) -> CallToolResult {
    let (usage, rules, left) = (client.usage(), client.executor().rules(), Left::of(client));
    CallToolResult::structured(json!({
        "credits": usage.spent.credits,
        "credits_uncertain": usage.spent.credits_uncertain,
        "credits_reserved": usage.reserved,
        "max_credits": rules.max_credits(),
        "credits_left": left.credits,
        "cost": usage.money,
        "max_cost": rules.max_cost(),
        "cost_left": left.money,
        "caps": client.executor().caps().iter().map(ToString::to_string).collect::<Vec<_>>(),
        "routes": *by_route.lock(),
    }))
}

/// A try needs room for its worst case, so a cheaper tier may still fit.
pub(super) fn advice(client: &Client, url: &str, params: &Params) -> String {
    let (rules, left) = (client.executor().rules(), Left::of(client));
    let Some((why, flag)) = params.price(rules, url).and_then(|price| left.shortfall(price)) else {
        return "Trying again will not help: only the user can raise the spend cap.".to_owned();
    };
    let plain = if has_auto_mode(client.provider()) {
        "mode_auto=false, without js_render or premium_proxy"
    } else {
        "no js_render or premium_proxy"
    };
    let tiers = [
        (plain, false, false),
        ("js_render=true, without premium_proxy", true, false),
        ("premium_proxy=true, without js_render", false, true),
    ];
    let fitting = tiers.into_iter().filter_map(|(arguments, browser, premium)| {
        let cheaper = params.clone().at(Tier { browser, premium, automatic: Some(false) });
        let price = cheaper.price(rules, url).filter(|&price| left.shortfall(price).is_none())?;
        Some(format!("{arguments} ({})", credits(price.credits)))
    });
    match fitting.collect::<Vec<_>>().join("; or ") {
        none if none.is_empty() => format!(
            "{why}. Trying again will not help: only the user can raise the cap, with {flag}."
        ),
        ways => format!("{why}. A cheaper tier fits, if the site allows it: {ways}."),
    }
}
