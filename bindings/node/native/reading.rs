//! Judges a try on Node's thread pool, where parsing a large page holds up nothing.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use napi::{Env, Result, Task};
use retrywise_core::{Fetch, Time, Unwrapped, Verdict};

use crate::input::Outcome;

type Judged = (Verdict, Option<Unwrapped>);

/// Where a [`Reading`] leaves its result.
#[derive(Clone, Default)]
pub(crate) struct Read(Arc<Mutex<Option<Judged>>>);

impl Read {
    pub(crate) fn take(&self) -> Option<Judged> {
        self.0.lock().ok()?.take()
    }
}

/// One try to judge.
pub struct Reading {
    pub(crate) fetch: Fetch,
    pub(crate) outcome: Outcome,
    pub(crate) now: Time,
    pub(crate) read: Read,
}

impl Task for Reading {
    type Output = ();
    type JsValue = ();

    fn compute(&mut self) -> Result<()> {
        let headers = self.outcome.header_map();
        let outcome = self.outcome.read(&headers)?;
        // A panic here would end the process. With no result, `judge` meets it and throws.
        let read = catch_unwind(AssertUnwindSafe(|| self.fetch.read(outcome, self.now)));
        if let Ok(mut result) = self.read.0.lock() {
            *result = read.ok();
        }
        Ok(())
    }

    fn resolve(&mut self, _: Env, (): ()) -> Result<()> {
        Ok(())
    }
}
