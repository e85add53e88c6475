//! A rate learned from a site's 429s.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::time::Duration;

use proptest::proptest;
use rand::RngExt;
use retrywise_core::*;

use crate::crawl::Crawled;
use crate::rig::*;
use crate::schedule::{drive, urls};

#[derive(Clone, Copy, Debug)]
enum Limiter {
    /// It holds a whole window's tokens,
    TokenBucket,
    /// or only one.
    NoBurst,
    FixedWindow,
    SlidingWindow,
}

const LIMITERS: [Limiter; 4] =
    [Limiter::TokenBucket, Limiter::NoBurst, Limiter::FixedWindow, Limiter::SlidingWindow];
const SLOTS: u32 = 20;

/// A limited site, and a job that has only its pages to fetch.
#[derive(Clone, Copy, Debug)]
struct Site {
    seed: u64,
    limiter: Limiter,
    limit: u32,
    window: Duration,
    says_when: bool,
    counts_refusals: bool,
    through_api: bool,
    latency: Duration,
    pages: usize,
}

impl Site {
    fn five_a_second(limiter: Limiter) -> Self {
        Self {
            seed: 0,
            limiter,
            limit: 5,
            window: secs(1),
            says_when: false,
            counts_refusals: false,
            through_api: false,
            latency: ms(40),
            pages: 300,
        }
    }

    /// From 30 pages a minute to 50 a second, with answers quick enough for the slots to reach that.
    fn random(seed: u64) -> Self {
        let mut rng = rng(seed);
        let (limit, window) = match rng.random_range(0..6) {
            0 => (rng.random_range(30..=300), secs(60)),
            1 => (rng.random_range(5..=100), secs(10)),
            2 => (rng.random_range(11..=50), secs(1)),
            _ => (rng.random_range(1..=10), secs(1)),
        };
        let gap = window / limit;
        let latency = ms(50).mul_f64(60f64.powf(rng.random())).min(gap * (SLOTS - 4));
        let length =
            secs(rng.random_range(20..=90)).max(3 * window).max(20 * latency).max(40 * gap);
        Self {
            seed,
            limiter: LIMITERS[rng.random_range(0..LIMITERS.len())],
            limit,
            window,
            says_when: rng.random(),
            counts_refusals: rng.random_bool(0.2),
            through_api: rng.random(),
            latency,
            pages: length.div_duration_f64(gap) as usize,
        }
    }

    fn gap(self) -> Duration {
        self.window / self.limit
    }

    /// What the job takes at exactly the limit's rate.
    fn least(self) -> Duration {
        self.gap() * self.pages as u32 + self.latency
    }

    /// Says how long a try at each time is too early, if it is.
    fn limiter(self) -> impl FnMut(Duration) -> Option<Duration> {
        let (mut counted, mut full_at) = (VecDeque::<Duration>::new(), Duration::ZERO);
        let Self { limiter, limit, window, counts_refusals, .. } = self;
        move |at| {
            let at = at + window + window * (self.seed % 8) as u32 / 8;
            let end = window * (at.div_duration_f64(window) as u32 + 1);
            let wait = |counted: &VecDeque<Duration>, full_at: Duration| {
                let free_at = match limiter {
                    Limiter::TokenBucket => (full_at + self.gap()).saturating_sub(window),
                    Limiter::NoBurst => full_at,
                    _ if counted.len() < limit as usize => at,
                    Limiter::FixedWindow if counted[0] + window >= end => end,
                    Limiter::FixedWindow => at,
                    Limiter::SlidingWindow => counted[0] + window,
                };
                free_at.saturating_sub(at)
            };
            let early = wait(&counted, full_at);
            if early.is_zero() || counts_refusals {
                // A bucket does not go into debt, but loses the part of a token that it had.
                full_at = full_at.max(at) + self.gap() - early;
                counted.push_back(at);
                counted.drain(..counted.len().saturating_sub(limit as usize));
            }
            (!early.is_zero()).then(|| wait(&counted, full_at))
        }
    }

    /// Answers a try that is sent at each time.
    fn replies(self) -> impl FnMut(Duration) -> Reply {
        let (mut limiter, mut jitter) = (self.limiter(), rng(self.seed));
        move |at| {
            let reply = match limiter(at) {
                None => status(200),
                Some(wait) if self.says_when => refusal().retry_after(wait.as_secs_f64().ceil()),
                Some(_) => refusal(),
            };
            let takes = self.latency.mul_f64(jitter.random_range(0.8..1.2));
            reply.plan(SLOTS as usize, SLOTS as usize - 1).after(takes)
        }
    }

    fn crawl_with(self, replies: impl FnMut(Duration) -> Reply) -> Crawled {
        let (provider, spec) = match self.through_api {
            true => (Provider::ZENROWS, "a original_status=true"),
            false => (Provider::DIRECT, "a"),
        };
        let rig = Rig::new(provider, &format!("concurrency={SLOTS}"));
        Rig { rng: rng(self.seed), ..rig }.crawl(repeat_n(spec, self.pages), 40, replies)
    }

    fn crawl(self) -> Crawled {
        self.crawl_with(self.replies())
    }
}

fn refusal() -> Reply {
    status(429).credits(0)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_job_ends_near_the_least_time_that_an_unknown_limit_allows(seed: u64) {
        let site = Site::random(seed);
        let Crawled { pages, tries, time, .. } = site.crawl();
        let (times, refusals) = (time.div_duration_f64(site.least()), tries.len() - pages);
        // Such limiters save up nothing while a refusal is on its way, or punish the tries behind it.
        let forgives_nothing = matches!(site.limiter, Limiter::NoBurst) || site.counts_refusals;
        assert_eq!(pages, site.pages, "{site:?}");
        assert!(times <= if forgives_nothing { 2.4 } else { 1.3 }, "{site:?}: {times}");
        assert!(refusals <= 3 * SLOTS as usize + pages / 4, "{site:?}: {refusals}");
    }
}

#[test]
fn a_long_job_has_at_most_one_refusal_for_ten_pages() {
    for site in (0..12).map(|seed| Site { pages: 2000, ..Site::random(seed) }) {
        let Crawled { pages, tries, .. } = site.crawl();
        assert!(pages == 2000 && tries.len() <= 2200, "{site:?}: {pages}, {}", tries.len());
    }
}

/// How long a run of 10 s takes if this share of its tries is refused for three seconds.
fn with_a_burst(from: Duration, share: f64) -> impl Iterator<Item = Duration> {
    let refusals = |latency| [(latency, refusal()), (latency, refusal().retry_after(1))];
    [100, 500].into_iter().flat_map(refusals).map(move |(latency, refusal)| {
        let (pages, mut rng) = ((10_000 / latency * u64::from(SLOTS)) as usize, rng(1));
        let policy = format!("concurrency={SLOTS}; params.original_status='true'");
        let seen = drive(&policy, urls("a", pages), |_, at| {
            let is_refused = (from..from + secs(3)).contains(&at) && rng.random_bool(share);
            let reply = if is_refused { refusal.clone() } else { status(200) };
            reply.plan(20, 19).after(ms(latency).mul_f64(rng.random_range(0.9..1.1)))
        });
        assert_eq!(seen.count(Reason::Success), pages);
        seen.last_from("a")
    })
}

#[test]
fn a_burst_of_refusals_costs_little_more_than_its_own_length() {
    for (share, most) in [(1.0, 16), (0.5, 20)] {
        let times: Vec<_> = with_a_burst(secs(2), share).collect();
        assert!(times.iter().all(|&time| time <= secs(most)), "{share}: {times:?}");
    }
}

#[test]
fn a_burst_that_comes_before_a_run_is_up_to_speed_teaches_no_lasting_rate() {
    for (share, most) in [(1.0, 22), (0.5, 25)] {
        let times: Vec<_> = with_a_burst(ms(50), share).collect();
        assert!(times.iter().all(|&time| time <= secs(most)), "{share}: {times:?}");
    }
}

#[test]
fn a_trickle_before_a_burst_is_not_taken_for_the_limit() {
    for site in LIMITERS.map(Site::five_a_second) {
        let mut limiter = site.limiter();
        // A page every 3 s, for half a minute.
        let trickle = repeat_n(["a"].into_iter().chain(["slow"; 16]), 10).flatten();
        let list = trickle.chain(repeat_n("a", 300));
        let crawled = Rig::direct("").crawl_hosts(list, 16, |host, at| match host {
            "slow" => status(200).after(secs(3)),
            _ if limiter(at).is_some() => refusal().after(ms(40)),
            _ => status(200).after(ms(40)),
        });
        let time = (crawled.time - secs(30)).div_duration_f64(site.gap() * 300);
        assert!(crawled.pages == 470 && time <= 1.3, "{site:?}: {time}");
    }
}

#[test]
fn nothing_is_learned_under_sdk_or_strict_or_a_rate() {
    for (policy, learns) in
        [("", true), ("preset='sdk'", false), ("preset='strict'", false), ("rate='1000/s'", false)]
    {
        let mut rig = Rig::direct(policy);
        for reply in [status(200), refusal(), refusal(), status(200)] {
            rig.pass(secs(30));
            rig.repeat(1, "a", &reply);
        }
        rig.pass(ms(1));
        assert_eq!(rig.try_send("a", Turn::Alone).is_none(), learns, "{policy}");
    }
}

#[test]
fn a_limit_that_is_lifted_is_forgotten_the_sooner_the_shorter_it_lasted() {
    for (lasts, ends_by) in [(3, 35), (10, 55), (120, 215)] {
        let site = Site { pages: 5000, ..Site::five_a_second(Limiter::TokenBucket) };
        let mut limited = site.replies();
        let crawled = site.crawl_with(|at| match at < secs(lasts) {
            true => limited(at),
            false => status(200).after(site.latency),
        });
        assert!(crawled.pages == 5000 && crawled.time < secs(ends_by), "{:?}", crawled.time);
    }
}

#[test]
fn refusals_that_come_at_any_rate_do_not_slow_a_host_for_good() {
    for (share, says_when) in
        [0.01, 0.05, 0.1, 0.25].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let [ours, unpaced] = ["", "learn_rate=false"].map(|policy| {
            let mut rng = rng(1);
            let refusal = if says_when { refusal().retry_after(1) } else { refusal() };
            Rig::direct(policy).crawl(repeat_n("a", 3000), 16, |_| {
                let reply = if rng.random_bool(share) { refusal.clone() } else { status(200) };
                reply.after(ms(rng.random_range(100..300)))
            })
        });
        let times = ours.time.div_duration_f64(unpaced.time);
        assert!(ours.pages >= unpaced.pages && times <= 1.5, "{share} {says_when}: {times}");
    }
}

#[test]
fn a_url_that_is_always_refused_gets_only_its_retries() {
    let mut rig = Rig::direct("");
    rig.repeat(10, "a", &status(200));
    assert_eq!(summary(&rig.run("a", &[refusal()])), (Reason::Retries, 4, 0, 0));
}

#[test]
fn a_ban_is_not_waited_for_as_a_limit() {
    let site = |at| if at < secs(1) { status(200) } else { refusal() }.after(ms(100));
    let crawled = Rig::direct("").crawl(repeat_n("a", 1000), 1000, site);
    assert!(crawled.tries.len() < crawled.pages + 100, "{}", crawled.tries.len());
    assert!(crawled.time < secs(15 * 60), "{:?}", crawled.time);
}
