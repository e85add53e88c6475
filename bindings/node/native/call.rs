//! One call, and its fallback. Each method that can free a slot returns the id of the call to wake.

use std::rc::Rc;
use std::time::Duration;

use napi::Result;
use napi_derive::napi;
use retrywise_core::{Report, Request, Seat, Step};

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
    request: Request,
    call: retrywise_core::Call,
    seat: Seat,
    /// The report of the call that this one is the fallback of.
    refused: Option<Report>,
}

impl Call {
    pub(crate) fn new(shared: Rc<Shared>, id: u32, request: Request, streamed: bool) -> Self {
        let call = shared.rules.call(&request);
        let call = if streamed { call.with_retries(0) } else { call };
        Self { seat: Seat::new(call.host()), shared, id, request, call, refused: None }
    }
}

#[napi]
impl Call {
    /// Where a try goes. It may hold the key.
    #[napi]
    pub fn wire_url(&self) -> String {
        self.shared.endpoint.wire(&self.request).url
    }

    /// Asks the policy.
    #[napi(catch_unwind)]
    pub fn step(&mut self) -> Next {
        let mut desk = self.shared.desk.borrow_mut();
        let (step, wake) = desk.next(&mut self.call, &mut self.seat, || self.id, self.shared.now());
        let millis = |duration: Duration| duration.as_secs_f64() * 1e3;
        let (action, ms) = match step {
            Step::Send { timeout } => ("send", millis(timeout)),
            Step::Wait(hold) => ("wait", hold.wait.map_or(f64::INFINITY, millis)),
            Step::Stop(_) => ("stop", 0.0),
        };
        Next { action: action.to_owned(), ms, wake }
    }

    /// Ends the try in flight.
    #[napi(catch_unwind)]
    pub fn settle(&mut self, seen: Seen) -> Result<Option<u32>> {
        let (headers, now) = (seen.header_map(), self.shared.now());
        let verdict = self.call.judge(seen.outcome(&headers)?, now);
        let mut desk = self.shared.desk.borrow_mut();
        desk.meter(seen.wire_bytes());
        Ok(desk.settle(&mut self.call, verdict, &mut rand::rng(), now).1)
    }

    /// Gives back whatever the call holds.
    #[napi(catch_unwind)]
    pub fn leave(&mut self) -> Option<u32> {
        self.shared.desk.borrow_mut().leave(&mut self.call, &mut self.seat, self.shared.now())
    }

    /// Starts over as its own fallback, if it ended in a way that has one.
    #[napi(catch_unwind)]
    pub fn fall_back(&mut self) -> bool {
        let report = self.call.report();
        let Some(request) = self.shared.rules.provider().fallback(&self.request, &report) else {
            return false;
        };
        let fallback = Self::new(Rc::clone(&self.shared), self.id, request, false);
        *self = Self { refused: Some(report), ..fallback };
        true
    }

    /// What the call has done.
    #[napi(catch_unwind)]
    pub fn summary(&self) -> Result<Summary> {
        let report = match self.refused.clone() {
            Some(refused) => refused.followed_by(self.call.report()),
            None => self.call.report(),
        };
        let json = serde_json::to_string(&report)
            .map_err(|error| napi::Error::from_reason(error.to_string()))?;
        Ok(Summary { json, message: report.to_string() })
    }
}
