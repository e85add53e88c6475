//! One whole night of a million pages, each of which has been watched for 60 days.

use std::time::Duration;

use divan::{AllocProfiler, Bencher};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use retrywise_core::Time;
use retrywise_core::refresh::{Lastmod, Memory, Planner, Watched};

#[global_allocator]
static ALLOCATOR: AllocProfiler = AllocProfiler::system();

const PAGES: u32 = 1_000_000;
const TONIGHT: u32 = 20_000;
const DAYS_WATCHED: u32 = 60;
/// The chance of a change in a day, for the pages in turn.
const CHANCES: [f64; 7] = [0.0, 0.0, 0.0, 0.0, 0.01, 0.05, 0.2];

fn main() {
    divan::main();
}

fn time_of(day: u32) -> Time {
    Time::at(Duration::from_secs(24 * 3600) * day)
}

fn chance(id: u32) -> f64 {
    CHANCES[id as usize % CHANCES.len()]
}

fn days_unseen(id: u32) -> u32 {
    1 + id % 11
}

/// Half of the hosts have an honest sitemap. Making up the pages is part of the time.
#[divan::bench(args = [10, 100_000], sample_count = 3)]
fn plan_a_night(bencher: Bencher<'_, '_>, hosts: u32) {
    bencher.bench(|| {
        let (now, mut rng) = (time_of(TONIGHT), Xoshiro256PlusPlus::seed_from_u64(1));
        let mut planner = Planner::new(0.99, Memory::default(), now, now);
        let mut is_stale = Vec::new();
        for id in 0..PAGES {
            let (first, last) = (TONIGHT - DAYS_WATCHED, TONIGHT - days_unseen(id));
            let changed = (first..last).filter(|_| rng.random_bool(chance(id)));
            let changes: Vec<_> = changed.map(|day| (time_of(day), time_of(day + 1))).collect();
            let has_changed = (last..TONIGHT).any(|_| rng.random_bool(chance(id)));
            is_stale.push(has_changed);
            let host = format!("shop{}.test", id % hosts);
            planner.add(&Watched {
                id,
                host: &host,
                url: &format!("https://{host}/{}/{}/{id}", id % 13, id % 101),
                price: 1.0,
                is_missing: false,
                first_seen: time_of(first),
                last_seen: time_of(last),
                failed: None,
                changes: &changes,
                lastmod: match (id % 2, has_changed) {
                    (0, _) => Lastmod::Unknown,
                    (_, true) => Lastmod::Moved,
                    (_, false) => Lastmod::Same(now),
                },
            });
        }
        while let wave @ [_, ..] = &*planner.next_wave(f64::INFINITY) {
            wave.iter().for_each(|&id| planner.saw(id, Some(is_stale[id as usize])));
        }
        (planner.freshness(), planner.curve(&[0.9, 0.95, 0.99, 1.0]), planner.memory(now))
    });
}
