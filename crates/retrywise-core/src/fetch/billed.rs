//! A fetch's tries as the lines of a bill.

use std::borrow::Cow;

use super::Fetch;
use crate::types::{Cost, Time};

/// One try on a bill.
#[derive(Clone, Debug, PartialEq)]
pub struct Billed {
    /// The index of the try's account in [`Rules::accounts`](crate::policy::Rules::accounts).
    pub account: usize,
    /// The name of the try's route.
    pub route: Cow<'static, str>,
    /// When the try was sent.
    pub sent: Time,
    /// What the try cost. While it is in flight, the most that it is expected to cost.
    pub cost: Cost,
}

impl Fetch {
    /// The try in flight, at its worst-case cost. Store this before sending, so that the bill still
    /// covers the try if the process dies.
    pub fn in_flight(&self) -> Option<Billed> {
        let (sent, cost) = self.call.reservation()?;
        Some(Billed { account: self.account, route: self.call.route.clone(), sent, cost })
    }

    /// The try that has ended since the snapshot `before` was cloned. None if that try was
    /// withdrawn.
    pub fn settled_since(&self, before: &Self) -> Option<Billed> {
        let cost = self.tries().nth(before.tries().count())?.verdict.cost;
        Some(Billed { cost, ..before.in_flight()? })
    }
}
