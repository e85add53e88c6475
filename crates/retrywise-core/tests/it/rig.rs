//! One account on a virtual clock, and scripted replies.

use std::time::Duration;

use http::HeaderMap;
use proptest::test_runner::{Config, RngSeed};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use retrywise_core::*;

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A GET for a host. `"a js_render=true"` gives it a parameter, and `"a POST"` another method.
pub(crate) fn request(spec: &str) -> Request {
    let mut words = spec.split(' ');
    let mut request = Request::get(format!("https://{}/", words.next().unwrap())).unwrap();
    for word in words {
        match word.split_once('=') {
            Some((name, value)) => request.set_param(name, value),
            None => request.set_method(word).unwrap(),
        }
    }
    request
}

/// The reason, the number of tries, the credits, and the uncertain credits.
pub(crate) fn summary(report: &Report) -> (Reason, usize, u64, u64) {
    let cost = report.cost();
    (report.reason(), report.tries().len(), cost.credits, cost.credits_uncertain)
}

pub(crate) fn waits(report: &Report) -> Vec<Duration> {
    report.tries().iter().filter_map(|each| each.wait).collect()
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Reply {
    status: u16,
    headers: HeaderMap,
    body: String,
    failure: Option<Failure>,
    pub(crate) takes: Duration,
}

pub(crate) fn status(status: u16) -> Reply {
    Reply { status, ..Reply::default() }
}

pub(crate) fn problem(status: u16, code: &str) -> Reply {
    Reply { status, body: format!(r#"{{"code":"{code}"}}"#), ..Reply::default() }
}

pub(crate) fn fails(failure: Failure) -> Reply {
    Reply::default().then(failure)
}

impl Reply {
    pub(crate) fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.append(name, value.to_string().parse().unwrap());
        self
    }

    pub(crate) fn body(self, body: &str) -> Self {
        Self { body: body.to_owned(), ..self }
    }

    pub(crate) fn retry_after(self, value: impl ToString) -> Self {
        self.header("retry-after", value)
    }

    pub(crate) fn credits(self, credits: u64) -> Self {
        self.header("x-request-credits", credits)
    }

    pub(crate) fn plan(self, limit: usize, remaining: usize) -> Self {
        self.header("concurrency-limit", limit).header("concurrency-remaining", remaining)
    }

    pub(crate) fn after(self, takes: Duration) -> Self {
        Self { takes, ..self }
    }

    pub(crate) fn then(self, failure: Failure) -> Self {
        Self { failure: Some(failure), ..self }
    }

    pub(crate) fn outcome(&self) -> Outcome<'_> {
        let head = (self.status != 0).then_some((self.status, &self.headers));
        match self.failure {
            Some(failure) => Outcome::failure(failure, head),
            None => Outcome::answer(self.status, &self.headers, self.body.as_bytes()),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) rules: Rules,
    pub(crate) table: RecordTable,
    pub(crate) rng: Xoshiro256PlusPlus,
    pub(crate) now: Time,
}

impl Rig {
    pub(crate) fn zenrows(policy: &str) -> Self {
        Self::new(Provider::ZENROWS, policy)
    }

    pub(crate) fn direct(policy: &str) -> Self {
        Self::new(Provider::DIRECT, policy)
    }

    /// `policy` is TOML, with `;` for a line break.
    pub(crate) fn new(provider: Provider, policy: &str) -> Self {
        let policy = Policy::from_toml(&policy.replace(';', "\n")).unwrap();
        let rules = Rules::new(provider, &policy).unwrap();
        Self { table: RecordTable::new(&rules), rules, rng: rng(1), now: Time::default() }
    }

    pub(crate) fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now.since(Time::default())
    }

    pub(crate) fn usage(&mut self) -> Usage {
        self.table.account().usage(&self.rules, self.now)
    }

    pub(crate) fn fetch(&self, request: Request) -> Fetch {
        Fetch::verbatim(&self.rules, request).unwrap()
    }

    pub(crate) fn call(&self, spec: &str) -> Fetch {
        self.fetch(request(spec))
    }

    pub(crate) fn next(&mut self, call: &mut Fetch, turn: Turn) -> Action {
        call.next(&mut [self.table.records(call.host(), self.now)], &[turn], self.now)
    }

    /// A new call with its first try in flight, if the gate lets it through now.
    pub(crate) fn try_send(&mut self, spec: &str, turn: Turn) -> Option<Fetch> {
        let mut call = self.call(spec);
        matches!(self.next(&mut call, turn), Action::Send(_)).then_some(call)
    }

    #[track_caller]
    pub(crate) fn send(&mut self, spec: &str) -> Fetch {
        self.try_send(spec, Turn::Alone).expect("the gate is shut")
    }

    /// Sends until the gate shuts.
    pub(crate) fn fill(&mut self, spec: &str, turn: Turn) -> Vec<Fetch> {
        std::iter::from_fn(|| self.try_send(spec, turn)).collect()
    }

    /// What a new call would wait for.
    #[track_caller]
    pub(crate) fn hold(&mut self, spec: &str) -> (Cause, Option<Duration>) {
        match self.next(&mut self.call(spec), Turn::Alone) {
            Action::Wait(hold) => (hold.cause, hold.wait),
            other => panic!("{other:?} is not a wait"),
        }
    }

    pub(crate) fn settle(&mut self, call: &mut Fetch, reply: &Reply) -> Result<Duration, Reason> {
        let verdict = call.judge(reply.outcome(), self.now);
        self.settle_as(call, verdict)
    }

    /// The wait before the retry, or why there is none.
    pub(crate) fn settle_as(
        &mut self,
        call: &mut Fetch,
        verdict: Verdict,
    ) -> Result<Duration, Reason> {
        let records = &mut [self.table.records(call.host(), self.now)];
        match call.settle(records, verdict, &mut self.rng, self.now) {
            Action::Wait(hold) => Ok(hold.wait.unwrap()),
            Action::Stop(reason) => Err(reason),
            Action::Send(_) => panic!("only `next` sends"),
        }
    }

    pub(crate) fn abandon(&mut self, call: &mut Fetch) -> Reason {
        call.abandon(&mut [self.table.records(call.host(), self.now)], self.now)
    }

    /// Drives a call to its end, or until a bulk run would give up. The last reply repeats.
    pub(crate) fn finish(&mut self, call: &mut Fetch, replies: &[Reply]) -> Report {
        loop {
            match self.next(call, Turn::Alone) {
                Action::Send(_) => {
                    let reply = &replies[call.tries().count().min(replies.len() - 1)];
                    self.pass(reply.takes);
                    let _ = self.settle(call, reply);
                }
                Action::Wait(hold) if !hold.given_up => self.pass(hold.wait.unwrap()),
                _ => return call.report(),
            }
        }
    }

    pub(crate) fn run(&mut self, spec: &str, replies: &[Reply]) -> Report {
        self.finish(&mut self.call(spec), replies)
    }

    /// Makes calls of one try each, all of which the gate must let through.
    #[track_caller]
    pub(crate) fn repeat(&mut self, count: usize, spec: &str, reply: &Reply) {
        for _ in 0..count {
            let mut call = self.send(spec).with_retries(0);
            assert!(self.settle(&mut call, reply).is_err());
        }
    }
}
