//! Getting one page. Each method that can free a slot returns the id of the fetch to wake.

use std::rc::Rc;
use std::time::Duration;

use napi::Result;
use napi::bindgen_prelude::{AsyncTask, Uint8Array};
use napi_derive::napi;
use retrywise_cache::Visit;
use retrywise_core::binding::header_pairs;
use retrywise_core::{Action, Cost, Download, Endpoint, Fix, Hold, Scheduler, Verdict};

use crate::cache::{Look, Page};
use crate::engine::Shared;
use crate::input::Outcome;
use crate::invalid;
use crate::reading::{Read, Reading};

/// What to do next.
#[napi(object)]
#[derive(Default)]
pub struct Step {
    /// `send`, `wait` or `stop`.
    pub action: String,
    /// The try's timeout, or the longest wait, which may be infinite.
    pub ms: f64,
    /// What a wait is for.
    pub cause: Option<String>,
    /// Whether the wait is a schedule's, to which the fetch now goes back.
    pub leaves: bool,
    /// Whether the connection of the try just settled must not carry another.
    pub retires_connection: bool,
    /// Whether the answer of that try takes the place of an earlier one.
    pub replaces_answer: bool,
    /// The fetch to wake.
    pub wake: Option<u32>,
}

impl From<(Action, Option<u32>)> for Step {
    fn from((action, wake): (Action, Option<u32>)) -> Self {
        let millis = |duration: Duration| duration.as_secs_f64() * 1e3;
        let step = |action: &str, ms| Self { action: action.into(), ms, wake, ..Self::default() };
        match action {
            Action::Send(attempt) => step("send", millis(attempt.timeout)),
            Action::Wait(hold) => Self {
                cause: Some(hold.cause.name().into()),
                ..step("wait", hold.wait.map_or(f64::INFINITY, millis))
            },
            Action::Stop(_) => step("stop", 0.0),
        }
    }
}

/// What a try sends. Any part may hold the key.
#[napi(object)]
pub struct Wire {
    /// Where it goes.
    pub url: String,
    /// Its headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// For an API that takes the request as JSON, the body to POST.
    pub json: Option<Uint8Array>,
    /// It is a GET with no body, whatever the request's own method.
    pub is_download: bool,
}

/// What became of a try.
#[napi(object)]
pub struct Judged {
    /// Whether it passes for the page.
    pub is_page: bool,
    /// What the caller gets in place of the answer, if that is an envelope.
    pub unwrapped: Option<Page>,
    /// That is the envelope itself, which is no page.
    pub is_unreadable: bool,
    /// The envelope links to the page, so download that and judge the two together.
    pub is_linked: bool,
}

/// What a fetch did.
#[napi(object)]
pub struct Summary {
    /// The report that every front end shows.
    pub json: String,
    /// The same in words.
    pub message: String,
}

/// One page under the policy.
#[napi]
pub struct Fetch {
    shared: Rc<Shared>,
    id: u32,
    pub(crate) fetch: retrywise_core::Fetch,
    pub(crate) is_scheduled: bool,
    pub(crate) left_at: Option<Hold>,
    /// On the try in flight, once it is judged.
    verdict: Option<Verdict>,
    read_ahead: Read,
    /// Of the page that its envelope links to.
    download: Option<Download>,
    visit: Visit,
}

impl Fetch {
    pub(crate) fn new(shared: Rc<Shared>, id: u32, fetch: retrywise_core::Fetch) -> Self {
        let (is_scheduled, left_at, verdict, visit) = Default::default();
        Self {
            shared,
            id,
            fetch,
            is_scheduled,
            left_at,
            verdict,
            read_ahead: Read::default(),
            download: None,
            visit,
        }
    }

    fn endpoint(&self) -> &Endpoint {
        &self.shared.endpoints[self.fetch.account()]
    }

    fn step_of(&mut self, (action, wake): (Action, Option<u32>)) -> Step {
        self.left_at = match action {
            Action::Wait(hold) if self.is_scheduled && Scheduler::leaves(&hold) => Some(hold),
            _ => None,
        };
        Step { leaves: self.left_at.is_some(), ..(action, wake).into() }
    }
}

#[napi]
impl Fetch {
    /// What the next try sends.
    #[napi(catch_unwind)]
    pub fn wire(&self) -> Wire {
        let wire = match &self.download {
            Some(download) => download.wire().clone(),
            None => self.endpoint().wire(self.fetch.request()),
        };
        let headers = wire.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Wire {
            headers: headers.collect(),
            url: wire.url,
            json: wire.json.map(|json| json.to_vec().into()),
            is_download: self.download.is_some(),
        }
    }

    /// Whether the next try goes through an API.
    #[napi(catch_unwind)]
    pub fn via_api(&self) -> bool {
        self.endpoint().provider().is_api()
    }

    /// Asks the cache, before the first step. `proxy` is that of a wrapped `fetch`.
    #[napi(catch_unwind)]
    pub fn look(&mut self, proxy: Option<String>) -> Look {
        let Some((cache, scope)) = &self.shared.cache else { return Look::default() };
        let scope = scope.clone().with_proxies([proxy.as_deref()]);
        let (page, wait) = self.visit.look(cache, &self.fetch, &scope);
        Look { page: page.map(Page::from), ms: wait.map(|wait| wait.as_secs_f64() * 1e3) }
    }

    /// Ends the fetch with the page that the cache has found.
    #[napi(catch_unwind)]
    pub fn serve(&mut self) {
        self.visit.serve(&mut self.fetch);
    }

    /// Tells the cache that the fetch is over, with its answer if that may be stored.
    #[napi(catch_unwind)]
    pub fn finish(&mut self, answer: Option<Page>) {
        self.visit.finish(&self.fetch, || answer?.read());
    }

    /// Asks the policy.
    #[napi(catch_unwind)]
    pub fn step(&mut self) -> Step {
        let now = self.shared.now();
        let next = self.shared.engine.borrow_mut().next(&mut self.fetch, || self.id, now);
        self.step_of(next)
    }

    /// If judging this try would hold up the event loop, has another thread do it for `judge`.
    #[napi(catch_unwind)]
    pub fn read_ahead(&self, outcome: Outcome) -> Option<AsyncTask<Reading>> {
        let is_slow = outcome.download.is_some()
            || self.fetch.is_slow_to_judge(&outcome.header_map(), outcome.body.as_deref()?);
        let (now, read) = (self.shared.now(), self.read_ahead.clone());
        is_slow.then(|| AsyncTask::new(Reading { fetch: self.fetch.clone(), outcome, now, read }))
    }

    /// Takes in what became of the try in flight.
    #[napi(catch_unwind)]
    pub fn judge(&mut self, outcome: Outcome) -> Result<Judged> {
        let headers = outcome.header_map();
        let (mut verdict, unwrapped) = match self.read_ahead.take() {
            Some(read) => read,
            None => self.fetch.read(outcome.read(&headers)?, self.shared.now()),
        };
        self.download =
            unwrapped.as_ref().and_then(|linked| self.fetch.download(linked, self.endpoint()));
        self.shared.endpoints.iter().for_each(|it| it.secrets().redact_code(&mut verdict));
        Ok(Judged {
            is_page: self.verdict.insert(verdict).fix == Fix::Success,
            is_unreadable: unwrapped.as_ref().is_some_and(|it| it.is_unreadable),
            is_linked: self.download.is_some(),
            unwrapped: unwrapped.map(|mut it| {
                self.shared.endpoints.iter().for_each(|endpoint| it.redact(endpoint.secrets()));
                let body = it.body.as_deref().or(outcome.body.as_deref()).unwrap_or_default();
                Page {
                    status: it.status.as_u16(),
                    headers: header_pairs(&it.headers),
                    body: body.to_vec().into(),
                    final_url: it.final_url,
                }
            }),
        })
    }

    /// What to do next for the download.
    #[napi(catch_unwind)]
    pub fn download_step(&self) -> Option<Step> {
        Some((self.download.as_ref()?.next(self.shared.now()), None).into())
    }

    /// Takes in what became of one of the download's GETs, and says whether its body is the page.
    #[napi(catch_unwind)]
    pub fn downloaded(&mut self, outcome: Outcome) -> Result<bool> {
        let (headers, now) = (outcome.header_map(), self.shared.now());
        let seen = outcome.read(&headers)?;
        Ok(self.download.as_mut().is_some_and(|download| download.settle(seen, now)))
    }

    /// Ends the judged try, as a bad page if a rule of the user's has rejected it, and says to wait
    /// or to stop.
    #[napi(catch_unwind)]
    pub fn settle(&mut self, rejected_by: Option<String>) -> Result<Step> {
        let verdict = self.verdict.take().ok_or_else(|| invalid("no try has been judged"))?;
        self.download = None;
        let bytes = Cost::new(0, 0, verdict.cost.bytes);
        self.shared.engine.borrow_mut().spend(self.fetch.account(), bytes);
        let verdict = rejected_by.into_iter().fold(verdict, |verdict, rule| verdict.reject(rule));
        let retires_connection = verdict.retires_connection();
        let replaces_answer = self.fetch.replaces_answer(&verdict);
        let (rng, now) = (&mut rand::rng(), self.shared.now());
        let next = self.shared.engine.borrow_mut().settle(&mut self.fetch, verdict, rng, now);
        Ok(Step { retires_connection, replaces_answer, ..self.step_of(next) })
    }

    /// Gives back whatever the fetch holds.
    #[napi(catch_unwind)]
    pub fn leave(&mut self) -> Option<u32> {
        self.visit = Visit::default();
        self.shared.engine.borrow_mut().leave(&mut self.fetch, self.shared.now())
    }

    /// A message without the request's secrets.
    #[napi(catch_unwind)]
    pub fn blank(&self, message: String) -> String {
        self.fetch.secrets().blank(&message)
    }

    /// The last try that has ended, as JSON.
    #[napi(catch_unwind)]
    pub fn last_try(&self) -> String {
        serde_json::json!(self.fetch.tries().next_back()).to_string()
    }

    /// What the fetch has done.
    #[napi(catch_unwind)]
    pub fn summary(&self) -> Result<Summary> {
        let report = self.fetch.report();
        let json = serde_json::to_string(&report)
            .map_err(|error| napi::Error::from_reason(error.to_string()))?;
        Ok(Summary { json, message: report.to_string() })
    }
}
