//! The thread that has the disk during a run. Whatever has queued up behind one commit goes into
//! the next, so a slow disk makes the groups larger and not the slots idle.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::Connection;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::history::ClaimCount;
use super::ops::{Op, Reply};
use super::record::Record;
use super::room::{PageSizes, Reserve};
use super::unsent::{Intent, Unsent};
use crate::error::Error;
use crate::folder::Folder;
use crate::pages::{self, Body, Kind};

/// How often written pages are made durable, which is when they become `done`.
const SYNC_EVERY: Duration = Duration::from_millis(500);

/// The scheduler's end of the writing thread.
pub(crate) struct Writer {
    ops: mpsc::Sender<Vec<Op>>,
    pub(crate) replies: UnboundedReceiver<Vec<Reply>>,
    most_claims: Arc<AtomicUsize>,
    thread: JoinHandle<(Connection, Result<(), Error>)>,
}

impl Writer {
    pub(crate) fn start(
        db: Connection,
        folder: Arc<Folder>,
        claim_count: ClaimCount,
        unsent: Arc<Unsent>,
        sizes: PageSizes,
    ) -> Self {
        let (ops, inbox) = mpsc::channel();
        let (outbox, replies) = unbounded_channel();
        let most_claims = Arc::<AtomicUsize>::default();
        let mut worker = Worker {
            reserve: Reserve::new(folder.path(), folder.free_bytes()),
            db,
            syncs: Cell::new(None),
            folder,
            outbox,
            claim_count,
            unsent,
            claims: 0,
            most_claims: most_claims.clone(),
            sizes,
            syncer: Syncer::new(),
        };
        worker.make_room(&[]);
        Self { ops, replies, most_claims, thread: thread::spawn(move || worker.serve(&inbox)) }
    }

    /// How many requests the disk has room for, in flight or about to be. It is at least 1.
    pub(crate) fn most_claims(&self) -> usize {
        self.most_claims.load(Ordering::Relaxed)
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
    /// Whether it is set to sync its commits, once it has been set.
    syncs: Cell<Option<bool>>,
    folder: Arc<Folder>,
    outbox: UnboundedSender<Vec<Reply>>,
    claim_count: ClaimCount,
    unsent: Arc<Unsent>,
    /// How many requests hold claims now.
    claims: u64,
    most_claims: Arc<AtomicUsize>,
    sizes: PageSizes,
    reserve: Reserve,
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
            self.make_room(&group);
            self.commit_or_refuse(&mut group);
        }
        let synced = self.syncer.finish(&self.folder).map(|ids| group.push(Op::Synced(ids)));
        let committed = self.commit(&group, true).map(drop).inspect_err(|_| self.salvage(group));
        (self.db, committed.and(synced))
    }

    /// Commits what it can of a group that fails as a whole, so that one page for which there is
    /// no room does not make the rest uncertain.
    fn salvage(&mut self, group: Vec<Op>) {
        self.reserve.release_the_stores();
        self.reserve.shrink_to(0);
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
        self.sizes.note(body.size());
        record.saved.checksum = body.checksum().ok();
        let saved = body.save(self.folder.path()).or_else(|error| {
            self.fail(error);
            self.save_from_the_reserve(body)
        });
        match saved {
            Ok(()) => {
                let page = (body.kind != Kind::Kept).then_some(record.id);
                self.syncer.written.push((page, body.file.clone()));
            }
            Err(_) => record.saved.unwritten = body.read().ok(),
        }
    }

    /// Space is set free only as a last resort, as whoever filled the disk may take it first.
    fn save_from_the_reserve(&mut self, body: &Body) -> Result<(), Error> {
        let folder = self.folder.path();
        if self.reserve.take_file().is_some_and(|file| body.save_in(&file, folder).is_ok()) {
            return Ok(());
        }
        self.reserve.release_the_stores();
        body.save(folder).or_else(|_| {
            self.reserve.shrink_to(0);
            body.save(folder)
        })
    }

    /// Reserves room for the claims that there will be after this group, or stops the run.
    fn make_room(&mut self, group: &[Op]) {
        let available = self.folder.free_bytes().saturating_add(self.reserve.bytes());
        self.most_claims.store(self.sizes.most_claims(available), Ordering::Relaxed);
        let wanted = group.iter().filter(|op| op.is_intent()).count() as u64;
        let claims = self.claims_left_after(group) + wanted;
        if wanted > 0 && available < self.sizes.needed(claims) {
            self.fail(Error::DiskFull);
        } else if wanted > 0 {
            self.reserve.follow(claims, self.sizes, available);
        }
    }

    fn claims_left_after(&self, group: &[Op]) -> u64 {
        self.claims.saturating_sub(group.iter().filter_map(Op::ended_claim).count() as u64)
    }

    fn commit_or_refuse(&mut self, group: &mut Vec<Op>) {
        let Err(error) = self.commit_and_reply(group) else { return };
        self.fail(error);
        self.reply(
            group.extract_if(.., |op| op.is_intent()).filter_map(|op| op.refusal()).collect(),
        );
        // At once, while the space that this frees is still there.
        self.reserve.release_the_stores();
        super::empty_log(&self.db);
        let _ = self.commit_and_reply(group);
    }

    fn commit_and_reply(&mut self, group: &mut Vec<Op>) -> Result<(), Error> {
        // Only an intent must outlive a power cut at once. A result that is lost in one leaves
        // its request claimed, and so uncertain, which is safe.
        let replies = self.commit(group, group.iter().any(Op::is_intent))?;
        let granted = granted_claims(&replies);
        self.claims = self.claims_left_after(group) + granted.len() as u64;
        self.claim_count.add_beside_the_store(granted.len() as u64);
        self.unsent.forget(|request| {
            group.iter().any(|op| op.ended_claim() == Some(request))
                && granted.iter().all(|intent| intent.request != request)
        });
        group.clear();
        self.reply(replies);
        Ok(())
    }

    fn commit(&self, group: &[Op], durably: bool) -> Result<Vec<Reply>, Error> {
        if group.is_empty() {
            return Ok(Vec::new());
        }
        if self.syncs.get() != Some(durably) {
            self.db.pragma_update(None, "synchronous", if durably { "FULL" } else { "NORMAL" })?;
            self.syncs.set(Some(durably));
        }
        let transaction = self.db.unchecked_transaction()?;
        let replies = group.iter().filter_map(|op| op.apply(&self.db).transpose());
        let replies = replies.collect::<Result<Vec<_>, _>>()?;
        if let granted @ [_, ..] = &*granted_claims(&replies) {
            ClaimCount::add_in_the_store(&self.db, granted.len() as u64)?;
            // Before the commit, as most kills come while that waits for the disk.
            self.unsent.add(granted, self.claim_count.get() + granted.len() as u64)?;
        }
        transaction.commit()?;
        Ok(replies)
    }

    fn reply(&self, replies: Vec<Reply>) {
        if !replies.is_empty() {
            let _ = self.outbox.send(replies);
        }
    }

    /// Stops the run.
    fn fail(&self, error: Error) {
        self.reply(vec![Reply::Failed(error)]);
    }
}

fn granted_claims(replies: &[Reply]) -> Vec<Intent> {
    replies.iter().filter_map(Reply::granted_claim).collect()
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
