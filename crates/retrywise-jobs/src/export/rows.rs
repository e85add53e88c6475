//! The job's table: a row for each request.

use std::collections::HashSet;
use std::io;

use indexmap::{IndexMap, IndexSet};
use retrywise_core::Fields;
use retrywise_core::secrets::blank_url;
use rusqlite::Connection;

use super::{Cell, Table};
use crate::error::Error;
use crate::store::{self, json};

const FIRST_COLUMNS: [&str; 2] = ["url", "ids"];
const LAST_COLUMNS: [&str; 3] = ["missing", "stale", "fetched_at"];
/// The most columns that a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;

/// A withdrawn page stays missing when a later refresh fails. A request that has left the input
/// without an answer has no row, and one that has left a table that is kept fresh is stale.
const ROWS: &str = "
    SELECT listing.id, url, columns, pages.fields,
        page IS NULL AND (is_missing OR coalesce(
            (SELECT kind = 'missing' FROM changes WHERE request = listing.id ORDER BY id DESC),
            (SELECT 1 FROM tries WHERE request = listing.id AND verdict = 'missing')
        )) IS TRUE AS is_gone,
        iif(page IS NULL, NOT is_missing, state != 'done' OR NOT is_listed
            AND pages.at < (SELECT coalesce(max(at), 0) FROM nights WHERE fresh IS NOT NULL)),
        strftime('%FT%H:%M:%fZ', coalesce(pages.at, iif(is_missing, ended, NULL)) / 1000.0, 'unixepoch')
    FROM listing LEFT JOIN pages ON pages.id = page LEFT JOIN cells ON cells.request = listing.id
    WHERE NOT is_sitemap AND state != 'invalid' AND (is_listed OR page IS NOT NULL OR is_gone)
        AND listing.id NOT IN lists AND listing.id NOT IN detours
    ORDER BY listing.id";

/// The other cells of a row of input, in their order.
type InputCells = IndexMap<String, String>;

pub(super) struct Rows<'a> {
    db: &'a Connection,
    /// The input's columns, in the order in which they first appear.
    inputs: IndexSet<String>,
    fields: Vec<String>,
    header: Vec<String>,
}

impl<'a> Rows<'a> {
    pub(super) fn of(db: &'a Connection) -> Result<Self, Error> {
        let (fields, mut inputs) = (store::field_names(db)?, IndexSet::new());
        let room =
            MOST_COLUMNS.saturating_sub(FIRST_COLUMNS.len() + fields.len() + LAST_COLUMNS.len());
        let mut select = db.prepare("SELECT columns FROM cells ORDER BY request")?;
        for cells in select.query_map([], |row| json::optional::<InputCells>(row, 0))? {
            inputs.extend(cells?.unwrap_or_default().into_keys());
            if inputs.len() > room {
                return Err(Error::TooManyColumns(MOST_COLUMNS));
            }
        }
        Ok(Self { db, header: header(&inputs, &fields), inputs, fields })
    }
}

impl Table for Rows<'_> {
    fn header(&self) -> Vec<&str> {
        self.header.iter().map(String::as_str).collect()
    }

    fn each_row(&self, each: &mut dyn FnMut(&[Cell<'_>]) -> io::Result<()>) -> Result<u64, Error> {
        let mut select = self.db.prepare(ROWS)?;
        let mut select_ids =
            self.db.prepare("SELECT id FROM ids WHERE request = ? ORDER BY line")?;
        let (mut rows, mut count) = (select.query([])?, 0);
        while let Some(row) = rows.next()? {
            let ids = select_ids.query_map([row.get::<_, i64>(0)?], |row| row.get(0))?;
            let ids: Vec<String> = ids.collect::<Result<_, _>>()?;
            let url = blank_url(&row.get::<_, String>(1)?);
            let inputs: InputCells = json::optional(row, 2)?.unwrap_or_default();
            let fields: Option<Fields> = json::optional(row, 3)?;
            let (is_missing, is_behind, fetched_at): (bool, bool, Option<String>) =
                (row.get(4)?, row.get(5)?, row.get(6)?);
            let is_stale = is_behind && (is_missing || fetched_at.is_some());

            let input = |name| Cell::from(inputs.get(name).map(String::as_str));
            let field = |name: &String| fields.as_ref()?.get(name).map(Cell::from);
            let mut cells = Vec::with_capacity(self.header.len());
            cells.extend([Cell::Text(&url), Cell::Ids(&ids)]);
            cells.extend(self.inputs.iter().map(input));
            cells.extend(self.fields.iter().map(|name| field(name).unwrap_or(Cell::Empty)));
            cells.extend([
                Cell::Flag(is_missing),
                Cell::Flag(is_stale),
                fetched_at.as_deref().into(),
            ]);
            each(&cells).map_err(Error::Export)?;
            count += 1;
        }
        Ok(count)
    }
}

/// Our own columns keep their names, and a field keeps its name against the input's column. Case
/// does not tell two names apart, as it does not in SQL.
fn header(inputs: &IndexSet<String>, fields: &[String]) -> Vec<String> {
    let own = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let (first, last) = (own(&FIRST_COLUMNS), own(&LAST_COLUMNS));
    let mut taken: HashSet<_> = first.iter().chain(&last).cloned().collect();
    let mut unique = |prefix: &str, name: &String| {
        let mut name = name.clone();
        while !taken.insert(name.to_lowercase()) {
            name.insert_str(0, prefix);
        }
        name
    };
    let fields = fields.iter().map(|name| unique("field_", name)).collect();
    let inputs = inputs.iter().map(|name| unique("input_", name)).collect();
    [first, inputs, fields, last].concat()
}
