//! With its default policy, a caller gets at least the pages of a plain retry loop.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use proptest::proptest;
use rand::RngExt;
use retrywise_core::*;

use crate::rig::*;

/// What goes wrong, with one host or with all.
#[derive(Clone, Copy, Debug)]
enum Trouble {
    Outage {
        from: Duration,
        lasts: Duration,
    },
    Flapping {
        down: Duration,
        up: Duration,
    },
    Flaky {
        percent: u64,
    },
    Dead,
    /// These URLs never give a page, and look like an outage.
    BadUrls {
        percent: u64,
    },
    Blocked {
        from: usize,
        count: usize,
    },
}

#[derive(Clone, Debug)]
struct World {
    seed: u64,
    urls: usize,
    hosts: usize,
    callers: usize,
    latency: Duration,
    /// A page takes up to this much longer than a failure.
    slowness: Duration,
    /// Each with its host, or none for all.
    troubles: Vec<(Trouble, Option<usize>)>,
}

#[derive(Debug, Default)]
struct Score {
    pages: usize,
    tries: usize,
    time: Duration,
}

impl World {
    /// Where failures are metered, the budget and the long park after a block cost pages on
    /// purpose. So such a world has no blocks, and fails at most a fifth of its tries by chance.
    fn random(seed: u64, metered: bool) -> Self {
        let mut rng = rng(seed);
        let (urls, hosts) =
            (rng.random_range(300..1200), [1, 1, 3, 10, 40][rng.random_range(0..5)]);
        let mut trouble = || {
            let longest = [3_000, 20_000, 200_000][rng.random_range(0..3)];
            let [from, lasts, up] =
                [4_000, longest, 10_000].map(|most| ms(rng.random_range(100..most)));
            let trouble = match rng.random_range(0..if metered { 6 } else { 7 }) {
                0 => Trouble::Outage { from, lasts },
                1 => Trouble::Outage { from: Duration::ZERO, lasts },
                2 => Trouble::Flapping { down: from, up: up + from * if metered { 8 } else { 1 } },
                3 => Trouble::Flaky { percent: rng.random_range(1..if metered { 20 } else { 95 }) },
                4 if hosts > 1 => return (Trouble::Dead, Some(rng.random_range(0..hosts))),
                4 | 5 => {
                    Trouble::BadUrls { percent: rng.random_range(1..if metered { 3 } else { 20 }) }
                }
                _ => Trouble::Blocked {
                    from: rng.random_range(0..urls),
                    count: rng.random_range(10..300),
                },
            };
            (trouble, rng.random_bool(0.5).then(|| rng.random_range(0..hosts)))
        };
        let troubles = (0..=seed % 2).map(|_| trouble()).collect();
        let (callers, latency) = (rng.random_range(1..=20), ms(rng.random_range(20..500)));
        Self { seed, urls, hosts, callers, latency, slowness: Duration::ZERO, troubles }
    }

    /// Depends on the URL, its try and the time alone, so that every policy meets the same world.
    fn status(&self, url: usize, nth: usize, at: Duration, block: u16) -> u16 {
        let chance = |nth| {
            let mut hasher = DefaultHasher::new();
            (self.seed, url, nth).hash(&mut hasher);
            hasher.finish() % 100
        };
        let here =
            self.troubles.iter().filter(|(_, host)| host.is_none_or(|it| it == url % self.hosts));
        let mut statuses = here.map(|&(trouble, _)| match trouble {
            Trouble::Outage { from, lasts } => (from..from + lasts).contains(&at).then_some(503),
            Trouble::Flapping { down, up } => {
                (at.as_millis() % (up + down).as_millis() >= up.as_millis()).then_some(503)
            }
            Trouble::Flaky { percent } => (chance(Some(nth)) < percent).then_some(502),
            Trouble::Dead => Some(504),
            Trouble::BadUrls { percent } => (chance(None) < percent).then_some(503),
            Trouble::Blocked { from, count } => {
                (from..from + count).contains(&url).then_some(block)
            }
        });
        statuses.find_map(|status| status).unwrap_or(200)
    }

    /// Each caller asks once for a URL, and goes on to the next whatever the answer.
    fn crawl(&self, Rig { rules, mut rng, .. }: Rig) -> Score {
        let (mut engine, mut score) = (Engine::new(&rules), Score::default());
        let block = if rules.provider() == Provider::DIRECT { 403 } else { 422 };
        let mut list = (0..self.urls).map(|url| {
            (url, Fetch::new(&rules, request(&format!("h{}", url % self.hosts))).unwrap())
        });
        let mut callers: Vec<_> = list.by_ref().take(self.callers).map(|it| (it, 0)).collect();
        let (mut statuses, mut chance) = (vec![0; callers.len()], crate::rig::rng(self.seed));
        // Each alarm names its caller and its step; one for an earlier step is out of date.
        let mut alarms: BinaryHeap<_> =
            (0..callers.len()).map(|id| Reverse((ms(0), id, 0))).collect();
        while let Some(Reverse((at, id, step))) = alarms.pop() {
            let (((url, fetch), steps), now) = (&mut callers[id], Time::at(at));
            if step != *steps {
                continue;
            }
            (*steps, score.time) = (step + 1, at);
            let (action, woken) = if fetch.is_in_flight() {
                let reply = status(statuses[id]);
                engine.settle(fetch, fetch.judge(reply.outcome(), now), &mut rng, now)
            } else {
                engine.next(fetch, || id, now)
            };
            let wait = match action {
                Action::Send(_) => {
                    statuses[id] = self.status(*url, fetch.tries().count(), at, block);
                    let slowness = if statuses[id] == 200 { self.slowness } else { ms(0) };
                    Some(self.latency + slowness.mul_f64(chance.random()))
                }
                Action::Wait(hold) => hold.wait,
                Action::Stop(reason) => {
                    let paid = fetch.tries().filter(|it| it.verdict.charge != Charge::No);
                    assert!(paid.count() <= 1, "a page was paid for twice");
                    score.pages += usize::from(reason == Reason::Success);
                    score.tries += fetch.tries().count();
                    list.next().map(|next| (callers[id].0 = next, Duration::ZERO).1)
                }
            };
            alarms.extend(wait.map(|wait| Reverse((at + wait, id, step + 1))));
            alarms.extend(woken.map(|id| Reverse((at, id, callers[id].1))));
        }
        assert!(callers.iter().all(|((_, fetch), _)| fetch.reason().is_some()));
        score
    }

    /// The default policy's score, and that of the same retries with nothing shared between calls.
    fn compare(&self, provider: Provider) -> (Score, Score) {
        let slots = format!("concurrency={}", self.callers);
        let plain = format!(
            "{slots}; breaker.enabled=false; budget.enabled=false; pause=false; start_slots='none'"
        );
        (self.crawl(Rig::new(provider, &slots)), self.crawl(Rig::new(provider, &plain)))
    }

    fn assert_no_regret(&self, provider: Provider) {
        let (ours, plain) = self.compare(provider);
        // Each host's recovery is noticed within ten refused calls, and those under way meanwhile.
        let lag = 10 * self.hosts + self.callers;
        let chance = 3.0 * ((self.urls - plain.pages) as f64).sqrt();
        let figures = format!("{self:?}: ours {ours:?}, plain {plain:?}");
        assert!(ours.pages + lag + chance as usize >= plain.pages, "{figures}");
        // Waiting out a park takes time that the loop spends on losing pages.
        assert!(ours.time <= plain.time + plain.time / 2 + secs(120), "{figures}");
    }

    fn with(trouble: Trouble, host: Option<usize>, hosts: usize, callers: usize) -> Self {
        Self {
            seed: 0,
            urls: 600,
            hosts,
            callers,
            latency: ms(50),
            slowness: Duration::ZERO,
            troubles: vec![(trouble, host)],
        }
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn through_an_api(seed: u64) {
        World::random(seed, false).assert_no_regret(Provider::ZENROWS);
    }

    #[test]
    fn straight_to_the_sites(seed: u64) {
        World::random(seed, true).assert_no_regret(Provider::DIRECT);
    }
}

#[test]
fn an_outage_in_the_middle_of_a_crawl_costs_no_page_or_one_for_a_lone_caller() {
    let outage = Trouble::Outage { from: ms(700), lasts: secs(12) };
    for provider in [Provider::ZENROWS, Provider::DIRECT] {
        for callers in [1, 2, 3, 4, 8, 16, 20] {
            let (ours, plain) = World::with(outage, None, 1, callers).compare(provider);
            assert_eq!(ours.pages, if callers == 1 { 599 } else { 600 }, "{provider} {callers}");
            assert!(plain.pages < ours.pages && ours.time < plain.time + secs(8), "{ours:?}");
        }
    }
}

#[test]
fn pages_that_were_on_their_way_when_an_outage_began_do_not_hide_it() {
    let outage = Trouble::Outage { from: secs(3), lasts: secs(8) };
    for provider in [Provider::ZENROWS, Provider::DIRECT] {
        for (seed, callers) in (0..30).zip([4, 8, 20].into_iter().cycle()) {
            let slowness = ms(50 << (seed % 5));
            let world = World { seed, slowness, ..World::with(outage, None, 1, callers) };
            let rig = Rig::new(provider, &format!("concurrency={callers}"));
            assert_eq!(world.crawl(rig).pages, 600, "{provider} {world:?}");
        }
    }
}

#[test]
fn a_dead_host_gets_a_sixth_of_a_plain_loops_tries_and_no_more_time() {
    for provider in [Provider::ZENROWS, Provider::DIRECT] {
        let world = World { urls: 2000, ..World::with(Trouble::Dead, Some(3), 10, 20) };
        let (ours, plain) = world.compare(provider);
        assert_eq!((ours.pages, plain.pages), (1800, 1800));
        assert!(6 * (ours.tries - 1800) <= plain.tries - 1800, "{ours:?}");
        assert!(ours.time <= plain.time + plain.time / 10, "{ours:?} {plain:?}");
    }
}

#[test]
fn the_bad_urls_left_at_the_end_of_a_crawl_are_not_taken_for_an_outage() {
    for hosts in [1, 10] {
        let world = World::with(Trouble::BadUrls { percent: 10 }, None, hosts, 20);
        let (ours, plain) = world.compare(Provider::ZENROWS);
        assert_eq!((ours.pages, ours.tries), (plain.pages, plain.tries));
    }
}

#[test]
fn a_host_that_fails_most_tries_is_seldom_taken_for_one_that_is_down() {
    let flaky = World { urls: 300, ..World::with(Trouble::Flaky { percent: 90 }, None, 1, 20) };
    let scores = (0..40).map(|seed| World { seed, ..flaky.clone() }.compare(Provider::ZENROWS));
    let slow = scores.filter(|(ours, plain)| ours.time > 2 * plain.time).count();
    assert!(slow <= 1, "{slow}");
}
