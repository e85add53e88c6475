//! Whatever a job has paid for is on its disk.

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
