//! Stores what a task has brought back: its try, its body, and what becomes of its request.

use std::collections::HashMap;
use std::fs::File;

use retrywise::Answer;
use retrywise::internal::Sharing;
use retrywise_core::refresh::Observation;
use retrywise_core::{
    Cap, Cost, Ending, Fate, Fetch, Fix, Halt, LearnedRoute, News, Reason, SANDBOX_HEADER, Try,
    Verdict,
};

use super::Run;
use super::sending::{Running, Sent};
use super::task::Returned;
use crate::error::Error;
use crate::events::{Event, Refreshed, Stopped};
use crate::files::Body;
use crate::state::State;
use crate::store::{
    self, Change, Comparison, Ended, PageLinks, PageRow, StoredRequest, TaskResult,
};

/// The code of a sitemap's answer that has no entries, where its old copy has.
const NOT_A_SITEMAP: &str = "not_a_sitemap";
/// The code of a real page in a job of sandbox pages, or of a sandbox page in a real job.
const OTHER_SOURCE: &str = "other_source";

/// What the run has found so far.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) refreshed: Refreshed,
    pub(super) refreshes_ended: u64,
    /// What has been learned of hosts' routes, and not stored yet.
    pub(super) learned_routes: HashMap<String, LearnedRoute>,
    /// Whether the job's pages are the sandbox's, if that is known.
    pub(super) is_sandbox: Option<bool>,
    /// The run sends to a different address than the job's earlier runs, and has had no answer from
    /// it.
    pub(super) is_address_unverified: bool,
    /// Why the scheduler has halted.
    pub(super) halted: Option<Stopped>,
    /// What to report if nothing else stops the run.
    pub(super) closed_host: Option<Stopped>,
}

impl Run {
    pub(super) fn take_back(
        &mut self,
        Returned { request: id, mut ticket, answer, hold }: Returned,
    ) {
        let Some(Running { mut request, sent, .. }) = self.sending.running.remove(&id) else {
            return;
        };
        self.sending.in_flight -= usize::from(sent.is_some());
        let now = self.client.executor().now();
        let (fate, news) =
            self.scheduler.take_back(id.cast_unsigned(), ticket.fetch_mut(), hold, now);
        let fetch = ticket.fetch();
        let last_try = fetch.tries().next_back();
        let tried = sent.as_ref().zip(last_try);
        let mut outcome = TaskResult {
            request: id,
            is_sitemap: request.is_sitemap,
            tried: tried.map(|(sent, tried)| (sent.id, sent.route, tried.verdict.clone())),
            body: None,
            comparison: Comparison::default(),
            links: None,
            unwritten: None,
            ended: self.ended(fate, fetch),
            reason: fetch.reason(),
            last: last_try.map(|last| last.verdict.clone()),
        };
        if let Some(answer) = answer {
            self.keep(answer, &request, fetch, sent.as_ref(), &mut outcome);
        }
        if let Some(kept) = outcome.body.as_ref().filter(|body| body.code.is_some()) {
            request.kept_file = Some(kept.file.clone());
        }
        if let Some((_, tried)) = tried {
            self.count_a_try(tried, fetch, fate);
        }
        self.findings.learned_routes.extend(
            fetch
                .learned_route()
                .map(|learned_route| (fetch.request().host().to_owned(), learned_route)),
        );
        self.report_news(news, fetch, &request);
        if let Some(state) = outcome.ended.as_ref().map(|ended| ended.state) {
            let try_id = sent.as_ref().map(|sent| sent.id);
            self.record_ending(state, &request, fetch, try_id, &mut outcome.comparison);
        }
        if fate == Fate::Ended(Ending::Pending) {
            self.leave_unfetched(id);
        }
        if sent.is_some() || matches!(fate, Fate::Ended(_)) {
            self.writer.push(Change::Outcome(outcome.into()));
        }
        if fate == Fate::Waits {
            self.sending.waiting.insert(id, (request, ticket));
        }
    }

    /// Stores the requests that end with nothing more sent.
    pub(super) fn set_aside(&mut self) {
        while let Some(unsent) = self.scheduler.set_aside() {
            let ids = unsent.ids.iter().map(|id| id.cast_signed());
            ids.clone().for_each(|id| drop(self.sending.waiting.remove(&id)));
            if unsent.ending == Ending::Pending {
                ids.for_each(|id| self.leave_unfetched(id));
                continue;
            }
            ids.clone().for_each(|id| self.upkeep.saw(id, Observation::Failed));
            let refreshes =
                ids.clone().filter(|&id| store::has_ended(&self.writer.db, id)).count() as u64;
            self.findings.refreshed.failed += refreshes;
            self.findings.refreshes_ended += refreshes;
            self.reporter.set_aside += unsent.ids.len() as u64;
            self.syncer.add_ended(ids);
            self.writer.push(Change::SetAside(unsent));
        }
    }

    /// Tells the planner that this request will not be fetched, if the run goes on without it.
    fn leave_unfetched(&mut self, id: i64) {
        if self.scheduler.halt().is_none() && self.stopped.is_none() {
            self.upkeep.saw(id, Observation::Failed);
        }
    }

    fn ended(&self, fate: Fate, fetch: &Fetch) -> Option<Ended> {
        let Fate::Ended(ending) = fate else { return None };
        let frees_its_routes = match ending {
            Ending::Pending => return None,
            // With no routes, a bad page's route stays marked as paid for, so that a later run with
            // routes starts above it.
            Ending::Rejected if fetch.reason() == Some(Reason::BadPage) => {
                self.setup.rules.has_routes()
            }
            ending => matches!(ending, Ending::Done | Ending::Rejected),
        };
        Some(Ended {
            state: ending.into(),
            freed: frees_its_routes.then_some(self.writer.last_try),
        })
    }

    /// Writes an answer's body, if it is the page or has been paid for.
    fn keep(
        &mut self,
        answer: Answer,
        request: &StoredRequest,
        fetch: &Fetch,
        sent: Option<&Sent>,
        outcome: &mut TaskResult,
    ) {
        let is_done = outcome.ended.as_ref().is_some_and(|ended| ended.state == State::Done);
        let verdict = outcome.tried.as_ref().map(|(.., verdict)| verdict.clone());
        let unusable = verdict.as_ref().filter(|verdict| verdict.has_unusable_page());
        if !is_done && unusable.is_none() {
            return;
        }
        let old_page = request.old_page.as_ref();
        let is_not_modified = answer.status() == 304 && old_page.is_some();
        let mut code = unusable.map(|verdict| store::code_of(verdict).unwrap_or("unusable"));
        let mut is_unusable =
            unusable.is_some_and(|verdict| !verdict.is_bad_page() && !verdict.is_missing());
        if sent.is_some() && !self.check_source(&answer) {
            (code, is_unusable) = (Some(OTHER_SOURCE), true);
            outcome.leave_pending(self.findings.is_sandbox == Some(false));
        } else if is_done
            && request.is_sitemap
            && !request.is_robots
            && old_page.is_some()
            && !is_not_modified
            && !has_entries(&answer)
        {
            code = Some(NOT_A_SITEMAP);
            outcome.reject(NOT_A_SITEMAP);
        }

        let (id, is_private) = (self.writer.next_page(), self.client.has_key_in(&answer));
        let is_staged = old_page.is_some() || !sent.is_some_and(|sent| sent.is_durable);
        let mut body = match code {
            Some(_) => Body::kept(request.id, id, fetch.request(), answer),
            None => Body::page(request.id, fetch.request(), answer, is_staged),
        };
        body.is_private = is_private;
        if is_private {
            self.reporter.tell(Event::KeyInPage(fetch.request().url()));
        }
        let cached_at = if sent.is_none() { fetch.report().cached_at() } else { None };
        let new = PageRow {
            id,
            request: request.id,
            try_id: sent.map(|sent| sent.id),
            route: sent.map(|sent| sent.route),
            at: cached_at.map_or_else(store::now_millis, store::millis),
            status: Some(body.status()),
            code: code.map(str::to_owned),
            is_unusable,
            variant: Some(sent.map_or_else(|| fetch.variant(), |sent| sent.variant.clone())),
            fell_back: fetch.fell_back(),
            file: body.file.clone(),
            checksum: body.checksum().ok(),
            size: Some(body.size()),
            content_type: body.content_type().map(str::to_owned),
            final_url: body.final_url(),
            validators: body.validators(),
            fields: fetch.fields().filter(|_| code.is_none()).cloned(),
            read_with: self.setup.fields_digest.filter(|_| code.is_none()),
        };
        let same = old_page
            .filter(|(old, _)| code.is_none() && (is_not_modified || old.checksum == new.checksum));
        let (page, has_its_file) = match same {
            Some((old, _)) if is_not_modified => {
                let PageRow { id, try_id, route, at, variant, .. } = new;
                (PageRow { id, try_id, route, at, variant, ..old.clone() }, true)
            }
            Some((old, is_intact)) => {
                let has_its_file = *is_intact && old.file == new.file;
                (new, has_its_file)
            }
            None => (new, false),
        };
        if !has_its_file {
            let (is_saved, error) = self.writer.save(&body);
            match is_saved {
                true => self.syncer.add_file(body),
                false => outcome.unwritten = body.read().ok(),
            }
            error.into_iter().for_each(|error| self.stop(Stopped::Failed(error)));
        }
        if code.is_none() && !request.is_sitemap {
            outcome.comparison = Comparison::of(request.shown.as_ref(), &page);
            let (links, read_with) = (fetch.page_links().cloned(), self.setup.links_digest);
            if links.as_ref().is_some_and(|links| !links.is_empty()) {
                self.intake.crawl.revisit(request.id);
            }
            outcome.links = links.map(|links| PageLinks { links, read_with });
        }
        outcome.body = Some(page);
    }

    /// Returns whether an answer comes from the same kind of source, sandbox or real, as the job's
    /// pages. The first answer sets the kind, and an answer of the other kind stops the run.
    fn check_source(&mut self, answer: &Answer) -> bool {
        let is_sandbox = answer.headers().contains_key(SANDBOX_HEADER);
        self.findings.is_address_unverified = false;
        let Some(is_the_sandboxs) = self.findings.is_sandbox else {
            self.findings.is_sandbox = Some(is_sandbox);
            self.writer.push(Change::IsSandbox(is_sandbox));
            return true;
        };
        if is_sandbox != is_the_sandboxs {
            self.stop(Stopped::Failed(if is_the_sandboxs {
                Error::MadeUpPages
            } else {
                Error::RealPages
            }));
        }
        is_sandbox == is_the_sandboxs
    }

    fn count_a_try(&mut self, tried: &Try, fetch: &Fetch, fate: Fate) {
        self.reporter.add_to_the_bill(tried);
        if fate == Fate::Waits && tried.wait.is_some() && self.stopped.is_none() {
            self.reporter.tell(Event::Retry(fetch.request().host(), tried));
        }
    }

    fn record_ending(
        &mut self,
        state: State,
        request: &StoredRequest,
        fetch: &Fetch,
        try_id: Option<i64>,
        comparison: &mut Comparison,
    ) {
        if !request.is_sitemap {
            self.reporter.add_an_ending(state, request.old_page.is_some());
        }
        let is_missing = state == State::Rejected
            && !request.is_sitemap
            && fetch.reason() == Some(Reason::Permanent)
            && fetch.tries().next_back().is_some_and(|last| last.verdict.is_missing());
        let observation = match state {
            State::Done => Observation::Fetched {
                has_changed: comparison.changed.unwrap_or(request.shown.is_none()),
            },
            _ if is_missing => Observation::Fetched { has_changed: request.old_page.is_some() },
            _ => Observation::Failed,
        };
        self.upkeep.saw(request.id, observation);
        let Findings { refreshed, refreshes_ended, .. } = &mut self.findings;
        *refreshes_ended += u64::from(request.is_a_refresh);
        let host = fetch.request().host();
        if is_missing && request.old_page.is_some() {
            return self.missing.add(host, request.id, try_id.unwrap_or(self.writer.last_try));
        }
        if let Some(try_id) = try_id.filter(|_| state == State::Done && !request.is_sitemap) {
            self.missing.confirm_before(host, try_id);
        }
        self.syncer.add_ended([request.id]);
        match state {
            _ if !request.is_a_refresh || request.is_robots => {}
            State::Done if request.is_sitemap => {}
            State::Done => {
                // A first page counts as a change for a row that had ended without a page.
                comparison.changed = comparison.changed.or(request.shown.is_none().then_some(true));
                match comparison.changed {
                    Some(true) => refreshed.changed += 1,
                    _ => refreshed.unchanged += 1,
                }
            }
            _ if is_missing => {
                comparison.changed = Some(false);
                refreshed.missing += 1;
            }
            _ => refreshed.failed += 1,
        }
    }

    /// Reports what a fetch has shown about its host or the whole run.
    fn report_news(&mut self, news: Option<News>, fetch: &Fetch, request: &StoredRequest) {
        let host = fetch.request().host();
        let verdicts = || fetch.tries().map(|each| &each.verdict);
        let last = verdicts().next_back();
        let bad_page = verdicts().rfind(|verdict| verdict.is_bad_page() || verdict.is_missing());
        let bad_pages = |host: Option<&str>, last: &Verdict| Stopped::BadPages {
            host: host.map(str::to_owned),
            last: last.clone(),
            kept_file: request.kept_file.clone(),
        };
        match (news, last, bad_page) {
            (Some(News::HostParked), ..) => self.reporter.tell(Event::Parked(Some(host))),
            (Some(News::ProviderParked), ..) => self.reporter.tell(Event::Parked(None)),
            (Some(News::GaveUpOnHost), ..) => self.reporter.tell(Event::GaveUp(Some(host))),
            (Some(News::GaveUpOnProvider), ..) => self.reporter.tell(Event::GaveUp(None)),
            (Some(News::DomainRefused), Some(last), _) => {
                self.reporter.tell(Event::DomainRefused(host, last))
            }
            (Some(News::HostAccount), ..) => {
                self.findings.closed_host = Some(Stopped::Host(host.to_owned(), last.cloned()));
            }
            (Some(News::HostTurned), _, Some(bad_page)) => {
                self.findings.closed_host = Some(bad_pages(Some(host), bad_page));
                self.reporter.tell(Event::Turned(host, bad_page));
            }
            _ => {}
        }
        let Some(halt) = self.scheduler.halt().filter(|_| self.findings.halted.is_none()) else {
            return;
        };
        let executor = self.client.executor();
        let caps = executor.caps();
        self.findings.halted = Some(match (halt, executor.sharing(), bad_page) {
            (Halt::BadPages, _, Some(bad_page)) => bad_pages(None, bad_page),
            (Halt::SpendCap, Sharing::Shared, _) => Stopped::Cap {
                counts: executor.explain_the_cap().unwrap_or_default(),
                is_a_fleets: executor.ledger().is_none(),
            },
            (Halt::SpendCap, Sharing::CutOff(cause), _) => Stopped::StoreAway(cause),
            (Halt::SpendCap, ..) if caps.iter().any(|cap| cap.account.is_some()) => {
                Stopped::Cap { counts: Cap::list(&caps), is_a_fleets: false }
            }
            _ => Stopped::Halted(halt, last.cloned()),
        });
        // If the scheduler has not stopped, it goes on to serve the pages that the cache has.
        if self.scheduler.has_stopped() {
            self.backlog.clear();
            self.sending.cancel();
        }
    }
}

impl TaskResult {
    /// Undoes the ending, for an answer that the job refuses. A sandbox's credits are not billed
    /// either.
    fn leave_pending(&mut self, is_made_up: bool) {
        (self.ended, self.reason, self.last) = (None, None, None);
        if let Some((.., verdict)) = self.tried.as_mut().filter(|_| is_made_up) {
            *verdict = Verdict::permanent();
            verdict.cost = Cost::default();
        }
    }

    fn reject(&mut self, code: &str) {
        self.ended.iter_mut().for_each(|ended| ended.state = State::Rejected);
        self.reason = Some(Reason::BadPage);
        self.last =
            self.last.take().filter(|last| last.fix == Fix::Success).map(|last| last.reject(code));
    }
}

fn has_entries(answer: &Answer) -> bool {
    match answer.spooled() {
        Some(path) => File::open(path).is_ok_and(store::has_entries),
        None => store::has_entries(&answer.bytes()[..]),
    }
}
