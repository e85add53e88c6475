//! The core's crawl, whose requests stay in Python.

use std::time::Duration;

use pyo3::prelude::*;
use retrywise_core::{Crawl, CrawlTask, Fate, Halt, Input, News, Rank};

use crate::engine::Engine;
use crate::fetch::Fetch;
use crate::schedule::patience_of;

#[pyclass(module = "retrywise._core")]
pub(crate) struct Frontier {
    engine: Py<Engine>,
    crawl: Crawl,
}

#[pymethods]
impl Frontier {
    #[classattr]
    const MOST_HELD: usize = Crawl::MOST_HELD;

    #[new]
    fn new(engine: Py<Engine>, patience: Option<&str>) -> PyResult<Self> {
        let client = &engine.get().client;
        let crawl = Crawl::new(&client.rules, patience_of(patience)?, client.now());
        Ok(Self { engine, crawl })
    }

    /// `host` is the framework's limit for the host, and the seconds left of an earlier wait.
    fn add(&mut self, id: u64, fetch: Option<&Fetch>, rank: (i64, i64), host: (Option<u32>, f64)) {
        let ((priority, order), (slots, wait)) = (rank, host);
        if let (Some(fetch), Ok(wait)) = (fetch, Duration::try_from_secs_f64(wait)) {
            self.crawl.hold_host(&fetch.inner.core, fetch.now() + wait);
        }
        self.crawl.add(id, fetch.map(|fetch| &fetch.inner.core), Rank { priority, order }, slots);
    }

    fn start(&mut self, id: u64, fetch: &Fetch) {
        self.crawl.start(id, &fetch.inner.core, fetch.now());
    }

    /// `read`; `run`, with an id; or `wait`, with the most seconds.
    fn next(&mut self, slots: u32, may_read: bool, is_listed: bool) -> (&str, u64, Option<f64>) {
        match self.crawl.next(
            slots,
            Input::new(may_read, is_listed),
            self.engine.get().client.now(),
        ) {
            CrawlTask::Read => ("read", 0, None),
            CrawlTask::Run(id) => ("run", id, None),
            CrawlTask::Wait(wait) => ("wait", 0, wait.map(|wait| wait.as_secs_f64())),
        }
    }

    fn is_refused(&self, id: u64) -> bool {
        self.crawl.is_refused(id)
    }

    fn prepare(&mut self, id: u64, fetch: &mut Fetch) {
        (fetch.inner.is_scheduled, fetch.inner.left_at) = (true, None);
        self.crawl.prepare(id, &mut fetch.inner.core);
    }

    /// Returns whether the fetch must be kept for its request's next turn, and any news in words.
    fn take_back(&mut self, id: u64, fetch: &mut Fetch) -> (bool, Option<String>) {
        let (hold, now) = (fetch.inner.left_at.take(), fetch.now());
        let (fate, news) = self.crawl.take_back(id, &mut fetch.inner.core, hold, now);
        let why = match news {
            Some(News::HostTurned) => Some("it gives only bad pages"),
            Some(News::DomainRefused) => Some("the provider refuses it"),
            Some(News::HostAccount) => Some("it has refused a login"),
            _ => None,
        };
        let host = fetch.inner.core.request().host();
        (fate == Fate::Waits, why.map(|why| format!("Nothing more is sent to {host}: {why}")))
    }

    fn forget(&mut self, id: u64) {
        self.crawl.forget(id, self.engine.get().client.now());
    }

    #[getter]
    fn reads_ahead(&self) -> bool {
        self.crawl.reads_ahead()
    }

    #[getter]
    fn has_room(&self) -> bool {
        self.crawl.has_room()
    }

    /// Why the crawl must stop, as a name and in words.
    #[getter]
    fn halt(&self) -> Option<(&str, &str)> {
        self.crawl.halt().map(|halt| match halt {
            Halt::Account => ("account", "the key, the credit or the plan is a problem"),
            Halt::SpendCap => ("spend_cap", "the next try could pass the spend cap"),
            Halt::BadRequests => ("gave_up", "the API refuses every request; check the parameters"),
            Halt::Uncertain => ("gave_up", "try after try may be charged; check the timeout"),
            Halt::TooLarge => ("gave_up", "every answer is too large; raise limits.answer"),
            _ => ("gave_up", "host after host gives bad pages; check the page checks"),
        })
    }
}
