//! Turns an outcome into a verdict, by a profile's tables.

use http::StatusCode;

use super::answer::{Answer, Reported};
use super::document::Document;
use super::envelope::{Unreadable, Unwrapped};
use super::retry_after;
use crate::policy::Statuses;
use crate::profile::schema::{Profile, Row, Ruling};
use crate::profile::{Provider, Terms, gateway_rows};
use crate::types::{
    Charge, Cost, Failure, Fault, Fix, Outcome, Price, Seen, Signal, Time, Verdict,
};

/// Each of our own gateway's codes starts with this.
const GATEWAY_PREFIX: &str = "retrywise_";

impl Provider {
    /// The verdict on an outcome and, if the answer is an envelope, what the caller gets in its
    /// place.
    pub(crate) fn judge(
        self,
        outcome: Outcome<'_>,
        terms: &Terms,
        users_own: &Statuses,
        now: Time,
    ) -> (Verdict, Option<Unwrapped>) {
        let profile = self.profile();
        let (mut verdict, reported, unwrapped) = match outcome.seen {
            Seen::Answer { status, headers, body } => {
                let mut answer =
                    Answer::read(profile, terms, status, headers, body, outcome.download);
                let mut verdict = profile.judge_answer(&mut answer);
                let unwrapped = answer.unwrap(body, &mut verdict);
                let status = unwrapped.as_ref().map_or(status, |page| page.status.as_u16());
                if verdict.failure.is_none() {
                    users_own.amend(status, &answer, &mut verdict);
                }
                if verdict.fix == Fix::Transient {
                    let inner = || retry_after::read(&unwrapped.as_ref()?.headers, now);
                    verdict.retry_after = retry_after::read(headers, now).or_else(inner);
                }
                let plan = profile.answer.plan(headers);
                (Verdict { status: Some(status), plan, ..verdict }, answer.reported, unwrapped)
            }
            Seen::Failure { failure, head } => {
                let status = head.map(|(status, _)| status);
                // A broken answer can show that it was charged, but not that it was free.
                let reported =
                    head.map(|(_, headers)| profile.answer.cost(headers, &Document::default()));
                let reported = reported.filter(|&reported| reported != Reported::Free);
                let verdict = Verdict { status, ..judge_failure(failure, self.is_api()) };
                (verdict, reported.unwrap_or(Reported::Nothing), None)
            }
        };
        (verdict.charge, verdict.cost) = bill(verdict.charge, reported, terms.price);
        verdict.cost.bytes = outcome.wire_bytes;
        (verdict.redirected, verdict.is_direct) = (outcome.redirected, !self.is_api());
        (verdict, unwrapped)
    }
}

impl Profile {
    fn judge_answer(&'static self, answer: &mut Answer<'_>) -> Verdict {
        let is_the_gateways = self.api.is_some() && answer.is_our_gateways();
        let code = answer.code.clone();
        if !is_the_gateways && self.is_targets_own(answer) {
            // A site whose quota is spent will not recover within one call.
            let is_spent = answer.status == 429 && code.as_deref() == Some("insufficient_quota");
            let verdict = judge_site_status(if is_spent { 400 } else { answer.status });
            let free_to_retry = verdict.fix == Fix::Transient && answer.reported == Reported::Free;
            if answer.terms.wanted_statuses.contains(&answer.status) && !free_to_retry {
                return Verdict { charge: Charge::Yes, code, ..Verdict::success() };
            }
            return Verdict { charge: Charge::Maybe, code, ..verdict };
        }
        let rows = if is_the_gateways { gateway_rows() } else { &self.rows };
        let row = rows.iter().find(|row| answer.fits(row));
        if let (Some(credits), Reported::Nothing) =
            (row.and_then(|row| row.credits), answer.reported)
        {
            answer.reported = Reported::Credits(credits.into());
        }
        match (row, &answer.inside) {
            (Some(Row { fix: Ruling::Site, charged, .. }), Some(inside)) => {
                Verdict { charge: *charged, ..judge_site_status(inside.status.as_u16()) }
            }
            (Some(row), _) => Verdict { code, ..row.verdict() },
            (None, _) => Verdict { code, ..judge_without_a_row(answer.unreadable.as_ref()) },
        }
    }

    /// Whether the status is the target's, passed through, as opposed to the API's own.
    fn is_targets_own(&self, answer: &Answer<'_>) -> bool {
        let Some(passthrough) = &self.passthrough else { return false };
        let Answer { status, terms, .. } = *answer;
        let asked_for = terms.passes_status || terms.wanted_statuses.contains(&status);
        asked_for
            && !(200..300).contains(&status)
            && !passthrough.own.iter().any(|test| answer.passes(test))
    }
}

fn judge_without_a_row(unreadable: Option<&Unreadable>) -> Verdict {
    let (fault, charge, meaning, advice) = match unreadable {
        None => (Fault::Provider, Charge::Maybe, "an answer that the API does not document", None),
        Some(Unreadable::Malformed) => {
            (Fault::Provider, Charge::Maybe, Failure::UnreadableEnvelope.meaning(), None)
        }
        Some(Unreadable::Link(_)) => (
            Fault::Provider,
            Charge::Yes,
            "the API gave a link to the page, which could not be downloaded",
            Some(
                "The link is in the answer. Only one to the base URL's own host is followed, and \
                 up to limits.answer.",
            ),
        ),
        Some(Unreadable::LacksAnOutput) => (
            Fault::Request,
            Charge::Yes,
            "the API left out an output that was asked for",
            Some("Look at the answer, which may say why."),
        ),
    };
    Verdict { charge, advice, ..Verdict::new(Fix::Permanent, fault, meaning) }
}

/// Judges a site's status by the table of `direct`. That table's rows about a proxy's or a site's
/// account are skipped, since neither is the account with this API.
fn judge_site_status(status: u16) -> Verdict {
    let mut rows = Provider::DIRECT.profile().rows.iter();
    let covers =
        |row: &Row| row.when.status.as_ref().is_none_or(|statuses| statuses.contains(status));
    let row = rows.find(|row| covers(row) && row.fault != Some(Fault::Account));
    Verdict { advice: None, ..row.map_or_else(Verdict::permanent, Row::verdict) }
}

impl Answer<'_> {
    fn is_our_gateways(&self) -> bool {
        self.code.as_deref().is_some_and(|code| code.starts_with(GATEWAY_PREFIX))
            && self.headers.contains_key("retrywise-reason")
            && self.reported == Reported::Nothing
    }

    /// Whether a row applies to this answer. A success row never applies to an unreadable envelope.
    fn fits(&self, row: &Row) -> bool {
        let has_what_it_needs = match row.fix {
            Ruling::Site => self.inside.is_some(),
            Ruling::Success => self.inside.is_some() || !self.is_an_envelope,
            Ruling::Transient | Ruling::Permanent => true,
        };
        has_what_it_needs && self.passes(&row.when)
    }

    /// What the caller gets in place of an envelope. Only a success may look like a page, so any
    /// other 2xx becomes a 502 if it was free, and otherwise a failure whose answer is kept.
    fn unwrap(&mut self, body: &[u8], verdict: &mut Verdict) -> Option<Unwrapped> {
        // Outside an envelope a 404 or 410 is the API's own, and a caller would mistake it for the
        // site's.
        let seems_missing = self.terms.is_wrapped && matches!(self.status, 404 | 410);
        if seems_missing && verdict.fault == Fault::Request {
            return Some(Unwrapped::as_it_came(StatusCode::BAD_GATEWAY, self.headers, body));
        }
        let is_true = |page: &Unwrapped| verdict.fix == Fix::Success || !page.status.is_success();
        let inside = self.inside.take().filter(is_true);
        if inside.is_some() || !self.is_an_envelope {
            return inside;
        }
        let link = match self.unreadable.take() {
            Some(Unreadable::Link(link)) => Some(link),
            _ => None,
        };
        let is_free = bill(verdict.charge, self.reported, self.terms.price).0 == Charge::No;
        if is_free && link.is_none() {
            return Some(Unwrapped::as_it_came(StatusCode::BAD_GATEWAY, self.headers, body));
        }
        (verdict.fix, verdict.signal) = (Fix::Permanent, Signal::None);
        verdict.failure = Some(Failure::UnreadableEnvelope);
        let envelope = Unwrapped::as_it_came(self.status.try_into().ok()?, self.headers, body);
        Some(Unwrapped { link, ..envelope })
    }
}

impl Row {
    fn verdict(&'static self) -> Verdict {
        let fix = match self.fix {
            Ruling::Success | Ruling::Site => Fix::Success,
            Ruling::Transient => Fix::Transient,
            Ruling::Permanent => Fix::Permanent,
        };
        let meaning = self.meaning.as_ref().map_or("success", |text| &text.0);
        Verdict {
            charge: self.charged,
            signal: self.signal.unwrap_or(Signal::None),
            advice: self.advice.as_ref().map(|text| &*text.0),
            ..Verdict::new(fix, self.fault.unwrap_or(Fault::Nobody), meaning)
        }
    }
}

impl Statuses {
    /// Lays the user's own lists over the profile's verdict.
    fn amend(&self, status: u16, answer: &Answer<'_>, verdict: &mut Verdict) {
        let Answer { reported, terms, .. } = *answer;
        if self.charged.contains(&status) {
            verdict.charge = Charge::Yes;
        } else if self.free.contains(&status) {
            verdict.charge = Charge::No;
        }
        // A paid page would not be retried, so calling it a failure would only lose it.
        let is_a_paid_page = || {
            verdict.fix == Fix::Success
                && bill(verdict.charge, reported, terms.price).0 == Charge::Yes
        };
        if self.retried.contains(&status) && !is_a_paid_page() {
            (verdict.fix, verdict.signal) = (Fix::Transient, verdict.signal.if_retried());
        } else if self.finals.contains(&status) {
            // A concurrency refusal that is made final must not look like a problem with the
            // account.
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
        Certificate | Tls | Undecodable | UnreadableEnvelope => (Permanent, other_end),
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
