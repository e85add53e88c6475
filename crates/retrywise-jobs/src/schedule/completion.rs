//! Records each try that has ended, and what becomes of its request.

use retrywise::Answer;
use retrywise::internal::Sharing;
use retrywise_core::{Ending, Halt, HostStanding, Reason, Try, Verdict};

use super::task::{Exit, Returned};
use super::{Event, Scheduler, Stopped, Task};
use crate::pages::{Body, Kind};
use crate::state::State;
use crate::store::{Mark, Op, Record, Route, Saved};

impl Scheduler<'_> {
    pub(super) fn take_back(&mut self, Returned { mut task, tried, answer, exit }: Returned) {
        // The counts must show the stage that it has come back in.
        self.read_notices();
        let route = tried.as_ref().map_or_else(Route::default, |(tried, account)| {
            let account = self.client.executor().rules().account_names().nth(*account);
            Route { account: account.unwrap_or_default().into(), name: tried.route.to_string() }
        });
        let tried = tried.map(|(tried, _)| tried);
        if let Some(Try { verdict, money, .. }) = &tried {
            self.tally.cost = self.tally.cost.map(|cost| cost + money.unwrap_or_default());
            self.tally.tries += 1;
            self.tally.credits = self.tally.credits.saturating_add(verdict.cost.credits);
            self.tally.credits_uncertain += verdict.cost.credits_uncertain;
            self.queues.tried(task.queue, verdict.fix);
        }
        match (exit, tried) {
            (Exit::Ended(reason), tried) => {
                self.end(task, reason, tried.map(|it| it.verdict), route, answer);
            }
            (Exit::Waiting(hold), Some(failed)) => {
                if failed.wait.is_some() && self.closing.is_none() {
                    (self.on_event)(Event::Retry(task.host(), &failed));
                }
                let verdict = Some(failed.verdict);
                self.record(
                    &mut task,
                    Mark { state: State::Held, reason: None, verdict },
                    route,
                    answer,
                );
                self.back_off(task, hold.wait.unwrap_or_default());
            }
            (Exit::Waiting(hold), None) if hold.given_up => self.give_up(&task, hold),
            (Exit::Waiting(hold), None) => self.sit_out(task, hold),
            (Exit::Cancelled, _) => {
                match self.queues.get(task.queue).and_then(|queue| queue.refused.clone()) {
                    Some(mark) => self.set_queue_aside(&task, *mark),
                    None => self.put_back(&task),
                }
            }
        }
    }

    /// Ends a fetch. `verdict` is that of its last try, unless that is on record already.
    fn end(
        &mut self,
        mut task: Box<Task>,
        reason: Reason,
        verdict: Option<Verdict>,
        route: Route,
        answer: Option<Answer>,
    ) {
        let ending = self.batch.ending(task.ticket.fetch(), reason, task.progress);
        if let Some(halt) = self.batch.halt().filter(|&halt| halt != Halt::BadPages) {
            self.stop(self.halted(halt, verdict.clone()));
        }
        let state = match ending {
            Ending::Done => State::Written,
            Ending::Rejected | Ending::DomainRejected => State::Rejected,
            Ending::Uncertain => State::Uncertain,
            Ending::Exhausted => State::Exhausted,
            Ending::Pending | Ending::HostPending => State::Pending,
            // Nothing claims one that is held, and the run's end makes it pending.
            Ending::Skipped => State::Held,
            Ending::Again(progress) => {
                task.progress = progress;
                State::Pending
            }
        };
        if ending == Ending::HostPending {
            self.closed_host = Some(Stopped::Host(task.host().to_owned(), verdict.clone()));
        }
        let mark = Mark { state, reason: Some(reason), verdict };
        if ending == Ending::DomainRejected {
            self.refuse_domain(&task, &mark);
        }
        let standing = self.batch.standing_after(task.ticket.fetch(), task.past);
        let closes_the_queue = ending == Ending::HostPending || standing == HostStanding::Turned;
        if closes_the_queue || ending == Ending::DomainRejected {
            self.queues.cancellation(task.queue).cancel();
        }
        self.record(&mut task, mark, route, answer);
        self.heed_bad_pages(&task, standing);
        self.tally.end(state, 1);
        self.queues.shift(task.queue, Some(task.stage), None, |queue| {
            queue.call_ended(ending == Ending::Done);
            queue.is_closed |= closes_the_queue;
            queue.set_suspect(standing == HostStanding::Suspect);
            if state == State::Pending {
                queue.put_back();
            }
        });
    }

    fn heed_bad_pages(&mut self, task: &Task, standing: HostStanding) {
        let mut verdicts = task.ticket.fetch().tries().map(|each| &each.verdict);
        let Some(last) = verdicts.rfind(|it| it.is_bad_page() || it.is_missing()) else { return };
        let stopped = |host| Stopped::BadPages {
            host,
            last: last.clone(),
            kept_file: task.kept_file.clone(),
        };
        if self.batch.halt() == Some(Halt::BadPages) {
            self.stop(stopped(None));
        } else if standing == HostStanding::Turned {
            self.closed_host = Some(stopped(Some(task.host().to_owned())));
            if self.queues.get(task.queue).is_some_and(|queue| !queue.is_closed) {
                (self.on_event)(Event::Turned(task.host(), last));
            }
        }
    }

    fn halted(&self, halt: Halt, last: Option<Verdict>) -> Stopped {
        match (halt, self.client.executor().sharing()) {
            (Halt::SpendCap, Sharing::Shared) => Stopped::FleetCap(self.client.usage().spent),
            (Halt::SpendCap, Sharing::CutOff(cause)) => Stopped::FleetAway(cause),
            _ => Stopped::Halted(halt, last),
        }
    }

    fn refuse_domain(&mut self, task: &Task, mark: &Mark) {
        // The others are never sent. They get the code, to say why, but no answer's status.
        let mut unsent = Box::new(mark.clone());
        if let Some(verdict) = &mut unsent.verdict {
            verdict.status = None;
        }
        let first = self
            .queues
            .shift(task.queue, None, None, |queue| queue.refused.replace(unsent).is_none());
        if let Some(verdict) = mark.verdict.as_ref().filter(|_| first == Some(true)) {
            (self.on_event)(Event::DomainRefused(task.host(), verdict));
        }
    }

    fn record(&mut self, task: &mut Task, mark: Mark, route: Route, answer: Option<Answer>) {
        let (id, fetch) = (task.id, task.ticket.fetch());
        let kind = match &mark {
            Mark { state: State::Written, .. } if task.is_refresh => Some(Kind::Newer),
            Mark { state: State::Written, .. } => Some(Kind::Page),
            Mark { verdict: Some(verdict), .. } if verdict.has_unusable_page() => Some(Kind::Kept),
            _ => None,
        };
        let body = kind.zip(answer).map(|(kind, answer)| {
            let is_private = self.client.has_key_in(&answer);
            let mut body = Body::new(kind, id, fetch.request(), answer);
            body.is_private = is_private;
            if is_private {
                (self.on_event)(Event::KeyInPage(fetch.request().url()));
            }
            body
        });
        if let Some(body) = body.as_ref().filter(|body| body.kind == Kind::Kept) {
            task.kept_file = Some(body.file.clone());
        }
        let (progress, fell_back) = (task.progress, fetch.fell_back());
        let lesson = fetch.lesson().map(|lesson| (task.host().to_owned(), lesson));
        let (cached_at, saved) = (fetch.report().cached_at(), Saved::default());
        // A bad page that had nowhere to climb to stays bought, for a later run that has routes.
        let frees_its_routes = match mark.state {
            State::Rejected if mark.reason == Some(Reason::BadPage) => {
                self.client.executor().rules().has_routes()
            }
            state => matches!(state, State::Written | State::Rejected),
        };
        let record = Record {
            id,
            mark,
            progress,
            body,
            fell_back,
            route,
            frees_its_routes,
            lesson,
            cached_at,
            saved,
        };
        self.ops.push(Op::Record(Box::new(record)));
    }
}
