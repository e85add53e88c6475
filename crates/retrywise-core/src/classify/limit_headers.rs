//! Reads the headers in which a server says when its rate limit ends.
//!
//! Names are matched by their parts, since APIs pass a site's headers on under a prefix of their
//! own, as in `Spb-X-RateLimit-Reset`.

use std::time::Duration;

use http::HeaderMap;

use super::retry_after;
use crate::policy::Statuses;
use crate::types::{Fault, Fix, Outcome, Seen, Signal, Time, Verdict, parse_duration};

/// A number at least this large is a Unix time, since as a wait it would be 31 years.
const UNIX_SECONDS: Duration = Duration::from_secs(1_000_000_000);
const UNIX_MILLISECONDS: Duration = Duration::from_secs(1_000_000_000_000);

/// Gives a transient verdict the wait that the rate-limit headers name. A site's 403 that names a
/// wait becomes a rate limit.
pub(crate) fn amend(
    verdict: Verdict,
    outcome: Outcome<'_>,
    users_own: &Statuses,
    now: Time,
) -> Verdict {
    let Seen::Answer { status, headers, .. } = outcome.seen else { return verdict };
    let is_a_refusal = status == 403
        && (verdict.fix, verdict.fault, verdict.signal)
            == (Fix::Permanent, Fault::Host, Signal::None)
        && !users_own.finals.contains(&status);
    let lacks_a_wait = verdict.fix == Fix::Transient && verdict.retry_after.is_none();
    match (is_a_refusal || lacks_a_wait).then(|| wait(status, headers, now)).flatten() {
        Some(wait) if is_a_refusal => {
            let meaning = "the site asks for fewer requests";
            let (fix, signal) = (Fix::Transient, Signal::Throttle);
            Verdict { fix, signal, meaning, advice: None, ..verdict }.wait(wait)
        }
        Some(wait) => verdict.wait(wait),
        None => verdict,
    }
}

/// `Retry-After`, or else the time until every spent quota has renewed, which may be zero.
fn wait(status: u16, headers: &HeaderMap, now: Time) -> Option<Duration> {
    let sent = retry_after::sent(headers, now);
    let lines =
        || headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let asked = lines()
        .filter(|(name, _)| name.ends_with("retry-after"))
        .flat_map(|(_, value)| retry_after::waits(value, sent))
        .filter(|wait| !wait.is_zero());
    let quotas = lines()
        .filter(|(name, _)| name.contains("ratelimit") || name.contains("rate-limit"))
        .flat_map(|(name, value)| Quota::all_in(name, value, headers));
    // A 429 shows that a quota is spent, unless the headers say which one is.
    let spent = quotas.filter(|quota| quota.remaining.map_or(status == 429, is_zero));
    asked.max().or_else(|| spent.filter_map(|quota| until(quota.reset, sent)).max())
}

struct Quota<'a> {
    remaining: Option<&'a str>,
    reset: &'a str,
}

impl<'a> Quota<'a> {
    fn all_in(name: &str, value: &'a str, headers: &'a HeaderMap) -> Vec<Self> {
        if name.contains("reset") {
            let remaining = name.trim_end_matches("-after").replace("reset", "remaining");
            let remaining = headers.get(remaining).and_then(|value| value.to_str().ok());
            return vec![Self { remaining, reset: value }];
        }
        // The IETF's drafts have `"day";r=0;t=30, …`, and earlier `limit=9, remaining=0, reset=30`.
        let listed = value.split(',').filter_map(|item| Self::parse(item, ';', "r", "t"));
        listed.chain(Self::parse(value, ',', "remaining", "reset")).collect()
    }

    fn parse(text: &'a str, separator: char, remaining: &str, reset: &str) -> Option<Self> {
        let member = |key: &str| {
            text.split(separator).find_map(|pair| pair.trim().strip_prefix(key)?.strip_prefix('='))
        };
        Some(Self { remaining: member(remaining), reset: member(reset)? })
    }
}

fn is_zero(remaining: &str) -> bool {
    remaining.trim().parse().is_ok_and(|count: f64| count < 1.0)
}

/// A reset is a wait, a Unix time in seconds or milliseconds, or an HTTP date.
fn until(reset: &str, sent: Time) -> Option<Duration> {
    Some(match parse_duration(reset) {
        Ok(length) if length >= UNIX_MILLISECONDS => Time::at(length / 1000).since(sent),
        Ok(length) if length >= UNIX_SECONDS => Time::at(length).since(sent),
        Ok(length) => length,
        Err(_) => retry_after::date(reset)?.since(sent),
    })
}
