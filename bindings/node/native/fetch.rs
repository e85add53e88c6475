//! Getting one page. Each method that can free a slot returns the id of the fetch to wake.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use napi::bindgen_prelude::{AsyncTask, Uint8Array};
use napi::{Either, Result};
use napi_derive::napi;
use retrywise_core::binding::{header_map, header_pairs};
use retrywise_core::{Action, Cookies, Engine, Identity, Verdict};

use crate::invalid;
use crate::judge::{Judged, Judging, Outcome};

/// What to do next.
#[napi(object)]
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

/// A whole answer, with its body decoded.
#[napi(object)]
pub struct Page {
    /// Its status.
    pub status: u16,
    /// Its headers.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub body: Uint8Array,
    /// Where its redirects ended, if it had any.
    pub final_url: Option<String>,
}

impl Page {
    pub(crate) fn of(page: &retrywise_core::Page) -> Self {
        Self {
            status: page.status.as_u16(),
            headers: header_pairs(&page.headers),
            body: page.body.to_vec().into(),
            final_url: page.final_url.clone(),
        }
    }

    pub(crate) fn into_core(self) -> Option<retrywise_core::Page> {
        let Self { status, headers, body, final_url } = self;
        let (status, body) = (status.try_into().ok()?, body.to_vec().into());
        Some(retrywise_core::Page { status, headers: header_map(headers), body, final_url })
    }
}

/// One page under the policy.
#[napi]
#[derive(Clone)]
pub struct Fetch {
    pub(crate) id: u32,
    pub(crate) identity: Identity,
    /// A schedule holds it too, and so does the thread that judges a large page.
    pub(crate) inner: Arc<Mutex<retrywise_binding::Fetch<u32>>>,
}

impl Fetch {
    pub(crate) fn lock(&self) -> MutexGuard<'_, retrywise_binding::Fetch<u32>> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn step_of(&self, (action, wake): (Action, Option<u32>)) -> Step {
        let (action, length, cause) = match action {
            Action::Send(attempt) => ("send", Some(attempt.timeout), None),
            Action::Wait(hold) => ("wait", hold.wait, Some(hold.cause.name().into())),
            Action::Stop(_) => ("stop", None, None),
        };
        let fetch = self.lock();
        Step {
            action: action.into(),
            ms: length.map_or(f64::INFINITY, millis),
            cause,
            leaves: fetch.left_at.is_some(),
            retires_connection: fetch.last().is_some_and(Verdict::retires_connection),
            replaces_answer: fetch.replaces_answer,
            wake,
        }
    }
}

pub(crate) fn millis(length: Duration) -> f64 {
    length.as_secs_f64() * 1e3
}

#[napi]
impl Fetch {
    /// What the next try sends.
    #[napi(catch_unwind)]
    pub fn wire(&self) -> Wire {
        let fetch = self.lock();
        let wire = fetch.wire();
        Wire {
            headers: header_pairs(&wire.headers),
            url: wire.url,
            json: wire.json.map(|json| json.to_vec().into()),
            is_download: fetch.is_downloading(),
        }
    }

    /// Whether the next try goes through an API.
    #[napi(catch_unwind)]
    pub fn via_api(&self) -> bool {
        self.lock().connection().0.provider().is_api()
    }

    /// The most bytes that the answer to its try in flight may take on the wire.
    #[napi(catch_unwind)]
    pub fn max_wire_bytes(&self) -> f64 {
        self.lock().core.max_wire_bytes() as f64
    }

    /// Whether its try in flight is to outlive its caller.
    #[napi(catch_unwind)]
    pub fn is_being_billed(&self) -> bool {
        self.lock().core.is_being_billed()
    }

    /// A page from the cache to serve, how long until it should look again, or for a miss neither.
    /// `proxy` is that of a wrapped `fetch`.
    #[napi(catch_unwind)]
    pub fn look(&self, proxy: Option<String>) -> (Option<Page>, Option<f64>) {
        let mut fetch = self.lock();
        let is_a_client = fetch.client.rules.provider().is_api();
        let cookies = if is_a_client { Cookies::Given } else { Cookies::Hidden };
        let (page, wait) = fetch.look(proxy.as_deref(), cookies);
        (page.map(Page::of), wait.map(millis))
    }

    /// Ends the fetch with the page that the cache has found.
    #[napi(catch_unwind)]
    pub fn serve(&self) {
        self.lock().serve();
    }

    /// Tells the cache that the fetch is over, with its answer if that may be stored.
    #[napi(catch_unwind)]
    pub fn finish(&self, answer: Option<Page>) {
        self.lock().finish(|| answer?.into_core());
    }

    /// Asks the policy.
    #[napi(catch_unwind)]
    pub fn step(&self) -> Step {
        let next = self.lock().next(|| self.id);
        self.step_of(next)
    }

    /// Takes in what became of the try in flight: on another thread, if that would take long.
    #[napi(catch_unwind)]
    pub fn judge(&self, outcome: Outcome) -> Result<Either<Judged, AsyncTask<Judging>>> {
        let seen = outcome.seen();
        if self.lock().is_slow_to_judge(&seen) {
            return Ok(Either::B(AsyncTask::new(Judging(self.clone(), outcome))));
        }
        Judged::of(self, seen).map(Either::A)
    }

    /// Ends the judged try, as a bad page if a rule of the user's has rejected it.
    #[napi(catch_unwind)]
    pub fn settle(&self, rejected_by: Option<String>) -> Result<Step> {
        let next = self.lock().settle(rejected_by).map_err(invalid)?;
        Ok(self.step_of(next))
    }

    /// Gives back whatever the fetch holds.
    #[napi(catch_unwind)]
    pub fn leave(&self) -> Option<u32> {
        self.lock().leave()
    }

    /// A message without the request's secrets.
    #[napi(catch_unwind)]
    pub fn blank(&self, message: String) -> String {
        self.lock().core.secrets().blank(&message)
    }

    /// The last try that has ended, as JSON.
    #[napi(catch_unwind)]
    pub fn last_try(&self) -> String {
        serde_json::json!(self.lock().core.tries().next_back()).to_string()
    }

    /// The report that every front end shows, as JSON and in words.
    #[napi(catch_unwind)]
    pub fn summary(&self) -> Result<(String, String)> {
        let fetch = self.lock();
        let mut report = fetch.core.report();
        if fetch.core.is_in_flight() {
            // Its caller is leaving, and is told how that would end. The real fetch goes on.
            let mut left = fetch.core.clone();
            Engine::<()>::new(&fetch.client.rules).leave(&mut left, fetch.client.now());
            report = left.report();
        }
        Ok((serde_json::to_string(&report).map_err(invalid)?, fetch.in_words(&report)))
    }
}
