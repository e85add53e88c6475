//! Makes written bodies durable, and then gives the pages their final names. This runs in rounds on
//! its own thread, since a round can take seconds.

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
    /// The next round's files, as (written name, final name).
    files: Vec<(String, String)>,
    /// The ended requests that the next round will report.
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

    /// Whether to start a round. `is_awaited` means that the run has slots which only the round's
    /// end can fill.
    pub(super) fn is_due(&self, is_awaited: bool) -> bool {
        self.has_work()
            && !self.is_running()
            && (is_awaited || self.started.elapsed() >= SYNC_EVERY)
    }

    /// Starts a round. The rows of the pages up to `last_page` must already be durable.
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
