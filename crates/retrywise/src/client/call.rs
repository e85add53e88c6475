//! Makes a call for as long as its caller stays. A try that an API may charge for outlives the
//! caller, and its page goes to the next identical request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_core::future::BoxFuture;
use retrywise_core::{Fetch, Hold, Identity, OrphanId};
use tokio::runtime::Handle;
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::Client;
use super::request::span_of;
use super::watch::Watch;
use crate::executor::Fetched;
use crate::response::Answer;

/// A fetch that has stopped, and what it has brought.
pub(super) type Ended = (Box<Fetch>, Fetched<Answer>);

impl Client {
    pub(super) async fn call(&self, fetch: Fetch, waits: Option<Sender<Option<Hold>>>) -> Ended {
        let identity = fetch.page_identity();
        if let Some(left) = self.inner.orphans.claim(|| identity).await {
            return left;
        }
        let (client, span) = (self.clone(), span_of(&fetch));
        let mut watch = Watch { on_retry: self.inner.on_retry.clone(), waits, ..Watch::default() };
        let mut caller = Caller {
            client: self,
            identity,
            cancellation: watch.cancellation.clone(),
            is_being_billed: watch.is_being_billed.clone(),
            running: None,
        };
        let running = async move {
            let mut ticket = client.executor().enter(fetch);
            let fetched = ticket.run(&mut &client, &mut watch).await;
            (ticket.fetch().clone().into(), fetched)
        };
        caller.running.insert(Box::pin(running.instrument(span))).await
    }
}

/// A fetch runs in its caller's task, and gets one of its own only if that is dropped mid-try.
struct Caller<'a> {
    client: &'a Client,
    identity: Identity,
    cancellation: CancellationToken,
    is_being_billed: Arc<AtomicBool>,
    running: Option<BoxFuture<'static, Ended>>,
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        if let Some(running) = self.running.take()
            && self.is_being_billed.load(Ordering::Relaxed)
            && !std::thread::panicking()
            && let Ok(runtime) = Handle::try_current()
        {
            self.cancellation.cancel();
            let orphan = Orphan::adopt(self.client, self.identity);
            runtime.spawn(async move { orphan.end(running.await) });
        }
    }
}

/// A try whose caller has left. If its runtime shuts down, it ends with no page.
pub(super) struct Orphan {
    client: Client,
    id: OrphanId,
    ended: Option<Ended>,
}

impl Orphan {
    pub(super) fn adopt(client: &Client, identity: Identity) -> Self {
        Self { client: client.clone(), id: client.inner.orphans.adopt(identity), ended: None }
    }

    /// Keeps its page, if that was paid for.
    pub(super) fn end(mut self, (fetch, fetched): Ended) {
        let has_ended = fetched.reason.is_some() && fetched.answer.is_some();
        self.ended = (has_ended && fetch.is_worth_keeping()).then_some((fetch, fetched));
    }
}

impl Drop for Orphan {
    fn drop(&mut self) {
        self.client.inner.orphans.finish(self.id, self.ended.take(), |ended| {
            let bytes = ended.1.answer.as_ref().map_or(0, |answer| answer.bytes().len());
            (ended, bytes)
        });
    }
}
