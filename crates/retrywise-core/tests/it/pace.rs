//! `rate` and `account_rate`.

use std::iter::repeat_n;
use std::time::Duration;

use retrywise_core::*;

use crate::rig::*;

fn healthy(_: Duration) -> Reply {
    status(200).after(ms(50))
}

fn evenly(count: u32, gap: Duration) -> Vec<Duration> {
    (0..count).map(|n| gap * n).collect()
}

#[test]
fn a_rate_is_read_and_written_back() {
    for (rate, gap) in [("2/s", 500), ("30/m", 2000), ("0.5/s", 2000), ("100/10m", 6000)] {
        let mut rig = Rig::direct(&format!("rate='{rate}'"));
        rig.send("a");
        assert_eq!(rig.hold("a"), (Cause::HostPaced, Some(ms(gap))));
        assert!(rig.rules.to_toml().contains(&format!("\nrate = \"{rate}\"")), "{rate}");
    }
    for rate in ["2", "0/s", "-1/s", "2/0s", "2/", "/s", "2/fortnight", "1/2d", "1/99999999999999d"]
    {
        let refusal = Policy::default().set("rate", rate).unwrap_err();
        assert!(refusal.to_string().contains("write it like 2/s"), "{refusal}");
    }
}

#[test]
fn a_paced_host_holds_no_slot_and_holds_up_no_other() {
    let list = || repeat_n("slow", 50).chain(repeat_n("b", 100));
    let crawled = Rig::direct("concurrency=2; hosts.slow.rate='1/s'").crawl(list(), 150, healthy);
    let slow = crawled.times_of("slow");
    assert!(slow.windows(2).all(|it| (secs(1)..=ms(1100)).contains(&(it[1] - it[0]))), "{slow:?}");
    assert!(crawled.times_of("b")[99] <= ms(50 * 52), "{crawled:?}");
}

#[test]
fn retries_take_turns_too_and_go_first() {
    let mut replies = [503, 503].into_iter();
    let site = |_| status(replies.next().unwrap_or(200));
    let crawled = Rig::direct("rate='6/m'; time_limit='25s'; queue_timeout='1h'").crawl(
        repeat_n("a", 20),
        20,
        site,
    );
    assert_eq!((crawled.pages, crawled.times_of("a")), (20, evenly(22, secs(10))));
}

#[test]
fn a_long_queue_loses_no_page_and_a_turn_wakes_few() {
    for policy in ["rate='30/m'", "account_rate='30/m'"] {
        let crawled = Rig::zenrows(policy).crawl(repeat_n("a", 1000), 1000, healthy);
        assert_eq!((crawled.pages, crawled.times_of("a")), (1000, evenly(1000, secs(2))));
        assert!(crawled.steps <= 6 * 1000, "{policy}: {}", crawled.steps);
    }
}

#[test]
fn a_gap_may_be_longer_than_every_limit() {
    let mut replies = [503].into_iter();
    let site = |_| status(replies.next().unwrap_or(200));
    let crawled = Rig::zenrows("rate='1/h'").crawl(repeat_n("a", 3), 3, site);
    assert_eq!((crawled.pages, crawled.times_of("a")), (3, evenly(4, secs(3600))));
}

#[test]
fn a_limit_that_the_user_has_set_holds_under_a_rate() {
    let crawl = |policy| Rig::direct(policy).crawl(repeat_n("a", 10), 10, healthy);
    let bounded = crawl("rate='1/s'; queue_timeout='3.5s'");
    assert_eq!((bounded.pages, bounded.time), (4, ms(3500)));
    assert_eq!(crawl("rate='1/s'; queue_timeout='3.5s'; wait_for_rate=true").pages, 10);
}

#[test]
fn hosts_take_turns_under_the_accounts_rate() {
    let list = repeat_n("a", 10).chain(repeat_n("b", 2));
    let crawled = Rig::direct("account_rate='10/s'").crawl(list, 12, healthy);
    assert_eq!(crawled.tries.iter().map(|it| it.1).collect::<Vec<_>>(), evenly(12, ms(100)));
    assert_eq!(crawled.times_of("b"), [ms(200), ms(400)]);
}

#[test]
fn a_late_timer_does_not_lower_the_rate_and_idleness_earns_no_burst() {
    let mut rig = Rig::direct("rate='10/s'");
    rig.send("a");
    for (after, next) in [(103, 97), (5000, 100)] {
        rig.pass(ms(after));
        rig.send("a");
        assert_eq!(rig.hold("a"), (Cause::HostPaced, Some(ms(next))));
    }
}

#[test]
fn a_hosts_rate_holds_over_all_accounts() {
    let policy = "rate='1/s'; accounts.a.provider='zenrows'; accounts.b.provider='scraperapi'";
    let mut replies = [401].into_iter();
    let site = |_| status(replies.next().unwrap_or(200));
    let crawled = Rig::zenrows(policy).crawl(repeat_n("a", 3), 3, site);
    assert_eq!((crawled.pages, crawled.times_of("a")), (3, evenly(4, secs(1))));
}

#[test]
fn a_domains_rate_is_shared_by_its_subdomains() {
    let list = || ["x.shop", "y.shop", "shop", "own.shop"].into_iter().cycle().take(12);
    let policy = "rate='1/s'; hosts.shop.rate='1/s'; hosts.'own.shop'.rate='2/s'";
    let written = Rig::direct(policy).rules.to_toml().replace(';', ",");
    for policy in [policy, &written] {
        let crawled = Rig::direct(policy).crawl(list(), 12, healthy);
        let shared = crawled.tries.iter().filter(|(host, _)| host != "own.shop");
        assert_eq!(shared.map(|&(_, at)| at).collect::<Vec<_>>(), evenly(9, secs(1)));
        assert_eq!(crawled.times_of("own.shop"), evenly(3, ms(500)));
    }
    let apart = Rig::direct("rate='1/s'; hosts.shop.retries=1").crawl(list(), 12, healthy);
    assert_eq!(apart.times_of("y.shop"), evenly(3, secs(1)));
}

#[test]
fn a_domains_rate_holds_over_all_accounts() {
    let policy =
        "hosts.shop.rate='1/s'; accounts.a.provider='zenrows'; accounts.b.provider='scraperapi'";
    let mut replies = [401].into_iter();
    let site = |_| status(replies.next().unwrap_or(200));
    let crawled = Rig::zenrows(policy).crawl(["x.shop", "y.shop", "z.shop"], 3, site);
    assert_eq!(crawled.tries.iter().map(|&(_, at)| at).collect::<Vec<_>>(), evenly(4, secs(1)));
}
