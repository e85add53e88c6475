//! The cache for async callers: its blocking work goes to a thread of its own.

use std::sync::{Arc, LazyLock, mpsc};
use std::{fmt, fs, thread};

use retrywise_cache::Look;
use retrywise_core::{Cookies, Endpoint, Fetch, MAX_CACHED_BYTES, Page, Report, Rules, Scope};
use tokio::sync::{Semaphore, oneshot};

use crate::response::Answer;
use crate::transport::{self, Proxies};

/// Each look may hold a whole page, which its caller has yet to take.
const LOOKS_AT_ONCE: usize = 2;

type Job = Box<dyn FnOnce() + Send>;

/// Whether a body may be stored and served, for a caller who knows more of it than the core.
type Filter = fn(&[u8]) -> bool;

/// A client's cache. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Cache {
    shared: Arc<Shared>,
    scope: Arc<Scope>,
    /// Those of each account, if any has one.
    proxies: Option<Arc<[Proxies]>>,
    filter: Filter,
}

#[derive(Debug)]
struct Shared {
    store: retrywise_cache::Cache,
    looks: Semaphore,
    jobs: LazyLock<mpsc::Sender<Job>>,
    warn: Warn,
}

/// One thread, so that one spooled page at a time is in memory. In a pool, the allocator would
/// also keep a page's room for each thread. It ends with the last clone of its cache.
fn start_thread() -> mpsc::Sender<Job> {
    let (jobs, queue) = mpsc::channel::<Job>();
    let work = move || queue.into_iter().for_each(|job| job());
    if let Err(error) = thread::Builder::new().name("retrywise-cache".into()).spawn(work) {
        tracing::warn!(%error, "the cache has no thread, so pages are fetched without it");
    }
    jobs
}

/// Tells a client's user of a problem that does not stop it. The default is the log.
#[derive(Clone)]
pub(crate) struct Warn(pub(crate) Arc<dyn Fn(&str) + Send + Sync>);

impl Default for Warn {
    fn default() -> Self {
        Self(Arc::new(|problem| tracing::warn!("{problem}")))
    }
}

impl fmt::Debug for Warn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Warn")
    }
}

impl Cache {
    /// None if the rules name no folder. It does no I/O.
    pub(crate) fn new<'a>(
        rules: &Rules,
        endpoints: impl IntoIterator<Item = &'a Endpoint>,
        warn: Warn,
    ) -> Option<Self> {
        let (store, looks) = (retrywise_cache::Cache::of(rules)?, Semaphore::new(LOOKS_AT_ONCE));
        let shared = Arc::new(Shared { store, looks, jobs: LazyLock::new(start_thread), warn });
        Some(Self { shared, scope: Scope::of(endpoints).into(), proxies: None, filter: |_| true })
    }

    /// The same cache, for a client whose accounts have these proxies.
    pub(crate) fn behind(self, proxies: Vec<Proxies>) -> Self {
        let has_any = proxies.iter().any(|proxies| !proxies.is_empty());
        Self { proxies: has_any.then(|| proxies.into()), ..self }
    }

    /// The same cache, for requests that go to another address or with another key.
    pub(crate) fn at(&self, endpoint: &Endpoint, cookies: Cookies) -> Self {
        Self { scope: Scope::of([endpoint]).with_cookies(cookies).into(), ..self.clone() }
    }

    /// The same cache, for only the bodies that pass this filter.
    pub(crate) fn filtered(&self, filter: Filter) -> Self {
        Self { filter, ..self.clone() }
    }

    /// None if the fetch's page is not for the cache.
    pub(crate) fn entry(&self, fetch: &Fetch) -> Option<Entry> {
        let behind_proxies = self.proxies.as_ref().map(|accounts| {
            let proxies = accounts.iter().map(|proxies| proxies.url_for(fetch.request().url()));
            Scope::clone(&self.scope).with_proxies(proxies)
        });
        let scope = behind_proxies.as_ref().unwrap_or(&self.scope);
        let inner = self.shared.store.entry(fetch, scope)?.into();
        Some(Entry { shared: self.shared.clone(), inner, filter: self.filter })
    }
}

impl Shared {
    /// The work is done even if this is cancelled. None if there is no thread.
    async fn unblock<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, done) = oneshot::channel();
        self.jobs.send(Box::new(move || drop(reply.send(work())))).ok()?;
        let done = done.await.ok();
        self.store.take_problem().inspect(|problem| (self.warn.0)(problem));
        done
    }
}

/// One fetch's place in the cache.
pub(crate) struct Entry {
    shared: Arc<Shared>,
    inner: Box<retrywise_cache::Entry>,
    filter: Filter,
}

pub(crate) enum Found<A> {
    Hit(A),
    /// Make the fetch, and then finish the entry, if there is one.
    Miss(Option<Entry>),
}

impl Entry {
    /// It blocks, and counts no hit.
    pub(crate) fn has_a_page(mut self) -> bool {
        self.shared.store.exists() && matches!(self.inner.look(), Look::Found(_))
    }

    /// Does as the cache says, until `recall` takes a page or there is none. Safe to cancel.
    pub(crate) async fn look<A>(
        self,
        fetch: &mut Fetch,
        mut recall: impl FnMut(Page) -> Option<A>,
    ) -> Found<A> {
        let Self { shared, mut inner, filter } = self;
        loop {
            let turn = shared.looks.acquire().await;
            let look = move || loop {
                match inner.look() {
                    Look::Found(stored) if !filter(&stored.page.body) => {}
                    look => return (look, inner),
                }
            };
            let Some((look, entry)) = shared.unblock(look).await else {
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
                    return Found::Miss(Some(Self { shared, inner, filter }));
                }
            }
        }
    }

    /// Ends it with the fetch's report, and the answer that goes with that.
    pub(crate) async fn finish(self, report: Report, answer: Option<Fresh>) {
        let Self { shared, inner, filter } = self;
        let page = move || answer.and_then(Fresh::read).filter(|page| filter(&page.body));
        shared.unblock(move || inner.finish(&report, page())).await;
    }
}

/// An answer on its way into the cache.
pub struct Fresh(transport::Answer);

impl Fresh {
    fn read(self) -> Option<Page> {
        let transport::Answer { status, headers, mut body, spooled, final_url } = self.0;
        if let Some(file) = spooled {
            body = (file.len <= MAX_CACHED_BYTES).then(|| fs::read(&*file.path).ok())??.into();
        }
        Some(Page { status, headers, body, final_url })
    }
}

impl From<Page> for Fresh {
    fn from(page: Page) -> Self {
        Self(page.into())
    }
}

impl From<&Answer> for Fresh {
    fn from(answer: &Answer) -> Self {
        let final_url = answer.final_url().map(str::to_owned);
        Self(transport::Answer { final_url, ..answer.received.clone() })
    }
}
