//! One call, and its fallback. Each method that can free a slot returns the id of the call to wake.

use std::rc::Rc;
use std::time::Duration;

use napi::Result;
use napi_derive::napi;
use retrywise_core::{Action, Cost, Fetch};

use crate::gate::Shared;
use crate::input::Seen;

/// What to do next.
#[napi(object)]
pub struct Next {
    /// `send`, `wait` or `stop`.
    pub action: String,
    /// The try's timeout, or the longest wait, which may be infinite.
    pub ms: f64,
    /// The call to wake.
    pub wake: Option<u32>,
}

/// What a call did.
#[napi(object)]
pub struct Summary {
    /// The report that every front end shows.
    pub json: String,
    /// The same in words.
    pub message: String,
}

/// One request under the policy.
#[napi]
pub struct Call {
    shared: Rc<Shared>,
    id: u32,
    fetch: Fetch,
}

impl Call {
    pub(crate) fn new(shared: Rc<Shared>, id: u32, fetch: Fetch) -> Self {
        Self { shared, id, fetch }
    }
}

#[napi]
impl Call {
    /// Where a try goes. It may hold the key.
    #[napi]
    pub fn wire_url(&self) -> String {
        self.shared.endpoint.wire(self.fetch.request()).url
    }

    /// Asks the policy.
    #[napi(catch_unwind)]
    pub fn step(&mut self) -> Next {
        let mut engine = self.shared.engine.borrow_mut();
        let (step, wake) = engine.next(&mut self.fetch, || self.id, self.shared.now());
        let millis = |duration: Duration| duration.as_secs_f64() * 1e3;
        let (action, ms) = match step {
            Action::Send(attempt) => ("send", millis(attempt.timeout)),
            Action::Wait(hold) => ("wait", hold.wait.map_or(f64::INFINITY, millis)),
            Action::Stop(_) => ("stop", 0.0),
        };
        Next { action: action.to_owned(), ms, wake }
    }

    /// Ends the try in flight.
    #[napi(catch_unwind)]
    pub fn settle(&mut self, seen: Seen) -> Result<Option<u32>> {
        let (headers, now) = (seen.header_map(), self.shared.now());
        let verdict = self.fetch.judge(seen.outcome(&headers)?, now);
        let mut engine = self.shared.engine.borrow_mut();
        engine.spend(0, Cost::new(0, 0, seen.wire_bytes()));
        Ok(engine.settle(&mut self.fetch, verdict, &mut rand::rng(), now).1)
    }

    /// Gives back whatever the call holds.
    #[napi(catch_unwind)]
    pub fn leave(&mut self) -> Option<u32> {
        self.shared.engine.borrow_mut().leave(&mut self.fetch, self.shared.now())
    }

    /// What the call has done.
    #[napi(catch_unwind)]
    pub fn summary(&self) -> Result<Summary> {
        let report = self.fetch.report();
        let json = serde_json::to_string(&report)
            .map_err(|error| napi::Error::from_reason(error.to_string()))?;
        Ok(Summary { json, message: report.to_string() })
    }
}
