//! What a crawl has spent, as a record that its next process carries on from.

use std::collections::BTreeMap;

use retrywise_core::{Cost, Time};
use serde::{Deserialize, Serialize};

use crate::{Checked, Client};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    at: Time,
    accounts: BTreeMap<String, Spent>,
}

#[derive(Serialize, Deserialize)]
struct Spent {
    #[serde(flatten)]
    cost: Cost,
    money: String,
}

impl<W: Clone> Client<W> {
    /// What the caps have counted, as JSON. Tries in flight are in it as maybe charged, since the
    /// process may die before they end.
    pub fn spend_record(&self) -> String {
        let at = self.now();
        let usages: Vec<_> = self.lock().engine.usages(at).collect();
        let accounts = self.rules.account_names().zip(self.rules.accounts()).zip(usages);
        let accounts = accounts.map(|((name, rules), usage)| {
            let in_flight = Cost::new(0, usage.reserved, 0);
            let money =
                usage.money.unwrap_or_default() + rules.tariff().of(in_flight).unwrap_or_default();
            (name.to_owned(), Spent { cost: usage.spent + in_flight, money: money.exact() })
        });
        let record = Record { format: FORMAT, at, accounts: accounts.collect() };
        serde_json::to_string(&record).expect("its keys are text")
    }

    /// Counts an earlier process's [`Self::spend_record`], unless its `spend.period` is over.
    pub fn carry_over(&self, record: &[u8]) -> Checked<()> {
        let Record { format, at, accounts } = serde_json::from_slice(record)?;
        if format != FORMAT {
            return Err(format!("it has format {format}, which needs a newer retrywise").into());
        }
        if self.rules.period_start(self.now()).is_some_and(|start| at < start) {
            return Ok(());
        }
        for (name, Spent { cost, money }) in accounts {
            // The caps are over all accounts, so any can stand for one that has left the policy.
            let account = self.rules.account_names().position(|known| known == name).unwrap_or(0);
            self.lock().engine.spent_before(account, cost, money.parse()?);
        }
        Ok(())
    }
}
