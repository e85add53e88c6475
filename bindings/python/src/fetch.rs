//! One fetch in an engine.

use std::process;
use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use retrywise_cache::{Cache, Visit};
use retrywise_core::binding::{self, header_map, header_pairs};
use retrywise_core::{
    Action, Charge, Cookies, Cost, Endpoint, Failure, Fetch as CoreFetch, Fix, Hold, Identity,
    Page, Request, Scheduler, Time, Wire,
};

use crate::bad_request;
use crate::engine::{Engine, Target, Waker};
use crate::linked::Linked;

/// A fetch that has left the queue is not woken when its host has a slot again.
const SLOT_POLL: Duration = Duration::from_millis(100);

/// Python's `Fetch` extends it. Dropping it gives back whatever it holds.
#[pyclass(subclass, module = "retrywise._core")]
pub(crate) struct Fetch {
    engine: Py<Engine>,
    pub(crate) inner: CoreFetch,
    /// As the user wrote it, before any route.
    asked: Request,
    process: u32,
    /// Whether the last try's answer takes the place of an earlier one.
    #[pyo3(get)]
    replaces_answer: bool,
    /// A schedule has the waits for more than a slot, so Python's loop is told to stop at one.
    pub(crate) is_scheduled: bool,
    pub(crate) left_at: Option<Hold>,
    /// Kept here too, so that the queue never drops the last reference under the engine's lock.
    waker: Option<Waker>,
    visit: Visit,
    linked: Option<Linked>,
}

impl Fetch {
    fn step(&mut self, action: Action) -> Step {
        match action {
            Action::Wait(hold) if self.is_scheduled && Scheduler::leaves(&hold) => {
                self.left_at = Some(hold);
                Step(None, None)
            }
            _ => action.into(),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.engine.get().now()
    }

    /// The endpoint and the proxy of the next try.
    fn connection(&self) -> &(Endpoint, Option<String>) {
        &self.engine.get().accounts.connections[self.inner.account()]
    }

    fn wire(&self) -> Wire {
        match &self.linked {
            Some(linked) => linked.download.wire().clone(),
            None => self.connection().0.wire(self.inner.request()),
        }
    }

    fn release(&mut self) -> Option<Waker> {
        let holds = self.inner.waiter().is_taken() || self.inner.is_in_flight();
        // In a forked child, what the fetch holds is the parent's.
        if !holds || self.process != process::id() {
            return None;
        }
        let engine = self.engine.get();
        engine.lock().engine.leave(&mut self.inner, engine.now())
    }
}

/// Each method that can free another fetch returns its waker, for the caller to call.
#[pymethods]
impl Fetch {
    #[new]
    fn new(
        engine: Py<Engine>,
        target: Target,
        retries: Option<u32>,
        fallback: bool,
        strict: bool,
        is_a_page: bool,
        way: Way,
    ) -> PyResult<Self> {
        let rules = if is_a_page { &engine.get().rules } else { &engine.get().unchecked };
        let asked = target.into_request(rules, strict).map_err(bad_request)?;
        let start = if strict { CoreFetch::new } else { CoreFetch::relayed };
        let fetch = start(rules, asked.clone()).map_err(bad_request)?;
        let Way(bought, first_url, follows_refreshes) = way;
        let fetch = retries.into_iter().fold(fetch, CoreFetch::with_retries);
        let fetch = if follows_refreshes { fetch.following_refreshes() } else { fetch };
        let fetch = first_url.as_deref().into_iter().fold(fetch, CoreFetch::redirected_from);
        let fetch = fetch.resumed(|route| bought.iter().any(|paid| paid == route), None);
        Ok(Self {
            engine,
            inner: fetch.with_fallback(fallback),
            asked,
            process: process::id(),
            replaces_answer: true,
            is_scheduled: false,
            left_at: None,
            waker: None,
            visit: Visit::default(),
            linked: None,
        })
    }

    #[getter]
    fn tries(&self) -> usize {
        self.inner.tries().count()
    }

    /// Whether the connection of the last try should carry no other.
    #[getter]
    fn retires_connection(&self) -> bool {
        self.inner.tries().next_back().is_some_and(|last| last.verdict.retires_connection())
    }

    /// If it has left at a wait: in how many seconds to ask again, where no scheduler says.
    #[getter]
    fn time_away(&self) -> Option<f64> {
        let away = |hold: Hold| if hold.stays_in_queue() { SLOT_POLL } else { hold.time_away() };
        self.left_at.map(|hold| away(hold).as_secs_f64())
    }

    /// Whether its last try brought a bad or a missing page.
    #[getter]
    fn got_a_rejected_page(&self) -> bool {
        let last = self.inner.tries().next_back().map(|last| &last.verdict);
        last.is_some_and(|verdict| verdict.is_bad_page() || verdict.is_missing())
    }

    /// Whether the policy has a check that reads a page of any size.
    #[getter]
    fn checks_whole_pages(&self) -> bool {
        let size = usize::MAX;
        self.inner.bytes_to_check(&Default::default(), b"", size) == size
    }

    /// The routes that it has paid for.
    #[getter]
    fn bought(&self) -> Vec<&str> {
        let paid = self.inner.tries().filter(|it| it.verdict.charge != Charge::No);
        paid.map(|it| &*it.route).collect()
    }

    /// Whether the next try goes through an API, and not to the site itself.
    #[getter]
    fn is_api(&self) -> bool {
        self.connection().0.provider().is_api()
    }

    /// The proxy of the next try's account, if that is a direct one and has any.
    #[getter]
    fn proxy(&self) -> Option<&str> {
        self.connection().1.as_deref().map(str::trim)
    }

    #[getter]
    fn target(&self) -> &str {
        self.asked.url()
    }

    /// `scope` is whatever else shapes the answer, such as the body and a session.
    fn identity(&self, scope: Vec<PyBackedBytes>) -> [u8; 16] {
        let within = |identity: Identity, part: &PyBackedBytes| identity.within(part);
        scope.iter().fold(self.asked.identity(), within).0
    }

    /// Where the next try goes. It may hold a key, and it changes with the route.
    #[getter]
    fn url(&self) -> String {
        self.wire().url
    }

    #[getter]
    fn headers(&self) -> Vec<(String, Vec<u8>)> {
        let headers = self.wire().headers;
        headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
    }

    /// For an API that takes the request as JSON, what to POST in place of this body.
    fn json(&self, body: &[u8], content_type: Option<&[u8]>) -> Option<Vec<u8>> {
        let (endpoint, request) = (&self.connection().0, self.inner.request());
        let wire = || endpoint.wire_with(request, body.to_vec().into(), content_type);
        Some((!self.is_plain()).then(wire)?.json?.into())
    }

    /// Whether what is sent next is a GET for the page that the last answer links to.
    #[getter]
    fn is_downloading(&self) -> bool {
        self.linked.is_some()
    }

    /// Whether the next try's API takes the request and gives the page as they are.
    #[getter]
    fn is_plain(&self) -> bool {
        self.connection().0.provider().is_plain()
    }

    /// Whether the answer is the envelope itself, which is no page but may be paid for.
    #[getter]
    fn got_an_unreadable_envelope(&self) -> bool {
        let failure = self.inner.tries().next_back().and_then(|last| last.verdict.failure);
        self.is_downloading() || failure == Some(Failure::UnreadableEnvelope)
    }

    fn reported_url(&self, headers: Vec<(String, String)>) -> Option<String> {
        self.connection().0.provider().final_url(&header_map(headers)).map(str::to_owned)
    }

    /// A page from the cache to `serve`, the seconds until it should look again, or neither.
    /// `proxy` is the caller's own, for an account that has none.
    fn look<'py>(
        &mut self,
        py: Python<'py>,
        proxy: Option<&str>,
        keeps_cookies: bool,
        hides_cookies: bool,
    ) -> (Option<Hit<'py>>, Option<f64>) {
        let engine = self.engine.get();
        let Some(cache) = engine.lock().cache.clone() else { return (None, None) };
        let proxies = engine.accounts.connections.iter().map(|(_, own)| own.as_deref().or(proxy));
        let cookies = match (hides_cookies, keeps_cookies) {
            (true, _) => Cookies::Hidden,
            (false, true) => Cookies::Jar,
            (false, false) => Cookies::Given,
        };
        let scope = engine.scope.clone().with_proxies(proxies).with_cookies(cookies);
        let (page, wait) = self.visit.look(&cache, &self.inner, &scope);
        let hit = page.map(|page @ Page { status, body, final_url, .. }| {
            (
                status.as_u16(),
                header_pairs(&page.headers),
                PyBytes::new(py, body),
                final_url.clone(),
            )
        });
        (hit, wait.map(|wait| wait.as_secs_f64()))
    }

    fn serve(&mut self) {
        self.visit.serve(&mut self.inner);
    }

    /// Tells the cache that the fetch is over, with its last answer if that may be stored.
    fn finish(&mut self, answer: Option<Hit<'_>>) {
        self.visit.finish(&self.inner, || {
            let (status, headers, body, final_url) = answer?;
            let (status, body) = (status.try_into().ok()?, body.as_bytes().to_vec().into());
            Some(Page { status, headers: header_map(headers), body, final_url })
        });
    }

    fn cache_problem(&self) -> Option<String> {
        self.engine.get().lock().cache.as_ref().and_then(Cache::take_problem)
    }

    /// The first `wake` that a fetch is given is the one that it keeps until it leaves.
    fn next(&mut self, py: Python<'_>, wake: Py<PyAny>) -> (Step, Option<Py<PyAny>>) {
        if let Some(linked) = &self.linked {
            return (linked.download.next(self.now()).into(), None);
        }
        let waker = &*self.waker.get_or_insert_with(|| Arc::new(wake));
        let engine = self.engine.get();
        let (step, freed) =
            engine.lock().engine.next(&mut self.inner, || waker.clone(), engine.now());
        (self.step(step), freed.map(|it| it.clone_ref(py)))
    }

    /// Ends the try in flight. If the policy's checks pass, `reject` may name a rule that does not.
    /// If the answer is an envelope, `reject` and the caller are given what stands in for it.
    fn settle<'py>(
        &mut self,
        py: Python<'py>,
        seen: Seen<'py>,
        reject: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Step, Option<Py<PyAny>>, Option<Hit<'py>>)> {
        let Seen(failure, status, headers, body, wire_bytes, final_url) = seen;
        let headers = header_map(headers);
        let bytes = body.as_ref().map(|body| body.as_bytes());
        let outcome = binding::outcome(failure.as_deref(), status, &headers, bytes)
            .ok_or_else(|| PyValueError::new_err(format!("no failure is named {failure:?}")))?;
        let engine = self.engine.get();
        let outcome = outcome.wire_bytes(wire_bytes).redirected_to(final_url.as_deref());
        let (fetch, linked, now) = (&self.inner, &mut self.linked, engine.now());
        let is_slow =
            linked.is_some() || bytes.is_some_and(|bytes| fetch.is_slow_to_judge(&headers, bytes));
        let mut read = || match linked {
            Some(linked) => {
                linked.read(fetch, (outcome, bytes.unwrap_or_default(), wire_bytes), now)
            }
            None => fetch.read(outcome, now),
        };
        let (mut verdict, unwrapped) = if is_slow { py.detach(read) } else { read() };
        if self.linked.is_none()
            && let (Some(status), Some(bytes), Some(envelope)) = (status, bytes, &unwrapped)
            && let Some(download) = self.inner.download(envelope, &self.connection().0)
        {
            let envelope = (status, headers, bytes.to_vec());
            self.linked = Some(Linked { download, envelope, wire_bytes });
        }
        self.linked.take_if(|linked| linked.is_over(now));
        engine.accounts.redact_code(&mut verdict);
        let unwrapped: Option<Hit<'py>> = unwrapped.map(|mut it| {
            engine.accounts.redact_unwrapped(&mut it);
            let page = it.body.as_ref().map(|page| PyBytes::new(py, page));
            let page = page.or_else(|| body.clone()).unwrap_or_else(|| PyBytes::new(py, b""));
            (it.status.as_u16(), header_pairs(&it.headers), page, it.final_url)
        });
        if self.is_downloading() {
            return Ok((Step::ASK_AGAIN, None, unwrapped));
        }
        if let Some(reject) = reject.filter(|_| verdict.fix == Fix::Success)
            && let Some(rule) = reject.call1((unwrapped.clone(),))?.extract::<Option<String>>()?
        {
            verdict = verdict.reject(rule);
        }
        self.replaces_answer = self.inner.replaces_answer(&verdict);
        let now = engine.now();
        let (action, freed) = {
            let engine = &mut engine.lock().engine;
            engine.spend(self.inner.account(), Cost::new(0, 0, verdict.cost.bytes));
            // The system's generator has no state for forked workers to share.
            engine.settle(&mut self.inner, verdict, &mut UnwrapErr(SysRng), now)
        };
        Ok((self.step(action), freed.map(|it| it.clone_ref(py)), unwrapped))
    }

    fn leave(&mut self, py: Python<'_>) -> Option<Py<PyAny>> {
        let freed = self.release().map(|it| it.clone_ref(py));
        (self.waker, self.visit, self.linked) = Default::default();
        freed
    }

    /// The report as JSON and in words, and whether its reason is transient.
    fn report_json(&self) -> PyResult<(String, String, bool)> {
        let report = self.inner.report();
        let json = serde_json::to_string(&report);
        let json = json.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok((json, report.to_string(), report.reason().is_transient()))
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        if let Some(waker) = self.release() {
            Python::attach(|py| {
                let unwinding = PyErr::take(py);
                if let Err(error) = waker.call0(py) {
                    error.write_unraisable(py, None);
                }
                if let Some(error) = unwinding {
                    error.restore(py);
                }
            });
        }
    }
}

/// The routes that an earlier run paid for, the URL whose redirects led to this request, and whether
/// the caller follows a `<meta>` refresh.
#[derive(FromPyObject)]
struct Way(Vec<String>, Option<String>, bool);

/// The failure, status, headers, body if it was read, bytes on the wire, and where redirects led.
#[derive(FromPyObject)]
struct Seen<'py>(
    Option<String>,
    Option<u16>,
    Vec<(String, String)>,
    Option<Bound<'py, PyBytes>>,
    u64,
    Option<String>,
);

/// The status, headers, body and final URL of a page.
type Hit<'py> = (u16, Vec<(String, String)>, Bound<'py, PyBytes>, Option<String>);

/// An action, as the fields of Python's `Attempt` or `Wait`, or as neither.
#[derive(IntoPyObject)]
struct Step(Option<(f64, bool)>, Option<(Option<f64>,)>);

impl Step {
    /// A moment's wait, at which no fetch leaves.
    const ASK_AGAIN: Self = Self(None, Some((Some(0.001),)));
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        match action {
            Action::Send(it) => Self(Some((it.timeout.as_secs_f64(), it.new_connection)), None),
            Action::Wait(hold) => Self(None, Some((hold.wait.map(|wait| wait.as_secs_f64()),))),
            Action::Stop(_) => Self(None, None),
        }
    }
}
