//! Stores the rows of an input, each request once.

use std::ops::ControlFlow;

use retrywise_core::{Fetch, Request, Rules};
use retrywise_input::{
    self as input, BadLine, Defaults, Entry, InputError, Line, Notes, RowFields,
};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serializer;

use super::Loaded;
use super::fields::FieldsColumn;
use super::sitemaps::{Listing, Sitemap, Suspect};
use super::spellings::Spelling;
use crate::job::Plan;

/// How many invalid lines are kept to show the user. `results.jsonl` has them all.
const EXAMPLES: usize = 5;

/// A set of requests, with a bit for each.
#[derive(Debug, Default)]
pub(crate) struct Seen(Vec<u64>);

impl Seen {
    pub(super) fn iter(&self) -> impl Iterator<Item = i64> {
        let has = |&request: &i64| self.0[request as usize / 64] >> (request % 64) & 1 == 1;
        (0..self.0.len() as i64 * 64).filter(has)
    }

    /// Returns whether it is new to the set.
    pub(super) fn insert(&mut self, request: i64) -> bool {
        let (word, bit) = (request as usize / 64, 1 << (request % 64));
        self.0.resize(self.0.len().max(word + 1), 0);
        let is_new = self.0[word] & bit == 0;
        self.0[word] |= bit;
        is_new
    }
}

pub(super) struct Loader<'a> {
    pub(super) db: &'a Connection,
    pub(super) plan: &'a Plan,
    pub(super) loaded: &'a mut Loaded,
    pub(super) rules: &'a Rules,
    defaults: Defaults,
    /// The input that is being read.
    pub(super) input: Option<i64>,
    /// Its name, unless it is the only one.
    name: Option<String>,
    /// How fetched sitemaps lead to its rows.
    pub(super) listing: Listing,
}

impl<'a> Loader<'a> {
    pub(super) fn new(
        db: &'a Connection,
        plan: &'a Plan,
        rules: &'a Rules,
        loaded: &'a mut Loaded,
    ) -> Self {
        let defaults = Defaults::new(rules.provider(), &plan.defaults);
        Self {
            db,
            plan,
            loaded,
            rules,
            defaults,
            input: None,
            name: None,
            listing: Listing::default(),
        }
    }

    /// The rows that follow are this input's.
    pub(super) fn start(&mut self, name: &str, is_alone: bool) -> rusqlite::Result<()> {
        let upsert = "INSERT INTO inputs VALUES (NULL, ?1) ON CONFLICT DO UPDATE SET name = ?1
                      RETURNING id";
        self.input = self.db.prepare_cached(upsert)?.query_row([name], |row| row.get(0))?;
        self.name = (!is_alone).then(|| name.to_owned());
        Ok(())
    }

    /// Adds each row that `read` gives, once `vet` has seen it. The inner error is the input's.
    pub(super) fn add_all(
        &mut self,
        read: impl FnOnce(&mut dyn FnMut(Line) -> ControlFlow<()>) -> Result<Notes, InputError>,
        mut vet: impl FnMut(&mut Line),
    ) -> rusqlite::Result<Result<(), InputError>> {
        let mut stored = Ok(());
        let notes = read(&mut |mut line| {
            vet(&mut line);
            stored = self.add(line);
            if stored.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        stored?;
        Ok(notes.map(|notes| {
            self.loaded.notes.extend(notes.iter().map(|note| (self.name.clone(), note.clone())));
        }))
    }

    fn add(&mut self, Line { number, ids, columns, entry }: Line) -> rusqlite::Result<()> {
        let is_ours = match &entry {
            _ if self.listing.is_unshared => true,
            // Any sitemap may list pages of this share.
            Ok(Entry { url, fields, .. }) => {
                let body = fields.own.body.as_deref().unwrap_or_default();
                fields.is_sitemap || self.plan.shard.owns(&[url.as_bytes(), body])
            }
            Err(_) => self.plan.shard.owns(&[&number.to_le_bytes()]),
        };
        if !is_ours {
            self.loaded.other_shards += 1;
            return Ok(());
        }
        let columns = as_object(&columns)?;
        let (text, problem) = match entry {
            Ok(Entry { url, fields, may_be_sitemap }) => match self.request(&url, &fields)? {
                Ok(request) => {
                    let id = self.add_request(number, &ids, columns, &request, &fields)?;
                    if may_be_sitemap {
                        self.loaded.suspects.entry(id).or_insert(Suspect::new(self.listing));
                    }
                    return Ok(());
                }
                Err(problem) => (input::excerpt(&url), problem),
            },
            Err(BadLine { text, problem }) => (text, problem.to_string()),
        };
        let stored = self.add_invalid(number, &text, &problem)?;
        self.set_columns(stored, columns)?;
        self.add_ids(stored, &ids, number)
    }

    /// The row's request, or why it is invalid. One that the job has is not refused now, as it
    /// may have been bought under a release that knew of fewer conflicts.
    pub(super) fn request(
        &self,
        url: &str,
        fields: &RowFields,
    ) -> rusqlite::Result<Result<Request, String>> {
        let request = match fields.request(url, &self.defaults) {
            Ok(request) => request,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let find = || Spelling::of(&request, self.rules).find(self.db);
        Ok(match Fetch::new(self.rules, request.clone()) {
            Err(error) if find()?.is_none() => Err(error.to_string()),
            _ => Ok(request),
        })
    }

    pub(super) fn add_request(
        &mut self,
        line: u64,
        ids: &[String],
        columns: Option<String>,
        request: &Request,
        fields: &RowFields,
    ) -> rusqlite::Result<i64> {
        let spelling = Spelling::of(request, self.rules);
        let stored = match spelling.find(self.db)? {
            Some(stored) => stored,
            None => {
                self.loaded.added += u64::from(!fields.is_sitemap);
                let mut insert = self.db.prepare_cached(
                    "INSERT INTO requests (identity, lane, input, line, url, fields, is_sitemap, state)
                     VALUES (?, ?, ?, ?, ?, ?, ?, 'pending')",
                )?;
                let (queue, url) = (self.queue(request)?, request.url());
                let id = insert.insert(params![
                    spelling.as_written.0,
                    queue,
                    self.input,
                    line,
                    url,
                    FieldsColumn::json(fields)?,
                    fields.is_sitemap
                ])?;
                spelling.list(self.db, id, spelling.as_written)?;
                id
            }
        };
        match (self.loaded.seen.insert(stored), fields.is_sitemap) {
            (true, true) => {
                // The options may have changed, and a crash is billed at the queue's price.
                self.queue(request)?;
                self.loaded.unread.push(Sitemap { id: stored, listing: self.listing.deeper() });
            }
            (true, false) => {
                self.loaded.requests += 1;
                self.set_columns(stored, columns)?;
            }
            (false, is_sitemap) => self.loaded.duplicates += u64::from(!is_sitemap),
        }
        self.add_ids(stored, ids, line).map(|()| stored)
    }

    pub(super) fn add_invalid(
        &mut self,
        line: u64,
        text: &str,
        problem: &str,
    ) -> rusqlite::Result<i64> {
        self.loaded.invalid += 1;
        if self.loaded.invalid_examples.len() < EXAMPLES {
            let name = self.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
            self.loaded.invalid_examples.push(format!("{name}line {line}: {problem}"));
        }
        let insert = "INSERT INTO requests (input, line, url, state, reason)
                      VALUES (?, ?, ?, 'invalid', ?)";
        self.db.prepare_cached(insert)?.insert(params![self.input, line, text, problem])
    }

    /// The latest input's cells replace an earlier run's.
    fn set_columns(&self, request: i64, columns: Option<String>) -> rusqlite::Result<()> {
        let Some(columns) = columns else { return Ok(()) };
        let upsert = "INSERT INTO cells VALUES (?1, ?2)
                      ON CONFLICT DO UPDATE SET columns = ?2 WHERE columns != ?2";
        self.db.prepare_cached(upsert)?.execute(params![request, columns]).map(drop)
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
        // Sitemaps are fetched before any page, so they need queues of their own.
        let tier = if request.is_sitemap() { -1 } else { i16::from(terms.tier) };
        let values = params![host, tier, terms.price.least, terms.price.most];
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
}

/// A JSON object with its members in the input's order, if there are any.
fn as_object(columns: &[(String, String)]) -> rusqlite::Result<Option<String>> {
    if columns.is_empty() {
        return Ok(None);
    }
    let mut json = Vec::new();
    serde_json::Serializer::new(&mut json)
        .collect_map(columns.iter().map(|(name, text)| (name, text)))
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
    Ok(String::from_utf8(json).ok())
}
