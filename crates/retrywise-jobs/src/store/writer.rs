//! Does all of a run's writing. Changes that queue up during one commit go into the next, so a slow
//! disk makes the batches larger.

use std::collections::HashMap;
use std::sync::Arc;

use retrywise_core::Rules;
use rusqlite::Connection;

use super::bill;
use super::change::Change;
use super::history::ClaimCount;
use super::room::{PageSizes, Reserve};
use crate::error::Error;
use crate::files::Body;
use crate::folder::Folder;

pub(crate) struct Writer {
    pub(crate) db: Connection,
    folder: Arc<Folder>,
    /// The queued changes. They stay until they are committed, since a failing disk may recover.
    changes: Vec<Change>,
    pub(crate) last_try: i64,
    pub(crate) last_page: i64,
    /// The rows of `routes`, by account and name.
    routes: Vec<(String, HashMap<String, i64>)>,
    /// The account whose price applies to bytes that belong to no try.
    pub(crate) dearest_in_bytes: usize,
    claims: ClaimCount,
    sizes: PageSizes,
    reserve: Reserve,
    /// The bytes that pages could take, as of the last intent.
    available: u64,
}

impl Writer {
    pub(crate) fn new(db: Connection, folder: Arc<Folder>, rules: &Rules) -> Result<Self, Error> {
        // For a lost page of format 1, the nearest thing on record is its size on the wire.
        let select = "SELECT (SELECT coalesce(max(id), 0) FROM tries), coalesce(max(id), 0),
                          max(coalesce(size, (SELECT bytes FROM tries WHERE id = try))) FROM pages";
        let (last_try, last_page, largest) = db.query_row(select, [], |row| row.try_into())?;
        Ok(Self {
            changes: Vec::new(),
            last_try,
            last_page,
            routes: rules.account_names().map(|name| (name.to_owned(), HashMap::new())).collect(),
            dearest_in_bytes: bill::dearest(rules, |prices| prices.per_gb),
            claims: ClaimCount::open(&db, folder.path())?,
            sizes: PageSizes { largest, limit: rules.max_answer_bytes() },
            reserve: Reserve::new(folder.path(), folder.free_bytes()),
            available: folder.free_bytes(),
            db,
            folder,
        })
    }

    pub(crate) fn push(&mut self, change: Change) {
        self.changes.push(change);
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Whether this request has an uncommitted outcome, which a read of the store would miss.
    pub(crate) fn has_changes_to(&self, request: i64) -> bool {
        let is_its =
            |change: &Change| matches!(change, Change::Outcome(own) if own.request == request);
        self.changes.iter().any(is_its)
    }

    pub(crate) fn next_try(&mut self) -> i64 {
        self.last_try += 1;
        self.last_try
    }

    pub(crate) fn next_page(&mut self) -> i64 {
        self.last_page += 1;
        self.last_page
    }

    /// The id of a route of one of the rules' accounts, at this run's prices.
    pub(crate) fn route(&mut self, account: usize, name: &str) -> Result<i64, Error> {
        let (account, known) = &mut self.routes[account];
        if let Some(&id) = known.get(name) {
            return Ok(id);
        }
        let id = bill::route(&self.db, account, name)?;
        known.insert(name.to_owned(), id);
        Ok(id)
    }

    /// How many requests the disk has room for at once. It is at least 1.
    pub(crate) fn most_running(&self) -> usize {
        self.sizes.most_tries(self.available)
    }

    /// Reserves disk space for the pages of this many tries, or fails if the disk is too full.
    pub(crate) fn make_room(&mut self, tries: u64) -> Result<(), Error> {
        self.available = self.folder.free_bytes().saturating_add(self.reserve.bytes());
        if self.available < self.sizes.needed(tries) {
            return Err(Error::DiskFull);
        }
        self.reserve.follow(tries, self.sizes, self.available);
        Ok(())
    }

    /// Writes a body's file. Returns whether it was saved, and any error. After an error nothing
    /// more may be sent, even if the reserve made room for this body.
    pub(crate) fn save(&mut self, body: &Body) -> (bool, Option<Error>) {
        let folder = self.folder.path();
        self.sizes.note(body.size());
        let Err(error) = body.save(folder) else { return (true, None) };
        // Free space only as a last resort, since whatever filled the disk may take it first.
        let reserve = &mut self.reserve;
        let is_saved = reserve.take_file().is_some_and(|file| body.save_in(&file, folder).is_ok())
            || {
                reserve.release_store_reserve();
                body.save(folder).is_ok()
            }
            || {
                reserve.shrink_to(0);
                body.save(folder).is_ok()
            };
        (is_saved, Some(error))
    }

    /// Commits the queued changes. After an error no try may be sent, so the intents are dropped
    /// and the rest is kept for the next commit. A result lost to a power cut leaves its try open,
    /// which is safe.
    pub(crate) fn commit(&mut self, is_durable: bool) -> Result<(), Error> {
        self.write(is_durable).inspect_err(|_| {
            self.changes.retain(|change| !matches!(change, Change::Intent { .. }));
            // Retry at once, before another process takes the space that this frees.
            self.reserve.release_store_reserve();
            super::empty_the_log(&self.db);
            let _ = self.write(false);
        })
    }

    /// Commits all that it can, so that one page for which there is no room does not make the rest
    /// uncertain.
    pub(crate) fn finish(mut self) -> (Connection, Result<(), Error>) {
        self.reserve.release_store_reserve();
        self.reserve.shrink_to(0);
        let written = self.write(true);
        for mut change in std::mem::take(&mut self.changes) {
            let commit = |change: &Change| {
                super::empty_the_log(&self.db);
                apply(&self.db, std::slice::from_ref(change), true).is_ok()
            };
            if !commit(&change)
                && let Change::Outcome(outcome) = &mut change
            {
                outcome.drop_the_body();
                commit(&change);
            }
        }
        (self.db, written)
    }

    fn write(&mut self, is_durable: bool) -> Result<(), Error> {
        if self.changes.is_empty() {
            return Ok(());
        }
        apply(&self.db, &self.changes, is_durable)?;
        let tries = self.changes.drain(..).filter_map(|change| match change {
            Change::Intent { id, .. } => Some(id),
            _ => None,
        });
        self.claims.note(tries.max(), is_durable);
        Ok(())
    }
}

fn apply(db: &Connection, changes: &[Change], is_durable: bool) -> rusqlite::Result<()> {
    let transaction = super::begin(db, is_durable)?;
    changes.iter().try_for_each(|change| change.apply(db))?;
    transaction.commit()
}
