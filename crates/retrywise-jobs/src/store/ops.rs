//! What a running scheduler asks of the store, and the SQL that does it.

use std::time::SystemTime;

use bytes::Bytes;
use retrywise_core::{Charge, Cost, Hold, Learned, Lesson, Progress, Reason, Validators, Verdict};
use rusqlite::{Connection, params};

use super::{Route, charges, millis, now_millis, refresh, routes};
use crate::error::Error;
use crate::pages::{Body, Kind};
use crate::row::RowFields;
use crate::state::State;

/// A provider's word for a cost is not to overflow the sum of a billion rows.
const MOST_PER_TRY: u64 = u32::MAX as u64;

/// Ops are applied in the order in which they were sent.
pub(crate) enum Op {
    /// Claims a queue's next request. Answered by [`Reply::Claimed`].
    Claim(Claim),
    /// Claims a held request for its retry. Answered by [`Reply::Reclaimed`].
    Reclaim(i64),
    /// Gives up a claim that no try has used.
    Unclaim(i64, State),
    Record(Box<Record>),
    /// Counts the pending requests of a queue that has this hold. Answered by [`Reply::Counted`].
    Count(i64, Hold),
    /// Sets aside the pending requests of a queue, or of all. Answered by [`Reply::SetAside`].
    SetAside(Option<i64>, Mark),
    /// These requests' pages are durable.
    Synced(Vec<i64>),
    /// The job's bytes on the wire so far.
    Bytes(u64),
}

/// Replies are sent in the order of their ops, once those are durable.
pub(crate) enum Reply {
    Claimed(Box<Claimed>),
    Reclaimed,
    Counted(i64, Hold, u64),
    SetAside(State, u64),
    /// Nothing more may be sent, whatever later replies say.
    Failed(Error),
}

#[derive(Clone, Copy)]
pub(crate) struct Claim {
    pub(crate) queue: i64,
    /// Requests that wait for a later pass than this are left.
    pub(crate) pass: u32,
    /// A probe is drawn at random from the least tried, whatever their pass.
    pub(crate) is_probe: bool,
    /// It goes though patience with its host has run out.
    pub(crate) is_sample: bool,
    /// The scheduler's own mark, to know a reply that is out of date.
    pub(crate) version: u32,
}

pub(crate) struct Claimed {
    pub(crate) claim: Claim,
    pub(crate) row: Option<Row>,
    /// The earliest pass for which the queue still has a request.
    pub(crate) next_pass: Option<u32>,
}

pub(crate) struct Row {
    pub(crate) id: i64,
    pub(crate) url: String,
    pub(crate) fields: RowFields,
    pub(crate) progress: Progress,
    /// The routes that it has paid for already.
    pub(crate) bought: Vec<String>,
    /// What is known of its host's routes.
    pub(crate) learned: Option<Learned>,
    /// What tells its old page from a newer one, if it is being refreshed.
    pub(crate) old_page: Option<Validators>,
}

/// A state, and how the request came to it.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(crate) state: State,
    pub(crate) reason: Option<Reason>,
    /// The verdict to show. Without one, the request keeps its last status and code.
    pub(crate) verdict: Option<Verdict>,
}

/// What became of a claimed request.
pub(crate) struct Record {
    pub(crate) id: i64,
    pub(crate) mark: Mark,
    pub(crate) progress: Progress,
    /// A kept body goes with any state, and a page with [`State::Written`].
    pub(crate) body: Option<Body>,
    pub(crate) fell_back: bool,
    /// The route of the try whose verdict the mark has.
    pub(crate) route: Route,
    /// If it is ever sent again, it may take any route.
    pub(crate) frees_its_routes: bool,
    /// Its host, and what it has taught about that.
    pub(crate) lesson: Option<(String, Lesson)>,
    /// When its page was first fetched, if that came from the cache.
    pub(crate) cached_at: Option<SystemTime>,
    pub(crate) saved: Saved,
}

/// What the writer made of a record's body.
#[derive(Default)]
pub(crate) struct Saved {
    pub(super) checksum: Option<i64>,
    /// Its file could not be written, so the store must hold it.
    pub(super) unwritten: Option<Bytes>,
}

impl Op {
    /// Whether a try will leave on the strength of this.
    pub(super) fn is_intent(&self) -> bool {
        matches!(self, Self::Claim(_) | Self::Reclaim(_))
    }

    pub(super) fn ends_a_claim(&self) -> bool {
        matches!(self, Self::Record(_) | Self::Unclaim(..))
    }

    pub(super) fn apply(&self, db: &Connection) -> rusqlite::Result<Option<Reply>> {
        match self {
            Self::Claim(claim) => return claim.apply(db).map(|it| Some(Reply::Claimed(it.into()))),
            Self::Reclaim(id) => {
                return put(db, *id, State::Claimed).map(|()| Some(Reply::Reclaimed));
            }
            Self::Count(queue, hold) => {
                let count = "SELECT count(*) FROM requests WHERE state = 'pending' AND lane = ?";
                let pending = db.query_row(count, [queue], |row| row.get(0))?;
                return Ok(Some(Reply::Counted(*queue, *hold, pending)));
            }
            Self::SetAside(queue, mark) => {
                return set_aside(db, *queue, mark).map(|it| Some(Reply::SetAside(mark.state, it)));
            }
            Self::Unclaim(id, state) => put(db, *id, *state)?,
            Self::Record(record) => record.apply(db)?,
            Self::Synced(ids) => ids.iter().try_for_each(|&id| mark_done(db, id))?,
            Self::Bytes(bytes) => {
                db.prepare_cached("UPDATE job SET bytes = ?")?.execute([bytes])?;
            }
        }
        Ok(None)
    }

    /// The reply to an intent that could not be made durable.
    pub(super) fn refusal(&self) -> Option<Reply> {
        match *self {
            Self::Claim(claim) => {
                Some(Reply::Claimed(Claimed { claim, row: None, next_pass: None }.into()))
            }
            Self::Reclaim(_) => Some(Reply::Reclaimed),
            Self::Count(queue, hold) => Some(Reply::Counted(queue, hold, 0)),
            _ => None,
        }
    }
}

impl Reply {
    pub(super) fn grants_a_claim(&self) -> bool {
        match self {
            Self::Claimed(claimed) => claimed.row.is_some(),
            other => matches!(other, Self::Reclaimed),
        }
    }
}

impl Claim {
    fn apply(self, db: &Connection) -> rusqlite::Result<Claimed> {
        // The index alone answers this: it ends in the row's id.
        let mut select = db.prepare_cached(
            "SELECT id, passes, recent_tries, stale_since FROM requests
             WHERE state = 'pending' AND lane = ? ORDER BY 2, 3, 4, 1 LIMIT 2",
        )?;
        let mut front = select.query_map([self.queue], Place::from_row)?;
        let (first, second) = (front.next().transpose()?, front.next().transpose()?);
        drop(front);
        let Some(place) = first.filter(|it| self.is_probe || it.passes <= self.pass) else {
            return Ok(Claimed { claim: self, row: None, next_pass: first.map(|it| it.passes) });
        };
        let id = if self.is_probe { self.draw(db, place)? } else { place.id };
        let mut select =
            db.prepare_cached("SELECT url, fields, reached, tries > 0 FROM requests WHERE id = ?")?;
        let (url, fields, reached, was_tried) = select.query_row([id], |row| row.try_into())?;
        put(db, id, State::Claimed)?;
        let row = Row {
            id,
            url,
            fields,
            progress: Progress { passes: place.passes, reached },
            bought: if was_tried { charges::bought(db, id)? } else { Vec::new() },
            learned: routes::learned(db, self.queue)?,
            old_page: if place.stale_since > 0 { refresh::validators(db, id)? } else { None },
        };
        Ok(Claimed { claim: self, row: Some(row), next_pass: second.map(|it| it.passes) })
    }

    /// One of the requests that have been tried as little as the first.
    fn draw(self, db: &Connection, first: Place) -> rusqlite::Result<i64> {
        const PEERS: &str = "FROM requests WHERE state = 'pending'
                             AND (lane, passes, recent_tries, stale_since) = (?, ?, ?, ?) AND id >= ?";
        let find = |which: &str, from: i64| {
            let values = params![self.queue, first.passes, first.tries, first.stale_since, from];
            db.prepare_cached(&format!("SELECT {which}(id) {PEERS}"))?
                .query_row(values, |row| row.get(0))
        };
        find("min", rand::random_range(first.id..=find("max", first.id)?))
    }
}

/// Where a pending request stands in its queue.
#[derive(Clone, Copy)]
struct Place {
    id: i64,
    passes: u32,
    tries: u64,
    stale_since: i64,
}

impl Place {
    fn from_row(row: &rusqlite::Row<'_>) -> rusqlite::Result<Self> {
        let (id, passes, tries, stale_since) = row.try_into()?;
        Ok(Self { id, passes, tries, stale_since })
    }
}

impl Record {
    fn apply(&self, db: &Connection) -> rusqlite::Result<()> {
        let Self {
            id,
            mark,
            progress,
            body,
            fell_back,
            route,
            frees_its_routes,
            lesson,
            cached_at,
            saved,
        } = self;
        let verdict = mark.verdict.as_ref();
        let mut cost = verdict.map_or(Cost::default(), |verdict| verdict.cost);
        cost.credits = cost.credits.min(MOST_PER_TRY);
        if let Some(verdict) = verdict {
            charges::add(db, *id, route, cost, verdict.uses_up_its_route())?;
        }
        if let Some((host, lesson)) = lesson {
            routes::learn(db, host, lesson)?;
        }
        if *frees_its_routes {
            charges::start_afresh(db, *id)?;
        }
        // A kept body's too, as it may pass a later run's checks.
        let page_cost = body.as_ref().map_or((0, 0), |_| (cost.credits_at_most(), cost.bytes));
        let mut update = db.prepare_cached(
            "UPDATE requests SET state = ?2, reason = ?3,
                 status = iif(?4, ?5, status), code = iif(?4, ?6, code),
                 page_credits = ?7, page_bytes = ?8, passes = ?9, reached = ?10, ended = ?11,
                 fell_back = iif(?4, ?12, fell_back), maybe_bought = iif(?4, ?13, maybe_bought)
             WHERE id = ?1",
        )?;
        update.execute(params![
            id,
            mark.state,
            mark.reason.map(Reason::name),
            verdict.is_some(),
            mark.status(),
            mark.code(),
            page_cost.0,
            page_cost.1,
            progress.passes,
            progress.reached,
            now_millis(),
            fell_back,
            verdict.is_some_and(may_have_bought_the_page),
        ])?;
        let Some(body) = body else { return Ok(()) };
        saved.apply(db, *id, body)?;
        if let Some(fetched) = *cached_at {
            let mut update = db.prepare_cached(
                "UPDATE requests SET cached = 1, fetched = ?, status = ?, fell_back = ?, code = NULL,
                     account = NULL, route = NULL WHERE id = ?",
            )?;
            update.execute(params![millis(fetched), body.status(), fell_back, id])?;
        }
        Ok(())
    }
}

impl Saved {
    fn apply(&self, db: &Connection, id: i64, body: &Body) -> rusqlite::Result<()> {
        let is_kept = body.kind == Kind::Kept;
        let Validators { etag, last_modified } = body.validators();
        let mut update = db.prepare_cached(
            "UPDATE requests SET file = ?, kept_file = ?, etag = ?, last_modified = ?,
                 checksum = ?, size = ?, content_type = ?,
                 final_url = ?, fetched = ?, cached = 0
             WHERE id = ?",
        )?;
        update.execute(params![
            (!is_kept).then_some(&body.file),
            is_kept.then_some(&body.file),
            etag,
            last_modified,
            self.checksum,
            body.size(),
            body.content_type(),
            body.final_url(),
            now_millis(),
            id
        ])?;
        match &self.unwritten {
            Some(bytes) => {
                db.execute("INSERT OR REPLACE INTO stranded VALUES (?, ?)", params![id, &bytes[..]])
            }
            // One that waits from an earlier try must not be written over this one.
            None => db.prepare_cached("DELETE FROM stranded WHERE request = ?")?.execute([id]),
        }
        .map(drop)
    }
}

impl Mark {
    fn status(&self) -> Option<u16> {
        self.verdict.as_ref()?.status
    }

    /// The provider's error code, or the name of the way in which the transport failed.
    fn code(&self) -> Option<&str> {
        let verdict = self.verdict.as_ref()?;
        verdict.code.as_deref().or(verdict.failure.map(|failure| failure.name()))
    }
}

/// A charged 404 has bought all that there is. A try whose billing is unknown, or whose paid answer
/// was lost on the way, may have bought a page.
fn may_have_bought_the_page(verdict: &Verdict) -> bool {
    verdict.cost.credits_at_most() > 0
        && (verdict.charge == Charge::Maybe || verdict.failure.is_some())
}

fn put(db: &Connection, id: i64, state: State) -> rusqlite::Result<()> {
    let mut update = db.prepare_cached("UPDATE requests SET state = ? WHERE id = ?")?;
    update.execute(params![state, id]).map(drop)
}

/// A page whose record never reached the store has no file on record, and so is not done.
pub(super) fn mark_done(db: &Connection, id: i64) -> rusqlite::Result<()> {
    let update = "UPDATE requests SET state = 'done' WHERE id = ? AND state = 'written'";
    db.prepare_cached(update)?.execute([id]).map(drop)
}

fn set_aside(db: &Connection, queue: Option<i64>, mark: &Mark) -> rusqlite::Result<u64> {
    let mut update = db.prepare_cached(
        "UPDATE requests SET state = ?1, reason = ?2, status = iif(?4 IS NULL, status, ?3),
             code = coalesce(?4, code), ended = ?5
         WHERE state = 'pending' AND lane BETWEEN ?6 AND ?7",
    )?;
    let (first, last) = queue.map_or((0, i64::MAX), |queue| (queue, queue));
    let reason = mark.reason.map(Reason::name);
    let values = params![mark.state, reason, mark.status(), mark.code(), now_millis(), first, last];
    update.execute(values).map(|count| count as u64)
}
