//! One fetch in the executor, and the loop that drives it.

use std::pin::{Pin, pin};
use std::time::Duration;

use retrywise_core::{Action, Fetch, Hold, Outcome, Reason, Try, Verdict};
use tokio_util::sync::CancellationToken;
use tracing::field::{debug, display};

use super::{Executor, Observer, Sender};
use crate::backend::Waker;
use crate::cache::{Entry, Found};

/// One fetch in the executor. Dropping it gives back whatever it holds: its place in the queue, or
/// its slot and its probe.
#[derive(Debug)]
pub struct Ticket {
    executor: Executor,
    fetch: Fetch,
    waker: Waker,
}

/// What one [`run`](Ticket::run) brought. The report is the fetch's.
#[derive(Debug)]
pub struct Fetched<A> {
    /// Why the fetch ended; none if it was left before its end.
    pub reason: Option<Reason>,
    /// The last whole answer, or a bad page before it if only that was paid for.
    pub answer: Option<A>,
    /// The transport's words, if the last try brought no whole answer.
    pub detail: Option<String>,
}

impl<A> Default for Fetched<A> {
    fn default() -> Self {
        Self { reason: None, answer: None, detail: None }
    }
}

impl Ticket {
    pub(super) fn new(executor: Executor, fetch: Fetch) -> Self {
        Self { executor, fetch, waker: Waker::default() }
    }

    /// The fetch.
    pub fn fetch(&self) -> &Fetch {
        &self.fetch
    }

    /// The same, for a scheduler to prepare or end between two runs.
    pub fn fetch_mut(&mut self) -> &mut Fetch {
        &mut self.fetch
    }

    pub(crate) fn max_wire_bytes(&self) -> usize {
        self.fetch.max_wire_bytes().try_into().unwrap_or(usize::MAX)
    }

    pub(crate) fn now(&self) -> retrywise_core::Time {
        self.executor.now()
    }

    /// The verdict on a try of this fetch.
    pub fn judge(&self, outcome: Outcome<'_>) -> Verdict {
        self.fetch.judge(outcome, self.executor.now())
    }

    /// Does as the cache and the core say, until they say stop or the observer leaves.
    pub async fn run<S: Sender>(
        &mut self,
        sender: &mut S,
        observer: &mut impl Observer,
    ) -> Fetched<S::Answer> {
        self.resume(Fetched::default(), sender, observer).await
    }

    /// [`run`](Self::run), with what the earlier runs of this request brought.
    pub(crate) async fn resume<S: Sender>(
        &mut self,
        earlier: Fetched<S::Answer>,
        sender: &mut S,
        observer: &mut impl Observer,
    ) -> Fetched<S::Answer> {
        match sender.cache().and_then(|cache| cache.entry(&self.fetch)) {
            // Boxed, or every fetch with no cache would carry the room for it.
            Some(entry) => Box::pin(self.run_with(entry, earlier, sender, observer)).await,
            None => self.make_tries(earlier, sender, observer).await,
        }
    }

    async fn run_with<S: Sender>(
        &mut self,
        entry: Entry,
        earlier: Fetched<S::Answer>,
        sender: &mut S,
        observer: &mut impl Observer,
    ) -> Fetched<S::Answer> {
        let looking = entry.look(&mut self.fetch, |page| sender.recall(page));
        match unless(observer.cancellation(), looking).await {
            Some(Found::Hit(answer)) => {
                tracing::debug!("served from the cache");
                Fetched { reason: self.fetch.reason(), answer: Some(answer), detail: None }
            }
            Some(Found::Miss(entry)) => {
                let fetched = self.make_tries(earlier, sender, observer).await;
                if let Some(entry) = entry.filter(|_| fetched.reason.is_some()) {
                    let page = fetched.answer.as_ref().and_then(S::to_cache);
                    entry.finish(self.fetch.report(), page).await;
                }
                fetched
            }
            None => earlier,
        }
    }

    async fn make_tries<S: Sender>(
        &mut self,
        earlier: Fetched<S::Answer>,
        sender: &mut S,
        observer: &mut impl Observer,
    ) -> Fetched<S::Answer> {
        let mut fetched = Fetched { reason: None, ..earlier };
        let mut next = unless(observer.cancellation(), self.next(None)).await;
        while let Some(action) = next {
            next = match action {
                Action::Send(_) if !observer.may_send(&self.fetch).await => {
                    let unsent = self.fetch.withdraw(self.executor.now());
                    let _ = self.executor.backend().settle(&mut self.fetch, unsent).await;
                    None
                }
                Action::Send(attempt) => {
                    observer.sending(&self.fetch);
                    let sent = {
                        let sending = pin!(sender.send(self, attempt));
                        noting_lateness(sending, attempt.late_after, observer).await
                    };
                    let Some((verdict, result)) = sent else { break };
                    let replaces = fetched.answer.is_none() || self.fetch.replaces_answer(&verdict);
                    match result {
                        Ok(whole) if replaces => {
                            (fetched.answer, fetched.detail) = (Some(whole), None);
                        }
                        Ok(_) => fetched.detail = None,
                        Err(words) => fetched.detail = Some(words),
                    }
                    let action = self.settle(verdict).await;
                    observer.tried(&self.fetch);
                    Some(action)
                }
                Action::Wait(hold) if observer.waiting(&hold).is_break() => None,
                Action::Wait(hold) => unless(observer.cancellation(), self.next(Some(hold))).await,
                Action::Stop(reason) => {
                    self.log_end(self.fetch.latest_tries().len(), reason);
                    fetched.reason = Some(reason);
                    if reason == Reason::SpendCap && fetched.answer.is_none() {
                        fetched.detail = self.executor.explain_the_cap().or(fetched.detail);
                    }
                    None
                }
            };
        }
        self.leave();
        fetched
    }

    /// Sits out the wait, if there is one, and asks what to do. Safe to cancel.
    async fn next(&mut self, hold: Option<Hold>) -> Action {
        match hold.map(|hold| hold.wait.unwrap_or(Duration::MAX)) {
            Some(wait) if self.fetch.waiter().is_taken() => {
                drop(tokio::time::timeout(wait, self.waker.notified()).await);
            }
            Some(wait) => tokio::time::sleep(wait).await,
            None => {}
        }
        self.executor.backend().next(&mut self.fetch, &self.waker).await
    }

    async fn settle(&mut self, verdict: Verdict) -> Action {
        let action = self.executor.backend().settle(&mut self.fetch, verdict).await;
        match (action, self.fetch.latest_tries()) {
            (Action::Wait(_), tries @ [.., Try { verdict, took, wait: Some(wait), .. }]) => {
                tracing::info!(%verdict, tries = tries.len(), ?took, ?wait, "retrying");
            }
            (Action::Wait(_), _) if !self.fetch.fell_back() => {
                let verdict = self.fetch.tries().next_back().map(|last| display(&last.verdict));
                tracing::info!(verdict, "moving to another route");
            }
            (Action::Wait(_), _) => {
                self.log_end(self.fetch.tries().count(), Reason::Permanent);
                tracing::info!("falling back");
            }
            _ => {}
        }
        action
    }

    fn log_end(&self, tries: usize, reason: Reason) {
        let last = self.fetch.tries().next_back();
        let (verdict, took) = last.map(|last| (display(&last.verdict), debug(last.took))).unzip();
        tracing::debug!(verdict, tries, took, %reason, "ended");
    }

    fn leave(&mut self) {
        if self.fetch.waiter().is_taken() || self.fetch.is_in_flight() {
            self.executor.backend().leave(&mut self.fetch);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.leave();
    }
}

async fn noting_lateness<F: Future>(
    mut sending: Pin<&mut F>,
    late_after: Option<Duration>,
    observer: &mut impl Observer,
) -> F::Output {
    if let Some(limit) = late_after {
        match tokio::time::timeout(limit, &mut sending).await {
            Ok(sent) => return sent,
            Err(_elapsed) => observer.late(),
        }
    }
    sending.await
}

async fn unless<F: Future>(cancelled: Option<&CancellationToken>, work: F) -> Option<F::Output> {
    let Some(token) = cancelled else { return Some(work.await) };
    tokio::select! {
        biased;
        () = token.cancelled() => None,
        output = work => Some(output),
    }
}
