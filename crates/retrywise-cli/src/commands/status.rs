//! `retrywise status`

use std::path::PathBuf;

use retrywise_jobs::{HostTally, Snapshot};

use crate::exit::{Exit, Result};
use crate::job::{self, summary};
use crate::price::PricePerGb;
use crate::{console, show};

const HOSTS_SHOWN: u32 = 20;

#[derive(clap::Args)]
pub(crate) struct Status {
    /// The job's folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print one JSON object, with every host
    #[arg(long)]
    json: bool,
    /// Show bytes as money, at this price for 10^9 bytes
    #[arg(long, value_name = "PRICE")]
    price_per_gb: Option<PricePerGb>,
}

#[derive(serde::Serialize)]
struct Json<'a, H> {
    #[serde(flatten)]
    status: summary::Priced<'a, H>,
    next: Vec<String>,
}

impl Status {
    pub(super) fn run(self) -> Result<Exit> {
        let snapshot = Snapshot::of(&self.folder).map_err(job::failure)?;
        let status = snapshot.status().map_err(job::failure)?;
        let price = self.price_per_gb;
        job::check_price(&status, price)?;
        if self.json {
            let next = summary::next_steps(&status).into_iter().map(|(_, command)| command);
            console::print_json(&Json {
                status: summary::Priced::new(&status, snapshot.all_hosts(), price),
                next: next.collect(),
            })?;
            return Ok(Exit::Success);
        }
        let hosts = snapshot.first_hosts(HOSTS_SHOWN + 1).map_err(job::failure)?;
        let mut text = table(&hosts[..hosts.len().min(HOSTS_SHOWN as usize)], price);
        if hosts.len() > HOSTS_SHOWN as usize {
            text += "… and more hosts, which --json lists\n";
        }
        let closing = summary::closing(&status, Some(&self.folder), price);
        console::print_text(&format!("{text}\n{closing}\n"))?;
        Ok(Exit::Success)
    }
}

fn table(hosts: &[HostTally], price: Option<PricePerGb>) -> String {
    let mut heading = vec![
        "host",
        "done",
        "rejected",
        "exhausted",
        "uncertain",
        "pending",
        "tries",
        "credits",
        "maybe",
        "bytes",
    ];
    heading.extend(price.map(|_| "cost"));
    let rows = hosts.iter().map(|HostTally { host, tally }| {
        let states = [tally.done, tally.rejected, tally.exhausted, tally.uncertain, tally.pending];
        let numbers =
            states.into_iter().chain([tally.tries, tally.credits, tally.credits_uncertain]);
        let cells = [host.clone()].into_iter().chain(numbers.map(show::number));
        let cost = price.map(|price| price.of(tally.bytes).to_string());
        cells.chain([show::bytes(tally.bytes)]).chain(cost).collect()
    });
    show::table(&heading, rows)
}
