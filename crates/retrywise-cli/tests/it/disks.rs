//! Folders and stores that fail. Root ignores permissions, so files stand in the way instead.

use std::fs;

use retrywise_testkit::{Reply, Server};

use crate::harness::{Run, wait_until};
use crate::job::{Job, bought_once, page};

#[test]
fn a_folder_that_cannot_be_written_is_found_before_anything_is_sent() {
    let api = Server::start(page);
    let job = Job::of(1);
    fs::create_dir(job.path("job")).unwrap();
    fs::write(job.path("job/pages"), "").unwrap();
    job.run(&api, &[]).exits(3).says("cannot write job");
    assert!(api.seen().is_empty());
}

#[test]
fn a_page_that_cannot_be_written_waits_in_the_store() {
    let job = Job::of(50);
    let obstacle = job.path("job/pages/000");
    let blocking = Server::start({
        let obstacle = obstacle.clone();
        move |seen| fs::write(&obstacle, "").map(|()| page(seen)).unwrap()
    });
    job.run(&blocking, &["-c", "1"]).exits(3).says("cannot write");
    let (paid, api) = (bought_once(&blocking), Server::start(page));
    job.run(&api, &[]).exits(3).says("cannot write");
    assert!(api.seen().is_empty());

    fs::remove_file(obstacle).unwrap();
    job.run(&api, &[]).exits(0);
    assert_eq!(job.count("done"), 50);
    assert!(bought_once(&api).is_disjoint(&paid));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let (job, api) = (Job::of(1), Server::start(page));
    job.run(&api, &[]).exits(0);
    job.list(20);
    std::os::unix::fs::symlink("/dev/full", job.path("job/pages/000/2-shop-test-2.html")).unwrap();
    job.run(&api, &[]).exits(3).says("the disk is full").hides("is listed");
    job.run(&api, &[]).exits(0);
    assert_eq!([job.count("done"), bought_once(&api).len()], [20, 20]);
}

#[test]
fn results_that_cannot_be_written_stop_the_run_and_lose_nothing() {
    let (job, api) = (Job::of(1), Server::start(page));
    job.run(&api, &[]).exits(0);
    job.list(20);
    let obstacle = job.path("job/results.jsonl");
    fs::remove_file(&obstacle).and_then(|()| fs::create_dir(&obstacle)).unwrap();
    job.run(&api, &[]).exits(3).says("cannot write").hides("is listed");
    fs::remove_dir(obstacle).unwrap();
    job.run(&api, &[]).exits(0);
    assert_eq!([job.count("done"), bought_once(&api).len()], [20, 20]);
}

/// Runs the job where no file may pass 200 KiB.
#[cfg(unix)]
fn run_limited(job: &Job, api: &Server) -> crate::harness::Ran {
    use std::process::{Command, Stdio};

    let run = job.command(api, &["-c", "4"]);
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -f 400 && exec "$0" "$@""#]);
    shell.arg(run.get_program()).args(run.get_args()).current_dir(job.path(""));
    shell.env("ZENROWS_API_KEY", crate::harness::KEY).stderr(Stdio::piped()).run()
}

#[cfg(unix)]
#[test]
fn a_store_at_the_file_size_limit_loses_nothing() {
    let (job, api) = (Job::of(200), Server::start(page));
    run_limited(&job, &api).exits(3).says("ulimit -f");
    assert!(!api.seen().is_empty());
    job.run(&api, &[]).exits(0);
    assert_eq!([job.count("done"), bought_once(&api).len()], [200, 200]);
}

#[cfg(unix)]
#[test]
fn a_page_that_fits_nowhere_costs_only_itself() {
    let api = Server::start(|seen| match seen.target() {
        "https://shop.test/1" => Reply::ok(vec![b'x'; 1 << 20]),
        _ => page(seen),
    });
    let job = Job::of(30);
    run_limited(&job, &api).exits(3).says("the same command again");
    job.run(&api, &[]).exits(1);
    assert_eq!([job.count("done"), job.count("uncertain"), bought_once(&api).len()], [29, 1, 30]);
    assert_eq!(job.results()[0]["credits"], 1);
}

#[test]
fn a_second_process_is_refused() {
    let (job, hung, api) = (Job::of(2), Server::start(|_| Reply::hang()), Server::start(page));
    let _first = job.command(&hung, &[]).start();
    wait_until(|| !hung.seen().is_empty());
    job.run(&api, &[]).exits(2).says("another process");
    assert!(api.seen().is_empty());
}

#[test]
fn a_store_that_cannot_be_trusted_is_refused_and_left_alone() {
    let (job, api) = (Job::of(3), Server::start(page));
    job.run(&api, &[]).exits(0);
    job.list(4);
    let path = job.path("job/job.sqlite");
    let sound = fs::read(&path).unwrap();
    let with_byte = |at: usize, byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
    let stores = [
        (b"not a database, but long enough".repeat(9), "damaged"),
        (sound[..sound.len() / 2].to_vec(), "damaged"),
        ([&sound[..8192], &vec![0xFF; sound.len() - 8192]].concat(), "damaged"),
        (Vec::new(), "would be bought again"),
        // The header's application id, and then its user version.
        (with_byte(71, 0), "other program's"),
        (with_byte(63, 200), "newer retrywise"),
    ];
    for (store, message) in stores {
        fs::write(&path, &store).unwrap();
        job.run(&api, &[]).exits(2).says(message);
        job.status(&[]).exits(2);
        assert!(fs::read(&path).unwrap() == store, "{message}: it was changed");
    }
    fs::remove_file(path).unwrap();
    job.run(&api, &[]).exits(2).says("would be bought again");
    assert_eq!([job.count("done"), api.seen().len()], [3, 3]);
}

#[test]
fn a_newer_store_keeps_the_log_that_a_crash_left() {
    let (job, api) = (Job::of(1), Server::start(page));
    job.run(&api, &[]).exits(0);
    let newer = job.store();
    newer
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
        .unwrap();
    newer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA user_version = 999").unwrap();
    drop(newer);
    let files =
        || ["job/job.sqlite", "job/job.sqlite-wal"].map(|it| fs::read(job.path(it)).unwrap());
    let before = files();
    job.run(&api, &[]).exits(2).says("format 999");
    job.status(&[]).exits(2).says("format 999");
    assert!(files() == before);
}

#[test]
fn damage_that_leaves_the_store_s_structure_sound_is_refused_too() {
    let (job, api) = (Job::of(3), Server::start(page));
    job.run(&api, &[]).exits(0);
    job.list(4);
    let path = job.path("job/job.sqlite");
    let sound = fs::read(&path).unwrap();
    let select = "SELECT identity FROM requests";
    let identity: Vec<u8> = job.store().query_row(select, [], |row| row.get(0)).unwrap();
    let changes: [(&[u8], &[u8]); 5] = [
        (&identity, &[7; 16]),
        (b"test/1done", b"test/1dome"),
        (b"test/1done", b"test/\xFFdone"),
        (b"pages/000/1", b"paged/000/1"),
        (b"    may_be_paid ", b"    may_be_pain "),
    ];
    for (from, to) in changes {
        let mut damaged = sound.clone();
        let places = sound.windows(from.len()).enumerate().filter(|(_, bytes)| *bytes == from);
        let places: Vec<_> = places.map(|(at, _)| at).collect();
        // An identity stands in the table and in its index, which must come to disagree.
        for &at in &places[if from == identity { places.len() - 1 } else { 0 }..] {
            damaged[at..at + to.len()].copy_from_slice(to);
        }
        fs::write(&path, damaged).unwrap();
        job.run(&api, &[]).exits(2).says("damaged");
    }
    assert_eq!(api.seen().len(), 3);
}
