//! Climbing is moving to a dearer route after a bad page. This decides whether one fetch climbs,
//! and records in the host's record whether the climb helped.

use std::time::Duration;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{Next, key};
use crate::admission::{Advice, BadPage, BadPages, ClimbResult, Probe};
use crate::call::Call;
use crate::types::{Reason, Time, Verdict};

/// Other fetches wait this much longer than each step of a test, in case its driver is slow.
const TEST_MARGIN: Duration = Duration::from_secs(5);

/// The bad pages that a fetch has paid for, in order.
#[derive(Clone, Debug, Default)]
pub(super) struct Climb {
    rungs: SmallVec<[Rung; 2]>,
    /// The last bad page and when it came, while the fetch waits for another fetch's test.
    undecided: Option<(BadPage, Time)>,
}

/// A bad page that the fetch has climbed from.
#[derive(Clone, Copy, Debug)]
struct Rung {
    page: BadPage,
    is_a_test: bool,
    leaps: bool,
}

/// The bad page that ended a call, if it was paid for. Climbing from a free bad page wastes
/// nothing, and so needs no evidence.
pub(super) fn bad_page(call: &Call) -> Option<BadPage> {
    let last = &call.tries().last()?.verdict;
    last.is_a_paid_bad_page().then(|| bad_page_of(last, key(&call.route)))
}

pub(super) fn bad_page_of(verdict: &Verdict, route: u32) -> BadPage {
    let rule = key(verdict.code.as_deref().unwrap_or_default());
    BadPage { route, rule, is_known: verdict.is_known_bad_page(), shape: verdict.shape }
}

impl Climb {
    pub(super) fn note_bad_page(&mut self, page: BadPage, now: Time) {
        self.undecided = Some((page, now));
    }

    pub(super) fn is_undecided(&self) -> bool {
        self.undecided.is_some()
    }

    /// Decides whether to climb from the latest bad page.
    pub(super) fn decide(&mut self, call: &Call, known: &mut BadPages, now: Time) -> Next {
        let Some((page, met)) = self.undecided.take() else { return Next::Stop };
        let (is_a_test, leaps) = match known.advise(&page, call.options.forces_climb, now) {
            Advice::Stay => return Next::Stop,
            Advice::Wait { since } if now.since(met) < call.tuning().longest_park_wait() => {
                self.undecided = Some((page, met));
                return Next::Wait(Probe::poll_after(now.since(since)));
            }
            Advice::Climb | Advice::Wait { .. } => (false, false),
            Advice::Test { leaps } => (true, leaps),
        };
        self.rungs.push(Rung { page, is_a_test, leaps });
        Next::AnotherRoute
    }

    /// Whether the latest climb skips straight to the dearest tier.
    pub(super) fn leaps(&self) -> bool {
        self.rungs.last().is_some_and(|rung| rung.leaps)
    }

    /// Keeps other fetches waiting for this fetch's tests, during a `step` of this length.
    pub(super) fn extend_climb_test(&self, known: &mut BadPages, step: Duration, now: Time) {
        for Rung { page, .. } in self.rungs.iter().filter(|rung| rung.is_a_test) {
            known.extend_climb_test(page, now + step + TEST_MARGIN, now);
        }
    }

    /// Cancels a leap to the dearest tier that has ended with this call, unless that tier showed
    /// that the bad page is the real page. Returns whether it did: the skipped tiers are then worth
    /// a try.
    pub(super) fn undo_a_vain_leap(&mut self, call: &Call, known: &BadPages) -> bool {
        let Some(leap) = self.rungs.iter_mut().rfind(|rung| rung.leaps) else { return false };
        let is_the_real_page = |last: BadPage| {
            last.is_the_same_as(&leap.page) || !last.is_known && known.looks_good(&last)
        };
        leap.leaps = bad_page(call).is_some_and(is_the_real_page);
        !leap.leaps
    }

    pub(super) fn has_begun(&self) -> bool {
        !self.rungs.is_empty()
    }

    /// A key for the kind of the last bad page within a section of the host. A script shell and a
    /// login wall in one section may need different routes.
    pub(super) fn section(&self, within: Option<u32>) -> Option<u32> {
        let BadPage { rule, shape, .. } = self.rungs.last()?.page;
        let size = if shape.product.is_some() { 0 } else { 1 + shape.size.max(1).ilog(4) };
        let parts = [within.unwrap_or_default(), rule, size].map(u32::to_le_bytes);
        Some(xxh3_64(parts.as_flattened()) as u32)
    }

    /// Records in `known` whether the climb, which has ended with this call, helped.
    pub(super) fn end(&mut self, call: &Call, known: &mut BadPages, now: Time) {
        let is_served = call.tries().last().is_some_and(|last| last.verdict.is_served());
        let last_page = bad_page(call);
        let leapt = self.rungs.iter().any(|rung| rung.leaps);
        for Rung { page, is_a_test, .. } in self.rungs.drain(..) {
            let finding = match (call.reason(), last_page) {
                _ if is_served => ClimbResult::Rescued { leapt },
                (_, Some(last)) if last.route == page.route => ClimbResult::Nothing,
                (_, Some(last)) if last.is_the_same_as(&page) => ClimbResult::SamePage,
                // The climb got past a wall, and the bad page behind it is only a sold-out product.
                (_, Some(last))
                    if !(last.is_known || page.shape.product.is_some())
                        && known.looks_good(&last) =>
                {
                    ClimbResult::Rescued { leapt }
                }
                (Some(Reason::BadPage | Reason::Permanent), _) => ClimbResult::Failed,
                _ => ClimbResult::Nothing,
            };
            known.learn(&page, finding, now);
            if is_a_test {
                known.end_test(&page);
            }
        }
    }
}
