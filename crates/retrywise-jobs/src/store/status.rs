//! Sums a job up.

use std::path::{Path, PathBuf};

use retrywise_core::{BillLine, Money, Outlook, Tariff};
use rusqlite::Connection;
use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use super::bill::Amount;
use super::options::CommonOptions;
use super::pages::PageRow;
use super::routes::{self, RouteTally, Saving};
use super::{Freshness, json, results};
use crate::error::Error;
use crate::folder::Folder;
use crate::row::Row;
use crate::state::State;

/// The requests, as a subquery. The OFFSET makes SQLite compute `counted` once for each row, and
/// not for every sum.
const COUNTED: &str = "(SELECT * FROM listing LIMIT -1 OFFSET 0)";
/// The request counts of a [`Tally`], as sums over [`COUNTED`].
const COUNTS: &str = "
    sum(counted != 'sitemap') AS requests, sum(counted = 'done') AS done, sum(counted = 'rejected'),
    sum(counted = 'exhausted'), sum(counted = 'uncertain'), sum(counted = 'invalid'),
    sum(counted = 'pending'), sum(counted = 'unlisted'),
    sum(NOT is_sitemap AND (SELECT route IS NOT NULL FROM pages WHERE pages.id = page))";
/// The spend of a [`Tally`], as sums over the view `bill`.
const BILL: &str = "
    sum(count), sum(credits) AS credits, sum(credits_uncertain), sum(bytes) AS bytes,
    sum(spent * (NOT is_fruitful)), sum(bytes * (NOT is_fruitful)), sum(count * (verdict = 'page')),
    cost(per_1000, per_gb, spent, bytes) AS cost, sum(spent) AS spent";

/// Requests by state, and their bill.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs, reason = "the counts are named for the states")]
pub struct Tally {
    pub requests: u64,
    pub done: u64,
    pub rejected: u64,
    pub exhausted: u64,
    pub uncertain: u64,
    pub invalid: u64,
    pub pending: u64,
    /// Requests with no page that the last run's input did not name. They are in no other count.
    pub unlisted: u64,
    pub tries: u64,
    pub credits: u64,
    pub credits_uncertain: u64,
    pub bytes: u64,
    /// The part of all credits, certain or not, that brought no page.
    pub credits_on_failures: u64,
    /// The part of the bytes that brought no page.
    pub bytes_on_failures: u64,
    /// How often a page has been fetched again, and has taken the place of an old one.
    pub refreshes: u64,
    /// The bill in money, uncertain credits included, if there is a price.
    pub cost: Option<Money>,
}

/// One host's part of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HostTally {
    /// The host.
    pub host: String,
    /// The route at which the host's fetches now start, if there was a choice.
    pub route: Option<String>,
    /// The host's requests and its bill.
    #[serde(flatten)]
    pub tally: Tally,
}

/// A group of requests that failed for the same cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FailureGroup {
    /// The requests' state.
    pub state: State,
    /// Why the requests' fetches ended.
    pub reason: Option<String>,
    /// The last HTTP status.
    pub status: Option<u16>,
    /// The last error code, or the transport's failure.
    pub code: Option<String>,
    /// How many requests are in the group.
    pub count: u64,
}

/// A job's state and its bill.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Status {
    /// Whether a process is running the job now.
    pub running: bool,
    /// What the run waits for, and the hosts that it has stopped buying from.
    #[serde(flatten)]
    pub outlook: Outlook,
    /// The provider's name.
    pub provider: Option<String>,
    /// The command that last ran the job, without its secrets.
    pub command: Option<String>,
    /// The totals over all the job's requests.
    #[serde(flatten)]
    pub total: Tally,
    /// How many pending requests may have been sent. If the job is not running, its last run was
    /// cut off.
    pub in_flight: u64,
    /// How many pages came from Autoparse, because Extract did not serve them.
    pub fell_back: u64,
    /// How many requests have a paid body that is not their page.
    pub kept: u64,
    /// How many of the `done` have a page that is gone from the folder, or has changed its size.
    pub lost: u64,
    /// How many pages came from the cache.
    pub cached: u64,
    /// How many pages are old, because their last refresh failed.
    pub stale: u64,
    /// How many of the `rejected` are missing pages that were taken for answers.
    pub missing: u64,
    /// How many sitemaps the job has fetched. They are on the bill, but not among the requests.
    pub sitemaps: u64,
    /// In a job that follows links: how many pages could not be had, so that their links are unknown.
    pub unfollowed: u64,
    /// The causes for which requests were set aside, the commonest first.
    pub set_aside: Vec<FailureGroup>,
    /// The routes that were tried, the cheapest page first.
    pub routes: Vec<RouteTally>,
    /// What choosing among the routes has saved.
    pub saved: Option<Saving>,
    /// How right the last run left the table, if that run had `keep_fresh`.
    pub freshness: Option<Freshness>,
}

impl Status {
    /// Whether the job's tries took more than one route.
    pub fn has_several_routes(&self) -> bool {
        self.routes.iter().filter(|route| route.route.is_some()).count() > 1
    }

    /// The part of the job's cost that brought no page.
    pub fn cost_on_failures(&self) -> Option<Money> {
        let on_pages = self.routes.iter().filter_map(|route| route.on_pages.1).sum();
        self.total.cost.map(|cost| cost.saturating_sub(on_pages))
    }
}

/// A consistent view of a job at one moment, even while a run writes to it.
#[derive(Debug)]
pub struct Snapshot {
    pub(crate) db: Connection,
    folder: PathBuf,
    running: bool,
}

impl Snapshot {
    /// Opens the job in this folder for reading. `prices` override the stored prices.
    pub fn of(folder: &Path, prices: Tariff) -> Result<Self, Error> {
        let db = super::open_to_read(folder, prices)?;
        db.execute_batch("BEGIN")?;
        Ok(Self { db, folder: folder.to_owned(), running: Folder::is_taken(folder) })
    }

    /// The job as a whole.
    pub fn status(&self) -> Result<Status, Error> {
        status(&self.db, &self.folder, self.running)
    }

    /// Calls `each` with every row, in the input's order.
    pub fn rows(&self, mut each: impl FnMut(Row)) -> Result<(), Error> {
        results::each_row(&self.db, &self.folder, None, |row, _| {
            each(row);
            Ok(())
        })
    }

    /// Calls `each` with every line of the job's bill.
    pub fn bill(&self, each: impl FnMut(BillLine<'_>)) -> Result<(), Error> {
        Ok(super::bill::each_line(&self.db, each)?)
    }

    /// The first `count` hosts: those that lack the most pages first, and then the dearest.
    pub fn first_hosts(&self, count: u32) -> Result<Vec<HostTally>, Error> {
        let mut first = Vec::new();
        hosts(&self.db, HostOrder::Unfinished, count.into(), |host| first.push(host))?;
        Ok(first)
    }

    /// What the job has learned about each host's routes, as a policy file.
    pub fn learned(&self) -> Result<String, Error> {
        Ok(routes::as_policy(&self.db)?)
    }

    /// Every host, ordered as in [`first_hosts`](Self::first_hosts). The list is read from the
    /// store as it is serialised.
    pub fn all_hosts(&self) -> impl Serialize {
        AllHosts(&self.db)
    }
}

struct AllHosts<'a>(&'a Connection);

impl Serialize for AllHosts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut list, mut written) = (serializer.serialize_seq(None)?, Ok(()));
        let read = hosts(self.0, HostOrder::Unfinished, i64::MAX, |host| {
            if written.is_ok() {
                written = list.serialize_element(&host);
            }
        });
        read.map_err(|error| S::Error::custom(Error::from(error))).and(written)?;
        list.end()
    }
}

impl Tally {
    /// Reads [`COUNTS`] and [`BILL`], from this column on.
    fn from_row(row: &rusqlite::Row<'_>, first: usize) -> rusqlite::Result<Self> {
        let sum = |column: usize| {
            row.get::<_, Option<u64>>(first + column).map(Option::unwrap_or_default)
        };
        Ok(Self {
            requests: sum(0)?,
            done: sum(1)?,
            rejected: sum(2)?,
            exhausted: sum(3)?,
            uncertain: sum(4)?,
            invalid: sum(5)?,
            pending: sum(6)?,
            unlisted: sum(7)?,
            tries: sum(9)?,
            credits: sum(10)?,
            credits_uncertain: sum(11)?,
            bytes: sum(12)?,
            credits_on_failures: sum(13)?,
            bytes_on_failures: sum(14)?,
            refreshes: sum(15)?.saturating_sub(sum(8)?),
            cost: row.get::<_, Amount>(first + 16)?.0,
        })
    }

    /// The pages that the bill has bought, counting those that have been replaced since.
    pub fn pages(&self) -> u64 {
        self.done + self.refreshes
    }

    /// The whole bill in money, divided by the pages that it brought.
    pub fn cost_per_page(&self) -> Option<Money> {
        self.cost.filter(|_| self.pages() > 0).map(|cost| cost.scaled(1, self.pages()))
    }
}

pub(crate) fn status(db: &Connection, folder: &Path, running: bool) -> Result<Status, Error> {
    let (options, command, outlook): (Option<String>, Option<String>, Option<String>) =
        db.query_row("SELECT options, command, outlook FROM job", [], |row| row.try_into())?;
    let mut outlook: Outlook =
        outlook.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    if !running {
        outlook.end();
    }
    let options = options.and_then(|json| serde_json::from_str::<CommonOptions>(&json).ok());
    let command = match &options {
        Some(options) => command.map(|command| options.blank(command)),
        None => command,
    };
    let counts = format!(
        "SELECT (SELECT count(*) FROM tries WHERE verdict IS NULL),
            count(*) FILTER (WHERE counted = 'done' AND fell_back), count(kept),
            count(*) FILTER (WHERE counted = 'rejected' AND is_excused),
            count(*) FILTER (WHERE counted = 'sitemap' AND NOT is_robots),
            count(*) FILTER (WHERE counted = 'done' AND pages.route IS NULL),
            count(*) FILTER (WHERE page IS NOT NULL AND state != 'done' AND NOT is_robots),
            count(*) FILTER (WHERE counted IN ('rejected', 'exhausted', 'uncertain')
                AND NOT (is_missing OR is_sitemap) AND (SELECT follows FROM job) IS NOT NULL)
        FROM {COUNTED} LEFT JOIN pages ON pages.id = page"
    );
    let (in_flight, fell_back, kept, missing, sitemaps, cached, stale, unfollowed) =
        db.query_row(&counts, [], |row| row.try_into())?;
    let mut lost = 0;
    PageRow::each_current(db, "id <= (SELECT synced FROM job)", |page| {
        lost += u64::from(page.is_lost(folder));
        Ok(())
    })?;
    let (total, routes) = (tally(db)?, routes::tallies(db)?);
    Ok(Status {
        running,
        outlook,
        provider: options.map(|options| options.provider),
        command,
        total,
        in_flight,
        fell_back,
        kept,
        cached,
        stale,
        missing,
        sitemaps,
        unfollowed,
        lost,
        set_aside: set_aside(db)?,
        saved: Saving::of(db, &routes, &total)?,
        routes,
        freshness: db.query_row("SELECT freshness FROM job", [], |row| json::optional(row, 0))?,
    })
}

pub(crate) fn tally(db: &Connection) -> rusqlite::Result<Tally> {
    let select =
        format!("SELECT * FROM (SELECT {COUNTS} FROM {COUNTED}), (SELECT {BILL} FROM bill)");
    db.query_row(&select, [], |row| Tally::from_row(row, 0))
}

fn set_aside(db: &Connection) -> rusqlite::Result<Vec<FailureGroup>> {
    let mut select = db.prepare(
        "SELECT state, reason, status, code, count(*) FROM listing
         WHERE page IS NULL AND counted IN ('rejected', 'exhausted', 'uncertain')
         GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC, 1, 2, 3, 4 LIMIT 100",
    )?;
    let causes = select.query_map([], |row| {
        let (state, reason, status, code, count) = row.try_into()?;
        Ok(FailureGroup { state, reason, status, code, count })
    })?;
    causes.collect()
}

/// Which hosts come first.
#[derive(Clone, Copy)]
pub(super) enum HostOrder {
    /// The hosts that lack the most pages.
    Unfinished,
    /// The dearest hosts: in money, or with no price in the variant's unit.
    Credits,
    Bytes,
}

pub(super) fn hosts(
    db: &Connection,
    order: HostOrder,
    limit: i64,
    mut each: impl FnMut(HostTally),
) -> rusqlite::Result<()> {
    let order = match order {
        HostOrder::Unfinished => "requests - done DESC, credits DESC, bytes DESC",
        HostOrder::Credits => "CAST(cost AS REAL) DESC, spent DESC, requests DESC",
        HostOrder::Bytes => "CAST(cost AS REAL) DESC, bytes DESC, requests DESC",
    };
    let mut select = db.prepare(&format!(
        "WITH counts AS (SELECT host, {COUNTS} FROM {COUNTED} JOIN lanes ON lanes.id = lane GROUP BY host),
             bills AS (SELECT host, {BILL} FROM lanes LEFT JOIN bill ON lanes.id = lane GROUP BY host)
         SELECT *, learned.route AS starts_at
         FROM counts JOIN bills USING (host) LEFT JOIN learned USING (host)
         ORDER BY {order}, host LIMIT ?"
    ))?;
    let hosts = select.query_map([limit], |row| {
        Ok(HostTally {
            host: row.get("host")?,
            route: row.get("starts_at")?,
            tally: Tally::from_row(row, 1)?,
        })
    });
    hosts?.try_for_each(|host| host.map(&mut each))
}
