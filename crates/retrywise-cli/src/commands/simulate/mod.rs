//! `retrywise simulate`

mod contention;
mod nights;
mod routes;
mod rows;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use retrywise_core::{Policy, Provider, Rules, parse_duration, show_duration};
use retrywise_lab::Scenario;
use retrywise_lab::simulator::{Contender, Setup, plot};

use super::sandbox::scenarios;
use crate::args::PolicyArgs;
use crate::exit::{Exit, OrExit, Result};
use crate::{console, show};

const DEFAULT: Setup = Setup::new(Scenario::BriefOutage);

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub(crate) struct Simulate {
    #[command(subcommand)]
    model: Option<Model>,

    /// How the API misbehaves; `sandbox --list` describes each
    #[arg(default_value_t = DEFAULT.scenario, value_parser = scenarios())]
    scenario: Scenario,

    /// How many clients there are. All start together
    #[arg(long, value_name = "N", default_value_t = DEFAULT.clients)]
    clients: u32,

    /// How many processes the clients are spread over. Each has its own retry budget and circuit
    /// breakers
    #[arg(long, value_name = "N", default_value_t = DEFAULT.processes)]
    processes: u32,

    /// How long new calls are made [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,

    /// The mean gap between one client's calls [default: 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pace: Option<Duration>,

    /// The plan's concurrency limit [default: one for each client; 2 in small-plan]
    #[arg(long, value_name = "N")]
    slots: Option<u32>,

    /// How long an ordinary try takes [default: 100ms]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    latency: Option<Duration>,

    /// The random seed for the arrivals, the failures and the jitter
    #[arg(long, value_name = "N", default_value_t = DEFAULT.seed)]
    seed: u64,

    /// Compare only these built-in policies. The policy flags add a row, "yours"
    #[arg(long, value_name = "NAME,…", value_delimiter = ',', value_parser = built_in_names())]
    only: Vec<String>,

    /// Print a line of JSON for each policy, in place of the table
    #[arg(long)]
    json: bool,

    /// Draw the load over time, as SVG
    #[arg(long, value_name = "FILE.svg", value_parser = svg_file)]
    plot: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(clap::Subcommand)]
enum Model {
    /// Run the model of AWS's "Exponential Backoff and Jitter" on our backoff
    Contention(contention::Contention),
    /// Compare what --keep-fresh pays night after night with fetching everything, and with a rotation
    Nights(nights::Nights),
    /// Compare what --escalate pays for a list of URLs with other ways to choose a tier
    Routes(routes::Routes),
}

impl Simulate {
    pub(super) fn run(self) -> Result<Exit> {
        match &self.model {
            Some(Model::Contention(model)) => return model.run(),
            Some(Model::Nights(model)) => return model.run(),
            Some(Model::Routes(model)) => return model.run(),
            None => {}
        }
        let setup = self.setup();
        let runs = setup.compare(&self.contenders()?)?;
        if self.json {
            runs.iter().try_for_each(|run| console::print_json(&rows::json(run)))?;
        } else {
            introduce(&setup);
            console::print(rows::table(&runs))?;
        }
        if let Some(path) = &self.plot {
            fs::write(path, plot(&setup, &runs))
                .with_context(|| format!("cannot write the plot to {}", path.display()))
                .or_exit(Exit::Failed)?;
        }
        Ok(Exit::Success)
    }

    fn setup(&self) -> Setup {
        Setup {
            scenario: self.scenario,
            clients: self.clients,
            processes: self.processes,
            duration: self.duration.unwrap_or(DEFAULT.duration),
            pace: self.pace.unwrap_or(DEFAULT.pace),
            slots: self.slots,
            latency: self.latency.unwrap_or(DEFAULT.latency),
            seed: self.seed,
        }
    }

    fn contenders(&self) -> Result<Vec<Contender>> {
        let mut contenders = Contender::built_in();
        contenders
            .retain(|it| self.only.is_empty() || self.only.iter().any(|name| name == it.name));
        let policy = self.policy.read()?;
        if Rules::new(Provider::ZENROWS, &policy)?.max_bytes().is_some() {
            console::warn("bytes are not simulated, so max_bytes is never reached");
        }
        if policy != Policy::default() {
            contenders.push(Contender { name: "yours", policy });
        }
        Ok(contenders)
    }
}

fn introduce(setup: &Setup) {
    console::say(format_args!("{}: {}.", setup.scenario, setup.scenario.description()));
    console::say(format_args!(
        "{} on a plan of {}: a call each at the start, then one about every {} for {}.",
        show::count(setup.clients.into(), "client", "clients"),
        show::count(setup.plan_slots().into(), "slot", "slots"),
        show_duration(setup.pace),
        show_duration(setup.duration),
    ));
    console::say(format_args!(
        "They run in {}. Budget, breakers and pauses are shared only within a process.\n",
        show::count(setup.processes.into(), "process", "processes"),
    ));
}

fn built_in_names() -> PossibleValuesParser {
    PossibleValuesParser::new(Contender::built_in().into_iter().map(|it| it.name))
}

/// Asking for the ending also keeps a slip from overwriting the policy file.
fn svg_file(text: &str) -> std::result::Result<PathBuf, &'static str> {
    let is_svg = text.to_ascii_lowercase().ends_with(".svg");
    is_svg.then(|| text.into()).ok_or("the plot is SVG; give a name that ends in .svg")
}
