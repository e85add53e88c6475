//! `retrywise spend`

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, anyhow, ensure};
use retrywise::internal::{Book, Ledger};
use retrywise_core::{BillLine, Cost, DAY, LedgerSetting, Money, Period, Rules, Tariff, Time};
use retrywise_jobs::Snapshot;
use serde_json::{Map, Value, json};

use crate::args::{parse_time, rules_in};
use crate::exit::{Exit, Result};
use crate::{console, job, show};

#[derive(clap::Args)]
pub(crate) struct Spend {
    /// Jobs' folders and ledgers [default: the ledger in your state folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Also sum the ledger that this policy file names
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// What to group by, such as month,host
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "host")]
    by: Vec<By>,
    /// The first UTC day to count, such as 2027-01-31, or 30d for that long ago
    #[arg(long, value_name = "DATE", value_parser = parse_day)]
    since: Option<Time>,
    /// Stop before this day
    #[arg(long, value_name = "DATE", value_parser = parse_day)]
    until: Option<Time>,
    /// Print a JSON array, with an object for each row
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Host,
    Route,
    Account,
    Day,
    Month,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    tries: u64,
    cost: Cost,
    money: Option<Money>,
    /// Some of what it cost had no price.
    lacks_a_price: bool,
}

impl Spend {
    pub(super) fn run(self) -> Result<Exit> {
        let span = self.since.unwrap_or_default()..self.until.unwrap_or(Time::NEVER);
        if span.is_empty() {
            Err(anyhow!("--until is left out of the sum, so it must be a later day than --since"))?;
        }
        let (mut sums, mut rough_month) = (BTreeMap::<Vec<String>, Sum>::new(), None);
        each_line(&self.sources()?, |line, _| {
            let month = line.is_a_month.then(|| Period::Month(1).around(line.day));
            let is_cut = month.as_ref().is_some_and(|month| {
                let cuts = |edge| month.start < edge && edge < month.end;
                cuts(span.start)
                    || cuts(span.end)
                    || self.by.contains(&By::Day) && span.contains(&month.start)
            });
            rough_month = rough_month.max(is_cut.then_some(line.day));
            let line = BillLine { day: month.map_or(line.day, |month| month.start), ..line };
            if span.contains(&line.day) {
                sums.entry(self.by.iter().map(|by| by.of(&line)).collect()).or_default().add(&line);
            }
        })?;
        if let Some(day) = rough_month {
            console::warn(format_args!(
                "up to {}, tries are kept only by the month, and count as of its first day",
                &show::day(day)[..7]
            ));
        }
        let mut rows: Vec<_> = sums.into_iter().collect();
        let dates = self.by.iter().take_while(|by| matches!(by, By::Day | By::Month)).count();
        let size = |sum: &Sum| (sum.money, sum.cost.credits_at_most(), sum.cost.bytes);
        rows.sort_by(|(one, its), (other, others)| {
            one[..dates].cmp(&other[..dates]).then(size(others).cmp(&size(its)))
        });
        match self.json {
            true => {
                console::print_json(&rows.iter().map(|row| self.as_json(row)).collect::<Vec<_>>())?
            }
            false if rows.is_empty() => console::print("Nothing was spent.\n")?,
            false => console::print_text(&self.as_a_table(&rows))?,
        }
        if rows.iter().any(|(_, sum)| sum.lacks_a_price)
            && rows.iter().any(|(_, sum)| sum.money.is_some())
        {
            console::warn(
                "some of these credits were bought with no price set, and the cost leaves them out",
            );
        }
        Ok(Exit::Success)
    }

    fn sources(&self) -> anyhow::Result<Vec<PathBuf>> {
        let default = ledger_of(&rules_in(self.policy.as_deref())?);
        if !self.paths.is_empty() && self.policy.is_none() {
            return Ok(self.paths.clone());
        }
        ensure!(
            default.exists(),
            "name a job's folder or a ledger; there is no ledger at {}",
            default.display()
        );
        Ok(self.paths.iter().cloned().chain([default]).collect())
    }

    fn as_json(&self, (names, sum): &(Vec<String>, Sum)) -> Value {
        let names = self.by.iter().zip(names).map(|(by, name)| {
            (by.name().to_owned(), Some(name.as_str()).filter(|name| !name.is_empty()).into())
        });
        let amounts = [
            ("tries", json!(sum.tries)),
            ("credits", json!(sum.cost.credits)),
            ("credits_uncertain", json!(sum.cost.credits_uncertain)),
            ("bytes", json!(sum.cost.bytes)),
            ("cost", json!(sum.money)),
        ];
        Map::from_iter(names.chain(amounts.map(|(name, value)| (name.to_owned(), value)))).into()
    }

    fn as_a_table(&self, rows: &[(Vec<String>, Sum)]) -> String {
        let total = rows.iter().fold(Sum::default(), |total, &(_, sum)| total.and(sum));
        let is_shown =
            [true, true, true, total.cost.credits_uncertain > 0, true, total.money.is_some()];
        let names = self.by.iter().map(|by| by.name()).collect::<Vec<_>>().join(", ");
        let heading = [&*names, "tries", "credits", "perhaps more", "bytes", "cost"];
        let cells = |name: String, Sum { tries, cost, money, .. }| {
            let counts = [tries, cost.credits, cost.credits_uncertain].map(show::number);
            let rest =
                [show::bytes(cost.bytes), money.map_or("-".to_owned(), |money| money.to_string())];
            let cells = [name].into_iter().chain(counts).chain(rest);
            cells.zip(is_shown).filter_map(|(cell, is_shown)| is_shown.then_some(cell)).collect()
        };
        let named = |names: &[String]| {
            let names = names.iter().map(|name| if name.is_empty() { "(other)" } else { name });
            names.collect::<Vec<_>>().join("  ")
        };
        let heading: Vec<_> = heading
            .into_iter()
            .zip(is_shown)
            .filter_map(|(name, is_shown)| is_shown.then_some(name))
            .collect();
        let rows = rows.iter().map(|(names, sum)| cells(named(names), *sum));
        show::table(&heading, rows.chain([cells("total".to_owned(), total)]))
    }
}

impl By {
    fn name(self) -> &'static str {
        ["host", "route", "account", "day", "month"][self as usize]
    }

    fn of(self, line: &BillLine<'_>) -> String {
        match self {
            Self::Host => line.host.to_owned(),
            Self::Route => line.route.to_owned(),
            Self::Account => line.account.to_owned(),
            Self::Day => show::day(line.day),
            Self::Month => show::day(line.day)[..7].to_owned(),
        }
    }
}

impl Sum {
    fn add(&mut self, &BillLine { tries, cost, money, .. }: &BillLine<'_>) {
        let lacks_a_price = money.is_none() && cost.credits_at_most() > 0;
        *self = self.and(Self { tries, cost, money, lacks_a_price });
    }

    fn and(self, other: Self) -> Self {
        Self {
            tries: self.tries.saturating_add(other.tries),
            cost: self.cost + other.cost,
            money: self.money.into_iter().chain(other.money).reduce(|one, other| one + other),
            lacks_a_price: self.lacks_a_price || other.lacks_a_price,
        }
    }
}

/// Gives each try of these jobs and ledgers once, though a job's may be in a ledger too.
/// A ledger's lines come with their account's tag.
pub(super) fn each_line(
    paths: &[PathBuf],
    mut take: impl FnMut(BillLine<'_>, Option<&str>),
) -> Result<()> {
    let whole = |path: &PathBuf| {
        path.canonicalize().with_context(|| {
            format!("cannot find {}; name a job's folder or a ledger", path.display())
        })
    };
    let paths = paths.iter().map(whole).collect::<anyhow::Result<Vec<_>>>()?;
    let (mut ledgers, mut jobs) = (HashSet::new(), HashSet::new());
    for path in &paths {
        match ledger_at(path) {
            Some(ledger) => drop(ledgers.insert(ledger)),
            None if jobs.insert(retrywise_jobs::mark_of(path)) => {
                let snapshot = Snapshot::of(path, Tariff::default());
                snapshot.and_then(|job| job.bill(|line| take(line, None))).map_err(job::failure)?;
            }
            None => {}
        }
    }
    for ledger in ledgers {
        let unless_counted = |line: BillLine<'_>, tag: &str, job| {
            if !jobs.contains(&job) {
                take(line, Some(tag));
            }
        };
        let book = Book::open(&ledger)?;
        book.bill(unless_counted)?;
        if let unbilled @ 1.. = book.unbilled()? {
            console::warn(format_args!(
                "{} has counted {} with no site or day, which no sum has: they were stated, spent \
                 by a job before it joined, or put back after the file was lost",
                ledger.display(),
                show::count(unbilled, "credit", "credits")
            ));
        }
    }
    Ok(())
}

/// The ledger that these rules name, or else the one in the state folder.
pub(super) fn ledger_of(rules: &Rules) -> PathBuf {
    match rules.ledger() {
        LedgerSetting::File(file) => {
            let path = retrywise_cache::folder(file);
            ledger_at(&path).unwrap_or(path)
        }
        LedgerSetting::Auto | LedgerSetting::Off => Ledger::default_path(),
    }
}

/// None for a job's folder.
pub(super) fn ledger_at(path: &Path) -> Option<PathBuf> {
    let inside = path.join(Ledger::FILE_NAME);
    match path.is_dir() {
        true => (inside.exists() && !path.join("job.sqlite").exists()).then_some(inside),
        false => Some(path.to_owned()),
    }
}

/// A bill is kept by the day.
fn parse_day(text: &str) -> std::result::Result<Time, &'static str> {
    const FORM: &str = "give a date such as 2027-01-31, or a number of days such as 30d";
    let time = parse_time(text).map_err(|_| FORM)?;
    let time = Time::at(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
    let day = Period::Every(DAY).around(time).start;
    if day == time || text.ends_with('d') { Ok(day) } else { Err(FORM) }
}
