//! Records each try that has ended, and what becomes of its request.

use retrywise::Answer;
use retrywise_core::{Ending, Halt, Reason, Verdict};
use tokio::task::JoinError;

use super::{Event, Landed, Scheduler, Stopped, Task};
use crate::pages::Page;
use crate::state::State;
use crate::store::{Mark, Op, Record};

impl Scheduler<'_> {
    pub(super) fn land(&mut self, flight: Result<Landed, JoinError>) {
        let Landed { task, verdict, answer, decision } = match flight {
            Ok(landed) => landed,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_aborted) => return,
        };
        self.tally.tries += 1;
        self.tally.credits = self.tally.credits.saturating_add(verdict.cost.credits);
        self.tally.credits_uncertain += verdict.cost.credits_uncertain;
        self.lanes.tried(task.lane, verdict.fix);
        match decision {
            Ok(wait) => {
                if let Some(failed) =
                    task.ticket.call().tries().last().filter(|_| self.closing.is_none())
                {
                    (self.on_event)(Event::Retry(task.request.host(), failed));
                }
                self.record(
                    &task,
                    Mark { state: State::Held, reason: None, verdict: Some(verdict) },
                    None,
                );
                self.back_off(task, wait);
            }
            Err(reason) => self.end(task, reason, Some(verdict), answer),
        }
    }

    /// Ends a call. `verdict` is that of its last try, unless that is on record already.
    pub(super) fn end(
        &mut self,
        mut task: Box<Task>,
        reason: Reason,
        verdict: Option<Verdict>,
        answer: Option<Answer>,
    ) {
        if let Some(fallback) = self.fallback(&task, reason) {
            self.record(&task, Mark { state: State::Held, reason: None, verdict }, None);
            task.ticket = self.ticket(&fallback, task.progress);
            (task.request, task.fell_back) = (fallback, true);
            return self.back_off(task, std::time::Duration::ZERO);
        }
        let ending = self.bulk.ending(task.ticket.call(), reason, task.progress);
        if let Some(halt) = self.bulk.halt() {
            self.stop(self.halted(halt, verdict.clone()));
        }
        let state = match ending {
            Ending::Done => State::Written,
            Ending::Rejected | Ending::DomainRejected => State::Rejected,
            Ending::Uncertain => State::Uncertain,
            Ending::Exhausted => State::Exhausted,
            Ending::Pending | Ending::HostPending => State::Pending,
            Ending::Again(progress) => {
                task.progress = progress;
                State::Pending
            }
        };
        if ending == Ending::HostPending {
            self.closed_host = Some(Stopped::Host(task.request.host().to_owned(), verdict.clone()));
        }
        let mark = Mark { state, reason: Some(reason), verdict };
        if ending == Ending::DomainRejected {
            self.refuse_domain(&task, &mark);
        }
        let page = answer.filter(|_| ending == Ending::Done);
        self.record(
            &task,
            mark,
            page.map(|answer| Page::new(task.id, task.request.url(), &answer)),
        );
        self.tally.end(state, 1);
        self.lanes.shift(task.lane, Some(task.stage), None, |lane| {
            lane.gained = Some(lane.gained == Some(true) || ending == Ending::Done);
            lane.is_closed |= ending == Ending::HostPending;
            if state == State::Pending {
                lane.put_back();
            }
        });
    }

    fn halted(&self, halt: Halt, last: Option<Verdict>) -> Stopped {
        let gate = self.client.gate();
        if halt == Halt::SpendCap && gate.is_in_fleet() {
            gate.outage().map_or_else(|| Stopped::FleetCap(gate.usage().spent), Stopped::FleetAway)
        } else {
            Stopped::Halted(halt, last)
        }
    }

    fn fallback(&self, task: &Task, reason: Reason) -> Option<retrywise_core::Request> {
        let provider = self.client.gate().rules().provider();
        (reason == Reason::Permanent)
            .then(|| provider.fallback(&task.request, &task.ticket.report()))?
    }

    fn refuse_domain(&mut self, task: &Task, mark: &Mark) {
        // The others are never sent. They get the code, to say why, but no answer's status.
        let mut unsent = Box::new(mark.clone());
        if let Some(verdict) = &mut unsent.verdict {
            verdict.status = None;
        }
        let first =
            self.lanes.shift(task.lane, None, None, |lane| lane.refused.replace(unsent).is_none());
        if let Some(verdict) = mark.verdict.as_ref().filter(|_| first == Some(true)) {
            (self.on_event)(Event::DomainRefused(task.request.host(), verdict));
        }
    }

    fn record(&mut self, task: &Task, mark: Mark, page: Option<Page>) {
        let record = Record { id: task.id, mark, progress: task.progress, page, stranded: false };
        self.ops.push(Op::Record(Box::new(record)));
    }
}
