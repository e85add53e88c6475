//! `retrywise status`

use std::path::PathBuf;

use retrywise_jobs::HostTally;

use crate::exit::{Exit, Result};
use crate::job::{self, summary};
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
}

#[derive(serde::Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    status: &'a retrywise_jobs::Status,
    next: Vec<String>,
}

impl Status {
    pub(super) fn run(self) -> Result<Exit> {
        let hosts = if self.json { u32::MAX } else { HOSTS_SHOWN + 1 };
        let status = retrywise_jobs::Status::of(&self.folder, hosts).map_err(job::failure)?;
        if self.json {
            let next = summary::next_steps(&status).into_iter().map(|(_, command)| command);
            console::print_json(&Json { status: &status, next: next.collect() })?;
            return Ok(Exit::Success);
        }
        let mut text = table(&status.hosts[..status.hosts.len().min(HOSTS_SHOWN as usize)]);
        if status.hosts.len() > HOSTS_SHOWN as usize {
            text += "… and more hosts, which --json lists\n";
        }
        console::print(format!("{text}\n{}\n", summary::closing(&status, Some(&self.folder))))?;
        Ok(Exit::Success)
    }
}

fn table(hosts: &[HostTally]) -> String {
    let heading = [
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
    let rows = hosts.iter().map(|HostTally { host, tally }| {
        let states = [tally.done, tally.rejected, tally.exhausted, tally.uncertain, tally.pending];
        let numbers =
            states.into_iter().chain([tally.tries, tally.credits, tally.credits_uncertain]);
        let cells = [host.clone()].into_iter().chain(numbers.map(show::number));
        cells.chain([show::bytes(tally.bytes)]).collect()
    });
    show::table(&heading, rows)
}
