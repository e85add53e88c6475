//! Brings input into the store, and finds what is to be fetched.

use std::collections::VecDeque;
use std::iter;
use std::path::{Path, PathBuf};

use retrywise::Client;
use retrywise_core::{Cost, Money, Rules, Spent};
use retrywise_input::{self as input, Defaults, InputError, Note, Source};
use rusqlite::Connection;

use super::bill;
use super::crawl::{self, LinkFollower};
use super::due::{self, Due, Named};
use super::lastmod::Lastmods;
use super::loader::{Loader, RequestSet};
use super::recheck::{Rechecked, recheck};
use super::sitemaps::{self, Listing, Sitemaps};
use super::{Estimate, Freshness, RefreshPlan, fields, history, recover, sameness, spellings};
use crate::error::Error;
use crate::plan::Plan;

/// What stays the same for the whole of a run.
pub(crate) struct Setup {
    pub(crate) folder: PathBuf,
    pub(crate) plan: Plan,
    pub(crate) client: Client,
    pub(crate) rules: Rules,
    pub(crate) defaults: Defaults,
    /// A digest of the fields' definitions, in the store's signed form.
    pub(crate) fields_digest: Option<i64>,
    /// A digest of the selectors of the links to follow, if there are any.
    pub(crate) links_digest: Option<i64>,
    pub(crate) is_a_dry_run: bool,
    /// When the run began.
    pub(crate) began: i64,
}

impl Setup {
    pub(crate) fn new(folder: &Path, client: &Client, plan: Plan) -> Self {
        let (client, rules) = (client.clone(), client.executor().rules().clone());
        let defaults = Defaults::new(rules.provider(), &plan.defaults);
        let fields_digest = rules.fields_digest().map(u64::cast_signed);
        Self {
            folder: folder.to_owned(),
            links_digest: rules.links_digest().map(u64::cast_signed),
            plan,
            client,
            rules,
            defaults,
            fields_digest,
            is_a_dry_run: false,
            began: super::now_millis(),
        }
    }

    /// Whether this is a command with no input. It is meant to resume the last run, and its user
    /// may have forgotten some of that run's flags.
    pub(super) fn resumes_last_command(&self) -> bool {
        self.plan.sources.is_empty() && self.plan.command.is_some()
    }

    pub(crate) fn follows_links(&self) -> bool {
        self.links_digest.is_some()
    }

    /// Whether this run buys pages to keep the table fresh. Offline, it only says how fresh that is.
    pub(crate) fn buys_freshness(&self) -> bool {
        self.rules.keep_fresh().is_some() && !self.rules.is_offline()
    }
}

/// What the input held, and what the job has left to do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Loaded {
    /// What the readers had to guess, with the input's name if there are several.
    pub notes: Vec<(Option<String>, Note)>,
    /// Distinct requests in the input.
    pub requests: u64,
    /// How many of the `requests` are new to the job.
    pub added: u64,
    /// The further requests that the links of the pages on disk lead to.
    pub found: u64,
    /// Lines that repeat an earlier one.
    pub duplicates: u64,
    /// Lines that are not usable.
    pub invalid: u64,
    /// The first few invalid lines, each with its place and its problem.
    pub invalid_examples: Vec<String>,
    /// Lines left to other shards.
    pub other_shards: u64,
    /// Sitemaps that the job has fetched, and whose entries count here.
    pub sitemaps: u64,
    /// How many more sitemaps must be fetched before all requests are known.
    pub unread_sitemaps: u64,
    /// Bodies on disk that this run's checks judge otherwise than the last run's.
    pub rechecked: Rechecked,
    /// The last run's fields that this run does not have.
    pub dropped_fields: Vec<String>,
    /// Whether the last run followed links, and this run does not.
    pub drops_links: bool,
    /// Requests that have come due again.
    pub too_old: u64,
    /// What is to be sent, without the sitemaps that have been fetched since the job was opened.
    pub estimate: Estimate,
    /// Whether the planner will choose more, under `keep_fresh`.
    pub is_kept_fresh: bool,
    /// In a dry run under `keep_fresh`: how right the table is, if no sitemap has changed.
    pub freshness: Option<Freshness>,
    /// What earlier runs have spent through each account: towards the overall caps, and towards the
    /// account's own.
    pub spent: Vec<[Spent; 2]>,
    /// Where the job's first pages came from, if this run would send its tries elsewhere, and it is
    /// not known whether those pages are the sandbox's.
    pub other_address: Option<String>,
    /// How many requests a crash of the last run has left uncertain.
    pub interrupted: u64,
    /// Whether the folder is on a network file system, where the store is not safe.
    pub is_remote: bool,
}

impl Loaded {
    /// What earlier runs have spent of the cap, through all accounts.
    pub fn spent_in_all(&self) -> (Cost, Money) {
        let accounts = self.spent.iter().map(|[overall, _]| overall);
        (accounts.clone().map(|spent| spent.cost).sum(), accounts.map(|spent| spent.money).sum())
    }
}

/// The requests that this run's input has named so far, and which of them are due.
#[derive(Default)]
pub(crate) struct Intake {
    pub(crate) loaded: Loaded,
    /// The requests that are to be fetched, and that the run has not taken yet.
    pub(crate) due: Vec<Due>,
    /// How many of the requests that have come due are refreshes.
    pub(crate) refreshes: u64,
    /// Whether the job's pages are the sandbox's, if that is known.
    pub(crate) is_sandbox: Option<bool>,
    /// This run sends its tries to a different address than the job's first pages came from.
    pub(crate) has_moved: bool,
    /// The requests that this run's input names.
    pub(super) seen: RequestSet,
    /// The requests that have come due in this run. No request comes due twice.
    taken: RequestSet,
    pub(super) lastmods: Lastmods,
    /// The named requests that have not yet been checked for being due.
    named: VecDeque<i64>,
    pub(super) sitemaps: Sitemaps,
    /// The invalid lines of what was last added.
    pub(super) invalid: Vec<i64>,
    pub(crate) crawl: LinkFollower,
    /// The requests that ended before this run, and whose rows have not been delivered.
    undelivered: VecDeque<u32>,
}

impl Intake {
    /// Reads the plan's input, all or nothing. A dry run changes nothing.
    pub(crate) fn load(db: &Connection, setup: &Setup) -> Result<Self, Error> {
        let mut intake = Self::default();
        if setup.is_a_dry_run {
            let _rolled_back = db.unchecked_transaction()?;
            recover::end_open_tries(db, setup, &mut Default::default())?;
            intake.read(db, setup)?;
            intake.begin(db, setup)?;
            intake.lastmods.bring_up_to(setup.began);
            let plan = setup
                .rules
                .keep_fresh()
                .map(|target| RefreshPlan::read(db, setup, &intake, target));
            intake.loaded.freshness = plan.transpose()?.map(|mut plan| plan.freshness());
            return Ok(intake);
        }
        super::transact(db, &setup.folder, || intake.read(db, setup))?;
        // A second transaction, because `begin` reads files that the first may have moved.
        super::transact(db, &setup.folder, || intake.begin(db, setup))?;
        super::shrink_cache(db)?;
        intake.mark_the_unlisted(db, setup).map(|()| intake)
    }

    /// Adds an input to an open job. Returns how many requests are new, and the invalid lines' ids.
    pub(crate) fn add(
        &mut self,
        db: &Connection,
        setup: &Setup,
        source: &Source,
        options: &input::Options,
    ) -> Result<(u64, Vec<i64>), Error> {
        let (before, due) = (self.loaded.added, self.due.len());
        let last = last_request(db)?;
        let options = input::Options { provider: setup.rules.provider(), ..options.clone() };
        let mut named = Vec::new();
        self.invalid.clear();
        let added = super::transact(db, &setup.folder, || {
            let mut loader = Loader::new(db, setup, self);
            if !matches!(source, Source::Urls(_) | Source::Objects(_)) {
                loader.start(&source.name(), false)?;
            }
            let read = loader.add_all(|each| input::read(source, &options, each), |_| {});
            named.extend(&self.named);
            match read? {
                Ok(()) | Err(InputError::Empty) => self.find_due(db, setup),
                Err(cause) => Err(cause.into()),
            }
        });
        if added.is_err() {
            // Forget the ids of the rows that were rolled back, since SQLite will reuse them.
            named.iter().for_each(|&id| self.seen.remove(id));
            self.seen.truncate(last);
            self.sitemaps.named.retain(|&id, _| self.seen.contains(id));
            self.named.clear();
            self.due.drain(due..).for_each(|due| self.taken.remove(due.id));
        }
        added.map(|()| (self.loaded.added - before, std::mem::take(&mut self.invalid)))
    }

    /// Follows the links of the pages that have been committed since this was last called.
    pub(crate) fn follow_links(&mut self, db: &Connection, setup: &Setup) -> Result<(), Error> {
        super::transact_lightly(db, || self.find_due(db, setup))
    }

    /// The next row that ended in an earlier run, is not due again, and has yet to be handed over.
    pub(crate) fn next_undelivered(&mut self) -> Option<i64> {
        iter::from_fn(|| self.undelivered.pop_front().map(i64::from))
            .find(|&id| !self.taken.contains(id))
    }

    /// Reads the sitemaps and the robots.txt files among these requests, which have just ended.
    pub(crate) fn read_sitemaps(
        &mut self,
        db: &Connection,
        setup: &Setup,
        ended: &[i64],
    ) -> Result<(), Error> {
        if !ended.iter().any(|&id| self.sitemaps.has(id) || self.crawl.robots.is_awaited(id)) {
            return Ok(());
        }
        super::transact(db, &setup.folder, || {
            for &id in ended {
                self.loaded.estimate.pending -= u64::from(self.sitemaps.is_named(id));
                sitemaps::read(&mut Loader::new(db, setup, self), id)?;
                let waited = self.crawl.robots.read(db, setup, id)?;
                waited.into_iter().for_each(|page| self.crawl.revisit(page));
            }
            self.find_due(db, setup)
        })?;
        Ok(())
    }

    /// Makes these requests due, in this order. Returns the ids that have already been due in this
    /// run.
    pub(crate) fn refresh(&mut self, db: &Connection, ids: &[u32]) -> rusqlite::Result<Vec<i64>> {
        let (_reading, mut taken) = (db.unchecked_transaction()?, Vec::new());
        for (turn, id) in (0..).zip(ids.iter().map(|&id| i64::from(id))) {
            if !self.taken.insert(id) {
                taken.push(id);
                continue;
            }
            self.due.push(Named::read(db, id)?.as_a_refresh(db, turn)?);
            self.refreshes += 1;
        }
        Ok(taken)
    }

    /// Whether unread sitemaps may add more requests.
    pub(crate) fn awaits_sitemaps(&self) -> bool {
        self.sitemaps.unread() > 0
    }

    pub(crate) fn unread_sitemaps(&self) -> Vec<i64> {
        self.sitemaps.named.keys().copied().collect()
    }

    /// Marks the requests that this run's input does not name, once the whole input is known.
    pub(crate) fn mark_the_unlisted(&self, db: &Connection, setup: &Setup) -> Result<(), Error> {
        if self.awaits_sitemaps() {
            return Ok(());
        }
        super::transact(db, &setup.folder, || {
            let mut update = db.prepare("UPDATE requests SET is_listed = 0 WHERE id = ?")?;
            let mut select =
                db.prepare("SELECT id FROM requests WHERE is_listed AND state != 'invalid'")?;
            for id in select.query_map([], |row| row.get(0))? {
                let id = id?;
                if !self.seen.contains(id) {
                    update.execute([id])?;
                }
            }
            Ok(())
        })
    }

    /// Records that the input names a request, and returns whether this is the first time.
    pub(super) fn name(&mut self, id: i64) -> bool {
        let is_new = self.seen.insert(id);
        self.named.extend(is_new.then_some(id));
        is_new
    }

    fn read(&mut self, db: &Connection, setup: &Setup) -> Result<(), Error> {
        let Setup { plan, rules, .. } = setup;
        // Invalid lines are read afresh, so that a corrected line disappears. With no input, only
        // the sitemaps' invalid lines are read afresh.
        let of_a_file =
            "coalesce(input IN (SELECT id FROM inputs WHERE name NOT LIKE 'http%://%'), 0)";
        let stays = if plan.sources.is_empty() { of_a_file } else { "0" };
        remove(db, &format!("state = 'invalid' AND NOT {stays}"))?;
        sameness::adopt_options(db, setup)?;
        sameness::check_variants(db, setup)?;
        sameness::adopt_addresses(db, &setup.client, self)?;
        bill::adopt_prices(db, rules)?;
        bill::adopt_cap(db, setup)?;
        spellings::list_all(db, rules, &setup.defaults)?;
        spellings::find_repeats(db)?;
        remove(db, "id IN (SELECT id FROM repeats)")?;
        db.execute(
            "UPDATE job SET missing_ok = ?, outlook = NULL, freshness = NULL",
            [plan.missing_ok],
        )?;
        self.loaded.dropped_fields = fields::adopt(db, setup)?;
        self.loaded.drops_links = super::links::are_dropped(db, setup)?;
        // Under `keep_fresh` most rows are not fetched, so clear what earlier refreshes found.
        self.loaded.is_kept_fresh = rules.keep_fresh().is_some();
        if self.loaded.is_kept_fresh {
            db.execute("UPDATE requests SET changed = NULL WHERE changed IS NOT NULL", [])?;
        }
        due::check_words(db, &plan.resend)?;
        match plan.sources.is_empty() {
            true => self.name_the_stored(db, setup)?,
            false => read_sources(&mut Loader::new(db, setup, self))?,
        }
        if plan.accept_loss && !setup.folder.as_os_str().is_empty() {
            history::adopt_pages(
                db,
                &setup.folder,
                rules.account_names().next().unwrap_or_default(),
            )?;
        }
        // Recheck before finding what is due, so that a page which passes now is not bought again.
        self.loaded.rechecked = recheck(db, setup)?;
        self.loaded.spent = bill::spent(db, rules)?;
        Ok(())
    }

    /// With no input, uses the last run's input and every pending request. Links are followed anew.
    fn name_the_stored(&mut self, db: &Connection, setup: &Setup) -> rusqlite::Result<()> {
        let mut select = db.prepare(
            "SELECT id, is_sitemap FROM requests
             WHERE (state = 'pending' OR is_listed AND state != 'invalid')
                 AND NOT is_robots AND NOT (? AND parent IS NOT NULL)",
        )?;
        for row in select.query_map([setup.follows_links()], |row| row.try_into())? {
            let (id, is_sitemap): (_, bool) = row?;
            self.name(id);
            self.loaded.requests += u64::from(!is_sitemap);
            if is_sitemap {
                self.sitemaps.name(id, Listing::default());
            }
        }
        Ok(())
    }

    fn begin(&mut self, db: &Connection, setup: &Setup) -> Result<(), Error> {
        self.crawl = LinkFollower::begin(db, setup)?;
        self.find_due(db, setup)
    }

    /// Finds which of the named requests are due. Stored sitemaps and links may name more on the
    /// way.
    fn find_due(&mut self, db: &Connection, setup: &Setup) -> Result<(), Error> {
        while self.find_next_due(db, setup)? {}
        self.named.shrink_to_fit();
        if !self.due.is_empty() {
            for id in std::mem::take(&mut self.crawl.robots.outdated) {
                self.take_again(db, setup, id)?;
            }
        }
        self.loaded.found = self.crawl.followed.urls;
        self.loaded.unread_sitemaps = self.sitemaps.unread();
        if setup.buys_freshness() && !self.awaits_sitemaps() {
            for id in self.lastmods.take_dropped(db, &self.seen)? {
                self.take_again(db, setup, id)?;
            }
        }
        Ok(())
    }

    /// Returns false when there is nothing left to do.
    fn find_next_due(&mut self, db: &Connection, setup: &Setup) -> Result<bool, Error> {
        let Some(id) = self.named.pop_front() else {
            return crawl::visit_next(&mut Loader::new(db, setup, self));
        };
        let named = Named::read(db, id)?;
        match named.due(db, setup)? {
            Some(due) => self.take(db, setup, &named, due)?,
            None => {
                self.undelivered.extend(named.is_undelivered.then_some(id as u32));
                sitemaps::read(&mut Loader::new(db, setup, self), id)?;
            }
        }
        self.crawl.reach(id);
        Ok(true)
    }

    /// Makes a request that has ended due again.
    pub(super) fn take_again(
        &mut self,
        db: &Connection,
        setup: &Setup,
        id: i64,
    ) -> Result<(), Error> {
        let named = Named::read(db, id)?;
        self.take(db, setup, &named, named.as_a_refresh(db, 0)?)
    }

    pub(super) fn take(
        &mut self,
        db: &Connection,
        setup: &Setup,
        named: &Named,
        mut due: Due,
    ) -> Result<(), Error> {
        if !self.taken.insert(due.id) {
            return Ok(());
        }
        let most = self.loaded.estimate.add(db, named, setup)?;
        if !due.is_a_refresh {
            due.credits = due::saturate_u32(most);
        }
        self.refreshes += u64::from(due.is_a_refresh);
        self.loaded.too_old += u64::from(due.is_a_refresh && !named.is_sitemap);
        self.due.push(due);
        Ok(())
    }
}

fn read_sources(loader: &mut Loader<'_>) -> Result<(), Error> {
    let Plan { sources, input: options, .. } = &loader.setup.plan;
    let options = &input::Options { provider: loader.setup.rules.provider(), ..options.clone() };
    let is_alone = sources.len() == 1;
    for source in sources {
        let name = source.name();
        loader.start(&name, is_alone)?;
        match loader.add_all(|each| input::read(source, options, each), |_| {})? {
            Ok(()) => {}
            Err(cause @ (InputError::Open { .. } | InputError::SitemapUrl(_))) => Err(cause)?,
            Err(cause) if is_alone => Err(cause)?,
            Err(InputError::Empty) => loader.intake.loaded.notes.push((Some(name), Note::Empty)),
            Err(cause) => Err(Error::OneInput { name, cause })?,
        }
    }
    let loaded = &loader.intake.loaded;
    if loaded.requests + loaded.other_shards + loader.intake.sitemaps.unread() == 0 {
        let example = loaded.invalid_examples.first().cloned();
        return Err(example.map_or(InputError::Empty.into(), Error::NothingUsable));
    }
    // A misspelt name would buy every page without its parameter.
    let is_taken = |name: &&String| {
        let mut notes = loaded.notes.iter();
        notes.any(|(_, note)| matches!(note, Note::ParamColumns(names) if names.contains(name)))
    };
    let unknown = options.param_columns.iter().find(|name| !is_taken(name));
    unknown.map_or(Ok(()), |name| Err(Error::UnknownParamColumn(name.clone())))
}

pub(super) fn last_request(db: &Connection) -> rusqlite::Result<i64> {
    db.query_row("SELECT coalesce(max(id), 0) FROM requests", [], |row| row.get(0))
}

/// Deletes the requests that meet an SQL condition. Their tries stay on the bill.
pub(super) fn remove(db: &Connection, condition: &str) -> rusqlite::Result<()> {
    db.execute_batch(&format!(
        "CREATE TEMP TABLE removed AS SELECT id FROM requests WHERE {condition};
         DELETE FROM ids WHERE request IN removed;
         DELETE FROM cells WHERE request IN removed;
         DELETE FROM pages WHERE request IN removed;
         DELETE FROM links WHERE request IN removed;
         DELETE FROM changes WHERE request IN removed;
         DELETE FROM past_tries WHERE request IN removed;
         UPDATE tries SET request = NULL WHERE request IN removed;
         DELETE FROM requests WHERE id IN removed;
         DROP TABLE removed"
    ))
}
