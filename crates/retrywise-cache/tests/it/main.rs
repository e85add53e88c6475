//! The cache, under a driver whose every try brings the page that it is told to.

mod damage;
mod pages;
mod waiting;

use std::fs;
use std::path::{Path, PathBuf};

use http::{HeaderMap, StatusCode};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use retrywise_cache::{Cache, Entry, Look, Stats, Store};
use retrywise_core::{
    Action, Engine, Fetch, Outcome, Page, Policy, Provider, Request, Rules, Scope, Time,
};

struct Client {
    rules: Rules,
    cache: Cache,
}

impl Client {
    fn new(dir: &Path, toml: &str) -> Self {
        let policy = Policy::from_toml(toml).unwrap().retries(0).cache(dir);
        let rules = Rules::new(Provider::ZENROWS, &policy).unwrap();
        Self { cache: Cache::of(&rules).unwrap(), rules }
    }

    fn fetch(&self, name: &str) -> Fetch {
        let request = Request::get(format!("https://shop.test/{name}")).unwrap();
        Fetch::new(&self.rules, request).unwrap()
    }

    fn entry(&self, name: &str) -> Entry {
        self.cache.entry(&self.fetch(name), &Scope::default()).unwrap()
    }

    /// The body of a hit.
    fn get(&self, name: &str) -> Option<String> {
        let mut entry = self.entry(name);
        let Look::Found(stored) = entry.look() else { return None };
        entry.count_hit(&stored);
        Some(String::from_utf8(stored.page.body.into()).unwrap())
    }

    fn buy(&self, name: &str, body: &str) {
        self.finish(self.entry(name), 200, body);
    }

    fn finish(&self, entry: Entry, status: u16, body: &str) {
        let (mut engine, mut fetch) = (Engine::<()>::new(&self.rules), self.fetch("any"));
        let (mut rng, now) = (Xoshiro256PlusPlus::seed_from_u64(1), Time::default());
        assert!(matches!(engine.next(&mut fetch, || (), now).0, Action::Send(_)));
        let headers = HeaderMap::from_iter([(http::header::ETAG, "\"a:1\"".parse().unwrap())]);
        let verdict = fetch.judge(Outcome::answer(status, &headers, body.as_bytes()), now);
        let _ = engine.settle(&mut fetch, verdict, &mut rng, now);
        let (status, body) = (StatusCode::from_u16(status).unwrap(), body.to_owned().into());
        let final_url = Some("https://shop.test/moved".to_owned());
        entry.finish(&fetch.report(), Some(Page { status, headers, body, final_url }));
    }
}

fn stats(dir: &Path) -> Stats {
    Store::existing(dir).unwrap().stats().unwrap()
}

fn body_files(dir: &Path) -> Vec<PathBuf> {
    let entries = |dir| fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries(dir.join("bodies")).flat_map(entries).collect()
}

fn open(dir: &Path) -> rusqlite::Connection {
    rusqlite::Connection::open(dir.join("cache.sqlite")).unwrap()
}
