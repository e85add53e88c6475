//! What some steps change in a ledger's bill.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use retrywise_core::{Billed, Fault, Fetch, Money};

use super::Share;

/// A try is billed at its worst case as it leaves, and that is put right when it ends. So the tries
/// of a process that dies stay on the bill.
#[derive(Clone, Default)]
pub(crate) struct Bill(pub(crate) BTreeMap<Line, Amounts>);

/// What a line of the bill is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    /// Days since the Unix epoch.
    pub(crate) day: u64,
    pub(crate) tag: String,
    pub(crate) account: String,
    pub(crate) host: String,
    pub(crate) route: Cow<'static, str>,
    pub(crate) job: i64,
    pub(crate) prices: [Option<Money>; 2],
}

/// Tries, credits, uncertain credits and bytes to add.
pub(crate) type Amounts = [i64; 4];

impl Bill {
    /// Takes in one step of a fetch.
    pub(super) fn follow(&mut self, shares: &[Arc<Share>], before: &Fetch, after: &Fetch) {
        let (was, is) = (before.in_flight(), after.in_flight());
        if was == is {
            return;
        }
        // Anyone can make up keys at a gateway, and those must not fill the bill.
        let is_a_refused_key = after.tries().next_back().is_some_and(|last| {
            last.verdict.fault == Fault::Account && last.verdict.cost.credits_at_most() == 0
        });
        let settled = after.settled_since(before).filter(|_| !is_a_refused_key);
        for (sign, billed) in [(-1, was), (1, settled), (1, is)] {
            let Some(Billed { account, route, sent, cost }) = billed else { continue };
            let Share { keys, .. } = &*shares[account];
            let tariff = keys.rules.tariff();
            let line = Line {
                day: sent.day(),
                tag: keys.tag.clone(),
                account: keys.name.clone(),
                host: before.request().host().to_owned(),
                route,
                job: shares[account].job(),
                prices: [tariff.per_1000, tariff.per_gb],
            };
            let amounts = [1, cost.credits, cost.credits_uncertain, cost.bytes];
            // No sum of these can pass what SQLite holds.
            let amounts = amounts.map(|amount| sign * amount.min(1 << 40).cast_signed());
            let sums = self.0.entry(line).or_default();
            sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
        }
    }
}
