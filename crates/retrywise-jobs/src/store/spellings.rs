//! Finds a request under any spelling of its URL.
//!
//! A row's stored identity is that of its URL as written, which no setting or release changes. Rows
//! whose URLs have another standard form under the present rules are listed in a temporary table.

use retrywise_core::{Identity, Request, Rules};
use retrywise_input::Defaults;
use rusqlite::{Connection, OptionalExtension, params};

use super::parts::PartsColumn;

/// A request's identities: with its URL as written, and with its URL in standard form.
#[derive(Clone, Copy)]
pub(super) struct Spelling {
    pub(super) as_written: Identity,
    standard: Identity,
}

impl Spelling {
    pub(super) fn of(request: &Request, rules: &Rules) -> Self {
        let identity = |url: &str| match request.is_sitemap() {
            // A sitemap lists the same pages under any request options.
            true => Identity::of([b"sitemap", url.as_bytes()]),
            false => request.identity_with_url(url),
        };
        let (as_written, standard_url) = (identity(request.url()), rules.standard_url(request));
        let is_standard = standard_url == request.url();
        Self {
            as_written,
            standard: if is_standard { as_written } else { identity(&standard_url) },
        }
    }

    /// The id of the job's request for this page. If an earlier run stored several, an exact match
    /// wins.
    pub(super) fn find(self, db: &Connection) -> rusqlite::Result<Option<i64>> {
        let mut select = db.prepare_cached(
            "SELECT id FROM requests WHERE identity = ?1
             UNION ALL SELECT id FROM requests WHERE identity = ?2 AND ?1 != ?2
             UNION ALL SELECT request FROM spellings WHERE identity = ?2",
        )?;
        select.query_row([self.as_written.0, self.standard.0], |row| row.get(0)).optional()
    }

    /// Lets other spellings find the row `id`, which is stored under the identity `stored`.
    pub(super) fn list(self, db: &Connection, id: i64, stored: Identity) -> rusqlite::Result<()> {
        if stored != self.standard {
            let mut insert = db.prepare_cached("INSERT INTO spellings VALUES (?, ?)")?;
            insert.execute(params![self.standard.0, id])?;
        }
        Ok(())
    }
}

/// Creates or empties the temporary table of spellings.
pub(super) fn reset(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "CREATE TEMP TABLE IF NOT EXISTS spellings (
             identity BLOB, request INTEGER, PRIMARY KEY (identity, request)
         ) WITHOUT ROWID;
         DELETE FROM spellings",
    )
}

/// Fills the table of spellings for all the job's rows, by the present rules.
pub(super) fn list_all(
    db: &Connection,
    rules: &Rules,
    defaults: &Defaults,
) -> rusqlite::Result<()> {
    reset(db)?;
    let mut select =
        db.prepare("SELECT id, identity, url, parts FROM requests WHERE identity IS NOT NULL")?;
    for row in select.query_map([], |row| row.try_into())? {
        let (id, stored, url, PartsColumn(parts)): (i64, _, String, _) = row?;
        if let Ok(request) = parts.request(&url, defaults) {
            Spelling::of(&request, rules).list(db, id, Identity(stored))?;
        }
    }
    Ok(())
}

/// Finds the rows that were never sent and are now the same page as another, as after a new
/// `ignore_params`. The other row takes their ids, and the table `repeats` has them for removal.
pub(super) fn find_repeats(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "DROP TABLE IF EXISTS temp.repeats;
         CREATE TEMP TABLE repeats AS
             WITH pages AS (
                 SELECT identity, request FROM spellings
                 UNION ALL SELECT identity, id FROM requests
                 WHERE identity IN (SELECT identity FROM spellings)
             ), marked AS (
                 SELECT pages.identity, id,
                     state = 'pending' AND route IS NULL
                         AND id NOT IN (SELECT request FROM main.pages) AS is_unsent
                 FROM pages JOIN requests ON id = request
             ), ranked AS (
                 SELECT id, is_unsent,
                     first_value(id) OVER (PARTITION BY identity ORDER BY is_unsent, id) AS first
                 FROM marked
             )
             SELECT id, first FROM ranked WHERE is_unsent AND id != first;
         INSERT OR IGNORE INTO ids
             SELECT first, ids.id, line FROM repeats JOIN ids ON request = repeats.id;
         DELETE FROM spellings WHERE request IN (SELECT id FROM repeats)",
    )
}
