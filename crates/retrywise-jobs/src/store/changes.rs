//! The history of a job's table: the rows of `changes`.
//!
//! A change is written in the same transaction as the page that shows it, and names that page. It is
//! taken back only if the page is, as when a crash has cut its file short.

use retrywise_core::FieldValue;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::json::Json;
use super::pages::PageRow;

/// A field's name, its old value and its new one.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Difference(pub(crate) String, pub(crate) FieldValue, pub(crate) FieldValue);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum ChangeKind {
    New,
    Changed,
    Back,
}

/// What a good page means for its request's row.
#[derive(Default)]
pub(crate) struct Comparison {
    /// Whether the row has changed. None if there is nothing to compare the page with.
    pub(crate) changed: Option<bool>,
    kind: Option<ChangeKind>,
    since: Option<i64>,
    differences: Vec<Difference>,
}

/// What a request's row last showed.
pub(crate) struct LastShown {
    /// The request's last good page, even if that has since been withdrawn, rejected or lost.
    pub(super) page: PageRow,
    /// When the page was last seen missing, if it is missing now.
    missing_at: Option<i64>,
}

impl LastShown {
    /// None if the request has never had a good page.
    pub(super) fn of(db: &Connection, request: i64) -> rusqlite::Result<Option<Self>> {
        let mut select = db.prepare_cached(
            "SELECT (SELECT max(id) FROM pages
                     WHERE request = ?1 AND (code IS NULL OR unseated IS NOT NULL)),
                 iif(kind = 'missing', max(at,
                     (SELECT coalesce(max(ended), 0) FROM listing WHERE id = ?1 AND is_missing),
                     (SELECT coalesce(max(at), 0) FROM tries WHERE request = ?1 AND verdict = 'missing')
                 ), NULL)
             FROM changes WHERE request = ?1 ORDER BY id DESC LIMIT 1",
        )?;
        let last = select.query_row([request], |row| row.try_into()).optional()?;
        let Some((Some(page), missing_at)) = last else { return Ok(None) };
        Ok(Some(Self { page: PageRow::get(db, page)?, missing_at }))
    }
}

impl Comparison {
    pub(crate) fn of(shown: Option<&LastShown>, new: &PageRow) -> Self {
        let Some(LastShown { page: old, missing_at }) = shown else {
            return Self { kind: Some(ChangeKind::New), ..Self::default() };
        };
        let has_its_bytes = old.checksum == new.checksum;
        let (changed, differences) = match (&old.fields, &new.fields) {
            // The old page's file was gone when the fields were redefined, so its fields are not
            // comparable.
            _ if old.read_with != new.read_with => (has_its_bytes.then_some(false), Vec::new()),
            (None, None) => (Some(!has_its_bytes), Vec::new()),
            _ => {
                let differences = differences(old, new);
                (Some(!differences.is_empty()), differences)
            }
        };
        let kind = match missing_at {
            Some(_) => Some(ChangeKind::Back),
            None => (changed == Some(true)).then_some(ChangeKind::Changed),
        };
        let since = missing_at.or(Some(old.at));
        Self { changed: kind.map(|_| true).or(changed), kind, since, differences }
    }

    /// Adds the change that this page shows, if it shows one.
    pub(super) fn record(&self, db: &Connection, page: &PageRow) -> rusqlite::Result<()> {
        let Some(kind) = self.kind.map(<&str>::from) else { return Ok(()) };
        let mut insert = db.prepare_cached(
            "INSERT INTO changes (request, page, since, at, kind, fields) VALUES (?, ?, ?, ?, ?, ?)",
        )?;
        let fields = (!self.differences.is_empty()).then_some(Json(&self.differences));
        insert.execute(params![page.request, page.id, self.since, page.at, kind, fields]).map(drop)
    }
}

fn differences(old: &PageRow, new: &PageRow) -> Vec<Difference> {
    let value = |page: &PageRow, name: &str| {
        let value = page.fields.as_ref().and_then(|fields| fields.get(name));
        value.cloned().unwrap_or(FieldValue::Null)
    };
    let names = new.fields.as_ref().or(old.fields.as_ref()).into_iter().flat_map(|all| all.iter());
    names
        .map(|(name, _)| Difference(name.to_owned(), value(old, name), value(new, name)))
        .filter(|Difference(_, old, new)| old != new)
        .collect()
}

/// Records that a request's last stored answer found this page missing.
pub(super) fn went_missing(db: &Connection, page: &PageRow) -> rusqlite::Result<()> {
    db.prepare_cached(
        "INSERT INTO changes (request, since, at, kind)
         SELECT id, ?, ended, 'missing' FROM requests WHERE id = ?",
    )?
    .execute([page.at, page.request])?;
    db.prepare_cached("UPDATE requests SET changed = 1 WHERE id = ?")?
        .execute([page.request])
        .map(drop)
}

/// Records that a new check rejects a request's page. If that was its first page, the "new" entry
/// is deleted.
pub(super) fn rejected(db: &Connection, page: &PageRow, is_missing: bool) -> rusqlite::Result<()> {
    take_back(db, page, "kind = 'new'")?;
    let mut insert = db.prepare_cached(
        "INSERT INTO changes (request, page, since, at, kind)
         SELECT request, ?2, iif(page IS ?2, since, at), ?3, 'missing' FROM changes
         WHERE request = ?1 AND ?4 ORDER BY id DESC LIMIT 1",
    )?;
    insert.execute(params![page.request, page.id, page.at, is_missing]).map(drop)
}

/// Deletes this page's changes that meet an SQL condition.
pub(super) fn take_back(db: &Connection, page: &PageRow, condition: &str) -> rusqlite::Result<()> {
    let delete = format!("DELETE FROM changes WHERE request = ? AND page = ? AND {condition}");
    db.prepare_cached(&delete)?.execute([page.request, page.id]).map(drop)
}
