//! `retrywise account`. Nothing else asks a vendor for its own count.

mod check;

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use retrywise::Client;
use retrywise_cache::now;
use retrywise_core::{Balance, DAY, Period, Rules, Time, parse_duration};
use serde_json::{Value, json};

use super::spend;
use crate::args::{PolicyArgs, ProviderArgs, RequestArgs};
use crate::exit::{Exit, Result};
use crate::{console, show};

const RECENT_DAYS: u32 = 7;

#[derive(clap::Args)]
pub(crate) struct Account {
    /// Jobs' folders and ledgers, to estimate daily spending from their last week [default: your
    /// ledger]
    #[arg(value_name = "PATH", conflicts_with = "check")]
    paths: Vec<PathBuf>,
    /// Buy this page three times, and compare the vendor's count with ours
    #[arg(long, value_name = "URL")]
    check: Option<String>,
    /// How long a check waits for the vendor's count to catch up
    #[arg(long, value_name = "DURATION", default_value = "90s", requires = "check", value_parser = parse_duration)]
    lag: Duration,
    /// Say what a check may cost, and send nothing
    #[arg(long, requires = "check")]
    dry_run: bool,
    /// Print a JSON array, with an object for each account
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

/// What a vendor says, and where that leads.
struct Outlook {
    balance: Balance,
    /// Credits a day, and whether that is the last week's by our own bills.
    pace: Option<(f64, bool)>,
}

impl Account {
    pub(super) async fn run(self) -> Result<Exit> {
        let (policy, rules) = self.provider.resolve(self.policy.read()?)?;
        if rules.is_offline() {
            Err(anyhow!("this asks the vendor, so it cannot be offline; leave offline out"))?;
        } else if !rules.accounts().any(|account| account.provider().has_a_counter()) {
            Err(anyhow!(no_counter(rules.accounts().next().unwrap_or(&rules))))?;
        } else if let Some(url) = &self.check {
            return check::run(&self, url, policy).await;
        }
        let client = self.provider.client_without_a_ledger(policy)?;
        let recent = self.recent_paces(&client, &rules)?;
        let (mut rows, mut exit) = (Vec::new(), Exit::Success);
        for (place, (name, account)) in rules.account_names().zip(rules.accounts()).enumerate() {
            let outlook = match account.provider().has_a_counter() {
                true => ask(&client, place).await.inspect_err(|_| exit = Exit::Failed),
                false => Err(no_counter(account)),
            };
            let outlook = outlook.map(|balance| Outlook::new(balance, account, recent[place]));
            match (self.json, outlook) {
                (true, Ok(outlook)) => rows.push(outlook.as_json(name)),
                (true, Err(why)) => rows.push(json!({ "account": name, "error": why })),
                (false, Ok(outlook)) => console::print_text(&outlook.in_words(name))?,
                (false, Err(why)) if account.provider().has_a_counter() => {
                    console::error(format_args!("{name}: {why}"))
                }
                (false, Err(why)) => console::print_text(&format!("{name}: {why}.\n"))?,
            }
        }
        if self.json {
            console::print_json(&rows)?;
        }
        Ok(exit)
    }

    /// Each account's credits a day over the last week, or since its first day in that week.
    fn recent_paces(&self, client: &Client, rules: &Rules) -> Result<Vec<f64>> {
        let ledger = spend::ledger_of(rules);
        let paths = if self.paths.is_empty() {
            Vec::from_iter(ledger.exists().then_some(ledger))
        } else {
            self.paths.clone()
        };
        let accounts: Vec<_> = rules.account_names().zip(client.executor().tags()).collect();
        let (now, mut spent) = (now(), vec![(0.0, DAY); accounts.len()]);
        spend::each_line(&paths, |line, tag| {
            let is_its =
                |(name, own): &(&str, String)| tag.map_or(*name == line.account, |tag| tag == own);
            let age = now.since(Period::Every(DAY).around(line.day).start);
            if let Some(place) =
                accounts.iter().position(is_its).filter(|_| age < DAY * RECENT_DAYS)
            {
                let (credits, span) = &mut spent[place];
                *credits += line.cost.credits_at_most() as f64;
                *span = (*span).max(DAY * (age.div_duration_f64(DAY) as u32 + 1));
            }
        })?;
        Ok(spent.into_iter().map(|(credits, span)| credits / span.div_duration_f64(DAY)).collect())
    }
}

impl Outlook {
    /// The vendor's count has all the account's use, and our own bills the latest. The faster is the safer.
    fn new(mut balance: Balance, rules: &Rules, recent: f64) -> Self {
        let month = rules
            .capped_periods()
            .chain([rules.period()])
            .flatten()
            .find(|period| matches!(period, Period::Month(_)));
        if let Some(month) = month
            .map(|month| month.around(now()))
            .filter(|_| balance.since.or(balance.renews).is_none())
        {
            (balance.since, balance.renews) = (Some(month.start), Some(month.end));
        }
        let paces = [balance.pace(now()).map(|pace| (pace, false)), Some((recent, true))];
        let pace = paces.into_iter().flatten().filter(|&(pace, _)| pace > 0.0);
        Self { balance, pace: pace.reduce(|one, other| if other.0 > one.0 { other } else { one }) }
    }

    /// None if the plan renews first, or nothing says how fast it is used.
    fn runs_out(&self) -> Option<Time> {
        let days = self.balance.left? as f64 / self.pace?.0;
        let end =
            now() + Duration::try_from_secs_f64(days * DAY.as_secs_f64()).unwrap_or(Duration::MAX);
        Some(end).filter(|&end| self.balance.renews.is_none_or(|renews| end < renews))
    }

    fn in_words(&self, name: &str) -> String {
        let Balance { left, used, limit, key_left, money_left, money_used, since, renews, .. } =
            self.balance;
        let credits = |count| show::count(count, "credit", "credits");
        let since = since.map(|since| format!(" since {}", show::day(since))).unwrap_or_default();
        let of_the_plan =
            limit.map(|limit| format!(", of {}", show::number(limit))).unwrap_or_default();
        let sentences = [
            self.balance
                .is_inactive
                .then(|| "The vendor says that the plan is not active.".to_owned()),
            left.map(|left| format!("{} left{of_the_plan}.", credits(left))),
            used.filter(|_| left.is_none()).map(|used| format!("{} used{since}.", credits(used))),
            key_left.map(|left| format!("This key's own limit has {} left.", credits(left))),
            money_left.map(|money| format!("The balance is {money}.")),
            money_used.map(|money| format!("{money} has been spent{since}.")),
            renews.map(|at| format!("It renews on {}.", show::moment(at))),
            self.balance.concurrency.map(|slots| format!("It allows {slots} tries at once.")),
        ];
        let mut text =
            format!("{name}: {}\n", sentences.into_iter().flatten().collect::<Vec<_>>().join(" "));
        let forecast = match (left, self.pace) {
            (None, _) => "The vendor gives no credits left, so there is no forecast.".to_owned(),
            (Some(0), _) => "It has run out.".to_owned(),
            (_, None) if used == Some(0) => "Nothing has been used, so there is no pace to go by.".to_owned(),
            (_, None) => "To see how long it lasts, name your jobs' folders, or give spend.period and spend.renews_on.".to_owned(),
            (_, Some((pace, is_recent))) => {
                let span = if is_recent { " in your last week's bills" } else { &since };
                let end = self.runs_out().map_or("lasts until it renews".to_owned(), |end| format!("runs out on {}", show::day(end)));
                format!("At the pace{span}, about {} a day, it {end}.", credits(pace.ceil() as u64))
            }
        };
        let _ = writeln!(text, "  {forecast}");
        text
    }

    fn as_json(&self, name: &str) -> Value {
        let balance = &self.balance;
        json!({
            "account": name,
            "active": !balance.is_inactive,
            "credits_left": balance.left,
            "credits_used": balance.used,
            "credits_limit": balance.limit,
            "key_credits_left": balance.key_left,
            "money_left": balance.money_left,
            "money_used": balance.money_used,
            "renews_at": balance.renews.and_then(Time::rfc_3339),
            "concurrency": balance.concurrency,
            "credits_a_day": self.pace.map(|(pace, _)| pace.ceil() as u64),
            "runs_out_at": self.runs_out().and_then(Time::rfc_3339),
        })
    }
}

/// The error is in words that hold no secret.
async fn ask(client: &Client, account: usize) -> std::result::Result<Balance, String> {
    let provider = client
        .executor()
        .rules()
        .accounts()
        .nth(account)
        .map_or(client.provider(), Rules::provider);
    let (status, answer) = client.ask_the_vendor(account, console::warn).await?;
    let unreadable = || {
        format!(
            "the vendor's answer has no count where the profile of {provider} expects one; please report that"
        )
    };
    match status.as_u16() {
        200..300 => provider.balance(&answer, now()).ok_or_else(unreadable),
        401 | 403 => Err(format!("the vendor refused the key with {status}; check the key")),
        _ => Err(format!("the vendor answered {status}; try again later")),
    }
}

fn no_counter(account: &Rules) -> String {
    match account.provider() {
        provider if provider.is_api() => format!(
            "no address is known at which {provider} gives its count; add a [usage] table to its provider file"
        ),
        _ => "a site or a proxy has no count to ask for; `retrywise spend` has our own".to_owned(),
    }
}
