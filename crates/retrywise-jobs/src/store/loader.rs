//! Stores the rows of an input, each request once.

use std::ops::ControlFlow;

use retrywise_core::{Fetch, Request};
use retrywise_input::{self as input, BadLine, Entry, InputError, Line, Note, RowParts};
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serializer;

use super::json::Json;
use super::lastmod::LastmodSource;
use super::parts::PartsColumn;
use super::sitemaps::Listing;
use super::spellings::Spelling;
use super::{Intake, Setup};

/// How many invalid lines are kept to show the user. `results.jsonl` has them all.
const EXAMPLES: usize = 5;

/// A set of requests, with a bit for each.
#[derive(Debug, Default)]
pub(super) struct RequestSet(Vec<u64>);

impl RequestSet {
    pub(super) fn contains(&self, request: i64) -> bool {
        self.0.get(request as usize / 64).is_some_and(|word| word >> (request % 64) & 1 == 1)
    }

    pub(super) fn remove(&mut self, request: i64) {
        self.0[request as usize / 64] &= !(1 << (request % 64));
    }

    /// Removes every request after this one.
    pub(super) fn truncate(&mut self, last: i64) {
        let end = 64 * self.0.len() as i64;
        (last + 1..end).for_each(|request| self.remove(request));
    }

    /// Adds a request, and returns whether it is new to the set.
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
    pub(super) setup: &'a Setup,
    pub(super) intake: &'a mut Intake,
    /// The id of the input that is being read.
    pub(super) input: Option<i64>,
    /// The input's name, unless it is the only input.
    name: Option<String>,
    /// How fetched sitemaps lead to this input's rows.
    pub(super) listing: Listing,
    pub(super) source: LastmodSource,
}

impl<'a> Loader<'a> {
    pub(super) fn new(db: &'a Connection, setup: &'a Setup, intake: &'a mut Intake) -> Self {
        let source = LastmodSource { sitemap: None, at: setup.began };
        Self { db, setup, intake, input: None, name: None, listing: Listing::default(), source }
    }

    /// Starts a new input. The rows added next belong to it.
    pub(super) fn start(&mut self, name: &str, is_alone: bool) -> rusqlite::Result<()> {
        let upsert = "INSERT INTO inputs VALUES (NULL, ?1) ON CONFLICT DO UPDATE SET name = ?1
                      RETURNING id";
        self.input = self.db.prepare_cached(upsert)?.query_row([name], |row| row.get(0))?;
        self.name = (!is_alone).then(|| name.to_owned());
        Ok(())
    }

    /// Adds each row that `read` gives, after `vet` has checked it. The outer error is the store's,
    /// and the inner error is the input's.
    pub(super) fn add_all(
        &mut self,
        read: impl FnOnce(&mut dyn FnMut(Line) -> ControlFlow<()>) -> Result<Vec<Note>, InputError>,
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
            self.intake
                .loaded
                .notes
                .extend(notes.iter().map(|note| (self.name.clone(), note.clone())));
        }))
    }

    pub(super) fn add(
        &mut self,
        Line { number, ids, columns, entry }: Line,
    ) -> rusqlite::Result<()> {
        let is_ours = match &entry {
            _ if self.listing.is_unshared => true,
            // Every shard reads every sitemap, since any may list this shard's pages.
            Ok(Entry { url, parts, .. }) => {
                let body = parts.own.body.as_deref().unwrap_or_default();
                parts.is_sitemap || self.setup.plan.shard.owns(&[url.as_bytes(), body])
            }
            Err(_) => self.setup.plan.shard.owns(&[&number.to_le_bytes()]),
        };
        if !is_ours {
            self.intake.loaded.other_shards += 1;
            return Ok(());
        }
        let lastmod = columns.iter().find(|(name, text)| name == "lastmod" && !text.is_empty());
        let (lastmod, columns) = (lastmod.map(|(_, text)| text.as_str()), as_object(&columns)?);
        let (text, problem) = match entry {
            Ok(Entry { url, parts, may_be_sitemap }) => match self.request(&url, &parts)? {
                Ok(request) => {
                    let id = self.add_request(number, &ids, columns, &request, &parts)?;
                    self.intake.lastmods.note(
                        self.db,
                        id,
                        lastmod,
                        self.source,
                        self.setup.began,
                    )?;
                    if may_be_sitemap {
                        self.intake.sitemaps.suspect(id, self.listing);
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

    /// The row's request, or why it is invalid. A request that the job already has is never
    /// refused, since it may have been bought under a release that checked for fewer conflicts.
    pub(super) fn request(
        &self,
        url: &str,
        parts: &RowParts,
    ) -> rusqlite::Result<Result<Request, String>> {
        let request = match parts.request(url, &self.setup.defaults) {
            Ok(request) => request,
            Err(error) => return Ok(Err(error.to_string())),
        };
        let find = || Spelling::of(&request, &self.setup.rules).find(self.db);
        Ok(match Fetch::new(&self.setup.rules, request.clone()) {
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
        parts: &RowParts,
    ) -> rusqlite::Result<i64> {
        let (stored, is_new) = self.find_or_insert(line, request, parts)?;
        self.intake.loaded.added += u64::from(is_new && !parts.is_sitemap);
        if !is_new && (self.setup.follows_links() || parts.is_sitemap) {
            self.take_from_the_crawl(stored)?;
        }
        match (self.intake.name(stored), parts.is_sitemap) {
            (true, true) => self.intake.sitemaps.name(stored, self.listing),
            (true, false) => {
                self.intake.loaded.requests += 1;
                self.set_columns(stored, columns)?;
                if !is_new && !ids.is_empty() {
                    self.drop_corrected_ids(stored, ids)?;
                }
            }
            (false, is_sitemap) => self.intake.loaded.duplicates += u64::from(!is_sitemap),
        }
        self.add_ids(stored, ids, line).map(|()| stored)
    }

    /// The id of a request, and whether it was inserted just now.
    pub(super) fn find_or_insert(
        &self,
        line: u64,
        request: &Request,
        parts: &RowParts,
    ) -> rusqlite::Result<(i64, bool)> {
        let spelling = Spelling::of(request, &self.setup.rules);
        if let Some(known) = spelling.find(self.db)? {
            return Ok((known, false));
        }
        let mut insert = self.db.prepare_cached(
            "INSERT INTO requests (identity, lane, input, line, url, parts, is_sitemap, state)
             VALUES (?, ?, ?, ?, ?, ?, ?, 'pending')",
        )?;
        let id = insert.insert(params![
            spelling.as_written.0,
            self.lane(request)?,
            self.input,
            line,
            request.url(),
            PartsColumn::json(parts)?,
            parts.is_sitemap
        ])?;
        spelling.list(self.db, id, spelling.as_written).map(|()| (id, true))
    }

    /// If this request was found through links, makes it a direct part of the input instead.
    fn take_from_the_crawl(&mut self, id: i64) -> rusqlite::Result<()> {
        let mut update = self.db.prepare_cached(
            "UPDATE requests SET parent = NULL, found_by = NULL, depth = 0, is_robots = 0
             WHERE id = ? AND (parent IS NOT NULL OR is_robots) RETURNING is_sitemap",
        )?;
        let was_robots: Option<bool> = update.query_row([id], |row| row.get(0)).optional()?;
        if let Some(was_robots) = was_robots.filter(|_| self.intake.seen.contains(id)) {
            self.intake.seen.remove(id);
            let found = &mut self.intake.crawl.followed.urls;
            *found = found.saturating_sub((!was_robots).into());
            self.intake.crawl.revisit(id);
        }
        Ok(())
    }

    pub(super) fn add_invalid(
        &mut self,
        line: u64,
        text: &str,
        problem: &str,
    ) -> rusqlite::Result<i64> {
        self.intake.loaded.invalid += 1;
        if self.intake.loaded.invalid_examples.len() < EXAMPLES {
            let name = self.name.as_ref().map(|name| format!("{name}, ")).unwrap_or_default();
            self.intake.loaded.invalid_examples.push(format!("{name}line {line}: {problem}"));
        }
        let insert = "INSERT INTO requests (input, line, url, state, reason)
                      VALUES (?, ?, ?, 'invalid', ?)";
        let id =
            self.db.prepare_cached(insert)?.insert(params![self.input, line, text, problem])?;
        self.intake.invalid.push(id);
        Ok(id)
    }

    /// The latest input's cells replace an earlier run's.
    fn set_columns(&self, request: i64, columns: Option<String>) -> rusqlite::Result<()> {
        let Some(columns) = columns else { return Ok(()) };
        let upsert = "INSERT INTO cells VALUES (?1, ?2)
                      ON CONFLICT DO UPDATE SET columns = ?2 WHERE columns != ?2";
        self.db.prepare_cached(upsert)?.execute(params![request, columns]).map(drop)
    }

    /// Ids from different inputs add up. An input that is read again replaces its own.
    fn drop_corrected_ids(&self, request: i64, ids: &[String]) -> rusqlite::Result<()> {
        let mut delete = self.db.prepare_cached(
            "DELETE FROM ids WHERE request = ?1 AND id NOT IN (SELECT value FROM json_each(?3))
                 AND (SELECT input FROM requests WHERE id = ?1) = ?2",
        )?;
        delete.execute(params![request, self.input, Json(ids)]).map(drop)
    }

    fn add_ids(&self, request: i64, ids: &[String], line: u64) -> rusqlite::Result<()> {
        for id in ids {
            let mut insert =
                self.db.prepare_cached("INSERT OR IGNORE INTO ids VALUES (?, ?, ?)")?;
            insert.execute(params![request, id, line])?;
        }
        Ok(())
    }

    fn lane(&self, request: &Request) -> rusqlite::Result<i64> {
        // A lane (a host and a price tier) outlives this run's routes, so price the request without
        // them.
        let sent = (!self.setup.rules.shapes_requests())
            .then(|| self.setup.rules.as_sent(request.clone()).ok());
        let terms = self.setup.rules.provider().terms(sent.flatten().as_ref().unwrap_or(request));
        let host = request.host();
        let values = params![host, terms.tier, terms.price.least, terms.price.most];
        let find = "SELECT id, least <= ?3 AND most >= ?4 FROM lanes WHERE host = ?1 AND tier = ?2";
        let found = self.db.prepare_cached(find)?.query_row(values, |row| row.try_into());
        if let Some((lane, true)) = found.optional()? {
            return Ok(lane);
        }
        // Rows of one tier can differ in their extras, and the lane's price must span them all.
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
