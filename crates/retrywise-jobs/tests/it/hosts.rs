//! One host's trouble is its own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc;
use std::time::Instant;

use retrywise::Provider;
use retrywise_jobs::{Event, Stopped};
use retrywise_testkit::{Reply, Server};

use crate::support::{Rig, is_for, ms, page, urls};

/// The troubled host comes first in the input, and never recovers while the test lasts.
async fn others_finish_despite(trouble: Reply, settings: &[(&str, &str)]) -> Rig {
    let input = urls("bad", 200) + &urls("one", 30) + &urls("two", 30);
    let answer = move |seen: &_| if is_for(seen, "bad") { trouble.clone() } else { page(seen) };
    let rig = Rig::new(&input, answer).set(settings);
    let total = rig.run_until_done(60).await.status.total;
    assert_eq!((total.done, total.exhausted), (60, 0));
    rig
}

#[tokio::test]
async fn a_dead_host_does_not_stall_the_others() {
    let rig = others_finish_despite(Reply::status(503), &[("breaker.min_park", "60s")]).await;
    assert!(rig.sent_to("bad").len() <= 20 + 16);
}

#[tokio::test]
async fn a_paused_host_does_not_stall_the_others() {
    let pause = Reply::status(503).header("retry-after", 80);
    let rig = others_finish_despite(pause, &[("max_wait", "80s")]).await;
    assert!(rig.sent_to("bad").len() <= 16);
}

#[tokio::test]
async fn a_host_that_hangs_does_not_stall_the_others() {
    others_finish_despite(Reply::hang(), &[]).await;
}

#[tokio::test]
async fn a_dead_host_gets_few_tries_and_a_last_probe_when_patience_ends() {
    let rig = Rig::new(&urls("dead", 300), |_| Reply::status(503))
        .set(&[("breaker.min_park", "60s"), ("breaker.sample", "none")])
        .patience(ms(1500));
    let (tell, told) = mpsc::channel();
    let listen = move |event: Event<'_>| {
        let said = match event {
            Event::Parked(host) => format!("parked {}", host?),
            Event::GaveUp(host) => format!("gave up {}", host?),
            Event::Progress(progress) => {
                let wait = progress
                    .outlook
                    .waiting_for
                    .first()
                    .filter(|wait| wait.seconds_left.is_none())?;
                format!("{} {}", wait.cause.name(), wait.host.as_ref()?)
            }
            _ => return None,
        };
        tell.send(said).unwrap();
        None
    };
    let finished = rig.watch(rig.plan(), listen).await;

    assert!(finished.stopped.is_none());
    let mut told: Vec<_> = told.try_iter().collect();
    told.dedup();
    assert_eq!(told[..3], ["parked dead.test", "host_parked dead.test", "gave up dead.test"]);
    let total = finished.status.total;
    assert_eq!((total.exhausted, total.credits, total.tries), (300, 0, rig.sent() as u64));
    assert!(rig.sent() <= 20 + 16 + 1, "{}", rig.sent());
    assert!(rig.server.gaps().last() >= Some(&ms(750)));
}

#[tokio::test]
async fn one_url_in_ten_is_tried_before_a_host_is_given_up() {
    let rig = Rig::new(&urls("dead", 300), |_| Reply::status(422));
    let rig = rig.set(&[("breaker.min_park", "60s"), ("concurrency", "1")]).patience(ms(100));
    let total = rig.run().await.status.total;
    // Twenty park it, and the last probe is one of the samples of the rest.
    assert_eq!((rig.sent(), total.rejected, total.exhausted), (20 + 279 / 10, 47, 253));
}

#[tokio::test]
async fn a_sample_that_brings_a_page_saves_the_rest() {
    let answered = AtomicUsize::new(0);
    let rig = Rig::new(&urls("shop", 300), move |seen| match answered.fetch_add(1, Relaxed) {
        0..30 => Reply::status(422),
        _ => page(seen),
    });
    let rig = rig.set(&[("breaker.min_park", "60s")]).patience(ms(100));
    assert_eq!(rig.run().await.status.total.done, 270);
}

#[tokio::test]
async fn a_host_that_has_given_one_page_among_failures_gets_more_samples() {
    let answered = AtomicUsize::new(0);
    let rig = Rig::new(&urls("shop", 150), move |seen| match answered.fetch_add(1, Relaxed) {
        0 | 100.. => page(seen),
        _ => Reply::status(503),
    });
    let rig = rig.set(&[("breaker.min_park", "60s")]).patience(ms(100));
    assert_eq!(rig.run().await.status.total.done, 150);
}

#[tokio::test]
async fn a_bad_stretch_of_urls_does_not_cost_the_host() {
    let bad: String = (0..40).map(|n| format!("https://shop.test/bad/{n}\n")).collect();
    let rig = Rig::new(&(bad + &urls("shop", 200)), |seen| {
        if seen.target().contains("/bad/") { Reply::status(503) } else { page(seen) }
    });
    let total = rig.passes(1).run().await.status.total;
    assert_eq!((total.done, total.exhausted), (200, 40));
}

/// The park begins as a pass ends, so the next pass brings several requests to it at once.
#[tokio::test]
async fn those_who_wait_for_a_probe_go_on_when_it_is_answered() {
    let rig = Rig::new(&urls("shop", 4), |seen| {
        if seen.nth == 0 { Reply::status(503).delay(ms(200)) } else { page(seen).delay(ms(200)) }
    });
    let rig = rig.set(&[("retries", "0"), ("breaker.window", "4")]).passes(2);
    assert_eq!(rig.run().await.status.total.done, 4);
    assert_eq!(rig.sent(), 8);
}

#[tokio::test]
async fn a_refused_domain_rejects_only_its_own_urls() {
    let rig = Rig::new(&(urls("banned", 100) + &urls("fine", 20)), |seen| {
        if is_for(seen, "banned") { Reply::problem(400, "REQS001") } else { page(seen) }
    });
    let finished = rig.run().await;
    assert!(finished.stopped.is_none());
    assert_eq!((finished.status.total.done, finished.status.total.rejected), (20, 100));
    assert!(rig.sent_to("banned").len() <= 16);
    for row in &rig.results()[..100] {
        assert_eq!(row["code"], "REQS001");
        assert_eq!(row["status"].is_null(), row["tries"] == 0, "{row}");
    }
}

fn direct(input: &str) -> Rig {
    let mut rig = Rig::new(input, page);
    rig.provider = Provider::DIRECT;
    rig
}

fn pages_of(site: &Server, count: usize) -> String {
    (0..count).map(|number| format!("{}?page={number}\n", site.url())).collect()
}

/// Their quick failures make a streak that looks like the network's.
#[tokio::test]
async fn many_dead_sites_cost_a_slow_one_no_pages() {
    let slow = Server::start(|_| Reply::ok("page").delay(ms(400)));
    let dead: Vec<_> = (0..6).map(|_| Server::start(|_| Reply::status(503))).collect();
    let input = pages_of(&slow, 20) + &dead.iter().map(|it| pages_of(it, 10)).collect::<String>();
    let rig = direct(&input).set(&[("breaker.min_park", "2m")]);
    assert_eq!(rig.run_until_done(20).await.status.total.done, 20);
}

#[tokio::test]
async fn a_site_s_spent_quota_leaves_only_its_own_urls_pending() {
    let spent = Server::start(|_| Reply::problem(429, "insufficient_quota"));
    let healthy = Server::start(|_| Reply::ok("page"));
    let finished = direct(&(pages_of(&spent, 100) + &pages_of(&healthy, 100))).run().await;
    assert!(matches!(finished.stopped, Some(Stopped::Host(..))), "{:?}", finished.stopped);
    assert_eq!((finished.status.total.done, finished.status.total.pending), (100, 100));
    assert!(spent.seen().len() <= 16);
}

#[tokio::test]
async fn a_paced_host_does_not_stall_the_others() {
    let input = urls("slow", 200) + &urls("one", 30) + &urls("two", 30);
    let rig = Rig::new(&input, page).set_for_host("slow.test", "rate", "1/h");
    rig.run_until_done(61).await;
    assert_eq!((rig.sent_to("slow").len(), rig.sent()), (1, 61));
}

#[tokio::test]
async fn a_run_keeps_to_its_rates() {
    for (key, rate, count) in
        [("rate", "4/s", 5), ("rate", "50/s", 51), ("account_rate", "50/s", 51)]
    {
        let (rig, began) = (Rig::new(&urls("a", count), page).set(&[(key, rate)]), Instant::now());
        assert_eq!((rig.run().await.status.total.done, rig.sent()), (count as u64, count));
        assert!(began.elapsed() >= ms(1000), "{key} = {rate}");
    }
}

#[tokio::test]
async fn of_a_very_wide_list_the_largest_host_starts_first() {
    let narrow = (0..10_050).map(|number| urls(&format!("host{number}"), 1));
    let rig = Rig::new(&(narrow.collect::<String>() + &urls("large", 50)), page);
    let rig = rig.set(&[("max_credits", "20")]);
    assert_eq!(rig.run().await.status.total.pending, 10_100 - 20);
    assert!(!rig.sent_to("large").is_empty());
}
