//! A job's folder, a stand-in for the API, and a policy with short waits.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use retrywise::{Client, Policy, Provider};
use retrywise_core::Halt;
use retrywise_input::Source;
use retrywise_jobs::{Error, Event, Finished, Interrupt, Job, Plan, Stopped};
use retrywise_testkit::{Reply, Seen, Server};
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Input lines. These hosts are only ever named to the stand-in, which fetches nothing.
pub(crate) fn urls(host: &str, count: usize) -> String {
    (0..count).map(|number| format!("https://{host}.test/{number}\n")).collect()
}

pub(crate) fn is_for(seen: &Seen, host: &str) -> bool {
    seen.target().starts_with(&format!("https://{host}.test/"))
}

/// A page that holds its own URL.
pub(crate) fn page(seen: &Seen) -> Reply {
    Reply::ok(seen.target())
}

pub(crate) fn halt(finished: &Finished) -> Option<Halt> {
    if let Some(Stopped::Halted(halt, _)) = finished.stopped { Some(halt) } else { None }
}

/// Only a time is so large a number.
fn set_back(value: &mut Value, micros: u64) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| set_back(item, micros)),
        Value::Object(items) => items.values_mut().for_each(|item| set_back(item, micros)),
        _ if value.as_u64() > Some(1 << 50) => *value = (value.as_u64().unwrap() - micros).into(),
        _ => {}
    }
}

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) provider: Provider,
    plan: Plan,
    policy: Policy,
    root: TempDir,
}

impl Rig {
    pub(crate) fn new(
        input: &str,
        handler: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let rig = Self {
            server: Server::start(handler),
            provider: Provider::ZENROWS,
            plan: Plan::default(),
            policy: Policy::default(),
            root: TempDir::new().unwrap(),
        };
        rig.write_input(input);
        rig.set(&[("base", "4ms"), ("floor", "1ms"), ("breaker.min_park", "100ms")])
    }

    pub(crate) fn set(mut self, settings: &[(&str, &str)]) -> Self {
        for (key, value) in settings {
            self.policy = self.policy.set(key, value).unwrap();
        }
        self
    }

    pub(crate) fn set_for_host(mut self, host: &str, key: &str, value: &str) -> Self {
        self.policy = self.policy.set_for_host(host, key, value).unwrap();
        self
    }

    pub(crate) fn passes(mut self, passes: u32) -> Self {
        self.plan.passes = Some(passes);
        self
    }

    pub(crate) fn patience(mut self, patience: Duration) -> Self {
        self.plan.patience = Some(patience);
        self
    }

    pub(crate) fn write_input(&self, input: &str) {
        fs::write(self.root.path().join("input"), input).unwrap();
    }

    pub(crate) fn out(&self) -> PathBuf {
        self.root.path().join("out")
    }

    pub(crate) fn plan(&self) -> Plan {
        Plan {
            sources: vec![Source::from_arg(self.root.path().join("input"))],
            ..self.plan.clone()
        }
    }

    pub(crate) fn client(&self) -> Client {
        let mut client = Client::builder(self.provider).policy(self.policy.clone());
        if self.provider.is_api() {
            client = client.api_key("test").base_url(self.server.base_url());
        }
        client.build().unwrap()
    }

    pub(crate) fn open(&self, plan: Plan) -> Result<Job, Error> {
        Job::open(self.out(), &self.client(), plan)
    }

    pub(crate) async fn run(&self) -> Finished {
        self.run_plan(self.plan()).await
    }

    pub(crate) async fn run_plan(&self, plan: Plan) -> Finished {
        self.watch(plan, |_| None).await
    }

    /// Runs the job, and leaves as soon as it has this many pages.
    pub(crate) async fn run_until_done(&self, pages: u64) -> Finished {
        let leave_when_done = move |event: Event<'_>| match event {
            Event::Progress(progress) if progress.tally.done == pages => Some(Interrupt::Leave),
            _ => None,
        };
        self.watch(self.plan(), leave_when_done).await
    }

    /// Runs the job with a user who sees each event, and may interrupt.
    pub(crate) async fn watch(
        &self,
        plan: Plan,
        mut user: impl FnMut(Event<'_>) -> Option<Interrupt> + Send + 'static,
    ) -> Finished {
        let mut job = self.open(plan).unwrap();
        let handle = job.handle();
        job.on_event(move |event| user(event).into_iter().for_each(|how| handle.interrupt(how)));
        tokio::time::timeout(ms(60_000), job.finish()).await.expect("it should not hang").unwrap()
    }

    /// Moves all that the job has recorded into the past.
    pub(crate) fn days_pass(&self, days: u64) {
        let millis = days * 86_400_000;
        let update = format!(
            "UPDATE pages SET at = at - {millis}; UPDATE tries SET at = at - {millis};
             UPDATE requests SET ended = ended - {millis}, first_seen = first_seen - {millis};
             UPDATE changes SET at = at - {millis}, since = since - {millis}"
        );
        let store = self.store();
        store.execute_batch(&update).unwrap();
        let memory = store.query_row("SELECT planner FROM job", [], |row| row.get(0)).unwrap();
        if let Some::<String>(memory) = memory {
            let mut memory: Value = memory.parse().unwrap();
            set_back(&mut memory, millis * 1000);
            store.execute("UPDATE job SET planner = ?", [memory.to_string()]).unwrap();
        }
    }

    pub(crate) fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.out().join("job.sqlite")).unwrap()
    }

    pub(crate) fn sent(&self) -> usize {
        self.server.seen().len()
    }

    pub(crate) fn sent_to(&self, host: &str) -> Vec<Seen> {
        self.server.seen().into_iter().filter(|seen| is_for(seen, host)).collect()
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.out().join(file)).unwrap()
    }

    pub(crate) fn results(&self) -> Vec<Value> {
        self.read("results.jsonl").lines().map(|row| serde_json::from_str(row).unwrap()).collect()
    }
}
