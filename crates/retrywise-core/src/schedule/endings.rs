//! How a request ends, how many passes it gets first, and the streaks that halt a whole run. A pass
//! is one fetch of a request, which is repeated later if it fails for free.

use std::time::Duration;

use crate::call::Call;
use crate::policy::Rules;
use crate::types::{Failure, Reason, Signal, Verdict};

const DEFAULT_PASSES: u32 = 6;
/// On a working host, this many failed passes count as bad luck, and cause no wait. Where 30% of
/// tries fail, one URL in 1,400 fails two passes, and one in 50,000 fails three.
const UNLUCKY_PASSES: u32 = 2;
const FIRST_PASS_WAIT: Duration = Duration::from_secs(2);
const LONGEST_PASS_WAIT: Duration = Duration::from_secs(300);
/// This many bad requests, uncertain endings or answers over the limit, with no success between,
/// stop a run.
const LONG_STREAK: u32 = 20;

/// How a request has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The request got its page.
    Done,
    /// The request got an answer that the policy does not retry.
    Rejected,
    /// A try failed, and may have been charged.
    Uncertain,
    /// The request ran out of passes, or the run stopped waiting for its host.
    Exhausted,
    /// The request is left for a later run.
    Pending,
}

/// Why a run stops with requests still pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Halt {
    /// The key, the credit or the plan is the problem.
    Account,
    /// The next try could pass the spend cap.
    SpendCap,
    /// A long streak of bad-request answers: a parameter is probably wrong.
    BadRequests,
    /// A long streak of tries that may have been charged: a short timeout, or a ban.
    Uncertain,
    /// A long streak of answers over `limits.answer`: each is paid for, and none can be kept.
    TooLarge,
    /// Host after host gave bad pages that were paid for: a check is probably wrong.
    BadPages,
}

impl Halt {
    /// The reason with which the unsent requests end.
    pub(super) fn reason(self) -> Reason {
        match self {
            Self::Account => Reason::Account,
            Self::SpendCap => Reason::SpendCap,
            _ => Reason::Skipped,
        }
    }
}

/// Requests that end together, with nothing more sent.
#[derive(Debug)]
#[non_exhaustive]
pub struct SetAside {
    /// The requests' ids.
    pub ids: Vec<u64>,
    /// How the requests end.
    pub ending: Ending,
    /// Why the requests end.
    pub reason: Reason,
    /// The provider's code, if it has refused their whole domain.
    pub code: Option<String>,
}

/// How the requests of a host, or of a whole run, end once it sends nothing more.
#[derive(Clone, Debug)]
pub(super) struct Shutdown {
    pub(super) reason: Reason,
    pub(super) ending: Ending,
    pub(super) code: Option<String>,
}

impl Shutdown {
    pub(super) fn new(reason: Reason, ending: Ending) -> Self {
        Self { reason, ending, code: None }
    }
}

/// How many fetches a request may get while its failures are free.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passes(u32);

impl Passes {
    pub(super) fn new(rules: &Rules, passes: Option<u32>) -> Self {
        Self(passes.unwrap_or(if rules.retries() == 0 { 1 } else { DEFAULT_PASSES }))
    }

    /// How a request ends after its call stops for this reason. None if it gets another pass.
    pub(super) fn ending(self, call: &Call, reason: Reason, failures: Failures) -> Option<Ending> {
        let is_for_a_host_without_retries = call.options.retries == 0 && call.rules().retries() > 0;
        let passes = if is_for_a_host_without_retries { 1 } else { self.0 };
        match reason {
            Reason::Success => Some(Ending::Done),
            Reason::Permanent | Reason::BadPage => Some(Ending::Rejected),
            Reason::MaybeCharged => Some(Ending::Uncertain),
            Reason::Account | Reason::SpendCap => Some(Ending::Pending),
            _ if !call.options.requeues => Some(Ending::Exhausted),
            _ if met_a_full_plan(call) || call.is_probe() && passes > 1 => None,
            _ => (failures.passes + 1 >= passes).then_some(Ending::Exhausted),
        }
    }
}

fn met_a_full_plan(call: &Call) -> bool {
    call.tries().last().is_some_and(|last| last.verdict.is_for_a_full_plan())
}

/// The passes that a request has failed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Failures {
    passes: u32,
    /// How many pages the host had given when the last pass ended.
    host_pages: u32,
    /// How many passes in a row have ended with no new page from the host.
    fruitless: u8,
    /// Whether any try of these passes may have reached the server.
    pub(super) reached: bool,
}

impl Failures {
    /// Adds one failed pass, and returns the wait before the next. `pages` is the host's count of
    /// pages in this run, or None if it has never given a page.
    pub(super) fn and(self, call: &Call, pages: Option<u32>) -> (Self, Duration) {
        // A full plan or a failed probe says nothing about this request. Patience bounds both.
        if met_a_full_plan(call) || call.is_probe() {
            return (self, Duration::ZERO);
        }
        let (passes, host_pages) = (self.passes + 1, pages.unwrap_or(0));
        let is_excused =
            host_pages > self.host_pages || pages.is_some() && passes <= UNLUCKY_PASSES;
        let fruitless = if is_excused { 0 } else { self.fruitless.saturating_add(1) };
        let mut failures = call.tries().iter().map(|each| each.verdict.failure);
        let reached =
            self.reached || failures.any(|failure| failure.is_none_or(Failure::maybe_sent));
        let wait = fruitless.checked_sub(1).map_or(Duration::ZERO, |doublings| {
            FIRST_PASS_WAIT.saturating_mul(2u32.saturating_pow(doublings.into()))
        });
        (Self { passes, host_pages, fruitless, reached }, wait.min(LONGEST_PASS_WAIT))
    }
}

/// Watches a run's endings for a reason to halt it.
#[derive(Debug, Default)]
pub(super) struct Halts {
    pub(super) reason: Option<Halt>,
    bad_requests: u32,
    uncertain: u32,
    too_large: u32,
}

impl Halts {
    pub(super) fn note(&mut self, reason: Reason, last: Option<&Verdict>) {
        let (signal, failure) =
            last.map_or((Signal::None, None), |last| (last.signal, last.failure));
        match reason {
            Reason::Success => (self.bad_requests, self.uncertain, self.too_large) = (0, 0, 0),
            _ if failure == Some(Failure::TooLarge) => self.too_large += 1,
            Reason::MaybeCharged => self.uncertain += 1,
            Reason::Permanent if signal == Signal::BadRequest => self.bad_requests += 1,
            _ => {}
        }
        self.reason = self.reason.or(match reason {
            Reason::Account => Some(Halt::Account),
            Reason::SpendCap => Some(Halt::SpendCap),
            _ if self.bad_requests >= LONG_STREAK => Some(Halt::BadRequests),
            _ if self.uncertain >= LONG_STREAK => Some(Halt::Uncertain),
            _ if self.too_large >= LONG_STREAK => Some(Halt::TooLarge),
            _ => None,
        });
    }
}
