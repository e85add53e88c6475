//! A rate learned from a site's 429s.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::time::Duration;

use rand::RngExt;
use retrywise_core::*;

use crate::crawl::Crawled;
use crate::rig::*;

#[derive(Clone, Copy, Debug)]
enum Limiter {
    /// It holds a whole window's tokens,
    TokenBucket,
    /// or only one.
    NoBurst,
    FixedWindow,
    SlidingWindow,
}

#[derive(Clone, Copy, Debug)]
struct Site {
    limiter: Limiter,
    limit: u32,
    window: Duration,
    says_when: bool,
    counts_refusals: bool,
    through_api: bool,
}

impl Site {
    fn all(through_api: bool) -> impl Iterator<Item = Self> {
        use Limiter::*;
        let limits = [(30, secs(60)), (20, secs(10)), (2, secs(1)), (5, secs(1)), (50, secs(1))];
        let kinds = [TokenBucket, NoBurst, FixedWindow, SlidingWindow].into_iter();
        kinds.flat_map(move |limiter| limits.map(|limit| (limiter, limit))).flat_map(
            move |(limiter, (limit, window))| {
                [(false, false), (false, true), (true, false), (true, true)].map(
                    |(says_when, counts_refusals)| Self {
                        limiter,
                        limit,
                        window,
                        says_when,
                        counts_refusals,
                        through_api,
                    },
                )
            },
        )
    }

    fn gap(self) -> Duration {
        self.window / self.limit
    }

    fn latency(self) -> Duration {
        ms(if self.through_api { 1000 } else { 40 })
    }

    /// Enough to pay for the first burst, which no client can know to be too much.
    fn pages(self) -> usize {
        (5 * self.limit).max(secs(60).div_duration_f64(self.gap()) as u32).max(200) as usize
    }

    /// Says how long a try at each time is too early, if it is.
    fn limiter(self) -> impl FnMut(Duration) -> Option<Duration> {
        let (mut counted, mut full_at) = (VecDeque::<Duration>::new(), Duration::ZERO);
        let Self { limiter, limit, window, counts_refusals, .. } = self;
        move |at| {
            let at = at + window + window / 3;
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

    fn crawl(self, policy: &str) -> Crawled {
        let (provider, spec, slots) = match self.through_api {
            true => (Provider::ZENROWS, "a original_status=true", 100),
            false => (Provider::DIRECT, "a", 16),
        };
        let (mut limiter, mut jitter) = (self.limiter(), rng(0));
        let site = |at| {
            let reply = match limiter(at) {
                None => status(200).plan(slots, 1),
                Some(wait) if self.says_when => refusal().retry_after(wait.as_secs_f64().ceil()),
                Some(_) => refusal(),
            };
            reply.after(self.latency().mul_f64(jitter.random_range(0.5..1.5)))
        };
        Rig::new(provider, policy).crawl(repeat_n(spec, self.pages()), 100, site)
    }

    /// The time that it takes, as a multiple of what the limit allows.
    fn assert_found(self) -> f64 {
        let Crawled { pages, tries, time, .. } = self.crawl("");
        let refusals = tries.len() - pages;
        assert!(
            pages == self.pages() && refusals * 10 <= pages * 3,
            "{self:?}: {pages}, {refusals}"
        );
        time.div_duration_f64(self.gap() * pages as u32)
    }
}

fn refusal() -> Reply {
    status(429).credits(0)
}

#[test]
fn a_sites_limit_is_found() {
    for site in Site::all(false) {
        let time = site.assert_found();
        assert!(time <= 1.7, "{site:?}: {time}");
    }
}

#[test]
fn it_is_found_through_a_slow_api_too() {
    for site in Site::all(true) {
        // A refusal is heard of a second late, and such a limiter saves up nothing meanwhile.
        let forgives_nothing = matches!(site.limiter, Limiter::NoBurst) && site.gap() <= ms(200)
            || matches!(site.limiter, Limiter::SlidingWindow)
                && site.counts_refusals
                && site.limit == 50;
        let time = site.assert_found();
        assert!(time <= if forgives_nothing { 2.3 } else { 1.7 }, "{site:?}: {time}");
    }
}

#[test]
fn a_trickle_before_a_burst_is_not_taken_for_the_limit() {
    for site in Site::all(false).filter(|it| it.limit == 5) {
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
        assert!(crawled.pages == 470 && time <= 1.7, "{site:?}: {time}");
    }
}

#[test]
fn nothing_is_learned_under_sdk_or_strict_or_a_rate() {
    for (policy, learns) in
        [("", true), ("preset='sdk'", false), ("preset='strict'", false), ("rate='1000/s'", false)]
    {
        let mut rig = Rig::direct(policy);
        for (count, reply) in [(3, status(200)), (3, refusal()), (1, status(200))] {
            for _ in 0..count {
                rig.pass(secs(5));
                rig.repeat(1, "a", &reply);
            }
        }
        rig.pass(ms(1));
        assert_eq!(rig.try_send("a", Turn::Alone).is_none(), learns, "{policy}");
    }
}

#[test]
fn a_limit_that_is_lifted_is_soon_forgotten() {
    let mut limiter = Site::all(false).find(|it| it.limit == 5).unwrap().limiter();
    let site = |at| {
        let is_refused = at < secs(30) && limiter(at).is_some();
        if is_refused { refusal() } else { status(200) }.after(ms(40))
    };
    let crawled = Rig::direct("").crawl(repeat_n("a", 5000), 16, site);
    assert!(crawled.pages == 5000 && crawled.time < secs(100), "{:?}", crawled.time);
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
