//! `retrywise sandbox`

use std::net::SocketAddr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use retrywise_core::parse_duration;
use retrywise_lab::{Api, Model, Scenario, Tally};

use crate::exit::{Exit, Result};
use crate::interrupt::Interrupts;
use crate::{console, show};

#[derive(clap::Args)]
pub(crate) struct Sandbox {
    /// How it misbehaves; --list describes each
    #[arg(default_value = "healthy", value_parser = scenarios())]
    scenario: Scenario,

    /// The API to imitate
    #[arg(long, value_name = "NAME", default_value = "zenrows", value_parser = apis())]
    api: Api,

    /// The IP address and port to serve on. Port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = address)]
    listen: SocketAddr,

    /// The plan's concurrency limit [default: the scenario's]
    #[arg(long, value_name = "N")]
    slots: Option<u32>,

    /// How long an ordinary try takes
    #[arg(long, value_name = "DURATION", default_value = "100ms", value_parser = parse_duration)]
    latency: Duration,

    /// The random seed for which URLs and tries fail
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// The day on which the shops start. POST /next-day moves them on
    #[arg(long, value_name = "N", default_value_t = 0)]
    day: u32,

    /// Print the scenarios, and exit
    #[arg(long)]
    list: bool,
}

impl Sandbox {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.list {
            let line = |each: &Scenario| format!("{each:<16} {}\n", each.description());
            console::print(Scenario::all().iter().map(line).collect::<String>())?;
            return Ok(Exit::Success);
        }
        // Before the address is out, so that whoever reads it can already stop us cleanly.
        let mut interrupts = Interrupts::listen()?;
        let model = Model::new(self.scenario).latency(self.latency).seed(self.seed).day(self.day);
        let sandbox =
            retrywise_lab::Sandbox::start(self.api, model, self.slots, self.listen).await?;
        console::print(format!("{}\n", sandbox.base_url()))?;
        console::say(format_args!("{}: {}.", self.scenario, self.scenario.description()));
        console::say("Use that base URL with any key. Ctrl-C stops, and prints the bill.");
        if !self.listen.ip().is_loopback() {
            console::warn("anyone who can reach this address can read and reset the bill");
        }

        interrupts.next().await;
        let bill = sandbox.bill();
        console::print_json(&bill)?;
        summarise(&bill.total);
        Ok(Exit::Interrupted)
    }
}

fn summarise(total: &Tally) {
    console::say(format_args!(
        "{} for {}: {}, {} wasted, {} charged more than once",
        show::count(total.pages, "page", "pages"),
        show::count(total.credits, "credit", "credits"),
        show::count(total.tries, "try", "tries"),
        show::number(total.wasted_tries),
        show::number(total.double_charged),
    ));
    if total.junk > 0 {
        console::say(format_args!(
            "{} of those credits went on {}",
            show::number(total.junk_credits),
            show::count(total.junk, "shell or block page", "shells and block pages"),
        ));
    }
    if total.in_flight > 0 {
        let tries = show::count(total.in_flight.into(), "try", "tries");
        console::say(format_args!("still in flight, and so not charged yet: {tries}"));
    }
}

pub(super) fn scenarios() -> impl TypedValueParser<Value = Scenario> {
    let names = Scenario::all().iter().map(|scenario| scenario.name());
    PossibleValuesParser::new(names).try_map(|name| name.parse::<Scenario>())
}

fn apis() -> impl TypedValueParser<Value = Api> {
    PossibleValuesParser::new(Api::ALL.map(Api::name))
        .try_map(|name| Api::named(&name).ok_or("no such API"))
}

fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| "write it like 127.0.0.1:8787")
}
