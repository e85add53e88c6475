//! `retrywise account --check`: buys a few pages, and holds our count against the vendor's.

use std::time::Duration;

use anyhow::anyhow;
use retrywise::{Client, Cost, Error, Money, Policy, Try};
use retrywise_core::{Balance, Rules};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Account, ask};
use crate::exit::{Exit, OrExit, Result};
use crate::{call, console, show};

const PAGES: u64 = 3;
/// One vendor's count is up to 15 s old, and another may be asked only six times a minute.
const LONGEST_GAP: Duration = Duration::from_secs(15);
const READINGS: u32 = 6;
/// Nothing may be bought twice for one page, or come from a cache.
const SETTINGS: [(&str, &str); 3] =
    [("cache.dir", "none"), ("bad_page_retries", "0"), ("retry_uncertain", "false")];

/// One account's part in the check.
struct Comparison<'a> {
    place: usize,
    name: &'a str,
    rules: &'a Rules,
    tries: Vec<Try>,
    before: Balance,
    after: Balance,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Agrees,
    VendorCountsMore,
    VendorCountsLess,
    Unknown,
}

pub(super) async fn run(args: &Account, url: &str, policy: Policy) -> Result<Exit> {
    let own = SETTINGS
        .into_iter()
        .try_fold(Policy::default(), |own, (key, value)| own.set(key, value))?;
    let client = args.provider.client(own.over(policy))?.build()?;
    let rules = client.executor().rules();
    let parts = args.request.read(rules.provider(), rules.max_body_bytes())?;
    let request = || call::request(&client, url.to_owned(), parts.clone()).fallback(false);
    let fetch = request().into_fetch()?;
    let offers = fetch.offers();
    // A page may be bought once on each route.
    let for_a_page: u64 = offers.iter().map(|offer| offer.terms.price.most).sum();
    let cap = (for_a_page * PAGES).min(rules.max_credits().unwrap_or(u64::MAX));
    console::say(format_args!(
        "This buys the page up to {PAGES} times, for at most {}. Let nothing else use the account meanwhile.",
        show::count(cap, "credit", "credits")
    ));
    if args.dry_run {
        return Ok(Exit::Success);
    }
    client.executor().check_store()?;

    let mut comparisons = Vec::new();
    let accounts = rules.account_names().zip(rules.accounts()).enumerate();
    for (place, (name, rules)) in
        accounts.filter(|(_, (_, rules))| rules.provider().has_a_counter())
    {
        let before =
            ask(&client, place).await.map_err(|why| anyhow!("{name}: {why}. Nothing was bought"));
        let before = before.or_exit(Exit::Failed)?;
        comparisons.push(Comparison {
            place,
            name,
            rules,
            tries: Vec::new(),
            before,
            after: before,
        });
    }
    let mut spent = 0;
    for _ in 0..PAGES {
        let report = match request().await {
            Ok(page) => page.report().clone(),
            Err(Error::Failed(failed)) => {
                console::warn(format_args!("no page came: {}", failed.report()));
                failed.report().clone()
            }
            Err(unsent) => return Err(unsent.into()),
        };
        for tried in report.tries() {
            let account =
                offers.iter().find(|offer| offer.route == tried.route).map(|offer| offer.account);
            let own = comparisons.iter_mut().find(|comparison| Some(comparison.place) == account);
            own.into_iter().for_each(|comparison| comparison.tries.push(tried.clone()));
        }
        spent += report.cost().credits_at_most();
        // A vendor may bill more than its profile says, which is one thing that this looks for.
        if report.tries().is_empty()
            || spent + for_a_page.max(report.cost().credits_at_most()) > for_a_page * PAGES
        {
            break;
        }
    }
    for unused in comparisons.iter().filter(|comparison| comparison.tries.is_empty()) {
        console::warn(format_args!("no try went through {}, so that is not checked", unused.name));
    }
    comparisons.retain(|comparison| !comparison.tries.is_empty());
    if comparisons.is_empty() {
        return Err(anyhow!("no try went through an account that has a count to ask for"))
            .or_exit(Exit::Failed);
    }

    console::say(format_args!(
        "Waiting up to {} for the vendor's count.",
        show::duration(args.lag)
    ));
    await_the_counts(&client, &mut comparisons, args.lag).await;
    match args.json {
        true => {
            console::print_json(&comparisons.iter().map(Comparison::as_json).collect::<Vec<_>>())?
        }
        false => {
            console::print_text(&comparisons.iter().map(Comparison::in_words).collect::<String>())?
        }
    }
    let all_agree = comparisons.iter().all(|comparison| comparison.finding() == Finding::Agrees);
    Ok(if all_agree { Exit::Success } else { Exit::Failed })
}

/// A count that lags may pass ours on its way up, so it must agree twice in a row.
async fn await_the_counts(client: &Client, comparisons: &mut [Comparison<'_>], lag: Duration) {
    let (deadline, gap) = (Instant::now() + lag, (lag / READINGS).min(LONGEST_GAP));
    loop {
        let mut has_settled = true;
        for comparison in &mut *comparisons {
            let reading = ask(client, comparison.place).await.inspect_err(|why| console::warn(why));
            let earlier = comparison.counted();
            comparison.after = reading.clone().unwrap_or(comparison.after);
            has_settled &= reading.is_ok()
                && comparison.finding() == Finding::Agrees
                && comparison.counted() == earlier;
        }
        if has_settled || Instant::now() >= deadline {
            return;
        }
        sleep(gap).await;
    }
}

impl Comparison<'_> {
    fn ours(&self) -> Cost {
        self.tries.iter().map(|tried| tried.verdict.cost).sum()
    }

    /// The vendor's credits and money, as far as it gives them.
    fn counted(&self) -> (Option<u64>, Option<Money>) {
        (self.after.credits_since(&self.before), self.after.money_since(&self.before))
    }

    fn finding(&self) -> Finding {
        let ours = self.ours();
        match (self.counted(), self.rules.tariff().of(ours)) {
            _ if ours.credits_at_most() == 0
                && self.counted().0.is_none_or(|theirs| theirs == 0) =>
            {
                Finding::Unknown
            }
            ((Some(theirs), _), _) if theirs > ours.credits_at_most() => Finding::VendorCountsMore,
            ((Some(theirs), _), _) if theirs < ours.credits => Finding::VendorCountsLess,
            ((Some(_), _), _) => Finding::Agrees,
            // The user's price for such a vendor is the most that a page can cost.
            ((_, Some(theirs)), Some(most)) if theirs > most => Finding::VendorCountsMore,
            ((_, Some(theirs)), Some(_)) if theirs > Money::default() => Finding::Agrees,
            _ => Finding::Unknown,
        }
    }

    fn meaning(&self) -> &'static str {
        match (self.finding(), self.counted()) {
            (Finding::Agrees, _) => "The counts agree.",
            (Finding::VendorCountsMore, _) => {
                "The vendor counts more than we do, so a cap could be passed. Unless something else used the account meanwhile, please report this."
            }
            (Finding::VendorCountsLess, _) => {
                "The vendor counts less than we do. Its count may still lag: try a longer --lag. If that stays so, please report this."
            }
            _ if self.ours().credits_at_most() == 0 => {
                "Nothing was charged, so there is nothing to compare. Try a URL that gives a page."
            }
            (_, (None, None)) => "The vendor's count went down, as when a plan renews. Try again.",
            _ if self.rules.tariff().per_1000.is_none() => {
                "The vendor counts money. Give --price-per-1000 to compare that with ours."
            }
            _ => "The vendor's count has not moved. It may lag, or be too coarse for so few pages.",
        }
    }

    /// It has no key, no address, and no word from the vendor or the user but a provider's name.
    fn in_words(&self) -> String {
        let provider = self.rules.provider();
        let file =
            if retrywise::Provider::ALL.contains(&provider) { "built in" } else { "from a file" };
        let tries = self.tries.iter().map(|Try { verdict, route, .. }| {
            let outcome = verdict
                .status
                .map(|status| status.to_string())
                .or(verdict.failure.map(|failure| failure.name().to_owned()));
            format!(
                "  try on {route}: {}, {}\n",
                outcome.unwrap_or_default(),
                show::credits(verdict.cost)
            )
        });
        let our_money = self.rules.tariff().of(self.ours()).map(|money| format!(", or {money}"));
        let theirs = match self.counted() {
            (Some(credits), _) => show::count(credits, "credit", "credits"),
            (None, money) => {
                money.map_or("unknown".to_owned(), |money| format!("{money} in money"))
            }
        };
        format!(
            "retrywise {}, profile {provider} ({file})\n{}  our count: {}{}\n  the vendor's: {theirs}\n{}\n",
            env!("CARGO_PKG_VERSION"),
            tries.collect::<String>(),
            show::credits(self.ours()),
            our_money.unwrap_or_default(),
            self.meaning()
        )
    }

    fn as_json(&self) -> Value {
        let (ours, (credits, money)) = (self.ours(), self.counted());
        let tries = self.tries.iter().map(|Try { verdict, route, .. }| {
            json!({ "route": route, "status": verdict.status, "credits": verdict.cost.credits, "credits_uncertain": verdict.cost.credits_uncertain })
        });
        json!({
            "account": self.name,
            "provider": self.rules.provider().name(),
            "version": env!("CARGO_PKG_VERSION"),
            "tries": tries.collect::<Vec<_>>(),
            "credits": ours.credits,
            "credits_uncertain": ours.credits_uncertain,
            "cost": self.rules.tariff().of(ours),
            "vendor_credits": credits,
            "vendor_cost": money,
            "agrees": (self.finding() != Finding::Unknown).then(|| self.finding() == Finding::Agrees),
            "meaning": self.meaning(),
        })
    }
}
