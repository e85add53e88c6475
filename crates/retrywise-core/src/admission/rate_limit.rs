//! Learns a site's rate limit from its 429s.
//!
//! A limit works in cycles: pages, then a closure in which tries are refused. Each closure shows
//! two things. The limit is below the rate that was refused, and no lower than the cycle's pages
//! over its length. So the host resumes at the lower bound, and each page raises the rate towards
//! the upper bound. The longer the limit has lasted, the longer the rate stays there before it
//! searches for more.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, Permit, is_default};
use crate::types::Time;

/// The shortest window that a limit is assumed to have: one second, plus room for jitter.
const SHORTEST_WINDOW: Duration = Duration::from_millis(1040);
/// The longest window that a limit is assumed to have.
const LONGEST_WINDOW: Duration = Duration::from_secs(120);
/// A second is counted in this many parts.
const TICKS: usize = 16;
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// A learned rate is dropped once its gap shrinks below this.
const SHORTEST_GAP: Duration = Duration::from_millis(1);
/// `Retry-After` is rounded up to whole seconds, so on average it is this much too long.
const ROUNDING: Duration = Duration::from_millis(500);
/// A first closure that is longer than this may be a bad spell, and does not slow the host.
const LONGEST_FIRST_CLOSURE: Duration = Duration::from_secs(2);
/// A closure that is longer than this is taken for the rest of a long window.
const LONG_CLOSURE: Duration = Duration::from_secs(5);
/// This many pages are enough to measure a rate.
const PAGES_TO_MEASURE: u32 = 8;
/// The evidence that begins a closure: one refusal that names a wait, or two refusals within about
/// this many pages.
const EVIDENCE: u32 = 16;
/// A call may meet the limit this often before its URL is suspected.
const BAD_LUCK: u32 = 3;
/// The first measure of a limit is trusted this long for each page measured, up to `FIRST_TRUST`.
const TRUST_FOR_A_PAGE: Duration = Duration::from_millis(1500);
const FIRST_TRUST: Duration = Duration::from_secs(8);
/// Later measures are trusted only once refusals have come for this long, so a burst earns no
/// trust.
const UNTRUSTED_FOR: Duration = Duration::from_secs(4);
/// The longest that a rate stays at its limit before it searches for more.
const LONGEST_TRUST: Duration = Duration::from_secs(60);
/// The rate is dropped after this many refusals at a rate that the site has allowed before.
const MOST_FUTILE_CUTS: u8 = 2;

/// What one host's answers have shown of its limit. Tries count at the time they were sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RateLimit {
    cycle: Cycle,
    #[serde(skip_serializing_if = "is_default")]
    last_second: LastSecond,
    last_page: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    refusals: Option<Box<Refusals>>,
}

/// The pages since the last closure ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Cycle {
    /// When the cycle's first page was requested, moved later by any idle time since.
    start: Time,
    pages: u32,
}

/// The pages of the second that ends with the latest, counted in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct LastSecond {
    tick: u64,
    pages: [u8; TICKS],
}

/// What is kept only for a host that has refused a try.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Refusals {
    closure: Option<Closure>,
    in_a_row: u32,
    /// When the closure was seen to begin, or to end. Earlier tries show nothing new.
    noticed: Time,
    /// A URL that was refused has later been served.
    has_relented: bool,
    /// Evidence of a limit. Refusals add to it, and pages subtract from it.
    evidence: u32,
    /// Slowing down has not helped here, so it takes more evidence to do so again.
    is_doubted: bool,
    rate: Option<LearnedRate>,
}

/// A time in which the site refuses tries. It lasts from a refusal until a later try is served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Closure {
    first: Time,
    latest: Time,
    /// When the site is thought to have room again. A page may come later for other reasons.
    reopens: Time,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct LearnedRate {
    gap: Duration,
    /// The gap at which the limit is thought to be.
    limit: Option<Duration>,
    /// The rate may grow past `limit` only after this time.
    trusted_until: Time,
    /// In this time the rate covers about two thirds of its way to the limit.
    approach: Duration,
    /// When the rate was first learned.
    since: Time,
    /// The shortest gap that the site has allowed over a whole paced cycle.
    proven: Option<Duration>,
    /// The refusals below the proven rate, minus those above it. A high count shows that slowing is
    /// futile.
    futile_cuts: u8,
}

impl RateLimit {
    /// The time between two tries that the site is thought to allow.
    pub(super) fn gap(&self) -> Option<Duration> {
        let after_closure = self.closure().map(|closure| self.gap_after(closure));
        after_closure.or(self.rate().map(|rate| rate.gap))
    }

    /// The time between two tries while the site is closed. It grows with the closure, so that a
    /// long one draws few refusals and the end of a short one is soon seen.
    pub(super) fn gap_while_closed(&self) -> Option<Duration> {
        let Closure { first, latest, .. } = self.closure()?;
        Some((latest.since(first.max(self.last_page?)) / 2).min(LONGEST_GAP))
    }

    /// Whether the site gave a page lately enough for a refusal to be its limit, and not a ban.
    pub(super) fn is_in_play(&self, now: Time) -> bool {
        self.last_page.is_some_and(|page| now <= page + LONGEST_WINDOW)
    }

    /// The time by which the site will give another page if its refusals are only a rate limit.
    /// None if no limit is known.
    pub(super) fn next_page_by(&self) -> Option<Time> {
        self.refusals.as_ref().filter(|known| known.closure.is_some() || known.rate.is_some())?;
        Some(self.last_page? + LONGEST_WINDOW)
    }

    /// Whether this call's refusal is due to the rate limit, and not to a ban or to its own URL.
    pub(super) fn explains(&self, ask: &Ask<'_>, now: Time) -> bool {
        let (Some(refusals), Some(last_page)) = (&self.refusals, self.last_page) else {
            return false;
        };
        self.is_in_play(now)
            && (refusals.has_relented || refusals.in_a_row > ask.tries + 1)
            && (ask.limited < BAD_LUCK || !ask.failed_before(last_page))
    }

    pub(super) fn refused(&mut self, permit: &Permit, retry_after: Option<Duration>, now: Time) {
        let refusals = self.refusals.get_or_insert_default();
        refusals.in_a_row = refusals.in_a_row.saturating_add(1);
        if refusals.closure.is_none() && permit.sent >= refusals.noticed {
            refusals.evidence += match (refusals.is_doubted, retry_after) {
                (true, _) => 1,
                (false, None) => EVIDENCE - 1,
                (false, Some(_)) => EVIDENCE,
            };
            if refusals.evidence >= EVIDENCE {
                refusals.close(permit, now);
            }
        }
        if let Some(closure) = &mut refusals.closure {
            let asked = retry_after.unwrap_or_default().saturating_sub(ROUNDING);
            let wait = refusals.rate.map_or(asked, |rate| rate.gap.max(asked));
            closure.latest = closure.latest.max(permit.sent);
            closure.reopens = closure.reopens.max(permit.sent + wait);
        }
    }

    pub(super) fn served(&mut self, ask: &Ask<'_>, permit: &Permit, now: Time) {
        let sent = permit.sent;
        let usual = SHORTEST_WINDOW.max(2 * self.rate().unwrap_or_default().gap);
        let lull = sent.since(self.last_page.unwrap_or(sent)).saturating_sub(usual);
        if self.closure().is_none_or(|closure| sent <= closure.first) {
            self.last_second.add_page(sent);
        }
        let resumed = self.closure().map(|closure| self.rate_after(closure, permit, now));
        if let Some(refusals) = &mut self.refusals {
            refusals.has_relented |= ask.tries > 0;
            (refusals.in_a_row, refusals.evidence) = (0, refusals.evidence.saturating_sub(1));
            if refusals.closure.is_none() && permit.gap.is_some() {
                refusals.rate = refusals.rate.and_then(|rate| rate.raised(permit, now));
            } else if refusals.closure.is_some() && sent >= refusals.noticed {
                (refusals.closure, refusals.noticed) = (None, now);
                refusals.rate = resumed.or(refusals.rate);
                self.cycle.pages = 0;
            }
        }
        let Cycle { start, pages } = self.cycle;
        let start = if pages == 0 { sent } else { start + lull };
        self.cycle = Cycle { start, pages: pages.saturating_add(1) };
        self.last_page = self.last_page.max(Some(sent));
    }

    /// The present closure, if a rate limit can explain it. A site that refuses from the start is
    /// down.
    fn closure(&self) -> Option<Closure> {
        self.refusals.as_ref()?.closure.filter(|closure| self.is_in_play(closure.latest))
    }

    /// The gap between the cycle's pages if they were spread evenly until `end`.
    fn gap_until(&self, end: Time) -> Duration {
        let length = end.max(self.last_page.unwrap_or(end)).since(self.cycle.start);
        (length / self.cycle.pages.max(1)).min(LONGEST_GAP)
    }

    /// The gap at which pages really came. At first that is measured over the last second alone: it
    /// is the commonest window, and a longer closure may be only a bad spell.
    fn gap_after(&self, closure: Closure) -> Duration {
        match self.rate() {
            None if closure.length() <= LONGEST_FIRST_CLOSURE
                || self.cycle.pages >= PAGES_TO_MEASURE =>
            {
                SHORTEST_WINDOW / self.last_second.pages().max(1)
            }
            rate => self.gap_until(closure.reopens).max(rate.unwrap_or_default().gap),
        }
    }

    /// The rate at which to go on after this closure, which this try has ended.
    fn rate_after(&self, closure: Closure, permit: &Permit, now: Time) -> LearnedRate {
        let (closed, gap) = (closure.length(), self.gap_after(closure));
        let new = LearnedRate { since: closure.first, ..LearnedRate::default() };
        let rate = self.rate().unwrap_or(new);
        // Approach the limit more slowly when closures are long and pages are rare.
        let penalty = closed.max(now.since(permit.sent)).min(LONGEST_WINDOW);
        let approach = (3 * penalty / 2 + 10 * gap.max(SHORTEST_GAP)).max(4 * rate.approach / 5);
        let (limit, trust) = match rate.limit {
            Some(limit) => {
                // A long window refuses well after its rate was exceeded, so its page count
                // measures the limit better.
                let measured = (closed > LONG_CLOSURE).then(|| gap.div_f64(1.1));
                let earned = 4 * now.since(rate.since + UNTRUSTED_FOR);
                (measured.max(Some(limit)), earned.min(2 * approach + LONGEST_TRUST))
            }
            None if self.rate().is_none() && closed <= LONGEST_FIRST_CLOSURE => {
                (Some(gap), (TRUST_FOR_A_PAGE * self.last_second.pages()).min(FIRST_TRUST))
            }
            None => (None, Duration::ZERO),
        };
        let allowed = rate.limit.map(|_| self.gap_until(permit.sent));
        let proven = allowed.into_iter().chain(rate.proven).min();
        LearnedRate { gap, limit, trusted_until: now + trust, approach, proven, ..rate }
    }

    fn rate(&self) -> Option<LearnedRate> {
        self.refusals.as_ref()?.rate
    }
}

impl Closure {
    fn length(self) -> Duration {
        self.reopens.since(self.first)
    }
}

impl LastSecond {
    fn add_page(&mut self, sent: Time) {
        let tick = sent.as_micros() / (1_000_000 / TICKS as u64);
        (self.tick + 1..=tick).take(TICKS).for_each(|new| self.pages[new as usize % TICKS] = 0);
        self.tick = self.tick.max(tick);
        let pages = &mut self.pages[tick as usize % TICKS];
        *pages = pages.saturating_add((self.tick - tick < TICKS as u64).into());
    }

    fn pages(self) -> u32 {
        self.pages.into_iter().map(u32::from).sum()
    }
}

impl Refusals {
    /// Begins a closure, unless the refusals continue however slowly the host is asked, as happens
    /// when a proxy's exit addresses cause them.
    fn close(&mut self, permit: &Permit, now: Time) {
        self.evidence = 0;
        self.rate = self.rate.map(|rate| rate.cut(permit, now));
        self.is_doubted = self.rate.take_if(|rate| rate.futile_cuts >= MOST_FUTILE_CUTS).is_some();
        if !self.is_doubted {
            self.closure = Some(Closure { first: permit.sent, ..Closure::default() });
            self.noticed = now;
        }
    }
}

impl LearnedRate {
    /// The share by which a rate grows in a second of searching, if answers are instant.
    const SEARCH: f64 = 0.35;
    const MOST_FOR_A_PAGE: f64 = 0.3;
    /// The limit is assumed to be this share below the rate that was refused.
    const MARGIN: f64 = 0.04;
    /// The limit is assumed to have been passed this many seconds before the refusal.
    const LAG: f64 = 0.45;

    /// The lower rate to use after this try was refused.
    fn cut(self, permit: &Permit, now: Time) -> Self {
        let Some(refused) = permit.gap else { return Self { limit: None, ..self } };
        let futile_cuts = match self.proven.is_some_and(|proven| refused > proven + proven / 20) {
            true => self.futile_cuts.saturating_add(1),
            false => self.futile_cuts.saturating_sub(1),
        };
        let overshoot = Self::MARGIN + Self::LAG * self.growth(permit, now);
        let gap = refused.mul_f64(1.0 + overshoot).min(LONGEST_GAP);
        Self { gap, limit: Some(gap), futile_cuts, ..self }
    }

    /// The higher rate to use after this try was served. None once the rate is too high to matter.
    fn raised(self, permit: &Permit, now: Time) -> Option<Self> {
        let growth = self.growth(permit, now) * self.gap.as_secs_f64();
        let gap = self.gap.div_f64(1.0 + growth.min(Self::MOST_FOR_A_PAGE));
        (gap >= SHORTEST_GAP).then_some(Self { gap, ..self })
    }

    /// The share by which the rate grows in a second.
    fn growth(&self, permit: &Permit, now: Time) -> f64 {
        match self.limit.filter(|_| now < self.trusted_until) {
            Some(limit) => {
                self.gap.div_duration_f64(limit).ln().max(0.0) / self.approach.as_secs_f64()
            }
            None => {
                // A search that goes on and on shows that the limit has been lifted.
                let haste = (now.since(self.trusted_until).as_secs_f64() / 2.0).clamp(1.0, 4.0);
                // A slow answer brings news of the limit late.
                Self::SEARCH * haste / (1.0 + now.since(permit.sent).as_secs_f64() / 3.0)
            }
        }
    }
}
