//! Chooses the route on which a good page is expected to cost least. Now and then it tries a
//! cheaper route, so that a host which has dropped its defences is noticed.

use super::Candidate;
use crate::admission::{Learned, RouteRecord, Sections};

/// A free failure still takes time, so it counts as this fraction of the cheapest page's price.
const FREE_FAILURE: f64 = 0.2;
/// The share that retrying one cheaper route may add to a host's bill.
const EXPLORATION: f64 = 0.01;
/// A cheaper route is retried at most once in this many pages.
const MOST_OFTEN: f64 = 12.0;
/// A cheaper route is retried at least once in this many pages.
const LEAST_OFTEN: f64 = 200.0;

/// Whether an untried route can be taken now.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Open,
    /// This fetch left the route because of a park, which would now let a try through.
    Reopened,
    /// The host is parked on this route, so the route is taken only as a probe.
    HostParked,
    ProviderParked,
    /// The key or the credit of the route's account has just failed.
    Unusable,
}

/// The first open route that is worth trying before the dearer routes, and a page's expected cost.
pub(super) fn cheapest<'a>(
    open: impl DoubleEndedIterator<Item = (usize, &'a Candidate)>,
    learned: &Learned,
    sections: Sections,
) -> Option<(usize, f64)> {
    // Fold from the dearest route down, carrying the best route to start at and its expected cost.
    open.rev().fold(None, |above, (at, candidate)| {
        let Some((_, otherwise)) = above else { return Some((at, candidate.price)) };
        let record = learned.get(sections, candidate.key);
        let success = f64::from(record.success);
        let failure = failure_cost(candidate, &record) + otherwise;
        let expected = success * candidate.price + (1.0 - success) * failure;
        if expected <= otherwise { Some((at, expected)) } else { above }
    })
}

/// Whether a route has been skipped often enough to be tried again, given what a page costs now.
pub(super) fn is_due(candidate: &Candidate, record: &RouteRecord, page_price: f64) -> bool {
    let every = failure_cost(candidate, record) / (EXPLORATION * page_price);
    f64::from(record.passed_over) + 1.0 >= every.clamp(MOST_OFTEN, LEAST_OFTEN)
}

fn failure_cost(candidate: &Candidate, record: &RouteRecord) -> f64 {
    if record.bills_failures { candidate.price } else { FREE_FAILURE }
}
