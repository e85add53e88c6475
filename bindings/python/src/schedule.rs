//! The core's batch, which lends each fetch to its Python object for a turn.

use std::collections::HashMap;
use std::time::Duration;

use pyo3::prelude::*;
use retrywise_core::{Batch, Input, Task, parse_duration};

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
    inner: Batch,
    fetches: HashMap<u64, Py<Fetch>>,
}

#[pymethods]
impl Schedule {
    #[new]
    fn new(engine: Py<Engine>, passes: Option<u32>, patience: Option<&str>) -> PyResult<Self> {
        let client = &engine.get().client;
        let inner = Batch::new(&client.rules, passes, patience_of(patience)?, client.now());
        Ok(Self { engine, inner, fetches: HashMap::new() })
    }

    fn add(&mut self, fetch: Bound<'_, Fetch>) -> u64 {
        fetch.borrow_mut().inner.is_scheduled = true;
        let id = self.inner.add(fetch.borrow().inner.core.clone());
        self.fetches.insert(id, fetch.unbind());
        id
    }

    /// `read`; `run` or `report`, with an id; or `wait`, with the most seconds.
    fn next(
        &mut self,
        py: Python<'_>,
        may_read: bool,
        is_listed: bool,
    ) -> (&str, u64, Option<f64>) {
        let client = &self.engine.get().client;
        match self.inner.next(client.usage().0.slots, Input::new(may_read, is_listed), client.now())
        {
            Task::Read => ("read", 0, None),
            Task::Run(id, fetch) => {
                self.fetches[&id].borrow_mut(py).inner.core = *fetch;
                ("run", id, None)
            }
            Task::Report(id, fetch) => {
                self.fetches[&id].borrow_mut(py).inner.core = *fetch;
                self.fetches.remove(&id);
                ("report", id, None)
            }
            Task::Wait(wait) => ("wait", 0, wait.map(|wait| wait.as_secs_f64())),
        }
    }

    /// `fetch` is the one that was added, or one that an earlier caller left for it.
    fn take_back(&mut self, id: u64, fetch: Bound<'_, Fetch>) {
        self.fetches.insert(id, fetch.clone().unbind());
        let fetch = &mut fetch.borrow_mut().inner;
        let (hold, now) = (fetch.left_at.take(), fetch.client.now());
        self.inner.take_back(id, fetch.core.clone().into(), hold, now);
    }
}
