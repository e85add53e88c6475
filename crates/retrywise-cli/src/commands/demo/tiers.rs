//! The demo's second part: real pages and the bill, on hosts that need different tiers.

use std::time::Duration;

use retrywise::{Money, Policy};
use retrywise_lab::{CREDITS_PER_DOLLAR, PAGE_TEXT, Sandbox, Scenario, plain_loop};
use tokio::task::JoinSet;

use super::{client, start};
use crate::show;

pub(super) const URLS: usize = 1000;
const SCENARIO: Scenario = Scenario::Tiers;
const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs the three clients side by side, and gives the table of their bills.
pub(super) async fn compare() -> anyhow::Result<String> {
    let (urls, slots) = (SCENARIO.urls(URLS), SCENARIO.slots() as usize);
    let (cheapest, dearest, ours) =
        tokio::try_join!(start(SCENARIO), start(SCENARIO), start(SCENARIO))?;
    let dearest_url = format!("{}?js_render=true&premium_proxy=true", dearest.base_url());
    let done = tokio::join!(
        plain_loop(cheapest.base_url(), &urls, slots, TIMEOUT),
        plain_loop(&dearest_url, &urls, slots, TIMEOUT),
        escalate(&ours, &urls),
    );
    let dollar: Money = "1".parse()?;
    let row = |(name, done, sandbox): (&str, u64, Sandbox)| {
        let bill = sandbox.bill().total;
        let figures = [done, bill.pages, bill.junk, bill.credits].map(show::number);
        let money = format!("${}", dollar.scaled(bill.credits, CREDITS_PER_DOLLAR));
        [&[name.to_owned()], &figures[..], &[money]].concat()
    };
    let rows = [
        ("plain loop, cheapest tier", done.0?, cheapest),
        ("plain loop, dearest tier", done.1?, dearest),
        ("retrywise --escalate", done.2?, ours),
    ];
    let heading = ["", "called done", "real pages", "junk paid for", "credits", "bill"];
    Ok(show::table(&heading, rows.map(row)))
}

/// Returns how many pages passed the checks.
async fn escalate(sandbox: &Sandbox, urls: &[String]) -> anyhow::Result<u64> {
    let policy = Policy::default().escalate(true).expect_text([PAGE_TEXT]);
    let client = client(sandbox, policy.concurrency(SCENARIO.slots()))?;
    let mut pages = 0;
    let mut waiting = urls.iter().map(|url| client.get(url).send());
    let mut calls: JoinSet<_> = waiting.by_ref().take(SCENARIO.slots() as usize).collect();
    while let Some(ended) = calls.join_next().await {
        pages += u64::from(ended?.is_ok());
        if let Some(call) = waiting.next() {
            calls.spawn(call);
        }
    }
    Ok(pages)
}
