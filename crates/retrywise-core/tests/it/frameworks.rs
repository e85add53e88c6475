//! What a crawling framework asks of the scheduler: its own order, limits and retry counts.

use std::collections::BTreeMap;
use std::time::Duration;

use retrywise_core::*;

use crate::rig::*;

/// A crawl, and the host of each request that it has been given.
struct Framework {
    rig: Rig,
    crawl: Crawl,
    hosts: Vec<String>,
}

impl Framework {
    fn new(rig: Rig) -> Self {
        Self { crawl: Crawl::new(&rig.rules, None, rig.now), rig, hosts: Vec::new() }
    }

    fn add(&mut self, host: &str, (priority, order): (i64, i64), host_slots: Option<u32>) -> u64 {
        let id = self.hosts.len() as u64;
        self.hosts.push(host.to_owned());
        self.crawl.add(id, Some(&self.rig.call(host)), Rank { priority, order }, host_slots);
        id
    }

    fn next(&mut self, slots: u32) -> Option<u64> {
        match self.crawl.next(slots, Input::Closed, self.rig.now) {
            CrawlTask::Run(id) => Some(id),
            _ => None,
        }
    }

    fn prepared(&mut self, id: u64) -> Fetch {
        let mut fetch = self.rig.call(&self.hosts[id as usize]);
        self.crawl.prepare(id, &mut fetch);
        fetch
    }

    /// Adds a request, and runs it to its end.
    fn finish(&mut self, host: &str, reply: Reply) -> (Fate, Option<News>) {
        let id = self.add(host, (0, 0), None);
        assert_eq!(self.next(1), Some(id));
        let mut fetch = self.prepared(id);
        self.rig.finish(&mut fetch, &[reply]);
        self.crawl.take_back(id, &mut fetch, None, self.rig.now)
    }

    /// Follows the tasks until the first wait, with an endless queue for one host. No fetch comes
    /// back. Returns how many requests were read, and how many run.
    fn fill(&mut self, input: Input, host_slots: Option<u32>) -> (usize, usize) {
        let (fetch, mut counts) = (self.rig.call("a"), (0, 0));
        loop {
            match self.crawl.next(4, input, self.rig.now) {
                CrawlTask::Read => {
                    self.crawl.add(counts.0 as u64, Some(&fetch), Rank::default(), host_slots);
                    counts.0 += 1;
                }
                CrawlTask::Run(_) => counts.1 += 1,
                CrawlTask::Wait(_) => return counts,
            }
        }
    }

    /// How long it takes to get every request's page, if a try takes a second.
    fn time_for_all(mut self, slots: u32) -> Duration {
        // By when each is due: a fetch, and whether it is in flight or at the gate.
        let mut running = BTreeMap::<(Time, u64), (Fetch, bool)>::new();
        let mut pages = 0;
        while pages < self.hosts.len() {
            let now = self.rig.now;
            if let Some(due) = running.first_entry().filter(|due| due.key().0 <= now) {
                let ((_, id), (mut fetch, is_in_flight)) = due.remove_entry();
                if is_in_flight {
                    assert_eq!(self.rig.settle(&mut fetch, &status(200)), Err(Reason::Success));
                    self.crawl.take_back(id, &mut fetch, None, now);
                    pages += 1;
                    continue;
                }
                match self.rig.next(&mut fetch, Turn::Alone) {
                    Action::Wait(hold) if Scheduler::leaves(&hold) => {
                        self.crawl.take_back(id, &mut fetch, Some(hold), now);
                    }
                    Action::Wait(_) => _ = running.insert((now + ms(10), id), (fetch, false)),
                    _ => _ = running.insert((now + secs(1), id), (fetch, true)),
                }
            } else if let Some(id) = self.next(slots) {
                running.insert((now, id), (self.prepared(id), false));
            } else {
                self.rig.pass(ms(10));
            }
        }
        self.rig.elapsed()
    }
}

#[test]
fn one_paced_host_among_forty_ends_near_the_least_time() {
    // The paced host needs 120 s, and the ten slots 129 s for all. Begun last, it would end at 237.
    let mut framework = Framework::new(Rig::direct("concurrency=10\nhosts.paced.rate='1/s'"));
    for order in 0..39 * 30 {
        framework.add(&format!("h{}", order / 30), (0, -order), None);
    }
    (0..120).for_each(|order| _ = framework.add("paced", (0, -order), None));
    let took = framework.time_for_all(10);
    assert!((secs(129)..secs(136)).contains(&took), "{took:?}");
}

#[test]
fn a_hosts_requests_go_by_priority_and_then_by_order() {
    let mut framework = Framework::new(Rig::direct(""));
    for rank in [(0, 1), (0, 2), (-1, 9), (1, -5), (0, -3)] {
        framework.add("a", rank, None);
    }
    let ids: Vec<_> = std::iter::from_fn(|| framework.next(10)).collect();
    assert_eq!(ids, [3, 1, 0, 4, 2]);
}

#[test]
fn a_higher_priority_goes_before_any_number_of_other_hosts() {
    let mut framework = Framework::new(Rig::direct(""));
    for id in 0..3_000 {
        framework.add(&format!("h{}", id % 1_000), (0, 0), None);
    }
    for host in 0..8 {
        assert!(framework.next(16).unwrap() < 3_000);
        let urgent = framework.add(&format!("new{host}"), (1, 0), None);
        assert_eq!(framework.next(16), Some(urgent));
    }
}

#[test]
fn a_queue_is_read_for_free_slots_or_ahead_and_never_without_bound() {
    let fill = |input, host_slots| Framework::new(Rig::direct("")).fill(input, host_slots);
    assert_eq!(fill(Input::Lazy, None), (5, 5));
    assert_eq!(fill(Input::Listed, None), (Batch::READ_AHEAD, 5));
    assert_eq!(fill(Input::Lazy, Some(1)), (Crawl::MOST_HELD, 1));
}

#[test]
fn a_backlog_takes_turns_with_the_queue() {
    let mut framework = Framework::new(Rig::direct(""));
    (0..9).for_each(|order| _ = framework.add("a", (0, -order), None));
    let tasks = [(); 4].map(|()| framework.crawl.next(9, Input::Lazy, framework.rig.now));
    assert_eq!(tasks, [CrawlTask::Run(0), CrawlTask::Run(1), CrawlTask::Read, CrawlTask::Run(2)]);
}

#[test]
fn a_frameworks_own_limit_counts_what_it_starts_unasked_until_that_is_forgotten() {
    let mut framework = Framework::new(Rig::direct(""));
    framework.crawl.start(9, &framework.rig.call("a"), framework.rig.now);
    (0..3).for_each(|order| _ = framework.add("a", (0, -order), Some(2)));
    assert_eq!([(); 2].map(|()| framework.next(16)), [Some(0), None]);
    framework.crawl.forget(9, framework.rig.now);
    assert_eq!([(); 2].map(|()| framework.next(16)), [Some(1), None]);
}

#[test]
fn a_resumed_wait_holds_only_its_host() {
    let mut framework = Framework::new(Rig::direct(""));
    framework.crawl.hold_host(&framework.rig.call("a"), framework.rig.now + secs(5));
    let [held, other] = ["a", "b"].map(|host| framework.add(host, (0, 0), None));
    assert_eq!(framework.next(4), Some(other));
    let wait = framework.crawl.next(4, Input::Closed, framework.rig.now);
    assert_eq!(wait, CrawlTask::Wait(Some(secs(5))));
    framework.rig.pass(secs(5));
    assert_eq!(framework.next(4), Some(held));
}

#[test]
fn a_request_gets_no_second_fetch() {
    let mut framework = Framework::new(Rig::zenrows(""));
    for reply in [status(503), problem(429, "AUTH006")] {
        assert_eq!(framework.finish("a", reply).0, Fate::Ended(Ending::Exhausted));
    }
}

#[test]
fn a_closed_hosts_requests_are_run_only_to_fail() {
    let mut framework = Framework::new(Rig::direct(""));
    assert_eq!(framework.finish("a", status(407)).1, Some(News::HostAccount));
    let id = framework.add("a", (0, 0), None);
    assert_eq!([(); 2].map(|()| framework.next(4)), [Some(id), None]);
    assert_eq!(framework.prepared(id).reason(), Some(Reason::Account));
    for (id, host) in [(8, "a"), (9, "b")] {
        framework.crawl.start(id, &framework.rig.call(host), framework.rig.now);
        assert_eq!(framework.crawl.is_refused(id), host == "a");
    }
}

#[test]
fn after_a_halt_nothing_is_read_or_run() {
    let mut framework = Framework::new(Rig::zenrows(""));
    framework.finish("a", problem(401, "AUTH003"));
    framework.add("b", (0, 0), None);
    assert_eq!(framework.crawl.halt(), Some(Halt::Account));
    assert_eq!(framework.fill(Input::Listed, None), (0, 0));
}

#[test]
fn there_is_no_room_while_the_provider_is_paused() {
    let mut framework = Framework::new(Rig::zenrows(""));
    let mut refused = framework.rig.send("a");
    framework.rig.settle(&mut refused, &problem(429, "AUTH006").retry_after(30)).unwrap();
    let id = framework.add("b", (0, 0), None);
    assert_eq!((framework.next(5), framework.crawl.has_room()), (Some(id), true));
    let mut fetch = framework.prepared(id);
    let Action::Wait(hold) = framework.rig.next(&mut fetch, Turn::Alone) else {
        panic!("it was not held")
    };
    framework.crawl.take_back(id, &mut fetch, Some(hold), framework.rig.now);
    assert!(!framework.crawl.has_room());
}
