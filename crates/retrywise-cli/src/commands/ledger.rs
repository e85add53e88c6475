//! `retrywise ledger`

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use retrywise::internal::{Book, Entry};
use retrywise_cache::now;
use retrywise_core::{Cost, Count, Period, Provider, Rules, Time, parse_size};
use serde_json::{Value, json};

use super::spend::{ledger_at, ledger_of};
use crate::args::{PolicyArgs, ProviderArgs, rules_in};
use crate::exit::{self, Exit};
use crate::{console, show};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct LedgerCommand {
    /// The ledger [default: the one in your state folder]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Use the ledger that this policy file names
    #[arg(long, value_name = "FILE", conflicts_with = "file")]
    policy: Option<PathBuf>,
    /// Print a JSON array, with an object for each count
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    set: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Correct a count, as from the vendor's dashboard. Processes that are running take it up
    Set(Box<Set>),
}

#[derive(clap::Args)]
#[command(
    after_help = "It takes the flags of the command whose cap it corrects, such as --policy, \
    --ledger, --provider and --base-url, and finds the account by them and by its key."
)]
struct Set {
    /// What has been spent: credits, or with direct a size such as 2GB
    #[arg(value_name = "AMOUNT")]
    amount: String,
    /// The account's name, from `retrywise ledger` or the policy [default: your key's account]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// Which count to correct, if the account has several: month, 1d, none or as listed
    #[arg(long, value_name = "PERIOD")]
    period: Option<String>,
    #[command(flatten)]
    provider: ProviderArgs,
    #[command(flatten)]
    policy: PolicyArgs,
}

impl LedgerCommand {
    pub(super) fn run(self) -> exit::Result<Exit> {
        let text = match self.set {
            Some(Action::Set(set)) => set.run()?,
            None => self.show()?,
        };
        console::print_text(&text)?;
        Ok(Exit::Success)
    }

    fn show(&self) -> Result<String> {
        let path = match &self.file {
            Some(path) => ledger_at(path).unwrap_or_else(|| path.clone()),
            None => ledger_of(&rules_in(self.policy.as_deref())?),
        };
        let accounts = match self.file.is_none() && !path.exists() {
            true => Vec::new(),
            false => Book::open(&path)?.accounts()?,
        };
        let mut rows = Vec::new();
        for Entry { tag, provider, mut record } in accounts {
            let (name, counts) = (Book::name(&provider, &tag), shown(record.counts(now())));
            let reserved = record.reserved();
            let is_in_use = reserved != Cost::default()
                || record.has_spent(provider.parse().unwrap_or(Provider::ZENROWS));
            rows.extend(
                counts
                    .into_iter()
                    .filter(|_| is_in_use)
                    .map(|(_, count)| (name.clone(), count, reserved)),
            );
        }
        if self.json {
            return Ok(format!("{}\n", rows.iter().map(as_json).collect::<Value>()));
        } else if rows.is_empty() {
            return Ok(format!("Nothing has been counted in {}.\n", path.display()));
        }
        let heading = ["account", "period", "credits", "in flight", "bytes", "starts afresh"];
        let rows = rows.into_iter().map(|(name, count, reserved)| {
            let renews = count.period_ends.map_or("never".to_owned(), show::moment);
            let spent = show::number(count.spent.credits_at_most());
            let reserved = match reserved.credits_at_most() {
                0 if reserved.bytes > 0 => show::bytes(reserved.bytes),
                credits => show::number(credits),
            };
            vec![name, period_of(&count), spent, reserved, show::bytes(count.spent.bytes), renews]
        });
        Ok(format!("The ledger is {}.\n{}", path.display(), show::table(&heading, rows)))
    }
}

impl Set {
    fn run(&self) -> Result<String> {
        let (policy, rules) = self.provider.resolve(self.policy.read()?)?;
        let path = ledger_of(&rules);
        let listed = if path.exists() { Book::open(&path)?.accounts()? } else { Vec::new() };
        let is_named =
            |entry: &&Entry| self.account == Some(Book::name(&entry.provider, &entry.tag));
        let (tag, provider, own_rules) = match listed.iter().find(is_named) {
            Some(entry) => (entry.tag.clone(), entry.provider.clone(), None),
            None => {
                let (place, own) = self.account_in(&rules)?;
                let client = self.provider.client_without_a_ledger(policy)?;
                let tag = client.executor().tags().nth(place).unwrap_or_default();
                (tag, own.provider().name().to_owned(), Some(own))
            }
        };
        let (name, is_in_bytes) =
            (Book::name(&provider, &tag), provider == Provider::DIRECT.name());
        let amount = match is_in_bytes {
            true => parse_size(&self.amount)?,
            false => self.amount.replace(',', "").parse().ok().with_context(|| {
                format!("{name} is counted in credits; give a whole number, such as 1200")
            })?,
        };
        ensure!(
            own_rules.is_none_or(Rules::has_a_cap) || listed.iter().any(|entry| entry.tag == tag),
            "{} has no count for {name}; give the policy or the flags of its cap, such as \
             --max-credits, --set spend.period=month and any --base-url",
            path.display()
        );
        let words = |cost: Cost| match is_in_bytes {
            true => show::bytes(cost.bytes),
            false => show::count(cost.credits_at_most(), "credit", "credits"),
        };
        Book::make(&path)?.change((&tag, &provider), own_rules, |record, now| {
            let (place, count) = self.choose(&name, shown(record.counts(now)), own_rules)?;
            let spent = match is_in_bytes {
                true => Cost::new(0, 0, amount),
                false => Cost::new(amount, 0, count.spent.bytes),
            };
            record.correct(place, spent, now);
            let span = count
                .period_ends
                .map_or("in all".to_owned(), |end| format!("until {}", show::moment(end)));
            Ok(format!(
                "{name} has spent {} {span}. The ledger {} had {}.\n",
                words(spent),
                path.display(),
                words(count.spent)
            ))
        })?
    }

    fn account_in<'a>(&self, rules: &'a Rules) -> Result<(usize, &'a Rules)> {
        let names: Vec<_> = rules.account_names().collect();
        let place = match &self.account {
            None if names.len() > 1 => {
                bail!("say which account with --account: one of {}", names.join(", "))
            }
            None => Some(0),
            Some(wanted) => names.iter().position(|name| name == wanted),
        };
        place.zip(place.and_then(|place| rules.accounts().nth(place))).with_context(|| {
            format!(
                "there is no account {:?}; `retrywise ledger` lists them",
                self.account.as_deref().unwrap_or_default()
            )
        })
    }

    /// The count that `--period` names, or else that of the policy's cap, or else the only one.
    fn choose(
        &self,
        name: &str,
        mut counts: Vec<(usize, Count)>,
        rules: Option<&Rules>,
    ) -> Result<(usize, Count)> {
        let periods: Vec<_> = counts.iter().map(|(_, count)| period_of(count)).collect();
        let capped: Vec<_> = rules.iter().flat_map(|rules| rules.capped_periods()).collect();
        counts.retain(|(_, count)| match &self.period {
            Some(period) => {
                [period_of(count), count.period.map(|own| own.to_string()).unwrap_or_default()]
                    .contains(period)
            }
            None => capped.is_empty() || capped.contains(&count.period),
        });
        counts.pop().filter(|_| counts.is_empty()).ok_or_else(|| {
            anyhow!("say which count of {name} with --period: it has {}. For a new one, give the cap's own policy or flags", periods.join(" and "))
        })
    }
}

/// The counts that caps have used, or else that of all its spend, each with its place.
fn shown<'a>(counts: impl Iterator<Item = &'a Count>) -> Vec<(usize, Count)> {
    let mut counts: Vec<_> = counts.cloned().enumerate().collect();
    let has_a_cap = counts.iter().any(|(_, count)| count.is_capped);
    counts.retain(|(_, count)| count.is_capped || !has_a_cap && count.period_ends.is_none());
    counts.sort_by_key(|(_, count)| count.period_ends);
    counts
}

fn period_of(count: &Count) -> String {
    match count.period {
        Some(Period::Month(day @ 2..)) => format!("month:{day}"),
        period => period.map_or("none".to_owned(), |period| period.to_string()),
    }
}

fn as_json((account, count, reserved): &(String, Count, Cost)) -> Value {
    json!({
        "account": account,
        "period": count.period.map(|period| period.to_string()),
        "renews_at": count.period_ends.and_then(Time::rfc_3339),
        "credits": count.spent.credits,
        "credits_uncertain": count.spent.credits_uncertain,
        "credits_reserved": reserved.credits_at_most(),
        "bytes": count.spent.bytes,
    })
}
