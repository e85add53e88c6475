//! The thread that has the disk during a run. Whatever has queued up behind one commit goes into
//! the next, so a slow disk makes the groups larger and not the slots idle.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::ops::{Op, Record, Reply};
use crate::error::Error;
use crate::folder::Folder;
use crate::pages::{self, Kind};

/// How often written pages are made durable, which is when they become `done`.
const SYNC_EVERY: Duration = Duration::from_millis(500);
/// Room for the store and its log to grow, on top of room for the pages in flight.
const SPARE_BYTES: u64 = 1 << 20;

/// The scheduler's end of the writing thread.
pub(crate) struct Writer {
    ops: mpsc::Sender<Vec<Op>>,
    pub(crate) replies: UnboundedReceiver<Vec<Reply>>,
    thread: JoinHandle<(Connection, Result<(), Error>)>,
}

impl Writer {
    pub(crate) fn start(db: Connection, folder: Arc<Folder>) -> Self {
        let (ops, inbox) = mpsc::channel();
        let (outbox, replies) = unbounded_channel();
        let worker = Worker { db, folder, outbox, room: Room::default(), syncer: Syncer::new() };
        Self { ops, replies, thread: thread::spawn(move || worker.serve(&inbox)) }
    }

    /// Returns false if the thread is gone.
    pub(crate) fn send(&self, ops: Vec<Op>) -> bool {
        ops.is_empty() || self.ops.send(ops).is_ok()
    }

    /// Waits for everything that was sent to be written, and hands the store back, with the
    /// first failure that the scheduler has not heard of.
    pub(crate) fn finish(mut self) -> (Connection, Result<(), Error>) {
        drop(self.ops);
        let (db, ended) = self.thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it));
        let mut unread = std::iter::from_fn(|| self.replies.try_recv().ok()).flatten();
        let failure =
            unread.find_map(|it| if let Reply::Failed(error) = it { Some(error) } else { None });
        (db, failure.map_or(ended, Err))
    }
}

struct Worker {
    db: Connection,
    folder: Arc<Folder>,
    outbox: UnboundedSender<Vec<Reply>>,
    room: Room,
    syncer: Syncer,
}

impl Worker {
    fn serve(mut self, inbox: &mpsc::Receiver<Vec<Op>>) -> (Connection, Result<(), Error>) {
        // Ops stay here until they are committed: a disk that fails may yet come back.
        let mut group = Vec::new();
        loop {
            let first = match inbox.recv_timeout(SYNC_EVERY) {
                Err(mpsc::RecvTimeoutError::Disconnected) => break,
                received => received.unwrap_or_default(),
            };
            for mut op in first.into_iter().chain(inbox.try_iter().flatten()) {
                if let Op::Record(record) = &mut op {
                    self.save_body(record);
                }
                group.push(op);
            }
            match self.syncer.poll(&self.folder) {
                Ok(synced) => group.extend(synced.map(Op::Synced)),
                Err(error) => self.fail(error),
            }
            if group.iter().any(Op::is_intent) && !self.room.is_enough(&self.folder) {
                self.fail(Error::DiskFull);
            }
            self.commit_or_refuse(&mut group);
        }
        let synced = self.syncer.finish(&self.folder).map(|ids| group.push(Op::Synced(ids)));
        let committed = self.commit(&group, true).map(drop).inspect_err(|_| self.salvage(group));
        (self.db, committed.and(synced))
    }

    /// Commits what it can of a group that fails as a whole, so that one page for which there is
    /// no room does not make the rest uncertain.
    fn salvage(&self, group: Vec<Op>) {
        let commit = |op: &Op| {
            super::empty_log(&self.db);
            self.commit(std::slice::from_ref(op), true).is_ok()
        };
        for mut op in group {
            if !commit(&op)
                && let Op::Record(record) = &mut op
            {
                // The page is lost, but what it cost is not.
                record.saved.unwritten = None;
                record.body.take_if(|body| body.kind == Kind::Kept);
                commit(&op);
            }
        }
    }

    fn save_body(&mut self, record: &mut Record) {
        let Some(body) = &record.body else { return };
        self.room.largest_page = self.room.largest_page.max(body.size());
        record.saved.checksum = body.checksum().ok();
        let saved = body.save(self.folder.path()).or_else(|error| {
            self.fail(error);
            body.save(self.folder.path())
        });
        match saved {
            Ok(()) => {
                let page = (body.kind == Kind::Page).then_some(record.id);
                self.syncer.written.push((page, body.file.clone()));
            }
            Err(_) => record.saved.unwritten = body.read().ok(),
        }
    }

    fn commit_or_refuse(&mut self, group: &mut Vec<Op>) {
        // Only an intent must outlive a power cut at once. A result that is lost in one leaves
        // its request claimed, and so uncertain, which is safe.
        let committed = self.commit(group, group.iter().any(Op::is_intent));
        let replies = match committed {
            Ok(replies) => {
                group.drain(..).for_each(|op| self.room.follow(&op));
                replies
            }
            Err(error) => {
                self.fail(error);
                super::empty_log(&self.db);
                group.extract_if(.., |op| op.is_intent()).filter_map(|op| op.refusal()).collect()
            }
        };
        if !replies.is_empty() {
            self.room.claims +=
                replies.iter().filter(|reply| reply.grants_a_claim()).count() as u64;
            let _ = self.outbox.send(replies);
        }
    }

    fn commit(&self, group: &[Op], durably: bool) -> Result<Vec<Reply>, Error> {
        if group.is_empty() {
            return Ok(Vec::new());
        }
        self.db.pragma_update(None, "synchronous", if durably { "FULL" } else { "NORMAL" })?;
        let transaction = self.db.unchecked_transaction()?;
        let replies = group.iter().filter_map(|op| op.apply(&self.db).transpose());
        let replies = replies.collect::<Result<_, _>>()?;
        transaction.commit()?;
        Ok(replies)
    }

    /// Stops the run, and frees the space that was kept for what is still in flight.
    fn fail(&self, error: Error) {
        self.folder.drop_ballast();
        let _ = self.outbox.send(vec![Reply::Failed(error)]);
    }
}

/// Sees a full disk coming, so that no page is bought that could not be kept.
#[derive(Default)]
struct Room {
    claims: u64,
    largest_page: u64,
}

impl Room {
    fn follow(&mut self, op: &Op) {
        if matches!(op, Op::Record(_) | Op::Unclaim(..)) {
            self.claims = self.claims.saturating_sub(1);
        }
    }

    fn is_enough(&self, folder: &Folder) -> bool {
        let needed = SPARE_BYTES + (self.claims + 1) * self.largest_page;
        folder.free_bytes().is_none_or(|free| free >= needed)
    }
}

/// Makes written pages durable on a thread of its own, as that can take seconds.
struct Syncer {
    /// Each file, and the request that it makes `done`, if it is a page.
    written: Vec<(Option<i64>, String)>,
    running: Option<JoinHandle<Result<Vec<i64>, Error>>>,
    started: Instant,
}

impl Syncer {
    fn new() -> Self {
        Self { written: Vec::new(), running: None, started: Instant::now() }
    }

    /// Starts a round if one is due. Returns the requests of one that has ended.
    fn poll(&mut self, folder: &Arc<Folder>) -> Result<Option<Vec<i64>>, Error> {
        let ended = self.running.take_if(|round| round.is_finished());
        if self.running.is_none()
            && !self.written.is_empty()
            && self.started.elapsed() >= SYNC_EVERY
        {
            let (folder, written) = (folder.clone(), std::mem::take(&mut self.written));
            self.running = Some(thread::spawn(move || sync(&folder, &written)));
            self.started = Instant::now();
        }
        ended.and_then(|round| round.join().ok()).transpose()
    }

    fn finish(&mut self, folder: &Folder) -> Result<Vec<i64>, Error> {
        let running = self.running.take().and_then(|round| round.join().ok()).transpose()?;
        Ok([running.unwrap_or_default(), sync(folder, &self.written)?].concat())
    }
}

fn sync(folder: &Folder, written: &[(Option<i64>, String)]) -> Result<Vec<i64>, Error> {
    pages::sync(folder.path(), written.iter().map(|(_, file)| file.as_str()))?;
    Ok(written.iter().filter_map(|&(page, _)| page).collect())
}
