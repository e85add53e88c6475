//! Big pages that go to disk.

use std::fs;
use std::path::Path;

use retrywise_core::{Failure, Provider};
use retrywise_testkit::{Reply, Server};

use super::*;
use crate::transport::spool::{START_BYTES, THRESHOLD};

fn page(length: usize) -> Vec<u8> {
    (0..length).map(|nth| (nth % 251) as u8).collect()
}

async fn fetch(reply: Reply, folder: &Path) -> Result<Answer, Broken> {
    let server = Server::script([reply]);
    let outgoing = Outgoing { spool: Some(folder.into()), ..get(server.url()) };
    transport(Settings { max_answer_bytes: 4 * THRESHOLD, ..settings() })
        .send(outgoing)
        .await
        .result
}

fn files(folder: &Path) -> usize {
    folder.read_dir().unwrap().count()
}

#[tokio::test]
async fn a_big_page_is_whole_on_disk_with_its_start_in_memory() {
    let (folder, page) = (tempfile::tempdir().unwrap(), page(3 * THRESHOLD + 5));
    let mut stored = flate2::write::GzEncoder::new(Vec::new(), Compression::none());
    stored.write_all(&page).unwrap();
    let gzipped = |body| Reply::ok(body).header("content-encoding", "gzip");
    for reply in [Reply::ok(&page), gzipped(gzip(&page)), gzipped(stored.finish().unwrap())] {
        let answer = crate::Answer {
            provider: Provider::DIRECT,
            received: fetch(reply, folder.path()).await.unwrap(),
        };
        assert!(fs::read(answer.spooled().unwrap()).unwrap() == page);
        assert!(answer.bytes() == &page[..START_BYTES]);
        assert_eq!(answer.headers()["content-length"], page.len().to_string());
        assert_eq!((answer.body_len(), files(folder.path())), (page.len(), 1));
        drop(answer);
        assert_eq!(files(folder.path()), 0);
    }
}

#[tokio::test]
async fn a_file_that_has_been_renamed_outlives_its_answer() {
    let (folder, page) = (tempfile::tempdir().unwrap(), page(THRESHOLD + 1));
    let answer = fetch(Reply::ok(&page), folder.path()).await.unwrap();
    fs::rename(&answer.spooled.unwrap().path, folder.path().join("kept")).unwrap();
    assert!(fs::read(folder.path().join("kept")).unwrap() == page);
}

#[tokio::test]
async fn a_small_page_an_error_and_a_page_with_no_usable_folder_stay_in_memory() {
    let folder = tempfile::tempdir().unwrap();
    for (status, length, folder) in [
        (200, THRESHOLD, folder.path()),
        (500, 2 * THRESHOLD, folder.path()),
        (200, 2 * THRESHOLD, &folder.path().join("missing")),
    ] {
        let answer = fetch(Reply::status(status).body(page(length)), folder).await.unwrap();
        assert!(answer.spooled.is_none() && answer.body == page(length));
    }
}

#[tokio::test]
async fn a_page_that_is_cut_or_over_the_limit_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let bomb = Reply::ok(gzip(&page(5 * THRESHOLD))).header("content-encoding", "gzip");
    let cut = Reply::ok(page(4 * THRESHOLD)).cut_body();
    for (reply, failure) in [(cut, Failure::CutBody), (bomb, Failure::TooLarge)] {
        let broken = fetch(reply, folder.path()).await.unwrap_err();
        assert_eq!((broken.failure, files(folder.path())), (failure, 0));
    }
}

#[tokio::test]
async fn a_big_page_that_cannot_be_decoded_is_kept_on_disk_as_it_came() {
    let (folder, body) = (tempfile::tempdir().unwrap(), page(2 * THRESHOLD));
    let reply = Reply::ok(&body).header("content-encoding", "compress");
    let kept = fetch(reply, folder.path()).await.unwrap_err().undecoded.unwrap();
    assert!(fs::read(&kept.spooled.unwrap().path).unwrap() == body);
}
