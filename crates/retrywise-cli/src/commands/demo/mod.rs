//! `retrywise demo`

mod nights;
mod shops;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;
use retrywise::{Client, Policy, Provider};
use retrywise_input::Source;
use retrywise_jobs::{Job, Plan, Status, Stopped};
use retrywise_lab::{Api, Model, Sandbox, Scenario, StartError, plain_loop};

use crate::exit::{Exit, OrExit, Result};
use crate::interrupt::Interrupts;
use crate::{console, job, show};

const URLS: usize = 200;
/// Shorter than the slow pages take, as in much real retry code. Both clients get the same.
const TIMEOUT: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn run() -> Result<Exit> {
    let scenario = Scenario::Mixed;
    let urls = scenario.urls(URLS);
    let (for_plain, for_ours) = (start(scenario).await?, start(scenario).await?);
    console::say(format_args!(
        "Fetching {URLS} URLs from a local stand-in for a paid API. {}.\n\
         A plain retry loop and `retrywise run` each get their own copy, {} slots and a timeout of {}.\n\
         The figures are the stand-in's own bill.\n",
        scenario.description(),
        scenario.slots(),
        show::duration(TIMEOUT),
    ));

    let plain = tokio::spawn({
        let (base_url, urls) = (for_plain.base_url().to_owned(), urls.clone());
        async move { plain_loop(&base_url, &urls, scenario.slots() as usize, TIMEOUT).await }
    });
    if run_a_job(&for_ours, &urls, Policy::default().timeout(TIMEOUT)).await?.is_none() {
        return Ok(Exit::Interrupted);
    }
    plain.await.or_exit(Exit::Failed)?.or_exit(Exit::Failed)?;
    tokio::join!(for_plain.settled(), for_ours.settled());

    let rows = [("plain retry loop", for_plain), ("retrywise", for_ours)].map(|(name, sandbox)| {
        let bill = sandbox.bill().total;
        let figures =
            [bill.pages, bill.tries, bill.wasted_tries, bill.double_charged, bill.credits];
        [name.to_owned()].into_iter().chain(figures.map(show::number)).collect()
    });
    let heading = ["", "pages", "tries", "wasted tries", "charged twice", "credits"];
    console::print(format!("\n{}\n", show::table(&heading, rows)))?;
    if shops::compare().await? == Exit::Interrupted {
        return Ok(Exit::Interrupted);
    }
    nights::compare()?;
    console::say("For real pages, set ZENROWS_API_KEY and type one of the commands above.");
    Ok(Exit::Success)
}

async fn start(scenario: Scenario) -> std::result::Result<Sandbox, StartError> {
    Sandbox::start(Api::ZENROWS, Model::new(scenario), None, (Ipv4Addr::LOCALHOST, 0)).await
}

/// What `retrywise run` does, in a folder that is gone afterwards. None if it is interrupted.
async fn run_a_job(sandbox: &Sandbox, urls: &[String], policy: Policy) -> Result<Option<Status>> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let input = scratch.path().join("urls.txt");
    std::fs::write(&input, urls.join("\n"))?;
    let builder = Client::builder(Provider::ZENROWS).api_key("demo").base_url(sandbox.base_url());
    let client = builder.policy(policy).build()?;
    let plan = Plan { patience: Some(PATIENCE), ..Plan::new(Source::File(input)) };
    let job = Job::open(scratch.path().join("job"), &client, plan)?;
    let finished = job::run(job, client.provider(), Interrupts::listen()?, false).await?;
    console::say(job::summary::totals(&finished.status, None));
    match finished.stopped {
        Some(Stopped::Failed(error)) => Err(error).or_exit(Exit::Failed),
        Some(Stopped::Interrupted) => Ok(None),
        _ => Ok(Some(finished.status)),
    }
}
