//! The core's choice of tier, beside the usual rules and the least that the pages can cost.

mod rules;

use std::time::Duration;

use retrywise_core::{Policy, Provider, Rules};
use serde::Serialize;

use self::rules::{TierRule, run};
use super::engine::Simulation;
use super::setup::check_count;
use super::traffic::Pages;
use super::{Setup, SetupError};
use crate::{PAGE_TEXT, Scenario, Tally};

const MAX_URLS: u32 = 1_000_000;
const MAX_CONCURRENCY: u32 = 10_000;

/// One list of URLs to fetch, on hosts that need different tiers.
#[derive(Clone, Copy, Debug)]
pub struct Routes {
    /// How the hosts guard their pages: one that [has tiers](Scenario::has_tiers).
    pub scenario: Scenario,
    /// The length of the list.
    pub urls: u32,
    /// The hosts that the URLs are dealt among.
    pub hosts: u32,
    /// How many URLs are under way at once.
    pub concurrency: u32,
    /// Chooses the unlucky URLs and tries, and the hosts' changes of mind.
    pub seed: u64,
}

/// What one way to choose a tier came to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RouteBill {
    /// The name of its row.
    pub policy: &'static str,
    /// Real pages obtained.
    pub pages: u64,
    /// Requests that reached the provider.
    pub tries: u64,
    /// Shells, CAPTCHAs and walls paid for.
    pub junk: u64,
    /// The provider's bill.
    pub credits: u64,
    /// That, divided by the least that all the pages can cost.
    pub times_least: f64,
}

impl Routes {
    /// The scenario with 10,000 URLs on 20 hosts, 20 at a time.
    pub const fn new(scenario: Scenario) -> Self {
        Self { scenario, urls: 10_000, hosts: 20, concurrency: 20, seed: 0 }
    }

    /// The least possible bill, the learner's, and those of the usual rules.
    pub fn compare(&self) -> Result<[RouteBill; 5], SetupError> {
        check_count("urls", self.urls, MAX_URLS)?;
        check_count("hosts", self.hosts, self.urls)?;
        check_count("concurrency", self.concurrency, MAX_CONCURRENCY)?;
        let setup = Setup {
            clients: self.concurrency,
            duration: Duration::ZERO,
            seed: self.seed,
            ..Setup::new(self.scenario)
        };
        let urls = self.scenario.urls_on(self.hosts as usize, self.urls as usize);
        let least = run(TierRule::Known, &setup, &urls);
        let row = |(policy, bill): (_, Tally)| RouteBill {
            policy,
            pages: bill.pages,
            tries: bill.tries,
            junk: bill.junk,
            credits: bill.credits,
            times_least: bill.credits as f64 / least.credits as f64,
        };
        let bills = [
            ("least-possible", least),
            ("learner", learner(&setup, &urls)?),
            ("crawlee-tiers", run(TierRule::Crawlee, &setup, &urls)),
            ("climb-every-url", run(TierRule::Climb, &setup, &urls)),
            ("always-dearest", run(TierRule::Dearest, &setup, &urls)),
        ];
        Ok(bills.map(row))
    }
}

/// The default policy with `escalate`, and a check that tells a page from junk.
fn learner(setup: &Setup, urls: &[String]) -> Result<Tally, SetupError> {
    let policy = match setup.scenario {
        Scenario::Shops => Policy::default().expect_selector([".price"]),
        _ => Policy::default().expect_text([PAGE_TEXT]),
    };
    let policy = policy.escalate(true);
    let rules = Rules::new(Provider::ZENROWS, &policy.concurrency(setup.plan_slots()))?;
    let setup = Setup { clients: setup.clients.min(urls.len() as u32), ..*setup };
    Ok(Simulation::new(&setup, rules, Pages::listed(urls)).run("learner")?.bill)
}
