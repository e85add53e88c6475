//! Tries whose callers have left, and the pages that they brought.

use pyo3::prelude::*;
use retrywise_core::{Claim, Identity};

use crate::fetch::Fetch;

/// Holds Python's pages, and a future for each caller who waits for one.
#[pyclass(module = "retrywise._core")]
pub(crate) struct Orphans(retrywise_core::Orphans<Py<PyAny>, Py<PyAny>>);

#[pyclass(frozen, module = "retrywise._core")]
pub(crate) struct OrphanId(retrywise_core::OrphanId);

#[pymethods]
impl Orphans {
    #[new]
    fn new() -> Self {
        Self(retrywise_core::Orphans::default())
    }

    /// A page; or `joined`, if that now waits for a try in flight; or nothing.
    fn claim(
        &mut self,
        py: Python<'_>,
        identity: [u8; 16],
        joined: Py<PyAny>,
        fetch: &Fetch,
    ) -> Option<Py<PyAny>> {
        let has_left = |it: &Py<PyAny>| {
            it.bind(py).call_method0("done").and_then(|done| done.is_truthy()).unwrap_or(true)
        };
        match self.0.claim(Identity(identity), joined.clone_ref(py), has_left, fetch.now()) {
            Claim::Page(page) => Some(page),
            Claim::Joined => Some(joined),
            Claim::Nothing => None,
        }
    }

    fn adopt(&mut self, identity: [u8; 16]) -> OrphanId {
        OrphanId(self.0.adopt(Identity(identity)))
    }

    /// Keeps the try's page if that is worth it, and returns whoever waits for it.
    fn finish(
        &mut self,
        id: &OrphanId,
        fetch: &Fetch,
        page: Option<Py<PyAny>>,
        bytes: u64,
    ) -> Option<Py<PyAny>> {
        let is_over = fetch.inner.core.reason().is_some();
        if let Some(page) = page.filter(|_| is_over && fetch.inner.core.is_worth_keeping()) {
            self.0.keep(id.0, page, bytes, fetch.now());
        }
        self.0.finish(id.0)
    }
}
