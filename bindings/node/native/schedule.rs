//! The core's batch, which lends each fetch to its JavaScript object for a turn.

use std::collections::HashMap;
use std::sync::Arc;

use napi::Result;
use napi_derive::napi;
use retrywise_binding::Client;
use retrywise_core::{Batch, Input, Task, parse_duration};

use crate::engine::Engine;
use crate::fetch::{Fetch, millis};
use crate::invalid;

/// One use of `fetchMany`.
#[napi]
pub struct Schedule {
    client: Arc<Client<u32>>,
    batch: Batch,
    fetches: HashMap<u64, Fetch>,
}

#[napi]
impl Schedule {
    /// Checks the options.
    #[napi(constructor, catch_unwind)]
    pub fn new(engine: &Engine, passes: Option<u32>, patience: Option<String>) -> Result<Self> {
        let patience = patience.as_deref().map(parse_duration).transpose();
        let patience = patience.map_err(|error| invalid(format!("option patience: {error}")))?;
        let batch = Batch::new(&engine.0.rules, passes, patience, engine.0.now());
        Ok(Self { client: engine.0.clone(), batch, fetches: HashMap::new() })
    }

    /// Takes in a new fetch, and gives its id.
    #[napi(catch_unwind)]
    pub fn add(&mut self, fetch: &Fetch) -> i64 {
        fetch.lock().is_scheduled = true;
        let id = self.batch.add(fetch.lock().core.clone());
        self.fetches.insert(id, fetch.clone());
        id as i64
    }

    /// `read`; `run` or `report`, with an id; or `wait`, with the longest wait, which may be infinite.
    #[napi(catch_unwind)]
    pub fn next(&mut self, may_read: bool, is_listed: bool) -> (&'static str, i64, f64) {
        let slots = self.client.usage().0.slots;
        match self.batch.next(slots, Input::new(may_read, is_listed), self.client.now()) {
            Task::Read => ("read", 0, 0.0),
            Task::Run(id, fetch) => {
                self.fetches[&id].lock().core = *fetch;
                ("run", id as i64, 0.0)
            }
            Task::Report(id, fetch) => {
                self.fetches[&id].lock().core = *fetch;
                self.fetches.remove(&id);
                ("report", id as i64, 0.0)
            }
            Task::Wait(wait) => ("wait", 0, wait.map_or(f64::INFINITY, millis)),
        }
    }

    /// Takes back a fetch that has stopped or left.
    #[napi(catch_unwind)]
    pub fn take_back(&mut self, id: i64) {
        let (id, now) = (id as u64, self.client.now());
        let mut fetch = self.fetches[&id].lock();
        self.batch.take_back(id, fetch.core.clone().into(), fetch.left_at.take(), now);
    }
}
