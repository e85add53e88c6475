//! Turns an outcome into a verdict, by a profile's tables.

use http::HeaderMap;

use super::retry_after;
use crate::policy::Statuses;
use crate::profile::schema::{Profile, Row, Test};
use crate::profile::{Provider, Terms, direct, gateway};
use crate::types::{
    Charge, Cost, Failure, Fault, Fix, Outcome, Plan, Price, Seen, Signal, Time, Verdict, scaled,
};

/// A body longer than this is a page, not an error document.
const MAX_ERROR_BODY: usize = 64 * 1024;

/// What an answer's headers say that it cost.
#[derive(Clone, Copy, PartialEq)]
enum Reported {
    Nothing,
    Free,
    Credits(u64),
    Money,
}

struct Answer<'a> {
    status: u16,
    headers: &'a HeaderMap,
    /// The body, unless it is a page.
    error: &'a [u8],
    code: Option<String>,
    reported: Reported,
    terms: &'a Terms,
}

impl Provider {
    pub(crate) fn judge(
        self,
        outcome: Outcome<'_>,
        terms: &Terms,
        users_own: &Statuses,
        now: Time,
    ) -> Verdict {
        let profile = self.0;
        let (mut verdict, reported) = match outcome.seen {
            Seen::Answer { status, headers, body } => {
                let is_page = (200..300).contains(&status) || body.len() > MAX_ERROR_BODY;
                let error = if is_page { &[] } else { body };
                let (code, reported) = (error_code(error), profile.reported(headers));
                let answer = Answer { status, headers, error, code, reported, terms };
                let mut verdict = profile.judge_answer(&answer);
                users_own.amend(&answer, &mut verdict);
                if verdict.fix == Fix::Transient {
                    verdict.retry_after = retry_after::read(headers, now);
                }
                let plan = profile.plan(headers);
                (
                    Verdict { status: Some(status), code: answer.code, plan, ..verdict },
                    answer.reported,
                )
            }
            Seen::Failure { failure, head } => {
                let status = head.map(|(status, _)| status);
                // A broken answer can show that it was charged, but not that it was free.
                let reported = head.map(|(_, headers)| profile.reported(headers));
                let reported = reported.filter(|&reported| reported != Reported::Free);
                let verdict = Verdict { status, ..judge_failure(failure, self.is_api()) };
                (verdict, reported.unwrap_or(Reported::Nothing))
            }
        };
        (verdict.charge, verdict.cost) = bill(verdict.charge, reported, terms.price);
        verdict.cost.bytes = outcome.wire_bytes;
        (verdict.redirected, verdict.is_direct) = (outcome.redirected, !self.is_api());
        verdict
    }
}

impl Profile {
    fn judge_answer(&self, answer: &Answer<'_>) -> Verdict {
        if self.api.is_some() && answer.is_our_gateways() {
            return answer.row(gateway::ROWS).unwrap_or(&gateway::OTHERWISE).verdict();
        }
        if !self.is_targets_own(answer) {
            return self.row(answer).verdict();
        }
        let mut verdict = direct::PROFILE.row(answer).verdict();
        // The table speaks of a proxy and a quota that are not ours here.
        if verdict.fault == Fault::Account {
            verdict = direct::PROFILE.otherwise.verdict();
        }
        let free_to_retry = verdict.fix == Fix::Transient && answer.reported == Reported::Free;
        if answer.terms.wanted_statuses.contains(&answer.status) && !free_to_retry {
            return Verdict { charge: Charge::Yes, ..Verdict::success() };
        }
        Verdict { charge: Charge::Maybe, advice: None, ..verdict }
    }

    /// Whether the status is the target's, passed through, as opposed to the API's own.
    fn is_targets_own(&self, answer: &Answer<'_>) -> bool {
        let Some(passthrough) = &self.passthrough else { return false };
        let Answer { status, terms, .. } = *answer;
        let asked_for = terms.passes_status || terms.wanted_statuses.contains(&status);
        asked_for
            && !(200..300).contains(&status)
            && !passthrough.own.iter().any(|tests| answer.passes(tests))
    }

    fn row(&self, answer: &Answer<'_>) -> &Row {
        answer.row(self.rows).unwrap_or(&self.otherwise)
    }

    fn reported(&self, headers: &HeaderMap) -> Reported {
        let credits = self.headers.credits.iter().filter_map(|&it| number(headers, Some(it))).max();
        match (credits, credits.or_else(|| number(headers, self.headers.money))) {
            (_, None) => Reported::Nothing,
            (_, Some(0)) => Reported::Free,
            (Some(credits), _) => Reported::Credits(credits),
            (None, _) => Reported::Money,
        }
    }

    fn plan(&self, headers: &HeaderMap) -> Plan {
        let slots = |name| number(headers, name).and_then(|slots| u32::try_from(slots).ok());
        Plan {
            limit: slots(self.headers.slots_limit).filter(|&limit| limit > 0),
            remaining: slots(self.headers.slots_remaining),
        }
    }
}

impl Answer<'_> {
    fn is_our_gateways(&self) -> bool {
        self.code.as_deref().is_some_and(|code| code.starts_with(gateway::CODE_PREFIX))
            && self.headers.contains_key("retrywise-reason")
            && self.reported == Reported::Nothing
    }

    fn row<'r>(&self, rows: &'r [Row]) -> Option<&'r Row> {
        rows.iter().find(|row| self.passes(row.when))
    }

    fn passes(&self, tests: &[Test]) -> bool {
        tests.iter().all(|test| test.holds(self))
    }
}

impl Test {
    fn holds(&self, answer: &Answer<'_>) -> bool {
        match *self {
            Self::Status(statuses) => statuses.contains(&answer.status),
            Self::Between(low, high) => (low..=high).contains(&answer.status),
            Self::Code(codes) => answer.code.as_deref().is_some_and(|code| codes.contains(&code)),
            Self::CodeLike(shapes) => answer.code.as_deref().is_some_and(|code| {
                shapes.contains(&code.replace(|it: char| it.is_ascii_digit(), "#").as_str())
            }),
            Self::HasHeader(name) => answer.headers.contains_key(name),
            Self::Header(name, values) => {
                let value = answer.headers.get(name).and_then(|value| value.to_str().ok());
                value.is_some_and(|value| values.contains(&value.trim()))
            }
            Self::Body(text) => memchr::memmem::find(answer.error, text.as_bytes()).is_some(),
            Self::Billed => matches!(answer.reported, Reported::Credits(_) | Reported::Money),
            Self::NoCost => answer.reported == Reported::Nothing,
            Self::Not(test) => !test.holds(answer),
            Self::Extracting => answer.terms.extracting,
        }
    }
}

impl Row {
    fn verdict(&self) -> Verdict {
        let Self { fix, charge, fault, signal, meaning, advice, .. } = *self;
        Verdict { charge, signal, advice, ..Verdict::new(fix, fault, meaning) }
    }
}

impl Statuses {
    /// Lays the user's own lists over the profile's verdict.
    fn amend(&self, &Answer { status, reported, terms, .. }: &Answer<'_>, verdict: &mut Verdict) {
        if self.charged.contains(&status) {
            verdict.charge = Charge::Yes;
        } else if self.free.contains(&status) {
            verdict.charge = Charge::No;
        }
        // It would not be retried, so calling it a failure would only lose it.
        let is_a_paid_page = || {
            verdict.fix == Fix::Success
                && bill(verdict.charge, reported, terms.price).0 == Charge::Yes
        };
        if self.retried.contains(&status) && !is_a_paid_page() {
            (verdict.fix, verdict.signal) = (Fix::Transient, verdict.signal.if_retried());
        } else if self.finals.contains(&status) {
            // A refusal for want of slots must not pass for a spent account.
            if verdict.signal == Signal::Concurrency {
                (verdict.fault, verdict.signal) = (Fault::Request, Signal::None);
            }
            verdict.fix = Fix::Permanent;
        }
    }
}

impl Signal {
    fn if_retried(self) -> Self {
        if matches!(self, Self::Concurrency | Self::Throttle) { self } else { Self::None }
    }
}

fn judge_failure(failure: Failure, through_api: bool) -> Verdict {
    use Failure::*;
    use Fix::{Permanent, Transient};

    let other_end = if through_api { Fault::Provider } else { Fault::Host };
    let (fix, fault) = match failure {
        Dns | Refused | ConnectTimeout | Handshake | Reset | CutBody | MalformedAnswer => {
            (Transient, other_end)
        }
        Certificate | Undecodable => (Permanent, other_end),
        ReadTimeout => (Transient, Fault::Host),
        Malformed | TooLarge | Redirects => (Permanent, Fault::Request),
        Cancelled => (Transient, Fault::Nobody),
        ProxyRefused(401 | 402 | 407) => (Permanent, Fault::Account),
        NoSocket | ProxyUnreachable | ProxyRefused(408 | 429 | 500..) => {
            (Transient, Fault::Provider)
        }
        ProxyRefused(_) => (Permanent, Fault::Provider),
    };
    let advice = match failure {
        ReadTimeout => Some("A longer timeout would let such a try finish."),
        NoSocket => Some("Raise `ulimit -n`, or lower the concurrency."),
        TooLarge => Some("Raise limits.answer to accept it."),
        _ if fault == Fault::Account => {
            Some("Check the proxy's user name, password and remaining traffic.")
        }
        _ => None,
    };
    let charge = if failure.maybe_sent() { Charge::Maybe } else { Charge::No };
    Verdict {
        charge,
        advice,
        failure: Some(failure),
        ..Verdict::new(fix, fault, failure.meaning())
    }
}

/// A cost that the provider reports overrides what the table expects.
fn bill(expected: Charge, reported: Reported, Price { least, most }: Price) -> (Charge, Cost) {
    match (reported, expected) {
        (Reported::Credits(credits), _) => (Charge::Yes, Cost::new(credits, 0, 0)),
        (Reported::Free, _) | (Reported::Nothing, Charge::No) => (Charge::No, Cost::default()),
        (Reported::Nothing, Charge::Maybe) => (Charge::Maybe, Cost::new(0, most, 0)),
        (Reported::Money, _) | (Reported::Nothing, Charge::Yes) => {
            (Charge::Yes, Cost::new(least, most - least, 0))
        }
    }
}

/// A header's number, rounded up so that a fraction of a cent is not taken for nothing.
fn number(headers: &HeaderMap, name: Option<&'static str>) -> Option<u64> {
    let text = headers.get(name?)?.to_str().ok()?.trim();
    let in_exponent_form = || text.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0);
    text.parse()
        .ok()
        .or_else(|| scaled(text, 1))
        .or_else(|| Some(in_exponent_form()?.ceil() as u64))
}

/// The `code` of a JSON error. It is shown and stored, so only a plain word is taken.
fn error_code(body: &[u8]) -> Option<String> {
    if !body.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let document: serde_json::Value = serde_json::from_slice(body).ok()?;
    let code = document["code"].as_str().or(document["error"]["code"].as_str())?;
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte);
    ((1..=64).contains(&code.len()) && code.bytes().all(plain)).then(|| code.to_owned())
}
