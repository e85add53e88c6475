//! A job from start to end: open, load, run, write the results.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use retrywise::Client;
use retrywise_core::{Batch, HostKey, Identity, Rules};
use retrywise_input::{self as input, Defaults, Fields, Source};
use rusqlite::Connection;
use tokio::sync::watch;

use crate::error::Error;
use crate::folder::{Folder, STORE};
use crate::pages;
use crate::schedule::{Event, Interrupt, Outlet, Scheduler, Stopped};
use crate::store::{self, ClaimCount, Loaded, PageSizes, Refreshed, Status, Unsent, Writer};

/// What to fetch.
pub struct Plan {
    /// The inputs.
    pub sources: Vec<Source>,
    /// How to read them.
    pub input: input::Options,
    /// What every request has, unless its row says otherwise.
    pub defaults: Fields,
    /// This machine's share of the input.
    pub shard: Shard,
    /// Requests that were set aside with any of these states, reasons, codes or statuses are sent
    /// again. With `lost`, so are those whose page is gone.
    pub resend: Vec<String>,
    /// Whether a missing page is an answer, and so no failure.
    pub missing_ok: bool,
    /// Whether to go on with a store that has forgotten tries.
    pub accept_loss: bool,
    /// The command, without its secrets, for `status` to repeat.
    pub command: String,
    /// The host and port that stand in for the provider's own, or nothing.
    pub address: String,
}

impl Plan {
    /// All of this input, as plain GETs.
    pub fn new(source: Source) -> Self {
        let (input, defaults, shard, resend, accept_loss, command, address) = Default::default();
        let (sources, missing_ok) = (vec![source], false);
        Self { sources, input, defaults, shard, resend, missing_ok, accept_loss, command, address }
    }
}

/// One of several stable shares of an input. A row's URL and its own body decide its share, so
/// machines agree on it even if each has its own cookie or country.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    number: u32,
    count: u32,
}

impl Shard {
    /// Whether it has the row that these parts stand for. Part of the job format.
    pub(crate) fn owns(self, parts: &[&[u8]]) -> bool {
        let share =
            || u128::from_le_bytes(Identity::of(parts.iter().copied()).0) % u128::from(self.count);
        self.count == 1 || share() == u128::from(self.number - 1)
    }
}

impl Default for Shard {
    fn default() -> Self {
        Self { number: 1, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/');
        parts
            .and_then(|(number, count)| {
                Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
            })
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("write it as I/N, with I from 1 to N, such as 2/3")
    }
}

/// How hard to try.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many calls a request may get, if not the policy's own number.
    pub passes: Option<u32>,
    /// How long to wait for a host that is parked or paused.
    pub patience: Duration,
    /// Whether an extraction that is refused falls back to the provider's simpler one.
    pub fall_back: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { passes: None, patience: Batch::PATIENCE, fall_back: true }
    }
}

/// How a run ended.
#[derive(Debug)]
pub struct Finished {
    /// Why it stopped early, if it did.
    pub stopped: Option<Stopped>,
    /// What became of the pages that were too old.
    pub refreshed: Refreshed,
    /// The job as it now stands, without its hosts.
    pub status: Status,
}

/// A job whose folder this process holds, with its input loaded.
pub struct Job {
    db: Connection,
    folder: Arc<Folder>,
    plan: Plan,
    defaults: Defaults,
    loaded: Loaded,
    interrupted: u64,
    /// What the refreshes of a run that was cut off have come to.
    cut_off: Refreshed,
}

impl Job {
    /// Starts or resumes the job in this folder, and adds the input to it. If the input or the
    /// plan is refused, the job stays as it was.
    pub fn open(folder: &Path, plan: Plan, rules: &Rules) -> Result<Self, Error> {
        let folder = Folder::take(folder)?;
        folder.sweep();
        let db = store::open(&folder, plan.accept_loss)?;
        folder.check_pages_writable()?;
        store::move_files(&db, folder.path())?;
        let mut transaction = db.unchecked_transaction()?;
        let defaults = Defaults::new(rules.provider(), &plan.defaults);
        let recovered = store::recover(&db, folder.path(), rules, &defaults)?;
        // No more pages are bought while one that is paid for cannot be written.
        let interrupted = recovered.pages.map(|()| recovered.uncertain)?;
        let cut_off = store::settle_refreshes(&db, folder.path())?;
        if store::has_moves(&db)? {
            // Loading looks at the pages, so they must be in their places.
            transaction.commit()?;
            store::move_files(&db, folder.path())?;
            transaction = db.unchecked_transaction()?;
        }
        store::record_sizes(&db, folder.path())?;
        let loaded = store::load(&db, Some(folder.path()), &plan, rules, false)?;
        transaction.commit()?;
        store::move_files(&db, folder.path())?;
        loaded.strays.iter().for_each(|file| pages::mark_file_unverified(folder.path(), file));
        Ok(Self { db, folder: Arc::new(folder), plan, defaults, loaded, interrupted, cut_off })
    }

    /// What [`open`](Self::open) would load. It makes no folder, and changes no job.
    pub fn dry_run(folder: Option<&Path>, plan: &Plan, rules: &Rules) -> Result<Loaded, Error> {
        let existing = folder.filter(|folder| folder.join(STORE).exists());
        let held = existing.map(Folder::take).transpose()?;
        let db = held
            .as_ref()
            .map_or_else(store::scratch, |it| store::open_to_try(it, plan.accept_loss))?;
        let transaction = db.unchecked_transaction()?;
        existing.map(|folder| store::unsent::release(&db, folder)).transpose()?;
        let loaded = store::load(&db, existing, plan, rules, true);
        drop(transaction);
        store::close(&db);
        loaded
    }

    /// What the input held.
    pub fn loaded(&self) -> &Loaded {
        &self.loaded
    }

    /// How many requests a crash of the last run has left uncertain.
    pub fn interrupted(&self) -> u64 {
        self.interrupted
    }

    /// Whether the folder is on a network file system, where the store is not safe.
    pub fn is_remote(&self) -> bool {
        self.folder.is_remote()
    }

    /// Fetches and reads any sitemaps, sends what is pending, then rewrites the results. The client
    /// must be new, and have the rules with which the job was opened.
    pub fn run<'a>(
        self,
        client: &'a Client,
        settings: Settings,
        interrupt: watch::Receiver<Interrupt>,
        on_event: &'a mut dyn FnMut(Event<'_>),
    ) -> LocalBoxFuture<'a, Result<Finished, Error>> {
        // Boxed, so that it is compiled with this crate's optimisation and not its caller's.
        Box::pin(self.run_rounds(client, settings, interrupt, on_event))
    }

    async fn run_rounds(
        self,
        client: &Client,
        settings: Settings,
        interrupt: watch::Receiver<Interrupt>,
        on_event: &mut dyn FnMut(Event<'_>),
    ) -> Result<Finished, Error> {
        let Self { mut db, folder, plan, defaults, mut loaded, cut_off, .. } = self;
        let client = &client.spooling_to(folder.path());
        let for_sitemaps = &client.caching_only(store::is_a_whole_sitemap);
        let (executor, rules) = (client.executor(), client.executor().rules());
        for (account, &spent) in loaded.spent.iter().enumerate() {
            executor.spent_before(account, spent);
        }

        // What that run left is due again, and is counted then.
        let mut refreshed = Refreshed { left: 0, ..cut_off };
        // One round for each level of sitemaps, and one for the pages, which may hold more sitemaps.
        let (stopped, written) = loop {
            let sitemaps = loaded.unread_sitemaps();
            if sitemaps > 0 {
                on_event(Event::FetchingSitemaps(sitemaps));
            } else {
                store::shrink_cache(&db)?;
            }
            let queues = store::pending_queues(&db, sitemaps > 0)?;
            let mut batch = Batch::new(rules, settings.passes, settings.patience, executor.now());
            store::hosts_with_pages(&db, |host| batch.gave_a_page(HostKey::of(host)))?;
            let sizes =
                PageSizes { largest: store::largest_body(&db)?, limit: rules.max_answer_bytes() };
            let claim_count = ClaimCount::open(&db, folder.path())?;
            let unsent = Arc::new(Unsent::create(folder.path()));
            let mut writer = Writer::start(db, folder.clone(), claim_count, unsent.clone(), sizes);
            let scheduler = Scheduler::new(
                Outlet {
                    client: if sitemaps > 0 { for_sitemaps } else { client },
                    unsent: &unsent,
                    folder: folder.path(),
                },
                batch,
                &defaults,
                settings.fall_back,
                queues,
                &loaded,
                on_event,
            );
            let stopped = scheduler.run(&mut writer, interrupt.clone()).await;
            let written;
            (db, written) = writer.finish();
            folder.sweep();

            let mut has_more = sitemaps > 0;
            let mut settle = || {
                db.pragma_update(None, "synchronous", "FULL")?;
                let transaction = db.unchecked_transaction()?;
                let recovered = store::recover(&db, folder.path(), rules, &defaults)?;
                transaction.commit()?;
                store::unsent::remove(folder.path());
                if sitemaps > 0 {
                    // The pages have not been begun yet, so these are sitemaps.
                    refreshed += end_refreshes(&db, &folder)?;
                    let transaction = db.unchecked_transaction()?;
                    store::load_sitemaps(&db, folder.path(), &plan, rules, &mut loaded)?;
                    transaction.commit()?;
                } else if stopped.is_none() && recovered.pages.is_ok() {
                    refreshed += end_refreshes(&db, &folder)?;
                    has_more = store::load_suspects(&db, folder.path(), &plan, rules, &mut loaded)?;
                }
                recovered.pages
            };
            let written = written.and(settle());
            let goes_on = stopped.is_none() && written.is_ok();
            if has_more && (loaded.unread_sitemaps() == 0 || !goes_on) {
                on_event(Event::Loaded(&loaded));
            }
            if !has_more || !goes_on {
                break (stopped, written);
            }
        };

        let ended = end_refreshes(&db, &folder);
        refreshed += ended.as_ref().copied().unwrap_or_default();
        // Before the results, as this frees the log's space for them.
        store::close(&db);
        let exported = ended.and_then(|_| store::export(&db, &folder, &defaults));
        let failure = written.and(exported).err().map(Stopped::Disk);
        let stopped = stopped.filter(|it| matches!(it, Stopped::Disk(_)) || failure.is_none());
        let status = store::status(&db, folder.path())?;
        Ok(Finished { stopped: stopped.or(failure), refreshed, status })
    }
}

/// Gives each request that was being refreshed its new page, or its old one back.
fn end_refreshes(db: &Connection, folder: &Folder) -> Result<Refreshed, Error> {
    let transaction = db.unchecked_transaction()?;
    let refreshed = store::settle_refreshes(db, folder.path())?;
    transaction.commit()?;
    store::move_files(db, folder.path()).map(|()| refreshed)
}
