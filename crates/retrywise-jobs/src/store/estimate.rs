//! What the pending requests can cost.

use retrywise_core::secrets::blank_url;
use retrywise_core::{Cost, Fetch, Money, Offer, RequestError, Rules, Tariff};
use retrywise_input::Defaults;
use rusqlite::Connection;

use super::fields::FieldsColumn;
use crate::error::Error;

/// What the pending requests cost if no route charges any of them twice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// How many they are.
    pub pending: u64,
    /// If the cheapest route gets every page.
    pub least: Bound,
    /// If every route is paid for.
    pub most: Bound,
    /// The most that one try can cost.
    pub(crate) dearest: Bound,
}

/// An amount in credits, and in money if those have a price. Bytes cannot be known beforehand.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs, reason = "the type's own line names both")]
pub struct Bound {
    pub credits: u64,
    pub cost: Option<Money>,
}

impl Bound {
    fn new(credits: u64, per_1000: Option<Money>) -> Self {
        let tariff = Tariff { per_1000, per_gb: None };
        Self { credits, cost: tariff.of(Cost::new(credits, 0, 0)) }
    }

    fn add(&mut self, other: Self) {
        self.credits = self.credits.saturating_add(other.credits);
        self.cost = self.cost.into_iter().chain(other.cost).reduce(std::ops::Add::add);
    }
}

impl Estimate {
    pub(super) fn of(db: &Connection, rules: &Rules, job: &Defaults) -> Result<Self, Error> {
        const PENDING: &str = "WHERE state IN ('pending', 'held')";
        if !rules.shapes_requests() {
            let select = format!(
                "SELECT count(*), coalesce(sum(least), 0), coalesce(sum(most), 0),
                     coalesce(max(most), 0) FROM requests JOIN lanes ON lanes.id = lane {PENDING}"
            );
            let (pending, least, most, dearest) =
                db.query_row(&select, [], |row| row.try_into())?;
            let [least, most, dearest] =
                [least, most, dearest].map(|it| Bound::new(it, rules.tariff().per_1000));
            return Ok(Self { pending, least, most, dearest });
        }
        let mut estimate = Self::default();
        let mut select = db.prepare(&format!("SELECT url, fields FROM requests {PENDING}"))?;
        for row in select.query_map([], |row| <(String, FieldsColumn)>::try_from(row))? {
            let (url, FieldsColumn(fields)) = row?;
            let fetch = fields.request(&url, job).and_then(|request| Fetch::new(rules, request));
            let refuse = |why: RequestError| Error::NoRoute {
                url: blank_url(&url),
                problem: why.to_string(),
            };
            estimate.add(&fetch.map_err(refuse)?.offers());
        }
        Ok(estimate)
    }

    fn add(&mut self, offers: &[Offer<'_>]) {
        self.pending += 1;
        if let Some(first) = offers.first() {
            self.least.add(Bound::new(first.terms.price.least, first.tariff.per_1000));
        }
        for offer in offers {
            let most = Bound::new(offer.terms.price.most, offer.tariff.per_1000);
            self.most.add(most);
            self.dearest.credits = self.dearest.credits.max(most.credits);
            self.dearest.cost = self.dearest.cost.max(most.cost);
        }
    }
}
