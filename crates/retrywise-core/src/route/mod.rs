//! Chooses one fetch's routes: where it starts, when it moves on, and what is learned about its
//! host.

mod candidate;
mod choice;
mod climb;

use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::candidate::Candidate;
use self::choice::Standing;
use self::climb::Climb;
use crate::admission::{BadPage, BadPages, Learned, Probe, Records, Sections};
use crate::call::Call;
use crate::policy::{Rules, quoted};
use crate::types::{Cause, Charge, Fault, Fix, Hold, Reason, Request, Signal, Time, Verdict};

/// A route counts as working for a host if it brought at least this share of the recent pages.
const LEAST_SHARE: f32 = 0.05;

/// Chooses among the routes of one fetch, and keeps what has become of each.
#[derive(Clone, Debug)]
pub(crate) struct Router {
    /// The rules of the whole policy, not of one account.
    pub(crate) rules: Rules,
    candidates: Arc<[Candidate]>,
    /// A hash of the first segment of the URL's path. A site may guard only some of its sections.
    section: Option<u32>,
    /// A bit for each route that has been tried, or ruled out.
    spent: u64,
    /// A bit for each route that was left because of a park. It may still be waited for as a last
    /// resort.
    parked: u64,
    /// A bit for each route that a test skipped on its way to the dearest tier.
    skipped: u64,
    /// The lowest route that may still be chosen. Cheaper routes were passed over.
    floor: usize,
    /// The routes that failed, and whether each failure was billed. They are recorded only if
    /// another route gets the page, since a URL that no route can get says nothing about the
    /// routes.
    failed: SmallVec<[(usize, bool); 4]>,
    choice: Choice,
    climb: Climb,
    /// A bad page that an earlier pass or run paid for. Whether to climb from it is still to be
    /// decided.
    earlier_page: Option<BadPage>,
    /// The fetch failed on a route that works for the host's other pages, so the URL is to blame.
    pub(crate) url_is_to_blame: bool,
    /// What an earlier run had learned of the host. Once the fetch is over, what is known now.
    pub(crate) learned: Option<Learned>,
    pub(crate) is_over: bool,
}

/// The route for the next call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Choice {
    pub(crate) at: usize,
    /// This cheaper route is being retested. It is not expected to pay off, and ignores a host's
    /// park.
    pub(crate) explores: bool,
    /// Another route is available, so the call does not wait out a park.
    pub(crate) has_another_route: bool,
}

/// What a fetch does once a call has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Next {
    AnotherRoute,
    /// Another fetch is finding out whether a climb would help.
    Wait(Duration),
    Stop,
}

/// What is known about a host's routes after a fetch.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LearnedRoute {
    /// The host's whole record, to store for a later run.
    pub learned: Learned,
    /// The cheapest route that works for the host.
    pub route: String,
    /// The lines that pin that route under `[hosts."…"]` in a policy file.
    pub settings: String,
}

/// What ended a call, among the causes that another route may get around.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Route,
    Park,
    /// The provider is parked.
    Outage,
    Account,
}

impl Router {
    pub(crate) fn new(rules: &Rules, candidates: Vec<Candidate>, request: &Request) -> Self {
        let path = request.url().split(['?', '#']).next().unwrap_or_default();
        // Skip `https:`, the empty part and the host. A section counts only if a path follows it.
        let mut parts = path.split('/').skip(3);
        let section = parts.next().filter(|_| parts.any(|part| !part.is_empty())).map(key);
        Self {
            rules: rules.clone(),
            candidates: candidates.into(),
            section,
            spent: 0,
            parked: 0,
            skipped: 0,
            floor: 0,
            failed: SmallVec::new(),
            choice: Choice::default(),
            climb: Climb::default(),
            earlier_page: None,
            url_is_to_blame: false,
            learned: None,
            is_over: false,
        }
    }

    pub(crate) fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    pub(crate) fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        Arc::make_mut(&mut self.candidates).iter_mut().map(|candidate| &mut candidate.call)
    }

    /// Rules out the routes that have been paid for already, unless that would leave none.
    pub(crate) fn rule_out(&mut self, is_bought: impl Fn(&str) -> bool) {
        let bought =
            self.all().filter(|(_, route)| is_bought(&route.call.route)).map(|(at, _)| 1 << at);
        let bought: u64 = bought.sum();
        if (bought.count_ones() as usize) < self.candidates.len() {
            self.spent |= bought;
        }
    }

    /// Records an earlier bad page as having come from the dearest route that is ruled out.
    pub(crate) fn resume_after(&mut self, verdict: &Verdict) {
        if let Some(at) = self.spent.checked_ilog2().map(|at| at as usize) {
            self.earlier_page = Some(climb::bad_page_of(verdict, self.candidates[at].key));
            self.floor = at;
        }
    }

    /// The route to take now. This counts nothing, so it can be repeated until a try is sent.
    pub(crate) fn choose(&mut self, records: &mut [Records<'_>], now: Time) -> Choice {
        if let Some(earlier) = self.learned.take() {
            records[0].host.learned.get_or_insert(earlier.into());
        }
        let remaining: SmallVec<[_; 8]> = self
            .remaining()
            .map(|(at, route)| (at, route, self.standing(at, records, now)))
            .collect();
        let sections = self.sections();
        let none = Learned::default();
        let learned = records[0].host.learned.as_deref().unwrap_or(&none);
        let cheapest = |standing| {
            let these = remaining.iter().filter(|&&(.., own)| own == standing);
            choice::cheapest(these.map(|&(at, route, _)| (at, route)), learned, sections)
        };
        let choice = match cheapest(Standing::Open) {
            Some((best, price)) => {
                let due = remaining.iter().find(|&&(at, route, standing)| {
                    let may_go = matches!(standing, Standing::Open | Standing::HostParked);
                    let record = learned.get(sections, route.key);
                    at < best
                        && may_go
                        && self.parked >> at & 1 == 0
                        && choice::is_due(route, &record, price)
                });
                let at = due.map_or(best, |&(at, ..)| at);
                let has_another_route = !learned.bad_pages.is_failing_on_every_route()
                    && remaining
                        .iter()
                        .any(|&(other, _, standing)| other > at && standing != Standing::Unusable);
                Choice { at, explores: due.is_some(), has_another_route }
            }
            None => {
                let reopened = cheapest(Standing::Reopened).map(|(at, _)| at);
                let waited_for =
                    remaining.iter().min_by_key(|&&(.., standing)| standing == Standing::Unusable);
                let at = reopened.or(waited_for.map(|&(at, ..)| at)).unwrap_or(self.choice.at);
                Choice { at, ..Choice::default() }
            }
        };
        drop(remaining);
        self.choice = choice;
        choice
    }

    /// Counts the routes that were passed over, now that a try has been sent on the chosen route.
    pub(crate) fn count_skipped_routes(&mut self, records: &mut [Records<'_>]) {
        for (at, candidate) in self
            .remaining()
            .filter(|&(at, _)| at < self.choice.at + usize::from(self.choice.explores))
        {
            let learned = records[0].host.learned.get_or_insert_default();
            learned.update(self.sections(), candidate.key, |record| {
                record.passed_over =
                    if at == self.choice.at { 0 } else { record.passed_over.saturating_add(1) };
            });
        }
    }

    /// The wait before a first try, while the host is failing and another fetch tests a climb.
    pub(crate) fn awaits_a_test(
        &self,
        call: &Call,
        records: &[Records<'_>],
        now: Time,
    ) -> Option<Hold> {
        let learned = records[0].host.learned.as_ref().filter(|_| self.spent == 0)?;
        let lasted = now.since(learned.bad_pages.awaited_test(now)?);
        let longest = call.tuning().longest_park_wait();
        let longest = call.tuning().queue_timeout.map_or(longest, |limit| limit.min(longest));
        (lasted < longest).then(|| Hold::host_tested(lasted, Probe::poll_after(lasted)))
    }

    /// Before a resumed fetch's first try, decides whether to climb from the bad page of an earlier
    /// pass. None if there is nothing to decide.
    pub(crate) fn resume(
        &mut self,
        call: &Call,
        records: &mut [Records<'_>],
        now: Time,
    ) -> Option<Next> {
        if let Some(page) = self.earlier_page.take() {
            self.note_bad_page(page, records, now);
        }
        self.climb.is_undecided().then(|| self.decide(call, records, now))
    }

    /// Keeps other fetches waiting for this fetch's tests, during a `step` of this length.
    pub(crate) fn extend_climb_test(&self, records: &mut [Records<'_>], step: Duration, now: Time) {
        if self.climb.has_begun() {
            self.climb.extend_climb_test(bad_pages(records), step, now);
        }
    }

    /// Decides what follows a call that has ended. After [`Next::Wait`], ask again with the same
    /// call.
    pub(crate) fn move_on(&mut self, call: &Call, records: &mut [Records<'_>], now: Time) -> Next {
        if !self.climb.is_undecided() {
            if !self.rule_out_after(call, records, now) {
                return Next::Stop;
            }
            let Some(page) = climb::bad_page(call) else { return Next::AnotherRoute };
            if !self.climb.has_begun() {
                bad_pages(records).add_to_streak();
            }
            self.note_bad_page(page, records, now);
        }
        self.decide(call, records, now)
    }

    /// Ends the fetch with this call, and records what it showed in the host's record.
    pub(crate) fn end(&mut self, call: &Call, records: &mut [Records<'_>], now: Time) {
        let sections = self.sections();
        if self.climb.has_begun() {
            self.climb.end(call, bad_pages(records), now);
        }
        if call.reason() == Some(Reason::Success) {
            self.learn(call, sections, records);
        }
        self.learned = records[0].host.learned.as_deref().cloned();
        self.learned.iter_mut().for_each(|learned| learned.bad_pages.clear_transient_state());
        self.is_over = true;
    }

    fn note_bad_page(&mut self, page: BadPage, records: &mut [Records<'_>], now: Time) {
        let routes = self.candidates.iter().map(|route| route.key);
        let cheaper: SmallVec<[_; 8]> = routes.take_while(|&route| route != page.route).collect();
        bad_pages(records).add(&page, &cheaper);
        self.climb.note_bad_page(page, now);
    }

    fn decide(&mut self, call: &Call, records: &mut [Records<'_>], now: Time) -> Next {
        let next = self.climb.decide(call, bad_pages(records), now);
        if next == Next::AnotherRoute {
            self.skipped = if self.climb.leaps() { self.lesser_tiers() } else { 0 };
            self.spent |= self.skipped;
        }
        next
    }

    /// Rules out the routes that this ended call has shown to be useless, and returns whether a
    /// usable route is left.
    fn rule_out_after(&mut self, call: &Call, records: &mut [Records<'_>], now: Time) -> bool {
        let (at, last) = (self.choice.at, call.tries().last().map(|last| &last.verdict));
        let account = self.candidates[at].account;
        if call.reason() == Some(Reason::Account) && call.blames_its_own_account() {
            records[account].account.set_aside(now);
        }
        let is_an_outage = last.is_none_or(|verdict| verdict.fix == Fix::Transient)
            && self.standing(at, records, now) == Standing::ProviderParked;
        match trouble(call, is_an_outage) {
            None => return false,
            Some(Trouble::Park | Trouble::Outage) if !self.choice.has_another_route => {
                return false;
            }
            Some(Trouble::Park) => (self.parked, self.floor) = (self.parked | 1 << at, 0),
            // A dearer tier of the same account would meet the same outage.
            Some(Trouble::Outage) => {
                (self.parked, self.floor) = (self.parked | self.routes_of(account), 0);
            }
            Some(Trouble::Route) => {
                self.failed.push((at, last.is_some_and(|verdict| verdict.charge == Charge::Yes)));
                (self.spent, self.parked, self.floor) = (self.spent | 1 << at, 0, at);
                self.url_is_to_blame |= records[account].is_working(call.terms.tier);
                if last.is_some_and(Verdict::is_a_paid_bad_page) {
                    self.spent |= self.duplicates_of(at);
                }
                if self.remaining().next().is_none() {
                    self.go_back(call, records);
                }
            }
            Some(Trouble::Account) => {
                (self.spent, self.floor) = (self.spent | self.routes_of(account), 0);
            }
        }
        self.remaining().any(|(_, route)| records[route.account].account.is_usable(now))
    }

    /// Whether any route is on an account that still works.
    pub(crate) fn has_a_usable_account(&self, records: &[Records<'_>], now: Time) -> bool {
        self.all().any(|(_, route)| records[route.account].account.is_usable(now))
    }

    pub(crate) fn learned_route(&self) -> Option<LearnedRoute> {
        let learned = self.learned.clone()?;
        let (at, _) = self.all().find(|(_, route)| learned.share(route.key) >= LEAST_SHARE)?;
        let route = self.candidates[at].route.as_ref()?;
        let settings = if route.is_listed || self.all().any(|(_, other)| other.account > 0) {
            format!("route = {}\n", quoted(&route.name))
        } else {
            // Written as options, a tier applies with or without `escalate`.
            let on = route.options.neutral().filter(|(_, value)| value == "true");
            on.map(|(option, _)| format!("{} = true\n", option.name())).collect()
        };
        Some(LearnedRoute { learned, route: route.name.to_string(), settings })
    }

    fn learn(&mut self, call: &Call, sections: Sections, records: &mut [Records<'_>]) {
        let learned = records[0].host.learned.get_or_insert_default();
        for &(at, was_billed) in &self.failed {
            learned.update(sections, self.candidates[at].key, |record| record.failed(was_billed));
        }
        let route = self.candidates[self.choice.at].key;
        learned.update(sections, route, |record| record.worked());
        learned.add_page(route);
        if let Some(last) = call.tries().last() {
            learned.bad_pages.add_page(last.verdict.shape);
        }
    }

    /// The sections under which results are learned: the last bad page's kind, and the URL's
    /// section.
    fn sections(&self) -> Sections {
        [self.climb.section(self.section), self.section]
    }

    /// With no dearer route left, goes back to the tiers that a leap skipped, or else to the
    /// cheapest route that was passed over, if that still gives some of the host's pages.
    fn go_back(&mut self, call: &Call, records: &mut [Records<'_>]) {
        let skipped = std::mem::take(&mut self.skipped);
        if skipped != 0 && self.climb.undo_a_vain_leap(call, bad_pages(records)) {
            (self.spent, self.floor) = (self.spent & !skipped, skipped.trailing_zeros() as usize);
            return;
        }
        let Some(learned) = &records[0].host.learned else { return };
        let is_worth_a_try = |&at: &usize| {
            self.spent >> at & 1 == 0 && learned.share(self.candidates[at].key) >= LEAST_SHARE
        };
        if let Some(at) = (0..self.floor).find(is_worth_a_try) {
            (self.spent, self.floor) = (!(1 << at), at);
        }
    }

    /// A bit for each route that would send the same request to the same API under another key.
    fn duplicates_of(&self, at: usize) -> u64 {
        let Candidate { call, request, .. } = &self.candidates[at];
        let provider = call.rules().provider();
        let twins = self.all().filter(|(_, route)| {
            provider.is_api()
                && route.call.rules().provider() == provider
                && route.request == *request
        });
        twins.map(|(at, _)| 1 << at).sum()
    }

    /// A bit for each remaining route whose options are all included in a dearer route of its
    /// account.
    fn lesser_tiers(&self) -> u64 {
        let is_lesser =
            |at, route| self.remaining().any(|(above, dearer)| above > at && dearer.covers(route));
        self.remaining().filter(|&(at, route)| is_lesser(at, route)).map(|(at, _)| 1 << at).sum()
    }

    fn standing(&self, at: usize, records: &mut [Records<'_>], now: Time) -> Standing {
        let Candidate { account, call, .. } = &self.candidates[at];
        // A dearer route does not get around a park that was caused by bad pages on every route.
        let learned = records[0].host.learned.as_ref();
        let heeds_host_parks = !(self.url_is_to_blame
            || learned.is_some_and(|learned| learned.bad_pages.is_failing_on_every_route()));
        let park = records[*account].check_parks(&call.ask(), now).err().map(|park| park.cause);
        match park.filter(|&park| heeds_host_parks || park == Cause::ProviderParked) {
            _ if !records[*account].account.is_usable(now) => Standing::Unusable,
            Some(Cause::ProviderParked) => Standing::ProviderParked,
            None if self.parked >> at & 1 == 0 => Standing::Open,
            None => Standing::Reopened,
            Some(_) => Standing::HostParked,
        }
    }

    /// A bit for each of the account's routes.
    fn routes_of(&self, account: usize) -> u64 {
        self.all().filter(|(_, route)| route.account == account).map(|(at, _)| 1 << at).sum()
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = (usize, &Candidate)> {
        self.candidates.iter().enumerate()
    }

    fn remaining(&self) -> impl Iterator<Item = (usize, &Candidate)> {
        self.all().filter(|&(at, _)| at >= self.floor && self.spent >> at & 1 == 0)
    }
}

/// Why the call ended. None if no other route can help, or if taking one could pay twice.
fn trouble(call: &Call, is_an_outage: bool) -> Option<Trouble> {
    let (reason, last) = (call.reason()?, call.tries().last().map(|last| &last.verdict));
    if reason == Reason::Parked {
        let trouble = if is_an_outage { Trouble::Outage } else { Trouble::Park };
        return call.may_be_sent_again().then_some(trouble);
    }
    if reason == Reason::SpendCap {
        return (call.is_at_its_accounts_cap && call.may_be_sent_again())
            .then_some(Trouble::Account);
    }
    let last = last.filter(|_| call.may_be_sent_again())?;
    // A site's own server error is no block, and another address would get the same.
    let is_a_site_error =
        last.is_direct && last.status.is_some_and(|status| (500..600).contains(&status));
    match (reason, last.fault) {
        (Reason::Account, _) => Some(Trouble::Account),
        (Reason::BadPage, _) => Some(Trouble::Route),
        (Reason::Permanent, Fault::Host) if !is_a_site_error => Some(Trouble::Route),
        (Reason::Permanent, Fault::Provider) if last.charge == Charge::No => Some(Trouble::Account),
        // A full plan is only a wait, and a bulk run requeues the request itself.
        _ if last.signal == Signal::Concurrency && call.options.requeues => None,
        (Reason::Retries | Reason::Budget | Reason::TimeLimit, Fault::Host) => {
            Some(if is_an_outage { Trouble::Outage } else { Trouble::Route })
        }
        (Reason::Retries | Reason::Budget | Reason::TimeLimit, _) => Some(Trouble::Account),
        _ => None,
    }
}

fn bad_pages<'a>(records: &'a mut [Records<'_>]) -> &'a mut BadPages {
    &mut records[0].host.learned.get_or_insert_default().bad_pages
}

fn key(name: &str) -> u32 {
    xxh3_64(name.as_bytes()) as u32
}
