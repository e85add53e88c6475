//! One call at the gate, and the fallback that may follow it.

use std::process;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rand::rand_core::UnwrapErr;
use rand::rngs::SysRng;
use retrywise_core::binding::{self, header_map};
use retrywise_core::{Action, Call, Cost, Fetch, Request};

use crate::gate::{Gate, Waker};

/// Dropping it gives back whatever it holds.
#[pyclass(module = "retrywise._core")]
pub(crate) struct Ticket {
    gate: Py<Gate>,
    fetch: Fetch,
    process: u32,
    /// Kept here too, so that the line never drops the last reference under the gate's lock.
    waker: Option<Waker>,
}

impl Ticket {
    pub(crate) fn new(gate: Py<Gate>, request: Request, retries: Option<u32>, fall: bool) -> Self {
        let call = gate.get().rules.call(&request);
        let call = retries.into_iter().fold(call, Call::with_retries);
        let fetch = Fetch::new(call, request).with_fallback(fall);
        Self { gate, fetch, process: process::id(), waker: None }
    }

    fn release(&mut self) -> Option<Waker> {
        let holds = self.fetch.waiter().is_taken() || self.fetch.call().is_in_flight();
        // In a forked child, what the call holds is the parent's.
        if !holds || self.process != process::id() {
            return None;
        }
        let gate = self.gate.get();
        gate.lock().engine.leave(&mut self.fetch, gate.now())
    }
}

/// Each method that can free another call returns its waker, for the caller to call.
#[pymethods]
impl Ticket {
    #[getter]
    fn host(&self) -> &str {
        self.fetch.request().host()
    }

    #[getter]
    fn tries(&self) -> usize {
        self.fetch.tries().count()
    }

    #[getter]
    fn in_flight(&self) -> bool {
        self.fetch.call().is_in_flight()
    }

    fn url(&self) -> String {
        self.gate.get().endpoint.wire(self.fetch.request()).url
    }

    fn headers(&self) -> Vec<(String, Vec<u8>)> {
        let headers = self.gate.get().endpoint.wire(self.fetch.request()).headers;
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
        let (step, freed) = gate.lock().engine.next(&mut self.fetch, || waker.clone(), gate.now());
        let (name, length) = match step {
            Action::Send(attempt) => ("send", Some(attempt.timeout)),
            Action::Wait(hold) => (hold.cause.name(), hold.wait),
            Action::Stop(_) => ("stop", None),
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
        let verdict = self.fetch.judge(outcome.wire_bytes(wire_bytes).redirected(redirected), now);
        let (action, freed) = {
            let engine = &mut gate.lock().engine;
            engine.spend(Cost::new(0, 0, wire_bytes));
            // The system's generator has no state for forked workers to share.
            engine.settle(&mut self.fetch, verdict, &mut UnwrapErr(SysRng), now)
        };
        let wait = if let Action::Wait(hold) = action { hold.wait } else { None };
        let wait = wait.map(|wait| wait.as_secs_f64());
        Ok((wait, freed.map(|it| it.clone_ref(py))))
    }

    fn leave(&mut self, py: Python<'_>) -> Option<Py<PyAny>> {
        let freed = self.release().map(|it| it.clone_ref(py));
        self.waker = None;
        freed
    }

    /// The report as JSON and in words, and whether its reason is transient.
    fn report(&self) -> PyResult<(String, String, bool)> {
        let report = self.fetch.report();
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
