//! One hit, from a request to its checked and counted page, in a cache of 1,000 or a million.

use std::fs;
use std::path::Path;

use divan::Bencher;
use http::{HeaderMap, StatusCode};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use retrywise_cache::{Cache, Look, Store};
use retrywise_core::{
    Engine, Fetch, Page, Policy, Provider, Report, Request, Rules, Scope, Time, Verdict,
};

/// Every thousandth page is of a real one's size. The others are small, to spare the disk.
const REAL_EVERY: u32 = 1000;
const REAL_BYTES: usize = 100_000;
const SMALL_BYTES: usize = 500;

/// A million pages take minutes to store, and about 1 GB, so the benchmarks share them.
const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/cache-bench");

fn main() {
    divan::main();
    let _ = fs::remove_dir_all(FOLDER);
}

fn fetch(rules: &Rules, number: u32) -> Fetch {
    Fetch::new(rules, Request::get(format!("https://shop.test/item/{number}")).unwrap()).unwrap()
}

fn success(rules: &Rules, rng: &mut Xoshiro256PlusPlus) -> Report {
    let (mut engine, mut fetch) = (Engine::<()>::new(rules), fetch(rules, 0));
    let _ = engine.next(&mut fetch, || (), Time::default());
    let _ = engine.settle(&mut fetch, Verdict::success().charged(1), rng, Time::default());
    fetch.report()
}

fn page(bytes: usize) -> Page {
    let line = "<p>A line of an item's page.</p>\n";
    let headers =
        HeaderMap::from_iter([(http::header::CONTENT_TYPE, "text/html".parse().unwrap())]);
    Page {
        status: StatusCode::OK,
        headers,
        body: line.repeat(bytes / line.len()).into(),
        final_url: None,
    }
}

/// Hits are drawn at random among every `step`th page.
fn hits(bencher: Bencher<'_, '_>, pages: u32, step: u32) {
    let dir = Path::new(FOLDER).join(pages.to_string());
    let stored = Store::existing(&dir).map_or(0, |mut store| store.stats().unwrap().pages);
    let rules = Rules::new(Provider::ZENROWS, &Policy::default().cache(dir)).unwrap();
    let (cache, scope) = (Cache::of(&rules).unwrap(), Scope::default());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let (report, real, small) = (success(&rules, &mut rng), page(REAL_BYTES), page(SMALL_BYTES));
    for number in stored as u32..pages {
        let page = if number % REAL_EVERY == 0 { &real } else { &small };
        cache.entry(&fetch(&rules, number), &scope).unwrap().finish(&report, Some(page.clone()));
    }
    bencher.with_inputs(|| rng.random_range(0..pages / step) * step).bench_local_values(|number| {
        let mut fetch = fetch(&rules, number);
        let mut entry = cache.entry(&fetch, &scope).unwrap();
        let Look::Found(stored) = entry.look() else { panic!("{:?}", cache.take_problem()) };
        fetch.serve(&stored);
        entry.count_hit(&stored);
    });
}

#[divan::bench(args = [1000, 1_000_000], sample_count = 20_000, sample_size = 1)]
fn small_page(bencher: Bencher<'_, '_>, pages: u32) {
    hits(bencher, pages, 1);
}

#[divan::bench(args = [1_000_000], sample_count = 5000, sample_size = 1)]
fn page_of_100_kb(bencher: Bencher<'_, '_>, pages: u32) {
    hits(bencher, pages, REAL_EVERY);
}
