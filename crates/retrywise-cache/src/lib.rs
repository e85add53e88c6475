//! The page cache that every front end of retrywise shares: a folder with an SQLite file, and a
//! file for each large body.
//!
//! The core says which requests share a page and which pages are good. This crate keeps them, and
//! has callers wait for a page that another is fetching. Its calls block for the
//! disk, but never sleep for a page and never fail: a cache that cannot be used has only misses.
//! It serves retrywise's own drivers, and may change in any release. A driver:
//!
//! 1. takes the fetch's [`Entry`], if it has one, and does as [`Entry::look`] says;
//! 2. on a miss makes the fetch, and has the entry [`finish`](Entry::finish)ed with its answer.

mod entry;
mod flights;
mod store;

use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fmt};

use retrywise_core::{Fetch, Rules, Scope, Time};

pub use self::entry::{Entry, Look};
pub use self::store::{Error, Saved, Stats, Store};

/// One client's handle on a cache. Clones share its connection.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    dir: PathBuf,
    max_size: Option<u64>,
    store: Mutex<Store>,
    /// Only the first is told: a full disk would have one for every page.
    problem: OnceLock<Mutex<Option<String>>>,
}

impl Cache {
    /// The cache that these rules name, if any. Its file is made or opened at its first use.
    pub fn of(rules: &Rules) -> Option<Self> {
        let dir = folder(rules.cache_dir()?);
        let (store, problem) = (Store::at(&dir).into(), OnceLock::new());
        Some(Self(Arc::new(Shared { dir, max_size: rules.cache_max_size(), store, problem })))
    }

    /// Whether its folder has been made.
    pub fn exists(&self) -> bool {
        self.0.dir.is_dir()
    }

    /// A fetch's place in the cache. None if its page is not for the cache.
    pub fn entry(&self, fetch: &Fetch, scope: &Scope) -> Option<Entry> {
        Some(Entry::new(self.clone(), fetch.query(scope)?))
    }

    /// A warning for the user, once the cache has failed, and only once.
    pub fn take_problem(&self) -> Option<String> {
        lock(self.0.problem.get()?).take()
    }

    /// Closes the file until its next use. SQLite's connections must not cross a fork.
    pub fn close(&self) {
        lock(&self.0.store).close();
    }

    fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> Result<T, Error>) -> Option<T> {
        let done = work(&mut lock(&self.0.store));
        if let Err(error) = &done {
            let words = || format!("{error}. Pages are fetched all the same");
            self.0.problem.get_or_init(|| Mutex::new(Some(words())));
        }
        done.ok()
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cache").field(&self.0.dir).finish()
    }
}

/// The folder that a setting names. No shell has read a policy file, so `~` is still in it.
pub fn folder(setting: &str) -> PathBuf {
    let at_home = Path::new(setting).strip_prefix("~").ok().zip(env::home_dir());
    let dir = at_home.map_or_else(|| setting.into(), |(rest, home)| home.join(rest));
    // It stays the same folder if the process moves to another.
    path::absolute(&dir).unwrap_or(dir)
}

/// The time of day. An age spans processes, so no monotonic clock will do.
pub fn now() -> Time {
    Time::at(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
