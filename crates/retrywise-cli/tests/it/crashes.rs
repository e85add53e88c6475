//! Runs that are killed or interrupted.

use std::fs;
use std::time::Duration;

use retrywise_testkit::{Reply, Server};

use crate::harness::{Run, wait_until};
use crate::job::{Job, bought_once, page};

#[test]
fn a_job_killed_again_and_again_buys_no_page_twice() {
    const URLS: usize = 400;
    const KILLS: usize = 8;
    const SLOTS: usize = 4;
    let api = Server::start(|seen| page(seen).delay(Duration::from_millis(5)));
    let (job, slots) = (Job::of(URLS), SLOTS.to_string());
    let mut seed = 7_u64;
    for _ in 0..KILLS {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        // Every other kill comes while the job is being opened.
        let tries = api.seen().len() + (seed & 1) as usize * (seed >> 59) as usize;
        let running = job.command(&api, &["-c", &slots]).start();
        wait_until(|| api.seen().len() >= tries.min(URLS / 2));
        std::thread::sleep(Duration::from_millis((seed >> 32) % 40));
        drop(running);
    }
    let ran = job.run(&api, &[]);

    let (rows, bought) = (job.results(), bought_once(&api));
    assert!(rows.iter().map(|row| row["line"].as_u64().unwrap()).eq(1..=URLS as u64));
    let mut done = rows.iter().filter(|row| row["state"] == "done");
    assert!(done.all(|row| bought.contains(row["url"].as_str().unwrap())));
    let uncertain = job.count("uncertain");
    assert_eq!(job.count("done") + uncertain, URLS);
    assert!(uncertain <= KILLS * SLOTS * 2, "{uncertain} are uncertain");
    ran.exits(i32::from(uncertain > 0));
}

#[test]
fn a_try_cut_off_by_a_kill_is_sent_again_only_when_asked() {
    let (job, hung, api) = (Job::of(1), Server::start(|_| Reply::hang()), Server::start(page));
    let running = job.command(&hung, &[]).start();
    wait_until(|| !hung.seen().is_empty());
    drop(running);
    job.run(&api, &[]).exits(1).says("left 1 request uncertain").says("--resend uncertain");
    assert!(api.seen().is_empty());
    job.run(&api, &["--resend", "uncertain"]).exits(0);
    assert_eq!(job.results()[0]["credits_uncertain"], 1);
}

#[test]
fn a_kill_near_the_cap_leaves_no_more_uncertain_than_the_cap_could_buy() {
    let (job, hung) = (Job::of(100), Server::start(|_| Reply::hang()));
    let flags = ["-c", "50", "--set", "start_slots=50", "--max-credits", "3"];
    let running = job.command(&hung, &flags).start();
    wait_until(|| hung.seen().len() == 3);
    drop(running);
    assert!(job.status(&[]).text().contains("with 3 tries in flight"));
    job.run(&hung, &flags).exits(3);
    assert_eq!(job.count("uncertain"), 3);
}

#[test]
fn a_kill_leaves_only_the_tries_that_left_uncertain_and_at_their_own_price() {
    let (job, hung, api) = (Job::of(3), Server::start(|_| Reply::hang()), Server::start(page));
    let running = job.command(&hung, &["-c", "1", "--escalate"]).start();
    wait_until(|| hung.seen().len() == 1);
    drop(running);
    assert_eq!(job.status(&["--json"]).json()["in_flight"], 1);
    assert_eq!(job.run(&api, &["--dry-run", "--json"]).exits(0).json()["pending"], 2);

    let cut_short = job.path("job/pages/000/1-shop-test-1.html");
    fs::create_dir_all(cut_short.parent().unwrap())
        .and_then(|()| fs::write(&cut_short, "<p"))
        .unwrap();
    let summary = job.run(&api, &["--json", "--escalate"]).exits(1).json();
    assert!(!cut_short.exists() && cut_short.with_extension("html.unverified").exists());
    assert_eq!([&summary["uncertain"], &summary["credits_uncertain"]], [1, 1]);
    assert!(bought_once(&api).iter().eq(["https://shop.test/2", "https://shop.test/3"]));
}

#[test]
fn a_page_from_the_cache_that_was_damaged_before_it_was_synced_is_copied_again() {
    let (job, api, cache) = (Job::of(1), Server::start(page), ["--cache", "cache"]);
    job.run(&api, &cache).exits(0);
    fs::remove_dir_all(job.path("job")).unwrap();
    job.run(&api, &cache).exits(0);
    job.store().execute("UPDATE job SET synced = 0", []).unwrap();
    fs::write(job.path("job").join(job.results()[0]["file"].as_str().unwrap()), "<p>").unwrap();

    job.run(&api, &cache).exits(0);
    assert_eq!([job.count("done"), bought_once(&api).len()], [1, 1]);
}

#[test]
fn a_page_damaged_before_it_was_synced_is_not_done() {
    let (job, api) = (Job::of(2), Server::start(page));
    job.run(&api, &[]).exits(0);
    // As a power cut leaves them: both on record, and only one on the disk.
    job.store().execute("UPDATE job SET synced = 0", []).unwrap();
    let torn = job.path("job").join(job.results()[0]["file"].as_str().unwrap());
    fs::write(&torn, "<p>").unwrap();

    job.run(&api, &[]).exits(1);
    let rows = job.results();
    assert_eq!([&rows[0]["state"], &rows[1]["state"]], ["uncertain", "done"]);
    assert!(rows[0]["file"].is_null() && !torn.exists());
    assert_eq!(bought_once(&api).len(), 2);
}

#[cfg(unix)]
#[test]
fn an_interrupt_keeps_every_paid_page() {
    use rustix::process::Signal;

    for signal in [Signal::INT, Signal::TERM] {
        let slow = Server::start(|seen| page(seen).delay(Duration::from_millis(300)));
        let job = Job::of(100);
        let mut running = job.command(&slow, &["-c", "3"]).start();
        wait_until(|| !slow.seen().is_empty());
        running.signal(signal);
        // As `timeout` does.
        if signal == Signal::TERM {
            std::thread::sleep(Duration::from_millis(50));
            running.signal(signal);
        }
        running.finish().exits(130).says("To resume");
        let paid = bought_once(&slow).len();
        assert_eq!([job.count("done"), job.count("pending")], [paid, 100 - paid]);
    }
}

#[cfg(unix)]
#[test]
fn a_second_interrupt_leaves_at_once() {
    use rustix::process::Signal;

    let (job, hung) = (Job::of(3), Server::start(|_| Reply::hang()));
    let mut running = job.command(&hung, &["-c", "1"]).start();
    wait_until(|| !hung.seen().is_empty());
    // Two of one kind could be merged into one.
    running.signal(Signal::INT);
    running.signal(Signal::TERM);
    running.finish().exits(130).says("interrupt again");
    assert_eq!([job.count("uncertain"), job.count("pending")], [1, 2]);
}

/// A job that was killed with three pages bought and a fourth in flight, and the log that it left.
fn killed_and_copied_without_its_log() -> (Job, Vec<u8>) {
    let api = Server::start(|seen| match seen.target() {
        "https://shop.test/4" => Reply::hang(),
        _ => page(seen),
    });
    let job = Job::of(10);
    let running = job.command(&api, &["-c", "1"]).start();
    wait_until(|| api.seen().len() == 4 && job.status(&["--json"]).json()["done"] == 3);
    drop(running);
    let log = fs::read(job.path("job/job.sqlite-wal")).unwrap();
    fs::remove_file(job.path("job/job.sqlite-wal")).unwrap();
    (job, log)
}

#[test]
fn a_store_without_its_log_is_refused_until_the_log_is_back() {
    // Either of the two is enough to tell.
    for moved in ["job/pages", "job/job.claims"] {
        let ((job, log), api) = (killed_and_copied_without_its_log(), Server::start(page));
        job.status(&[]).exits(2).says("job.sqlite-wal");
        fs::rename(job.path(moved), job.path("moved")).unwrap();
        job.run(&api, &[]).exits(2).says("job.sqlite-wal");
        assert!(api.seen().is_empty());

        fs::rename(job.path("moved"), job.path(moved)).unwrap();
        fs::write(job.path("job/job.sqlite-wal"), log).unwrap();
        job.run(&api, &[]).exits(1);
        assert_eq!(job.count("done"), 3 + bought_once(&api).len());
    }
}

#[test]
fn an_accepted_loss_buys_no_page_that_is_in_the_folder() {
    let ((job, _), api) = (killed_and_copied_without_its_log(), Server::start(page));
    job.run(&api, &["--accept-loss"]).exits(1).hides("--accept-loss");
    job.run(&api, &[]).exits(1);
    assert_eq!([job.count("uncertain"), job.count("done"), bought_once(&api).len()], [3, 7, 7]);
    let row = &job.results()[0];
    assert_eq!(row["kept_file"], "pages/000/1-shop-test-1.html");
    assert_eq!(row["credits_uncertain"], 1);
}

#[test]
fn an_older_copy_of_the_store_is_refused() {
    let (job, api) = (Job::of(1), Server::script([Reply::status(404)]));
    job.run(&api, &[]).exits(1);
    let older = fs::read(job.path("job/job.sqlite")).unwrap();
    job.list(2);
    job.run(&api, &[]).exits(1);
    fs::write(job.path("job/job.sqlite"), older).unwrap();
    job.run(&api, &[]).exits(2).says("has forgotten tries");
    assert_eq!(bought_once(&api).len(), 2);
}
