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

pub(super) struct SettingKey {
    pub(super) name: &'static str,
    pub(super) reach: Reach,
    pub(super) help: &'static str,
    pub(super) set: fn(&mut Tuning, &str) -> Result<(), String>,
    pub(super) toml: fn(&Tuning) -> String,
}

macro_rules! keys {
    ($($reach:ident $name:literal => $($field:ident).+ $(if $check:ident)?, $help:literal;)+) => {
        &[$(SettingKey {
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

pub(super) const KEYS: &[SettingKey] = keys! {
    PerHost "retries" => retries, "how many times to retry; 0 turns retries off";
    PerHost "retry_methods" => retry_methods,
        "methods that are safe to repeat; others are retried only if unsent, on 429 or with an Idempotency-Key";
    PerHost "retry_uncertain" => retry_uncertain,
        "retry a read timeout, reset or cut body, which may have been charged";
    PerHost "retry_statuses" => statuses.retried,
        "more statuses to retry, unless they were charged";
    PerHost "final_statuses" => statuses.finals, "statuses that are never retried";
    PerHost "charged_statuses" => statuses.charged,
        "statuses that count as charged when the answer reports no cost";
    PerHost "free_statuses" => statuses.free,
        "statuses that count as free when the answer reports no cost";
    PerHost "detect_blocks" => checks.detect_blocks,
        "detect block pages, empty pages, script shells, walls and redirects to the home page";
    PerHost "expect_text" => checks.expect_text, "texts that a page must have";
    PerHost "expect_selector" => checks.expect_selector, "a page must match all these CSS selectors";
    PerHost "reject_text" => checks.reject_text, "texts that a page must not have";
    PerHost "missing_text" => checks.missing_text, "texts that make a page count as a 404";
    PerHost "missing_selector" => checks.missing_selector,
        "CSS selectors that make a page count as a 404";
    PerHost "bad_page_retries" => bad_page_retries,
        "how many times to retry a page that fails a check";
    PerHost "schema" => fields.schema, "product reads sku, name, price, currency and availability";
    PerHost "fields" => fields.own, "what else to read from each page, as name = source";
    PerHost "follow" => checks.follow, "a job adds the links that these CSS selectors match";
    Overall "max_depth" => max_depth, "how many links away from its input a job may go";
    Overall "max_urls" => max_urls, "the most URLs that links may add to a job";
    PerHost "ignore_robots" => ignore_robots, "follow links without asking robots.txt";
    PerHost "base" => backoff.base, "the longest wait before the first retry";
    PerHost "multiplier" => backoff.multiplier if at_least_one,
        "the factor by which the longest wait grows with each retry";
    PerHost "floor" => backoff.floor, "the shortest wait before a retry";
    PerHost "max_wait" => backoff.max_wait, "the longest wait before any retry";
    PerHost "jitter" => backoff.jitter, "full, equal, decorrelated or none";
    PerHost "retry_after" => retry_after,
        "how to obey Retry-After: capped (at max_wait), full or ignore";
    PerHost "pause" => pause, "one request's Retry-After also holds back the other requests";
    PerHost "time_limit" => time_limit, "no retry starts later than this after the first try";
    PerHost "timeout" => timeout if positive_duration, "how long one try may take";
    PerHost "keep_late" => keep_late,
        "a job keeps waiting for a paid answer after the timeout, up to the API's own limit";
    PerHost "queue_timeout" => queue_timeout, "how long the first try may wait to be sent";
    Overall "concurrency" => concurrency if positive_if_set,
        "the most requests in flight; none means the plan's limit, or 16";
    PerHost "host_concurrency" => host_concurrency if positive_if_set,
        "the most requests in flight to one host";
    Overall "start_slots" => start_slots if positive_if_set,
        "the most requests in flight until the first answer arrives";
    Overall "wait_for_plan" => wait_for_plan,
        "a 429 for too much concurrency uses up no retry; only time_limit ends the wait";
    PerHost "rate" => rate, "each host's request rate, retries included, such as 2/s";
    Overall "account_rate" => account_rate, "the request rate of all hosts together";
    PerHost "learn_rate" => learn_rate, "if no rate is set, learn one from a site's 429s";
    PerHost "wait_for_rate" => wait_for_rate,
        "waiting for a rate counts towards neither time_limit nor queue_timeout";
    PerHost "metered" => metered,
        "failures cost money, so a job's later passes draw on the retry budget";
    Overall "max_credits" => caps.credits, "the spend cap in credits";
    Overall "max_bytes" => caps.bytes, "the spend cap in bytes on the wire";
    Overall "max_cost" => caps.cost, "the spend cap in money, over all accounts";
    Overall "price_per_1000" => tariff.per_1000, "the price of 1,000 credits";
    Overall "price_per_gb" => tariff.per_gb, "the price of 10^9 bytes, with direct";
    Overall "escalate" => escalate, "use more expensive tiers for the hosts that need them";
    PerHost "route" => route, "the cheapest route to try";
    PerHost "js_render" => options.js_render, "render the page in a browser";
    PerHost "premium_proxy" => options.premium_proxy, "use residential proxies";
    PerHost "proxy_country" => options.proxy_country, "the proxy's country, such as us";
    PerHost "wait" => options.wait, "milliseconds to wait after the page has loaded";
    PerHost "wait_for" => options.wait_for, "a CSS selector to wait for";
    PerHost "params" => options.params, "more API parameters, by the provider's own names";
    PerHost "ignore_params" => ignore_params,
        "query parameters to ignore when comparing URLs, such as utm_*";
    PerHost "max_age" => max_age, "fetch a page again once it is this old";
    Overall "keep_fresh" => keep_fresh if positive_share_if_set,
        "the share of a job's rows to keep right by fetching pages again";
    Overall "offline" => offline, "send nothing, and answer from the cache alone";
    Overall "cache.dir" => cache_dir, "the cache's folder";
    Overall "cache.max_size" => cache_max_size,
        "the size beyond which the oldest pages are dropped";
    Overall "spend.period" => caps.period, "how often the caps reset, by UTC: month, or such as 1d";
    Overall "spend.renews_on" => caps.renews_on if day_of_month,
        "the day of the month on which they reset";
    Overall "ledger" => ledger, "the file in which spending is counted, or auto, or none";
    PerHost "budget.enabled" => budget.enabled, "limit retries to a share of the traffic";
    PerHost "budget.ratio" => budget.ratio, "retries allowed, as a share of first tries";
    PerHost "budget.reserve" => budget.reserve, "extra retries allowed for each host";
    Overall "budget.overall_reserve" => budget.overall_reserve,
        "extra retries allowed for all hosts together";
    Overall "budget.window" => budget.window if positive_duration, "how long a try counts towards the budget";
    Overall "budget.refund" => budget.refund,
        "a retry that succeeds does not count against the budget";
    PerHost "breaker.enabled" => breaker.enabled,
        "park a failing host: send it only occasional probes";
    PerHost "breaker.failure_rate" => breaker.failure_rate if positive_share, "the share of failures that parks a host";
    PerHost "breaker.window" => breaker.window if fits_a_window,
        "how many recent tries failure_rate is measured over, 1 to 64";
    PerHost "breaker.adaptive" => breaker.adaptive,
        "a host that often fails needs a longer run of failures to be parked";
    PerHost "breaker.wait" => breaker.wait,
        "how long a request waits for a parked host; 0 fails fast";
    PerHost "breaker.sample" => breaker.sample if positive_if_set,
        "one in this many requests for a parked host is sent as a probe";
    PerHost "breaker.gap" => breaker.gap, "the gap between probes, as a share of the time parked";
    PerHost "breaker.min_park" => breaker.min_park, "the shortest gap between probes";
    PerHost "breaker.max_park" => breaker.max_park, "the longest gap between probes";
    PerHost "breaker.block_park" => breaker.block_park, "the shortest gap after a block, such as a 403";
    Overall "limits.url" => limits.url, "the longest URL";
    Overall "limits.body" => limits.body, "the largest request body";
    Overall "limits.answer" => limits.answer, "the largest answer, after decompression";
    Overall "limits.hosts" => limits.hosts if positive, "the most hosts to keep state for";
};

fn require<T>(holds: bool, value: T, otherwise: &str) -> Result<T, String> {
    if holds { Ok(value) } else { Err(format!("it must be {otherwise}")) }
}

fn at_least_one(multiplier: f64) -> Result<f64, String> {
    require(multiplier >= 1.0, multiplier, "at least 1")
}

fn positive_duration(duration: Duration) -> Result<Duration, String> {
    require(!duration.is_zero(), duration, "longer than 0")
}

fn day_of_month(day: u32) -> Result<u32, String> {
    require((1..=31).contains(&day), day, "from 1 to 31")
}

fn positive(count: u32) -> Result<u32, String> {
    require(count > 0, count, "at least 1")
}

fn positive_if_set(count: Option<u32>) -> Result<Option<u32>, String> {
    count.map(positive).transpose()
}

fn positive_share(ratio: Ratio) -> Result<Ratio, String> {
    require(ratio.0 > 0, ratio, "above 0%")
}

fn positive_share_if_set(ratio: Option<Ratio>) -> Result<Option<Ratio>, String> {
    ratio.map(positive_share).transpose()
}

fn fits_a_window(tries: u32) -> Result<u32, String> {
    require((1..=u64::BITS).contains(&tries), tries, "from 1 to 64")
}

pub(super) fn find(name: &str) -> Option<&'static SettingKey> {
    KEYS.iter().find(|key| key.name == name)
}

/// The valid name that was most likely meant. A correct name in the wrong table wins.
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
