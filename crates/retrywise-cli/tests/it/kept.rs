//! Whatever a job has paid for is on its disk.

use std::collections::BTreeSet;
use std::fs;

use retrywise_testkit::{Reply, Server};
use serde_json::Value;

use crate::job::{Job, files_under, page};

const UNDECODABLE: &[u8] = b"\x01\x02";

fn undecodable() -> Reply {
    Reply::ok(UNDECODABLE).header("content-encoding", "unheard-of")
}

fn kept_body(job: &Job) -> Vec<u8> {
    fs::read(job.path("job").join(job.results()[0]["kept_file"].as_str().unwrap())).unwrap()
}

#[test]
fn a_body_that_cannot_be_decoded_is_kept_until_there_is_a_page() {
    let (job, api) = (Job::of(1), Server::script([undecodable(), Reply::status(404)]));
    job.run(&api, &[]).exits(1).says("kept_file");
    let row = &job.results()[0];
    assert_eq!([&row["state"], &row["code"]], ["rejected", "undecodable"]);
    assert_eq!((&row["file"], kept_body(&job)), (&Value::Null, UNDECODABLE.to_vec()));
    assert!(files_under(&job.path("job/pages")).is_empty());

    job.run(&api, &["--resend", "rejected"]).exits(1);
    assert_eq!(kept_body(&job), UNDECODABLE);
    job.run(&Server::start(page), &["--resend", "rejected"]).exits(0).hides("kept_file");
    assert_eq!(job.results()[0]["kept_file"], Value::Null);
}

#[test]
fn a_kept_body_that_cannot_be_written_waits_in_the_store() {
    let (job, api) = (Job::of(1), Server::script([undecodable()]));
    fs::create_dir(job.path("job")).unwrap();
    fs::write(job.path("job/kept"), "").unwrap();
    job.run(&api, &[]).exits(3).says("cannot write");
    assert_eq!(job.results()[0]["kept_file"], Value::Null);

    fs::remove_file(job.path("job/kept")).unwrap();
    job.run(&api, &[]).exits(1);
    assert_eq!((kept_body(&job), api.seen().len()), (UNDECODABLE.to_vec(), 1));
}

#[test]
fn big_bodies_are_saved_whole_and_nothing_else_stays() {
    let big: Vec<u8> = (0..3_000_000_u32).map(|it| (it % 251) as u8).collect();
    let reply = Reply::ok(&big);
    let api = Server::start(move |seen| match seen.target() {
        "https://shop.test/1" => reply.clone(),
        _ => reply.clone().header("content-encoding", "unheard-of"),
    });
    let job = Job::of(2);
    fs::create_dir_all(job.path("job/.reserve")).unwrap();
    for leftover in ["job/.spool-Ab3", "job/.reserve/0", "job/.ballast"] {
        fs::write(job.path(leftover), "left by a kill").unwrap();
    }
    job.run(&api, &["-c", "1"]).exits(1);

    let bodies = ["kept/000/2-shop-test-2.2.bin", "pages/000/1-shop-test-1.bin"];
    let others = [".lock", "failed.jsonl", "job.claims", "job.sqlite", "results.jsonl"];
    let expected = bodies.iter().chain(&others).map(|name| job.path("job").join(name));
    assert_eq!(BTreeSet::from_iter(files_under(&job.path("job"))), expected.collect());
    assert!(bodies.iter().all(|name| fs::read(job.path("job").join(name)).unwrap() == big));

    // As after a kill, when the checksum decides.
    job.store().execute("UPDATE job SET synced = 0", []).unwrap();
    assert_eq!(job.run(&api, &["--json"]).json()["done"], 1);
}

#[test]
fn nothing_is_bought_without_room_for_a_page_as_large_as_an_earlier_run_s() {
    let (job, api) = (Job::of(2), Server::script([undecodable()]));
    job.run(&api, &[]).exits(1);
    job.store().execute("UPDATE pages SET size = 1 << 60", []).unwrap();
    job.list(4);
    job.run(&api, &[]).exits(3).says("the disk is full");
    assert_eq!([api.seen().len(), job.count("pending")], [2, 2]);
}

#[test]
fn a_streak_of_answers_over_the_limit_stops_the_run() {
    let (job, api) = (Job::of(100), Server::script([Reply::ok([b'x'; 2000])]));
    let ran = job.run(&api, &["-c", "1", "--set", "limits.answer=1KiB"]);
    ran.exits(3).says("was over limits.answer").says("raise it before you resend");
    assert_eq!([api.seen().len(), job.count("pending")], [20, 80]);
}

#[test]
fn a_lost_page_is_said_and_fetched_again_only_when_asked() {
    // Format 1 recorded no sizes.
    for forget_sizes in [false, true] {
        let (job, api) = (Job::of(3), Server::start(page));
        job.run(&api, &[]).exits(0).hides("lost");
        job.store().execute("UPDATE pages SET size = NULL WHERE ?", [forget_sizes]).unwrap();
        fs::remove_file(job.path("job/pages/000/1-shop-test-1.html")).unwrap();
        fs::write(job.path("job/pages/000/2-shop-test-2.html"), "<p>").unwrap();

        assert!(job.status(&[]).exits(0).text().contains("lost 2 pages"));
        assert_eq!(job.status(&["--json"]).json()["lost"], 2);
        job.run(&api, &[]).exits(0).says("--resend lost");
        job.run(&api, &["-q"]).exits(0).says("--resend lost");
        assert_eq!(
            job.run(&api, &["--resend", "lost", "--dry-run", "--json"]).json()["pending"],
            2
        );
        assert_eq!(api.seen().len(), 3);

        job.run(&api, &["--resend", "lost"]).exits(0).hides("lost");
        assert_eq!([job.count("done"), api.seen().len()], [3, 5]);
    }
}
