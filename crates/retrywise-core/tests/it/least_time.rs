//! A run ends close to the least time that its slots and its hosts' limits allow, and knows when.

use std::collections::VecDeque;
use std::time::Duration;

use rand::RngExt;
use rand::seq::SliceRandom;
use retrywise_core::*;

use crate::rig::*;
use crate::schedule::{drive_input, urls};
use crate::shop::{CHALLENGE, SHELL, html_page};

/// Without it ZenRows reports a site's 429 as a block.
const SHOWS_429: &str = "params.original_status = 'true'";

#[derive(Clone, Copy, Debug)]
enum Limit {
    None,
    /// So many a second, in the policy.
    Rate(u32),
    Slots(u32),
    /// So many in any second, which only its refusals tell.
    Hidden(u32, Refusal),
}

#[derive(Clone, Copy, Debug)]
enum Refusal {
    Bare,
    WithRetryAfter,
    /// The API reports it as a free block.
    AsABlock,
}

impl Refusal {
    const ALL: [Self; 3] = [Self::Bare, Self::WithRetryAfter, Self::AsABlock];

    fn reply(self) -> Reply {
        match self {
            Self::Bare => status(429).credits(0),
            Self::WithRetryAfter => status(429).credits(0).retry_after(1),
            Self::AsABlock => problem(422, "RESP001"),
        }
    }
}

/// Says of a try at each time whether a site serves it that allows so many in any second.
fn sliding_window() -> impl FnMut(u32, Duration) -> bool {
    let mut served = VecDeque::new();
    move |limit, now| {
        served.retain(|&at| now - at < secs(1));
        let has_room = served.len() < limit as usize;
        served.extend(has_room.then_some(now));
        has_room
    }
}

#[derive(Clone, Copy, Debug)]
struct Site {
    pages: usize,
    latency: f64,
    limit: Limit,
}

#[derive(Debug)]
struct World {
    slots: u32,
    sites: Vec<Site>,
    /// Each try takes its site's latency, give or take this share of it.
    jitter: f64,
}

impl World {
    /// Hosts of many sizes and latencies, and last a few with limits, which take about as long as
    /// all the others together: the hardest case.
    fn random(seed: u64, hidden: Option<Refusal>) -> Self {
        let mut rng = rng(seed);
        let (slots, hosts) = (rng.random_range(8..=40), rng.random_range(1..=60));
        let usual = rng.random_range(0.2..2.0);
        let most_pages = 120 * slots as usize / hosts;
        let mut sites: Vec<_> = (0..hosts)
            .map(|_| Site {
                pages: rng.random_range(most_pages / 8..=most_pages),
                latency: usual * rng.random_range(0.5..2.0),
                limit: Limit::None,
            })
            .collect();
        let jitter = [0.0, 0.2, 0.6][rng.random_range(0..3)];
        let others = Self { slots, sites: sites.clone(), jitter }.least_time();
        for _ in 0..if hidden.is_some() { 1 } else { rng.random_range(1..=3) } {
            let (latency, held) =
                (usual * rng.random_range(0.5..2.0), rng.random_range(1..=slots / 4));
            let rate = (f64::from(held) / latency).ceil() as u32;
            let (limit, each_second) = match (hidden, rng.random()) {
                (Some(refusal), _) => (Limit::Hidden(rate, refusal), rate.into()),
                (None, true) => (Limit::Rate(rate), rate.into()),
                (None, false) => (Limit::Slots(held), f64::from(held) / latency),
            };
            let pages = (others * rng.random_range(0.5..2.0) * each_second) as usize;
            sites.push(Site { pages, latency, limit });
        }
        if rng.random_ratio(1, 4) {
            sites.shuffle(&mut rng);
        }
        Self { slots, sites, jitter }
    }

    fn least_time(&self) -> f64 {
        let work = self.sites.iter().map(|site| site.pages as f64 * site.latency).sum::<f64>();
        let own = self.sites.iter().map(|&Site { pages, latency, limit }| match limit {
            Limit::None => latency,
            Limit::Rate(rate) | Limit::Hidden(rate, _) => pages as f64 / f64::from(rate) + latency,
            Limit::Slots(slots) => pages.div_ceil(slots as usize) as f64 * latency,
        });
        own.fold(work / f64::from(self.slots), f64::max)
    }

    /// How many times the least time a run takes.
    fn slowness(&self) -> f64 {
        let mut policy = format!("concurrency = {0}; start_slots = {0}", self.slots);
        for (number, site) in self.sites.iter().enumerate() {
            match site.limit {
                Limit::Rate(rate) => policy += &format!("; hosts.h{number}.rate = '{rate}/s'"),
                Limit::Slots(slots) => {
                    policy += &format!("; hosts.h{number}.host_concurrency = {slots}")
                }
                Limit::None | Limit::Hidden(_, Refusal::AsABlock) => {}
                Limit::Hidden(..) => policy += &format!("; {SHOWS_429}"),
            }
        }
        let sites = self.sites.iter().enumerate();
        let list: Vec<_> = sites
            .flat_map(|(number, site)| urls(&format!("h{number}"), site.pages).collect::<Vec<_>>())
            .collect();
        let (pages, mut rng, mut serves) = (list.len(), rng(1), sliding_window());
        let seen = drive_input(&policy, list, true, |request, now| {
            let site = self.sites[request.host()[1..].parse::<usize>().unwrap()];
            let took = site.latency * (1.0 + self.jitter * rng.random_range(-1.0..1.0));
            let reply = match site.limit {
                Limit::Hidden(rate, refusal) if !serves(rate, now) => refusal.reply(),
                _ => status(200),
            };
            reply.after(Duration::from_secs_f64(took))
        });
        // Fewer than 20 free blocks are not worth a test, and stand.
        let blocked = seen.count(Reason::Permanent);
        assert!(blocked < 20 && seen.count(Reason::Success) + blocked == pages, "{self:?}");
        seen.last_from("").as_secs_f64() / self.least_time()
    }
}

#[track_caller]
fn assert_all_within(most: f64, worlds: impl Iterator<Item = World>) {
    let slowness: Vec<_> = worlds.map(|world| world.slowness()).collect();
    assert!(slowness.iter().all(|&slowness| slowness <= most), "{slowness:.2?}");
}

#[test]
fn known_limits_cost_at_most_a_tenth_more_than_the_least_time() {
    assert_all_within(1.1, (0..24).map(|seed| World::random(seed, None)));
}

#[test]
fn a_limit_that_must_be_found_costs_at_most_three_tenths_more() {
    let worlds = (0..24).zip(Refusal::ALL.into_iter().cycle());
    assert_all_within(1.3, worlds.map(|(seed, refusal)| World::random(seed, Some(refusal))));
}

/// The time that a run takes on the sandbox's `bad-day`. A fifth of its URLs are on a host that
/// allows 5 tries a second, four hosts need dearer tiers, and the API is down for 12 s.
fn bad_day(pages: usize, seed: u64) -> Duration {
    let url = |number: usize| match number % 5 {
        1 => format!("https://limited/{number}"),
        _ => format!("https://h{}/{number}", (number - number / 5) % 10),
    };
    let (mut rng, mut serves) = (rng(seed), sliding_window());
    let policy = format!("escalate = true; expect_text = 'hats'; concurrency = 20; {SHOWS_429}");
    let seen = drive_input(&policy, (0..pages).map(url), true, |request, now| {
        let has = |param| request.param(param).is_some();
        let reply = match request.host() {
            _ if (secs(2)..secs(14)).contains(&now) => problem(503, "RESP009"),
            "limited" if !serves(5, now) => Refusal::WithRetryAfter.reply(),
            "h2" | "h7" if !has("js_render") => html_page(SHELL),
            "h4" if !has("premium_proxy") => problem(422, "RESP001"),
            "h9" if !(has("js_render") && has("premium_proxy")) => html_page(CHALLENGE),
            _ => html_page("<h1>hats</h1>"),
        };
        reply.plan(20, 19).after(ms(rng.random_range(500..520)))
    });
    assert_eq!(seen.count(Reason::Success), pages);
    seen.last_from("")
}

/// At exactly the limit's rate, and with no time to notice the outage's end, they take 52 and 20 s.
#[test]
fn an_outage_and_a_limit_together_cost_little_more_than_they_must() {
    for (pages, most) in [(1000, 57), (200, 23)] {
        let times: Vec<_> = (0..3).map(|seed| bad_day(pages, seed)).collect();
        assert!(times.iter().all(|&time| time <= secs(most)), "{times:?}");
    }
}

#[test]
fn a_limited_host_that_needs_the_whole_run_gets_each_of_its_turns() {
    let world = |(pages, limit)| {
        let mut sites =
            vec![Site { pages: (1600 - pages) / 40, latency: 0.25, limit: Limit::None }; 40];
        sites.push(Site { pages, latency: 0.25, limit });
        World { slots: 20, sites, jitter: 0.0 }
    };
    assert_all_within(
        1.06,
        [(400, Limit::Rate(20)), (320, Limit::Slots(4))].into_iter().map(world),
    );
}

#[test]
fn a_large_slow_host_does_not_hold_up_a_small_quick_one() {
    let list = urls("slow", 1000).chain(urls("quick", 100));
    let seen = drive_input("concurrency = 20; start_slots = 20", list, true, |request, _| {
        status(200).after(if request.host() == "slow" { secs(10) } else { ms(100) })
    });
    assert!(seen.last_from("quick") <= secs(15), "{:?}", seen.last_from("quick"));
}

#[test]
fn a_wide_list_is_worked_through_a_few_hundred_hosts_at_a_time() {
    let list = (0..2000).flat_map(|host| urls(&format!("h{host}"), 4).collect::<Vec<_>>());
    let seen = drive_input("", list, true, |_, _| status(200));
    let mut hosts: Vec<_> = seen.sent[..2000].iter().map(|url| url.split('/').nth(2)).collect();
    hosts.sort_unstable();
    hosts.dedup();
    assert!(hosts.len() <= 2000 / 4 + 256, "{}", hosts.len());
}

#[test]
fn the_outlook_gives_the_time_of_the_host_that_ends_last_and_names_it() {
    let mut rig = Rig::zenrows("concurrency = 10; hosts.paced.rate = '2/s'");
    let mut scheduler = Scheduler::new(&rig.rules, None, None, rig.now);
    (0..241).for_each(|id| scheduler.add(id, "paced", 0, Priority::New));
    (241..341).for_each(|id| scheduler.add(id, "quick", 0, Priority::New));
    assert_eq!(scheduler.outlook(341, rig.now).seconds_left, None);

    let (id, mut fetch) = (scheduler.next(10, rig.now).unwrap(), rig.call("paced"));
    scheduler.prepare(id, &mut fetch, Past::Nothing);
    rig.finish(&mut fetch, &[status(200).after(secs(1))]);
    scheduler.take_back(id, &mut fetch, None, rig.now);
    let Outlook { seconds_left, waiting_for: waits, .. } =
        scheduler.outlook(scheduler.unfinished() as u64, rig.now);
    assert_eq!((id, seconds_left), (0, Some(120)));
    let [Wait { host, cause, requests, interval_ms, .. }] = &waits[..] else { panic!("{waits:?}") };
    assert_eq!((host.as_deref(), *cause, *requests), (Some("paced"), Cause::HostPaced, 240));
    assert_eq!(*interval_ms, Some(500));
}

#[test]
fn the_time_left_counts_an_account_s_rate_a_host_s_tiers_together_and_a_cap() {
    for (policy, cause) in
        [("account_rate = '2/s'", Cause::AccountPaced), ("rate = '2/s'", Cause::HostPaced)]
    {
        let mut rig = Rig::zenrows(&format!("concurrency = 10; {policy}"));
        let mut scheduler = Scheduler::new(&rig.rules, None, None, rig.now);
        (0..241).for_each(|id| scheduler.add(id, "paced", id as u8 % 2, Priority::New));
        let (id, mut fetch) = (scheduler.next(10, rig.now).unwrap(), rig.call("paced"));
        scheduler.prepare(id, &mut fetch, Past::Nothing);
        rig.finish(&mut fetch, &[status(200).after(secs(1))]);
        scheduler.take_back(id, &mut fetch, None, rig.now);

        let Outlook { seconds_left, waiting_for: waits, .. } =
            scheduler.outlook(scheduler.unfinished() as u64, rig.now);
        assert_eq!((seconds_left, waits.len(), waits[0].cause), (Some(120), 1, cause));
        assert_eq!(scheduler.outlook(60, rig.now).seconds_left, Some(30));
    }
}

#[test]
fn a_domains_shared_rate_holds_up_no_other_host() {
    for rate in [2, 20] {
        let shop =
            (0..50).flat_map(|host| urls(&format!("s{host}.shop"), rate).collect::<Vec<_>>());
        let policy = format!("concurrency = 20; start_slots = 20; hosts.shop.rate = '{rate}/s'");
        let seen = drive_input(&policy, shop.chain(urls("other", 2000)), true, |_, _| {
            status(200).after(ms(100))
        });
        let (other, shop) = (seen.last_from("other"), seen.last_from("shop"));
        assert!(other <= secs(12) && (secs(49)..secs(57)).contains(&shop), "{other:?} {shop:?}");
    }
}

#[test]
fn subdomains_that_share_a_rate_are_not_left_for_the_end() {
    let policy = "concurrency = 10; start_slots = 10; hosts.'chain.test'.rate = '4/s'";
    let hosts = |name: &'static str, pages| {
        (0..8).flat_map(move |number| {
            urls(&format!("h{number}.{name}.test"), pages).collect::<Vec<_>>()
        })
    };
    let list = hosts("shop", 80).chain(hosts("chain", 20));
    let seen = drive_input(policy, list, true, |_, _| status(200).after(ms(500)));
    assert_eq!(seen.count(Reason::Success), 800);
    assert!(seen.last_from("") <= secs(44), "{:?}", seen.last_from(""));
}
