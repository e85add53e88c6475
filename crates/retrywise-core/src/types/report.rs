//! What a call did, and why it ended.

use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime};

use serde::ser::{Serialize, SerializeStruct, Serializer};
use smallvec::SmallVec;
use strum::{Display, EnumString, IntoStaticStr};

use crate::types::{Cost, Failure, Fields, Money, Time, Verdict};

/// Why a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// The call got its page.
    Success,
    /// The call got an answer that the policy does not retry.
    Permanent,
    /// A try may have been charged, so it is not sent again.
    MaybeCharged,
    /// The key, the credit or the plan is the problem.
    Account,
    /// The call used all its retries.
    Retries,
    /// The next retry would start too late.
    TimeLimit,
    /// Too many calls have retried lately.
    Budget,
    /// The host or the provider is parked.
    Parked,
    /// The next try could pass the spend cap.
    SpendCap,
    /// The first try could not start in time.
    QueueTimeout,
    /// The call got a block page, or a page that fails a check. The verdict's code names the rule.
    BadPage,
    /// The policy is `offline`, and the cache does not have the page.
    Offline,
    /// In `fetch_many`: earlier requests failed in a way that this one would have, too.
    Skipped,
    /// In `fetch_many`: the same request came earlier in the input.
    Duplicate,
}

impl Reason {
    /// The stable name, such as `maybe_charged`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The reason that has this stable name.
    #[doc(hidden)]
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// Why nothing more was sent, in a few words.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Success => "it succeeded",
            Self::Permanent => "the policy does not retry this",
            Self::MaybeCharged => "another try could pay for it, or do it, twice",
            Self::Account => "no try can succeed until the account is put right",
            Self::Retries => "no retries are left",
            Self::TimeLimit => "the next retry would start after the time limit",
            Self::Budget => "the retry budget is spent",
            Self::Parked => "the host or the provider is parked after repeated failures",
            Self::SpendCap => "the spend cap allows no further try",
            Self::QueueTimeout => "the first try could not start within the queue timeout",
            Self::BadPage => "the same request would most likely bring the same page",
            Self::Offline => "it is offline, and the cache has no page for this request",
            Self::Skipped => "earlier requests failed in a way that this one would have, too",
            Self::Duplicate => "the same request came earlier in the input",
        }
    }

    /// Whether the same call may succeed later, with nothing changed. Nothing is paid twice,
    /// unless the policy has `retry_uncertain` and so would have sent it again itself.
    pub fn is_transient(self) -> bool {
        use Reason::{Budget, Parked, QueueTimeout, Retries, TimeLimit};
        matches!(self, Retries | TimeLimit | Budget | Parked | QueueTimeout)
    }

    fn advice(self) -> Option<&'static str> {
        match self {
            Self::Success | Self::Permanent | Self::Account | Self::BadPage => None,
            Self::MaybeCharged => Some("Send it again only if you accept that."),
            Self::Retries => Some("Try again later, or allow more retries."),
            Self::TimeLimit => Some("Try again later, or raise the time limit."),
            Self::Budget => Some("Try again later, or lift it with budget.enabled = false."),
            Self::Skipped => Some("See the results before it."),
            Self::Duplicate => Some("See that one's result."),
            Self::Parked => Some("Try again later."),
            Self::SpendCap => Some("Raise the cap to go on."),
            Self::QueueTimeout => Some("Make fewer calls at once, or raise queue_timeout."),
            Self::Offline => Some("Leave out offline to fetch it."),
        }
    }
}

/// One try of a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Try {
    /// The try's verdict.
    pub verdict: Verdict,
    /// How long the try was in flight.
    pub took: Duration,
    /// The wait that the policy chose after the try, if it chose to retry.
    pub wait: Option<Duration>,
    /// The name of the try's route, such as `basic`.
    pub route: Cow<'static, str>,
    /// The try's cost in money, uncertain credits included, if its account has a price.
    pub money: Option<Money>,
}

/// What a call did, and why it ended. It serialises to the JSON that every front end shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub(crate) reason: Reason,
    pub(crate) tries: SmallVec<[Try; 1]>,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) fell_back: bool,
    pub(crate) cached_at: Option<Time>,
    pub(crate) fields: Option<Fields>,
    /// The call ended while its ledger or its fleet's server could not be reached.
    pub(crate) cut_off: bool,
}

impl Report {
    /// Why the call ended.
    pub fn reason(&self) -> Reason {
        self.reason
    }

    /// Every try, in order. There are none if the call ended unsent.
    pub fn tries(&self) -> &[Try] {
        &self.tries
    }

    /// The last try's verdict.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.tries.last().map(|last| &last.verdict)
    }

    /// Whether the site has no such page. The reason is then [`Reason::Permanent`].
    pub fn missing(&self) -> bool {
        self.reason == Reason::Permanent && self.verdict().is_some_and(Verdict::is_missing)
    }

    /// The policy's fields, read from the page. None if the host has no fields, or no good page
    /// came.
    pub fn fields(&self) -> Option<&Fields> {
        self.fields.as_ref()
    }

    /// What all the tries cost.
    pub fn cost(&self) -> Cost {
        self.tries.iter().map(|each| each.verdict.cost).sum()
    }

    /// What all the tries cost in money, uncertain credits included, if there is a price.
    pub fn money(&self) -> Option<Money> {
        self.tries.iter().filter_map(|each| each.money).reduce(std::ops::Add::add)
    }

    /// The route of the last try.
    pub fn route(&self) -> Option<&str> {
        self.tries.last().map(|last| &*last.route)
    }

    /// How long to stay away: the server's own figure, or what is left of a pause or a park.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// Whether this is the outcome of a fallback, such as Autoparse in place of Extract.
    pub fn fell_back(&self) -> bool {
        self.fell_back
    }

    /// Whether the page came from the cache.
    pub fn cached(&self) -> bool {
        self.cached_at.is_some()
    }

    /// When a page from the cache was first fetched.
    pub fn cached_at(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(self.cached_at?.since(Time::default()))
    }

    /// What the user can do next.
    pub fn advice(&self) -> Option<&'static str> {
        let about_the_try = self.verdict().and_then(|verdict| verdict.advice);
        match self.reason {
            Reason::SpendCap if self.cut_off => {
                Some("The cap cannot be checked until its ledger or the fleet's server is back.")
            }
            Reason::SpendCap => self.reason.advice(),
            _ => about_the_try.or(self.reason.advice()),
        }
    }
}

/// What happened, whether it was charged, and what to do next.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = self.reason.meaning();
        match (self.verdict(), self.tries.len()) {
            _ if self.cached() && self.missing() => {
                return f.write_str("the page does not exist, by an answer in the cache");
            }
            _ if self.cached() => return f.write_str("the page came from the cache"),
            (None, _) => write!(f, "nothing was sent or charged: {why}.")?,
            (Some(verdict), _) if self.reason == Reason::Success => return write!(f, "{verdict}"),
            (Some(verdict), 1) => write!(f, "{verdict}. Not retried: {why}.")?,
            (Some(verdict), tries) => write!(f, "{verdict}. Stopped after {tries} tries: {why}.")?,
        }
        if let Some(wait) = self.retry_after {
            write!(f, " Come back in {:.0} s.", wait.as_secs_f64().ceil())?;
        }
        self.advice().map_or(Ok(()), |advice| write!(f, " {advice}"))
    }
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cost = self.cost();
        let mut fields = serializer.serialize_struct("Report", 13)?;
        fields.serialize_field("reason", self.reason.name())?;
        fields.serialize_field("missing", &self.missing())?;
        fields.serialize_field("credits", &cost.credits)?;
        fields.serialize_field("credits_uncertain", &cost.credits_uncertain)?;
        fields.serialize_field("bytes", &cost.bytes)?;
        fields.serialize_field("cost", &self.money())?;
        fields.serialize_field("route", &self.route())?;
        fields.serialize_field("retry_after", &self.retry_after.map(|wait| wait.as_secs_f64()))?;
        fields.serialize_field("fell_back", &self.fell_back)?;
        fields.serialize_field("cached", &self.cached())?;
        fields.serialize_field("cached_at", &self.cached_at.and_then(Time::rfc_3339))?;
        fields.serialize_field("fields", &self.fields)?;
        fields.serialize_field("tries", self.tries())?;
        fields.end()
    }
}

impl Serialize for Try {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let verdict = &self.verdict;
        let mut fields = serializer.serialize_struct("Try", 13)?;
        fields.serialize_field("status", &verdict.status)?;
        fields.serialize_field("code", &verdict.code)?;
        fields.serialize_field("failure", &verdict.failure.map(Failure::name))?;
        fields.serialize_field("verdict", verdict.fix.name())?;
        fields.serialize_field("charged", verdict.charge.name())?;
        fields.serialize_field("fault", verdict.fault.name())?;
        fields.serialize_field("credits", &verdict.cost.credits)?;
        fields.serialize_field("credits_uncertain", &verdict.cost.credits_uncertain)?;
        fields.serialize_field("bytes", &verdict.cost.bytes)?;
        fields.serialize_field("cost", &self.money)?;
        fields.serialize_field("route", &self.route)?;
        fields.serialize_field("seconds", &self.took.as_secs_f64())?;
        fields.serialize_field("wait", &self.wait.map(|wait| wait.as_secs_f64()))?;
        fields.end()
    }
}
