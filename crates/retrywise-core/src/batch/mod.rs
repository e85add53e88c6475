//! The rules that only a bulk run needs: passes, patience, and when to stop the whole run.

mod host_queues;
mod schedule;
mod streaks;

use std::time::Duration;

pub use self::schedule::{Schedule, Task};
use self::streaks::Streaks;
pub use self::streaks::{HostStanding, Past};
use crate::admission::Patience;
use crate::call::{Call, Options};
use crate::fetch::Fetch;
use crate::policy::Rules;
use crate::profile::HostKey;
use crate::types::{Failure, Hold, Reason, Signal, Time};

const DEFAULT_PASSES: u32 = 6;
/// On a host that gives pages, this many failed passes are put down to chance. Where 30% of tries
/// fail, one URL in 1,400 fails two, and one in 50,000 fails three.
const UNLUCKY_PASSES: u32 = 2;
const FIRST_PASS_WAIT: Duration = Duration::from_secs(2);
const LONGEST_PASS_WAIT: Duration = Duration::from_secs(300);
/// This many bad requests, uncertain endings or answers over the limit, with no success between,
/// stop a run.
const LONG_STREAK: u32 = 20;
/// A host that gives a page in 20 tries fails this many in a row about once in 700 times.
const FLAKY_PROBES: u64 = 128;

/// How far a request has got through a run's passes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The passes that it has used.
    pub passes: u32,
    /// Whether any of their tries reached the other side.
    pub reached: bool,
}

/// What becomes of a request when its call ends. It is exhaustive on purpose: a scheduler that
/// passed over an ending would lose a page, or buy it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Keep the page.
    Done,
    /// Set it aside: the policy does not retry this answer.
    Rejected,
    /// Set it aside, and with it every other request for this host at this tier.
    DomainRejected,
    /// Set it aside: it may have been charged.
    Uncertain,
    /// Set it aside: its passes have run out.
    Exhausted,
    /// Make the call again, in the pass that this says.
    Again(Progress),
    /// Leave it pending. The run is stopping.
    Pending,
    /// Leave it pending, with the rest of its host's. The other hosts go on.
    HostPending,
    /// Leave it for another run, and go on with the rest.
    Skipped,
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

/// The rules of one bulk run.
#[derive(Clone, Debug)]
pub struct Batch {
    passes: u32,
    patience: Patience,
    bad_requests: u32,
    uncertain: u32,
    streaks: Streaks,
    too_large: u32,
    halt: Option<Halt>,
}

impl Batch {
    /// How long a run waits for a parked or paused host, unless told otherwise.
    pub const PATIENCE: Duration = Patience::DEFAULT;

    /// A run that starts now. Unless told, it makes 6 passes, or 1 if retries are off.
    pub fn new(rules: &Rules, passes: Option<u32>, patience: Duration, now: Time) -> Self {
        Self {
            passes: passes.unwrap_or(if rules.retries() == 0 { 1 } else { DEFAULT_PASSES }),
            patience: Patience::new(patience, now),
            bad_requests: 0,
            uncertain: 0,
            streaks: Streaks::new(rules.overall().limits.hosts as usize),
            too_large: 0,
            halt: None,
        }
    }

    /// Notes that a host has given a good page, in this run or an earlier one.
    pub fn gave_a_page(&mut self, host: HostKey) {
        self.streaks.gave_a_page(host);
    }

    /// Makes a new fetch one of this run's. Its first try then waits for as long as it takes.
    pub fn enrol(&self, fetch: Fetch, progress: Progress) -> Fetch {
        let (patience, repeats) = (Some(self.patience), progress.reached);
        fetch.with_calls(|Call { options, .. }| {
            *options = Options { patience, repeats, requeues: true, keeps_late: true, ..*options };
        })
    }

    /// Makes a new fetch a spot check of its host, which is [suspect](HostStanding::Suspect).
    pub fn spot_check(&self, fetch: Fetch) -> Fetch {
        let insists = self.streaks.spot_check_climbs(fetch.host());
        fetch.with_calls(|Call { options, .. }| {
            *options = Options { is_a_spot_check: true, insists, ..*options };
        })
    }

    /// For a new fetch whose user has asked for its bad page again. A host's first few climb
    /// whatever has been learned, in case that was bad luck.
    pub fn resend(&mut self, fetch: Fetch) -> Fetch {
        let insists = self.streaks.resend_climbs(fetch.host());
        fetch.with_calls(|call| call.options.insists |= insists)
    }

    /// Takes in a fetch that has ended, and says how its host stands.
    pub fn standing_after(&mut self, fetch: &Fetch, past: Past) -> HostStanding {
        let standing = self.streaks.add(fetch, past);
        self.halt = self.halt.or(self.streaks.has_the_job_turned().then_some(Halt::BadPages));
        standing
    }

    /// How many of a host's `pending` requests go as probes before the run gives up on it with
    /// this hold. The `probes` that it has had count towards them.
    pub fn samples(hold: &Hold, pending: u64, probes: u64) -> u64 {
        let Some(one_in) = hold.sample else { return 0 };
        // Never more than a plain loop's three tries for each.
        let least = if hold.is_flaky { FLAKY_PROBES.min(pending.saturating_mul(3)) } else { 0 };
        (pending / u64::from(one_in)).max(least).saturating_sub(probes)
    }

    /// Says what becomes of a request whose fetch has ended for this reason.
    pub fn ending(&mut self, fetch: &Fetch, reason: Reason, progress: Progress) -> Ending {
        let call = fetch.call();
        let last = call.tries().last().map(|last| &last.verdict);
        let signal = last.map_or(Signal::None, |verdict| verdict.signal);
        let is_for_a_host_without_retries = call.options.retries == 0 && call.rules().retries() > 0;
        let passes = if is_for_a_host_without_retries { 1 } else { self.passes };
        match reason {
            Reason::Offline => return Ending::Skipped,
            Reason::Account if !call.blames_its_own_account() => return Ending::HostPending,
            // Another account still works, though not for this request.
            Reason::Account if call.options.yields => return Ending::Exhausted,
            _ => {}
        }
        self.watch(reason, signal, last.and_then(|verdict| verdict.failure));
        match reason {
            Reason::Success => {
                self.gave_a_page(call.host());
                Ending::Done
            }
            Reason::Permanent if signal == Signal::DomainRefused => Ending::DomainRejected,
            Reason::Permanent | Reason::BadPage => Ending::Rejected,
            Reason::MaybeCharged => Ending::Uncertain,
            Reason::Account | Reason::SpendCap => Ending::Pending,
            // Neither shows anything about this request, and patience puts an end to both.
            _ if signal == Signal::Concurrency || call.is_probe() && passes > 1 => {
                Ending::Again(progress)
            }
            _ if progress.passes + 1 >= passes => Ending::Exhausted,
            _ => {
                let mut failures = call.tries().iter().map(|each| each.verdict.failure);
                let reached =
                    progress.reached || failures.any(|it| it.is_none_or(Failure::maybe_sent));
                Ending::Again(Progress { passes: progress.passes + 1, reached })
            }
        }
    }

    /// Why the run must send nothing more, once there is a reason.
    pub fn halt(&self) -> Option<Halt> {
        self.halt
    }

    /// The wait after this many passes, of which the latest `barren_passes` gained nothing.
    pub fn pass_wait(passes: u32, barren_passes: u32, host_gives_pages: bool) -> Duration {
        if host_gives_pages && passes <= UNLUCKY_PASSES {
            return Duration::ZERO;
        }
        barren_passes.checked_sub(1).map_or(Duration::ZERO, |doublings| {
            FIRST_PASS_WAIT.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_PASS_WAIT)
        })
    }

    fn watch(&mut self, reason: Reason, signal: Signal, failure: Option<Failure>) {
        match reason {
            Reason::Success => (self.bad_requests, self.uncertain, self.too_large) = (0, 0, 0),
            _ if failure == Some(Failure::TooLarge) => self.too_large += 1,
            Reason::MaybeCharged => self.uncertain += 1,
            Reason::Permanent if signal == Signal::BadRequest => self.bad_requests += 1,
            _ => {}
        }
        self.halt = self.halt.or(match reason {
            Reason::Account => Some(Halt::Account),
            Reason::SpendCap => Some(Halt::SpendCap),
            _ if self.bad_requests >= LONG_STREAK => Some(Halt::BadRequests),
            _ if self.uncertain >= LONG_STREAK => Some(Halt::Uncertain),
            _ if self.too_large >= LONG_STREAK => Some(Halt::TooLarge),
            _ => None,
        });
    }
}
