//! `retrywise cache`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use retrywise_cache::{Stats, Store, folder, now};
use retrywise_core::{Time, parse_duration, parse_size};
use serde_json::{Value, json};

use crate::args::rules_in;
use crate::exit::{Exit, OrExit, Result};
use crate::{console, show};

#[derive(clap::Subcommand)]
pub(crate) enum Cache {
    /// Show how many pages it holds, and what its hits have saved
    Stats(Which),
    /// Drop old pages, and give their room back to the disk
    Prune(Prune),
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The cache's folder
    #[arg(value_name = "DIR", required_unless_present_any = ["cache", "policy"])]
    dir: Option<String>,
    /// Another way to give DIR
    #[arg(long, value_name = "DIR", conflicts_with = "dir")]
    cache: Option<String>,
    /// Use the cache that this policy file names
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Prune {
    #[command(flatten)]
    which: Which,
    /// Drop the pages that are older than this, such as 30d; 0s drops all
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
    /// Drop the oldest pages beyond this size, such as 10GB [default: the policy's cache.max_size]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
}

impl Cache {
    pub(super) fn run(self) -> Result<Exit> {
        match self {
            Self::Stats(which) => {
                let stats = which.open()?.0.stats().or_exit(Exit::Failed)?;
                which.print(&stats, None)
            }
            Self::Prune(Prune { which, max_age, max_size }) => {
                let (mut store, policys_size) = which.open()?;
                let max_size = max_size.or(policys_size);
                if max_age.is_none() && max_size.is_none() {
                    Err(anyhow!("say which pages to drop, with --max-age or --max-size"))?;
                }
                let before = max_age.map(|age| Time::at(now().since(Time::at(age))));
                let dropped =
                    store.prune(before.unwrap_or_default(), max_size).or_exit(Exit::Failed)?;
                which.print(&store.stats().or_exit(Exit::Failed)?, Some(dropped))
            }
        }
    }
}

impl Which {
    /// The cache, and its size limit in the policy file.
    fn open(&self) -> Result<(Store, Option<u64>)> {
        let rules = rules_in(self.policy.as_deref())?;
        let dir = self.dir.as_deref().or(self.cache.as_deref()).or(rules.cache_dir());
        let dir = dir.context("the policy file has no cache.dir; name the cache's folder")?;
        Ok((Store::existing(&folder(dir))?, rules.cache_max_size()))
    }

    fn print(&self, stats: &Stats, dropped: Option<u64>) -> Result<Exit> {
        match self.json {
            true => console::print_json(&as_json(stats, dropped))?,
            false => console::print_text(&in_words(stats, dropped))?,
        }
        Ok(Exit::Success)
    }
}

fn as_json(Stats { pages, size, oldest, saved, .. }: &Stats, dropped: Option<u64>) -> Value {
    let mut fields = json!({
        "pages": pages,
        "size": size,
        "oldest_seconds": oldest.map(|at| now().since(at).as_secs()),
        "hits": saved.hits,
        "saved": { "credits": saved.credits, "bytes": saved.bytes, "cost": saved.money },
    });
    if let Some(dropped) = dropped {
        fields["dropped"] = dropped.into();
    }
    fields
}

fn in_words(&Stats { pages, size, oldest, saved, .. }: &Stats, dropped: Option<u64>) -> String {
    let dropped =
        dropped.map(|count| format!("Dropped {}.\n", show::count(count, "page", "pages")));
    let oldest =
        oldest.map(|at| format!("; the oldest is {} old", show::duration(now().since(at))));
    format!(
        "{}{} in {}{}.\n{} saved {} and {} on the wire{}.\n",
        dropped.unwrap_or_default(),
        show::count(pages, "page", "pages"),
        show::bytes(size),
        oldest.unwrap_or_default(),
        show::count(saved.hits, "hit", "hits"),
        show::count(saved.credits, "credit", "credits"),
        show::bytes(saved.bytes),
        saved.money.map(|money| format!(", worth {money}")).unwrap_or_default(),
    )
}
