//! What the pending requests can cost.

use retrywise_core::secrets::blank_url;
use retrywise_core::{Cost, Fetch, Money, Tariff};
use rusqlite::Connection;

use super::due::Named;
use super::parts::PartsColumn;
use super::{Setup, StoredRequest};
use crate::error::Error;

/// What the pending requests cost if no route charges any of them twice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimate {
    /// How many requests are pending.
    pub pending: u64,
    /// How many pending requests the cache has, at no cost. Only a dry run counts these.
    pub cached: u64,
    /// The cost if the cheapest route gets every page.
    pub least: Bound,
    /// The cost if every route is paid for.
    pub most: Bound,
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
    /// Counts a request in, and returns the most credits that it can cost.
    pub(super) fn add(
        &mut self,
        db: &Connection,
        named: &Named,
        setup: &Setup,
    ) -> Result<u64, Error> {
        let (rules, before) = (&setup.rules, self.most.credits);
        self.pending += 1;
        if setup.is_a_dry_run && rules.cache_dir().is_some() {
            let fetch = StoredRequest::read(db, named.id, setup).map(|(_, fetch)| fetch);
            if fetch.is_ok_and(|fetch| setup.client.has_cached(&fetch)) {
                self.cached += 1;
                return Ok(0);
            }
        }
        if !rules.shapes_requests() {
            let (least, most) = named.price;
            self.least.add(Bound::new(least, rules.tariff().per_1000));
            self.most.add(Bound::new(most, rules.tariff().per_1000));
            return Ok(most);
        }
        let mut select = db.prepare_cached("SELECT url, parts FROM requests WHERE id = ?")?;
        let (url, PartsColumn(parts)): (String, _) =
            select.query_row([named.id], |row| row.try_into())?;
        let fetch =
            parts.request(&url, &setup.defaults).and_then(|request| Fetch::new(rules, request));
        let fetch = fetch
            .map_err(|why| Error::NoRoute { url: blank_url(&url), problem: why.to_string() })?;
        for (place, offer) in fetch.offers().iter().enumerate() {
            if place == 0 {
                self.least.add(Bound::new(offer.terms.price.least, offer.tariff.per_1000));
            }
            self.most.add(Bound::new(offer.terms.price.most, offer.tariff.per_1000));
        }
        Ok(self.most.credits - before)
    }
}
