//! The thread that runs a job. It owns the store and the core's scheduler, and handles one message
//! at a time.
//!
//! A request goes round this loop:
//!
//! 1. The scheduler picks the request, and its fetch is made from the store and started as a
//!    `task`.
//! 2. The gate lets a try through. The try is recorded in the store (its intent), and only then
//!    sent (`sending`).
//! 3. The task comes back, and its try, its body and its ending are stored (`results`).
//! 4. The `syncer` makes its page durable. Then it is `done`, and a sitemap is read.
//!
//! A page's links are followed as soon as it is stored, and become due like any other requests.
//! Under `keep_fresh`, the planner's waves then go round it too (`fresh`).

mod backlog;
mod fresh;
mod missing;
mod progress;
mod results;
mod sending;
mod syncer;
mod task;

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use retrywise::Client;
use retrywise_core::{Priority, Scheduler};
use retrywise_input::{Options, Source};
use rusqlite::Connection;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use self::backlog::{Backlog, MOST_HOSTS};
use self::fresh::FreshnessRun;
use self::missing::Missing;
use self::progress::Reporter;
use self::results::Findings;
use self::sending::Sending;
use self::syncer::Syncer;
use self::task::{Intent, Returned};
use crate::error::Error;
use crate::events::{Event, Finished, Interrupt, Refreshed, Stopped};
use crate::files;
use crate::folder::Folder;
use crate::row::Row;
use crate::store::{self, Change, Intake, Rereading, Setup, Writer};

/// A result waits this long for the next intent, so that both go in one commit.
const LINGER: Duration = Duration::from_millis(2);
/// The most rows that are handed over at once.
const ROWS_AT_ONCE: usize = 256;

type Listener = Box<dyn FnMut(Event<'_>) + Send>;

/// A message to the run's thread, from its [`Job`](crate::Job) or from its own tasks.
pub(crate) enum Message {
    Listen(Listener),
    /// Starts sending tries, as tasks on this runtime.
    SendOn(Handle),
    Add(Source, Box<Options>, oneshot::Sender<Result<u64, Error>>),
    /// Asks for rows that have ended. The reply is empty only when nothing is left to do.
    Rows(oneshot::Sender<Vec<Row>>),
    /// Asks for the run's end, once nothing is left to do.
    Finish(oneshot::Sender<Result<Finished, Error>>),
    /// Ends the run as soon as its tries in flight have ended.
    Close,
    Interrupt(Interrupt),
    Intent(Intent),
    Late(i64),
    Returned(Box<Returned>),
    /// A task is gone without a result.
    Lost,
    Synced(Result<(), Error>),
}

pub(crate) struct Run {
    setup: Setup,
    folder: Arc<Folder>,
    client: Client,
    intake: Intake,
    rereading: Rereading,
    /// The id of the last page that earlier runs stored.
    last_old_page: i64,
    backlog: Backlog,
    scheduler: Scheduler,
    sending: Sending,
    writer: Writer,
    /// When the writer's oldest uncommitted change was noticed.
    changed_at: Option<Instant>,
    syncer: Syncer,
    findings: Findings,
    missing: Missing,
    upkeep: FreshnessRun,
    reporter: Reporter,
    caller: Caller,
    /// Why nothing more is sent.
    stopped: Option<Stopped>,
    messages: mpsc::Sender<Message>,
    inbox: mpsc::Receiver<Message>,
}

/// What the job's owner is waiting for, and the ended requests that it has not been given yet.
#[derive(Default)]
struct Caller {
    ended: VecDeque<i64>,
    wants_rows: Option<oneshot::Sender<Vec<Row>>>,
    wants_the_end: Option<oneshot::Sender<Result<Finished, Error>>>,
    has_closed: bool,
}

impl Caller {
    fn queue_rows(&mut self, ended: Vec<i64>) {
        if self.wants_the_end.is_none() {
            self.ended.extend(ended);
        }
    }
}

impl Run {
    /// `cut_off` is how many refreshes failed because the last run crashed.
    pub(crate) fn new(
        db: Connection,
        folder: Arc<Folder>,
        setup: Setup,
        intake: Intake,
        cut_off: u64,
        (messages, inbox): (mpsc::Sender<Message>, mpsc::Receiver<Message>),
    ) -> Result<Self, Error> {
        let Setup { client, rules, plan, .. } = &setup;
        let client = client.spooling_to(folder.path());
        // The engine may forget a finished host, since its learned routes are in the store.
        client.executor().remember_at_most(2 * MOST_HOSTS);
        let mut scheduler =
            Scheduler::new(rules, plan.passes, plan.patience, client.executor().now());
        store::hosts_with_pages(&db, |host| scheduler.gave_a_page(host))?;
        let writer = Writer::new(db, folder.clone(), rules)?;
        Ok(Self {
            rereading: Rereading::begin(&writer.db, &setup)?,
            last_old_page: writer.last_page,
            sending: Sending::new(&client),
            findings: Findings {
                refreshed: Refreshed { failed: cut_off, ..Refreshed::default() },
                is_sandbox: intake.is_sandbox,
                is_address_unverified: intake.has_moved && intake.is_sandbox.is_some(),
                ..Findings::default()
            },
            reporter: Reporter::new(store::tally(&writer.db)?, &client),
            writer,
            missing: Missing::default(),
            upkeep: FreshnessRun::new(&setup),
            changed_at: None,
            syncer: Syncer::new(),
            caller: Caller::default(),
            stopped: None,
            setup,
            folder,
            client,
            intake,
            backlog: Backlog::default(),
            scheduler,
            messages,
            inbox,
        })
    }

    pub(crate) fn serve(mut self) {
        loop {
            while let Ok(message) = self.inbox.try_recv() {
                self.handle_message(message);
            }
            if let Err(error) = self.advance() {
                self.stop(Stopped::Failed(error));
                continue;
            }
            if self.is_idle() && (self.caller.has_closed || self.caller.wants_the_end.is_some()) {
                break;
            }
            if let Ok(message) = self.inbox.recv_timeout(self.time_to_sleep()) {
                self.handle_message(message);
            }
        }
        let reply = self.caller.wants_the_end.take();
        let finished = self.finish();
        if let Some(reply) = reply {
            let _ = reply.send(finished);
        }
    }

    fn handle_message(&mut self, message: Message) {
        match message {
            Message::Listen(listener) => self.reporter.listener = Some(listener),
            Message::SendOn(runtime) => self.begin_to_send(runtime),
            Message::Add(source, options, reply) => drop(reply.send(self.add(&source, &options))),
            Message::Rows(reply) => self.caller.wants_rows = Some(reply),
            Message::Finish(reply) => self.caller.wants_the_end = Some(reply),
            Message::Close => {
                self.caller.has_closed = true;
                if !self.is_idle() {
                    self.stop(Stopped::Interrupted);
                }
            }
            Message::Interrupt(Interrupt::Drain) => self.stop(Stopped::Interrupted),
            Message::Interrupt(Interrupt::Leave) | Message::Lost => {
                self.stop(Stopped::Interrupted);
                self.sending.leave();
            }
            Message::Intent(intent) => self.sending.intents.push(intent),
            Message::Late(request) => self.tell_of_lateness(request),
            Message::Returned(returned) => self.take_back(*returned),
            Message::Synced(synced) => {
                if let Err(error) = self.end_round(synced) {
                    self.stop(Stopped::Failed(error));
                }
            }
        }
    }

    fn begin_to_send(&mut self, runtime: Handle) {
        // Count the earlier spend only now, because a fleet's count must first be checked against
        // it.
        for (account, spent) in self.intake.loaded.spent.iter().enumerate() {
            self.client.executor().spent_before(account, *spent);
        }
        self.backlog.begin(&self.client.usage());
        self.sending.runtime = Some(runtime);
    }

    /// Does all that can be done without waiting.
    fn advance(&mut self) -> Result<(), Error> {
        if self.is_rereading() {
            self.rereading.step(&self.writer.db, &self.setup)?;
            self.reporter.tell_of_rereading(self.rereading);
            if self.is_rereading() {
                return Ok(());
            }
        }
        self.set_aside();
        if self.intake.crawl.has_work() && !self.has_failed() {
            self.commit(false)?;
            self.intake.follow_links(&self.writer.db, &self.setup)?;
        }
        if self.stopped.is_none() && self.sending.runtime.is_some() {
            if self.has_unfetched_sitemaps() {
                self.read_sitemaps(&self.intake.unread_sitemaps())?;
            }
            if self.wants_a_wave() {
                self.plan_a_wave()?;
            }
            self.schedule_what_is_due()?;
            self.set_aside();
            self.start_requests()?;
        }
        self.grant_intents()?;
        self.report_progress();
        if self.syncer.is_due(self.is_held_up_by_the_syncer()) && !self.has_failed() {
            // A page's file must not be moved into place before its row is durable.
            self.save_progress();
            self.commit(true)?;
            self.syncer.start(self.writer.last_page, self.folder.clone(), self.messages.clone());
        }
        if self.writer.has_changes()
            && !self.has_failed()
            && self.sending.intents.is_empty()
            && self.changed_at.get_or_insert_with(Instant::now).elapsed() >= LINGER
        {
            self.commit(false)?;
        }
        if self.is_idle() && !self.has_failed() {
            self.settle_missing_pages()?;
        }
        self.hand_over_rows()
    }

    /// Whether further work depends on pages that are not yet durable. The job's owner may add
    /// requests for each row that it is given.
    fn is_held_up_by_the_syncer(&self) -> bool {
        let has_run_dry = self.unended() == self.scheduler.running();
        self.scheduler.running() == 0
            || self.intake.awaits_sitemaps()
            || self.intake.crawl.awaits_robots()
            || has_run_dry && self.caller.wants_rows.is_some()
    }

    fn is_rereading(&self) -> bool {
        !self.rereading.is_over() && self.stopped.is_none() && self.sending.runtime.is_some()
    }

    /// Whether sitemaps were left pending, as at a cap. Their old copies are then read instead.
    fn has_unfetched_sitemaps(&self) -> bool {
        let is_idle =
            self.scheduler.unfinished() + self.intake.due.len() == 0 && self.syncer.is_idle();
        is_idle && self.stopped.is_none() && self.intake.awaits_sitemaps()
    }

    /// The requests that have come due, and have yet to end.
    fn unended(&self) -> usize {
        self.scheduler.unfinished() + self.backlog.len() + self.intake.due.len()
    }

    fn time_to_sleep(&self) -> Duration {
        if self.is_rereading() || self.has_unfetched_sitemaps() || self.wants_a_wave() {
            return Duration::ZERO;
        }
        let now = self.client.executor().now();
        let alarm = self
            .scheduler
            .alarm()
            .filter(|_| self.stopped.is_none() && self.sending.runtime.is_some());
        let linger = self
            .changed_at
            .filter(|_| !self.has_failed())
            .map(|since| LINGER.saturating_sub(since.elapsed()));
        let waits = [alarm.map(|at| at.since(now)), self.sending.time_to_grant().or(linger)];
        waits.into_iter().flatten().fold(self.reporter.time_to_next(), Duration::min)
    }

    fn commit(&mut self, is_durable: bool) -> Result<(), Error> {
        self.changed_at = None;
        self.writer.commit(is_durable)
    }

    fn add(&mut self, source: &Source, options: &Options) -> Result<u64, Error> {
        // Commit first: adding also follows any waiting links, whose pages must be in the store.
        self.commit(false)?;
        let (added, invalid) = self.intake.add(&self.writer.db, &self.setup, source, options)?;
        self.caller.queue_rows(invalid);
        Ok(added)
    }

    fn schedule_what_is_due(&mut self) -> Result<(), Error> {
        if self.intake.due.is_empty() && self.backlog.len() == 0 {
            return Ok(());
        }
        if self.scheduler.unfinished() == 0 {
            self.backlog.start_afresh(&self.client.usage());
        }
        let Self { backlog, scheduler, intake, setup: Setup { rules, .. }, .. } = self;
        let db = self.writer.db.unchecked_transaction()?;
        let schedule = |scheduler: &mut Scheduler, lane: u32, id: i64, priority| {
            let lane = store::lane(&db, lane.into());
            lane.map(|(host, tier)| scheduler.add(id.cast_unsigned(), &host, tier, priority))
        };
        for sitemap in backlog.take_in(std::mem::take(&mut intake.due)) {
            schedule(scheduler, sitemap.lane, sitemap.id, Priority::Sitemap)?;
        }
        while scheduler.busy_hosts() < MOST_HOSTS
            && let Some((lane, id)) = backlog.pop_new()
        {
            schedule(scheduler, lane, id, Priority::New)?;
        }
        // An unread sitemap may name pages that are older still.
        if rules.has_a_cap() && intake.awaits_sitemaps() {
            return Ok(());
        }
        // After a halt nothing more is bought, so the cap no longer limits what the cache may
        // answer.
        let is_over = scheduler.halt().is_some() || scheduler.has_stopped();
        while scheduler.busy_hosts() < MOST_HOSTS
            && let Some(due) = backlog.pop(rules, is_over || scheduler.unfinished() == 0)
        {
            schedule(scheduler, due.lane, due.id, Priority::Refresh)?;
        }
        Ok(())
    }

    fn end_round(&mut self, synced: Result<(), Error>) -> Result<(), Error> {
        let round = self.syncer.end();
        synced?;
        self.writer.push(Change::Synced(round.last_page));
        self.commit(false)?;
        self.withdraw_missing_pages()?;
        self.read_sitemaps(&round.ended)?;
        self.caller.queue_rows(round.ended);
        Ok(())
    }

    fn read_sitemaps(&mut self, requests: &[i64]) -> Result<(), Error> {
        let had_read = self.intake.loaded.sitemaps;
        let was_reading = self.intake.awaits_sitemaps();
        self.intake.read_sitemaps(&self.writer.db, &self.setup, requests)?;
        if (was_reading || self.intake.loaded.sitemaps > had_read) && !self.intake.awaits_sitemaps()
        {
            self.reporter.tell(Event::Loaded(&self.intake.loaded));
        }
        Ok(())
    }

    fn hand_over_rows(&mut self) -> Result<(), Error> {
        if self.caller.wants_rows.is_none() {
            return Ok(());
        }
        let (mut rows, db) = (Vec::new(), self.writer.db.unchecked_transaction()?);
        while rows.len() < ROWS_AT_ONCE
            && let Some(id) =
                self.intake.next_undelivered().or_else(|| self.caller.ended.pop_front())
        {
            store::each_row(&db, self.folder.path(), Some(id), |row, _| {
                rows.push(row);
                Ok(())
            })?;
        }
        if !rows.is_empty() || self.is_idle() {
            let _ = self.caller.wants_rows.take().map(|reply| reply.send(rows));
        }
        Ok(())
    }

    /// Stops the run. If a second cause comes while the last tries end, the more serious is
    /// reported.
    fn stop(&mut self, why: Stopped) {
        let weight = |stopped: &Stopped| match stopped {
            Stopped::Failed(_) => 2,
            Stopped::Interrupted => 1,
            _ => 0,
        };
        if self.stopped.as_ref().is_none_or(|earlier| weight(&why) > weight(earlier)) {
            self.stopped = Some(why);
        }
        self.scheduler.stop();
        self.sending.cancel();
    }

    /// Whether the disk or the store has failed. The run's end then saves what it can.
    fn has_failed(&self) -> bool {
        matches!(self.stopped, Some(Stopped::Failed(_)))
    }

    fn is_idle(&self) -> bool {
        let has_requests = match self.stopped {
            Some(_) => self.sending.is_running(),
            None => {
                self.unended() > 0
                    || self.intake.awaits_sitemaps()
                    || !self.rereading.is_over()
                    || !self.upkeep.is_over()
            }
        };
        !has_requests && !self.syncer.is_running() && (!self.syncer.has_work() || self.has_failed())
    }

    fn finish(mut self) -> Result<Finished, Error> {
        self.report_the_end();
        let Self {
            setup,
            folder,
            writer,
            mut intake,
            mut findings,
            upkeep,
            stopped,
            scheduler,
            ..
        } = self;
        drop(scheduler);
        let (db, written) = writer.finish();
        folder.sweep();
        let settled = store::recover(&db, &setup).and_then(|(_, written)| written);
        let mut vanished_fields = Vec::new();
        let mut fieldless_hosts = Vec::new();
        let mut unfound_fields = Vec::new();
        let mut this_run = store::RunBill::default();
        let settled = settled.and_then(|()| {
            vanished_fields = store::vanished_fields(&db, &setup, self.last_old_page)?;
            fieldless_hosts = store::fieldless_hosts(&db, &setup, self.last_old_page)?;
            if self.last_old_page == 0 || self.rereading.read > 0 {
                unfound_fields = store::unfound_fields(&db, &setup)?;
            }
            intake.mark_the_unlisted(&db, &setup)?;
            if setup.follows_links() {
                store::review_links(&db, &setup, &mut intake.crawl.followed)?;
            }
            store::take_in_receipts(&db, folder.path())?;
            let is_cut_short = stopped.is_some()
                || findings.halted.as_ref().is_some_and(|halted| !fresh::is_at_a_cap(halted));
            this_run = upkeep.end(&db, &setup, &intake, is_cut_short)?;
            store::tidy(&db, &setup)
        });
        files::remove_empty_staging(folder.path());
        // Free the write-ahead log's disk space for the results files.
        store::empty_the_log(&db);
        let exported = store::write_results(&db, &folder, &setup.defaults);
        let failure = written.and(settled).and(exported).err().map(Stopped::Failed);
        let stopped =
            stopped.filter(|stopped| matches!(stopped, Stopped::Failed(_)) || failure.is_none());
        let status = store::status(&db, folder.path(), false);
        store::close(&db);
        let status = status?;
        // A table that is kept fresh is meant to spend up to its cap, so reaching the cap is no
        // failure.
        if setup.rules.keep_fresh().is_some() && status.total.pending == 0 {
            findings.halted.take_if(|halted| fresh::is_at_a_cap(halted));
        }
        let unfollowed = intake.crawl.unfinished();
        Ok(Finished {
            stopped: stopped
                .or(failure)
                .or(findings.halted)
                .or(findings.closed_host)
                .or(unfollowed),
            followed: setup.follows_links().then_some(intake.crawl.followed),
            this_run,
            refreshed: Refreshed {
                left: intake.refreshes - findings.refreshes_ended,
                ..findings.refreshed
            },
            vanished_fields,
            fieldless_hosts,
            unfound_fields,
            status,
        })
    }
}
