//! The core's batch, which lends each fetch to its Python object for a turn.

use std::collections::HashMap;
use std::time::Duration;

use pyo3::prelude::*;
use retrywise_core::{Input, Task, parse_duration};

use crate::bad_policy;
use crate::engine::Engine;
use crate::fetch::Fetch;

pub(crate) fn patience_of(text: Option<&str>) -> PyResult<Option<Duration>> {
    let length = text.map(parse_duration).transpose();
    length.map_err(|error| bad_policy(format!("patience: {error}")))
}

#[pyclass(module = "retrywise._core")]
pub(crate) struct Schedule {
    engine: Py<Engine>,
    inner: retrywise_core::Batch,
    fetches: HashMap<u64, Py<Fetch>>,
}

#[pymethods]
impl Schedule {
    #[new]
    fn new(engine: Py<Engine>, passes: Option<u32>, patience: Option<&str>) -> PyResult<Self> {
        let patience = patience_of(patience)?;
        let (rules, now) = (&engine.get().rules, engine.get().now());
        let inner = retrywise_core::Batch::new(rules, passes, patience, now);
        Ok(Self { engine, inner, fetches: HashMap::new() })
    }

    fn add(&mut self, fetch: Bound<'_, Fetch>) -> u64 {
        fetch.borrow_mut().is_scheduled = true;
        let id = self.inner.add(fetch.borrow().inner.clone());
        self.fetches.insert(id, fetch.unbind());
        id
    }

    /// `read`; `run` or `report`, with an id; or `wait`, with the most seconds.
    fn next(
        &mut self,
        py: Python<'_>,
        may_read: bool,
        is_listed: bool,
    ) -> (&'static str, u64, Option<f64>) {
        let (engine, now) = (self.engine.get(), self.engine.get().now());
        let slots = engine.lock().engine.usage(now).slots;
        match self.inner.next(slots, Input::new(may_read, is_listed), now) {
            Task::Read => ("read", 0, None),
            Task::Run(id, fetch) => {
                self.fetches[&id].borrow_mut(py).inner = *fetch;
                ("run", id, None)
            }
            Task::Report(id, fetch) => {
                self.fetches[&id].borrow_mut(py).inner = *fetch;
                self.fetches.remove(&id);
                ("report", id, None)
            }
            Task::Wait(wait) => ("wait", 0, wait.map(|wait| wait.as_secs_f64())),
        }
    }

    fn take_back(&mut self, py: Python<'_>, id: u64) {
        let (mut fetch, now) = (self.fetches[&id].borrow_mut(py), self.engine.get().now());
        self.inner.take_back(id, fetch.inner.clone().into(), fetch.left_at.take(), now);
    }
}
