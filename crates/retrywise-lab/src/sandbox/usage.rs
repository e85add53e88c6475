//! Each vendor's own count of an account, in that vendor's words. All of them show the one account.

use http::request::Parts;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use super::api::zenrows::{self, dollars};
use super::reply::{self, Reply};
use super::request::{Call, Query, check_key, require};
use super::state::State;
use crate::{CREDITS_PER_DOLLAR, Problem};

/// The plan's size in a scenario whose credit never runs out.
const PLAN_CREDITS: u64 = 1_000_000;

pub(super) const PATHS: [&str; 7] = [
    "/v1/subscriptions/self/details",
    "/account",
    "/v2/team/credit-usage",
    "/api/v1/usage",
    "/info",
    "/customer/balance",
    "/api/stats",
];

/// The plan renews with the calendar month.
struct Plan {
    used: u64,
    limit: u64,
    left: u64,
    slots: u32,
    slots_held: u32,
    starts: Timestamp,
    ends: Timestamp,
}

pub(super) fn respond(state: &State, head: &Parts, query: Query<'_>) -> Result<Reply, Problem> {
    let (call, plan) = (Call::new(head, query, Default::default()), Plan::of(state));
    let query = &call.query;
    let answer = match head.uri.path() {
        "/account" if query.get("key").is_some() => {
            check_key(query.get("key")).map(|()| plan.scrapfly())
        }
        "/account" => check_key(query.get("api_key")).map(|()| plan.scraperapi()),
        "/v2/team/credit-usage" => check_key(call.bearer()).map(|()| plan.firecrawl()),
        "/api/v1/usage" => check_key(call.bearer()).map(|()| plan.scrapingbee()),
        "/info" => check_key(query.get("token")).map(|()| plan.scrapedo()),
        "/customer/balance" => check_key(call.bearer()).map(|()| plan.brightdata()),
        "/api/stats" => {
            require(query.get("organization_id").is_some(), "organization_id is required")?;
            check_key(call.basic().map(|(user, _)| user).as_deref()).map(|()| plan.zyte())
        }
        _ => zenrows::check_key(head, query).map(|()| plan.zenrows()),
    };
    answer.map(|answer| reply::json(&answer))
}

impl Plan {
    fn of(state: &State) -> Self {
        let (used, slots_held) = {
            let account = state.account();
            (account.credits_charged(), account.slots_held())
        };
        let limit = state.model.scenario().credit_limit().unwrap_or(PLAN_CREDITS);
        let first = Offset::UTC.to_datetime(Timestamp::now()).date().first_of_month();
        let [starts, ends] = [first, first.saturating_add(1.month())]
            .map(|day| Offset::UTC.to_timestamp(day.at(0, 0, 0, 0)).unwrap_or_default());
        Self {
            used,
            limit,
            left: limit.saturating_sub(used),
            slots: state.slots,
            slots_held,
            starts,
            ends,
        }
    }

    fn zenrows(&self) -> Value {
        json!({
            "status": "ACTIVE",
            "period_starts_at": self.starts.to_string(),
            "period_ends_at": self.ends.to_string(),
            "usage": dollars(self.used),
            "usage_credits": self.used,
            "usage_percent": self.used * 100 / self.limit,
            "credit_limit": self.limit,
            "top_ups": [],
            "plan": {
                "name": "Sandbox",
                "unit_cost": dollars(1),
                "products": { "api": { "concurrency": { "limit": self.slots, "usage": self.slots_held } } },
            },
        })
    }

    fn scrapfly(&self) -> Value {
        let [start, end] = [self.starts, self.ends].map(|time| time.strftime("%F %T").to_string());
        let scrape = json!({
            "current": self.used,
            "limit": self.limit,
            "remaining": self.left,
            "concurrent_limit": self.slots,
            "concurrent_usage": self.slots_held,
            "concurrent_remaining": self.slots - self.slots_held,
        });
        json!({
            "project": { "concurrency_limit": null },
            "subscription": {
                "plan_name": "SANDBOX",
                "max_concurrency": self.slots,
                "period": { "start": start, "end": end },
                "usage": { "scrape": scrape },
            },
        })
    }

    fn scraperapi(&self) -> Value {
        json!({
            "requestCount": self.used,
            "requestLimit": self.limit,
            "concurrentRequests": self.slots_held,
            "concurrencyLimit": self.slots,
        })
    }

    fn firecrawl(&self) -> Value {
        let data = json!({
            "remainingCredits": self.left,
            "planCredits": self.limit,
            "billingPeriodStart": self.starts.to_string(),
            "billingPeriodEnd": self.ends.to_string(),
        });
        json!({ "success": true, "data": data })
    }

    fn scrapingbee(&self) -> Value {
        json!({
            "max_api_credit": self.limit,
            "used_api_credit": self.used,
            "max_concurrency": self.slots,
            "current_concurrency": self.slots_held,
            "renewal_subscription_date": self.ends.strftime("%FT%T.000000").to_string(),
        })
    }

    fn scrapedo(&self) -> Value {
        json!({
            "IsActive": true,
            "MaxMonthlyRequest": self.limit,
            "RemainingMonthlyRequest": self.left,
            "ConcurrentRequest": self.slots,
            "RemainingConcurrentRequest": self.slots - self.slots_held,
        })
    }

    fn brightdata(&self) -> Value {
        json!({ "balance": dollars(self.limit), "pending_balance": dollars(self.used) })
    }

    fn zyte(&self) -> Value {
        let micros = self.used * (1_000_000 / CREDITS_PER_DOLLAR);
        let results =
            (self.used > 0).then(|| json!({ "cost_microusd_total": format!("{micros}.00") }));
        json!({ "page": 1, "page_size": 500, "results": Vec::from_iter(results) })
    }
}
