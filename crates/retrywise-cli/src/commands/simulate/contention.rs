//! `retrywise simulate contention`

use retrywise_lab::simulator::contention;

use crate::exit::{Exit, Result};
use crate::{console, show};

#[derive(clap::Args)]
pub(super) struct Contention {
    /// How many clients must each update the one record
    #[arg(long, value_name = "N", default_value_t = 100)]
    clients: u32,

    /// The random seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Print a line of JSON for each kind of backoff, in place of the table
    #[arg(long)]
    json: bool,
}

impl Contention {
    pub(super) fn run(&self) -> Result<Exit> {
        let rows = contention(self.clients, self.seed)?;
        if self.json {
            rows.iter().try_for_each(console::print_json)?;
        } else {
            let cells = rows.iter().map(|row| {
                let tries = show::number(row.tries.round() as u64);
                vec![row.policy.to_owned(), tries, format!("{:.2}", row.seconds)]
            });
            console::print(show::table(&["policy", "tries", "seconds"], cells))?;
        }
        Ok(Exit::Success)
    }
}
