//! One call at the gate, and the fallback that may follow it.

use std::process;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use retrywise_core::binding::{self, header_map};
use retrywise_core::{Call, Report, Request, Seat, Step};

use crate::gate::{Gate, Waker};

/// Dropping it gives back whatever it holds.
#[pyclass(module = "retrywise._core")]
pub(crate) struct Ticket {
    gate: Py<Gate>,
    request: Request,
    retries: Option<u32>,
    call: Call,
    seat: Seat,
    may_fall_back: bool,
    before_fallback: Option<Report>,
    process: u32,
    /// Kept here too, so that the line never drops the last reference under the gate's lock.
    waker: Option<Waker>,
}

impl Ticket {
    pub(crate) fn new(gate: Py<Gate>, request: Request, retries: Option<u32>, fall: bool) -> Self {
        let call = start(gate.get(), &request, retries);
        Self {
            gate,
            request,
            retries,
            seat: Seat::new(call.host()),
            call,
            may_fall_back: fall,
            before_fallback: None,
            process: process::id(),
            waker: None,
        }
    }

    /// Becomes the fallback's call, if the one that ended has a fallback.
    fn fall_back(&mut self) -> bool {
        if !std::mem::take(&mut self.may_fall_back) {
            return false;
        }
        let (gate, report) = (self.gate.get(), self.call.report());
        let Some(request) = gate.rules.provider().fallback(&self.request, &report) else {
            return false;
        };
        self.call = start(gate, &request, self.retries);
        (self.request, self.before_fallback) = (request, Some(report));
        true
    }

    fn release(&mut self) -> Option<Waker> {
        let holds = self.seat.is_taken() || self.call.is_in_flight();
        // In a forked child, what the call holds is the parent's.
        if !holds || self.process != process::id() {
            return None;
        }
        let gate = self.gate.get();
        gate.lock().desk.leave(&mut self.call, &mut self.seat, gate.now())
    }
}

/// Each method that can free another call returns its waker, for the caller to call.
#[pymethods]
impl Ticket {
    #[getter]
    fn host(&self) -> &str {
        self.request.host()
    }

    #[getter]
    fn tries(&self) -> usize {
        self.before_fallback.as_ref().map_or(0, |it| it.tries().len()) + self.call.tries().len()
    }

    #[getter]
    fn in_flight(&self) -> bool {
        self.call.is_in_flight()
    }

    fn url(&self) -> String {
        self.gate.get().endpoint.wire(&self.request).url
    }

    fn headers(&self) -> Vec<(String, Vec<u8>)> {
        let headers = self.gate.get().endpoint.wire(&self.request).headers;
        headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().to_vec())).collect()
    }

    fn final_url(&self, headers: Vec<(String, String)>) -> Option<String> {
        self.gate.get().rules.provider().final_url(&header_map(headers)).map(str::to_owned)
    }

    /// `send` and the timeout, `stop`, or the cause of a wait and its length.
    /// The first `wake` that a call is given is the one that it keeps.
    fn next(
        &mut self,
        py: Python<'_>,
        wake: Py<PyAny>,
    ) -> (&'static str, Option<f64>, Option<Py<PyAny>>) {
        let waker = &*self.waker.get_or_insert_with(|| Arc::new(wake));
        let gate = self.gate.get();
        let (step, freed) =
            gate.lock().desk.next(&mut self.call, &mut self.seat, || waker.clone(), gate.now());
        let (name, length) = match step {
            Step::Send { timeout } => ("send", Some(timeout)),
            Step::Wait(hold) => (hold.cause.name(), hold.wait),
            Step::Stop(_) => ("stop", None),
        };
        (name, length.map(|it| it.as_secs_f64()), freed.map(|it| it.clone_ref(py)))
    }

    /// Ends the try in flight, and gives the wait before the next if there is to be one.
    fn settle(&mut self, py: Python<'_>, seen: Seen<'_>) -> PyResult<Settled> {
        let Seen(failure, status, headers, body, wire_bytes, redirected) = seen;
        let headers = header_map(headers);
        let outcome = binding::outcome(failure.as_deref(), status, &headers, body.as_bytes())
            .ok_or_else(|| PyValueError::new_err(format!("no failure is named {failure:?}")))?;
        let gate = self.gate.get();
        let now = gate.now();
        let verdict = self.call.judge(outcome.wire_bytes(wire_bytes).redirected(redirected), now);
        let (decision, freed) = {
            let desk = &mut gate.lock().desk;
            desk.meter(wire_bytes);
            // The system's generator has no state for forked workers to share.
            desk.settle(&mut self.call, verdict, &mut UnwrapErr(SysRng), now)
        };
        let wait = decision.ok().map(|wait| wait.as_secs_f64());
        let wait = wait.or_else(|| self.fall_back().then_some(0.0));
        Ok((wait, freed.map(|it| it.clone_ref(py))))
    }

    fn leave(&mut self, py: Python<'_>) -> Option<Py<PyAny>> {
        let freed = self.release().map(|it| it.clone_ref(py));
        self.waker = None;
        freed
    }

    /// The report as JSON and in words, and whether its reason is transient.
    fn report(&self) -> PyResult<(String, String, bool)> {
        let report = match self.before_fallback.clone() {
            Some(first) => first.followed_by(self.call.report()),
            None => self.call.report(),
        };
        let json = serde_json::to_string(&report);
        let json = json.map_err(|error| PyValueError::new_err(error.to_string()))?;
        Ok((json, report.to_string(), report.reason().is_transient()))
    }
}

impl Drop for Ticket {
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

/// The failure, status, headers, body, bytes on the wire, and whether a redirect led here.
#[derive(FromPyObject)]
struct Seen<'py>(
    Option<String>,
    Option<u16>,
    Vec<(String, String)>,
    Bound<'py, pyo3::types::PyBytes>,
    u64,
    bool,
);

type Settled = (Option<f64>, Option<Py<PyAny>>);

fn start(gate: &Gate, request: &Request, retries: Option<u32>) -> Call {
    let call = gate.rules.call(request);
    match retries {
        Some(retries) => call.with_retries(retries),
        None => call,
    }
}
