//! The demo's second part: the README's recipe, on shops with sold-out and withdrawn products.

use std::net::Ipv4Addr;
use std::time::Duration;

use retrywise::Policy;
use retrywise_lab::{Api, Model, Sandbox, Scenario, plain_loop};

use super::run_a_job;
use crate::exit::{Exit, OrExit, Result};
use crate::{console, show};

const RECIPE: &str = "retrywise run urls.csv --out shop --escalate --expect-selector .price";

const SCENARIO: Scenario = Scenario::Shops;
const URLS: usize = 2000;
const LATENCY: Duration = Duration::from_millis(20);
const TIMEOUT: Duration = Duration::from_secs(60);

/// One line of the table.
#[derive(Clone, Copy)]
struct Outcome {
    called_done: u64,
    priced_pages: u64,
    credits: u64,
}

/// Runs the recipe and two plain loops, and prints their bills beside the least possible.
pub(super) async fn compare() -> Result<Exit> {
    console::say(format_args!(
        "Now {} products of four shops. Some are sold out, and some withdrawn. One shop needs a\n\
         browser, one a premium proxy, and one puts up a wall of its own for some products.\n  \
         {RECIPE}\n",
        show::number(URLS as u64),
    ));
    let urls = SCENARIO.urls(URLS);
    let sandbox = start().await?;
    let policy = Policy::default().escalate(true).expect_selector([".price"]);
    let Some(status) = run_a_job(&sandbox, &urls, policy).await? else {
        return Ok(Exit::Interrupted);
    };
    let ours = billed(&sandbox, status.total.done);
    let (cheapest, dearest) =
        tokio::try_join!(plain(&urls, ""), plain(&urls, "?js_render=true&premium_proxy=true"))?;
    let least = least_possible(&urls);

    let row = |(name, outcome): (&str, Outcome)| {
        let Outcome { called_done, priced_pages, credits } = outcome;
        let figures = [called_done, priced_pages, credits].map(show::number);
        let times_least = format!("{:.2}", credits as f64 / least.credits as f64);
        [&[name.to_owned()], &figures[..], &[times_least]].concat()
    };
    let rows = [
        ("plain loop, cheapest tier", cheapest),
        ("plain loop, dearest tier", dearest),
        ("retrywise --escalate", ours),
        ("knowing each URL's tier", least),
    ];
    let heading = ["", "called done", "priced pages", "credits", "times least"];
    console::print(format!("\n{}\n", show::table(&heading, rows.map(row))))?;
    Ok(Exit::Success)
}

async fn start() -> Result<Sandbox> {
    let model = Model::new(SCENARIO).latency(LATENCY);
    Ok(Sandbox::start(Api::ZENROWS, model, None, (Ipv4Addr::LOCALHOST, 0)).await?)
}

/// A loop that takes any 2xx for a page, and sends this query with every try.
async fn plain(urls: &[String], query: &str) -> Result<Outcome> {
    let sandbox = start().await?;
    let base_url = format!("{}{query}", sandbox.base_url());
    let done = plain_loop(&base_url, urls, SCENARIO.slots() as usize, TIMEOUT).await;
    Ok(billed(&sandbox, done.or_exit(Exit::Failed)?))
}

fn billed(sandbox: &Sandbox, called_done: u64) -> Outcome {
    let bill = sandbox.bill().total;
    Outcome { called_done, priced_pages: bill.pages, credits: bill.credits }
}

/// Each URL bought once, at the cheapest tier that gets through.
fn least_possible(urls: &[String]) -> Outcome {
    let answers = urls.iter().map(|url| Model::new(SCENARIO).best_answer(url));
    let priced_pages = answers.clone().map(|answer| u64::from(answer.is_the_page())).sum();
    let credits = answers.map(|answer| answer.credits).sum();
    Outcome { called_done: priced_pages, priced_pages, credits }
}
