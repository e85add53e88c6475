//! The cache for async callers: its blocking work goes to tokio's blocking threads.

use std::fs;
use std::sync::{Arc, Mutex};

use retrywise_cache::Look;
use retrywise_core::{Endpoint, Fetch, MAX_CACHED_BYTES, Page, Report, Rules, Scope};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::response::Answer;
use crate::transport::Spooled;

/// Each look may hold a whole page, which its caller has yet to take.
const LOOKS_AT_ONCE: usize = 4;

/// A client's cache. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Cache {
    shared: Arc<Shared>,
    scope: Arc<Scope>,
}

#[derive(Debug)]
struct Shared {
    store: retrywise_cache::Cache,
    looks: Semaphore,
    /// Held while a spooled page is in memory, so that only one is.
    unspooling: Mutex<()>,
    warn: fn(&str),
}

pub(crate) fn log(problem: &str) {
    tracing::warn!("{problem}");
}

impl Cache {
    /// None if the rules name no folder. It does no I/O.
    pub(crate) fn new<'a>(
        rules: &Rules,
        endpoints: impl IntoIterator<Item = &'a Endpoint>,
        warn: fn(&str),
    ) -> Option<Self> {
        let (store, looks) = (retrywise_cache::Cache::of(rules)?, Semaphore::new(LOOKS_AT_ONCE));
        let shared = Arc::new(Shared { store, looks, unspooling: Mutex::default(), warn });
        Some(Self { shared, scope: Scope::of(endpoints).into() })
    }

    /// The same cache, for requests that go to another address or with another key.
    pub(crate) fn at(&self, endpoint: &Endpoint) -> Self {
        Self { shared: self.shared.clone(), scope: Scope::of([endpoint]).into() }
    }

    /// None if the fetch's page is not for the cache.
    pub(crate) fn entry(&self, fetch: &Fetch) -> Option<Entry> {
        let inner = self.shared.store.entry(fetch, &self.scope)?.into();
        Some(Entry { shared: self.shared.clone(), inner })
    }
}

impl Shared {
    /// None if the runtime is shutting down.
    async fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let done = spawn_blocking(work).await.ok();
        self.store.take_problem().inspect(|problem| (self.warn)(problem));
        done
    }
}

/// One fetch's place in the cache.
pub(crate) struct Entry {
    shared: Arc<Shared>,
    inner: Box<retrywise_cache::Entry>,
}

pub(crate) enum Found<A> {
    Hit(A),
    /// Make the fetch, and then finish the entry, if there is one.
    Miss(Option<Entry>),
}

impl Entry {
    /// Does as the cache says, until `recall` takes a page or there is none. Safe to cancel.
    pub(crate) async fn look<A>(
        self,
        fetch: &mut Fetch,
        mut recall: impl FnMut(Page) -> Option<A>,
    ) -> Found<A> {
        let Self { shared, mut inner } = self;
        loop {
            let turn = shared.looks.acquire().await;
            let Some((look, entry)) = shared.unblock(move || (inner.look(), inner)).await else {
                return Found::Miss(None);
            };
            inner = entry;
            match look {
                Look::Found(stored) => {
                    if let Some(answer) = recall(stored.page.clone()) {
                        let hit = stored.clone();
                        shared.unblock(move || inner.count_hit(&hit)).await;
                        fetch.serve(&stored);
                        return Found::Hit(answer);
                    }
                }
                Look::Wait(wait) => {
                    drop(turn);
                    tokio::time::sleep(wait).await;
                }
                Look::Miss => {
                    drop(turn);
                    return Found::Miss(Some(Self { shared, inner }));
                }
            }
        }
    }

    /// Ends it with the fetch's report, and the answer that goes with that.
    pub(crate) async fn finish(self, report: Report, answer: Option<Fresh>) {
        let (shared, inner) = (self.shared.clone(), self.inner);
        let finish = move || {
            let is_spooled = answer.as_ref().is_some_and(|it| it.spooled.is_some());
            let _alone = is_spooled.then(|| shared.unspooling.lock());
            inner.finish(&report, answer.and_then(Fresh::read));
        };
        self.shared.unblock(finish).await;
    }
}

/// An answer on its way into the cache.
pub struct Fresh {
    page: Page,
    /// The file that holds the body, if the page has only its start.
    spooled: Option<Arc<Spooled>>,
}

impl Fresh {
    fn read(self) -> Option<Page> {
        let Some(file) = self.spooled else { return Some(self.page) };
        let body = (file.len <= MAX_CACHED_BYTES).then(|| fs::read(&*file.path).ok()).flatten()?;
        Some(Page { body: body.into(), ..self.page })
    }
}

impl From<Page> for Fresh {
    fn from(page: Page) -> Self {
        Self { page, spooled: None }
    }
}

impl From<&Answer> for Fresh {
    fn from(answer: &Answer) -> Self {
        let final_url = answer.final_url().map(str::to_owned);
        let Answer { status, headers, body, spooled, .. } = answer.clone();
        Self { page: Page { status, headers, body, final_url }, spooled }
    }
}
