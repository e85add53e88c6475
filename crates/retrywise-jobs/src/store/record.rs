//! What became of a claimed request, and the SQL that stores it.

use std::time::SystemTime;

use bytes::Bytes;
use retrywise_core::{Charge, Cost, Lesson, Progress, Reason, Validators, Verdict};
use rusqlite::{Connection, ToSql, params, params_from_iter};

use super::{Route, charges, millis, now_millis, routes};
use crate::pages::{Body, Kind};
use crate::state::State;

/// A provider's word for a cost is not to overflow the sum of a billion rows.
const MOST_PER_TRY: u64 = u32::MAX as u64;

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

impl Record {
    pub(super) fn apply(&self, db: &Connection) -> rusqlite::Result<()> {
        let verdict = self.mark.verdict.as_ref();
        let mut cost = verdict.map_or(Cost::default(), |verdict| verdict.cost);
        cost.credits = cost.credits.min(MOST_PER_TRY);
        if self.frees_its_routes {
            charges::start_afresh(db, self.id)?;
        }
        if let Some(verdict) = verdict {
            let is_bought = verdict.uses_up_its_route() && !self.frees_its_routes;
            charges::add(db, self.id, &self.route, cost, is_bought)?;
        }
        if let Some((host, lesson)) = &self.lesson {
            routes::learn(db, host, lesson)?;
        }
        self.update_the_request(db, cost)?;
        if self.body.is_some() { self.saved.keep_unwritten(db, self.id) } else { Ok(()) }
    }

    fn update_the_request(&self, db: &Connection, cost: Cost) -> rusqlite::Result<()> {
        let Self { mark, progress, route, fell_back, .. } = self;
        let (verdict, body, now) = (mark.verdict.as_ref(), self.body.as_ref(), now_millis());
        // A kept body's too, as it may pass a later run's checks.
        let page_cost = body.map_or((0, 0), |_| (cost.credits_at_most(), cost.bytes));
        let ending = Change {
            applies: true,
            set: "state = ?, reason = ?, passes = ?, reached = ?, ended = ?",
            values: params![
                mark.state,
                mark.reason.map(Reason::name),
                progress.passes,
                progress.reached,
                now
            ],
        };
        // A request that ends after a wait has the body and the cost of its last try on record.
        let priced = Change {
            applies: verdict.is_some() || body.is_some(),
            set: "page_credits = ?, page_bytes = ?",
            values: params![page_cost.0, page_cost.1],
        };
        let tried = Change {
            applies: verdict.is_some(),
            set: "status = ?, code = ?, fell_back = ?, maybe_bought = ?, account = ?, route = ?,
                  tries = tries + 1, recent_tries = recent_tries + 1, credits = credits + ?,
                  credits_uncertain = credits_uncertain + ?, bytes = bytes + ?",
            values: params![
                mark.status(),
                mark.code(),
                fell_back,
                verdict.is_some_and(may_have_bought_the_page),
                route.account,
                route.name,
                cost.credits,
                cost.credits_uncertain,
                cost.bytes
            ],
        };
        let Validators { etag, last_modified } = body.map(Body::validators).unwrap_or_default();
        let saved = Change {
            applies: body.is_some(),
            set: "file = ?, kept_file = ?, etag = ?, last_modified = ?, checksum = ?, size = ?,
                  content_type = ?, final_url = ?, fetched = ?, cached = ?",
            values: params![
                body.filter(|it| it.kind != Kind::Kept).map(|it| &it.file),
                body.filter(|it| it.kind == Kind::Kept).map(|it| &it.file),
                etag,
                last_modified,
                self.saved.checksum,
                body.map(Body::size),
                body.and_then(Body::content_type),
                body.and_then(Body::final_url),
                self.cached_at.map_or(now, millis),
                self.cached_at.is_some()
            ],
        };
        let from_the_cache = Change {
            applies: body.is_some() && self.cached_at.is_some(),
            set: "status = ?, code = NULL, fell_back = ?, account = NULL, route = NULL",
            values: params![body.map(Body::status), fell_back],
        };
        update(db, self.id, &[ending, priced, tried, saved, from_the_cache])
    }
}

/// Some columns of a request, and their new values.
struct Change<'a> {
    applies: bool,
    set: &'static str,
    values: &'a [&'a dyn ToSql],
}

/// Makes the changes in one statement, since each statement writes the whole of a wide row.
fn update(db: &Connection, request: i64, changes: &[Change<'_>]) -> rusqlite::Result<()> {
    let changes = changes.iter().filter(|change| change.applies);
    let set: Vec<_> = changes.clone().map(|change| change.set).collect();
    let sql = format!("UPDATE requests SET {} WHERE id = ?", set.join(", "));
    let values = changes.flat_map(|change| change.values).copied().chain([&request as &dyn ToSql]);
    db.prepare_cached(&sql)?.execute(params_from_iter(values)).map(drop)
}

impl Saved {
    fn keep_unwritten(&self, db: &Connection, id: i64) -> rusqlite::Result<()> {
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
    pub(super) fn status(&self) -> Option<u16> {
        self.verdict.as_ref()?.status
    }

    /// The provider's error code, or the name of the way in which the transport failed.
    pub(super) fn code(&self) -> Option<&str> {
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
