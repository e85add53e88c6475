//! One admit and one settle, with 20 tries in flight, and 100 or 100,000 hosts in the table.

use std::time::Duration;

use divan::{AllocProfiler, Bencher};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use retrywise_core::{
    Action, Fetch, Policy, Provider, RecordTable, Request, Rules, Time, Turn, Verdict,
};

#[global_allocator]
static ALLOCATOR: AllocProfiler = AllocProfiler::system();

const IN_FLIGHT: usize = 20;

fn main() {
    divan::main();
}

struct Bench {
    table: RecordTable,
    rng: Xoshiro256PlusPlus,
    now: Time,
}

impl Bench {
    fn admit(&mut self, fetch: &mut Fetch) {
        self.now = self.now + Duration::from_micros(1);
        let step =
            fetch.next(&mut [self.table.records(fetch.host(), self.now)], &[Turn::Alone], self.now);
        assert!(matches!(step, Action::Send(_)));
    }

    fn settle(&mut self, fetch: &mut Fetch) {
        let records = self.table.records(fetch.host(), self.now);
        let _ =
            fetch.settle(&mut [records], Verdict::success().charged(1), &mut self.rng, self.now);
    }
}

/// Hosts are drawn at random, so among 100,000 nearly every record comes from main memory.
#[divan::bench(args = [100, 100_000], sample_count = 2000, sample_size = 200)]
fn admit_and_settle(bencher: Bencher<'_, '_>, hosts: usize) {
    let policy = Policy::default().concurrency(100).max_credits(u64::MAX);
    let rules = Rules::new(Provider::ZENROWS, &policy).unwrap();
    let request = |host| Request::get(format!("https://shop{host}.test/")).unwrap();
    let requests: Vec<Request> = (0..hosts).map(request).collect();
    let start = |request: &Request| Fetch::new(&rules, request.clone()).unwrap();

    let rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut bench =
        Bench { table: RecordTable::new(&rules), rng: rng.clone(), now: Time::default() };
    for mut fetch in requests.iter().map(start) {
        bench.admit(&mut fetch);
        bench.settle(&mut fetch);
    }
    requests[..IN_FLIGHT].iter().for_each(|request| bench.admit(&mut start(request)));

    let mut rng = rng;
    bencher.with_inputs(|| start(&requests[rng.random_range(0..hosts)])).bench_local_refs(
        |fetch| {
            bench.admit(fetch);
            bench.settle(fetch);
        },
    );
}
