//! `retrywise simulate routes`

use clap::builder::{PossibleValuesParser, TypedValueParser};
use retrywise_lab::simulator::RouteBill;
use retrywise_lab::{Scenario, simulator};

use crate::exit::{Exit, Result};
use crate::{console, show};

const DEFAULT: simulator::Routes = simulator::Routes::new(Scenario::Tiers);

#[derive(clap::Args)]
pub(super) struct Routes {
    /// How the hosts guard their pages; `sandbox --list` describes each
    #[arg(default_value_t = DEFAULT.scenario, value_parser = scenarios_with_tiers())]
    scenario: Scenario,

    /// How many URLs to fetch
    #[arg(long, value_name = "N", default_value_t = DEFAULT.urls)]
    urls: u32,

    /// How many hosts the URLs are spread over
    #[arg(long, value_name = "N", default_value_t = DEFAULT.hosts)]
    hosts: u32,

    /// How many URLs are under way at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT.concurrency)]
    concurrency: u32,

    /// The random seed for the failures and for changes in the hosts' defences
    #[arg(long, value_name = "N", default_value_t = DEFAULT.seed)]
    seed: u64,

    /// Print a line of JSON for each way to choose a tier, in place of the table
    #[arg(long)]
    json: bool,
}

impl Routes {
    pub(super) fn run(&self) -> Result<Exit> {
        let Self { scenario, urls, hosts, concurrency, seed, json } = *self;
        let bills = simulator::Routes { scenario, urls, hosts, concurrency, seed }.compare()?;
        if json {
            bills.iter().try_for_each(console::print_json)?;
        } else {
            console::say(format_args!(
                "{scenario}: {}.\n{} on {}, {} at a time.\n",
                scenario.description(),
                show::count(urls.into(), "URL", "URLs"),
                show::count(hosts.into(), "host", "hosts"),
                show::number(concurrency.into()),
            ));
            let heading = ["policy", "pages", "tries", "junk", "credits", "times least"];
            console::print(show::table(&heading, bills.map(cells)))?;
        }
        Ok(Exit::Success)
    }
}

fn cells(bill: RouteBill) -> Vec<String> {
    let figures = [bill.pages, bill.tries, bill.junk, bill.credits].map(show::number);
    [&[bill.policy.to_owned()], &figures[..], &[format!("{:.3}", bill.times_least)]].concat()
}

fn scenarios_with_tiers() -> impl TypedValueParser<Value = Scenario> {
    let names = Scenario::all().iter().filter(|it| it.has_tiers()).map(|it| it.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Scenario>())
}
