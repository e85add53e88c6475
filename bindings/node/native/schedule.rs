//! The core's batch, which lends each fetch to its JavaScript object for a turn.

use std::rc::Rc;

use napi::Result;
use napi_derive::napi;
use retrywise_core::{Input, parse_duration};

use crate::engine::{Engine, Shared};
use crate::fetch::Fetch;
use crate::invalid;

/// What to do next.
#[napi(object)]
pub struct Task {
    /// `read`, `run`, `report` or `wait`.
    pub action: String,
    /// The request to run or to report.
    pub id: i64,
    /// The longest wait, which may be infinite.
    pub ms: f64,
}

/// One use of `fetchMany`.
#[napi]
pub struct Schedule {
    shared: Rc<Shared>,
    schedule: retrywise_core::Batch,
    /// That of the last task.
    fetch: Option<Box<retrywise_core::Fetch>>,
}

#[napi]
impl Schedule {
    /// Checks the options.
    #[napi(constructor, catch_unwind)]
    pub fn new(engine: &Engine, passes: Option<u32>, patience: Option<String>) -> Result<Self> {
        let patience = patience.as_deref().map(parse_duration).transpose();
        let patience = patience.map_err(|error| invalid(format!("option patience: {error}")))?;
        let shared = Rc::clone(&engine.0);
        let schedule = retrywise_core::Batch::new(&shared.rules, passes, patience, shared.now());
        Ok(Self { shared, schedule, fetch: None })
    }

    /// Takes in a new fetch, and gives its id.
    #[napi(catch_unwind)]
    pub fn add(&mut self, fetch: &mut Fetch) -> i64 {
        fetch.is_scheduled = true;
        self.schedule.add(fetch.fetch.clone()) as i64
    }

    /// Asks what to do. Follow a `run` or a `report` with `load`.
    #[napi(catch_unwind)]
    pub fn next(&mut self, may_read: bool, is_listed: bool) -> Task {
        use retrywise_core::Task::{Read, Report, Run, Wait};
        let now = self.shared.now();
        let slots = self.shared.engine.borrow_mut().usage(now).slots;
        let (action, id, fetch, wait) =
            match self.schedule.next(slots, Input::new(may_read, is_listed), now) {
                Read => ("read", 0, None, None),
                Run(id, fetch) => ("run", id, Some(fetch), None),
                Report(id, fetch) => ("report", id, Some(fetch), None),
                Wait(wait) => ("wait", 0, None, wait),
            };
        self.fetch = fetch;
        let ms = wait.map_or(f64::INFINITY, |wait| wait.as_secs_f64() * 1e3);
        Task { action: action.into(), id: id as i64, ms }
    }

    /// Brings the last task's object up to date.
    #[napi(catch_unwind)]
    pub fn load(&mut self, fetch: &mut Fetch) {
        if let Some(current) = self.fetch.take() {
            fetch.fetch = *current;
        }
    }

    /// Takes back a fetch that has stopped or left.
    #[napi(catch_unwind)]
    pub fn take_back(&mut self, id: i64, fetch: &mut Fetch) {
        let (hold, now) = (fetch.left_at.take(), self.shared.now());
        self.schedule.take_back(id as u64, fetch.fetch.clone().into(), hold, now);
    }
}
