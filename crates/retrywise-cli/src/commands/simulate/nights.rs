//! `retrywise simulate nights`

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use retrywise_core::{Policy, Provider, Rules};
use retrywise_lab::simulator::{self, History, Upkeep, World};

use crate::exit::{Exit, Result};
use crate::{console, show};

#[derive(clap::Args)]
pub(super) struct Nights {
    /// How the pages change
    #[arg(default_value_t = World::Shops, value_parser = worlds())]
    scenario: World,

    /// Replay real changes instead: CSV with url and at, such as `export --changes` writes
    #[arg(long, value_name = "FILE", conflicts_with_all = ["scenario", "pages", "nights", "seed"])]
    history: Option<PathBuf>,

    /// The share of the rows that are to be right after each night
    #[arg(long, value_name = "SHARE", default_value = "99%", value_parser = target)]
    keep_fresh: f64,

    /// The most that --keep-fresh may spend in a night
    #[arg(long, value_name = "N")]
    max_credits: Option<u64>,

    /// How many pages the table has
    #[arg(long, value_name = "N", default_value_t = 2000)]
    pages: u32,

    /// How many nights follow its first fetch
    #[arg(long, value_name = "N", default_value_t = 90)]
    nights: u32,

    /// The random seed for which pages change, and when
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Print a line of JSON for each way to keep the table, in place of the table
    #[arg(long)]
    json: bool,
}

impl Nights {
    pub(super) fn run(&self) -> Result<Exit> {
        let history = match &self.history {
            Some(path) => {
                read(path).with_context(|| format!("cannot replay {}", path.display()))?
            }
            None => self.scenario.history(self.pages, self.nights, self.seed)?,
        };
        if !self.json {
            self.introduce(&history);
        }
        let rows = simulator::Nights::replay(&history, self.keep_fresh, self.max_credits).rows();
        if self.json {
            rows.iter().try_for_each(console::print_json)?;
        } else {
            let heading = ["policy", "credits a night", "wrong rows", "fresh", "said to be"];
            console::print(show::table(&heading, rows.map(cells)))?;
        }
        Ok(Exit::Success)
    }

    fn introduce(&self, history: &History) {
        if self.history.is_none() {
            console::say(format_args!("{}: {}.", self.scenario, self.scenario.description()));
        }
        console::say(format_args!(
            "{} for {}, with {:.1} changes a night.\n",
            show::count(history.pages().into(), "page", "pages"),
            show::count(history.nights().into(), "night", "nights"),
            history.changes_a_night(),
        ));
    }
}

fn read(path: &Path) -> anyhow::Result<History> {
    Ok(History::from_csv(File::open(path)?)?)
}

fn cells(upkeep: Upkeep) -> Vec<String> {
    let percent = |share: f64| format!("{:.2}%", share * 100.0);
    vec![
        upkeep.policy.to_owned(),
        show::number(upkeep.credits.round() as u64),
        format!("{:.1}", upkeep.wrong_rows),
        percent(upkeep.fresh),
        upkeep.said_fresh.map_or_else(|| "-".to_owned(), percent),
    ]
}

/// Reads a share as `run` does.
fn target(text: &str) -> anyhow::Result<f64> {
    let policy = Policy::default().set("keep_fresh", text)?;
    Rules::new(Provider::ZENROWS, &policy)?.keep_fresh().context("give a share, such as 99%")
}

fn worlds() -> impl TypedValueParser<Value = World> {
    let value = |world: &World| PossibleValue::new(world.name()).help(world.description());
    PossibleValuesParser::new(World::all().iter().map(value)).try_map(|name| name.parse::<World>())
}
