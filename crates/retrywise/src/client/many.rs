//! Drives the core's `Batch`: a task for each fetch that it runs.

use std::collections::HashMap;
use std::fmt;
use std::future::poll_fn;
use std::ops::ControlFlow;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_core::Stream;
use retrywise_core::{Batch, Fetch, Hold, Identity, Input, Scheduler, Task};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::call::Orphan;
use super::request::{result_of, span_of};
use super::watch::Watch;
use super::{Client, RequestBuilder};
use crate::error::Error;
use crate::executor::{Fetched, Observer};
use crate::marker::{AnyProvider, Async};
use crate::response::{Answer, Response};

type Edit<P> = Box<dyn FnMut(RequestBuilder<P>) -> RequestBuilder<P> + Send>;

/// The [`Stream`] that `fetch_many` returns: each URL with its result, in the order in which they end.
///
/// It holds 100,000 URLs at most. An iterator of a known length is read 10,000 ahead, so that a
/// slow host at its end is begun in time; any other is read as slots come free. A free, transient
/// failure is tried again in a later pass, and a parked or paused host is waited for while the
/// others go on. A URL that came before is not sent, and ends as
/// [`Duplicate`](crate::Reason::Duplicate).
///
/// Once it is dropped nothing more is sent. Tries in flight finish, and each page that it has not
/// given goes to the client's next identical request within 10 minutes.
///
/// ```no_run
/// # async fn example(client: retrywise::ZenRowsClient, urls: Vec<String>) {
/// let mut results = client.fetch_many(urls).each(|request| request.js_render(true));
/// while let Some((url, result)) = results.next().await {
///     match result {
///         Ok(page) => println!("{url}: {} bytes", page.bytes().len()),
///         Err(error) => eprintln!("{url}: {error}"),
///     }
/// }
/// # }
/// ```
#[must_use = "nothing is sent until the stream is polled"]
pub struct FetchMany<I, P = AnyProvider> {
    client: Client,
    /// None once they have ended.
    urls: Option<I>,
    edit: Edit<P>,
    passes: Option<u32>,
    patience: Option<Duration>,
    /// Made at the first poll, from which patience counts.
    batch: Option<Batch>,
    held: HashMap<u64, Held>,
    running: Running,
    alarm: Option<Pin<Box<Sleep>>>,
}

/// A request that has yet to be reported.
struct Held {
    url: String,
    identity: Identity,
    /// What its tries have brought. None while it runs.
    fetched: Option<Fetched<Answer>>,
}

impl<I: Iterator<Item: Into<String>>, P> FetchMany<I, P> {
    pub(crate) fn new(client: Client, urls: I) -> Self {
        let (passes, patience, batch, held, running, alarm) = Default::default();
        let (urls, edit) = (Some(urls), Box::new(|request| request));
        Self { client, urls, edit, passes, patience, batch, held, running, alarm }
    }

    /// Gives each request its parameters and headers.
    pub fn each(
        mut self,
        edit: impl FnMut(RequestBuilder<P>) -> RequestBuilder<P> + Send + 'static,
    ) -> Self {
        self.edit = Box::new(edit);
        self
    }

    /// How many calls a URL gets, each with the policy's retries: 6, or 1 if retries are off.
    pub fn passes(mut self, passes: u32) -> Self {
        self.passes = Some(passes);
        self
    }

    /// How long a parked or paused host or provider is waited for: 5 minutes by default.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = Some(patience);
        self
    }

    /// The next result, or none when every URL has had one. Safe to cancel.
    pub async fn next(&mut self) -> Option<(String, Result<Response, Error>)> {
        poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }
}

impl<I: Iterator<Item: Into<String>>, P> Stream for FetchMany<I, P> {
    type Item = (String, Result<Response, Error>);

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let FetchMany { client, urls, edit, passes, patience, batch, held, running, alarm } =
            self.get_mut();
        let executor = client.executor();
        let batch = batch.get_or_insert_with(|| {
            Batch::new(executor.rules(), *passes, *patience, executor.now())
        });
        loop {
            while let Some(Returned { id, fetch, fetched, hold }) = running.returned(context) {
                held.entry(id).and_modify(|request| request.fetched = Some(fetched));
                batch.take_back(id, fetch, hold, executor.now());
            }
            let length = urls.as_ref().map(I::size_hint);
            let is_listed = length.is_some_and(|(least, most)| most == Some(least));
            let input = Input::new(urls.is_some(), is_listed);
            match batch.next(executor.usage().slots, input, executor.now()) {
                Task::Read => {
                    let Some(url) = urls.as_mut().and_then(I::next).map(Into::into) else {
                        *urls = None;
                        continue;
                    };
                    match edit(RequestBuilder::new(client.clone(), url.clone(), Async)).into_fetch()
                    {
                        Ok(fetch) => {
                            let (identity, fetched) =
                                (fetch.page_identity(), Some(Fetched::default()));
                            held.insert(batch.add(fetch), Held { url, identity, fetched })
                        }
                        Err(refusal) => return Poll::Ready(Some((url, Err(refusal)))),
                    };
                }
                Task::Run(id, fetch) => {
                    let Some(Held { identity, fetched, .. }) = held.get_mut(&id) else { continue };
                    let earlier = fetched.take().unwrap_or_default();
                    running.spawn(client.clone(), (id, *identity), *fetch, earlier);
                }
                Task::Report(id, fetch) => {
                    let Some(Held { url, fetched, .. }) = held.remove(&id) else { continue };
                    return Poll::Ready(Some((
                        url,
                        result_of(&fetch, fetched.unwrap_or_default()),
                    )));
                }
                Task::Wait(None) if running.tasks.is_empty() => return Poll::Ready(None),
                Task::Wait(wait) => {
                    *alarm = wait.map(|wait| Box::pin(sleep(wait)));
                    if alarm.as_mut().is_none_or(|alarm| alarm.as_mut().poll(context).is_pending())
                    {
                        return Poll::Pending;
                    }
                }
            }
        }
    }
}

impl<I, P> Drop for FetchMany<I, P> {
    fn drop(&mut self) {
        self.running.cancellation.cancel();
        let adopt = |request: &Held| Orphan::adopt(&self.client, request.identity);
        let running = self.held.iter().filter(|(_, request)| request.fetched.is_none());
        let mut orphans: HashMap<_, _> = running.map(|(&id, held)| (id, adopt(held))).collect();
        for (id, fetch) in self.batch.take().into_iter().flat_map(Batch::into_unreported) {
            if let Some(request) = self.held.remove(&id) {
                adopt(&request).end((fetch, request.fetched.unwrap_or_default()));
            }
        }
        let mut tasks = std::mem::take(&mut self.running.tasks);
        let Some(runtime) = &self.running.runtime else { return };
        runtime.spawn(async move {
            while let Some(joined) = tasks.join_next().await {
                let Ok(Returned { id, fetch, fetched, .. }) = joined else { continue };
                if let Some(orphan) = orphans.remove(&id) {
                    orphan.end((fetch, fetched));
                }
            }
        });
    }
}

/// No field is ever pinned.
impl<I, P> Unpin for FetchMany<I, P> {}

impl<I, P> fmt::Debug for FetchMany<I, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FetchMany").field("held", &self.held.len()).finish_non_exhaustive()
    }
}

/// Each fetch has a task of its own, or a caller who is slow to poll would make its try time out.
#[derive(Default)]
struct Running {
    tasks: JoinSet<Returned>,
    /// That of the tasks.
    runtime: Option<Handle>,
    cancellation: CancellationToken,
}

struct Returned {
    id: u64,
    fetch: Box<Fetch>,
    fetched: Fetched<Answer>,
    hold: Option<Hold>,
}

impl Running {
    fn spawn(
        &mut self,
        client: Client,
        (id, identity): (u64, Identity),
        fetch: Fetch,
        earlier: Fetched<Answer>,
    ) {
        let (span, cancellation) = (span_of(&fetch), self.cancellation.clone());
        let watch =
            Watch { on_retry: client.inner.on_retry.clone(), cancellation, ..Watch::default() };
        let work = async move {
            let claim =
                watch.cancellation.run_until_cancelled(client.inner.orphans.claim(|| identity));
            if let Some(Some((fetch, fetched))) = claim.await {
                return Returned { id, fetch, fetched, hold: None };
            }
            let (mut ticket, mut turn) =
                (client.executor().enter(fetch), Turn { watch, hold: None });
            let fetched = ticket.resume(earlier, &mut &client, &mut turn).await;
            Returned { id, fetch: ticket.fetch().clone().into(), fetched, hold: turn.hold }
        };
        self.tasks
            .spawn_on(work.instrument(span), self.runtime.get_or_insert_with(Handle::current));
    }

    /// A fetch that has come back. If there is none, the context is woken when there is.
    fn returned(&mut self, context: &mut Context<'_>) -> Option<Returned> {
        let Poll::Ready(Some(joined)) = self.tasks.poll_join_next(context) else { return None };
        // A panic is one of the user's callbacks', and so the caller's.
        joined.map_err(|error| error.try_into_panic().map(std::panic::resume_unwind)).ok()
    }
}

/// Follows a fetch until it stops, or meets a wait that is the scheduler's.
struct Turn {
    watch: Watch,
    hold: Option<Hold>,
}

impl Observer for Turn {
    fn cancellation(&self) -> Option<&CancellationToken> {
        self.watch.cancellation()
    }

    fn waiting(&mut self, hold: &Hold) -> ControlFlow<()> {
        self.hold = Some(*hold).filter(Scheduler::leaves);
        self.hold.map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    }

    fn tried(&mut self, fetch: &Fetch) {
        self.watch.tried(fetch);
    }
}
