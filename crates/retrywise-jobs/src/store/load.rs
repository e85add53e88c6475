//! Brings the input into the store. The caller's transaction makes it all or nothing.

use std::collections::BTreeMap;
use std::ops::Add;
use std::path::Path;

use retrywise_core::{Cost, Money, Rules};
use retrywise_input::{self as input, Defaults, InputError, Note};
use rusqlite::Connection;

use super::fields::FieldsColumn;
use super::loader::{Loader, Seen};
use super::options::Options;
use super::recheck::{Rechecked, recheck};
use super::refresh::Due;
use super::resend::resend;
use super::sitemaps::{self, Sitemap, Suspect};
use super::status::{Tally, tally};
use super::{Estimate, charges, history, prices, spellings};
use crate::error::Error;
use crate::job::Plan;

/// What the input held, and what the job has left to do.
#[derive(Debug, Default)]
pub struct Loaded {
    /// What the readers had to guess, with the input's name if there are several.
    pub notes: Vec<(Option<String>, Note)>,
    /// Distinct requests in the input.
    pub requests: u64,
    /// How many of them the job had not seen before.
    pub added: u64,
    /// Lines that repeat an earlier one.
    pub duplicates: u64,
    /// Lines that are not usable.
    pub invalid: u64,
    /// The first few of those: each with its place and its problem.
    pub invalid_examples: Vec<String>,
    /// Lines left to other shards.
    pub other_shards: u64,
    /// Sitemaps that the job has fetched, and whose entries count here.
    pub sitemaps: u64,
    /// Those that are named, and not read yet.
    pub(super) unread: Vec<Sitemap>,
    /// The pages that may be sitemaps, by their requests.
    pub(super) suspects: BTreeMap<i64, Suspect>,
    /// Pages come due only once in a run, however many rounds it has.
    has_begun_refreshes: bool,
    /// The requests that the input has named so far.
    pub(super) seen: Seen,
    /// Pages on disk that this run's checks judge otherwise than the last run's.
    pub rechecked: Rechecked,
    /// Requests that had been set aside and are to be sent again.
    pub resent: u64,
    /// Pages that are to be fetched again.
    pub too_old: u64,
    /// What is left to send.
    pub estimate: Estimate,
    /// The job as it stands with this input.
    pub(crate) tally: Tally,
    /// What earlier runs have spent of the cap, through each account.
    pub(crate) spent: Vec<Cost>,
    /// Where the job's first pages came from, if this run would send its tries elsewhere.
    pub other_address: Option<String>,
    /// Files that are named as pages, and are no request's.
    pub(crate) strays: Vec<String>,
    pub(super) is_a_dry_run: bool,
}

impl Loaded {
    /// How many sitemaps must be fetched before all requests are known.
    pub fn unread_sitemaps(&self) -> u64 {
        self.unread.len() as u64
    }

    /// What earlier runs have spent of the cap.
    pub fn spent(&self) -> Cost {
        self.spent.iter().copied().sum()
    }

    /// The same in money, if there is a price.
    pub fn money_spent(&self, rules: &Rules) -> Option<Money> {
        let accounts = rules.accounts().zip(&self.spent);
        accounts.filter_map(|(rules, &spent)| rules.tariff().of(spent)).reduce(Add::add)
    }
}

/// Nothing in `folder` is changed. Without one, there are no pages.
pub(crate) fn load(
    db: &Connection,
    folder: Option<&Path>,
    plan: &Plan,
    rules: &Rules,
    is_a_dry_run: bool,
) -> Result<Loaded, Error> {
    // Invalid lines are read afresh, so that one that has been put right is gone.
    remove(db, "state = 'invalid'")?;
    adopt_options(db, plan, rules)?;
    let defaults = Defaults::new(rules.provider(), &plan.defaults);
    spellings::list_all(db, rules, &defaults)?;
    spellings::find_repeats(db)?;
    remove(db, "id IN (SELECT id FROM repeats)")?;
    db.execute(
        "UPDATE job SET missing_ok = ?, offline = ?",
        [plan.missing_ok, rules.is_offline()],
    )?;

    let mut loaded = Loaded { is_a_dry_run, ..Loaded::default() };
    read_sources(&mut Loader::new(db, plan, rules, &mut loaded))?;
    if let Some(folder) = folder {
        if plan.accept_loss {
            loaded.strays = history::adopt_pages(db, folder)?;
        }
        // Before any resending, so that a page which passes now is not bought again.
        loaded.rechecked = recheck(db, folder, rules, &defaults)?;
    }
    loaded.resent = resend(db, folder, &plan.resend)?;
    prices::adopt(db, rules)?;
    sitemaps::read_stored(&mut Loader::new(db, plan, rules, &mut loaded), folder)?;
    loaded.other_address = adopt_address(db, &plan.address)?;
    sum_up(db, folder, plan, rules, &mut loaded)?;
    loaded.spent = charges::spent(db, rules)?;
    Ok(loaded)
}

/// Adds the entries of the sitemaps that have just been fetched.
pub(crate) fn load_sitemaps(
    db: &Connection,
    folder: &Path,
    plan: &Plan,
    rules: &Rules,
    loaded: &mut Loaded,
) -> Result<(), Error> {
    sitemaps::read_fetched(&mut Loader::new(db, plan, rules, loaded), folder)?;
    sum_up(db, Some(folder), plan, rules, loaded)
}

/// Adds the entries of the pages that have turned out to be sitemaps. Says whether there were any.
pub(crate) fn load_suspects(
    db: &Connection,
    folder: &Path,
    plan: &Plan,
    rules: &Rules,
    loaded: &mut Loaded,
) -> Result<bool, Error> {
    let transaction = db.unchecked_transaction()?;
    let any = sitemaps::read_suspects(&mut Loader::new(db, plan, rules, loaded), folder)?;
    if any {
        sum_up(db, Some(folder), plan, rules, loaded)?;
    }
    transaction.commit()?;
    Ok(any)
}

fn read_sources(loader: &mut Loader<'_>) -> Result<(), Error> {
    let Plan { sources, input: options, .. } = loader.plan;
    let options = &input::Options { provider: loader.rules.provider(), ..options.clone() };
    let is_alone = sources.len() == 1;
    for source in sources {
        let name = source.name();
        loader.start(&name, is_alone)?;
        match loader.add_all(|each| input::read(source, options, each), |_| {})? {
            Ok(()) => {}
            Err(cause @ (InputError::Open { .. } | InputError::SitemapUrl(_))) => Err(cause)?,
            Err(cause) if is_alone => Err(cause)?,
            Err(InputError::Empty) => loader.loaded.notes.push((Some(name), Note::Empty)),
            Err(cause) => Err(Error::OneInput { name, cause })?,
        }
    }
    let loaded = &loader.loaded;
    if loaded.requests + loaded.other_shards + loaded.unread_sitemaps() == 0 {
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

fn sum_up(
    db: &Connection,
    folder: Option<&Path>,
    plan: &Plan,
    rules: &Rules,
    loaded: &mut Loaded,
) -> Result<(), Error> {
    if let Some(folder) = folder.filter(|_| loaded.unread.is_empty() && !loaded.has_begun_refreshes)
    {
        loaded.has_begun_refreshes = true;
        loaded.too_old =
            Due { db, folder, rules, resend: &plan.resend }.begin_pages(&loaded.seen)?;
    }
    loaded.estimate = Estimate::of(db, rules, &Defaults::new(rules.provider(), &plan.defaults))?;
    let dearest_route = if rules.shapes_requests() { loaded.estimate.dearest.credits } else { 0 };
    db.execute("UPDATE job SET dearest_route = ?", [dearest_route])?;
    loaded.tally = tally(db)?;
    Ok(())
}

/// Deletes the requests that meet a condition, and all that refers to them.
fn remove(db: &Connection, condition: &str) -> rusqlite::Result<()> {
    db.execute_batch(&format!(
        "CREATE TEMP TABLE removed AS SELECT id FROM requests WHERE {condition};
         DELETE FROM ids WHERE request IN removed;
         DELETE FROM cells WHERE request IN removed;
         DELETE FROM charges WHERE request IN removed;
         DELETE FROM requests WHERE id IN removed;
         DROP TABLE removed"
    ))
}

/// Notes where tries go until there is a page, and returns that address if it is not this one.
fn adopt_address(db: &Connection, address: &str) -> rusqlite::Result<Option<String>> {
    let has_a_page = "SELECT 1 FROM requests WHERE file IS NOT NULL";
    db.execute(&format!("UPDATE job SET address = ? WHERE NOT EXISTS ({has_a_page})"), [address])?;
    let first: String = db.query_row("SELECT address FROM job", [], |row| row.get(0))?;
    Ok(Some(first).filter(|first| first != address))
}

/// New options make new requests of all the rows. That is harmless only while nothing is bought.
fn adopt_options(db: &Connection, plan: &Plan, rules: &Rules) -> Result<(), Error> {
    let options = Options::new(rules.provider(), &plan.defaults);
    let damaged = |error: serde_json::Error| Error::Damaged(error.to_string());
    let stored: Option<String> = db.query_row("SELECT options FROM job", [], |row| row.get(0))?;
    let stored = stored.map(|json| serde_json::from_str::<Options>(&json)).transpose();
    let stored = stored.map_err(damaged)?.map(|stored| stored.updated(&options));
    if let Some(earlier) = stored.filter(|earlier| *earlier != options) {
        let bought =
            "SELECT 1 FROM requests WHERE NOT is_sitemap AND (credits + credits_uncertain > 0
                      OR state NOT IN ('pending', 'held', 'rejected', 'exhausted'))";
        if db.prepare(bought)?.exists([])? {
            return Err(Error::Changed(earlier.difference(&options, rules.provider())));
        }
        start_over(db, plan, rules)?;
    }
    let json = serde_json::to_string(&options).map_err(damaged)?;
    db.execute("UPDATE job SET options = ?, command = ?", [&json, &plan.command])?;
    Ok(())
}

/// Adds the stored pages' rows again under the new options. Their input may be gone by now.
fn start_over(db: &Connection, plan: &Plan, rules: &Rules) -> rusqlite::Result<()> {
    db.execute_batch(
        "CREATE TEMP TABLE earlier AS
             SELECT input, requests.line, ids.id, url, fields, columns
             FROM requests LEFT JOIN ids ON ids.request = requests.id
                 LEFT JOIN cells ON cells.request = requests.id
             WHERE NOT is_sitemap ORDER BY requests.id, ids.line;
         DELETE FROM lanes WHERE tier >= 0",
    )?;
    remove(db, "NOT is_sitemap")?;
    spellings::reset(db)?;
    let mut loaded = Loaded::default();
    let mut loader = Loader::new(db, plan, rules, &mut loaded);
    let mut select = db.prepare("SELECT * FROM earlier")?;
    for row in select.query_map([], |row| row.try_into())? {
        let (input, line, id, url, FieldsColumn(fields), columns): (
            _,
            _,
            Option<String>,
            String,
            _,
            _,
        ) = row?;
        loader.input = input;
        // One that the new options make invalid is reported when the input brings it again.
        if let Ok(request) = loader.request(&url, &fields)? {
            loader.add_request(line, id.as_slice(), columns, &request, &fields)?;
        }
    }
    db.execute_batch("DROP TABLE earlier")
}
