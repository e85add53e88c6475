//! The provider's side of a run: slots, credits and the bill. Time is passed in.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::bill::Meter;
use crate::dice::Dice;
use crate::model::RATE_WINDOW;
use crate::shop::Shop;
use crate::{Answer, Bill, Model, Problem, Target, Tier};

/// What the limited host serves in any second.
const RATE_LIMIT: usize = 5;

/// A request, as far as billing cares.
#[derive(Clone, Copy, Debug)]
pub struct Order<'a> {
    /// The page asked for.
    pub target: Target<'a>,
    /// A hash of what else tells requests for one URL apart: method, parameters and body.
    pub variant: u64,
}

impl<'a> Order<'a> {
    /// A GET of the target, with no parameters but those of this tier.
    pub(crate) fn at(tier: Tier, target: Target<'a>) -> Self {
        Self { target: Target { tier, ..target }, variant: tier as u64 }
    }
}

/// A try that holds a slot until it is given to [`Account::finish`].
#[derive(Debug)]
#[must_use = "the slot is held until the flight is finished"]
pub struct Flight {
    answer: Answer,
    request: u64,
    host: usize,
    resets: u64,
}

impl Flight {
    /// How the try will end, and after how long.
    pub fn answer(&self) -> Answer {
        self.answer
    }
}

/// One customer's plan in a scenario.
///
/// Call [`admit`](Self::admit) when a try arrives and [`finish`](Self::finish) when its latency has
/// passed, whether or not its client is still there. `now` has any fixed origin and never goes back.
#[derive(Debug)]
pub struct Account {
    model: Model,
    slots: u32,
    /// Outlives a reset, unlike the books: an earlier try keeps its slot.
    slots_held: u32,
    resets: u64,
    books: Books,
}

/// URLs and requests are kept as hashes, so a million of them take tens of megabytes.
#[derive(Debug, Default)]
struct Books {
    first_try: Option<Duration>,
    last_event: Duration,
    /// Credits charged, plus those that tries in flight will be.
    committed: u64,
    tries_by_url: HashMap<u64, u32>,
    purchases: HashMap<u64, Purchase>,
    /// When the limited host served the tries of the last second.
    served: VecDeque<Duration>,
    total: Meter,
    hosts: Vec<Meter>,
    host_index: HashMap<Box<str>, usize>,
}

#[derive(Debug, Default)]
struct Purchase {
    charges: u8,
    delivered: bool,
}

impl Account {
    /// An unused account that allows `slots` tries at once.
    pub fn new(model: Model, slots: u32) -> Self {
        Self { model, slots, slots_held: 0, resets: 0, books: Books::default() }
    }

    /// Starts a try, or refuses it at once for want of a slot or of credits.
    ///
    /// A refusal does not count as a try of its URL, so it leaves the URL's luck as it was.
    pub fn admit(&mut self, order: Order<'_>, now: Duration) -> Result<Flight, Problem> {
        let books = &mut self.books;
        let elapsed = now.saturating_sub(*books.first_try.get_or_insert(now));
        let host = books.host(order.target.host);
        books.last_event = now;
        books.record(host, |meter| meter.tally.tries += 1);

        if self.slots_held >= self.slots {
            books.record(host, |meter| {
                meter.tally.over_limit += 1;
                meter.tally.wasted_tries += 1;
            });
            return Err(Problem::NO_SLOT);
        }

        let too_soon = self.model.rate_refusal(order.target, elapsed);
        let too_soon = too_soon.filter(|_| !books.rate_limit_allows(now));
        let url = self.model.url_hash(order.target.url);
        let nth = books.tries_by_url.entry(url).or_default();
        let answer = too_soon.unwrap_or_else(|| self.model.answer(order.target, *nth, elapsed));
        let committed = books.committed + answer.credits;
        if self.model.scenario().credit_limit().is_some_and(|limit| committed > limit) {
            books.record(host, |meter| meter.tally.wasted_tries += 1);
            return Err(Problem::NO_CREDIT);
        }

        *nth = nth.saturating_add(1);
        books.committed = committed;
        books.record(host, |meter| meter.take_slot(now));
        self.slots_held += 1;
        // Tomorrow's page is another purchase.
        let request = Dice(url ^ order.variant).roll("day", self.model.day);
        Ok(Flight { answer, request, host, resets: self.resets })
    }

    /// Ends one of this account's tries and charges for it, even if its client has left.
    pub fn finish(&mut self, flight: Flight, client_left: bool, now: Duration) {
        self.slots_held -= 1;
        if flight.resets != self.resets {
            return;
        }

        let Answer { junk, credits, .. } = flight.answer;
        let delivered = flight.answer.is_the_page() && !client_left;
        let (mut new_page, mut second_charge) = (false, false);
        if credits > 0 {
            let purchase = self.books.purchases.entry(flight.request).or_default();
            new_page = delivered && !purchase.delivered;
            second_charge = purchase.charges == 1;
            purchase.delivered |= delivered;
            purchase.charges = purchase.charges.saturating_add(1);
        }

        self.books.last_event = now;
        self.books.record(flight.host, |meter| {
            meter.free_slot(now);
            meter.tally.credits += credits;
            meter.tally.pages += u64::from(new_page);
            meter.tally.junk += u64::from(junk.is_some());
            meter.tally.junk_credits += junk.map_or(0, |_| credits);
            meter.tally.unpriced += u64::from(flight.answer.is_unpriced());
            meter.tally.double_charged += u64::from(second_charge);
            meter.tally.wasted_tries += u64::from(!delivered);
            meter.tally.abandoned_tries += u64::from(client_left);
        });
    }

    /// The bill as it stands at `now`.
    pub fn bill(&self, now: Duration) -> Bill {
        let books = &self.books;
        let end = if books.total.tally.in_flight > 0 { now } else { books.last_event };
        let span = books.first_try.map_or(Duration::ZERO, |first| end.saturating_sub(first));
        let read = |meter: &Meter| meter.read(end, span.saturating_mul(self.slots));
        let hosts = books.host_index.iter();
        Bill {
            total: read(&books.total),
            slots: self.slots,
            seconds: span.as_secs_f64(),
            hosts: hosts.map(|(name, &at)| (name.to_string(), read(&books.hosts[at]))).collect(),
        }
    }

    /// Counts a try whose key or parameters were refused. It belongs to no host.
    pub(crate) fn count_malformed(&mut self) {
        self.books.total.tally.tries += 1;
        self.books.total.tally.wasted_tries += 1;
    }

    /// Starts the scenario again. Tries in flight keep their slots but stay off the new bill.
    pub(crate) fn reset(&mut self) {
        self.books = Books::default();
        self.resets += 1;
    }

    /// Moves the shops on by a day, and returns its number.
    pub(crate) fn next_day(&mut self) -> u32 {
        self.model.day = self.model.day.saturating_add(1);
        self.model.day
    }

    /// The shops as they are today.
    pub(crate) fn shop(&self) -> Shop {
        self.model.shop()
    }

    pub(crate) fn slots_held(&self) -> u32 {
        self.slots_held
    }

    pub(crate) fn credits_charged(&self) -> u64 {
        self.books.total.tally.credits
    }
}

impl Books {
    fn rate_limit_allows(&mut self, now: Duration) -> bool {
        self.served.retain(|&at| now < at + RATE_WINDOW);
        let allows = self.served.len() < RATE_LIMIT;
        self.served.extend(allows.then_some(now));
        allows
    }

    fn host(&mut self, name: &str) -> usize {
        if let Some(&index) = self.host_index.get(name) {
            return index;
        }
        let index = self.hosts.len();
        self.hosts.push(Meter::default());
        self.host_index.insert(name.into(), index);
        index
    }

    fn record(&mut self, host: usize, change: impl Fn(&mut Meter)) {
        change(&mut self.total);
        change(&mut self.hosts[host]);
    }
}
