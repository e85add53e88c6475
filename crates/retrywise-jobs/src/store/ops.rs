//! What a running scheduler asks of the store, and the SQL that does it.

use retrywise_core::{Hold, Learned, OldPage, Past, Progress, Reason};
use retrywise_input::RowFields;
use rusqlite::{Connection, ToSql, params};

use super::fields::FieldsColumn;
use super::recheck::Kept;
use super::record::{Mark, Record};
use super::unsent::Intent;
use super::{charges, now_millis, refresh, routes};
use crate::error::Error;
use crate::state::State;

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
    /// With no intent, it was refused.
    Reclaimed(Option<Intent>),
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
    /// It is drawn at random from the least tried, whatever their pass, as a probe is.
    pub(crate) is_drawn: bool,
    /// It tests a host that has given a streak of bad pages.
    pub(crate) is_a_spot_check: bool,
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
    tries: u64,
    pub(crate) progress: Progress,
    pub(crate) past: Past,
    /// The routes that it has paid for already.
    pub(crate) bought: Vec<String>,
    /// The last of those routes' answers.
    pub(crate) kept: Option<Kept>,
    /// What is known of its host's routes.
    pub(crate) learned: Option<Learned>,
    /// What tells its old page from a newer one, if it is being refreshed.
    pub(crate) old_page: Option<OldPage>,
}

impl Op {
    /// Whether a try will leave on the strength of this.
    pub(super) fn is_intent(&self) -> bool {
        matches!(self, Self::Claim(_) | Self::Reclaim(_))
    }

    /// The request whose claim this ends.
    pub(super) fn ended_claim(&self) -> Option<i64> {
        match self {
            Self::Record(record) => Some(record.id),
            Self::Unclaim(id, _) => Some(*id),
            _ => None,
        }
    }

    pub(super) fn apply(&self, db: &Connection) -> rusqlite::Result<Option<Reply>> {
        match self {
            Self::Claim(claim) => return claim.apply(db).map(|it| Some(Reply::Claimed(it.into()))),
            Self::Reclaim(id) => {
                return reclaim(db, *id).map(|it| Some(Reply::Reclaimed(Some(it))));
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
            Self::Reclaim(_) => Some(Reply::Reclaimed(None)),
            Self::Count(queue, hold) => Some(Reply::Counted(queue, hold, 0)),
            _ => None,
        }
    }
}

impl Reply {
    pub(super) fn granted_claim(&self) -> Option<Intent> {
        match self {
            Self::Claimed(claimed) => {
                claimed.row.as_ref().map(|row| Intent { request: row.id, tries: row.tries })
            }
            Self::Reclaimed(intent) => *intent,
            _ => None,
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
        let Some(place) = first.filter(|it| self.is_drawn || it.passes <= self.pass) else {
            return Ok(Claimed { claim: self, row: None, next_pass: first.map(|it| it.passes) });
        };
        let id = if self.is_drawn { self.draw(db, place)? } else { place.id };
        let mut select = db.prepare_cached(
            "SELECT url, fields, reached, tries, EXISTS (SELECT 1 FROM learned),
                 refresh_failure IS NOT NULL, kept_file IS NOT NULL, ended IS NULL
             FROM requests WHERE id = ?",
        )?;
        let (
            url,
            FieldsColumn(fields),
            reached,
            tries,
            has_learned,
            is_stale,
            has_a_bad_page,
            is_resent,
        ) = select.query_row([id], |row| row.try_into())?;
        put(db, id, State::Claimed)?;
        let old_page = if place.stale_since > 0 { refresh::old_page(db, id)? } else { None };
        let past = match (&old_page, is_stale, has_a_bad_page && is_resent) {
            (Some(_), false, _) => Past::Page,
            (None, _, true) => Past::BadPage,
            _ => Past::Nothing,
        };
        let bought = if tries > 0 { charges::bought(db, id)? } else { Vec::new() };
        let row = Row {
            id,
            url,
            fields,
            tries,
            progress: Progress { passes: place.passes, reached },
            past,
            kept: if has_a_bad_page && !bought.is_empty() { Kept::of(db, id)? } else { None },
            bought,
            learned: if has_learned { routes::learned(db, self.queue)? } else { None },
            old_page,
        };
        Ok(Claimed { claim: self, row: Some(row), next_pass: second.map(|it| it.passes) })
    }

    /// One of the requests that have been tried as little as the first.
    fn draw(self, db: &Connection, first: Place) -> rusqlite::Result<i64> {
        let lane = params![self.queue, first.passes, first.tries];
        // Pages that are being refreshed stand in order of age, after the new ones. They were good
        // once, and so say the most about their host.
        let peers = "(lane, passes, recent_tries) = (?, ?, ?) AND stale_since > 0";
        let stale_since = draw_value(db, "stale_since", peers, lane)?.unwrap_or(0);
        let peers = "(lane, passes, recent_tries, stale_since) = (?, ?, ?, ?)";
        let values = params![self.queue, first.passes, first.tries, stale_since];
        Ok(draw_value(db, "id", peers, values)?.unwrap_or(first.id))
    }
}

/// A column of a random pending request among these peers. The index finds it without a scan.
fn draw_value(
    db: &Connection,
    column: &str,
    peers: &str,
    values: &[&dyn ToSql],
) -> rusqlite::Result<Option<i64>> {
    let find = |which: &str, from: i64| {
        let mut select = db.prepare_cached(&format!(
            "SELECT {which}({column}) FROM requests
             WHERE state = 'pending' AND {peers} AND {column} >= ?"
        ))?;
        select.query_row(&*[values, &[&from]].concat(), |row| row.get::<_, Option<i64>>(0))
    };
    let Some((least, most)) = find("min", 0)?.zip(find("max", 0)?) else { return Ok(None) };
    find("min", rand::random_range(least..=most))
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

pub(super) fn put(db: &Connection, id: i64, state: State) -> rusqlite::Result<()> {
    let mut update = db.prepare_cached("UPDATE requests SET state = ? WHERE id = ?")?;
    update.execute(params![state, id]).map(drop)
}

fn reclaim(db: &Connection, request: i64) -> rusqlite::Result<Intent> {
    let update = "UPDATE requests SET state = 'claimed' WHERE id = ? RETURNING tries";
    let tries = db.prepare_cached(update)?.query_row([request], |row| row.get(0))?;
    Ok(Intent { request, tries })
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
