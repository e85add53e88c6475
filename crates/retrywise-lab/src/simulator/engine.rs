//! Drives the core's calls as any front end does, with events in place of sleeps and sockets.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::SeedableRng;
use retrywise_core::{
    Action, Cost, Engine, Failure, Fetch, Outcome, Reason, RequestError, Rules, Verdict,
};

use super::agenda::Agenda;
use super::traffic::{Pages, arrivals};
use super::wire::Wire;
use super::{Generator, Load, Setup};
use crate::{Account, Answer, Flight, Problem, Tally};

/// What one policy made of a [`Setup`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The policy's name.
    pub policy: &'static str,
    /// The calls made, each for a page of its own.
    pub calls: u64,
    /// The provider's count.
    pub bill: Tally,
    /// The core's own count of its tries.
    pub counted_tries: u64,
    /// The core's own count of its spending.
    pub counted_cost: Cost,
    /// How many calls ended for each reason.
    pub reasons: BTreeMap<&'static str, u64>,
    /// The provider's load.
    pub load: Load,
    /// When the last call ended.
    pub time: Duration,
}

impl Run {
    /// How much the policy multiplied the traffic.
    pub fn tries_per_call(&self) -> f64 {
        self.bill.tries as f64 / self.calls as f64
    }
}

/// A place in [`Simulation::callers`]. It is used again once its call has ended.
type CallerId = usize;

struct Caller {
    fetch: Fetch,
    page: usize,
    process: usize,
    /// Names the wait that it is in. An alarm set for an earlier wait does nothing.
    wait: u64,
}

enum Event {
    Arrival {
        client: u32,
    },
    /// A client has ended a call, and takes the next page of a list.
    Return {
        client: u32,
    },
    Alarm {
        caller: CallerId,
        wait: u64,
    },
    Refusal {
        caller: CallerId,
        problem: Box<Problem>,
    },
    Timeout {
        caller: CallerId,
    },
    Completion(Box<Completion>),
}

/// The end of a try at the provider, whose caller may have timed out by then.
struct Completion {
    flight: Flight,
    caller: Option<CallerId>,
    is_retry: bool,
}

pub(super) struct Simulation<'a> {
    setup: &'a Setup,
    rules: Rules,
    agenda: Agenda<Event>,
    rng: Generator,
    engines: Vec<Engine<CallerId>>,
    callers: Vec<Caller>,
    vacant: Vec<CallerId>,
    waits: u64,
    pages: Pages,
    backlog: usize,
    account: Account,
    wire: Wire,
    run: Run,
}

impl<'a> Simulation<'a> {
    pub(super) fn new(setup: &'a Setup, rules: Rules, pages: Pages) -> Self {
        Self {
            setup,
            agenda: Agenda::new(),
            rng: Generator::seed_from_u64(setup.seed),
            engines: (0..setup.processes).map(|_| Engine::new(&rules)).collect(),
            rules,
            callers: Vec::new(),
            vacant: Vec::new(),
            waits: 0,
            backlog: pages.backlog(setup.clients),
            pages,
            account: Account::new(setup.model(), setup.plan_slots()),
            wire: Wire::new(setup.plan_slots()),
            run: Run::default(),
        }
    }

    pub(super) fn run(mut self, policy: &'static str) -> Result<Run, RequestError> {
        let mut arrivals = arrivals(self.setup);
        let mut expect_next = |agenda: &mut Agenda<Event>| {
            if let Some(next) = arrivals.next() {
                let wait = next.at.saturating_sub(agenda.elapsed());
                agenda.after(wait, Event::Arrival { client: next.client });
            }
        };
        expect_next(&mut self.agenda);
        while let Some(event) = self.agenda.advance() {
            match event {
                Event::Arrival { client } => {
                    self.begin(client)?;
                    expect_next(&mut self.agenda);
                }
                Event::Return { client } => self.begin(client)?,
                Event::Alarm { caller, wait } if self.callers[caller].wait == wait => {
                    self.step(caller);
                }
                Event::Alarm { .. } => {}
                Event::Refusal { caller, problem } => {
                    let free_slots = if *problem == Problem::NO_SLOT { 0 } else { self.free() };
                    self.answer(caller, Answer::free(*problem, Duration::ZERO), free_slots);
                }
                Event::Timeout { caller } => {
                    let outcome = Outcome::failure(Failure::ReadTimeout, None);
                    let verdict = self.callers[caller].fetch.judge(outcome, self.agenda.now());
                    self.settle(caller, verdict);
                }
                Event::Completion(completion) => self.complete(*completion),
            }
        }
        Ok(Run { policy, bill: self.account.bill(self.agenda.elapsed()).total, ..self.run })
    }

    fn begin(&mut self, client: u32) -> Result<(), RequestError> {
        let page = self.run.calls as usize;
        self.run.calls += 1;
        let request = self.pages.request(page).clone();
        let fetch = Fetch::new(&self.rules, request)?;
        let process = client as usize % self.engines.len();
        let caller = Caller { fetch, page, process, wait: 0 };
        let id = self.vacant.pop().unwrap_or(self.callers.len());
        match self.callers.get_mut(id) {
            Some(place) => *place = caller,
            None => self.callers.push(caller),
        }
        self.step(id);
        Ok(())
    }

    fn step(&mut self, id: CallerId) {
        self.waits += 1;
        let Caller { fetch, process, wait, .. } = &mut self.callers[id];
        *wait = self.waits;
        let (action, woken) = self.engines[*process].next(fetch, || id, self.agenda.now());
        self.act(id, action);
        woken.into_iter().for_each(|next| self.wake(next, Duration::ZERO));
    }

    fn act(&mut self, id: CallerId, action: Action) {
        match action {
            Action::Send(attempt) => self.send(id, attempt.timeout),
            Action::Wait(hold) => hold.wait.into_iter().for_each(|wait| self.wake(id, wait)),
            Action::Stop(reason) => self.end(id, reason),
        }
    }

    fn wake(&mut self, caller: CallerId, after: Duration) {
        self.agenda.after(after, Event::Alarm { caller, wait: self.callers[caller].wait });
    }

    fn send(&mut self, caller: CallerId, timeout: Duration) {
        let (Caller { fetch, page, .. }, now) = (&self.callers[caller], self.agenda.elapsed());
        let flight = match self.account.admit(self.pages.order(*page, fetch.request()), now) {
            Ok(flight) => flight,
            Err(problem) => {
                let refusal = Event::Refusal { caller, problem: Box::new(problem) };
                return self.agenda.after(Duration::ZERO, refusal);
            }
        };
        let (latency, is_retry) = (flight.answer().latency, !fetch.latest_tries().is_empty());
        self.run.load.rise(is_retry, now);
        let in_time = latency <= timeout;
        if !in_time {
            self.agenda.after(timeout, Event::Timeout { caller });
        }
        let completion = Completion { flight, caller: in_time.then_some(caller), is_retry };
        self.agenda.after(latency, Event::Completion(Box::new(completion)));
    }

    fn complete(&mut self, Completion { flight, caller, is_retry }: Completion) {
        // As in the sandbox, free slots are counted while the try still holds its own.
        let (answer, free_slots, now) = (flight.answer(), self.free(), self.agenda.elapsed());
        self.account.finish(flight, caller.is_none(), now);
        self.run.load.fall(is_retry, now);
        if let Some(caller) = caller {
            self.answer(caller, answer, free_slots);
        }
    }

    fn answer(&mut self, id: CallerId, answer: Answer, free_slots: u32) {
        let host = self.pages.request(self.callers[id].page).host();
        let outcome = self.wire.outcome(host, answer, free_slots);
        let verdict = self.callers[id].fetch.judge(outcome, self.agenda.now());
        self.settle(id, verdict);
    }

    fn settle(&mut self, id: CallerId, verdict: Verdict) {
        let Caller { fetch, process, .. } = &mut self.callers[id];
        let (action, woken) =
            self.engines[*process].settle(fetch, verdict, &mut self.rng, self.agenda.now());
        woken.into_iter().for_each(|next| self.wake(next, Duration::ZERO));
        self.act(id, action);
    }

    fn end(&mut self, id: CallerId, reason: Reason) {
        let Caller { fetch, process, .. } = &self.callers[id];
        self.run.counted_tries += fetch.tries().count() as u64;
        self.run.counted_cost += fetch.tries().map(|each| each.verdict.cost).sum();
        *self.run.reasons.entry(reason.name()).or_default() += 1;
        self.run.time = self.agenda.elapsed();
        self.vacant.push(id);
        if self.backlog > 0 {
            self.backlog -= 1;
            self.agenda.after(Duration::ZERO, Event::Return { client: *process as u32 });
        }
    }

    fn free(&self) -> u32 {
        self.setup.plan_slots() - self.account.slots_held()
    }
}
