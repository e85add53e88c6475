//! Learns a site's rate limit from its 429s.
//!
//! A limit works in cycles: refusals, a pause, pages, and refusals again. The pages of a cycle over
//! its length are a rate that the site has allowed, whatever kind of limiter it has. So each cycle
//! sets the rate, and each page raises it: gently near the rate that was last refused, and quickly
//! far from that, as in TCP's congestion control.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ask, Permit, is_default};
use crate::types::Time;

/// No limit's window is taken to be longer than this.
const LONGEST_WINDOW: Duration = Duration::from_secs(120);
const LONGEST_GAP: Duration = Duration::from_secs(30);
/// A rate that has grown past this gap is forgotten.
const SHORTEST_GAP: Duration = Duration::from_millis(1);
/// This many refusals at once show a limit, and this many pages give a fair measure of it.
const ENOUGH: u32 = 8;
/// A call may meet the limit this often before its URL is suspected.
const BAD_LUCK: u32 = 3;
/// A refusal makes the gap at least this many times as long.
const LEAST_CUT: f64 = 1.2;
const MOST_FUTILE_CUTS: u8 = 5;
/// The gaps that are near the limit, as multiples of its own.
const NEAR: Range<f64> = 0.5..1.5;
const GENTLE: Growth = Growth { a_page: 0.01, a_second: 0.02 };
const QUICK: Growth = Growth { a_page: 0.08, a_second: 1.0 };

/// The share by which a rate grows: whichever of these is less. The first bounds the refusals that
/// growth brings, and the second the time lost to their pauses.
struct Growth {
    a_page: f64,
    a_second: f64,
}

/// What one host's answers have shown of its limit. Tries count at the time they were sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct RateLimit {
    cycle: Cycle,
    /// The cycle's latest pages, as far back as they came at over twice its pace.
    burst: Cycle,
    last_page: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    refusals: Option<Box<Refusals>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Cycle {
    start: Time,
    pages: u32,
}

/// What is kept only for a host that has refused a try.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Refusals {
    /// Those since the site last gave a page to a later try,
    run: u32,
    /// when the first of them was sent, and when the latest came.
    onset: Time,
    latest: Time,
    /// When the run was seen to begin, or to end. Earlier tries show nothing new.
    noticed: Time,
    /// A URL that was refused has come after all.
    has_relented: bool,
    /// Refusals add to it, and pages take from it.
    evidence: u32,
    /// Slowing down has not helped here, so it takes more evidence to do so again.
    is_doubted: bool,
    rate: Option<LearnedRate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct LearnedRate {
    gap: Duration,
    /// The gap at which the limit is thought to be.
    limit: Option<Duration>,
    /// How much more often it was refused at a lower rate than before, than at a higher.
    futile_cuts: u8,
}

impl RateLimit {
    pub(super) fn gap(&self) -> Option<Duration> {
        let Refusals { run, latest, rate, is_doubted, .. } = **self.refusals.as_ref()?;
        // A pause waits only so long for a slow answer, and must not then let another burst go.
        let is_first_met = run >= ENOUGH && self.cycle.pages > 0 && !is_doubted;
        rate.map(|rate| rate.gap).or(is_first_met.then(|| self.measure(latest).gap_until(latest)))
    }

    /// The pages that show the most of what the site allows. A host that was seldom asked before
    /// a burst was held back by its caller, and not by its limit.
    fn measure(&self, end: Time) -> Cycle {
        let is_denser = self.burst.gap_until(end) < self.cycle.gap_until(end);
        if is_denser && self.burst.pages > 0 { self.burst } else { self.cycle }
    }

    /// While a limit is in play: by when the site will give another page, if that is all it is.
    pub(super) fn next_page_by(&self) -> Option<Time> {
        self.refusals.as_ref().filter(|it| it.run > 0 || it.rate.is_some())?;
        Some(self.last_page? + LONGEST_WINDOW)
    }

    /// Whether this call's refusal is the limit's doing, as opposed to a ban, or its own URL's.
    pub(super) fn explains(&self, ask: &Ask<'_>, now: Time) -> bool {
        let (Some(refusals), Some(last_page)) = (&self.refusals, self.last_page) else {
            return false;
        };
        now <= last_page + LONGEST_WINDOW
            && (refusals.has_relented || refusals.run > ask.tries + 1)
            && (ask.limited < BAD_LUCK || !ask.failed_before(last_page))
    }

    pub(super) fn refused(&mut self, permit: &Permit, now: Time) {
        let refusals = self.refusals.get_or_insert_default();
        refusals.latest = now;
        if refusals.run > 0 {
            refusals.run = refusals.run.saturating_add(1);
        } else if permit.sent >= refusals.noticed {
            (refusals.run, refusals.onset, refusals.noticed) = (1, permit.sent, now);
            if let Some(rate) = refusals.rate {
                refusals.rate = rate.cut(self.cycle.gap_until(permit.sent));
                refusals.is_doubted |= refusals.rate.is_none();
                self.cycle = Cycle { start: permit.sent, pages: 0 };
            }
        }
    }

    pub(super) fn served(&mut self, ask: &Ask<'_>, permit: &Permit, now: Time) {
        if self.last_page.is_none() {
            self.cycle.start = permit.sent;
        }
        let measure = self.refusals.is_some().then(|| self.measure(permit.sent));
        if let Some((refusals, measure)) = self.refusals.as_mut().zip(measure) {
            refusals.has_relented |= ask.tries > 0;
            if refusals.run == 0 {
                let took = now.since(permit.sent);
                refusals.rate = refusals.rate.and_then(|rate| rate.raised(took));
            } else if permit.sent >= refusals.noticed {
                if refusals.rate.is_none() {
                    refusals.weigh(self.cycle.pages, measure, permit.sent);
                    self.cycle = Cycle { start: refusals.onset, pages: 0 };
                }
                (refusals.run, refusals.noticed) = (0, now);
            }
        }
        let lull = permit.sent.since(self.last_page.unwrap_or(permit.sent));
        if self.cycle.pages == 0 || lull > self.cycle.gap_until(permit.sent) / 2 {
            self.burst = Cycle { start: permit.sent, pages: 0 };
        }
        self.burst.add_page(permit.sent);
        self.cycle.add_page(permit.sent);
        self.last_page = self.last_page.max(Some(permit.sent));
    }
}

impl Cycle {
    fn gap_until(self, end: Time) -> Duration {
        (end.since(self.start) / self.pages.max(1)).min(LONGEST_GAP)
    }

    fn add_page(&mut self, sent: Time) {
        // Old pages say little of the present rate.
        let length = sent.since(self.start);
        if length > 2 * LONGEST_WINDOW {
            self.pages = (f64::from(self.pages) * LONGEST_WINDOW.div_duration_f64(length)) as u32;
            self.start = self.start + (length - LONGEST_WINDOW);
        }
        self.pages = self.pages.saturating_add(1);
    }
}

impl Refusals {
    /// Takes up a rate, if refusals are frequent. The pages before them may have come in a burst,
    /// so the pause after them counts too.
    fn weigh(&mut self, pages: u32, measure: Cycle, end: Time) {
        let weight = if self.is_doubted { 2 } else { ENOUGH };
        self.evidence = self.evidence.saturating_add(self.run.saturating_mul(weight));
        self.evidence = self.evidence.saturating_sub(pages);
        let is_a_limit = self.evidence >= 2 * ENOUGH || self.run >= ENOUGH && !self.is_doubted;
        if pages == 0 {
            // A site that refuses from the start is down, or has not forgotten an earlier run.
            self.evidence = 0;
        } else if is_a_limit {
            let gap = measure.gap_until(end);
            let limit = (measure.pages >= ENOUGH).then_some(gap);
            (self.rate, self.evidence) = (Some(LearnedRate { gap, limit, futile_cuts: 0 }), 0);
        }
    }
}

impl LearnedRate {
    /// None if the refusals go on however slowly it asks, as where a proxy's exits draw them.
    fn cut(self, allowed: Duration) -> Option<Self> {
        let futile_cuts = match self.limit.is_some_and(|limit| self.gap > limit + limit / 10) {
            true => self.futile_cuts.saturating_add(1),
            false => self.futile_cuts.saturating_sub(1),
        };
        let (gap, limit) =
            (allowed.max(self.gap.mul_f64(LEAST_CUT)).min(LONGEST_GAP), Some(self.gap));
        (futile_cuts < MOST_FUTILE_CUTS).then_some(Self { gap, limit, futile_cuts })
    }

    /// After a page that took this long. A slow answer brings news of the limit late, so it counts
    /// as the second.
    fn raised(self, took: Duration) -> Option<Self> {
        let is_near = |limit| NEAR.contains(&self.gap.div_duration_f64(limit));
        let Growth { a_page, a_second } =
            if self.limit.is_some_and(is_near) { GENTLE } else { QUICK };
        let seconds = self.gap.as_secs_f64() / took.as_secs_f64().max(1.0);
        let gap = self.gap.div_f64(1.0 + a_page.min(a_second * seconds));
        (gap >= SHORTEST_GAP).then_some(Self { gap, ..self })
    }
}
