//! One fetch in an engine.

use std::sync::Arc;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use retrywise_binding::Seen;
use retrywise_core::binding::{header_map, header_pairs};
use retrywise_core::{
    Action, Charge, Cookies, Failure, Fetch as CoreFetch, Hold, Identity, Page, Request, Time,
    Verdict,
};

use crate::bad_request;
use crate::engine::{Engine, Target, Waker};

/// A fetch that has left the queue is not woken when its host has a slot again.
const SLOT_POLL: Duration = Duration::from_millis(100);

/// Python's `Fetch` extends it. Dropping it gives back whatever it holds.
#[pyclass(subclass, module = "retrywise._core")]
pub(crate) struct Fetch {
    pub(crate) inner: retrywise_binding::Fetch<Waker>,
    /// As the user wrote it, before any route.
    asked: Request,
    /// Kept here too, so that the queue never drops the last reference under the engine's lock.
    waker: Option<Waker>,
}

impl Fetch {
    fn step(&self, py: Python<'_>, (action, freed): (Action, Option<Waker>)) -> Step {
        let freed = freed.map(|waker| waker.clone_ref(py));
        match action {
            Action::Send(it) => (Some((it.timeout.as_secs_f64(), it.new_connection)), None, freed),
            Action::Wait(hold) if self.inner.left_at.is_none() => {
                (None, Some((hold.wait.map(|wait| wait.as_secs_f64()),)), freed)
            }
            Action::Wait(_) | Action::Stop(_) => (None, None, freed),
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.inner.client.now()
    }
}

/// Each method that can free another fetch returns its waker, for the caller to call.
#[pymethods]
impl Fetch {
    #[new]
    fn new(
        engine: &Engine,
        target: Target,
        retries: Option<u32>,
        fallback: bool,
        strict: bool,
        is_a_page: bool,
        way: Way,
    ) -> PyResult<Self> {
        let rules = if is_a_page { &engine.client.rules } else { &engine.unchecked };
        let asked = target.into_request(rules, strict).map_err(bad_request)?;
        let start = if strict { CoreFetch::new } else { CoreFetch::relayed };
        let fetch = start(rules, asked.clone()).map_err(bad_request)?;
        let Way(bought, first_url, follows_refreshes) = way;
        let fetch = retries.into_iter().fold(fetch, CoreFetch::with_retries);
        let fetch = if follows_refreshes { fetch.following_refreshes() } else { fetch };
        let fetch = first_url.as_deref().into_iter().fold(fetch, CoreFetch::redirected_from);
        let fetch = fetch.resumed(|route| bought.iter().any(|paid| paid == route), None);
        let inner =
            retrywise_binding::Fetch::new(engine.client.clone(), fetch.with_fallback(fallback));
        Ok(Self { inner, asked, waker: None })
    }

    #[getter]
    fn replaces_answer(&self) -> bool {
        self.inner.replaces_answer
    }

    #[getter]
    fn tries(&self) -> usize {
        self.inner.core.tries().count()
    }

    /// Whether the connection of the last try should carry no other.
    #[getter]
    fn retires_connection(&self) -> bool {
        self.inner.last().is_some_and(Verdict::retires_connection)
    }

    /// If it has left at a wait: in how many seconds to ask again, where no scheduler says.
    #[getter]
    fn time_away(&self) -> Option<f64> {
        let away = |hold: Hold| if hold.stays_in_queue() { SLOT_POLL } else { hold.time_away() };
        self.inner.left_at.map(|hold| away(hold).as_secs_f64())
    }

    /// Whether its last try brought a bad or a missing page.
    #[getter]
    fn got_a_rejected_page(&self) -> bool {
        self.inner.last().is_some_and(|verdict| verdict.is_bad_page() || verdict.is_missing())
    }

    #[getter]
    fn max_wire_bytes(&self) -> u64 {
        self.inner.core.max_wire_bytes()
    }

    /// Whether the policy has a check that reads a page of any size, or a cap that counts its bytes.
    #[getter]
    fn reads_whole_pages(&self) -> bool {
        let size = usize::MAX;
        self.inner.core.bytes_to_check(&Default::default(), b"", size) == size
            || self.inner.core.counts_bytes()
    }

    /// The routes that it has paid for.
    #[getter]
    fn bought(&self) -> Vec<&str> {
        let paid = self.inner.core.tries().filter(|it| it.verdict.charge != Charge::No);
        paid.map(|it| &*it.route).collect()
    }

    /// Whether the next try goes through an API, and not to the site itself.
    #[getter]
    fn is_api(&self) -> bool {
        self.inner.connection().0.provider().is_api()
    }

    /// The proxy of the next try's account, if that is a direct one and has any.
    #[getter]
    fn proxy(&self) -> Option<&str> {
        self.inner.connection().1.as_deref().map(str::trim)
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
        self.inner.wire().url
    }

    #[getter]
    fn headers(&self) -> Vec<(String, Vec<u8>)> {
        let headers = self.inner.wire().headers;
        headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
    }

    /// For an API that takes the request as JSON, what to POST in place of this body.
    fn json(&self, body: &[u8], content_type: Option<&[u8]>) -> Option<Vec<u8>> {
        let (endpoint, request) = (&self.inner.connection().0, self.inner.core.request());
        let wire = || endpoint.wire_with(request, body.to_vec().into(), content_type);
        Some((!self.is_plain()).then(wire)?.json?.into())
    }

    #[getter]
    fn is_downloading(&self) -> bool {
        self.inner.is_downloading()
    }

    /// Whether the next try's API takes the request and gives the page as they are.
    #[getter]
    fn is_plain(&self) -> bool {
        self.inner.connection().0.provider().is_plain()
    }

    /// Whether the answer is the envelope itself, which is no page but may be paid for.
    #[getter]
    fn got_an_unreadable_envelope(&self) -> bool {
        let failure = self.inner.last().and_then(|verdict| verdict.failure);
        self.is_downloading() || failure == Some(Failure::UnreadableEnvelope)
    }

    fn reported_url(&self, headers: Vec<(String, String)>) -> Option<String> {
        self.inner.connection().0.provider().final_url(&header_map(headers)).map(str::to_owned)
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
        let cookies = match (hides_cookies, keeps_cookies) {
            (true, _) => Cookies::Hidden,
            (false, true) => Cookies::Jar,
            (false, false) => Cookies::Given,
        };
        let (page, wait) = self.inner.look(proxy, cookies);
        let hit = page.map(|Page { status, headers, body, final_url }| {
            (status.as_u16(), header_pairs(headers), PyBytes::new(py, body), final_url.clone())
        });
        (hit, wait.map(|wait| wait.as_secs_f64()))
    }

    fn serve(&mut self) {
        self.inner.serve();
    }

    /// Tells the cache that the fetch is over, with its last answer if that may be stored.
    fn finish(&mut self, answer: Option<Hit<'_>>) {
        self.inner.finish(|| {
            let (status, headers, body, final_url) = answer?;
            let (status, body) = (status.try_into().ok()?, body.as_bytes().to_vec().into());
            Some(Page { status, headers: header_map(headers), body, final_url })
        });
    }

    fn cache_problem(&self) -> Option<String> {
        self.inner.client.cache()?.take_problem()
    }

    /// The first `wake` that a fetch is given is the one that it keeps until it leaves.
    fn next(&mut self, py: Python<'_>, wake: Py<PyAny>) -> Step {
        let waker = &*self.waker.get_or_insert_with(|| Arc::new(wake));
        let next = self.inner.next(|| waker.clone());
        self.step(py, next)
    }

    /// Whether the try passes the policy's checks, and what stands in for an envelope.
    fn judge<'py>(
        &mut self,
        py: Python<'py>,
        seen: Parts<'py>,
    ) -> PyResult<(bool, Option<Hit<'py>>)> {
        let Parts(failure, status, headers, body, wire_bytes, final_url) = seen;
        let seen = Seen {
            failure: failure.as_deref(),
            status,
            headers: header_map(headers),
            body: body.as_ref().map(|body| body.as_bytes()),
            wire_bytes,
            redirected: final_url.is_some(),
            final_url: final_url.as_deref(),
        };
        let is_slow = self.inner.is_slow_to_judge(&seen);
        let judge = || self.inner.judge(seen);
        let judged = if is_slow { py.detach(judge) } else { judge() };
        let (is_page, unwrapped) = judged.map_err(bad_request)?;
        let hit = unwrapped.map(|it| {
            let page = it.body.as_ref().map(|page| PyBytes::new(py, page));
            let page = page.or(body).unwrap_or_else(|| PyBytes::new(py, b""));
            (it.status.as_u16(), header_pairs(&it.headers), page, it.final_url)
        });
        Ok((is_page, hit))
    }

    fn settle(&mut self, py: Python<'_>, rejected_by: Option<String>) -> PyResult<Step> {
        let next = self.inner.settle(rejected_by).map_err(bad_request)?;
        Ok(self.step(py, next))
    }

    fn leave(&mut self, py: Python<'_>) -> Option<Py<PyAny>> {
        let freed = self.inner.leave().map(|waker| waker.clone_ref(py));
        self.waker = None;
        freed
    }

    /// The report as JSON and in words, and whether its reason is transient.
    fn report_json(&self) -> PyResult<(String, String, bool)> {
        let report = self.inner.core.report();
        let json = serde_json::to_string(&report);
        let json = json.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok((json, self.inner.in_words(&report), report.reason().is_transient()))
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        if let Some(waker) = self.inner.leave() {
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
struct Parts<'py>(
    Option<String>,
    Option<u16>,
    Vec<(String, String)>,
    Option<Bound<'py, PyBytes>>,
    u64,
    Option<String>,
);

/// The status, headers, body and final URL of a page.
type Hit<'py> = (u16, Vec<(String, String)>, Bound<'py, PyBytes>, Option<String>);

/// The fields of Python's `Attempt` or `Wait`, or neither, and the waker of a fetch that is freed.
type Step = (Option<(f64, bool)>, Option<(Option<f64>,)>, Option<Py<PyAny>>);
