//! `retrywise status`

use std::path::PathBuf;

use retrywise::Money;
use retrywise_jobs::{HostTally, RouteTally, Snapshot};

use crate::args::PriceArgs;
use crate::exit::{Exit, Result};
use crate::job::{self, summary};
use crate::{console, show};

const HOSTS_SHOWN: u32 = 20;
const BILL: [&str; 4] = ["tries", "credits", "maybe", "bytes"];
const MONEY: [&str; 2] = ["cost", "a page"];

#[derive(clap::Args)]
pub(crate) struct Status {
    /// The job's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print one JSON object, with every host
    #[arg(long)]
    json: bool,
    /// Print the route that each host has been found to need, as a policy file
    #[arg(long, conflicts_with = "json")]
    learned: bool,
    #[command(flatten)]
    prices: PriceArgs,
}

#[derive(serde::Serialize)]
struct Json<'a, H> {
    #[serde(flatten)]
    status: summary::Priced<'a, H>,
    next: Vec<String>,
}

impl Status {
    pub(super) fn run(self) -> Result<Exit> {
        let snapshot = Snapshot::of(&self.folder, self.prices.tariff()).map_err(job::failure)?;
        if self.learned {
            return learned(&snapshot);
        }
        let status = snapshot.status().map_err(job::failure)?;
        let price = self.prices.price_per_gb;
        self.prices.check(&status)?;
        if self.json {
            let next = summary::next_steps(&status).into_iter().map(|(_, command)| command);
            console::print_json(&Json {
                status: summary::Priced::new(&status, snapshot.all_hosts(), price),
                next: next.collect(),
            })?;
            return Ok(Exit::Success);
        }
        let hosts = snapshot.first_hosts(HOSTS_SHOWN + 1).map_err(job::failure)?;
        let mut text = by_host(&hosts[..hosts.len().min(HOSTS_SHOWN as usize)]);
        if hosts.len() > HOSTS_SHOWN as usize {
            text += "… and more hosts, which --json lists\n";
        }
        if status.has_several_routes() {
            text += &format!("\n{}", by_route(&status.routes));
        }
        if hosts.iter().any(|host| host.route.is_some()) {
            text += "With --learned, each host's route is printed as a policy file.\n";
        }
        let closing = summary::closing(&status, Some(&self.folder), price, false);
        console::print_text(&format!("{text}\n{closing}\n"))?;
        job::warnings::unknown_links(&status).into_iter().for_each(console::warn);
        Ok(Exit::Success)
    }
}

fn learned(snapshot: &Snapshot) -> Result<Exit> {
    let policy = snapshot.learned().map_err(job::failure)?;
    if policy.is_empty() {
        console::say("No host of this job has been found to need more than the first route.");
    }
    console::print_text(&policy)?;
    Ok(Exit::Success)
}

fn by_host(hosts: &[HostTally]) -> String {
    let is_priced = hosts.iter().any(|host| host.tally.cost.is_some());
    let is_routed = hosts.iter().any(|host| host.route.is_some());
    let mut heading = vec!["host", "done", "rejected", "exhausted", "uncertain", "pending"];
    heading.extend(BILL.iter().chain(MONEY.iter().filter(|_| is_priced)));
    heading.extend(is_routed.then_some("route"));
    let rows = hosts.iter().map(|HostTally { host, route, tally }| {
        let states = [tally.done, tally.rejected, tally.exhausted, tally.uncertain, tally.pending];
        let numbers =
            states.into_iter().chain([tally.tries, tally.credits, tally.credits_uncertain]);
        let mut cells = vec![host.clone()];
        cells.extend(numbers.map(show::number).chain([show::bytes(tally.bytes)]));
        cells.extend(money(tally.cost, tally.pages()).into_iter().filter(|_| is_priced));
        cells.extend(is_routed.then(|| route.clone().unwrap_or_default()));
        cells
    });
    show::table(&heading, rows)
}

fn by_route(routes: &[RouteTally]) -> String {
    let is_priced = routes.iter().any(|route| route.cost.is_some());
    let mut heading = vec!["route", "done"];
    heading.extend(BILL.iter().chain(MONEY.iter().filter(|_| is_priced)));
    let rows = routes.iter().map(|it| {
        let mut cells = vec![it.route.clone().unwrap_or_else(|| "not known".to_owned())];
        cells.extend([it.done, it.tries, it.credits, it.credits_uncertain].map(show::number));
        cells.push(show::bytes(it.bytes));
        cells.extend(money(it.cost, it.done).into_iter().filter(|_| is_priced));
        cells
    });
    show::table(&heading, rows)
}

/// The cost, and what that comes to for each page.
fn money(cost: Option<Money>, pages: u64) -> [String; 2] {
    let each = cost.filter(|_| pages > 0).map(|cost| cost.scaled(1, pages));
    [cost, each].map(|money| money.map(|it| it.to_string()).unwrap_or_default())
}
