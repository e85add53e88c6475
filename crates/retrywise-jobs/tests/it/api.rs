//! A job inside a program.

use retrywise_jobs::{Error, Interrupt, Plan, State, Stopped};
use retrywise_testkit::Reply;

use crate::support::{Rig, is_for, ms, page, urls};

#[tokio::test]
async fn rows_come_as_they_end_and_what_is_added_meanwhile_is_fetched() {
    let rig = Rig::new("", page);
    let mut job = rig.open(Plan::default()).unwrap();
    // Spawned, which a job that is not `Send` could not be.
    let crawl = tokio::spawn(async move {
        let mut pages = Vec::new();
        job.add(["https://shop.test/1"]).await.unwrap();
        while let Some(row) = job.next().await {
            let page = String::from_utf8(row.read().unwrap()).unwrap();
            let links = [format!("{page}1"), "https://shop.test/1".to_owned()];
            pages.push(page);
            if pages.len() < 3 {
                assert_eq!(job.add(links).await.unwrap(), 1);
            }
        }
        assert_eq!(job.status().unwrap().total.done, 3);
        (pages, job.close().await.unwrap())
    });
    let (pages, finished) = crawl.await.unwrap();
    assert_eq!(pages, ["1", "11", "111"].map(|path| format!("https://shop.test/{path}")));
    assert!(finished.stopped.is_none());
    assert_eq!((rig.sent(), rig.results().len()), (3, 3));
}

#[tokio::test]
async fn a_slow_host_does_not_keep_back_the_rows_of_others() {
    let rig = Rig::new(&(urls("slow", 1) + &urls("shop", 1)), |seen| {
        if is_for(seen, "slow") { Reply::hang() } else { page(seen) }
    });
    let mut job = rig.open(rig.plan()).unwrap();
    assert_eq!(job.next().await.unwrap().url, "https://shop.test/0");
    assert!(tokio::time::timeout(ms(50), job.next()).await.is_err());
    job.handle().add(["https://shop.test/1", "ftp://shop.test/"]).await.unwrap();
    let states = [job.next().await, job.next().await].map(|row| row.unwrap().state);
    assert_eq!(states, [State::Invalid, State::Done]);

    job.handle().interrupt(Interrupt::Leave);
    assert!(job.next().await.is_none());
    assert_eq!(job.close().await.unwrap().status.total.uncertain, 1);
}

#[tokio::test]
async fn what_is_added_is_durable_and_is_not_sent_until_rows_are_asked_for() {
    let rig = Rig::new("", page);
    let job = rig.open(Plan::default()).unwrap();
    job.handle().add(urls("shop", 3).lines()).await.unwrap();
    assert!(matches!(rig.open(Plan::default()), Err(Error::Busy(_))));
    let handle = job.handle();
    assert_eq!((job.close().await.unwrap().status.total.pending, rig.sent()), (3, 0));
    assert!(matches!(handle.add(["https://shop.test/late"]).await, Err(Error::Closed)));

    assert_eq!((rig.run_plan(Plan::default()).await.status.total.done, rig.sent()), (3, 3));
}

#[tokio::test]
async fn closing_early_keeps_the_pages_in_flight() {
    let rig = Rig::new(&urls("shop", 200), |seen| page(seen).delay(ms(100)));
    let rig = rig.set(&[("concurrency", "3")]);
    let mut job = rig.open(rig.plan()).unwrap();
    job.next().await.unwrap();
    let finished = job.close().await.unwrap();
    assert!(matches!(finished.stopped, Some(Stopped::Interrupted)));
    let total = finished.status.total;
    assert_eq!((total.done, total.pending), (rig.sent() as u64, 200 - total.done));
}

#[tokio::test]
async fn status_tells_the_time_left_and_the_host_that_is_waited_for() {
    let rig = Rig::new(&(urls("shop", 5) + &urls("slow", 11)), page);
    let rig = rig.set_for_host("slow.test", "rate", "1/m");
    let mut job = rig.open(rig.plan()).unwrap();
    for _ in 0..6 {
        job.next().await.unwrap();
    }
    let outlook = loop {
        let outlook = job.status().unwrap().outlook;
        if outlook.waiting_for.first().is_some_and(|wait| wait.requests == 10) {
            break outlook;
        }
        tokio::time::sleep(ms(20)).await;
    };
    let wait = &outlook.waiting_for[0];
    assert_eq!((wait.host.as_deref(), wait.cause.name()), (Some("slow.test"), "host_paced"));
    assert!((540..=630).contains(&outlook.seconds_left.unwrap()), "{outlook:?}");
    assert_eq!(job.close().await.unwrap().status.outlook.waiting_for, []);
}

#[tokio::test]
async fn a_snapshot_that_is_held_keeps_its_moment_and_does_not_fail_the_run() {
    let rig = Rig::new(&urls("shop", 3), page);
    let job = rig.open(rig.plan()).unwrap();
    let snapshot = job.snapshot().unwrap();
    assert_eq!(snapshot.status().unwrap().total.pending, 3);
    let finished = job.finish().await.unwrap();
    assert!(finished.stopped.is_none(), "{:?}", finished.stopped);
    assert_eq!((rig.results().len(), snapshot.status().unwrap().total.pending), (3, 3));
}

#[tokio::test]
async fn a_row_is_given_again_until_the_next_has_been_asked_for() {
    let rig = Rig::new(&urls("shop", 5), page);
    rig.run().await;
    let mut given = Vec::new();
    for count in [3, 1, 9, 9] {
        let mut job = rig.open(Plan::default()).unwrap();
        for _ in 0..count {
            given.extend(job.next().await.and_then(|row| row.url.chars().last()));
        }
        job.close().await.unwrap();
    }
    assert_eq!((String::from_iter(given), rig.sent()), ("0122234".to_owned(), 5));

    let rig = rig.set(&[("max_age", "1d")]);
    rig.days_pass(2);
    let (mut job, mut changed) = (rig.open(Plan::default()).unwrap(), Vec::new());
    while let Some(row) = job.next().await {
        changed.push(row.changed);
    }
    assert_eq!(changed, [Some(false); 5]);
}
