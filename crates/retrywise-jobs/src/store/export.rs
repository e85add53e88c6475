//! Writes `results.jsonl` and `failed.jsonl` from the store.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use retrywise_core::Money;
use retrywise_core::secrets::{blank_url, is_script, is_secret_param};
use rusqlite::Connection;
use serde::{Serialize, Serializer};

use super::prices::Amount;
use crate::error::Error;
use crate::folder::{FAILED, Folder, RESULTS};
use crate::row::{Defaults, Fields, RowFields};
use crate::state::State;

#[derive(Serialize)]
struct Outcome {
    url: String,
    line: u64,
    ids: Vec<String>,
    state: State,
    reason: Option<String>,
    status: Option<u16>,
    code: Option<String>,
    tries: u64,
    credits: u64,
    credits_uncertain: u64,
    bytes: u64,
    file: Option<String>,
    kept_file: Option<String>,
    fell_back: bool,
    route: Option<String>,
    cost: Option<Money>,
}

/// A request that is safe to make again. It is a row of JSON Lines input, and says why it is here.
#[derive(Serialize)]
struct Failed<'a> {
    url: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    ids: &'a [String],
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
    let mut select = db.prepare(
        "SELECT url, line, state, reason, status, code, tries, credits, credits_uncertain, bytes,
                file, id, fields, fell_back, maybe_bought, nullif(route, '') AS route,
                (SELECT cost(account, credits + credits_uncertain, bytes) FROM charges
                 WHERE request = requests.id) AS cost,
                iif(id IN (SELECT request FROM stranded), NULL, kept_file) AS kept_file
         FROM requests ORDER BY id",
    )?;
    let mut rows = select.query([])?;
    while let Some(row) = rows.next()? {
        let (
            url,
            line,
            state,
            reason,
            status,
            code,
            tries,
            credits,
            credits_uncertain,
            bytes,
            file,
            id,
        ) = <(String, _, _, _, _, _, _, _, _, _, Option<String>, i64)>::try_from(row)?;
        let ids = select_ids.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
        // Only a page that waits in the store is still unsettled here. It has no file yet.
        let (state, file) =
            if state == State::Written { (State::Pending, None) } else { (state, file) };
        let outcome = Outcome {
            url: blank_url(&url),
            line,
            ids,
            state,
            reason,
            status,
            code,
            tries,
            credits,
            credits_uncertain,
            bytes,
            file,
            kept_file: row.get("kept_file")?,
            fell_back: row.get("fell_back")?,
            route: row.get("route")?,
            cost: row.get::<_, Amount>("cost")?.0,
        };
        results.push(&outcome)?;
        if matches!(state, State::Rejected | State::Exhausted)
            && !row.get::<_, bool>("maybe_bought")?
        {
            let fields: RowFields = row.get("fields")?;
            let inherited = without_secrets(fields.inherited(job).into_owned());
            failed.push(&Failed::new(&url, &outcome, &fields.own, &inherited, &job.provider))?;
        }
    }
    results.finish()?;
    failed.finish()
}

/// These are given again with the command.
fn without_secrets(mut fields: Fields) -> Fields {
    fields.headers.retain(|(name, _)| name.eq_ignore_ascii_case("content-type"));
    fields.params.retain(|(name, _)| !is_secret_param(name) || is_script(name));
    fields
}

impl<'a> Failed<'a> {
    fn new(
        url: &'a str,
        outcome: &'a Outcome,
        own: &'a Fields,
        inherited: &'a Fields,
        provider: &'a str,
    ) -> Self {
        let inherited = Some(inherited).filter(|&fields| *fields != Fields::default());
        Self {
            url,
            ids: &outcome.ids,
            own: Written::new(own, None),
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
