//! A job's folder, a stand-in for the API, and a policy with short waits.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use retrywise::{Client, Policy, Provider};
use retrywise_core::{Halt, Rules};
use retrywise_input::Source;
use retrywise_jobs::{Error, Event, Finished, Interrupt, Job, Plan, Settings, Stopped};
use retrywise_testkit::{Reply, Seen, Server};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::watch;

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

pub(crate) struct Rig {
    pub(crate) server: Server,
    pub(crate) provider: Provider,
    pub(crate) settings: Settings,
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
            settings: Settings::default(),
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
        self.settings.passes = Some(passes);
        self
    }

    pub(crate) fn patience(mut self, patience: Duration) -> Self {
        self.settings.patience = patience;
        self
    }

    pub(crate) fn write_input(&self, input: &str) {
        fs::write(self.root.path().join("input"), input).unwrap();
    }

    pub(crate) fn out(&self) -> PathBuf {
        self.root.path().join("out")
    }

    pub(crate) fn plan(&self) -> Plan {
        Plan::new(Source::from_arg(self.root.path().join("input")))
    }

    pub(crate) fn rules(&self) -> Rules {
        Rules::new(self.provider, &self.policy).unwrap()
    }

    pub(crate) fn open(&self, plan: Plan) -> Result<Job, Error> {
        Job::open(&self.out(), plan, &self.rules())
    }

    pub(crate) async fn run(&self) -> Finished {
        self.run_plan(self.plan()).await
    }

    pub(crate) async fn run_plan(&self, plan: Plan) -> Finished {
        self.watch(plan, |_| Interrupt::None).await
    }

    /// Runs the job, and leaves as soon as it has this many pages.
    pub(crate) async fn run_until_done(&self, pages: u64) -> Finished {
        let leave_when_done = |event: Event<'_>| match event {
            Event::Progress(progress) if progress.tally.done == pages => Interrupt::Leave,
            _ => Interrupt::None,
        };
        self.watch(self.plan(), leave_when_done).await
    }

    /// Runs the job with a user who sees each event, and may interrupt.
    pub(crate) async fn watch(
        &self,
        plan: Plan,
        mut user: impl FnMut(Event<'_>) -> Interrupt,
    ) -> Finished {
        let mut client = Client::builder(self.provider).policy(self.policy.clone());
        if self.provider.is_api() {
            client = client.api_key("test").base_url(self.server.base_url());
        }
        let client = client.build().unwrap();
        let (interrupt, interrupted) = watch::channel(Interrupt::None);
        let mut on_event = |event: Event<'_>| match user(event) {
            Interrupt::None => {}
            wish => drop(interrupt.send_replace(wish)),
        };
        let run = self.open(plan).unwrap().run(&client, self.settings, interrupted, &mut on_event);
        tokio::time::timeout(ms(60_000), run).await.expect("it should not hang").unwrap()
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
