//! What is simulated: a scenario, a plan and its traffic.

use std::time::Duration;
use std::{panic, thread};

use retrywise_core::{Policy, PolicyError, Provider, RequestError, Rules};

use super::engine::Simulation;
use super::traffic::Pages;
use super::{Contender, Run};
use crate::{Model, Scenario};

const MAX_CLIENTS: u32 = 100_000;
/// The provider's books remember every URL.
const MAX_CALLS: f64 = 5e6;
/// The planner looks at every page on every night.
pub(super) const MAX_PAGE_NIGHTS: u64 = 20_000_000;

/// A scenario, a plan and its traffic. Every policy is given the same calls at the same moments.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// How the API misbehaves.
    pub scenario: Scenario,
    /// The callers. All make their first call together, at the start.
    pub clients: u32,
    /// The clients are dealt out among these. Each has its own budget, breakers and slots.
    pub processes: u32,
    /// How long new calls are made. Those under way then run to their end.
    pub duration: Duration,
    /// The mean of the random gaps between the starts of one client's calls.
    pub pace: Duration,
    /// The plan's concurrency limit, if not that of [`Setup::plan_slots`].
    pub slots: Option<u32>,
    /// How long an ordinary try takes.
    pub latency: Duration,
    /// Chooses the arrivals, the failures and the jitter.
    pub seed: u64,
}

/// Why a simulation cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A number is out of range.
    #[error("{0} must be from 1 to {1}")]
    Count(&'static str, u32),
    /// A duration is zero.
    #[error("{0} must be longer than 0")]
    Instant(&'static str),
    /// There is too much traffic.
    #[error(
        "that is about {0:.0} calls, and the limit is {MAX_CALLS}; \
         use fewer clients, a shorter duration or a longer pace"
    )]
    TooManyCalls(f64),
    /// There are too many pages for so many nights.
    #[error(
        "the pages times the nights come to {0}, and the limit is {MAX_PAGE_NIGHTS}; use fewer of either"
    )]
    TooManyNights(u64),
    /// A policy cannot be used.
    #[error(transparent)]
    Policy(#[from] PolicyError),
    /// A policy's options cannot be sent.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// A policy has accounts of its own.
    #[error("the simulator has one account, at ZenRows; leave [accounts] out of the policy")]
    Accounts,
}

impl Setup {
    /// The scenario with 2,000 clients in one process, for 30 s.
    pub const fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            clients: 2000,
            processes: 1,
            duration: Duration::from_secs(30),
            pace: Duration::from_secs(120),
            slots: None,
            latency: Duration::from_millis(100),
            seed: 0,
        }
    }

    /// The plan's slots. Unless the scenario is about them there is one for each client by
    /// default, since a tight limit would flatten every policy's load alike.
    pub fn plan_slots(&self) -> u32 {
        let is_small = self.scenario == Scenario::SmallPlan;
        self.slots.unwrap_or(if is_small { self.scenario.slots() } else { self.clients })
    }

    /// Runs each policy in a world, and on a thread, of its own.
    pub fn compare(&self, contenders: &[Contender]) -> Result<Vec<Run>, SetupError> {
        self.check()?;
        let plan = Policy::default().concurrency(self.plan_slots());
        let resolve = |contender: &Contender| {
            Ok((
                contender.name,
                Rules::new(Provider::ZENROWS, &contender.policy.clone().over(plan.clone()))?,
            ))
        };
        let resolved = contenders.iter().map(resolve).collect::<Result<Vec<_>, PolicyError>>()?;
        if resolved.iter().any(|(_, rules)| !rules.named_accounts().is_empty()) {
            return Err(SetupError::Accounts);
        }
        let runs: Result<_, RequestError> = thread::scope(|scope| {
            let start = |(name, rules)| {
                scope.spawn(move || Simulation::new(self, rules, Pages::endless(self)).run(name))
            };
            let running: Vec<_> = resolved.into_iter().map(start).collect();
            let ended = running.into_iter().map(|thread| thread.join());
            ended.map(|run| run.unwrap_or_else(|cause| panic::resume_unwind(cause))).collect()
        });
        Ok(runs?)
    }

    pub(super) fn model(&self) -> Model {
        Model::new(self.scenario).seed(self.seed).latency(self.latency)
    }

    fn check(&self) -> Result<(), SetupError> {
        check_count("clients", self.clients, MAX_CLIENTS)?;
        check_count("processes", self.processes, self.clients)?;
        check_count("slots", self.plan_slots(), u32::MAX)?;
        let spans = [("pace", self.pace), ("latency", self.latency)];
        if let Some((name, _)) = spans.into_iter().find(|(_, span)| span.is_zero()) {
            return Err(SetupError::Instant(name));
        }
        let calls = f64::from(self.clients) * (1.0 + self.duration.div_duration_f64(self.pace));
        if calls > MAX_CALLS { Err(SetupError::TooManyCalls(calls)) } else { Ok(()) }
    }
}

pub(super) fn check_count(name: &'static str, count: u32, most: u32) -> Result<(), SetupError> {
    if (1..=most).contains(&count) { Ok(()) } else { Err(SetupError::Count(name, most)) }
}
