//! What one try amounted to.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use strum::IntoStaticStr;

use crate::types::{Cost, Failure, Fields, Links, Shape};

pub(crate) const MISSING_TEXT: &str = "missing_text";
pub(crate) const MISSING_SELECTOR: &str = "missing_selector";
pub(crate) const REDIRECTED_HOME: &str = "redirected_home";

/// Whether another try can fix the outcome. No variant will be added, so a match needs no wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Fix {
    /// There is nothing to fix.
    Success,
    /// Another try may succeed.
    Transient,
    /// The same request would end the same way.
    Permanent,
}

/// Whether the try was charged. No variant will be added, so a match needs no wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Charge {
    /// The try was free.
    No,
    /// Whether the try was charged is not known. The cost counts as spent, and is reported
    /// separately.
    Maybe,
    /// The try was charged.
    Yes,
}

/// Who is to blame for the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Fault {
    /// No one: a success, or a page that does not exist.
    Nobody,
    /// This request alone.
    Request,
    /// The target host.
    Host,
    /// The account: its key, its credit or its plan.
    Account,
    /// The API or the proxy.
    Provider,
}

/// What an answer says about calls other than its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Signal {
    #[serde(skip)]
    None,
    /// All of the plan's slots are in use.
    Concurrency,
    /// Slow down, even if no wait is named.
    Throttle,
    /// The request is malformed. A streak of these means a wrong parameter, and the API may ban the
    /// key.
    BadRequest,
    /// No URL of this host will be served at this tier.
    DomainRefused,
    /// The answer is a block page, or fails a page check.
    #[serde(skip)]
    BadPage,
}

/// The plan's slots, as an answer reports them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PlanSlots {
    pub(crate) limit: Option<u32>,
    pub(crate) remaining: Option<u32>,
}

/// What one try amounted to: whether another can fix it, whether it was charged, and whose
/// problem it is. A profile gives one for an HTTP outcome; for other work, build your own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    /// Whether another try can fix the outcome.
    pub fix: Fix,
    /// Whether the try was charged.
    pub charge: Charge,
    /// Who is to blame.
    pub fault: Fault,
    /// What the try cost.
    pub cost: Cost,
    /// The answer's status, if one came.
    pub status: Option<u16>,
    /// The error code in the answer's body, such as `RESP001`, or the rule by which the page is
    /// bad or missing.
    pub code: Option<String>,
    /// How the transport failed, if it did.
    pub failure: Option<Failure>,
    /// The wait that the answer asked for, before any cap.
    pub retry_after: Option<Duration>,
    /// What the outcome means, in a few words.
    pub meaning: &'static str,
    /// What the user can do about it.
    pub advice: Option<&'static str>,
    /// What a page check found. It is shown in place of `meaning`.
    pub(crate) finding: Option<Box<str>>,
    /// A built-in check, and not a rule of the user's, found the page bad.
    pub(crate) is_built_in: bool,
    pub(crate) shape: Shape,
    /// The try was cut off under a byte cap, and its page is expected to need this many bytes.
    pub(crate) needs_bytes: Option<u64>,
    pub(crate) signal: Signal,
    pub(crate) plan: PlanSlots,
    pub(crate) redirected: bool,
    /// The try went to the site itself, where there are no credits to charge.
    pub(crate) is_direct: bool,
    /// The fields read from the page. They count only while the verdict is a success.
    pub(crate) fields: Option<Fields>,
    pub(crate) links: Option<Links>,
}

impl Verdict {
    /// The codes of a page that is missing though its status is a success.
    #[doc(hidden)]
    pub const MISSING_CODES: [&str; 3] = [MISSING_TEXT, MISSING_SELECTOR, REDIRECTED_HOME];

    /// A free success.
    pub fn success() -> Self {
        Self::new(Fix::Success, Fault::Nobody, "success")
    }

    /// A free failure that another try may fix. It counts against the host.
    pub fn transient() -> Self {
        Self::new(Fix::Transient, Fault::Host, "a transient failure")
    }

    /// A free failure that another try will not fix. It counts against the request alone.
    pub fn permanent() -> Self {
        Self::new(Fix::Permanent, Fault::Request, "a permanent failure")
    }

    /// Sets who is to blame.
    #[must_use]
    pub fn blame(self, fault: Fault) -> Self {
        Self { fault, ..self }
    }

    /// Marks the try as charged this many credits.
    #[must_use]
    pub fn charged(self, credits: u64) -> Self {
        Self { charge: Charge::Yes, cost: Cost::new(credits, 0, self.cost.bytes), ..self }
    }

    /// Marks the try as perhaps charged this many credits.
    #[must_use]
    pub fn maybe_charged(self, credits: u64) -> Self {
        Self { charge: Charge::Maybe, cost: Cost::new(0, credits, self.cost.bytes), ..self }
    }

    /// Sets the wait that the server asked for.
    #[must_use]
    pub fn wait(self, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after).filter(|wait| !wait.is_zero()), ..self }
    }

    /// Turns a success into a bad page, rejected by the caller's own `rule`. The verdict keeps its
    /// cost, and counts against the host. Any other verdict is returned unchanged.
    #[must_use]
    pub fn reject(self, rule: impl Into<String>) -> Self {
        if self.fix != Fix::Success {
            return self;
        }
        let advice = "Look at the page. If it is the right one, change the check.";
        self.into_bad_page(rule.into(), "the page failed a check", advice)
    }

    /// Whether the answer is a block page, or fails a page check.
    pub fn is_bad_page(&self) -> bool {
        self.signal == Signal::BadPage
    }

    /// Whether a built-in check, as opposed to a rule of the user's, found the page bad.
    #[doc(hidden)]
    pub fn is_known_bad_page(&self) -> bool {
        self.is_built_in
    }

    /// Whether the site has no such page: it answered 404 or 410, a `missing_text` or a
    /// `missing_selector` matched, or it redirected a deep URL to its home page.
    pub fn is_missing(&self) -> bool {
        let by_rule = self.code.as_deref().is_some_and(|code| Self::MISSING_CODES.contains(&code));
        (self.fix, self.fault) == (Fix::Permanent, Fault::Nobody)
            && (by_rule || matches!(self.status, Some(404 | 410)))
    }

    /// Turns a success into a missing page. It keeps its cost, and counts against no one.
    pub(crate) fn into_missing(self, code: &str, finding: String) -> Self {
        Self {
            fix: Fix::Permanent,
            fault: Fault::Nobody,
            code: Some(code.to_owned()),
            meaning: "the page does not exist",
            finding: Some(finding.into()),
            advice: None,
            ..self
        }
    }

    pub(crate) fn into_bad_page(
        self,
        rule: String,
        meaning: &'static str,
        advice: &'static str,
    ) -> Self {
        // A free 429 or 503 keeps its retries, since the next try may use another exit address.
        let is_free_to_retry = self.fix == Fix::Transient && self.charge == Charge::No;
        Self {
            fix: if is_free_to_retry { Fix::Transient } else { Fix::Permanent },
            fault: Fault::Host,
            signal: Signal::BadPage,
            code: Some(rule),
            meaning,
            advice: Some(advice),
            ..self
        }
    }

    pub(crate) fn new(fix: Fix, fault: Fault, meaning: &'static str) -> Self {
        Self {
            fix,
            charge: Charge::No,
            fault,
            cost: Cost::default(),
            status: None,
            code: None,
            failure: None,
            retry_after: None,
            meaning,
            advice: None,
            finding: None,
            is_built_in: false,
            shape: Shape::default(),
            needs_bytes: None,
            signal: Signal::None,
            plan: PlanSlots::default(),
            redirected: false,
            is_direct: false,
            fields: None,
            links: None,
        }
    }

    /// Whether the site turned this connection's address away. Many proxies pick the exit for
    /// each connection, so the next try should not use it.
    #[doc(hidden)]
    pub fn retires_connection(&self) -> bool {
        let is_refusal = self.failure.is_none() && matches!(self.status, Some(403 | 429 | 503));
        self.is_direct && (is_refusal || self.is_bad_page())
    }

    /// Whether the answer says to slow down, even if it names no wait.
    pub(crate) fn throttles(&self) -> bool {
        let is_a_block_for_pace = self.is_bad_page() && self.status == Some(429);
        self.fix == Fix::Transient && (self.signal == Signal::Throttle || is_a_block_for_pace)
    }

    /// Whether the page is a block. A block page that says when to come back is a rate limit
    /// instead.
    pub(crate) fn is_a_block(&self) -> bool {
        self.is_bad_page() && self.retry_after.is_none()
    }

    /// Whether the answer is a bad page that cost credits or, with no API, the bytes of a whole
    /// page.
    pub(crate) fn is_a_paid_bad_page(&self) -> bool {
        self.is_bad_page() && (self.charge != Charge::No || matches!(self.status, Some(200..300)))
    }

    /// Whether an API says that the site refused this URL, and charges nothing.
    pub(crate) fn is_a_free_block(&self) -> bool {
        (self.fix, self.fault, self.charge) == (Fix::Permanent, Fault::Host, Charge::No)
            && self.signal != Signal::DomainRefused
            && !(self.is_direct || self.failure.is_some() || self.has_unusable_page())
    }

    /// Turns a free block into a transient failure, once such blocks have proved to be a rate
    /// limit.
    pub(crate) fn put_down_to_pace(&mut self) {
        (self.fix, self.signal, self.advice) = (Fix::Transient, Signal::Throttle, None);
        self.meaning = "a block that passes, such as the site's rate limit";
    }

    /// Whether the site has refused the try for coming too soon.
    pub(crate) fn is_over_a_rate_limit(&self) -> bool {
        self.fault == Fault::Host && (self.throttles() || self.status == Some(429))
    }

    /// Whether the answer was sent as the page but cannot be used as the page. Its body has been
    /// paid for, so a front end keeps it, separately from the good pages.
    #[doc(hidden)]
    pub fn has_unusable_page(&self) -> bool {
        self.is_bad_page() || self.fix != Fix::Success && matches!(self.status, Some(200..300))
    }

    /// Whether the try's route has been paid for, so that a job must not take it again for this
    /// request.
    #[doc(hidden)]
    pub fn uses_up_its_route(&self) -> bool {
        self.charge == Charge::Yes || self.has_unusable_page()
    }

    /// Whether the API refused the try because all the plan's slots were taken.
    #[doc(hidden)]
    pub fn is_for_a_full_plan(&self) -> bool {
        self.signal == Signal::Concurrency
    }

    /// Whether the other side may have acted on the request.
    pub(crate) fn maybe_acted_on(&self) -> bool {
        let was_too_soon = self.status == Some(429) || self.status == Some(403) && self.throttles();
        self.redirected || self.failure.map_or(!was_too_soon, Failure::maybe_sent)
    }

    /// Whether the site has served the try: with the page, or with word that it is missing.
    pub(crate) fn is_served(&self) -> bool {
        self.fault == Fault::Nobody && !self.is_void()
    }

    /// Whether the try shows nothing about the health of the host or the provider.
    pub(crate) fn is_void(&self) -> bool {
        self.signal == Signal::Concurrency
            || matches!(self.failure, Some(Failure::Cancelled | Failure::Malformed))
    }
}

/// One line, such as `422 RESP001: the site blocked the request (not charged)`.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status, &self.code) {
            (Some(status), Some(code)) => write!(f, "{status} {code}: ")?,
            (Some(status), None) => write!(f, "{status}: ")?,
            (None, _) => {}
        }
        match self.failure {
            // `meaning` says what is wrong with the envelope.
            Some(Failure::UnreadableEnvelope) => f.write_str(self.meaning)?,
            Some(_) if self.needs_bytes.is_some() => return f.write_str(self.meaning),
            Some(failure) => write!(f, "{failure}")?,
            None => f.write_str(self.finding.as_deref().unwrap_or(self.meaning))?,
        }
        let credits = self.cost.credits_at_most();
        let unit = if credits == 1 { "credit" } else { "credits" };
        match (self.charge, credits) {
            (Charge::No, _) if self.is_direct => f.write_str(" (costs only its bytes)"),
            (Charge::No, _) => f.write_str(" (not charged)"),
            (Charge::Maybe, 0) => f.write_str(" (may have been acted on)"),
            (Charge::Maybe, _) => write!(f, " (may have been charged {credits} {unit})"),
            (Charge::Yes, 0) => f.write_str(" (charged)"),
            (Charge::Yes, _) if self.cost.credits < credits => {
                write!(f, " (charged {} to {credits} credits)", self.cost.credits)
            }
            (Charge::Yes, _) => write!(f, " (charged {credits} {unit})"),
        }
    }
}

impl Fix {
    /// The stable name.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Charge {
    /// The stable name.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Fault {
    /// The stable name.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
