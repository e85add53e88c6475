//! Writes `results.jsonl` and `failed.jsonl` from the store.

use std::collections::BTreeMap;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use retrywise_core::Provider;
use retrywise_core::secrets::blank_url;
use retrywise_input::{Defaults, Parts, RowParts};
use rusqlite::Connection;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::bill::Amount;
use super::handed::Receipt;
use super::json;
use super::parts::PartsColumn;
use crate::error::Error;
use crate::folder::{FAILED, Folder, RESULTS};
use crate::row::{RefreshFailure, Row};
use crate::state::State;

const NO_COLUMNS: &str = "{}";

/// Selects the result rows. A change that a crash kept out of `results.jsonl` still counts as
/// changed.
const ROWS: &str = "
    SELECT listing.id, url, host, inputs.name, line, shown, state, reason, listing.status,
        listing.code, is_missing, is_listed, page IS NOT NULL, ended, columns,
        nullif(routes.name, ''), body.file, body.status, body.at, body.route IS NULL, fell_back,
        final_url, content_type, kept.file,
        iif(EXISTS (SELECT 1 FROM changes WHERE request = listing.id AND id > told AND kind != 'new'),
            1, iif(state = 'done' OR is_missing AND page IS NULL, changed, NULL)),
        iif(shown = 'done', body.fields, NULL),
        depth, (SELECT url FROM requests WHERE id = listing.parent),
        may_be_paid OR is_excused OR is_robots OR NOT is_listed AS is_withheld, parts
    FROM job, listing LEFT JOIN lanes ON lanes.id = lane LEFT JOIN inputs ON inputs.id = input
        LEFT JOIN cells ON cells.request = listing.id
        LEFT JOIN (SELECT id, file FROM pages) AS kept ON kept.id = kept
        LEFT JOIN pages AS body ON body.id = coalesce(page, kept)
        LEFT JOIN routes ON routes.id = iif(page IS NULL, listing.route, body.route)
    WHERE counted != 'sitemap' AND listing.id BETWEEN ? AND ? ORDER BY listing.id";

const BILL: &str = "
    SELECT coalesce(sum(count), 0), coalesce(sum(credits), 0), coalesce(sum(credits_uncertain), 0),
        coalesce(sum(bytes), 0), cost(per_1000, per_gb, credits + credits_uncertain, bytes)
    FROM (
        SELECT route, count, credits, credits_uncertain, bytes FROM tries
        WHERE request = ?1 AND verdict IS NOT NULL
        UNION ALL
        SELECT route, count, credits, credits_uncertain, bytes FROM past_tries WHERE request = ?1
    ) JOIN routes ON routes.id = route";

/// A row of `failed.jsonl`: a request that is safe to send again, as JSON Lines input, with the
/// reason for its failure.
#[derive(Serialize)]
struct Failed<'a> {
    url: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ids: &'a [String],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sitemap: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<&'a RawValue>,
    #[serde(flatten)]
    own: Written<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    job_defaults: Option<Written<'a>>,
    state: State,
    reason: Option<&'a str>,
    status: Option<u16>,
    code: Option<&'a str>,
}

/// [`Parts`], as a row of input has them.
#[derive(Serialize)]
struct Written<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    params: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty", serialize_with = "as_object")]
    headers: &'a [(String, String)],
    #[serde(flatten)]
    body: Option<WrittenBody<'a>>,
}

#[derive(Serialize)]
enum WrittenBody<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Binary(String),
}

pub(crate) fn write_results(db: &Connection, folder: &Folder, job: &Defaults) -> Result<(), Error> {
    let (mut results, mut failed) = (folder.replace(RESULTS)?, folder.replace_privately(FAILED)?);
    each_row(db, folder.path(), None, |row, stored| {
        results.push(&row)?;
        if matches!(row.state, State::Rejected | State::Exhausted)
            && !stored.get::<_, bool>("is_withheld")?
        {
            let (url, PartsColumn(parts)): (String, _) = (stored.get("url")?, stored.get("parts")?);
            let inherited = without_secrets(parts.inherited(job).into_owned(), job);
            failed.push(&Failed::new(&url, &row, &parts, &inherited, &job.provider))?;
        }
        Ok(())
    })?;
    results.finish()?;
    failed.finish()?;
    Ok(db.execute_batch("UPDATE job SET told = (SELECT coalesce(max(id), 0) FROM changes)")?)
}

/// Calls `each` with one request's row, or with every row, and with the columns that it is made of.
pub(crate) fn each_row(
    db: &Connection,
    folder: &Path,
    only: Option<i64>,
    mut each: impl FnMut(Row, &rusqlite::Row<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut select = db.prepare_cached(ROWS)?;
    let mut rows = select.query([only.unwrap_or(0), only.unwrap_or(i64::MAX)])?;
    while let Some(stored) = rows.next()? {
        each(read(db, folder, stored)?, stored)?;
    }
    Ok(())
}

/// Reads the columns by index, since a lookup by name scans all the names.
fn read(db: &Connection, folder: &Path, stored: &rusqlite::Row<'_>) -> Result<Row, Error> {
    let (id, url): (i64, _) = (stored.get(0)?, blank_url(&stored.get::<_, String>(1)?));
    let mut ids = db.prepare_cached("SELECT id FROM ids WHERE request = ? ORDER BY line")?;
    let (tries, credits, credits_uncertain, bytes, Amount(cost)) =
        db.prepare_cached(BILL)?.query_row([id], |row| row.try_into())?;
    let (state, has_a_page, body): (State, bool, Option<String>) =
        (stored.get(5)?, stored.get(12)?, stored.get(16)?);
    let ending = RefreshFailure {
        state: stored.get(6)?,
        reason: stored.get(7)?,
        status: stored.get(8)?,
        code: stored.get(9)?,
    };
    let (reason, status, code, refresh_failure) = match has_a_page {
        true => (
            Some("success".to_owned()),
            stored.get(17)?,
            None,
            Some(ending).filter(|ending| ending.state != State::Done),
        ),
        false => (ending.reason, ending.status, ending.code, None),
    };
    let fetched: Option<i64> = match (&body, status) {
        (Some(_), _) => stored.get(18)?,
        (None, Some(_)) => stored.get(13)?,
        (None, None) => None,
    };
    let fetched_at = fetched.and_then(|millis| Timestamp::from_millisecond(millis).ok());
    let columns = stored.get::<_, Option<String>>(14)?.unwrap_or_else(|| NO_COLUMNS.to_owned());
    Ok(Row {
        host: stored.get(2)?,
        input: stored.get(3)?,
        line: stored.get(4)?,
        ids: ids.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?,
        state,
        reason,
        status,
        code,
        missing: !has_a_page && stored.get(10)?,
        listed: stored.get(11)?,
        tries,
        credits,
        credits_uncertain,
        bytes,
        kept_file: stored.get(23)?,
        fell_back: stored.get::<_, Option<bool>>(20)?.unwrap_or(false),
        route: stored.get(15)?,
        cost,
        final_url: stored
            .get::<_, Option<String>>(21)?
            .or_else(|| body.as_ref().map(|_| url.clone())),
        content_type: stored.get(22)?,
        // Always with milliseconds, as a data frame takes its format from the first row.
        fetched_at: fetched_at.map(|time| format!("{time:.3}")),
        cached: if body.is_some() { stored.get(19)? } else { tries == 0 && stored.get(10)? },
        changed: stored.get(24)?,
        fields: json::optional(stored, 25)?,
        depth: stored.get(26)?,
        parent: stored.get::<_, Option<String>>(27)?.map(|url| blank_url(&url)),
        receipt: Receipt([id, stored.get::<_, Option<i64>>(13)?.unwrap_or(0)]),
        refresh_failure,
        columns: RawValue::from_string(columns)
            .map_err(|error| Error::Damaged(error.to_string()))?,
        file: body.filter(|_| state == State::Done),
        folder: folder.to_owned(),
        url,
    })
}

/// Leaves out the headers and the credentials, which the user gives again with the command.
fn without_secrets(mut parts: Parts, job: &Defaults) -> Parts {
    parts.headers.retain(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    let provider = job.profile.unwrap_or(Provider::DIRECT);
    parts.params.retain(|(name, _)| !provider.is_credential(name));
    parts
}

impl<'a> Failed<'a> {
    fn new(
        url: &'a str,
        row: &'a Row,
        parts: &'a RowParts,
        inherited: &'a Parts,
        provider: &'a str,
    ) -> Self {
        let inherited = Some(inherited).filter(|&parts| *parts != Parts::default());
        Self {
            url,
            ids: &row.ids,
            sitemap: parts.is_sitemap,
            columns: Some(&*row.columns).filter(|columns| columns.get() != NO_COLUMNS),
            own: Written::new(&parts.own, None),
            job_defaults: inherited.map(|parts| Written::new(parts, Some(provider))),
            state: row.state,
            reason: row.reason.as_deref(),
            status: row.status,
            code: row.code.as_deref(),
        }
    }
}

impl<'a> Written<'a> {
    fn new(parts: &'a Parts, provider: Option<&'a str>) -> Self {
        let Parts { method, params, headers, body } = parts;
        let params = params.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let body = body.as_ref().map(|body| {
            str::from_utf8(body).map_or_else(
                |_| WrittenBody::Binary(BASE64_STANDARD.encode(body)),
                WrittenBody::Text,
            )
        });
        Self { provider, method: method.as_deref(), params, headers, body }
    }
}

fn as_object<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}
