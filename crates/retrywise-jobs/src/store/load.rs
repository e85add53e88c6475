//! Brings the input into the store. The caller's transaction makes it all or nothing.

use std::ops::{Add, ControlFlow};
use std::path::Path;

use retrywise_core::{Cost, Fetch, Identity, Money, Request, Rules};
use rusqlite::{Connection, OptionalExtension, params};

use super::options::Options;
use super::recheck::{Rechecked, recheck};
use super::resend::resend;
use super::status::{Tally, tally};
use super::{Estimate, charges, history, prices};
use crate::error::Error;
use crate::input::{self, BadLine, Entry, Line, Notes};
use crate::job::Plan;
use crate::row::{Defaults, RowFields};

/// How many invalid lines are kept to show the user. `results.jsonl` has them all.
const EXAMPLES: usize = 5;

/// What the input held, and what the job has left to do.
#[derive(Debug, Default)]
pub struct Loaded {
    /// What the reader had to guess.
    pub notes: Notes,
    /// Distinct requests in the input.
    pub requests: u64,
    /// How many of them the job had not seen before.
    pub added: u64,
    /// Lines that repeat an earlier one.
    pub duplicates: u64,
    /// Lines that are not usable.
    pub invalid: u64,
    /// The first few of those: the line's number, and its problem.
    pub invalid_examples: Vec<(u64, String)>,
    /// Lines left to other shards.
    pub other_shards: u64,
    /// Pages on disk that this run's checks judge otherwise than the last run's.
    pub rechecked: Rechecked,
    /// Requests that had been set aside and are to be sent again.
    pub resent: u64,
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
}

impl Loaded {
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
) -> Result<Loaded, Error> {
    // Invalid lines are read afresh, so that one that has been put right is gone.
    db.execute_batch(
        "DELETE FROM ids WHERE request IN (SELECT id FROM requests WHERE state = 'invalid');
         DELETE FROM requests WHERE state = 'invalid'",
    )?;
    adopt_options(db, plan, rules)?;

    let mut loader = Loader::new(db, plan, rules);
    let mut stored = Ok(());
    let notes = input::read(&plan.source, &plan.input, |line| {
        stored = loader.add(line);
        if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    stored?;
    let mut loaded = Loaded { notes, ..loader.loaded };
    if loaded.requests + loaded.other_shards == 0
        && let Some((line, problem)) = loaded.invalid_examples.drain(..).next()
    {
        return Err(Error::NothingUsable { line, problem });
    }

    if let Some(folder) = folder {
        if plan.accept_loss {
            loaded.strays = history::adopt_pages(db, folder)?;
        }
        // Before any resending, so that a page which passes now is not bought again.
        loaded.rechecked = recheck(db, folder, rules, &loader.defaults)?;
    }
    loaded.resent = resend(db, folder, &plan.resend)?;
    loaded.estimate = Estimate::of(db, rules, &loader.defaults)?;
    let dearest_route = if rules.shapes_requests() { loaded.estimate.dearest.credits } else { 0 };
    db.execute("UPDATE job SET dearest_route = ?", [dearest_route])?;
    prices::adopt(db, rules)?;
    loaded.tally = tally(db)?;
    loaded.spent = charges::spent(db, rules)?;
    loaded.other_address = adopt_address(db, &plan.address)?;
    Ok(loaded)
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
        let bought = "SELECT 1 FROM requests WHERE credits + credits_uncertain > 0
                      OR state NOT IN ('pending', 'held', 'rejected', 'exhausted')";
        if db.prepare(bought)?.exists([])? {
            return Err(Error::Changed(earlier.difference(&options)));
        }
        start_over(db, plan, rules)?;
    }
    let json = serde_json::to_string(&options).map_err(damaged)?;
    db.execute("UPDATE job SET options = ?, command = ?", [&json, &plan.command])?;
    Ok(())
}

/// Adds the stored rows again under the new options. Their input may be gone by now.
fn start_over(db: &Connection, plan: &Plan, rules: &Rules) -> rusqlite::Result<()> {
    db.execute_batch(
        "CREATE TEMP TABLE earlier AS
             SELECT requests.line, ids.id, url, fields
             FROM requests LEFT JOIN ids ON request = requests.id ORDER BY requests.id, ids.line;
         DELETE FROM requests; DELETE FROM ids; DELETE FROM lanes; DELETE FROM charges",
    )?;
    let mut loader = Loader::new(db, plan, rules);
    let mut select = db.prepare("SELECT * FROM earlier")?;
    for row in select.query_map([], |row| row.try_into())? {
        let (line, id, url, fields): (u64, Option<String>, String, RowFields) = row?;
        // One that the new options make invalid is reported when the input brings it again.
        if let Ok(request) = loader.request(&url, &fields)? {
            loader.add_request(line, id.as_slice(), &request, &fields)?;
        }
    }
    db.execute_batch("DROP TABLE earlier")
}

struct Loader<'a> {
    db: &'a Connection,
    plan: &'a Plan,
    rules: &'a Rules,
    defaults: Defaults,
    /// A bit for each request that this input has named so far.
    seen: Vec<u64>,
    loaded: Loaded,
}

impl<'a> Loader<'a> {
    fn new(db: &'a Connection, plan: &'a Plan, rules: &'a Rules) -> Self {
        let defaults = Defaults::new(rules.provider(), &plan.defaults);
        Self { db, plan, rules, defaults, seen: Vec::new(), loaded: Loaded::default() }
    }

    fn add(&mut self, Line { number, ids, entry }: Line) -> rusqlite::Result<()> {
        let is_ours = match &entry {
            Ok(Entry { url, fields }) => {
                let body = fields.own.body.as_deref().unwrap_or_default();
                self.plan.shard.owns(&[url.as_bytes(), body])
            }
            Err(_) => self.plan.shard.owns(&[&number.to_le_bytes()]),
        };
        if !is_ours {
            self.loaded.other_shards += 1;
            return Ok(());
        }
        match entry {
            Ok(Entry { url, fields }) => match self.request(&url, &fields)? {
                Ok(request) => self.add_request(number, &ids, &request, &fields),
                Err(problem) => self.add_invalid(number, &ids, &input::excerpt(&url), problem),
            },
            Err(BadLine { text, problem }) => {
                self.add_invalid(number, &ids, &text, problem.to_string())
            }
        }
    }

    /// The row's request, or why it is invalid. One that the job has is not refused now, as it
    /// may have been bought under a release that knew of fewer conflicts.
    fn request(&self, url: &str, fields: &RowFields) -> rusqlite::Result<Result<Request, String>> {
        let request = match fields.request(url, &self.defaults) {
            Ok(request) => request,
            Err(error) => return Ok(Err(error.to_string())),
        };
        Ok(match Fetch::routed(self.rules.call(&request), request.clone()) {
            Err(error) if self.find(request.identity())?.is_none() => Err(error.to_string()),
            _ => Ok(request),
        })
    }

    fn find(&self, identity: Identity) -> rusqlite::Result<Option<i64>> {
        let mut find = self.db.prepare_cached("SELECT id FROM requests WHERE identity = ?")?;
        find.query_row([identity.0], |row| row.get(0)).optional()
    }

    fn add_request(
        &mut self,
        line: u64,
        ids: &[String],
        request: &Request,
        fields: &RowFields,
    ) -> rusqlite::Result<()> {
        // The first release told requests apart by their URLs as written, and its rows stand.
        let (as_written, identity) = (request.identity(), self.rules.provider().identity(request));
        let found = match self.find(as_written)? {
            None if identity != as_written => self.find(identity)?,
            found => found,
        };
        let stored = match found {
            Some(stored) => stored,
            None => {
                self.loaded.added += 1;
                let insert = "INSERT INTO requests (identity, lane, line, url, fields, state)
                              VALUES (?, ?, ?, ?, ?, 'pending')";
                let values = params![identity.0, self.queue(request)?, line, request.url(), fields];
                self.db.prepare_cached(insert)?.insert(values)?
            }
        };
        if self.first_sight(stored) {
            self.loaded.requests += 1;
        } else {
            self.loaded.duplicates += 1;
        }
        self.add_ids(stored, ids, line)
    }

    fn add_invalid(
        &mut self,
        line: u64,
        ids: &[String],
        text: &str,
        problem: String,
    ) -> rusqlite::Result<()> {
        let insert = "INSERT INTO requests (line, url, state, reason) VALUES (?, ?, 'invalid', ?)";
        let stored = self.db.prepare_cached(insert)?.insert(params![line, text, problem])?;
        self.loaded.invalid += 1;
        if self.loaded.invalid_examples.len() < EXAMPLES {
            self.loaded.invalid_examples.push((line, problem));
        }
        self.add_ids(stored, ids, line)
    }

    fn add_ids(&self, request: i64, ids: &[String], line: u64) -> rusqlite::Result<()> {
        for id in ids {
            let mut insert =
                self.db.prepare_cached("INSERT OR IGNORE INTO ids VALUES (?, ?, ?)")?;
            insert.execute(params![request, id, line])?;
        }
        Ok(())
    }

    fn queue(&self, request: &Request) -> rusqlite::Result<i64> {
        // A queue's price outlives the run's routes, so it is that of the request alone.
        let sent =
            (!self.rules.shapes_requests()).then(|| self.rules.as_sent(request.clone()).ok());
        let terms = self.rules.provider().terms(sent.flatten().as_ref().unwrap_or(request));
        let host = request.host();
        let values = params![host, terms.tier, terms.price.least, terms.price.most];
        let find = "SELECT id, least <= ?3 AND most >= ?4 FROM lanes WHERE host = ?1 AND tier = ?2";
        let found = self.db.prepare_cached(find)?.query_row(values, |row| row.try_into());
        if let Some((queue, true)) = found.optional()? {
            return Ok(queue);
        }
        // Rows of one tier can differ in their extras, and the queue's price must span them all.
        let upsert = "INSERT INTO lanes VALUES (NULL, ?1, ?2, ?3, ?4)
                      ON CONFLICT DO UPDATE SET least = min(least, ?3), most = max(most, ?4)
                      RETURNING id";
        self.db.prepare_cached(upsert)?.query_row(values, |row| row.get(0))
    }

    fn first_sight(&mut self, request: i64) -> bool {
        let (word, bit) = (request as usize / 64, 1 << (request % 64));
        self.seen.resize(self.seen.len().max(word + 1), 0);
        let first = self.seen[word] & bit == 0;
        self.seen[word] |= bit;
        first
    }
}
