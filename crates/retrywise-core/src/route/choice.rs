//! Which route to take next: where a good page is expected to cost least, and now and then a
//! cheaper one, so that a host comes back down.

use super::Candidate;
use crate::admission::{Learned, RouteRecord, Sections};

/// A free failure still takes time. It counts as this much of the cheapest page.
const FREE_FAILURE: f64 = 0.2;
/// Trying one cheaper route again may add this share to a host's bill,
const EXPLORATION: f64 = 0.01;
/// and it is tried for one page in this many at most,
const MOST_OFTEN: f64 = 12.0;
/// and at least.
const LEAST_OFTEN: f64 = 200.0;

/// How a route that is left to try stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Open,
    /// This fetch left it for a park, which would now let a try through.
    Reopened,
    /// The host is parked on it, so it is taken only as a sample.
    HostParked,
    ProviderParked,
    /// Its account's key or credit has just failed.
    Unusable,
}

/// The first open route that is worth a try before those above it.
pub(super) fn cheapest<'a>(
    open: impl DoubleEndedIterator<Item = (usize, &'a Candidate)>,
    learned: &Learned,
    sections: Sections,
) -> Option<(usize, f64)> {
    // From the top down: the route to start at, and what a page then costs.
    open.rev().fold(None, |above, (at, candidate)| {
        let Some((_, otherwise)) = above else { return Some((at, candidate.price)) };
        let record = learned.get(sections, candidate.key);
        let success = f64::from(record.success);
        let failure = failure_cost(candidate, &record) + otherwise;
        let expected = success * candidate.price + (1.0 - success) * failure;
        if expected <= otherwise { Some((at, expected)) } else { above }
    })
}

/// Whether a route has been passed over often enough, for pages at this price, to be tried again.
pub(super) fn is_due(candidate: &Candidate, record: &RouteRecord, page_price: f64) -> bool {
    let every = failure_cost(candidate, record) / (EXPLORATION * page_price);
    f64::from(record.passed_over) + 1.0 >= every.clamp(MOST_OFTEN, LEAST_OFTEN)
}

fn failure_cost(candidate: &Candidate, record: &RouteRecord) -> f64 {
    if record.bills_failures { candidate.price } else { FREE_FAILURE }
}
