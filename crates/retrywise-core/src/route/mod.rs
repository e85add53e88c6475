//! One fetch's way through its routes: where it starts, when it moves on, and what it teaches.

mod candidate;
mod choice;

use std::sync::Arc;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use self::candidate::Candidate;
use self::choice::Standing;
use crate::admission::{Learned, Records};
use crate::call::Call;
use crate::policy::{Rules, quoted};
use crate::types::{Cause, Charge, Fault, Fix, Reason, Request, Signal, Time};

/// The routes of one fetch, and what has become of them.
#[derive(Clone, Debug)]
pub(crate) struct Itinerary {
    /// The whole policy's.
    pub(crate) rules: Rules,
    candidates: Arc<[Candidate]>,
    /// The first part of the URL's path. A site may guard only some of its sections.
    section: Option<u32>,
    /// A bit for each route that has been tried, or ruled out.
    spent: u64,
    /// A bit for each that was left for a park. It may still be waited for, as a last resort.
    parked: u64,
    /// Routes below this were passed over, and are not gone back to.
    floor: usize,
    /// The routes that failed, and whether that was billed. They count only if another gets the
    /// page: a URL that no route can get says nothing of any.
    failed: SmallVec<[(usize, bool); 4]>,
    choice: Choice,
    /// What an earlier run knew, or, once the page has come, what is known now.
    pub(crate) learned: Option<Learned>,
    pub(crate) is_over: bool,
}

/// The route for the next call.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Choice {
    pub(crate) at: usize,
    /// It is tried again though it is not expected to pay, and past any park of its host.
    pub(crate) explores: bool,
    /// There is another route to take, so it does not wait for a park.
    pub(crate) yields: bool,
}

/// What a fetch has taught about its host.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Lesson {
    /// All that is known of the host, to give back to a later run.
    pub learned: Learned,
    /// The route at which its pages now start.
    pub route: String,
    /// The lines that say so under `[hosts."…"]` in a policy file.
    pub settings: String,
}

/// Whose trouble ended a call, where another route may do better.
#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Route,
    Park,
    /// The provider is parked.
    Outage,
    Account,
}

impl Itinerary {
    pub(crate) fn new(rules: &Rules, candidates: Vec<Candidate>, request: &Request) -> Self {
        let path = request.url().split(['?', '#']).next().unwrap_or_default();
        // `https:`, nothing, the host, the section, and something in it.
        let mut parts = path.split('/').skip(3);
        let section = parts.next().filter(|_| parts.any(|part| !part.is_empty())).map(key);
        let (spent, parked, floor, failed, choice, learned, is_over) = Default::default();
        let (rules, candidates) = (rules.clone(), candidates.into());
        Self { rules, candidates, section, spent, parked, floor, failed, choice, learned, is_over }
    }

    pub(crate) fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    pub(crate) fn change_calls(&mut self, change: impl Fn(Call) -> Call) {
        let all = self.candidates.iter().cloned();
        self.candidates = all.map(|it| Candidate { call: change(it.call), ..it }).collect();
    }

    /// Rules out the routes that have been paid for already, unless that would leave none.
    pub(crate) fn rule_out(&mut self, is_bought: impl Fn(&str) -> bool) {
        let bought = self.all().filter(|(_, it)| is_bought(it.call.route())).map(|(at, _)| 1 << at);
        let bought: u64 = bought.sum();
        if (bought.count_ones() as usize) < self.candidates.len() {
            self.spent |= bought;
        }
    }

    /// The route to take now. It changes no record, so it can be asked until a try leaves.
    pub(crate) fn choose(&mut self, records: &mut [Records<'_>], now: Time) -> Choice {
        if let Some(earlier) = self.learned.take() {
            records[0].host.learned.get_or_insert(earlier.into());
        }
        let left: SmallVec<[_; 8]> =
            self.left().map(|(at, it)| (at, it, self.standing(at, records, now))).collect();
        let none = Learned::default();
        let learned = records[0].host.learned.as_deref().unwrap_or(&none);
        let cheapest = |standing| {
            let these = left.iter().filter(|it| it.2 == standing).map(|&(at, it, _)| (at, it));
            choice::cheapest(these, learned, self.section)
        };
        let choice = match cheapest(Standing::Open) {
            Some((best, price)) => {
                let due = left.iter().find(|&&(at, it, standing)| {
                    let may_go = matches!(standing, Standing::Open | Standing::HostParked);
                    let record = learned.get(self.section, it.key);
                    at < best
                        && may_go
                        && self.parked >> at & 1 == 0
                        && choice::is_due(it, &record, price)
                });
                let at = due.map_or(best, |it| it.0);
                let yields = left.iter().any(|it| it.0 > at && it.2 != Standing::Unusable);
                Choice { at, explores: due.is_some(), yields }
            }
            None => {
                let reopened = cheapest(Standing::Reopened).map(|(at, _)| at);
                let waited_for = left.iter().min_by_key(|it| it.2 == Standing::Unusable);
                let at = reopened.or(waited_for.map(|it| it.0)).unwrap_or(self.choice.at);
                Choice { at, ..Choice::default() }
            }
        };
        drop(left);
        self.choice = choice;
        choice
    }

    /// Notes that the first try on the chosen route has left.
    pub(crate) fn commit(&mut self, records: &mut [Records<'_>]) {
        for (at, candidate) in
            self.left().filter(|&(at, _)| at < self.choice.at + usize::from(self.choice.explores))
        {
            let learned = records[0].host.learned.get_or_insert_default();
            learned.update(self.section, candidate.key, |record| {
                record.passed_over =
                    if at == self.choice.at { 0 } else { record.passed_over.saturating_add(1) };
            });
        }
    }

    /// Takes in the end of a call, and says whether the fetch moves on to another route.
    pub(crate) fn move_on(&mut self, call: &Call, records: &mut [Records<'_>], now: Time) -> bool {
        let (at, last) = (self.choice.at, call.tries().last().map(|last| &last.verdict));
        let account = self.candidates[at].account;
        if call.reason() == Some(Reason::Success) {
            self.learn(records);
        }
        if call.reason() == Some(Reason::Account) && call.blames_its_own_account() {
            records[account].account.set_aside(now);
        }
        let is_an_outage = last.is_none_or(|verdict| verdict.fix == Fix::Transient)
            && self.standing(at, records, now) == Standing::ProviderParked;
        match trouble(call, is_an_outage) {
            None => return false,
            Some(Trouble::Park | Trouble::Outage) if !self.choice.yields => return false,
            Some(Trouble::Park) => (self.parked, self.floor) = (self.parked | 1 << at, 0),
            // A dearer tier of the same account is no way round it.
            Some(Trouble::Outage) => {
                (self.parked, self.floor) = (self.parked | self.routes_of(account), 0);
            }
            Some(Trouble::Route) => {
                self.failed.push((at, last.is_some_and(|verdict| verdict.charge == Charge::Yes)));
                (self.spent, self.parked, self.floor) = (self.spent | 1 << at, 0, at);
            }
            Some(Trouble::Account) => {
                (self.spent, self.floor) = (self.spent | self.routes_of(account), 0);
            }
        }
        self.left().any(|(_, it)| records[it.account].account.is_usable(now))
    }

    /// Whether any of its routes is on an account that still works.
    pub(crate) fn has_a_usable_account(&self, records: &[Records<'_>], now: Time) -> bool {
        self.all().any(|(_, it)| records[it.account].account.is_usable(now))
    }

    pub(crate) fn lesson(&self) -> Option<Lesson> {
        let learned = self.learned.clone()?;
        let (at, _) = choice::cheapest(self.all(), &learned, None)?;
        let route = self.candidates[at].route.as_ref()?;
        let settings = if route.is_listed || self.all().any(|(_, it)| it.account > 0) {
            format!("route = {}\n", quoted(&route.name))
        } else {
            // As options, a tier holds with or without `escalate`.
            let on = route.options.neutral().filter(|(_, value)| value == "true");
            on.map(|(option, _)| format!("{} = true\n", option.name())).collect()
        };
        Some(Lesson { learned, route: route.name.to_string(), settings })
    }

    fn learn(&mut self, records: &mut [Records<'_>]) {
        let learned = records[0].host.learned.get_or_insert_default();
        for &(at, was_billed) in &self.failed {
            learned.update(self.section, self.candidates[at].key, |it| it.failed(was_billed));
        }
        learned.update(self.section, self.candidates[self.choice.at].key, |it| it.worked());
        self.learned = Some(Learned::clone(learned));
    }

    fn standing(&self, at: usize, records: &mut [Records<'_>], now: Time) -> Standing {
        let Candidate { account, call, .. } = &self.candidates[at];
        match call.parked_by(&mut records[*account], now) {
            _ if !records[*account].account.is_usable(now) => Standing::Unusable,
            Some(Cause::ProviderParked) => Standing::ProviderParked,
            None if self.parked >> at & 1 == 0 => Standing::Open,
            None => Standing::Reopened,
            Some(_) => Standing::HostParked,
        }
    }

    /// A bit for each of the account's routes.
    fn routes_of(&self, account: usize) -> u64 {
        self.all().filter(|(_, it)| it.account == account).map(|(at, _)| 1 << at).sum()
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = (usize, &Candidate)> {
        self.candidates.iter().enumerate()
    }

    fn left(&self) -> impl Iterator<Item = (usize, &Candidate)> {
        self.all().filter(|&(at, _)| at >= self.floor && self.spent >> at & 1 == 0)
    }
}

/// None where no other route can help, or where taking one could pay for the page twice.
fn trouble(call: &Call, is_an_outage: bool) -> Option<Trouble> {
    let (reason, last) = (call.reason()?, call.tries().last().map(|last| &last.verdict));
    if reason == Reason::Parked {
        let trouble = if is_an_outage { Trouble::Outage } else { Trouble::Park };
        return call.may_be_sent_again().then_some(trouble);
    }
    let last = last.filter(|_| call.may_be_sent_again())?;
    // A site's own server error is no block, and another address would get the same.
    let is_a_site_error = last.is_direct && last.status.is_some_and(|it| (500..600).contains(&it));
    match (reason, last.fault) {
        (Reason::Account, _) => Some(Trouble::Account),
        (Reason::BadPage, _) => Some(Trouble::Route),
        (Reason::Permanent, Fault::Host) if !is_a_site_error => Some(Trouble::Route),
        (Reason::Permanent, Fault::Provider) if last.charge == Charge::No => Some(Trouble::Account),
        // A run puts these back in its own queue: a full plan is only a wait.
        _ if last.signal == Signal::Concurrency && call.options.requeues => None,
        (Reason::Retries | Reason::Budget | Reason::TimeLimit, Fault::Host) => {
            Some(if is_an_outage { Trouble::Outage } else { Trouble::Route })
        }
        (Reason::Retries | Reason::Budget | Reason::TimeLimit, _) => Some(Trouble::Account),
        _ => None,
    }
}

fn key(name: &str) -> u32 {
    xxh3_64(name.as_bytes()) as u32
}
