//! Every setting's name, meaning and bounds. Files, flags and code all go through this table.

use std::time::Duration;

use super::tuning::{Ratio, Tuning};
use super::value::Value;

/// Whether a setting may differ from host to host.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    PerHost,
    Overall,
}

pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) reach: Reach,
    pub(super) help: &'static str,
    pub(super) set: fn(&mut Tuning, &str) -> Result<(), String>,
    pub(super) toml: fn(&Tuning) -> String,
}

macro_rules! keys {
    ($($reach:ident $name:literal => $($field:ident).+ $(if $check:ident)?, $help:literal;)+) => {
        &[$(Key {
            name: $name,
            reach: Reach::$reach,
            help: $help,
            set: |tuning, text| {
                let value = Value::read(text.trim())$(.and_then($check))??;
                Value::lay_over(value, &mut tuning.$($field).+)
            },
            toml: |tuning| tuning.$($field).+.toml(),
        }),+]
    };
}

pub(super) const KEYS: &[Key] = keys! {
    PerHost "retries" => retries, "tries after the first; 0 turns them off";
    PerHost "retry_methods" => retry_methods,
        "safe to repeat; others are retried only if unsent, on 429 or with an Idempotency-Key";
    PerHost "retry_uncertain" => retry_uncertain,
        "retry a read timeout, reset or cut body, which may have been charged";
    PerHost "retry_statuses" => statuses.retried, "also retried, unless charged";
    PerHost "final_statuses" => statuses.finals, "never retried";
    PerHost "charged_statuses" => statuses.charged, "charged, unless the answer reports its cost";
    PerHost "free_statuses" => statuses.free, "free, unless the answer reports its cost";
    PerHost "detect_blocks" => checks.detect_blocks,
        "the built-in checks: block pages, empty pages, shells, walls and redirects to the home page";
    PerHost "expect_text" => checks.expect_text, "a page must have all of these";
    PerHost "expect_selector" => checks.expect_selector, "a page must match all these CSS selectors";
    PerHost "reject_text" => checks.reject_text, "a page must have none of these";
    PerHost "missing_text" => checks.missing_text, "a page with any of these is missing, like a 404";
    PerHost "missing_selector" => checks.missing_selector,
        "a page that matches any of these CSS selectors is missing";
    PerHost "bad_page_retries" => bad_page_retries, "how often a bad page is bought again";
    PerHost "schema" => fields.schema, "product reads sku, name, price, currency and availability";
    PerHost "fields" => fields.own, "what else to read from each page, as name = source";
    PerHost "follow" => checks.follow, "a job adds the links that these CSS selectors match";
    Overall "max_depth" => max_depth, "the most links that lead from a job's input to a page";
    Overall "max_urls" => max_urls, "the most URLs that links may add to a job";
    PerHost "ignore_robots" => ignore_robots, "follow links without asking robots.txt";
    PerHost "base" => backoff.base, "the ceiling of the first wait";
    PerHost "multiplier" => backoff.multiplier if grows, "how the ceiling grows";
    PerHost "floor" => backoff.floor, "the shortest wait";
    PerHost "max_wait" => backoff.max_wait, "the longest wait";
    PerHost "jitter" => backoff.jitter, "full, equal, decorrelated or none";
    PerHost "retry_after" => retry_after, "capped (at max_wait), full or ignore";
    PerHost "pause" => pause, "whether one call's Retry-After holds back the others";
    PerHost "time_limit" => time_limit, "no retry starts later than this after the first try";
    PerHost "timeout" => timeout if lasts, "how long one try may take";
    PerHost "keep_late" => keep_late, "run listens past the timeout, up to the API's own limit";
    PerHost "queue_timeout" => queue_timeout, "how long the first try may wait";
    Overall "concurrency" => concurrency if some_if_set,
        "the most tries at once; none follows the plan, or is 16";
    PerHost "host_concurrency" => host_concurrency if some_if_set, "the most at once for one host";
    Overall "start_slots" => start_slots if some_if_set, "tries at once before the first answer";
    Overall "wait_for_plan" => wait_for_plan, "a concurrency 429 uses no retry, only the time limit";
    PerHost "rate" => rate, "tries for one host, retries included, such as 2/s or 30/m";
    Overall "account_rate" => account_rate, "tries for all hosts together";
    PerHost "learn_rate" => learn_rate, "with no rate, a site's 429s teach one";
    PerHost "wait_for_rate" => wait_for_rate,
        "waiting for a rate counts towards neither time_limit nor queue_timeout";
    PerHost "metered" => metered, "failures cost money, so a bulk run's later pass needs the budget";
    Overall "max_credits" => caps.credits, "the spend cap in credits";
    Overall "max_bytes" => caps.bytes, "the spend cap in bytes on the wire";
    Overall "max_cost" => caps.cost, "the spend cap in money, over all accounts";
    Overall "price_per_1000" => tariff.per_1000, "the money that 1,000 credits cost";
    Overall "price_per_gb" => tariff.per_gb, "the money that 10^9 bytes cost, with direct";
    Overall "escalate" => escalate, "whether a fetch may climb the provider's tiers";
    PerHost "route" => route, "the cheapest route to try";
    PerHost "js_render" => options.js_render, "render the page in a browser";
    PerHost "premium_proxy" => options.premium_proxy, "use residential proxies";
    PerHost "proxy_country" => options.proxy_country, "the proxy's country, such as us";
    PerHost "wait" => options.wait, "milliseconds to wait after the page has loaded";
    PerHost "wait_for" => options.wait_for, "a CSS selector to wait for";
    PerHost "params" => options.params, "more parameters, in the provider's own words";
    PerHost "ignore_params" => ignore_params,
        "query parameters that do not make another page, such as utm_*";
    PerHost "max_age" => max_age, "an older page is fetched again";
    Overall "keep_fresh" => keep_fresh if some_share_if_set,
        "a job buys again just enough pages for this share of its rows to be right";
    Overall "offline" => offline, "send nothing, and answer from the cache alone";
    Overall "cache.dir" => cache_dir, "the folder that keeps pages for later requests";
    Overall "cache.max_size" => cache_max_size, "beyond this, the oldest pages are dropped";
    Overall "spend.period" => caps.period, "the caps start afresh this often, by UTC: month, or such as 1d";
    Overall "spend.renews_on" => caps.renews_on if is_a_day, "the day on which a month starts";
    Overall "ledger" => ledger, "the file that keeps the caps' count, or auto, or none";
    PerHost "budget.enabled" => budget.enabled, "whether retries are rationed";
    PerHost "budget.ratio" => budget.ratio, "retries as a share of first tries";
    PerHost "budget.reserve" => budget.reserve, "retries on top of the ratio, for each host";
    Overall "budget.overall_reserve" => budget.overall_reserve, "the reserve for all hosts together";
    Overall "budget.window" => budget.window if lasts, "how long tries are remembered";
    Overall "budget.refund" => budget.refund, "a retry that brings a page is given back";
    PerHost "breaker.enabled" => breaker.enabled, "whether a failing host is parked";
    PerHost "breaker.failure_rate" => breaker.failure_rate if some_share, "the share of failures that parks a host";
    PerHost "breaker.window" => breaker.window if fits_a_window, "how many tries that is a share of, 1 to 64";
    PerHost "breaker.adaptive" => breaker.adaptive, "a flaky host needs a longer run of failures";
    PerHost "breaker.wait" => breaker.wait, "how long calls wait out a park; 0 fails fast";
    PerHost "breaker.sample" => breaker.sample if some_if_set,
        "one in this many refused calls goes as a probe";
    PerHost "breaker.gap" => breaker.gap, "the gap between probes, as a share of the time parked";
    PerHost "breaker.min_park" => breaker.min_park, "the shortest gap between probes";
    PerHost "breaker.max_park" => breaker.max_park, "the longest gap between probes";
    PerHost "breaker.block_park" => breaker.block_park, "the shortest gap after a block, such as a 403";
    Overall "limits.url" => limits.url, "the longest URL";
    Overall "limits.body" => limits.body, "the largest request body";
    Overall "limits.answer" => limits.answer, "the largest answer, after decompression";
    Overall "limits.hosts" => limits.hosts if some, "the most hosts remembered";
};

fn require<T>(holds: bool, value: T, otherwise: &str) -> Result<T, String> {
    if holds { Ok(value) } else { Err(format!("it must be {otherwise}")) }
}

fn grows(multiplier: f64) -> Result<f64, String> {
    require(multiplier >= 1.0, multiplier, "at least 1")
}

fn lasts(duration: Duration) -> Result<Duration, String> {
    require(!duration.is_zero(), duration, "longer than 0")
}

fn is_a_day(day: u32) -> Result<u32, String> {
    require((1..=31).contains(&day), day, "from 1 to 31")
}

fn some(count: u32) -> Result<u32, String> {
    require(count > 0, count, "at least 1")
}

fn some_if_set(count: Option<u32>) -> Result<Option<u32>, String> {
    count.map(some).transpose()
}

fn some_share(ratio: Ratio) -> Result<Ratio, String> {
    require(ratio.0 > 0, ratio, "above 0%")
}

fn some_share_if_set(ratio: Option<Ratio>) -> Result<Option<Ratio>, String> {
    ratio.map(some_share).transpose()
}

fn fits_a_window(tries: u32) -> Result<u32, String> {
    require((1..=u64::BITS).contains(&tries), tries, "from 1 to 64")
}

pub(super) fn find(name: &str) -> Option<&'static Key> {
    KEYS.iter().find(|key| key.name == name)
}

/// The valid name that was most likely meant. A right name in the wrong table is nearest of all.
pub(super) fn nearest(name: &str) -> &'static str {
    let leaf = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    let likeness = |known: &str| {
        let same_leaf = f64::from(leaf(name) == leaf(known));
        strsim::jaro_winkler(name, known)
            + 2.0 * strsim::jaro_winkler(&leaf(name), &leaf(known))
            + same_leaf
    };
    let names = KEYS.iter().map(|key| key.name).chain(["preset", "hosts", "accounts", "routes"]);
    names.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or("preset")
}
