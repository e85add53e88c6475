//! What a run writes to the store, and the SQL that does it. A page takes five statements: its
//! try's intent, its try's end, its body, its request and any change that it shows.

use bytes::Bytes;
use retrywise_core::{Charge, Cost, Fix, LearnedRoute, Reason, SetAside, Verdict};
use rusqlite::{Connection, params};

use super::changes::Comparison;
use super::links::PageLinks;
use super::pages::PageRow;
use super::{now_millis, routes};
use crate::state::State;

/// A limit on the cost that a provider reports for one try, so that summing a billion rows cannot
/// overflow.
const MOST_PER_TRY: u64 = u32::MAX as u64;

pub(crate) enum Change {
    /// A try is about to be sent, and may cost up to `most`.
    Intent {
        id: i64,
        request: i64,
        lane: i64,
        route: i64,
        most: Cost,
    },
    Outcome(Box<TaskResult>),
    SetAside(SetAside),
    /// The files of the pages up to this id are durable, and have their final names.
    Synced(i64),
    /// This run's bytes that belong to no try, such as those of an unused connection.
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
pub(crate) struct TaskResult {
    pub(crate) request: i64,
    pub(crate) is_sitemap: bool,
    /// The try's id, its route and its verdict, if a try was made.
    pub(crate) tried: Option<(i64, i64, Verdict)>,
    /// The page, or a paid body that is not a good page.
    pub(crate) body: Option<PageRow>,
    /// How a good page compares with the request's earlier page.
    pub(crate) comparison: Comparison,
    /// The links to follow from the page.
    pub(crate) links: Option<PageLinks>,
    /// The body's bytes, if its file could not be written.
    pub(crate) unwritten: Option<Bytes>,
    /// How the request ended. None if it is to be run again, or is left for another run.
    pub(crate) ended: Option<Ended>,
    pub(crate) reason: Option<Reason>,
    /// The fetch's last verdict.
    pub(crate) last: Option<Verdict>,
}

pub(crate) struct Ended {
    pub(crate) state: State,
    /// The routes of the tries up to this id may be paid for again, if the request is ever resent.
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

impl TaskResult {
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

    /// A request that is being refreshed keeps its last ending until it has a new ending.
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

    /// Drops a body that there is no room for, so that at least its cost can be recorded.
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

/// The provider's error code, the check that failed, or the transport's failure.
pub(crate) fn code_of(verdict: &Verdict) -> Option<&str> {
    verdict.code.as_deref().or(verdict.failure.map(|failure| failure.name()))
}

/// Whether a try may have paid for a page that we lack: its billing is unknown, or its paid answer
/// was lost on the way. A charged 404 does not count, as there was no page to get.
fn may_have_bought_the_page(verdict: &Verdict) -> bool {
    verdict.cost.credits_at_most() > 0
        && (verdict.charge == Charge::Maybe || verdict.failure.is_some())
}
