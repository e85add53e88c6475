//! `retrywise demo`

mod tiers;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Context;
use retrywise::{Client, Policy, Provider};
use retrywise_jobs::input::Source;
use retrywise_jobs::{Job, Plan, Settings, Stopped};
use retrywise_lab::{Sandbox, Scenario, StartError, plain_loop};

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
         A plain retry loop and `retrywise run` each get their own copy, {} slots and a timeout of {}.\n",
        scenario.description(),
        scenario.slots(),
        show::duration(TIMEOUT),
    ));

    let tiers = tokio::spawn(tiers::compare());
    let plain = tokio::spawn({
        let (base_url, urls) = (for_plain.base_url().to_owned(), urls.clone());
        async move { plain_loop(&base_url, &urls, scenario.slots() as usize, TIMEOUT).await }
    });
    if matches!(run_a_job(&for_ours, &urls).await?, Some(Stopped::Interrupted)) {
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
    console::say(format_args!(
        "And {} URLs on hosts that need different tiers. Below theirs, some bill an empty shell\n\
         or a CAPTCHA. retrywise checks each page, and learns what each host needs.\n",
        show::number(tiers::URLS as u64),
    ));
    let table = tiers.await.or_exit(Exit::Failed)?.or_exit(Exit::Failed)?;
    console::print(format!("{table}\n"))?;
    console::say(
        "The figures are the stand-in's own bill. For real pages, set ZENROWS_API_KEY and type\n  \
         retrywise run urls.txt --out job --escalate",
    );
    Ok(Exit::Success)
}

async fn start(scenario: Scenario) -> std::result::Result<Sandbox, StartError> {
    Sandbox::builder(scenario).start((Ipv4Addr::LOCALHOST, 0)).await
}

fn client(sandbox: &Sandbox, policy: Policy) -> anyhow::Result<Client> {
    let builder = Client::builder(Provider::ZENROWS).api_key("demo").base_url(sandbox.base_url());
    Ok(builder.policy(policy).build()?)
}

/// What `retrywise run` does, in a folder that is gone afterwards.
async fn run_a_job(sandbox: &Sandbox, urls: &[String]) -> Result<Option<Stopped>> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let input = scratch.path().join("urls.txt");
    std::fs::write(&input, urls.join("\n"))?;
    let client = client(sandbox, Policy::default().timeout(TIMEOUT))?;
    let plan = Plan::new(Source::File(input));
    let job = Job::open(&scratch.path().join("job"), plan, client.executor().rules())?;
    let settings = Settings { patience: PATIENCE, ..Settings::default() };
    let finished = job::run(job, &client, settings, Interrupts::listen()?, false).await?;
    console::say(job::summary::totals(&finished.status, None));
    match finished.stopped {
        Some(Stopped::Disk(error)) => Err(error).or_exit(Exit::Failed),
        stopped => Ok(stopped),
    }
}
