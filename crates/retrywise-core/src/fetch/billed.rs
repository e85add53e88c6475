//! A fetch's tries as the lines of a bill.

use std::borrow::Cow;

use super::Fetch;
use crate::types::{Cost, Time};

/// One try on a bill.
#[derive(Clone, Debug, PartialEq)]
pub struct Billed {
    /// Its place among [`Rules::accounts`](crate::policy::Rules::accounts).
    pub account: usize,
    /// The name of its route.
    pub route: Cow<'static, str>,
    /// When it left.
    pub sent: Time,
    /// What it cost, or while it is in flight the most that it is expected to.
    pub cost: Cost,
}

impl Fetch {
    /// The try in flight, as it must stand on a bill in case its process dies.
    pub fn in_flight(&self) -> Option<Billed> {
        let (sent, cost) = self.call.reservation()?;
        Some(Billed { account: self.account, route: self.call.route.clone(), sent, cost })
    }

    /// The try that has ended since it was as `before`, unless that was never sent.
    pub fn settled_since(&self, before: &Self) -> Option<Billed> {
        let cost = self.tries().nth(before.tries().count())?.verdict.cost;
        Some(Billed { cost, ..before.in_flight()? })
    }
}
