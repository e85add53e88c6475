//! Finds the fields that a redesign has taken away, or that a wrong source has never found.

use rusqlite::{Connection, params};

use super::Setup;

/// A host "nearly always" had a field if at least this share of its old pages had it.
const NEARLY_ALWAYS: f64 = 0.9;
/// The fewest old pages from which to judge a host.
const FEWEST_BEFORE: u32 = 3;
/// The fewest pages that must lack the field, unless the host has fewer. A few may just be sold
/// out.
const FEWEST_LACKING: u32 = 5;

/// Selects each field of each page that was read with the digest ?2. Empty fields of pages that
/// have links are left out, since a listing is expected to lack them.
const VALUES: &str = "
    SELECT host, key AS field, file, coalesce(value, '') IN ('', '[]') AS lacks
    FROM pages CROSS JOIN requests ON requests.id = request CROSS JOIN lanes ON lanes.id = lane
        CROSS JOIN json_each(pages.fields)
    WHERE read_with = ?2 AND pages.code IS NULL
        AND (NOT lacks OR NOT EXISTS (SELECT 1 FROM links WHERE request = requests.id AND urls IS NOT NULL))";

/// A field that a host's pages nearly always had, and that most of its pages in this run lack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VanishedField {
    /// The host.
    pub host: String,
    /// The field's name.
    pub field: String,
    /// How many pages this run has got from the host.
    pub pages: u64,
    /// How many of those pages lack the field.
    pub lacking: u64,
    /// The file of one page that lacks the field, relative to the job's folder.
    pub file: String,
}

/// A host on whose pages this run has found no field at all, as when they are all a block page.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldlessHost {
    /// The host.
    pub host: String,
    /// How many pages this run has got from the host.
    pub pages: u64,
    /// The file of one of those pages, relative to the job's folder.
    pub file: String,
}

/// The hosts none of whose pages after `last_old_page` has any field, the largest first.
pub(crate) fn fieldless_hosts(
    db: &Connection,
    setup: &Setup,
    last_old_page: i64,
) -> rusqlite::Result<Vec<FieldlessHost>> {
    if setup.fields_digest.is_none() {
        return Ok(Vec::new());
    }
    let mut select = db.prepare(&format!(
        "SELECT host, count(DISTINCT file) AS pages, min(file) FROM ({VALUES} AND pages.id > ?1)
         GROUP BY host HAVING min(lacks) AND pages >= {FEWEST_LACKING} ORDER BY pages DESC, host"
    ))?;
    let hosts = select.query_map(params![last_old_page, setup.fields_digest], |row| {
        let (host, pages, file) = row.try_into()?;
        Ok(FieldlessHost { host, pages, file })
    })?;
    hosts.collect()
}

/// The fields that none of the job's pages has, if enough pages were asked for them.
pub(crate) fn unfound_fields(db: &Connection, setup: &Setup) -> rusqlite::Result<Vec<String>> {
    let values = format!("FROM ({VALUES}) WHERE field = ?1");
    let mut select = db.prepare(&format!(
        "SELECT 1 WHERE NOT EXISTS (SELECT 1 {values} AND NOT lacks)
             AND (SELECT count(*) {values}) >= {FEWEST_LACKING}"
    ))?;
    let mut unfound = Vec::new();
    for name in setup.rules.field_names() {
        let is_unfound = select.exists(params![name, setup.fields_digest])?;
        unfound.extend(is_unfound.then(|| name.to_owned()));
    }
    Ok(unfound)
}

/// Compares the pages after `last_old_page` with the older pages. Call this before `tidy` deletes
/// those.
pub(crate) fn vanished_fields(
    db: &Connection,
    setup: &Setup,
    last_old_page: i64,
) -> rusqlite::Result<Vec<VanishedField>> {
    if last_old_page == 0 || setup.fields_digest.is_none() {
        return Ok(Vec::new());
    }
    let mut select = db.prepare(&format!(
        "WITH scarce AS MATERIALIZED (
             SELECT host, field, count(*) AS pages, sum(lacks) AS lacking,
                 min(file) FILTER (WHERE lacks) AS file
             FROM ({VALUES} AND pages.id > ?1) GROUP BY host, field HAVING 2 * lacking > pages
         ), before AS (
             SELECT host, field, count(*) AS old_pages, avg(NOT lacks) AS share
             FROM ({VALUES} AND pages.id <= ?1 AND host IN (SELECT host FROM scarce))
             WHERE (host, field) IN (SELECT host, field FROM scarce) GROUP BY host, field
         )
         SELECT host, field, pages, lacking, file FROM scarce JOIN before USING (host, field)
         WHERE share >= {NEARLY_ALWAYS} AND old_pages >= {FEWEST_BEFORE}
             AND lacking >= min(old_pages, {FEWEST_LACKING})
         ORDER BY lacking DESC, host, field"
    ))?;
    let vanished = select.query_map(params![last_old_page, setup.fields_digest], |row| {
        let (host, field, pages, lacking, file) = row.try_into()?;
        Ok(VanishedField { host, field, pages, lacking, file })
    })?;
    vanished.collect()
}
