//! A job in a folder of its own, and an API whose pages can be told from their URLs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use retrywise_testkit::{Reply, Seen, Server};
use serde_json::Value;
use tempfile::TempDir;

use crate::harness::{Ran, Run, against, retrywise};

/// A working directory with `urls.txt`, in which the job's folder is `job`.
pub(crate) struct Job(TempDir);

impl Job {
    pub(crate) fn of(urls: usize) -> Self {
        let job = Self(tempfile::tempdir().unwrap());
        job.list(urls);
        job
    }

    pub(crate) fn list(&self, urls: usize) {
        let lines = (1..=urls).map(|number| format!("https://shop.test/{number}\n"));
        fs::write(self.path("urls.txt"), lines.collect::<String>()).unwrap();
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn command(&self, api: &Server, flags: &[&str]) -> Command {
        self.reading("urls.txt", api, flags)
    }

    pub(crate) fn reading(&self, input: &str, api: &Server, flags: &[&str]) -> Command {
        let mut command = against(api, &["run", input, "--out", "job"]);
        command.args(flags).current_dir(&self.0);
        command
    }

    pub(crate) fn run(&self, api: &Server, flags: &[&str]) -> Ran {
        self.command(api, flags).run()
    }

    pub(crate) fn status(&self, flags: &[&str]) -> Ran {
        retrywise(&["status", "job"]).args(flags).current_dir(&self.0).run()
    }

    pub(crate) fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("job/job.sqlite")).unwrap()
    }

    /// Moves all that the job has recorded a day into the past.
    pub(crate) fn a_day_passes(&self) {
        let update = "UPDATE pages SET at = at - 86400000; UPDATE tries SET at = at - 86400000;
                      UPDATE requests SET ended = ended - 86400000;
                      UPDATE changes SET at = at - 86400000, since = since - 86400000";
        self.store().execute_batch(update).unwrap();
    }

    /// The rows of `results.jsonl`, once every done page has been found exact.
    pub(crate) fn results(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.path("job/results.jsonl")).unwrap();
        let rows: Vec<Value> = text.lines().map(|row| row.parse().unwrap()).collect();
        for row in rows.iter().filter(|row| row["state"] == "done") {
            let file = self.path("job").join(row["file"].as_str().unwrap());
            assert_eq!(fs::read_to_string(file).unwrap(), body(row["url"].as_str().unwrap()));
        }
        rows
    }

    pub(crate) fn count(&self, state: &str) -> usize {
        self.results().iter().filter(|row| row["state"] == state).count()
    }
}

fn body(url: &str) -> String {
    format!("<p>{url}</p>")
}

pub(crate) fn page(seen: &Seen) -> Reply {
    Reply::ok(body(seen.target()))
}

/// The URLs that were bought, none of them twice.
#[track_caller]
pub(crate) fn bought_once(api: &Server) -> BTreeSet<String> {
    let seen = api.seen();
    let urls: BTreeSet<_> = seen.iter().map(|seen| seen.target().to_owned()).collect();
    assert_eq!(urls.len(), seen.len(), "a page was bought twice");
    urls
}

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}
