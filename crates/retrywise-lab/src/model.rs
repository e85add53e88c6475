//! What one try meets in a scenario: a pure function, with no clock and no generator state.

use std::ops::Range;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::dice::Dice;
use crate::guard::{Guard, Prices};
use crate::scenario::{BLOCKED_HOST, BUSY_HOST, DEAD_HOST, GUARDED_SECTION, LIMITED_HOST};
use crate::shop::{Content, Shop};
use crate::{Junk, Problem, Scenario, Tier};

pub(crate) const BRIEF_OUTAGE: Duration = Duration::from_secs(5);
const RESTART: Range<Duration> = Duration::from_secs(2)..Duration::from_secs(14);
pub(crate) const RATE_WINDOW: Duration = Duration::from_secs(1);
const BUSY_SECONDS_A_MINUTE: u64 = 5;
const SLOW_PAGE_FACTOR: u32 = 30;
const DEAD_HOST_FACTOR: u32 = 3;
/// Hosts change by a URL's number, not by the clock, so that a slow client meets what a quick one does.
const URLS_A_PHASE: u32 = 2500;
const WALLED_PERCENT: usize = 20;
const FLAKES: [Problem; 3] = [Problem::BAD_GATEWAY, Problem::AT_CAPACITY, Problem::TIMED_OUT];

/// The page that a try asks for.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// The URL, as the client wrote it.
    pub url: &'a str,
    /// The URL's host, in lower case.
    pub host: &'a str,
    /// How it is to be fetched.
    pub tier: Tier,
}

/// How a try ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The error, or `None` for status 200.
    pub problem: Option<Problem>,
    /// What comes under status 200 in place of the page.
    pub junk: Option<Junk>,
    /// The `Retry-After` header, in whole seconds.
    pub retry_after: Option<Duration>,
    /// How long the answer takes.
    pub latency: Duration,
    /// What is charged: zero for a free failure.
    pub credits: u64,
    /// What a shop serves, if the try got through to one.
    pub(crate) content: Option<Content>,
    /// Makes that differ from answer to answer, as a token in a page does.
    pub(crate) noise: u64,
}

impl Answer {
    pub(crate) fn free(problem: Problem, latency: Duration) -> Self {
        Self {
            problem: Some(problem),
            junk: None,
            retry_after: None,
            latency,
            credits: 0,
            content: None,
            noise: 0,
        }
    }

    /// Whether it is a real page. A shop's product is one only if it has a price.
    pub fn is_the_page(&self) -> bool {
        self.problem.is_none() && self.junk.is_none() && !self.is_unpriced()
    }

    pub(crate) fn is_unpriced(&self) -> bool {
        self.content.is_some_and(Content::is_unpriced)
    }

    /// Whether it is what the site really has, so that no other try or tier would do better.
    pub(crate) fn is_final(&self) -> bool {
        self.junk.is_none() && matches!(self.problem, None | Some(Problem::NO_SUCH_PAGE))
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.problem.map_or(200, |problem| problem.status)
    }

    /// ZenRows' error code, if the answer has one.
    pub fn code(&self) -> Option<&'static str> {
        self.problem?.code
    }
}

/// A scenario with its seed and pace.
///
/// Draws depend only on the seed, the URL and which try of that URL it is, so every client meets
/// the same failures, whatever its order or concurrency.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    scenario: Scenario,
    seed: u64,
    pub(crate) day: u32,
    latency: Duration,
    prices: Prices,
}

impl Model {
    /// The scenario with seed 0 and a latency of 100 ms.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            seed: 0,
            day: 0,
            latency: Duration::from_millis(100),
            prices: Prices::ZENROWS,
        }
    }

    /// Chooses which URLs and tries are the unlucky ones.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The day of the shops' catalogues, from 0.
    #[must_use]
    pub fn day(self, day: u32) -> Self {
        Self { day, ..self }
    }

    /// How long an ordinary try takes. Slow pages take 30 times as long, and a dead host 3 times.
    #[must_use]
    pub fn latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    pub(crate) fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// The scenario that this models.
    pub fn scenario(&self) -> Scenario {
        self.scenario
    }

    /// The answer to the `nth` try (from 0) of `target`, sent `elapsed` after the run's first try.
    pub fn answer(&self, target: Target<'_>, nth: u32, elapsed: Duration) -> Answer {
        let dice = Dice(self.url_hash(target.url));
        self.failure(target, elapsed)
            .or_else(|| self.flake(dice, nth))
            .unwrap_or_else(|| self.fetch(target, dice, nth))
    }

    /// What someone gets and pays who knows the URL's tier, and meets no failure.
    pub fn best_answer(&self, url: &str) -> Answer {
        let host = url.split('/').nth(2).unwrap_or_default();
        self.fetch(Target { url, host, tier: Tier::Auto }, Dice(self.url_hash(url)), 0)
    }

    pub(crate) fn url_hash(&self, url: &str) -> u64 {
        xxh3_64_with_seed(url.as_bytes(), self.seed)
    }

    pub(crate) fn shop(&self) -> Shop {
        Shop { seed: self.seed, day: self.day }
    }

    /// What guards this URL.
    pub(crate) fn guard(&self, Target { url, host, .. }: Target<'_>) -> Guard {
        let path = || url.split('/').skip(3);
        let phase = || path().find_map(|part| part.parse::<u32>().ok()).unwrap_or(0) / URLS_A_PHASE;
        let is_guarded = match self.scenario {
            Scenario::BlockedHost => host == BLOCKED_HOST,
            Scenario::ShiftingTiers if phase() > 0 => {
                let roll = Dice(self.url_hash(host)).percentile("guard", phase());
                return Guard::MIX[roll % Guard::MIX.len()];
            }
            Scenario::NewBlocks => phase() > 0,
            Scenario::GuardedSections => path().next() == Some(GUARDED_SECTION),
            Scenario::RandomBlocks => Dice(self.url_hash(url)).percentile("guarded", 0) < 20,
            Scenario::Shops if Guard::named_by(host) == Guard::Wall => {
                Dice(self.url_hash(url)).percentile("guarded", 0) < WALLED_PERCENT
            }
            Scenario::BadDay => true,
            other => other.has_tiers(),
        };
        if is_guarded { Guard::named_by(host) } else { Guard::Open }
    }

    /// What a try gets if it comes too soon after others, where its host has a rate limit.
    pub(crate) fn rate_refusal(&self, target: Target<'_>, elapsed: Duration) -> Option<Answer> {
        let retry_after = match (self.scenario, target.host) {
            (Scenario::LimitedHost, LIMITED_HOST) => None,
            (Scenario::BadDay, LIMITED_HOST) => Some(RATE_WINDOW),
            _ => return None,
        };
        let reaches_the_host = self.failure(target, elapsed).is_none();
        reaches_the_host
            .then(|| Answer { retry_after, ..Answer::free(Problem::TOO_SOON, self.latency) })
    }

    /// The failures that are not left to chance.
    fn failure(&self, target: Target<'_>, elapsed: Duration) -> Option<Answer> {
        use Scenario::{BadDay, BriefOutage, BusyHost, DeadHost, Mixed, Outage, Restart};

        let fail = |problem| Answer::free(problem, self.latency);
        match (self.scenario, target.host) {
            (Outage, _) => Some(fail(Problem::AT_CAPACITY)),
            (BriefOutage, _) if elapsed < BRIEF_OUTAGE => Some(fail(Problem::AT_CAPACITY)),
            (Restart | BadDay, _) if RESTART.contains(&elapsed) => Some(fail(Problem::AT_CAPACITY)),
            (DeadHost | Mixed, DEAD_HOST) => {
                let latency = self.latency.saturating_mul(DEAD_HOST_FACTOR);
                Some(Answer::free(Problem::TIMED_OUT, latency))
            }
            (BusyHost | Mixed, BUSY_HOST) => {
                let seconds_left = BUSY_SECONDS_A_MINUTE.saturating_sub(elapsed.as_secs() % 60);
                let retry_after = Some(Duration::from_secs(seconds_left));
                (seconds_left > 0).then(|| Answer {
                    retry_after,
                    ..self.refusal(Problem::HOST_BUSY, target.tier)
                })
            }
            _ => None,
        }
    }

    fn refusal(&self, problem: Problem, tier: Tier) -> Answer {
        let credits = if self.prices.bills_refusals { self.prices.of(tier) } else { 0 };
        Answer { credits, ..Answer::free(problem, self.latency) }
    }

    fn flake(&self, dice: Dice, nth: u32) -> Option<Answer> {
        let percent = match self.scenario {
            Scenario::Flaky | Scenario::FlakyTiers => 20,
            Scenario::Mixed => 5,
            _ => return None,
        };
        let roll = dice.percentile("flaky", nth);
        (roll < percent).then(|| Answer::free(FLAKES[roll % FLAKES.len()], self.latency))
    }

    /// The target was reached. Unless it refuses, the try is charged, whatever comes.
    fn fetch(&self, target: Target<'_>, dice: Dice, nth: u32) -> Answer {
        let guard = self.guard(target);
        let tier = if target.tier == Tier::Auto { guard.needs() } else { target.tier };
        let junk = match guard.junk() {
            _ if guard.admits(tier) => None,
            None => return self.refusal(Problem::BLOCKED, tier),
            junk => junk,
        };
        let (slow_percent, missing_percent) = match self.scenario {
            Scenario::SlowPages => (10, 0),
            Scenario::Mixed => (5, 2),
            _ => (0, 0),
        };
        // These belong to the page, so every try rolls the same.
        let slow = dice.percentile("slow", 0) < slow_percent;
        let is_at_a_shop = self.scenario == Scenario::Shops && junk.is_none();
        let content = is_at_a_shop.then(|| self.shop().content(target.url)).flatten();
        let missing = if is_at_a_shop {
            content.is_none()
        } else {
            dice.percentile("missing", 0) < missing_percent
        };
        Answer {
            problem: missing.then_some(Problem::NO_SUCH_PAGE),
            junk,
            retry_after: None,
            latency: self.latency.saturating_mul(if slow { SLOW_PAGE_FACTOR } else { 1 }),
            credits: self.prices.of(tier),
            content,
            noise: content.map_or(0, |_| Dice(dice.roll("noise", self.day)).roll("noise", nth)),
        }
    }
}
