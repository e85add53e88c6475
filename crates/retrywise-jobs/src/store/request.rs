//! What the store knows of a request that is about to be fetched.

use std::path::Path;
use std::time::Duration;

use retrywise_core::refresh::{BAD_PAGE_STANDS, CURRENT_FOR};
use retrywise_core::{
    Fetch, Learned, OldPage, Past, Reason, Request, RequestError, Rules, Time, Verdict,
};
use retrywise_input::RowParts;
use rusqlite::{Connection, params};

use super::changes::LastShown;
use super::lastmod::DROPPED;
use super::pages::PageRow;
use super::parts::PartsColumn;
use super::{Setup, due, now_millis, time_of};
use crate::error::Error;
use crate::state::State;

pub(crate) struct StoredRequest {
    pub(crate) id: i64,
    pub(crate) lane: i64,
    pub(crate) is_sitemap: bool,
    /// The request is a robots.txt. It is stored like a sitemap, but read for its rules.
    pub(crate) is_robots: bool,
    /// The request had ended, and has come due again.
    pub(crate) is_a_refresh: bool,
    /// The policy would resend this request after a try whose outcome is unknown.
    pub(crate) is_repeatable: bool,
    pub(crate) past: Past,
    /// The request's good page, and whether that page's file is intact.
    pub(crate) old_page: Option<(PageRow, bool)>,
    /// What the request's row last showed. A sitemap has no row.
    pub(crate) shown: Option<LastShown>,
    /// The file of the last body that this run paid for and that was not a good page.
    pub(crate) kept_file: Option<String>,
}

/// A row of `requests`, and what has been learned of its host.
struct Columns {
    url: String,
    parts: RowParts,
    lane: i64,
    state: State,
    reason: Option<String>,
    ended: Option<i64>,
    is_dropped: bool,
    page: Option<i64>,
    was_sent: bool,
    freed: i64,
    learned: Option<Learned>,
    is_robots: bool,
    is_a_link: bool,
}

impl Columns {
    fn read(db: &Connection, id: i64) -> rusqlite::Result<Self> {
        let mut select = db.prepare_cached(
            "SELECT url, parts, lane, state, reason, ended, page, route IS NOT NULL, freed,
                 (SELECT record FROM lanes JOIN learned USING (host) WHERE lanes.id = lane),
                 lastmod IS ?2, is_robots, parent IS NOT NULL
             FROM requests WHERE id = ?1",
        )?;
        select.query_row([id, DROPPED], |row| {
            let learned: Option<String> = row.get(9)?;
            Ok(Self {
                url: row.get(0)?,
                parts: row.get::<_, PartsColumn>(1)?.0,
                lane: row.get(2)?,
                state: row.get(3)?,
                reason: row.get(4)?,
                ended: row.get(5)?,
                is_dropped: row.get(10)?,
                is_robots: row.get(11)?,
                is_a_link: row.get(12)?,
                page: row.get(6)?,
                was_sent: row.get(7)?,
                freed: row.get(8)?,
                // A record that cannot be read is only learned again.
                learned: learned.and_then(|json| serde_json::from_str(&json).ok()),
            })
        })
    }
}

impl StoredRequest {
    /// Reads a request, and makes its fetch.
    pub(crate) fn read(db: &Connection, id: i64, setup: &Setup) -> Result<(Self, Fetch), Error> {
        let Setup { rules, folder, .. } = setup;
        let Columns {
            url,
            parts,
            lane,
            state,
            reason,
            ended,
            is_dropped,
            page,
            was_sent,
            freed,
            learned,
            is_robots,
            is_a_link,
        } = Columns::read(db, id)?;
        // The request was valid when it was loaded, so an error here means that the store is
        // damaged.
        let damaged = |problem: RequestError| Error::Damaged(problem.to_string());
        let request = parts.request(&url, &setup.defaults).map_err(damaged)?;

        let bodies = if was_sent { PageRow::on_disk(db, id)? } else { Vec::new() };
        let kept = bodies.first().filter(|newest| newest.code.is_some());
        let is_kept_fresh = rules.keep_fresh().is_some() && state != State::Pending;
        let now = now_millis();
        let ago = |age: Duration| now - age.as_millis() as i64;
        let too_old = due::too_old_before(rules, request.host(), now);
        let too_old = if is_kept_fresh { too_old.max(ago(BAD_PAGE_STANDS)) } else { too_old };
        let bought = if was_sent { bought_routes(db, id, freed, too_old)? } else { Vec::new() };
        let bad_page = kept
            .filter(|_| !bought.is_empty())
            .and_then(|kept| bad_page(kept, folder, rules, &request));
        let old_page = page.map(|page| PageRow::get(db, page)).transpose()?.map(|page| {
            let is_intact = page.size_if_intact(folder).is_ok_and(|size| size.is_some());
            (page, is_intact)
        });
        let was_bad = reason.as_deref() == Some(Reason::BadPage.name());
        let past = match state {
            // Such requests come due together, so a streak of them says nothing about their host.
            _ if is_kept_fresh && was_bad => Past::BadPage,
            _ if is_kept_fresh && is_dropped => Past::Nothing,
            _ if page.is_some() => Past::Page,
            State::Pending if ended.is_none() && kept.is_some() => Past::Resent,
            _ if was_bad => Past::BadPage,
            _ => Past::Nothing,
        };
        let stored = Self {
            id,
            lane,
            is_sitemap: parts.is_sitemap,
            is_robots,
            is_a_refresh: state != State::Pending,
            is_repeatable: rules.resends_uncertain(&request),
            past,
            old_page,
            shown: LastShown::of(db, id)?,
            kept_file: None,
        };
        let wants_it_current = is_kept_fresh || setup.buys_freshness();
        let unseen_from = (ended.unwrap_or(0) + 1).max(ago(CURRENT_FOR));
        let old_page = stored.old_page.as_ref().map(|(page, _)| page);
        let old_fields = old_page.filter(|page| page.read_with == setup.fields_digest);
        let fetch = fetch_of(rules, request)
            .map_err(damaged)?
            .cached_since(time_of(if wants_it_current { unseen_from } else { 0 }))
            // The job has already seen any older "missing" answer, and wants to know if it still
            // holds.
            .missing_since(if setup.plan.resend.is_empty() {
                time_of(ended.map_or(0, |at| at + 1))
            } else {
                Time::NEVER
            })
            .replacing(old_fields.and_then(|page| page.fields.as_ref()))
            .unless_unchanged(stored.to_revalidate(db, url)?)
            .with_fallback(setup.plan.fall_back)
            .resumed(|route| bought.iter().any(|bought| bought == route), learned)
            .after_a_bad_page(bad_page.as_ref());
        Ok((stored, if is_a_link || is_robots { fetch.within_its_site() } else { fetch }))
    }

    /// The old page's validators. They are empty unless a 304 would leave the job with an intact
    /// page.
    fn to_revalidate(&self, db: &Connection, url: String) -> rusqlite::Result<OldPage> {
        let usable = self
            .old_page
            .as_ref()
            .filter(|(page, is_intact)| *is_intact && page.status != Some(304));
        let Some((page, _)) = usable else { return Ok(OldPage::default()) };
        let mut name =
            db.prepare_cached("SELECT (SELECT nullif(name, '') FROM routes WHERE id = ?)")?;
        Ok(OldPage {
            validators: page.validators.clone(),
            url: page.final_url.clone().unwrap_or(url),
            route: name.query_row([page.route], |row| row.get(0))?,
        })
    }
}

/// Makes a request's fetch. A request stored by a release that checked for fewer conflicts is sent
/// unchanged, as that release sent it.
pub(super) fn fetch_of(rules: &Rules, request: Request) -> Result<Fetch, RequestError> {
    if rules.shapes_requests() {
        return Fetch::new(rules, request);
    }
    Fetch::new(rules, request.clone()).or_else(|_| Fetch::verbatim(rules, request))
}

/// The routes that a request has paid for after the try `freed`, at the time `since` or later.
fn bought_routes(
    db: &Connection,
    id: i64,
    freed: i64,
    since: i64,
) -> rusqlite::Result<Vec<String>> {
    let mut select = db.prepare_cached(
        "SELECT name FROM bill WHERE request = ? AND id > ? AND is_bought AND at >= ?",
    )?;
    select.query_map(params![id, freed, since], |row| row.get(0))?.collect()
}

fn bad_page(kept: &PageRow, folder: &Path, rules: &Rules, request: &Request) -> Option<Verdict> {
    let (verdict, _) = kept.judge(folder, rules, request).ok()??;
    verdict.is_bad_page().then_some(verdict)
}

/// Whether a request has ended in an earlier run, so that a fetch of it is a refresh.
pub(crate) fn has_ended(db: &Connection, id: i64) -> bool {
    let select = db.prepare_cached("SELECT 1 FROM requests WHERE id = ? AND state != 'pending'");
    select.and_then(|mut select| select.exists([id])).unwrap_or(false)
}

/// A lane's host and price tier.
pub(crate) fn lane(db: &Connection, id: i64) -> rusqlite::Result<(String, u8)> {
    // Format 2 put sitemaps in the tier -1.
    let mut select = db.prepare_cached("SELECT host, max(tier, 0) FROM lanes WHERE id = ?")?;
    select.query_row([id], |row| row.try_into())
}

/// Calls `each` with every host that has given a page.
pub(crate) fn hosts_with_pages(
    db: &Connection,
    mut each: impl FnMut(&str),
) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT host FROM lanes
         WHERE id IN (SELECT lane FROM requests WHERE page IS NOT NULL AND NOT is_sitemap)",
    )?;
    let mut hosts = select.query_map([], |row| row.get::<_, String>(0))?;
    hosts.try_for_each(|host| host.map(|host| each(&host)))
}
