//! Keeps one job's pages of one kind: fetched with the same options, for the same country, in the
//! same format, and all real or all the sandbox's.

use std::collections::{BTreeMap, BTreeSet};

use retrywise::Client;
use rusqlite::{Connection, params};

use super::load::remove;
use super::loader::Loader;
use super::options::CommonOptions;
use super::parts::PartsColumn;
use super::request::fetch_of;
use super::{Intake, Setup, spellings};
use crate::error::Error;

/// Refuses a policy that would fetch a host's pages for another country or in another format. A row
/// can set its own, so each variant on disk is checked against one request that has it.
pub(super) fn check_variants(db: &Connection, setup: &Setup) -> Result<(), Error> {
    let mut select = db.prepare(
        "SELECT host, variant, url, parts, min(requests.id)
         FROM requests JOIN pages ON pages.id = page JOIN lanes ON lanes.id = lane
         WHERE variant IS NOT NULL AND NOT is_sitemap GROUP BY host, variant",
    )?;
    let mut rows = select
        .query_map([], |row| <(String, String, String, PartsColumn)>::try_from(row))?
        .peekable();
    // For each variant of one host's pages, the variants that the policy would fetch in its place.
    let mut offers = BTreeMap::<String, BTreeSet<String>>::new();
    while let Some(row) = rows.next() {
        let (host, variant, url, PartsColumn(parts)) = row?;
        let fetch = parts
            .request(&url, &setup.defaults)
            .and_then(|request| fetch_of(&setup.rules, request));
        offers.insert(variant, fetch.iter().flat_map(|fetch| fetch.variants()).collect());
        if matches!(rows.peek(), Some(Ok((next, ..))) if *next == host) {
            continue;
        }
        for (was, offered) in offers.iter().filter(|(was, offered)| !offered.contains(*was)) {
            if let Some(now) = offered.iter().find(|now| !offers.contains_key(*now)) {
                let named = |variant: &str| {
                    if variant.is_empty() { "no country or format" } else { variant }.to_owned()
                };
                return Err(Error::Mixed { host, was: named(was), now: named(now) });
            }
        }
        offers.clear();
    }
    Ok(())
}

/// Stores the API's address while the job has no page, and compares this run's addresses with it.
pub(super) fn adopt_addresses(
    db: &Connection,
    client: &Client,
    intake: &mut Intake,
) -> Result<(), Error> {
    let (address, proxies) = client.addresses();
    let address = address.unwrap_or_default();
    db.execute(
        "UPDATE job SET address = ?, is_sandbox = NULL WHERE NOT EXISTS (SELECT 1 FROM pages)",
        [&address],
    )?;
    let select = "SELECT address, is_sandbox, proxies != ? FROM job";
    let (first, is_sandbox, has_other_proxies): (String, _, Option<bool>) =
        db.query_row(select, [proxies.0], |row| row.try_into())?;
    if is_sandbox == Some(true) && address.is_empty() && client.provider().is_api() {
        return Err(Error::MadeUpPages);
    }
    // A site may show another proxy a different page with the same date, so drop the validators.
    if has_other_proxies == Some(true) {
        db.execute("UPDATE pages SET etag = NULL, last_modified = NULL WHERE coalesce(etag, last_modified) NOT NULL", [])?;
    }
    db.execute("UPDATE job SET proxies = ?", [proxies.0])?;
    (intake.is_sandbox, intake.has_moved) = (is_sandbox, first != address);
    intake.loaded.other_address = Some(first).filter(|_| intake.has_moved && is_sandbox.is_none());
    Ok(())
}

/// Stores this run's request options. Changed options turn every row into a new request, so they
/// are refused once anything has been bought.
pub(super) fn adopt_options(db: &Connection, setup: &Setup) -> Result<(), Error> {
    let Setup { plan, rules, .. } = setup;
    let options = CommonOptions::new(rules.provider(), &plan.defaults);
    let damaged = |error: serde_json::Error| Error::Damaged(error.to_string());
    let stored: Option<String> = db.query_row("SELECT options FROM job", [], |row| row.get(0))?;
    let stored = stored.map(|json| serde_json::from_str::<CommonOptions>(&json)).transpose();
    let stored = stored.map_err(damaged)?.map(|stored| stored.updated(&options));
    if let Some(earlier) = stored.filter(|earlier| *earlier != options) {
        let bought = "SELECT 1 FROM requests WHERE NOT is_sitemap
                      AND (page IS NOT NULL OR state = 'uncertain' OR id IN (
                          SELECT request FROM tries WHERE credits + credits_uncertain > 0
                          UNION SELECT request FROM past_tries WHERE credits + credits_uncertain > 0))";
        if db.prepare(bought)?.exists([])? {
            return Err(Error::Changed(earlier.difference(&options, rules.provider())));
        }
        start_over(db, setup)?;
    }
    let json = serde_json::to_string(&options).map_err(damaged)?;
    db.execute("UPDATE job SET options = ?, command = ?", params![json, plan.command])?;
    Ok(())
}

/// Adds the stored pages' rows again under the new options. Their input may be gone by now.
fn start_over(db: &Connection, setup: &Setup) -> rusqlite::Result<()> {
    db.execute_batch(
        "CREATE TEMP TABLE earlier AS
             SELECT input, requests.line, ids.id, url, parts, columns
             FROM requests LEFT JOIN ids ON ids.request = requests.id
                 LEFT JOIN cells ON cells.request = requests.id
             WHERE NOT is_sitemap ORDER BY requests.id, ids.line",
    )?;
    remove(db, "NOT is_sitemap")?;
    // Reset the lanes' price ranges, since their requests are about to get new prices.
    db.execute(
        "UPDATE lanes SET least = 1 << 32, most = 0 WHERE id NOT IN (SELECT lane FROM requests)",
        [],
    )?;
    spellings::reset(db)?;
    let mut intake = Intake::default();
    let mut loader = Loader::new(db, setup, &mut intake);
    let mut select = db.prepare("SELECT * FROM earlier")?;
    for row in select.query_map([], |row| row.try_into())? {
        let (input, line, id, url, PartsColumn(parts), columns): (
            _,
            _,
            Option<String>,
            String,
            _,
            _,
        ) = row?;
        loader.input = input;
        // A row that the new options make invalid is reported when the input names it again.
        if let Ok(request) = loader.request(&url, &parts)? {
            loader.add_request(line, id.as_slice(), columns, &request, &parts)?;
        }
    }
    db.execute_batch("DROP TABLE earlier")
}
