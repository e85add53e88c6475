//! One product's life, day by day. Any day can be asked for without living through those before it.

use super::Content;
use crate::dice::Dice;

const SOLD_OUT_PERCENT: usize = 8;
const WITHDRAWN_PERCENT: usize = 3;
/// Whether a product is withdrawn is drawn again after this many days.
const DAYS_A_SEASON: u32 = 30;
/// A product has one of these chances, in percent, that a night draws its price and stock again.
const NIGHTLY_PERCENT: [usize; 20] =
    [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2, 10, 10, 50];
/// In a shop with weekly offers, it has one of these chances of being among a week's.
const WEEKLY_PERCENT: [usize; 4] = [0, 0, 5, 30];

#[derive(Clone, Copy)]
pub(crate) struct Product {
    dice: Dice,
    nightly_percent: usize,
    weekly_percent: usize,
}

impl Product {
    pub(super) fn new(dice: Dice, has_weekly_offers: bool) -> Self {
        let weekly_percent =
            if has_weekly_offers { dice.pick("offers", &WEEKLY_PERCENT) } else { 0 };
        Self { dice, nightly_percent: dice.pick("pace", &NIGHTLY_PERCENT), weekly_percent }
    }

    /// What its URL answers on that day. None is a 404.
    pub(crate) fn on(self, day: u32) -> Option<Content> {
        let dice = self.dice;
        if self.is_withdrawn(day) {
            return dice.pick("farewell", &[None, Some(Content::Notice), Some(Content::Redirect)]);
        }
        let drawn = match self.nightly_percent {
            0 => 0,
            _ => latest(day, |day| self.is_drawn_again(day)),
        };
        let usual = 1000 + 100 * dice.percentile("price", 0);
        let price = usual - usual * dice.percentile("discount", drawn) / 400;
        let is_on_offer = dice.percentile("offer", day / 7) < self.weekly_percent;
        let cents = if is_on_offer { price * 4 / 5 } else { price } as u32;
        let is_in_stock = dice.percentile("stock", drawn) >= SOLD_OUT_PERCENT;
        let sku = (dice.roll("sku", 0) % 1_000_000) as u32;
        Some(Content::Product { sku, cents: is_in_stock.then_some(cents) })
    }

    /// The last day up to this one on which its price, stock or listing was set, offers aside.
    pub(super) fn last_edited(self, day: u32) -> u32 {
        latest(day, |day| self.is_drawn_again(day) || self.is_withdrawn(day - 1))
    }

    fn is_drawn_again(self, day: u32) -> bool {
        self.dice.percentile("edit", day) < self.nightly_percent
    }

    fn is_withdrawn(self, day: u32) -> bool {
        // Products do not all turn on the same day.
        let age = day.wrapping_add(self.dice.roll("age", 0) as u32);
        self.dice.percentile("withdrawn", age / DAYS_A_SEASON) < WITHDRAWN_PERCENT
    }
}

/// The last day from 1 to `day` on which something happened, or else 0.
fn latest(day: u32, happened: impl Fn(u32) -> bool) -> u32 {
    (1..=day).rev().find(|&day| happened(day)).unwrap_or(0)
}
