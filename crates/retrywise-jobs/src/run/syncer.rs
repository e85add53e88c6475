//! Makes written bodies durable, and then puts the pages among them in their places. It does so in
//! rounds, on a thread of its own, as one can take seconds.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread;
use std::time::{Duration, Instant};

use super::Message;
use crate::files::{self, Body};
use crate::folder::Folder;

/// How often a busy run's pages are made durable, which is when they become `done`.
const SYNC_EVERY: Duration = Duration::from_millis(500);

/// What one round settles.
#[derive(Default)]
pub(super) struct Round {
    /// The requests that have ended.
    pub(super) ended: Vec<i64>,
    pub(super) last_page: i64,
}

pub(super) struct Syncer {
    /// Where the next round's files are written, with the names that they are to have,
    files: Vec<(String, String)>,
    /// and the requests that it is to tell of.
    ended: Vec<i64>,
    running: Option<Round>,
    started: Instant,
}

impl Syncer {
    pub(super) fn new() -> Self {
        Self { files: Vec::new(), ended: Vec::new(), running: None, started: Instant::now() }
    }

    pub(super) fn add_file(&mut self, body: Body) {
        self.files.push((body.written, body.file));
    }

    pub(super) fn add_ended(&mut self, requests: impl IntoIterator<Item = i64>) {
        self.ended.extend(requests);
    }

    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.has_work() && !self.is_running()
    }

    pub(super) fn has_work(&self) -> bool {
        !self.files.is_empty() || !self.ended.is_empty()
    }

    /// `is_awaited` if the run has slots that only the round's end can fill.
    pub(super) fn is_due(&self, is_awaited: bool) -> bool {
        self.has_work()
            && !self.is_running()
            && (is_awaited || self.started.elapsed() >= SYNC_EVERY)
    }

    /// The rows of the pages up to `last_page` must be durable.
    pub(super) fn start(&mut self, last_page: i64, folder: Arc<Folder>, messages: Sender<Message>) {
        let written = std::mem::take(&mut self.files);
        self.running = Some(Round { ended: std::mem::take(&mut self.ended), last_page });
        self.started = Instant::now();
        thread::spawn(move || {
            let synced = files::put_in_place(folder.path(), &written);
            drop(folder);
            messages.send(Message::Synced(synced))
        });
    }

    pub(super) fn end(&mut self) -> Round {
        self.running.take().unwrap_or_default()
    }
}
