//! What a run writes to the store, and the SQL that does it. A page takes five statements: its
//! try's intent, its try's end, its body, its request and any change that it shows.

use bytes::Bytes;
use retrywise_core::{Charge, Cost, Fix, LearnedRoute, Reason, SetAside, Verdict};
use rusqlite::{Connection, params};

use super::changes::Comparison;
use super::links::PageLinks;
use super::pages::Page;
use super::{now_millis, routes};
use crate::state::State;

/// A provider's word for a cost is not to overflow the sum of a billion rows.
const MOST_PER_TRY: u64 = u32::MAX as u64;

pub(crate) enum Change {
    /// A try is about to leave, and may cost this many credits.
    Intent {
        id: i64,
        request: i64,
        lane: i64,
        route: i64,
        most: Cost,
    },
    Outcome(Box<Outcome>),
    SetAside(SetAside),
    /// The files of the pages up to this one are durable, and in their places.
    Synced(i64),
    /// The bytes of this run that belong to no try: those of an unused connection, say.
    Unowned {
        id: i64,
        route: i64,
        bytes: u64,
    },
    LearnedRoute(String, LearnedRoute),
    Outlook(String),
    IsSandbox(bool),
}

/// What a request has brought since it was last started.
pub(crate) struct Outcome {
    pub(crate) request: i64,
    pub(crate) is_sitemap: bool,
    /// Its try, if it made one: the id, the route and the verdict.
    pub(crate) tried: Option<(i64, i64, Verdict)>,
    /// Its page, or a body that was paid for and is not the page.
    pub(crate) body: Option<Page>,
    /// What it means for the request's row, if it is a good page.
    pub(crate) comparison: Comparison,
    /// The links to follow from it.
    pub(crate) links: Option<PageLinks>,
    /// That body, if its file could not be written.
    pub(crate) unwritten: Option<Bytes>,
    /// None if it is to be run again, or is left for another run.
    pub(crate) ended: Option<Ended>,
    pub(crate) reason: Option<Reason>,
    /// The last verdict of its fetch.
    pub(crate) last: Option<Verdict>,
}

pub(crate) struct Ended {
    pub(crate) state: State,
    /// If it is ever sent again, it may take the routes of the tries up to this one.
    pub(crate) freed: Option<i64>,
}

impl Change {
    pub(super) fn apply(&self, db: &Connection) -> rusqlite::Result<()> {
        let execute = |sql, values: &[&dyn rusqlite::ToSql]| {
            db.prepare_cached(sql)?.execute(values).map(drop)
        };
        match self {
            Self::Intent { id, request, lane, route, most } => execute(
                "INSERT INTO tries (id, request, lane, route, at, credits_uncertain, bytes)
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![
                    id,
                    request,
                    lane,
                    route,
                    now_millis(),
                    most.credits_at_most().min(MOST_PER_TRY),
                    most.bytes
                ],
            ),
            Self::Outcome(outcome) => outcome.apply(db),
            Self::SetAside(unsent) => {
                // A refused domain's requests get its code, to say why, but no answer's status.
                let update = "UPDATE requests SET state = ?1, reason = ?2, ended = ?3,
                                  status = iif(?4 IS NULL AND state = 'pending', status, NULL),
                                  code = coalesce(?4, iif(state = 'pending', code, NULL))
                              WHERE id = ?5";
                let (state, now) = (State::from(unsent.ending), now_millis());
                let reason =
                    if state == State::Rejected { Reason::Permanent } else { unsent.reason };
                let mut ids = unsent.ids.iter();
                ids.try_for_each(|id| {
                    execute(update, params![state, reason.name(), now, unsent.code, id])
                })
            }
            Self::Synced(page) => execute("UPDATE job SET synced = ?", params![page]),
            Self::Unowned { id, route, bytes } => execute(
                "INSERT OR REPLACE INTO tries (id, route, at, verdict, count, bytes)
                 VALUES (?, ?, ?, 'failure', 0, ?)",
                params![id, route, now_millis(), bytes],
            ),
            Self::LearnedRoute(host, learned_route) => routes::learn(db, host, learned_route),
            Self::Outlook(json) => execute("UPDATE job SET outlook = ?", params![json]),
            Self::IsSandbox(is) => execute("UPDATE job SET is_sandbox = ?", params![is]),
        }
    }
}

impl Outcome {
    fn apply(&self, db: &Connection) -> rusqlite::Result<()> {
        if let Some((id, _, verdict)) = &self.tried {
            let Cost { credits, credits_uncertain, bytes, .. } = verdict.cost;
            let (name, is_bought) = (self.name_of(verdict), verdict.uses_up_its_route());
            let mut update = db.prepare_cached(
                "UPDATE tries SET verdict = ?, is_bought = ?, credits = ?, credits_uncertain = ?,
                     bytes = ? WHERE id = ?",
            )?;
            update.execute(params![
                name,
                is_bought,
                credits.min(MOST_PER_TRY),
                credits_uncertain,
                bytes,
                id
            ])?;
        }
        if let Some(body) = &self.body {
            body.insert(db)?;
            self.comparison.record(db, body)?;
            self.links.iter().try_for_each(|links| links.save(db, body))?;
            if let Some(bytes) = &self.unwritten {
                db.execute("INSERT INTO stranded VALUES (?, ?)", params![body.id, &bytes[..]])?;
            }
        }
        self.update_the_request(db)
    }

    /// One that has come due again shows its last ending until it has another.
    fn update_the_request(&self, db: &Connection) -> rusqlite::Result<()> {
        let mut update = db.prepare_cached(
            "UPDATE requests SET state = coalesce(?1, state), reason = ?2, ended = ?3,
                 status = iif(?4, ?5, status), code = iif(?4, ?6, code),
                 may_be_paid = iif(?4, ?7, may_be_paid), route = coalesce(?8, route),
                 page = coalesce(?9, page), freed = coalesce(?10, freed),
                 changed = ?12, seen_lastmod = iif(?13, lastmod, seen_lastmod),
                 first_seen = coalesce(first_seen, iif(?1 != 'exhausted', ?3, NULL))
             WHERE id = ?11 AND (?1 IS NOT NULL OR state = 'pending')",
        )?;
        let (last, ended) = (self.last.as_ref(), self.ended.as_ref());
        let is_missing = last.is_some_and(Verdict::is_missing);
        let values = params![
            ended.map(|ended| ended.state),
            self.reason.map(Reason::name),
            now_millis(),
            last.is_some(),
            last.and_then(|last| last.status),
            last.and_then(code_of),
            last.is_some_and(may_have_bought_the_page),
            self.tried.as_ref().map(|&(_, route, _)| route),
            self.body.as_ref().filter(|body| body.code.is_none()).map(|page| page.id),
            ended.and_then(|ended| ended.freed),
            self.request,
            self.comparison.changed,
            ended.is_some_and(|ended| ended.state == State::Done || is_missing),
        ];
        update.execute(values).map(drop)
    }

    /// Gives up a body that there is no room for. It is lost, but what it cost is not.
    pub(super) fn drop_the_body(&mut self) {
        (self.unwritten, self.comparison) = (None, Comparison::default());
        if self.body.take().is_some_and(|body| body.code.is_none()) {
            self.ended = Some(Ended { state: State::Uncertain, freed: None });
            self.reason = Some(Reason::MaybeCharged);
        }
    }

    fn name_of(&self, verdict: &Verdict) -> &'static str {
        let has_its_page = self.body.as_ref().is_some_and(|body| body.code.is_none());
        match verdict.fix {
            Fix::Success if has_its_page && self.is_sitemap => "sitemap",
            Fix::Success if has_its_page => "page",
            _ if verdict.is_missing() => "missing",
            _ if verdict.has_unusable_page() => "bad_page",
            _ => "failure",
        }
    }
}

/// The provider's error code, the check that failed, or the way in which the transport did.
pub(crate) fn code_of(verdict: &Verdict) -> Option<&str> {
    verdict.code.as_deref().or(verdict.failure.map(|failure| failure.name()))
}

/// A charged 404 has bought all that there is. A try whose billing is unknown, or whose paid answer
/// was lost on the way, may have bought a page.
fn may_have_bought_the_page(verdict: &Verdict) -> bool {
    verdict.cost.credits_at_most() > 0
        && (verdict.charge == Charge::Maybe || verdict.failure.is_some())
}
