//! What a running scheduler asks of the store, and the SQL that does it.

use bytes::Bytes;
use retrywise_core::{Charge, Cost, Hold, Learned, Lesson, Progress, Reason, Verdict};
use rusqlite::{Connection, params};

use super::{Route, charges, now_millis, routes};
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
    Claimed(Claimed),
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
    /// Its host, and what it has taught about that.
    pub(crate) lesson: Option<(String, Lesson)>,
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
            Self::Claim(claim) => return claim.apply(db).map(|it| Some(Reply::Claimed(it))),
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
                Some(Reply::Claimed(Claimed { claim, row: None, next_pass: None }))
            }
            Self::Reclaim(_) => Some(Reply::Reclaimed),
            Self::Count(queue, hold) => Some(Reply::Counted(queue, hold, 0)),
            _ => None,
        }
    }
}

impl Reply {
    pub(super) fn grants_a_claim(&self) -> bool {
        matches!(self, Self::Claimed(Claimed { row: Some(_), .. }) | Self::Reclaimed)
    }
}

impl Claim {
    fn apply(self, db: &Connection) -> rusqlite::Result<Claimed> {
        // The index alone answers this: it ends in the row's id.
        let mut select = db.prepare_cached(
            "SELECT id, passes, tries FROM requests WHERE state = 'pending' AND lane = ?
             ORDER BY passes, tries, id LIMIT 2",
        )?;
        let mut front = select.query_map([self.queue], |row| <(i64, u32, u64)>::try_from(row))?;
        let (first, second) = (front.next().transpose()?, front.next().transpose()?);
        drop(front);
        let pass_of = |(_, passes, _)| passes;
        let Some((first_id, passes, tries)) = first.filter(|it| self.is_probe || it.1 <= self.pass)
        else {
            return Ok(Claimed { claim: self, row: None, next_pass: first.map(pass_of) });
        };
        let id = if self.is_probe { self.draw(db, first_id, passes, tries)? } else { first_id };
        let mut select =
            db.prepare_cached("SELECT url, fields, reached FROM requests WHERE id = ?")?;
        let (url, fields, reached) = select.query_row([id], |row| row.try_into())?;
        put(db, id, State::Claimed)?;
        let bought = if tries > 0 { charges::bought(db, id)? } else { Vec::new() };
        let (progress, learned) = (Progress { passes, reached }, routes::learned(db, self.queue)?);
        let row = Row { id, url, fields, progress, bought, learned };
        Ok(Claimed { claim: self, row: Some(row), next_pass: second.map(pass_of) })
    }

    /// One of the requests that have been tried as little as the first.
    fn draw(self, db: &Connection, first: i64, passes: u32, tries: u64) -> rusqlite::Result<i64> {
        const PEERS: &str =
            "FROM requests WHERE state = 'pending' AND lane = ? AND passes = ? AND tries = ?";
        let id = |row: &rusqlite::Row<'_>| row.get::<_, i64>(0);
        let mut last = db.prepare_cached(&format!("SELECT max(id) {PEERS}"))?;
        let pivot =
            rand::random_range(first..=last.query_row(params![self.queue, passes, tries], id)?);
        let mut next = db.prepare_cached(&format!("SELECT min(id) {PEERS} AND id >= ?"))?;
        next.query_row(params![self.queue, passes, tries, pivot], id)
    }
}

impl Record {
    fn apply(&self, db: &Connection) -> rusqlite::Result<()> {
        let Self { id, mark, progress, body, fell_back, route, lesson, saved } = self;
        let verdict = mark.verdict.as_ref();
        let mut cost = verdict.map_or(Cost::default(), |verdict| verdict.cost);
        cost.credits = cost.credits.min(MOST_PER_TRY);
        if let Some(verdict) = verdict {
            charges::add(db, *id, route, cost, verdict.uses_up_its_route())?;
        }
        if let Some((host, lesson)) = lesson {
            routes::learn(db, host, lesson)?;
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
        body.as_ref().map_or(Ok(()), |body| saved.apply(db, *id, body))
    }
}

impl Saved {
    fn apply(&self, db: &Connection, id: i64, body: &Body) -> rusqlite::Result<()> {
        let file = |kind| (body.kind == kind).then_some(&body.file);
        let mut update = db.prepare_cached(
            "UPDATE requests SET file = ?, kept_file = ?, checksum = ?, size = ?, content_type = ?,
                 final_url = ?, fetched = ?
             WHERE id = ?",
        )?;
        update.execute(params![
            file(Kind::Page),
            file(Kind::Kept),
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
