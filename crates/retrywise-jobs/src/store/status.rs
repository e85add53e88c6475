//! Sums a job up.

use std::path::{Path, PathBuf};

use retrywise_core::{Money, Tariff};
use rusqlite::{Connection, Statement};
use serde::ser::{Error as _, SerializeSeq};
use serde::{Serialize, Serializer};

use super::options::Options;
use super::prices::Amount;
use super::routes::{self, RouteTally, Saving};
use crate::error::Error;
use crate::folder::Folder;
use crate::state::State;

/// The counts of a [`Tally`], in the order of its fields. Once a sitemap is there, it counts
/// only in the bill.
const TALLY: &str = "
    count(*) FILTER (WHERE NOT (state = 'done' AND is_sitemap)),
    count(*) FILTER (WHERE state = 'done' AND NOT is_sitemap),
    count(*) FILTER (WHERE state = 'rejected'),
    count(*) FILTER (WHERE state = 'exhausted'),
    count(*) FILTER (WHERE state = 'uncertain'),
    count(*) FILTER (WHERE state = 'invalid'),
    count(*) FILTER (WHERE state IN ('pending', 'held', 'claimed', 'written')),
    sum(tries), sum(credits), sum(credits_uncertain), sum(bytes),
    sum(credits + credits_uncertain - past_credits - iif(file IS NULL, 0, page_credits)
        - coalesce((SELECT page_credits FROM previous WHERE request = requests.id), 0)),
    sum(bytes - past_bytes - iif(file IS NULL, 0, page_bytes)
        - coalesce((SELECT page_bytes FROM previous WHERE request = requests.id), 0)),
    sum(past_pages)";

/// A page that is not there. The codes are `Verdict::MISSING_CODES`.
macro_rules! is_missing {
    () => {
        "(state = 'rejected' AND reason IS 'permanent' AND NOT is_sitemap
          AND (coalesce(status, 0) IN (404, 410)
              OR coalesce(code, '') IN ('missing_text', 'missing_selector', 'redirected_home')))"
    };
}
pub(super) const IS_MISSING: &str = is_missing!();
/// The same, in a job that takes that for an answer.
pub(super) const IS_EXCUSED: &str =
    concat!("(", is_missing!(), " AND (SELECT missing_ok FROM job))");

/// The column `cost` for each `host`.
pub(super) const HOST_COSTS: &str = "
    SELECT host, cost(charges.account, charges.credits + charges.credits_uncertain, charges.bytes)
        AS cost
    FROM requests JOIN lanes ON lanes.id = lane LEFT JOIN charges ON request = requests.id
    GROUP BY host";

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
    /// The route at which its pages now start, if there was a choice.
    pub route: Option<String>,
    /// Its requests and its bill.
    #[serde(flatten)]
    pub tally: Tally,
}

/// Requests that were set aside for one and the same cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SetAside {
    /// Their state.
    pub state: State,
    /// Why their calls ended.
    pub reason: Option<String>,
    /// Their last status.
    pub status: Option<u16>,
    /// Their last error code, or the way in which the transport failed.
    pub code: Option<String>,
    /// How many there are.
    pub count: u64,
}

/// A job's state and its bill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    /// Whether a process is running it now.
    pub running: bool,
    /// The provider's name.
    pub provider: Option<String>,
    /// The command that last ran it, without its secrets.
    pub command: Option<String>,
    /// All its requests.
    #[serde(flatten)]
    pub total: Tally,
    /// How many of the pending may have been sent. Unless it is running, the job was cut off.
    pub in_flight: u64,
    /// How many of its pages are Autoparse's, since Extract did not serve them.
    pub fell_back: u64,
    /// How many requests have a paid body that is not their page.
    pub kept: u64,
    /// How many of the `done` have a page that is gone from the folder, or has changed its size.
    pub lost: u64,
    /// How many of its pages came from the cache.
    pub cached: u64,
    /// How many are old ones, since their last refresh failed.
    pub stale: u64,
    /// How many of the `rejected` are missing pages that were taken for answers.
    pub missing: u64,
    /// How many sitemaps it has fetched. They are on the bill, but not among the requests.
    pub sitemaps: u64,
    /// The causes for which requests were set aside, the commonest first.
    pub set_aside: Vec<SetAside>,
    /// The routes that were tried, the cheapest page first.
    pub routes: Vec<RouteTally>,
    /// What the choice among them has saved.
    pub saved: Option<Saving>,
}

impl Status {
    /// Whether its tries took more than one route.
    pub fn has_several_routes(&self) -> bool {
        self.routes.iter().filter(|it| it.route.is_some()).count() > 1
    }

    /// The part of its cost that brought no page.
    pub fn cost_on_failures(&self) -> Option<Money> {
        let on_pages = self.routes.iter().filter_map(|it| it.on_pages.1).sum();
        self.total.cost.map(|cost| cost.saturating_sub(on_pages))
    }
}

/// A job at one moment, running or not. Its parts agree while a run writes.
#[derive(Debug)]
pub struct Snapshot {
    db: Connection,
    folder: PathBuf,
    running: bool,
}

impl Snapshot {
    /// Looks at the job in this folder, with any of these prices in place of its own.
    pub fn of(folder: &Path, prices: Tariff) -> Result<Self, Error> {
        let db = super::open_to_read(folder)?;
        db.execute_batch("BEGIN")?;
        super::define_cost(&db, prices)?;
        Ok(Self { db, folder: folder.to_owned(), running: Folder::is_taken(folder) })
    }

    /// The job as a whole.
    pub fn status(&self) -> Result<Status, Error> {
        let mut status = Status { running: self.running, ..status(&self.db, &self.folder)? };
        if !self.running {
            status.in_flight -= super::unsent::find(&self.db, &self.folder)?.len() as u64;
        }
        Ok(status)
    }

    /// The first hosts: those with most missing, and then the dearest.
    pub fn first_hosts(&self, count: u32) -> Result<Vec<HostTally>, Error> {
        let mut select = select_hosts(&self.db)?;
        let hosts = select.query_map([count], HostTally::from_row)?;
        Ok(hosts.collect::<Result<_, _>>()?)
    }

    /// What it has learned about each host's routes, as a policy file.
    pub fn learned(&self) -> Result<String, Error> {
        Ok(routes::as_policy(&self.db)?)
    }

    /// Every host in that order, as a list that is read from the store while it is written out.
    pub fn all_hosts(&self) -> impl Serialize {
        AllHosts(&self.db)
    }
}

struct AllHosts<'a>(&'a Connection);

impl Serialize for AllHosts<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let unreadable = |error| S::Error::custom(Error::from(error));
        let mut select = select_hosts(self.0).map_err(unreadable)?;
        let mut list = serializer.serialize_seq(None)?;
        for host in select.query_map([i64::MAX], HostTally::from_row).map_err(unreadable)? {
            list.serialize_element(&host.map_err(unreadable)?)?;
        }
        list.end()
    }
}

impl HostTally {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            host: row.get("host")?,
            route: row.get("starts_at")?,
            tally: Tally::from_row(row)?,
        })
    }
}

impl Tally {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let sum = |column| row.get::<_, Option<u64>>(column).map(Option::unwrap_or_default);
        Ok(Self {
            requests: sum(0)?,
            done: sum(1)?,
            rejected: sum(2)?,
            exhausted: sum(3)?,
            uncertain: sum(4)?,
            invalid: sum(5)?,
            pending: sum(6)?,
            tries: sum(7)?,
            credits: sum(8)?,
            credits_uncertain: sum(9)?,
            bytes: sum(10)?,
            credits_on_failures: sum(11)?,
            bytes_on_failures: sum(12)?,
            refreshes: sum(13)?,
            cost: row.get::<_, Amount>("cost")?.0,
        })
    }

    /// The pages that the bill has bought, counting those that have been replaced since.
    pub fn pages(&self) -> u64 {
        self.done + self.refreshes
    }

    /// The whole bill in money over the pages that it brought.
    pub fn cost_per_page(&self) -> Option<Money> {
        self.cost.filter(|_| self.pages() > 0).map(|cost| cost.scaled(1, self.pages()))
    }

    /// Moves requests from pending to this state, if it is one in which they have ended.
    pub(crate) fn end(&mut self, state: State, count: u64) {
        *match state {
            State::Done | State::Written => &mut self.done,
            State::Rejected => &mut self.rejected,
            State::Exhausted => &mut self.exhausted,
            State::Uncertain => &mut self.uncertain,
            State::Invalid => &mut self.invalid,
            State::Pending | State::Held | State::Claimed => return,
        } += count;
        self.pending = self.pending.saturating_sub(count);
    }
}

pub(crate) fn status(db: &Connection, folder: &Path) -> rusqlite::Result<Status> {
    let (options, command): (Option<String>, Option<String>) =
        db.query_row("SELECT options, command FROM job", [], |row| row.try_into())?;
    let options = options.and_then(|json| serde_json::from_str::<Options>(&json).ok());
    let command = match &options {
        Some(options) => command.map(|command| options.blank(command)),
        None => command,
    };
    let counts = format!(
        "SELECT count(*) FILTER (WHERE state = 'claimed'),
             count(*) FILTER (WHERE state = 'done' AND fell_back), count(kept_file),
             count(*) FILTER (WHERE {IS_EXCUSED}),
             count(*) FILTER (WHERE state = 'done' AND is_sitemap),
             count(*) FILTER (WHERE state = 'done' AND cached AND NOT is_sitemap),
             count(refresh_failure)
         FROM requests"
    );
    let (in_flight, fell_back, kept, missing, sitemaps, cached, stale) =
        db.query_row(&counts, [], |row| row.try_into())?;
    let (total, routes) = (tally(db)?, routes::tallies(db)?);
    Ok(Status {
        running: false,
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
        lost: super::lost::find(db, folder)?.len() as u64,
        set_aside: set_aside(db)?,
        saved: Saving::of(db, &routes, &total)?,
        routes,
    })
}

pub(super) fn tally(db: &Connection) -> rusqlite::Result<Tally> {
    // The meter also sees bytes that belong to no try: those of a connection that went unused.
    let select = "SELECT max(0, bytes - (SELECT coalesce(sum(bytes), 0) FROM requests)) FROM job";
    let unowned: u64 = db.query_row(select, [], |row| row.get(0))?;
    let select = format!(
        "SELECT {TALLY}, (
             SELECT cost(account, credits, bytes) FROM (
                 SELECT account, credits + credits_uncertain AS credits, bytes FROM charges
                 UNION ALL SELECT NULL, 0, ?
             )
         ) AS cost FROM requests"
    );
    let mut tally = db.query_row(&select, [unowned], Tally::from_row)?;
    tally.bytes += unowned;
    tally.bytes_on_failures += unowned;
    Ok(tally)
}

/// Calls this with each host that has given a page.
pub(crate) fn hosts_with_pages(
    db: &Connection,
    mut each: impl FnMut(&str),
) -> rusqlite::Result<()> {
    let mut select = db.prepare(
        "SELECT host FROM lanes
         WHERE id IN (SELECT lane FROM requests WHERE NOT is_sitemap
             AND (state = 'done' OR id IN (SELECT request FROM previous)))",
    )?;
    let mut hosts = select.query_map([], |row| row.get::<_, String>(0))?;
    hosts.try_for_each(|host| host.map(|host| each(&host)))
}

/// The queues, of sitemaps or of pages, that have work, in the order in which the input first
/// named them.
pub(crate) fn pending_queues(db: &Connection, of_sitemaps: bool) -> rusqlite::Result<Vec<i64>> {
    let select = "SELECT id FROM lanes WHERE (tier < 0) = ?
                  AND id IN (SELECT lane FROM requests WHERE state = 'pending') ORDER BY id";
    db.prepare(select)?.query_map([of_sitemaps], |row| row.get(0))?.collect()
}

fn set_aside(db: &Connection) -> rusqlite::Result<Vec<SetAside>> {
    let mut select = db.prepare(
        "SELECT state, reason, status, code, count(*) FROM requests
         WHERE state IN ('rejected', 'exhausted', 'uncertain')
         GROUP BY 1, 2, 3, 4 ORDER BY 5 DESC, 1, 2, 3, 4 LIMIT 100",
    )?;
    let causes = select.query_map([], |row| {
        let (state, reason, status, code, count) = row.try_into()?;
        Ok(SetAside { state, reason, status, code, count })
    })?;
    causes.collect()
}

fn select_hosts(db: &Connection) -> rusqlite::Result<Statement<'_>> {
    db.prepare(&format!(
        "SELECT {TALLY}, host, cost, learned.route AS starts_at
         FROM requests JOIN lanes ON lanes.id = lane
             JOIN ({HOST_COSTS}) USING (host) LEFT JOIN learned USING (host)
         GROUP BY host
         ORDER BY sum(state != 'done') DESC, sum(credits) DESC, sum(bytes) DESC, host LIMIT ?"
    ))
}
