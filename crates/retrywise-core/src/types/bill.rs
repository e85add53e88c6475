//! A line of a bill. Jobs and ledgers both report their spend in this form, so it can be summed.

use super::{Cost, Money, Time};

/// Some tries of one day, host and route.
#[derive(Clone, Copy, Debug)]
pub struct BillLine<'a> {
    /// A moment within the UTC day of the tries.
    pub day: Time,
    /// The tries are old enough to have been merged by month, so `day` gives only the month.
    pub is_a_month: bool,
    /// The account's name in the policy. Each name is empty where it is not known.
    pub account: &'a str,
    /// The target's host.
    pub host: &'a str,
    /// The route's name.
    pub route: &'a str,
    /// How many tries there are.
    pub tries: u64,
    /// What the tries cost.
    pub cost: Cost,
    /// `cost` in money, at the prices of the time, if there were any.
    pub money: Option<Money>,
}
