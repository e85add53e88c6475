//! What a job or a ledger has spent, in the one form that both can be summed in.

use super::{Cost, Money, Time};

/// Some tries of one day, host and route.
#[derive(Clone, Copy, Debug)]
pub struct BillLine<'a> {
    /// A moment of that day, by UTC.
    pub day: Time,
    /// The tries are old, and may be of any day of that month.
    pub is_a_month: bool,
    /// The account's name in the policy. Each name is empty where it is not known.
    pub account: &'a str,
    /// The target's host.
    pub host: &'a str,
    /// The route's name.
    pub route: &'a str,
    /// How many there are.
    pub tries: u64,
    /// What they cost,
    pub cost: Cost,
    /// and that in money at the prices of the time, if there were any.
    pub money: Option<Money>,
}
