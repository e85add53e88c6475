//! Writes `results.jsonl` and `failed.jsonl` from the store.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use retrywise_core::Money;
use retrywise_core::Provider;
use retrywise_core::secrets::blank_url;
use retrywise_input::{Defaults, Fields, RowFields};
use rusqlite::Connection;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::fields::FieldsColumn;
use super::prices::Amount;
use super::status::{IS_EXCUSED, IS_MISSING};
use crate::error::Error;
use crate::folder::{FAILED, Folder, RESULTS};
use crate::state::State;

const NO_COLUMNS: &str = "{}";

#[derive(Serialize)]
struct Outcome {
    url: String,
    host: Option<String>,
    input: Option<String>,
    line: u64,
    ids: Vec<String>,
    state: State,
    reason: Option<String>,
    status: Option<u16>,
    code: Option<String>,
    missing: bool,
    tries: u64,
    credits: u64,
    credits_uncertain: u64,
    bytes: u64,
    file: Option<String>,
    kept_file: Option<String>,
    fell_back: bool,
    route: Option<String>,
    cost: Option<Money>,
    final_url: Option<String>,
    content_type: Option<String>,
    fetched_at: Option<String>,
    cached: bool,
    changed: Option<bool>,
    refresh_failure: Option<Box<RawValue>>,
    columns: Box<RawValue>,
}

/// A request that is safe to make again. It is a row of JSON Lines input, and says why it is here.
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

/// [`Fields`], as a row of input has them.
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
    body: Option<Body<'a>>,
}

#[derive(Serialize)]
enum Body<'a> {
    #[serde(rename = "body")]
    Text(&'a str),
    #[serde(rename = "body_base64")]
    Binary(String),
}

pub(crate) fn export(db: &Connection, folder: &Folder, job: &Defaults) -> Result<(), Error> {
    let (mut results, mut failed) = (folder.replace(RESULTS)?, folder.replace_privately(FAILED)?);
    let mut select_ids = db.prepare("SELECT id FROM ids WHERE request = ? ORDER BY line")?;
    let mut select = db.prepare(&format!(
        "SELECT requests.id, maybe_bought OR {IS_EXCUSED} AS is_withheld,
             url, host, inputs.name, line, state, reason, status, code, tries, credits,
             credits_uncertain, bytes, file,
             iif(requests.id IN (SELECT request FROM stranded), NULL, kept_file),
             fell_back, nullif(route, ''),
             (SELECT cost(account, credits + credits_uncertain, bytes) FROM charges
              WHERE request = requests.id),
             final_url, content_type, fetched, ended, columns, cached, changed, refresh_failure,
             fields, {IS_MISSING}
         FROM requests LEFT JOIN lanes ON lanes.id = lane LEFT JOIN inputs ON inputs.id = input
             LEFT JOIN cells ON cells.request = requests.id
         WHERE NOT (state = 'done' AND is_sitemap) ORDER BY requests.id"
    ))?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let id: i64 = row.get(0)?;
        let ids = select_ids.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        let outcome = Outcome::new(row, ids)?;
        results.push(&outcome)?;
        if matches!(outcome.state, State::Rejected | State::Exhausted)
            && !row.get::<_, bool>("is_withheld")?
        {
            let (url, FieldsColumn(fields)): (String, _) = (row.get("url")?, row.get("fields")?);
            let inherited = without_secrets(fields.inherited(job).into_owned(), job);
            failed.push(&Failed::new(&url, &outcome, &fields, &inherited, &job.provider))?;
        }
    }
    results.finish()?;
    failed.finish()?;
    Ok(super::refresh::mark_listed(db)?)
}

impl Outcome {
    /// Reads by place, since a look-up by name scans all the names.
    fn new(row: &rusqlite::Row<'_>, ids: Vec<String>) -> Result<Self, Error> {
        let url = blank_url(&row.get::<_, String>(2)?);
        // Only a page that waits in the store is still unsettled here. It has no file yet.
        let (state, file) = match row.get(6)? {
            State::Written => (State::Pending, None),
            state => (state, row.get(14)?),
        };
        let (status, kept_file): (Option<u16>, Option<String>) = (row.get(8)?, row.get(15)?);
        let has_a_body = file.is_some() || kept_file.is_some();
        let of_the_body =
            |column| row.get(column).map(|it: Option<String>| it.filter(|_| has_a_body));
        let fetched: Option<i64> = match (has_a_body, status) {
            (true, _) => row.get(21)?,
            (false, Some(_)) => row.get(22)?,
            (false, None) => None,
        };
        let fetched_at = fetched.and_then(|millis| Timestamp::from_millisecond(millis).ok());
        let columns = row.get::<_, Option<String>>(23)?.unwrap_or_else(|| NO_COLUMNS.to_owned());
        let json = |text| RawValue::from_string(text).map_err(|it| Error::Damaged(it.to_string()));
        Ok(Self {
            host: row.get(3)?,
            input: row.get(4)?,
            line: row.get(5)?,
            ids,
            state,
            reason: row.get(7)?,
            status,
            code: row.get(9)?,
            missing: row.get(28)?,
            tries: row.get(10)?,
            credits: row.get(11)?,
            credits_uncertain: row.get(12)?,
            bytes: row.get(13)?,
            file,
            kept_file,
            fell_back: row.get(16)?,
            route: row.get(17)?,
            cost: row.get::<_, Amount>(18)?.0,
            final_url: of_the_body(19)?.or_else(|| has_a_body.then(|| url.clone())),
            content_type: of_the_body(20)?,
            // Always with milliseconds, as a data frame takes its format from the first row.
            fetched_at: fetched_at.map(|time| format!("{time:.3}")),
            cached: row.get::<_, bool>(24)? && has_a_body,
            changed: row.get(25)?,
            refresh_failure: row.get::<_, Option<String>>(26)?.map(json).transpose()?,
            columns: json(columns)?,
            url,
        })
    }
}

/// These are given again with the command.
fn without_secrets(mut fields: Fields, job: &Defaults) -> Fields {
    fields.headers.retain(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    let provider = job.profile.unwrap_or(Provider::DIRECT);
    fields.params.retain(|(name, _)| !provider.is_credential(name));
    fields
}

impl<'a> Failed<'a> {
    fn new(
        url: &'a str,
        outcome: &'a Outcome,
        fields: &'a RowFields,
        inherited: &'a Fields,
        provider: &'a str,
    ) -> Self {
        let inherited = Some(inherited).filter(|&fields| *fields != Fields::default());
        Self {
            url,
            ids: &outcome.ids,
            sitemap: fields.is_sitemap,
            columns: Some(&*outcome.columns).filter(|it| it.get() != NO_COLUMNS),
            own: Written::new(&fields.own, None),
            job_defaults: inherited.map(|fields| Written::new(fields, Some(provider))),
            state: outcome.state,
            reason: outcome.reason.as_deref(),
            status: outcome.status,
            code: outcome.code.as_deref(),
        }
    }
}

impl<'a> Written<'a> {
    fn new(fields: &'a Fields, provider: Option<&'a str>) -> Self {
        let Fields { method, params, headers, body } = fields;
        let params = params.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        let body = body.as_ref().map(|body| {
            str::from_utf8(body)
                .map_or_else(|_| Body::Binary(BASE64_STANDARD.encode(body)), Body::Text)
        });
        Self { provider, method: method.as_deref(), params, headers, body }
    }
}

fn as_object<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, value)| (name, value)))
}
